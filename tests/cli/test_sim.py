"""The sim devices, with programs as written: refusals, faults, and each op's geometry."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sim_programs import Program, halves, ints, run_file

CASES = Path(__file__).parent.parent / "cases"
with (CASES / "EXPECTED.tsv").open() as table:
    VERDICTS = list(csv.DictReader(table, delimiter="\t"))

# For each case with a published fault: x, the wrong value, the right one, and a sound chip.
FAULTS = {
    "floor-then-scale": (np.full((1, 4), 8.5), 8, 2, "m4"),
    "logsumexp-over-channels": (np.full((1, 32, 8, 8), 7.7), 0, 11.164, None),
    "matmul-total-33000": (np.full((1, 33), 1000), np.inf, 33000, None),
    "round-large-values": (np.full((1, 8), 1500), 1501, 1500, "m4"),
    "softplus-unbounded": (np.full((1, 6), 11), 0, 11, "m4"),
    "width-offset-slice-m2": (np.full((1, 1, 1, 8), 5000), np.inf, 5000, "m4"),
}


def cases(verdict: str):
    rows = [row for row in VERDICTS if row["expected"] == verdict]
    return pytest.mark.parametrize("case", rows, ids=[row["file"] for row in rows])


def attempt(anekit, case, *flags):
    device = f"sim:{case['target']}"
    inputs = ("--random-inputs", 1, "--random-weights", 1)
    return anekit("run", CASES / case["file"], "--device", device, "--as-written", *inputs, *flags)


@pytest.mark.parametrize(
    ("name", "device"), [("sim", "sim:m4"), ("SIM:M1", "sim:m1"), ("sim:M3 Max", "sim:m3-max")]
)
def test_names(anekit, name, device):
    model = CASES / "floor-then-offset.mil"
    result = anekit("run", model, "--device", name, "--random-inputs", 1, "--json", check=True)
    assert json.loads(result.stdout)["device"] == device


def test_an_unknown_chip(anekit):
    model = CASES / "floor-then-offset.mil"
    result = anekit("run", model, "--device", "sim:m99", "--random-inputs", 1)
    assert result.returncode == 3
    assert "m99" in result.stderr


@cases("error")
def test_refuses_what_the_chip_refuses(anekit, case):
    result = attempt(anekit, case)
    assert result.returncode == 1
    assert f"{case['file']}:{case['line']}:" in result.stderr
    assert attempt(anekit, case, "--no-check").returncode == 0


@cases("clean")
def test_runs_what_the_chip_runs(anekit, case):
    result = attempt(anekit, case)
    assert result.returncode == 0, result.stderr


@cases("warning")
def test_shows_the_fault(anekit, tmp_path, case):
    def run(device, inputs):
        inputs = {name: halves(array) for name, array in inputs.items()}
        return run_file(anekit, CASES / case["file"], device, inputs, tmp_path, "--as-written")["y"]

    device, name = f"sim:{case['target']}", case["file"].removesuffix(".mil")
    if name == "mask-minus-infinity":
        # What the chip gave was not published, so sim must give the right value.
        scores = np.random.default_rng(0).standard_normal((1, 8, 32, 32))
        inputs = {"scores": scores, "valid": np.tril(np.ones_like(scores))}
        np.testing.assert_array_equal(run(device, inputs), run("ref", inputs))
        return
    x, wrong, right, sound_chip = FAULTS[name]
    assert (run(device, {"x": x}) == wrong).all()
    for other in ["ref", f"sim:{sound_chip}"] if sound_chip else ["ref"]:
        assert (run(other, {"x": x}) == halves(right)).all()


def test_ops_on_constants_are_folded_exactly(anekit, tmp_path):
    """M1 has no `cos`, and its matmul would saturate."""
    program = Program(tmp_path)
    ones = program.op("cos", (2, 1), x=halves([[0], [0]]))
    total = program.matmul(halves([[20000, 20000]]), ones, (1, 1))
    y = program.op("add", (1, 1), x=program.input(halves([[32]])), y=total)
    assert program.run(anekit, "sim:m1", y).item() == 40032


def test_fp32_is_computed_in_fp16(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(np.array([1.0001, 300], np.float32))
    y = program.op("mul", (2,), "fp32", x=x, y=x)
    assert program.run(anekit, "sim:m4", y, "--no-check").tolist() == [1, np.inf]


def test_an_epsilon_below_fp16_does_not_save_log(anekit, tmp_path):
    program = Program(tmp_path)
    y = program.op("log", (1,), x=program.input(halves([0])), epsilon=np.float32(1e-20))
    assert program.run(anekit, "sim:m1", y).item() == -45440


@pytest.mark.parametrize(("value", "expected"), [(127, 0.5), (128, 0)])
def test_a_norm_overflows_with_its_sum_of_squares(anekit, tmp_path, value, expected):
    program = Program(tmp_path)
    x = program.input(halves(np.full((1, 1, 4), value)))
    y = program.op("l2_norm", (1, 1, 4), x=x, epsilon=np.float16(0))
    assert (program.run(anekit, "sim:m4", y) == expected).all()


def chip_matmul(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The five steps of docs/simulation.md, for finite operands."""

    def exponent(values):
        return np.maximum(np.frexp(values)[1] - 1, -14)

    def round_away(values):
        return np.copysign(np.floor(np.abs(values) + 0.5), values)

    x, y = x.astype(np.float64)[:, :, None], y.astype(np.float64)[None]
    products = np.where(exponent(x) + exponent(y) < -16, 0, round_away(x * y * 2**16))
    sums = np.cumsum(products, axis=1) / 2**16
    spacing = 2.0 ** (exponent(sums[:, -1]) - 10)
    beyond = np.abs(sums) >= 32768
    first = np.take_along_axis(sums, beyond.argmax(axis=1)[:, None], 1)[:, 0]
    rounded = round_away(sums[:, -1] / spacing) * spacing
    return halves(np.where(beyond.any(axis=1), np.copysign(np.inf, first), rounded))


@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1, 30, 1000, 20000])
def test_matmul_follows_the_model(anekit, tmp_path, scale):
    random = np.random.default_rng(3)
    x = halves(random.standard_normal((133, 300)) * np.sqrt(scale))
    w = halves(random.standard_normal((300, 150)) * np.sqrt(scale / 300))
    program = Program(tmp_path)
    y = program.matmul(program.input(x), w, (133, 150))
    expected = chip_matmul(x, w)
    for threads in (1, 3):
        result = program.run(anekit, "sim:m2", y, "--threads", threads)
        np.testing.assert_array_equal(result, expected)


def whole(*shape) -> np.ndarray:
    """So small that sums of their products are exact everywhere."""
    return halves(np.random.default_rng(shape).integers(-3, 4, shape))


def real(*shape) -> np.ndarray:
    return halves(np.random.default_rng(shape).standard_normal(shape))


def one_weight_both_ways(p: Program):
    w = p.Name(p.constant(whole(40, 40)))
    first = p.matmul(p.input(whole(3, 40)), w, (3, 40))
    return p.op("sub", (3, 40), x=first, y=p.matmul(p.Name("x0"), w, (3, 40), transpose_y=True))


GEOMETRIES = {
    "vector": lambda p: p.matmul(p.input(whole(70)), whole(70, 300), (300,)),
    "column": lambda p: p.matmul(p.input(whole(150, 9)), p.input(whole(9)), (150,)),
    "constant-left": lambda p: p.matmul(whole(33, 20), p.input(whole(2, 33, 5)), (2, 20, 5), True),
    "broadcast": lambda p: p.matmul(
        p.input(whole(2, 1, 17, 6)), p.input(whole(3, 19, 6)), (2, 3, 17, 19), transpose_y=True
    ),
    "one-weight-both-ways": one_weight_both_ways,
    "linear": lambda p: p.op(
        "linear", (2, 70, 140), x=p.input(whole(2, 70, 9)), weight=whole(140, 9), bias=whole(140)
    ),
    "einsum": lambda p: p.op(
        "einsum",
        (2, 5, 3, 18),
        values=(p.input(whole(2, 5, 3, 7)), p.input(whole(2, 7, 3, 18))),
        equation="nchw,nwhu->nchu",
    ),
    "conv": lambda p: p.conv(
        p.input(whole(2, 6, 9, 40)),
        whole(38, 3, 3, 2),
        (2, 38, 5, 40),
        bias=whole(38),
        groups=2,
        strides=ints(2, 1),
        dilations=ints(1, 3),
        pad=ints(1, 1, 2, 1),
    ),
    "conv-strided": lambda p: p.conv(
        p.input(whole(1, 3, 5, 41)), p.input(whole(4, 3, 2, 3)), (1, 4, 4, 20), strides=ints(1, 2)
    ),
    "depthwise": lambda p: p.conv(
        p.input(whole(1, 5, 13, 13)), whole(5, 1, 3, 3), (1, 5, 11, 11), groups=5
    ),
    "conv-1d": lambda p: p.op(
        "conv", (1, 4, 47), x=p.input(whole(1, 3, 50)), weight=whole(4, 3, 4)
    ),
    "conv-3d": lambda p: p.op(
        "conv", (1, 2, 3, 3, 4), x=p.input(whole(1, 2, 4, 5, 5)), weight=whole(2, 2, 2, 3, 2)
    ),
    "conv-transpose": lambda p: p.conv(
        p.input(whole(2, 4, 5, 20)),
        whole(4, 17, 3, 2),
        (2, 34, 10, 22),
        "conv_transpose",
        bias=whole(34),
        groups=2,
        strides=ints(2, 1),
        dilations=ints(1, 3),
        pad=ints(1, 0, 0, 1),
    ),
    "conv-transpose-wide": lambda p: p.conv(
        p.input(whole(1, 3, 1, 9)),
        whole(3, 2, 1, 4),
        (1, 2, 1, 28),
        "conv_transpose",
        strides=ints(1, 3),
    ),
    "transpose": lambda p: p.op(
        "transpose", (70, 3, 2, 45), x=p.input(real(2, 45, 3, 70)), perm=ints(3, 2, 0, 1)
    ),
    "reverse": lambda p: p.op("reverse", (4, 5), x=p.input(real(4, 5)), axes=ints(1)),
    "softmax": lambda p: p.op("softmax", (2, 50, 170), x=p.input(real(2, 50, 170) * 9), axis=1),
    "mean": lambda p: p.op("reduce_mean", (5,), x=p.input(real(7, 5, 3)), axes=ints(0, 2)),
    "layer-norm": lambda p: p.op(
        "layer_norm",
        (4, 5, 6),
        x=p.input(real(4, 5, 6)),
        axes=ints(0, 2),
        gamma=real(4, 6),
        beta=real(4, 6),
    ),
    "instance-norm": lambda p: p.op(
        "instance_norm", (2, 3, 4, 5), x=p.input(real(2, 3, 4, 5)), gamma=real(3), beta=real(3)
    ),
    "pow": lambda p: p.op("pow", (300,), x=p.input(abs(real(300))), y=np.float16(-0.5)),
    "floor-div": lambda p: p.op("floor_div", (3, 300), x=p.input(real(3, 1)), y=p.input(real(300))),
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_equals_the_reference_where_the_chip_is_exact(anekit, tmp_path, name):
    program = Program(tmp_path)
    y = GEOMETRIES[name](program)
    expected = program.run(anekit, "ref", y)
    assert np.unique(expected).size > 4
    np.testing.assert_array_equal(program.run(anekit, "sim:m4", y, "--no-check"), expected)


def test_m4_ignores_the_mask_of_attention(anekit, tmp_path):
    def attend(device, **mask):
        program = Program(tmp_path)
        query, key, value = map(
            program.input, (real(2, 3, 5, 8), real(2, 3, 20, 8), real(2, 3, 20, 4))
        )
        y = program.op(
            "scaled_dot_product_attention", (2, 3, 5, 4), query=query, key=key, value=value, **mask
        )
        return program.run(anekit, device, y)

    mask = halves(np.triu(np.full((5, 20), -10000), 3))
    # Scores and weights are each rounded to fp16 on the way.
    np.testing.assert_allclose(attend("sim:m4", attn_mask=mask), attend("ref"), atol=3e-3)
    masked = attend("ref", attn_mask=mask)
    np.testing.assert_allclose(attend("sim:m1", attn_mask=mask), masked, atol=3e-3)
