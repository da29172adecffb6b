"""`convert --gradient`, and the example that trains a classifier."""

import re
from dataclasses import replace

import numpy as np
import pytest

MODEL = """program(1.3) {
    func main<ios18>(tensor<fp32, [?, 2]> x, tensor<int32, [1]> count) {
        tensor<fp32, [2]> w = const()[val = tensor<fp32, [2]>([3, -2])];
        tensor<fp32, [?, 2]> y = mul(x = x, y = w);
        fp32 loss = reduce_sum_square(x = y);
        tensor<fp32, [?, 1]> top, tensor<int32, [?, 1]> at = topk(x = x);
    } -> (y, loss, top);
}"""
X = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
W = np.array([3, -2], np.float32)


@pytest.fixture
def convert(anekit, tmp_path):
    (tmp_path / "model.mil").write_text(MODEL)
    start = ("convert", "model.mil", "--shape", "x=3x2", "-o", "joint.mil")
    return lambda *flags: anekit(*start, *flags, cwd=tmp_path)


def gradients(anekit, folder, **inputs):
    flags = []
    for name, array in {"x": X, "count": np.ones(1, np.int32), **inputs}.items():
        np.save(folder / f"{name}.npy", array)
        flags += ["--input", f"{name}={name}.npy"]
    anekit("run", "joint.mil", *flags, "--output-dir", "out", check=True, cwd=folder)
    return {path.stem: np.load(path) for path in (folder / "out").glob("*_grad.npy")}


def test_by_an_input_a_constant_and_an_inner_value(anekit, convert, tmp_path):
    assert convert("--loss=loss", "--gradient=x", "--gradient=w", "--gradient=y").returncode == 0
    found = gradients(anekit, tmp_path)
    np.testing.assert_array_equal(found["y_grad"], 2 * X * W)
    np.testing.assert_array_equal(found["x_grad"], 2 * X * W * W)
    np.testing.assert_array_equal(found["w_grad"], (2 * X * X * W).sum(0))


def test_an_output_of_several_elements_takes_a_seed(anekit, convert, tmp_path):
    assert convert("--loss=y", "--gradient=x").returncode == 0
    np.testing.assert_array_equal(gradients(anekit, tmp_path, y_seed=X)["x_grad"], X * W)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--gradient=x"], 1, r"model\.mil:6:.*'top' cannot be differentiated: topk has no grad"),
        (["--gradient=z"], 1, "no value named 'z'"),
        (["--gradient=count"], 1, "'count' is .*int32.* needs floats"),
        (["--loss=loss"], 2, "--loss needs --gradient"),
    ],
)
def test_refusals(convert, tmp_path, flags, code, words):
    result = convert(*flags)
    assert result.returncode == code and re.search(words, result.stderr), result.stderr
    assert not (tmp_path / "joint.mil").exists()


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_the_example_learns(anekit, device):
    example = replace(anekit, binary=anekit.binary.parent / "examples" / "train_classifier")
    shown = example(device, check=True).stdout
    right, total = re.search(rf"(\d+) of (\d+) new images are right, on {device}", shown).groups()
    assert int(right) > 0.9 * int(total)
