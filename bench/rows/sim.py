"""sim:m4's fp16 products (M x K x N) against cpu's fp32 ones, in GFLOP/s"""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from harness.library import Model
from harness.programs import program, tensor
from harness.table import Row
from harness.timing import compare, require_close, wanted

SHAPES = [(512, 512, 512), (1024, 1024, 1024), (256, 768, 2048), (333, 777, 555)]
# The outputs' RMS, and the share of cpu's speed to reach there.
TARGETS = {1: 0.25, 1000: 0.1}


def product(name: str, shape: tuple[int, int, int], rms: int, constant: bool, threads: int) -> Row:
    m, k, n = shape
    random = np.random.default_rng(1)
    a = (random.standard_normal((m, k)) * np.sqrt(rms)).astype(np.float16)
    b = (random.standard_normal((k, n)) * np.sqrt(rms / k)).astype(np.float16)
    inputs = {"a": a} if constant else {"a": a, "b": b}
    flags = "transpose_x = bool(false), transpose_y = bool(false)"
    models = []
    with ExitStack() as stack:
        for device, dtype, weight in (("sim:m4", "fp16", b), ("cpu", "fp32", b.astype(np.float32))):
            ports = [f"{tensor(array.shape, dtype)} {port}" for port, array in inputs.items()]
            op = f"{tensor((m, n), dtype)} y = matmul({flags}, x = a, y = b);"
            path = stack.enter_context(program(ports, [op], {"b": weight} if constant else {}))
            models.append(stack.enter_context(Model(path, threads, device, as_written=True)))
            for port, array in inputs.items():
                models[-1].write(port, array.astype(np.float32))
        sim, cpu = models
        row = compare(
            name, sim.run, [cpu.run], TARGETS[rms], lambda t: f"{2e-9 * m * k * n / t:.1f}"
        )
        # The result's rounding to fp16, and the accumulator's noise, are each near 2e-4.
        require_close(name, sim.read("y", m * n), cpu.read("y", m * n), 1e-3)
    return row


def rows(threads: int) -> Iterator[Row]:
    cases = [(shape, True) for shape in SHAPES] + [(SHAPES[2], False)]
    for rms in TARGETS:
        for shape, constant in cases:
            name = f"{'x'.join(map(str, shape))}, near {rms}{'' if constant else ', two inputs'}"
            if wanted(name):
                yield product(name, shape, rms, constant, threads)
