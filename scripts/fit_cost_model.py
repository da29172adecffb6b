"""Fits the cost model's constants to data/timings.tsv, and cross-validates them.

The work of each program comes from `anekit estimate`, so only the last step, from work to time, is
repeated here. With --write, the constants go to src/chip/cost_constants.inc.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from timing_programs import Timing, load_timings

ROOT = Path(__file__).resolve().parent.parent
CONSTANTS = ROOT / "src" / "chip" / "cost_constants.inc"
FOLDS = 5
SEED = 0
Floats = NDArray[np.float64]

# Where a chip's rows say nothing about a constant, it stays at its generation's published figure
# (docs/rules.md): dispatch ms, TFLOP/s, memory GB/s and copy GB/s. The M2's peak, the M3's memory
# rate and all copy rates are unpublished; a neighbour's figure or a round one stands in.
PRIORS = {
    "m1": (0.21, 8.1, 51, 15),
    "m2": (0.21, 8.1, 51, 15),
    "m3": (0.22, 17.5, 64, 15),
    "m4": (0.09, 18.6, 64, 15),
    "m5": (0.09, 19.3, 130, 15),
}
# No fit may claim more TFLOP/s than anyone has measured in the generation.
PEAKS = {"m1": 12, "m2": 12, "m3": 18.2, "m4": 18.6, "m5": 19.3}
SHARED_PRIOR = (30.0, 1.0)  # vector steps in G/s; the cost of a byte copied out over one copied in
PRIOR_WEIGHT = 0.1
VARIANTS = ("", "pro", "max", "ultra")


@dataclass(frozen=True)
class Sample:
    timing: Timing
    ops: Floats  # a row per distinct op: MAC flops, vector steps, bytes, how many
    copied: tuple[float, float]
    shipped_ms: float  # what the built command predicts


@dataclass
class Model:
    chips: dict[str, Floats]
    shared: Floats

    def predict(self, sample: Sample) -> float:
        dispatch_ms, tflops, memory, copy = self.chips[sample.timing.chip]
        vector, out_factor = self.shared
        flops, steps, moved, count = sample.ops.T
        busy = np.maximum(flops / (tflops * 1e9) + steps / (vector * 1e6), moved / (memory * 1e6))
        copy_ms = (sample.copied[0] + out_factor * sample.copied[1]) / (copy * 1e6)
        return float(dispatch_ms + busy @ count + sample.timing.includes_copies * copy_ms)

    def error(self, sample: Sample) -> float:
        return abs(self.predict(sample) / sample.timing.ms - 1)


def measure_work(anekit: Path) -> list[Sample]:
    samples = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.mil"
        for timing in load_timings():
            path.write_text(timing.program)
            command = [str(anekit), "estimate", str(path), "--chip", timing.chip, "--json"]
            report = json.loads(subprocess.check_output(command))
            work = [
                (op["mac_flops"], op["vector_steps"], op["weight_bytes"] + op["activation_bytes"])
                for op in report["ops"]
            ]
            ops = np.column_stack(np.unique(np.array(work), axis=0, return_counts=True))
            shipped_ms = report["device_ms"] + timing.includes_copies * report["copy_ms"]
            copied = (report["input_bytes"], report["output_bytes"])
            samples.append(Sample(timing, ops, copied, shipped_ms))
    return samples


def improve(
    model: Model, values: Floats, prior: Floats, samples: list[Sample], step: float
) -> None:
    """One sweep of coordinate descent over `values`, which are part of the model."""

    def loss() -> float:
        if any(rates[1] > PEAKS[chip[:2]] for chip, rates in model.chips.items()):
            return np.inf
        # Nearly the absolute log error, so that one odd machine cannot drag a constant.
        misses = np.log([model.predict(sample) / sample.timing.ms for sample in samples])
        drift = np.log(values / prior)
        return float(np.hypot(misses, 0.03).sum() + PRIOR_WEIGHT * (drift @ drift))

    best = loss()
    for index in range(len(values)):
        for factor in (1 + step, 1 / (1 + step)):
            kept = values[index]
            values[index] *= factor
            while (trial := loss()) < best:
                best, kept = trial, values[index]
                values[index] *= factor
            values[index] = kept


def fit(samples: list[Sample], chips: list[str]) -> Model:
    priors = {chip: np.array(PRIORS[chip[:2]], dtype=float) for chip in chips}
    model = Model({chip: prior.copy() for chip, prior in priors.items()}, np.array(SHARED_PRIOR))
    for step in (0.3, 0.3, 0.1, 0.1, 0.03, 0.03, 0.01, 0.01):
        for chip in chips:
            own = [sample for sample in samples if sample.timing.chip == chip]
            improve(model, model.chips[chip], priors[chip], own, step)
        improve(model, model.shared, np.array(SHARED_PRIOR), samples, step)
    return model


def chips_of(samples: list[Sample]) -> list[str]:
    names = {sample.timing.chip for sample in samples}
    return sorted(names, key=lambda name: (name[:2], VARIANTS.index(name[3:])))


def cross_validate(samples: list[Sample]) -> Floats:
    """Each sample's error under constants that were fitted without it."""
    folds = np.random.RandomState(SEED).permutation(len(samples)) % FOLDS
    errors = np.zeros(len(samples))
    for fold in range(FOLDS):
        kept = [sample for sample, own in zip(samples, folds, strict=True) if own != fold]
        model = fit(kept, chips_of(samples))
        for index in np.flatnonzero(folds == fold):
            errors[index] = model.error(samples[index])
    return errors


def error_table(samples: list[Sample], errors: Floats) -> str:
    families = np.array([sample.timing.family for sample in samples])
    groups = {f"`{name}`": errors[families == name] for name in dict.fromkeys(families)}
    rows = [
        f"| {name} | {len(group)} | {np.median(group):.1%} | {np.percentile(group, 90):.1%} |"
        for name, group in {**groups, "all": errors}.items()
    ]
    return "\n".join(["| Family | Rows | Median | 90th percentile |", "|---|--:|--:|--:|", *rows])


def constants_text(model: Model, errors: Floats) -> str:
    rows = "".join(
        f'    {{"{chip}", {", ".join(f"{value:.4g}" for value in values)}}},\n'
        for chip, values in model.chips.items()
    )
    return (
        "/* Written by scripts/fit_cost_model.py, from data/timings.tsv. */\n"
        f"#define VECTOR_GIGASTEPS_S {model.shared[0]:.4g}\n"
        f"#define COPY_OUT_FACTOR {model.shared[1]:.4g}\n"
        f"#define MEDIAN_ERROR {np.median(errors):.3f}\n"
        f"#define P90_ERROR {np.percentile(errors, 90):.3f}\n\n"
        "/* clang-format off */\n"
        f"static const chip_rates fitted_rates[] = {{\n{rows}}};\n"
        "/* clang-format on */\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anekit", type=Path, default=ROOT / "build" / "anekit")
    parser.add_argument("--write", action="store_true", help="update the constants in the source")
    options = parser.parse_args()
    samples = measure_work(options.anekit)
    errors = cross_validate(samples)
    text = constants_text(fit(samples, chips_of(samples)), errors)
    print(error_table(samples, errors), text, sep="\n\n")
    if options.write:
        CONSTANTS.write_text(text)


if __name__ == "__main__":
    main()
