"""`estimate`, and the fit behind it."""

import json

import fit_cost_model as fitting
import numpy as np
import pytest
from timing_programs import Program


def estimate(anekit, tmp_path, program, output, *flags):
    path = tmp_path / "model.mil"
    path.write_text(program.text(output))
    return json.loads(anekit("estimate", path, "--json", *flags, check=True).stdout)


def layers(rows, width, storages):
    program, value = Program("fp16", [rows, width]), "x"
    for storage in storages:
        weight = program.weight([width, width], storage)
        value = program.add([rows, width], f"linear(x = {value}, weight = {weight})")
        value = program.add([rows, width], f"relu(x = {value})")
    return program, value


def test_the_model_holds_under_cross_validation(anekit):
    samples = fitting.measure_work(anekit.binary)
    errors = fitting.cross_validate(samples)
    assert np.median(errors) <= 0.10
    # The source, the manual and the command all come from this fit.
    model = fitting.fit(samples, fitting.chips_of(samples))
    for sample in samples:
        assert sample.shipped_ms == pytest.approx(model.predict(sample), rel=0.03)
    overall = fitting.error_table(samples, errors).splitlines()[-1]
    assert overall in (fitting.ROOT / "docs" / "estimate.md").read_text()


def test_one_row_is_bound_by_weights_in_their_stored_width(anekit, tmp_path):
    report = estimate(anekit, tmp_path, *layers(1, 4096, ["fp16", "int8", "lut6"]))
    products = report["ops"][::2]
    assert [op["bound"] for op in report["ops"]] == ["weights", "none"] * 3
    bytes_each = [op["weight_bytes"] / 4096**2 for op in products]
    assert bytes_each == pytest.approx([2, 1, 0.75], rel=1e-3)
    assert [op["flops"] for op in products] == [2 * 4096**2] * 3
    total = report["dispatch_ms"] + sum(op["ms"] for op in report["ops"])
    assert report["device_ms"] == pytest.approx(total)
    assert report["measured"] is False


def test_many_rows_are_bound_by_compute(anekit, tmp_path):
    report = estimate(anekit, tmp_path, *layers(1024, 512, ["fp16"] * 3))
    inner = report["ops"][2]
    assert (inner["bound"], inner["activation_bytes"], inner["line"]) == ("compute", 0, 6)
    assert report["input_bytes"] == report["output_bytes"] == 1024 * 512 * 2


def test_a_lookup_reads_only_its_rows(anekit, tmp_path):
    program = Program("int32", [8])
    table = program.weight([50000, 1024], "fp16")
    rows = program.add([8, 1024], f"gather(x = {table}, indices = x)")
    assert estimate(anekit, tmp_path, program, rows)["ops"][0]["weight_bytes"] < 20000


def test_a_chip_without_timings_names_its_stand_in(anekit, tmp_path):
    program = layers(1, 64, ["fp16"])
    report = estimate(anekit, tmp_path, *program, "--chip", "iPhone-15-Pro")
    assert (report["calibrated_on"], report["inferred"]) == ("m4", True)
    shown = anekit("estimate", tmp_path / "model.mil", "--chip", "m4-ultra", check=True).stdout
    assert "Predicted, not measured" in shown and "timings of the M4 Max" in shown
    assert anekit("estimate", tmp_path / "model.mil", "--chip", "m9").returncode == 2


def test_every_corpus_model_has_an_estimate(anekit, corpus):
    for model in [*corpus.glob("mil/*/*.mil"), *corpus.glob("ml*/*.ml*")]:
        flags = ["--shape", "audio_signal=1x2560"] if "preprocessor" in model.name else []
        report = json.loads(anekit("estimate", model, "--json", *flags, check=True).stdout)
        assert report["dispatch_ms"] <= report["device_ms"] < 100, model
        assert all(op["ms"] >= 0 <= op["activation_bytes"] for op in report["ops"]), model


def test_says_when_the_chip_refuses_the_program(anekit):
    cases = fitting.ROOT / "tests" / "cases"
    assert "rank 6" in anekit("estimate", cases / "rank-six-reshape.mil", check=True).stderr
    assert anekit("estimate", cases / "floor-then-offset.mil", check=True).stderr == ""


def test_a_language_models_flag_is_refused_for_a_program(anekit, tmp_path):
    program, output = layers(1, 8, ["fp16"])
    (tmp_path / "model.mil").write_text(program.text(output))
    result = anekit("estimate", tmp_path / "model.mil", "--weights", "int8")
    assert result.returncode == 2
    assert "for a Hugging Face model" in result.stderr
