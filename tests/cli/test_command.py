"""The command's frame, `run`'s flags, the examples and the demo."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
EDGES = ROOT / "examples" / "models" / "edges.mil"
ACCUMULATOR = """program(1.3) {
    func main<ios18>(tensor<fp16, [?, 2]> x, state<tensor<fp16, [1, 2]>> total) {
        tensor<fp16, [1, 2]> old = read_state(input = total);
        tensor<fp16, [?, 2]> y = add(x = x, y = old);
        tensor<fp16, [1, 2]> new = reduce_max(x = y, axes = tensor<int32, [1]>([0]),
                                              keep_dims = bool(true));
        write_state(data = new, input = total);
    } -> (y);
}"""


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.mil"
    path.write_text(ACCUMULATOR)
    return path


def test_every_command_has_help_with_an_example(anekit):
    overview = anekit("--help", check=True).stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE)
    assert {"run", "inspect", "convert", "cache"} <= set(commands)
    for command in commands:
        assert f"Example:\n  anekit {command}" in anekit(command, "--help", check=True).stdout


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ((), 2, "Usage"),
        (("frobnicate",), 2, "no command 'frobnicate'"),
        (("run",), 2, "needs MODEL"),
        (("run", EDGES, "extra"), 2, "does not expect 'extra'"),
        (("run", EDGES, "--colour"), 2, "no option --colour"),
        (("run", EDGES, "--repeat"), 2, "needs a value"),
        (("run", EDGES, "--repeat", "-3"), 2, "whole number"),
        (("run", EDGES, "--shape", "image=1x"), 2, "NAME=1x3x8"),
        (("run", EDGES, "--device", "gpu"), 3, "no device 'gpu'"),
        (("run", EDGES), 1, "input 'image'"),
        (("run", EDGES, "--function", "other"), 1, "it has: main"),
        (("run", EDGES, "--input", "picture=a.npy"), 1, "it has: image"),
        (("run", EDGES, "--random-inputs", 1, "--shape", "image=1x3"), 1, "needs 1x3x512x512"),
        (("run", EDGES, "--random-inputs", 1, "--shape", "picture=1x3"), 1, "'picture'"),
        (("convert", EDGES), 2, "-o OUT"),
    ],
)
def test_mistakes_get_their_exit_code(anekit, args, code, words):
    result = anekit(*args)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr


def test_json_holds_errors_and_odd_paths(anekit, tmp_path):
    path = tmp_path / 'a "quoted" \\ naïve.mil'
    path.write_text(ACCUMULATOR.replace("add(", "adder("))
    result = anekit("inspect", path, "--json")
    error = json.loads(result.stdout)["error"]
    assert (result.returncode, error["file"], error["line"]) == (1, str(path), 4)


def test_inputs_fix_shapes_and_states_carry_over(engine, model, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[1, 2], [3, 0], [0, 1]], dtype=np.float64))
    flags = ("--input", f"x={tmp_path}/x.npy", "--repeat", 3, "--json")
    report = json.loads(engine("run", model, *flags, "-o", tmp_path / "a/b", check=True).stdout)
    assert report["dispatches"] == 1
    assert report["run_ms"] > 0 and report["compile_ms"] > 0
    assert report["outputs"][0]["shape"] == [3, 2]
    state = f"total={tmp_path}/a/b/states/total.npy"
    engine("run", model, *flags, "--input", state, "-o", tmp_path / "c", check=True)
    assert np.load(tmp_path / "c/y.npy").tolist() == [[4, 4], [6, 2], [3, 3]]


def test_a_flexible_input_needs_a_shape(anekit, model):
    assert "--shape" in anekit("run", model, "--random-inputs", 1).stderr
    result = anekit("run", model, "--random-inputs=1", "--shape=x=5x2", "--json", check=True)
    assert json.loads(result.stdout)["outputs"][0]["shape"] == [5, 2]


def test_the_edge_detector_finds_an_edge(anekit, tmp_path):
    image = np.zeros((1, 3, 512, 512), dtype=np.float32)
    image[..., 256:] = 1
    np.save(tmp_path / "image.npy", image)
    flags = ("--input", tmp_path / "image.npy", "-o", tmp_path, "--compare", "ref", "--json")
    report = json.loads(anekit("run", EDGES, *flags, check=True).stdout)
    assert report["outputs"][0]["error"] < 2e-3
    # The blurred step rises by 0.75 over two pixels, and Sobel's weights sum to 4.
    expected = np.zeros(200)
    expected[98:102] = [0, 3, 3, 0]
    row = np.load(tmp_path / "edges.npy")[0, 0, 100, 28:228]
    np.testing.assert_allclose(row, expected, atol=0.01)


def example(anekit, name, *args):
    assert len((ROOT / "examples" / f"{name}.c").read_text().splitlines()) < 60
    command = [anekit.binary.parent / "examples" / name, *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_the_building_example(anekit):
    assert example(anekit, "build", "cpu").stdout == "y = [14.5, 0] on cpu\n"


def test_the_loading_example(anekit, model):
    model.write_text(ACCUMULATOR.replace("?", "1").replace("y = old", "y = x"))
    assert example(anekit, "load", model).stdout == "y[0] = 2\n"
    missing = example(anekit, "load", "absent.mil")
    assert missing.returncode == 1 and "absent.mil" in missing.stderr


def test_the_demo(anekit):
    environment = {**os.environ, "ANEKIT_BIN": str(anekit.binary)}
    shown = subprocess.check_output([ROOT / "scripts/demo.sh", "2"], env=environment, text=True)
    assert re.search(r"device +(cpu|ane)", shown) and "error against ref" in shown
