"""What people saw on silicon, input by input.

Unless a test says otherwise, the M1 and M2 rows are from chapters 3 and 12 of
sbryngelson/ane-guide at 9eb1afe (CC BY 4.0). The others are from sbryngelson/ANEForge:
bench/numeric_cliffs.py at 7ec4a50, tests/test_espresso_workarounds.py at 5979658,
aneforge/_compile.py at 8314337, issues 112 and 115, and pull request 116.
"""

import math

import numpy as np
import pytest
from sim_programs import Program, halves, ints

INF, NAN = np.inf, np.nan
ZERO = np.float16(0)
SETTINGS = {
    "rsqrt": {"epsilon": ZERO},
    "log": {"epsilon": ZERO},
    "inverse": {"epsilon": ZERO},
    "gelu": {"mode": "EXACT"},
    "softmax": {"axis": -1},
}


def assert_bits(found, expected):
    """Tells -0 from +0."""
    expected = np.broadcast_to(halves(expected), found.shape)
    assert found.view(np.uint16).tolist() == expected.view(np.uint16).tolist(), found


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def apply(anekit, tmp_path):
    """One op, on inputs x and perhaps y."""

    def run(chip, op, *operands, shape=None, **settings):
        program = Program(tmp_path)
        arrays = [halves(operand) for operand in operands]
        arguments = dict(zip("xy", map(program.input, arrays), strict=False))
        y = program.op(
            op, shape or arrays[0].shape, **arguments, **SETTINGS.get(op, {}), **settings
        )
        return program.run(anekit, f"sim:{chip}", y)

    return run


CLIFF = [
    (chip, [value] * count, total)
    for chip in ("m1-max", "m4")
    for count in (4, 8, 32, 64, 128)
    for value, total in ((32752 / count, 32752), (32768 / count, INF))
]
EQUAL_TERMS = [
    ("m5", [total / count] * count, total if total < 32768 else INF)
    for total in (32400, 33280, 33600, 35200)
    for count in (4, 8, 64)
]


@pytest.mark.parametrize(
    ("chip", "terms", "total"),
    [
        *CLIFF,
        *EQUAL_TERMS,
        ("m5", [1000] * 32, 32000),
        ("m5", [1000] * 33, INF),
        ("m5", [2048, 1], 2050),
        ("m1", [20000, 20000, -20000, -20000], INF),
        ("m1", [1] * 16000, 16000),
        ("m1", [1024, -1024, 1] * 16, 16),
        ("m1", [3000, -3000, 1] * 16, 16),
        ("m1", [4090, -4090, 1] * 16, 16),
        ("m1", [2**-18, 2**-20], 0),
    ],
)
def test_matmul_with_ones(anekit, program, chip, terms, total):
    y = program.matmul(program.input(halves([terms])), halves(np.ones((len(terms), 16))), (1, 16))
    assert_bits(program.run(anekit, f"sim:{chip}", y), total)


@pytest.mark.parametrize("count", [1, 2])
def test_linear_saturates_even_with_one_term(anekit, program, count):
    x = program.input(halves([[32752 / count] * count, [32768 / count] * count]))
    y = program.op("linear", (2, 1), x=x, weight=halves([[1] * count]))
    assert_bits(program.run(anekit, "sim:m1", y), [[32752], [INF]])


@pytest.mark.parametrize(("channels", "total"), [([16384, 16384], INF), ([60000], 60000)])
def test_conv_is_exempt_with_one_channel(anekit, program, channels, total):
    x = halves(channels).reshape(1, -1, 1, 1)
    y = program.conv(program.input(x), np.ones_like(x), (1, 1, 1, 1))
    assert_bits(program.run(anekit, "sim:m1", y), total)


@pytest.mark.parametrize(
    ("chip", "terms", "total"),
    [
        ("m1", [1] * 16000, 16000),
        ("m1", [32752, 32752], 65504),
        *[(chip, [257] + [256] * 7, 2050) for chip in ("m1-max", "m4", "m5")],
        *[(chip, [256] * 8, 2048) for chip in ("m1-max", "m4")],
    ],
)
def test_reduce_sum(apply, chip, terms, total):
    assert_bits(
        apply(chip, "reduce_sum", [terms], shape=(1, 1), axes=ints(1), keep_dims=True), total
    )


@pytest.mark.parametrize(
    ("chip", "axis", "value", "expected"),
    [
        *[(chip, 3, 4094, 4094) for chip in ("m1", "m2")],
        *[(chip, 3, 4096, INF) for chip in ("m1", "m2")],
        ("m1", 3, 4100, INF),
        ("m1", None, 60000, 60000),
        *[("m1", axis, 4096, 4096) for axis in range(3)],
    ],
)
def test_slice(apply, chip, axis, value, expected):
    begin = ints(*(i == axis for i in range(4)))
    x, shape = np.full((2, 2, 2, 2), value), (1, 1, 1, 1)
    assert_bits(
        apply(chip, "slice_by_size", x, shape=shape, begin=begin, size=ints(*shape)), expected
    )


@pytest.mark.parametrize(
    ("chip", "value", "expected"),
    [("m4", 60000, 60000), ("m5", 60000, 60000), ("m1-max", 4096, INF)],
)
def test_crop(apply, chip, value, expected):
    x = [[[[0, 0, 0, 0, value, 0, 0, 0]]]]
    y = apply(chip, "crop", x, shape=(1, 1, 1, 7), crop_height=ints(0, 0), crop_width=ints(1, 0))
    assert_bits(y, [0, 0, 0, expected, 0, 0, 0])


@pytest.mark.parametrize("repeats", [1, 256], ids=["direct", "by-table"])
@pytest.mark.parametrize(
    ("chip", "op", "operands", "expected"),
    [
        ("m1", "add", [[NAN, 2**-24, -0.0], [0, 0, 0]], [INF, 2**-24, 0]),
        ("m1", "sub", [[INF], [INF]], [0]),
        ("m1", "mul", [[0, 2**-24, 256, 256], [INF, 1, 255.875, 256]], [0, 2**-24, 65504, INF]),
        ("m1", "maximum", [[NAN], [3]], [INF]),
        ("m1", "relu", [[NAN]], [INF]),
        ("m1", "sigmoid", [[NAN]], [1]),
        ("m1", "tanh", [[NAN]], [1]),
        ("m1", "erf", [[NAN]], [1]),
        ("m1", "exp", [[NAN, 11.094, 11.0859375]], [INF, INF, math.exp(11.0859375)]),
        ("m1", "sqrt", [[-1, -0.0]], [0, 0]),
        ("m1", "rsqrt", [[-1, -0.0]], [0, INF]),
        ("m1", "log", [[-1, 0]], [0, -45440]),
        ("m1", "inverse", [[-0.0]], [INF]),
        ("m1", "softplus", [[INF]], [0]),
        ("m1", "softsign", [[INF]], [0]),
        ("m1", "square", [[256]], [INF]),
        ("m1", "softmax", [[1000, 1, 2, 3]], [1, 0, 0, 0]),
        ("m1", "softmax", [[7, 7, 7, 7]], [0.25] * 4),
        ("m1", "softmax", [[1, NAN, 2, 60000]], [0, 1, 0, 0]),
        ("m5", "round", [[1024, 1025, -2047]], [1025, 1026, -2048]),
        ("m5", "round", [[1023, 3.4, -2.6, 2.5]], [1023, 3, -3, 3]),
        ("m5", "softplus", [[10, 11, 30000]], [10, 0, 0]),
    ],
)
def test_single_values(apply, chip, op, operands, expected, repeats):
    assert_bits(apply(chip, op, *([operand] * repeats for operand in operands)), expected)


@pytest.mark.parametrize(
    ("op", "function", "worst"),
    [
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x)), 0.0034),
        ("tanh", np.tanh, 0.0017),
        ("gelu", np.vectorize(lambda x: x * math.erfc(-x / math.sqrt(2)) / 2), 0.0059),
        ("sin", np.sin, 0.04),
        ("cos", np.cos, 0.04),
        ("atan", np.arctan, 0.04),
    ],
)
def test_activations_are_no_worse_than_on_the_chip(apply, op, function, worst):
    x = halves(np.linspace(-12, 12, 4001))
    chip = "m3" if op in ("sin", "cos") else "m1"
    assert np.abs(apply(chip, op, x) - function(x.astype(np.float64))).max() <= worst


def test_addition_is_not_associative(apply):
    """On the chip 31% of the elements differed. Its inputs were not published."""
    a, b, c = halves(np.random.default_rng(0).standard_normal((3, 4096)))
    left = apply("m1", "add", apply("m1", "add", a, b), c)
    right = apply("m1", "add", a, apply("m1", "add", b, c))
    assert np.mean(left != right) == pytest.approx(0.31, abs=0.05)


@pytest.mark.parametrize(
    ("op", "scalar", "expected"), [("mul", -1.206, [11, -4, 2, -12]), ("add", 5, [16, 1, 7, -7])]
)
def test_a_scalar_after_floor(anekit, program, op, scalar, expected):
    whole = program.op("floor", (4,), x=program.input(halves([11.2265625, -3.7, 2.5, -11.226])))
    y = program.op(op, (4,), x=whole, y=np.float16(scalar))
    assert_bits(program.run(anekit, "sim:m5", y), expected)


def test_a_scale_after_a_rounded_maximum(anekit, program):
    x = program.input(halves([[2, 1], [0, 2], [3, -5]]))
    top = program.op("reduce_max", (3, 1), x=x, axes=ints(1), keep_dims=True)
    y = program.op("mul", (3, 1), x=program.op("round", (3, 1), x=top), y=np.float16(-3))
    assert_bits(program.run(anekit, "sim:m5", y), [[2], [2], [3]])
    assert_bits(program.run(anekit, "sim:m4", y), [[-6], [-6], [-9]])


def test_fp32_ports_around_an_identity(anekit, program):
    """From maderix/ANE at d91c984, training/m5result.md, which prints four decimals."""
    x = np.array([[0.1, 0.2, 0.3, 0.4], [0.01, 0.02, 0.03, 0.04]], np.float32).reshape(1, 2, 1, 4)
    narrow = program.op("cast", x.shape, x=program.input(x), dtype="fp16")
    same = program.conv(narrow, halves(np.eye(2)).reshape(2, 2, 1, 1), x.shape)
    y = program.run(anekit, "sim:m5", program.op("cast", x.shape, "fp32", x=same, dtype="fp32"))
    printed = " ".join(f"{value:.4f}" for value in y.flat)
    assert printed == "0.1000 0.2000 0.3000 0.3999 0.0100 0.0200 0.0300 0.0400"
