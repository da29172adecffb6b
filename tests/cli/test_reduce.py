"""`anekit reduce` on a simulated chip."""

import json
from pathlib import Path

import numpy as np
import pytest
from sim_programs import Program, halves, ints

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests/cases"
SHAPE = (1, 32)


def line_of(model: Path, text: str) -> int:
    return next(i for i, line in enumerate(model.read_text().splitlines(), 1) if text in line)


def reduce(anekit, model, output, *flags, chip="m4") -> dict:
    flags = ("--device", f"sim:{chip}", "--json", *flags)
    return json.loads(anekit("reduce", model, "-o", output, *flags, check=True).stdout)


@pytest.fixture
def model(tmp_path) -> Path:
    """An op that no rewrite saves, amid 80 others."""
    program = Program(tmp_path)
    x = program.input(halves(np.zeros(SHAPE)))
    for i in range(40):
        x = program.op("linear", SHAPE, x=x, weight=halves(np.full((32, 32), i / 64)))
        x = program.op("tanh", SHAPE, x=x)
        if i == 25:
            half = np.float16(0.5)
            noise = program.op("random_normal", SHAPE, shape=ints(*SHAPE), mean=half, stddev=half)
            x = program.op("add", SHAPE, x=x, y=noise)
    return program.write(x)


@pytest.mark.parametrize("flags", [(), ("--as-written",)])
def test_finds_the_line(anekit, model, tmp_path, flags):
    small = tmp_path / "small.mil"
    result = reduce(anekit, model, small, *flags)
    assert [(op["op"], op["line"]) for op in result["ops"]] == [
        ("random_normal", line_of(model, "random_normal"))
    ]
    assert result["complete"]
    assert result["reproduces"]
    assert result["failed_compiles"] <= 3
    again = anekit(
        "run", small, "--device", "sim:m4", "--as-written", "--random-inputs", 1, "--json"
    )
    assert json.loads(again.stdout)["error"]["code"] == result["code"]


def test_reduces_what_the_compiler_saw(anekit, tmp_path):
    case, small = CASES / "rank-six-reshape.mil", tmp_path / "small.mil"
    rewritten = anekit("reduce", case, "-o", small, "--device", "sim:m4")
    assert rewritten.returncode == 1
    assert "nothing to reduce" in rewritten.stderr
    assert not small.exists()
    assert [op["line"] for op in reduce(anekit, case, small, "--as-written")["ops"]] == [6]


def test_keeps_two_ops_that_fail_only_together(anekit, tmp_path):
    case = CASES / "reduce-sum-times-zero.mil"
    result = reduce(anekit, case, tmp_path / "small.mil", "--as-written", chip="m5")
    assert [op["op"] for op in result["ops"]] == ["reduce_sum", "mul"]


def test_a_function_without_ops_stays(anekit, tmp_path):
    case, small = CASES / "input-returned-unchanged.mil", tmp_path / "small.mil"
    assert reduce(anekit, case, small, "--as-written", chip="m5")["ops"] == []
    anekit("inspect", small, check=True)


def test_a_limit_keeps_the_best_so_far_without_weights(anekit, model, tmp_path):
    before = set(tmp_path.iterdir())
    small = tmp_path / "small.mil"
    result = reduce(anekit, model, small, "--max-failures", 2)
    assert not result["complete"]
    assert 1 < len(result["ops"]) < 10
    assert result["weights_left_out"] > 0
    assert set(tmp_path.iterdir()) - before == {small}
    assert "weights/left-out.bin" in small.read_text()
    anekit("run", small, "-d", "ref", "--random-inputs", 1, "--random-weights", 0, check=True)


def test_keeps_only_the_weights_in_use(anekit, model, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    result = reduce(anekit, model, folder / "small.mil", "--max-failures", 2, "--keep-weights")
    assert result["weights_left_out"] == 0
    kept = np.unique(np.fromfile(folder / "weights/weight.bin", np.float16), return_counts=True)
    layers = {round(float(value) * 64) for value, n in zip(*kept, strict=True) if n >= 1024}
    assert {25, 26} & layers
    assert layers <= {25, 26}
    anekit("run", folder / "small.mil", "-d", "ref", "--random-inputs", 1, check=True)


def test_never_overwrites_unasked(anekit, model, tmp_path):
    small, text = tmp_path / "small.mil", model.read_text()
    small.write_text("mine")
    assert "--force" in anekit("reduce", model, "-o", small, "-d", "sim").stderr
    assert "itself" in anekit("reduce", model, "-o", model, "-d", "sim", "--force").stderr
    assert (small.read_text(), model.read_text()) == ("mine", text)
    shown = anekit("reduce", model, "-o", small, "-d", "sim", "--force", check=True)
    assert f"{line_of(model, 'random_normal')}  random_normal" in shown.stdout
    assert "still fails with 1 of" in shown.stderr


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ((), 2, "needs -o"),
        (("-o", "small.txt"), 2, "must end in .mil"),
        (("-o", "small.mil", "-d", "cpu"), 2, "ane and sim:CHIP"),
        (("-o", "absent/small.mil", "-d", "sim"), 1, "cannot write absent/small.mil"),
    ],
)
def test_wrong_use(anekit, model, tmp_path, flags, code, words):
    result = anekit("reduce", model, *flags, cwd=tmp_path)
    assert (result.returncode, words in result.stderr) == (code, True), result.stderr
