"""`run --profile`."""

import json

import numpy as np
import pytest

MODEL = """program(1.3) {
    func main<ios18>(tensor<fp32, [32, 48]> x, tensor<fp32, [48, 16]> w) {
        tensor<fp32, [32, 16]> product = matmul(x = x, y = w);
        tensor<fp32, [32, 16]> active = relu(x = product);
        tensor<fp32, [32, 16]> y = softmax(x = active, axis = int32(-1));
    } -> (y);
}
"""


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.mil"
    path.write_text(MODEL)
    return path


def test_lists_each_op_that_is_not_fused(anekit, model):
    flags = ["--device", "cpu", "--random-inputs", 1, "--profile", "--repeat", 3, "--json"]
    profile = json.loads(anekit("run", model, *flags, check=True).stdout)["profile"]
    listed = [(op["name"], op["op"], op["line"], op["shape"]) for op in profile["ops"]]
    assert listed == [("product", "matmul", 3, [32, 16]), ("y", "softmax", 5, [32, 16])]
    assert profile["ops"][0]["flops"] == 2 * 32 * 48 * 16
    assert profile["ms"] == pytest.approx(sum(op["ms"] for op in profile["ops"]))


def test_the_table_leaves_the_results_alone(anekit, model, tmp_path):
    flags = ["--device", "cpu", "--random-inputs", 1, "--output-dir"]
    shown = anekit("run", model, *flags, tmp_path / "a", "--profile", check=True).stdout
    plain = anekit("run", model, *flags, tmp_path / "b", check=True).stdout
    assert "softmax" in shown
    assert "softmax" not in plain
    assert np.array_equal(np.load(tmp_path / "a" / "y.npy"), np.load(tmp_path / "b" / "y.npy"))


@pytest.mark.parametrize("device", ["ref", "sim:m4"])
def test_other_devices_point_to_estimate(anekit, model, device):
    result = anekit("run", model, "--device", device, "--random-inputs", 1, "--profile")
    assert result.returncode == 1
    assert "anekit estimate" in result.stderr
