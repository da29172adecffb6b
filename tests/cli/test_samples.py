"""`run` on a folder of samples."""

import json

import numpy as np
import pytest

# It doubles a clip of any length, and keeps the sum of all that it has seen.
STREAM = """program(1.3) {
func main<ios18>(tensor<fp16, [1, ?]> x, state<tensor<fp16, [1, 1]>> total) {
    tensor<fp16, [1, 1]> before = read_state(input = total);
    tensor<fp16, [1, 1]> sum = reduce_sum(x = x, axes = tensor<int32, [1]>([1]),
                                          keep_dims = bool(true));
    tensor<fp16, [1, 1]> after = add(x = before, y = sum);
    write_state(input = total, data = after);
    tensor<fp16, [1, ?]> y = add(x = x, y = x);
} -> (y);
}"""
# In the order of their numbers.
CLIPS = {"c008": [1, 2], "c9": [3, 4], "c10": [5, 6, 7], "c0011": [8], "c12": [9, 10]}


@pytest.fixture
def run(anekit, tmp_path):
    (tmp_path / "stream.mil").write_text(STREAM)
    (tmp_path / "clips").mkdir()
    for name, values in CLIPS.items():
        np.save(tmp_path / "clips" / name, [values])

    def run(*flags):
        given = ("--samples", "clips", "-o", "out", "--json", *flags)
        return anekit("run", "stream.mil", *given, cwd=tmp_path, check=True)

    return run


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_each_clip_has_its_own_length_and_states_carry_over(run, tmp_path, device):
    result = run("--each", "--device", device, "--repeat", 2, "--compare", "ref")
    samples, total = json.loads(result.stdout)["samples"], 0
    for sample, (name, values) in zip(samples, CLIPS.items(), strict=True):
        total += sum(values)
        assert sample["name"] == f"{name}.npy"
        assert (sample["states"][0]["max"], sample["outputs"][0]["error"]) == (total, 0)
        found = np.load(tmp_path / "out" / f"{name}_npy" / "y.npy")
        assert found.tolist() == [[2 * value for value in values]]


@pytest.mark.parametrize(
    ("flags", "clip", "unused"), [((), "c008", 2), (("--input", "clips/c10.npy"), "c10", 4)]
)
def test_only_clips_of_the_first_length_calibrate(run, tmp_path, flags, clip, unused):
    assert f"{unused} of the samples differ in shape" in run("--device", "sim:m4", *flags).stderr
    assert np.load(tmp_path / "out" / "y.npy").tolist() == [[2 * value for value in CLIPS[clip]]]
