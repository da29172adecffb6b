"""Real models: what Apple's compiler printed and what other projects generate."""

import csv
import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

# Cases are listed before fixtures exist. Without a corpus one case remains, which skips visibly.
CORPUS = Path(
    os.environ.get("ANEKIT_CORPUS", Path(__file__).resolve().parents[3] / "shared/corpus")
)
SHAPES = {"parakeet_preprocessor.mil": ["--shape", "audio_signal=1x2560"]}
HOLDS_NAN = {"minilm_w8a8.mil"}


def each(*patterns):
    found = [
        str(p.relative_to(CORPUS)) for pattern in patterns for p in sorted(CORPUS.glob(pattern))
    ]
    return pytest.mark.parametrize("name", found or ["absent"])


def text_of(model):
    return (model / "model.mil" if model.is_dir() else model).read_bytes().removesuffix(b"\n")


def run(anekit, model, folder, *flags):
    anekit("run", model, "--output-dir", folder, *flags, check=True)
    outputs = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    assert outputs
    return outputs


def assert_close(got, expected, tolerance):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert np.isfinite(value).all(), name
        np.testing.assert_allclose(got[name], value, rtol=tolerance, atol=tolerance, err_msg=name)


def histogram(bundle):
    """Op counts from metadata.json, without the opset before each name."""
    metadata = json.loads((bundle / "metadata.json").read_text(encoding="utf-8"))[0]
    counts = Counter()
    for key, count in metadata["mlProgramOperationTypeHistogram"].items():
        counts[key.split(".")[-1].lower()] += count
    return metadata, counts


@each("mil/*/*.mil", "mlmodelc/*", "mlpackage/*")
def test_op_count(anekit, corpus, name):
    with open(corpus / "SOURCES.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    (expected,) = (r["ops"] for r in rows if r["ops"] and r["local_path"].startswith(name))
    report = json.loads(anekit("inspect", corpus / name, "--json", check=True).stdout)
    assert sum(function["op_count"] for function in report["functions"]) == int(expected)


@each("mil/apple/*.mil", "mlmodelc/*")
def test_apples_text_comes_back(anekit, corpus, tmp_path, name):
    anekit("convert", corpus / name, "-o", tmp_path / "out.mil", check=True)
    assert text_of(tmp_path / "out.mil") == text_of(corpus / name)
    for weights in (corpus / name).glob("weights/*"):
        assert (tmp_path / "weights" / weights.name).read_bytes() == weights.read_bytes()


def test_text_comes_back_without_its_weights(anekit, corpus, tmp_path):
    bundle = corpus / "mlmodelc/silero_vad_log_pruned.mlmodelc"
    shutil.copyfile(bundle / "model.mil", tmp_path / "in.mil")
    anekit("convert", tmp_path / "in.mil", "-o", tmp_path / "out.mil", check=True)
    assert text_of(tmp_path / "out.mil") == text_of(bundle)


@each("mil/handwritten/*.mil")
def test_other_text_settles_after_one_conversion(anekit, corpus, tmp_path, name):
    anekit("convert", corpus / name, "-o", tmp_path / "once.mil", check=True)
    anekit("convert", tmp_path / "once.mil", "-o", tmp_path / "twice.mil", check=True)
    assert text_of(tmp_path / "twice.mil") == text_of(tmp_path / "once.mil")


@each("mlmodelc/*")
def test_written_bundle_matches_apples(anekit, corpus, tmp_path, name):
    source, copy = corpus / name, tmp_path / "copy.mlmodelc"
    assert "Core ML" in anekit("convert", source, "-o", copy, check=True).stderr
    assert text_of(copy) == text_of(source)
    assert (copy / "coremldata.bin").read_bytes() == (source / "coremldata.bin").read_bytes()
    (ours, our_counts), (apples, apples_counts) = histogram(copy), histogram(source)
    assert our_counts == apples_counts
    assert ours["specificationVersion"] == apples["specificationVersion"]
    for schema in ("inputSchema", "outputSchema"):
        keys = ("type", "dataType", "shape", "hasShapeFlexibility", "isOptional")
        ports = [{p["name"]: [p[key] for key in keys] for p in m[schema]} for m in (ours, apples)]
        assert ports[0] == ports[1]


@each("mlmodelc/*", "mlpackage/*")
def test_cpu_agrees_with_ref(anekit, corpus, tmp_path, name):
    ref, cpu = (
        run(anekit, corpus / name, tmp_path / device, "--device", device, "--random-inputs", 1)
        for device in ("ref", "cpu")
    )
    # By norm, as `run --compare` measures. `ref` rounds every value to fp16 and `cpu` does not,
    # and eight recurrent steps after a logarithm magnify that in single elements.
    assert cpu.keys() == ref.keys()
    for output, expected in ref.items():
        wanted = expected.astype(np.float64)
        assert np.isfinite(wanted).all(), output
        assert np.linalg.norm(cpu[output] - wanted) <= 1e-2 * np.linalg.norm(wanted), output


@each("mil/*/*.mil")
def test_runs_with_random_weights(anekit, corpus, tmp_path, name):
    model = corpus / name
    flags = ["--device", "cpu", "--random-weights", 1, "--random-inputs", 1]
    outputs = run(anekit, model, tmp_path, *flags, *SHAPES.get(model.name, []))
    assert model.name in HOLDS_NAN or all(np.isfinite(value).all() for value in outputs.values())


@pytest.mark.parametrize(
    "stem", ["silero_vad_log_pruned", "silero_vad_log_int8", "silero_vad_palette6"]
)
def test_random_compressed_weights_follow_the_seed(anekit, corpus, tmp_path, stem):
    model = shutil.copyfile(corpus / f"mlmodelc/{stem}.mlmodelc/model.mil", tmp_path / "model.mil")
    first, again, other = (
        run(anekit, model, tmp_path / str(i), "--random-weights", seed, "--random-inputs", 1)
        for i, seed in enumerate([1, 1, 2])
    )
    assert_close(again, first, 0)
    assert any((other[name] != first[name]).any() for name in first)


@pytest.mark.parametrize("stem", ["silero_vad_log_int8", "silero_vad_palette6"])
def test_both_forms_of_a_model_agree(anekit, corpus, tmp_path, stem):
    package = corpus / f"mlpackage/{stem}.mlpackage"
    converted = tmp_path / "converted.mlmodelc"
    anekit("convert", package, "-o", converted, check=True)
    compiled, *others = (
        run(anekit, model, tmp_path / str(i), "--device", "ref", "--random-inputs", 2)
        for i, model in enumerate([corpus / f"mlmodelc/{stem}.mlmodelc", package, converted])
    )
    for outputs in others:
        assert_close(outputs, compiled, 0)


@pytest.mark.parametrize("device", ["ref", "cpu"])
def test_silero_vad_matches_pytorch(anekit, corpus, tmp_path, device):
    expected = corpus / "expected/silero_vad_v6"
    inputs = {name: np.zeros((1, 128), np.float32) for name in ("hidden_state", "cell_state")}
    probabilities = []
    for index, window in enumerate(np.load(expected / "audio_input.npy")):
        flags = ["--device", device]
        for name, value in {**inputs, "audio_input": window.reshape(1, -1)}.items():
            np.save(tmp_path / f"{name}.npy", value)
            flags += ["--input", f"{name}={tmp_path / name}.npy"]
        model = corpus / "mlmodelc/silero_vad_v6.mlmodelc"
        outputs = run(anekit, model, tmp_path / str(index), *flags)
        inputs = {name: outputs[f"new_{name}"] for name in inputs}
        probabilities.append(outputs["vad_output"].item())
    assert len(probabilities) == 96
    wanted = np.load(expected / "vad_output.npy").ravel()
    np.testing.assert_allclose(probabilities, wanted, rtol=0, atol=0.005)
