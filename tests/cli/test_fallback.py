"""Rewriting, calibration and the fallback to the CPU, through `anekit run`."""

import json

import numpy as np
import pytest
from sim_programs import Program, halves, ints, run_file
from test_corpus import each


def report_of(anekit, *args):
    return json.loads(anekit("run", *args, "--json", check=True).stdout)


@pytest.fixture
def lookup(tmp_path):
    """A scatter that no rewrite can save, on line 8, between ops that the chip has."""
    program = Program(tmp_path)
    x, index = program.input(halves([1, -2, 3])), program.input(ints(1, 0, 1))
    data = program.op("relu", [3], x=x)
    moved = program.op("mul", [3], "int32", x=index, y=index)
    found = program.op(
        "scatter_along_axis", [3], data=data, indices=moved, updates=x, axis=0, mode="mul"
    )
    return program.write(program.op("tanh", [3], x=found)), "--device", "sim:m4"


def test_without_the_flag_it_is_an_error(anekit, lookup):
    result = anekit("run", *lookup, "--random-inputs", 1)
    assert result.returncode == 1
    for words in ("model.mil:8:5: error", "[op-unsupported]", "--fallback cpu"):
        assert words in result.stderr


def test_run_says_what_fell_back(anekit, lookup):
    flags = (*lookup, "--random-inputs", 1, "--fallback", "cpu", "--compare", "ref")
    report = report_of(anekit, *flags)
    assert (report["engine_pieces"], report["cpu_pieces"], report["dispatches"]) == (2, 1, 3)
    assert [(f["op"], f["line"], f["rule"]) for f in report["fallback"]] == [
        ("mul", 5, "dtype"),
        ("scatter_along_axis", 8, "op-unsupported"),
    ]
    assert report["engine_flops_share"] == pytest.approx(0.5)
    assert report["outputs"][0]["error"] < 1e-3
    result = anekit("run", *flags, check=True)
    assert "50.0% of the FLOPs" in result.stdout
    assert "model.mil:5:" in result.stderr
    assert "runs on the CPU" in result.stderr


def test_an_inferred_chip_is_noted(anekit, lookup):
    flags = (lookup[0], "--random-inputs", 1, "--fallback", "cpu", "--device")
    assert "nobody has measured" in anekit("run", *flags, "sim:a17-pro", check=True).stderr
    assert "nobody has measured" not in anekit("run", *flags, "sim:m4", check=True).stderr


def test_the_inputs_calibrate_the_scales(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves(np.full((1, 40), 1000)))
    y = program.matmul(x, halves(np.ones((40, 2))), [1, 2])
    assert np.isinf(program.run(anekit, "sim:m4", y)).all()
    assert (
        run_file(anekit, program.write(y), "sim:m4", program.inputs, tmp_path)[y] == 40000
    ).all()


def test_samples_calibrate_beside_the_inputs(anekit, tmp_path):
    """Tiny inputs alone are scaled up. A large sample forbids that, so the noise shows."""
    rng = np.random.default_rng(0)
    program = Program(tmp_path)
    small, weight = halves(rng.normal(size=(1, 64)) / 4096), halves(rng.normal(size=(64, 32)) / 8)
    y = program.matmul(program.input(small), weight, [1, 32])
    wanted = small.astype(np.float64) @ weight
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/x0.npy", halves(np.full((1, 64), 2000)))

    def error(*flags):
        got = run_file(anekit, program.write(y), "sim:m4", program.inputs, tmp_path, *flags)[y]
        return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)

    assert error() < 2e-3
    assert 1e-2 < error("--samples", tmp_path / "samples") < 1


@each("mlmodelc/*", "mlpackage/*")
def test_every_bundle_runs_close_to_cpu(anekit, corpus, name):
    flags = ("--device", "sim:m4", "--fallback", "cpu", "--random-inputs", 1, "--compare", "cpu")
    report = report_of(anekit, corpus / name, *flags)
    assert report["engine_flops_share"] > 0.99
    assert max(output["error"] for output in report["outputs"]) < 0.02


def test_silero_vad_as_written_keeps_its_encoder_on_the_chip(anekit, corpus):
    flags = ("-d", "sim:m4", "--random-inputs", 1, "--fallback", "cpu", "--as-written")
    report = report_of(anekit, corpus / "mlmodelc/silero_vad_v6.mlmodelc", *flags)
    refused = [item["name"] for item in report["fallback"] if item["op"] in ("conv", "lstm")]
    assert refused == ["stft_out_cast_fp16", "lstm_out_batch_first_0"]


@pytest.mark.parametrize("device", ["sim:m1", "sim:m4"])
def test_silero_vad_matches_pytorch(anekit, corpus, tmp_path, device):
    expected, model = corpus / "expected/silero_vad_v6", corpus / "mlmodelc/silero_vad_v6.mlmodelc"
    flags = ("--fallback", "cpu")
    assert report_of(anekit, model, "-d", device, "--random-inputs", 1, *flags)["fallback"] == []

    states = {name: np.zeros((1, 128), np.float32) for name in ("hidden_state", "cell_state")}
    probabilities = []
    for window in np.load(expected / "audio_input.npy"):
        inputs = {**states, "audio_input": window.reshape(1, -1)}
        outputs = run_file(anekit, model, device, inputs, tmp_path, *flags)
        states = {name: outputs[f"new_{name}"] for name in states}
        probabilities.append(outputs["vad_output"].item())
    wanted = np.load(expected / "vad_output.npy").ravel()
    assert len(probabilities) == 96
    np.testing.assert_allclose(probabilities, wanted, rtol=0, atol=0.02)
