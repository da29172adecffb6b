"""Times common NumPy operations beside anekit, with the copies in and out."""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

import anekit

from ._arrays import Array

NO_DEVICE = 3
ROUNDS, CALLS_PER_ROUND = 3, 3
# BLAS's threads spin for up to this long after a call, on the cores that the other side needs.
SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Case:
    """`graph` and `numpy` take the inputs, then the constants, which anekit holds on the device."""

    name: str
    inputs: Sequence[tuple[int, ...]]
    numpy: Callable[..., Any]
    graph: Callable[..., Any]
    constants: Sequence[tuple[int, ...]] = ()


@dataclass(frozen=True)
class Row:
    name: str
    shapes: list[tuple[int, ...]]
    numpy_ms: float | None = None
    anekit_ms: float | None = None
    speedup: float | None = None
    error: float | None = None
    problem: str | None = None  # why the device refused it


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def network(relu: Callable[[Any], Any], x: Any, *weights: Any) -> Any:
    for weight in weights:
        x = relu(x @ weight)
    return x


def convolve(image: Array, kernel: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(image[0], kernel.shape[1:])[0]
    return np.tensordot(kernel, windows, ((1, 2, 3), (2, 3, 4)))[None]


def cases(n: int) -> list[Case]:
    square, heads = (n, n), (8, n // 2, 64)
    return [
        Case("a + b", [square] * 2, lambda x, y: x + y, lambda _, x, y: x + y),
        Case(
            "tanh(a * b + a)",
            [square] * 2,
            lambda x, y: np.tanh(x * y + x),
            lambda b, x, y: b.tanh(x * y + x),
        ),
        Case("sum of rows", [square], lambda x: x.sum(1), lambda _, x: x.sum(1)),
        Case("softmax", [square], softmax, lambda b, x: b.softmax(x)),
        Case(
            "standardize rows",
            [square],
            lambda x: (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5),
            lambda b, x: b.layer_norm(x, axes=[-1]),
        ),
        Case("a @ b", [square] * 2, np.matmul, lambda _, x, y: x @ y),
        Case("a @ fixed", [square], np.matmul, lambda _, x, w: x @ w, [square]),
        Case("vector @ fixed", [(1, n)], np.matmul, lambda _, x, w: x @ w, [square]),
        Case(
            "4 layers of relu(a @ fixed)",
            [square],
            lambda *arrays: network(lambda x: np.maximum(x, 0), *arrays),
            lambda b, *arrays: network(b.relu, *arrays),
            [square] * 4,
        ),
        Case(
            "attention",
            [heads] * 3,
            lambda q, k, v: softmax(q @ k.transpose(0, 2, 1) / 8) @ v,
            lambda b, q, k, v: b.softmax(b.matmul(q, y=k, transpose_y=True) / 8) @ v,
        ),
        Case(
            "3 x 3 convolution",
            [(1, 64, n // 8, n // 8)],
            convolve,
            lambda b, x, w: b.conv(x, weight=w),
            [(64, 64, 3, 3)],
        ),
    ]


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def interleave(*works: Callable[[], object]) -> list[list[float]]:
    """Each work's median time in each round."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(ROUNDS):
        for work, taken in zip(works, times, strict=True):
            settled = time.perf_counter() + SETTLE_SECONDS
            while time.perf_counter() < settled:
                work()
            taken.append(statistics.median(milliseconds(work) for _ in range(CALLS_PER_ROUND)))
    return times


def measure(case: Case, device: anekit.Device) -> Row:
    rng = np.random.default_rng(0)
    inputs = {f"x{i}": rng.standard_normal(s, np.float32) for i, s in enumerate(case.inputs)}
    constants = [
        rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
        for shape in case.constants
    ]
    arrays = [*inputs.values(), *constants]
    b = anekit.Builder()
    ports = [b.input(name, array.shape) for name, array in inputs.items()]
    module = b.finish(y=case.graph(b, *ports, *constants))
    try:
        program = device.compile(module, samples=inputs)
    except (anekit.UnsupportedError, anekit.InvalidError) as error:
        return Row(case.name, list(case.inputs), problem=str(error))
    exact = case.numpy(*(array.astype(np.float64) for array in arrays))
    distance = np.linalg.norm(program.run(inputs)["y"] - exact) / np.linalg.norm(exact)
    if chip := device.name.partition("sim:")[2]:
        predicted = anekit.estimate(anekit.legalize(module, chip, samples=inputs).module, chip)
        (theirs,) = interleave(lambda: case.numpy(*arrays))
        ours = [predicted.device_ms + predicted.copy_ms] * len(theirs)
    else:
        theirs, ours = interleave(lambda: case.numpy(*arrays), lambda: program.run(inputs))
    speedup = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
    times = statistics.median(theirs), statistics.median(ours)
    return Row(case.name, list(case.inputs), *times, speedup, float(distance))


def print_row(name: str, shape: str, *cells: str) -> None:
    print(f"{name:<28} {shape:<13}", *(f"{cell:>12}" for cell in cells), flush=True)


def show(row: Row) -> None:
    cells = [f"refused: {row.problem}"]
    if row.problem is None:
        times = f"{row.numpy_ms:.3f}", f"{row.anekit_ms:.3f}"
        cells = [*times, f"{row.speedup:.2f}x", f"{row.error:.1e}"]
    print_row(row.name, "x".join(map(str, row.shapes[0])), *cells)


def compare(device: anekit.Device, size: int, as_json: bool) -> None:
    is_measured = not device.name.startswith("sim:")
    if not as_json:
        print(
            f"NumPy {np.__version__} in float32, beside anekit on {device.name} ({device.detail})\n"
        )
        ours = "anekit ms" if is_measured else "predicted ms"
        print_row("operation", "input", "NumPy ms", ours, "speed-up", "error")
    rows = []
    for case in cases(size):
        rows.append(measure(case, device))
        if not as_json:
            show(rows[-1])
    if as_json:
        report = {"device": device.name, "measured": is_measured, "numpy": np.__version__}
        print(json.dumps(report | {"rows": [asdict(row) for row in rows]}, indent=2))
        return
    print("\nanekit's times include the copies in and out. The error is relative to float64.")
    if not is_measured:
        print("The chip's times are predicted by the cost model; NumPy's are this machine's.")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "anekit numpy", description=__doc__, epilog="Example: anekit numpy --device sim:m4"
    )
    parser.add_argument("--device", default="auto", help="auto (default), ane, cpu or sim:CHIP")
    parser.add_argument("--threads", type=int, help="anekit's CPU threads (default: one per core)")
    parser.add_argument("--size", type=int, default=1024, help="a matrix's side (default: 1024)")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    given = parser.parse_args(arguments)
    # At twice the limit, the float64 convolution alone would take 5 GB.
    if not 32 <= given.size <= 4096:
        parser.error("--size must be from 32 to 4096")
    if given.threads is not None and given.threads < 1:
        parser.error("--threads must be at least 1")
    try:
        compare(anekit.Device(given.device, threads=given.threads), given.size, given.json)
    except (anekit.Error, MemoryError) as error:
        print(f"error: {error}", file=sys.stderr)
        return NO_DEVICE if isinstance(error, anekit.NoDeviceError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
