"""Error norms measured on silicon, which only a bit-exact simulation gives past the fifth digit.

The figures and their recipes are from sbryngelson/ANEForge, bench/results, at commits 14105bf,
e8f208a, ea98173 and 067717a.
"""

import numpy as np
import pytest
from sim_programs import Program, halves, ints

TEN_DIGITS = 1e-10


def fingerprint(result: np.ndarray, reference: np.ndarray) -> float:
    return np.linalg.norm(result.astype(np.float64) - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize(
    ("chip", "size", "measured"),
    [
        ("m1-max", 512, 0.00257800397023792),
        ("m5-pro", 512, 0.00257800397023792),
        ("m4-max", 1024, 0.005528352999597525),
        ("m4", 2048, 0.012131920427695623),
    ],
)
def test_matmul(anekit, tmp_path, chip, size, measured):
    random = np.random.default_rng(0)
    scale = np.float32(np.sqrt(size))
    x = (random.standard_normal((size, size)).astype(np.float32) / scale)[:256]
    w = random.standard_normal((size, size)).astype(np.float32) / scale
    program = Program(tmp_path)
    y = program.matmul(program.input(halves(x)), halves(w), x.shape, transpose_y=True)
    reference = x.astype(np.float64) @ w.astype(np.float64).T
    result = program.run(anekit, f"sim:{chip}", y)
    assert fingerprint(result, reference) == pytest.approx(measured, rel=TEN_DIGITS, abs=0)


@pytest.mark.parametrize(
    ("chip", "channels", "batch", "measured"),
    [
        ("m4", 64, 16, 0.00036713452579315676),
        ("m4", 128, 16, 0.000373510899298669),
        ("m4-max", 256, 8, 0.00039034647589447895),
        ("m1-max", 64, 8, 0.0003671660721200674),
        ("m1-max", 128, 8, 0.0003752040423183182),
    ],
)
def test_convolution(anekit, tmp_path, chip, channels, batch, measured):
    random = np.random.default_rng(1)
    x = random.standard_normal((batch, channels, 64, 64)).astype(np.float32)[:1]
    w = random.standard_normal((channels, channels, 3, 3)).astype(np.float32)
    w = w.astype(np.float64) * np.sqrt(2 / (9 * channels))
    padded = np.pad(x[0].astype(np.float64), ((0, 0), (1, 1), (1, 1)))
    reference = sum(
        np.tensordot(w[:, :, i, j], padded[:, i : i + 64, j : j + 64], 1)
        for i in range(3)
        for j in range(3)
    )
    program = Program(tmp_path)
    y = program.conv(program.input(halves(x)), halves(w), x.shape, pad=ints(1, 1, 1, 1))
    result = program.run(anekit, f"sim:{chip}", y)
    assert fingerprint(result[0], reference) == pytest.approx(measured, rel=TEN_DIGITS, abs=0)


def test_relu(anekit, tmp_path):
    x = np.random.default_rng(11).standard_normal((64, 4096)).astype(np.float32)
    program = Program(tmp_path)
    result = program.run(anekit, "sim:m4", program.op("relu", x.shape, x=program.input(halves(x))))
    measured = 0.00020866909419798202
    reference = np.maximum(x, 0).astype(np.float64)
    assert fingerprint(result, reference) == pytest.approx(measured, rel=TEN_DIGITS, abs=0)
