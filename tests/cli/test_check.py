"""`anekit check`: the reported cases, real models, samples, flags and output."""

import csv
import json
import os
import pty
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).resolve().parents[1] / "cases"
with (CASES / "EXPECTED.tsv").open() as table:
    EXPECTED = list(csv.DictReader(table, delimiter="\t"))
SOFTPLUS = CASES / "softplus-unbounded.mil"
SILERO = "mlmodelc/silero_vad_v6.mlmodelc"


def findings(anekit, *args) -> list[dict]:
    return json.loads(anekit("check", *args, "--json").stdout)["findings"]


def serious(found: list[dict]) -> list[dict]:
    return [finding for finding in found if finding["severity"] != "note"]


def under(rule: str, found: list[dict]) -> list[dict]:
    return [finding for finding in found if finding["rule"] == rule]


def write_program(path: Path, inputs: str, body: str) -> Path:
    path.write_text(f"program(1.3)\n{{\nfunc main<ios18>({inputs}) {{\n{body}\n}} -> (y);\n}}\n")
    return path


@pytest.mark.parametrize("case", EXPECTED, ids=lambda case: case["file"])
def test_case_gets_its_verdict_and_line(anekit, case):
    args = (CASES / case["file"], "--chip", case["target"])
    verdicts = [(f["severity"], f["line"]) for f in serious(findings(anekit, *args))]
    is_clean = case["expected"] == "clean"
    assert verdicts == ([] if is_clean else [(case["expected"], int(case["line"]))])
    assert anekit("check", *args).returncode == (case["expected"] in ("error", "invalid"))
    assert anekit("check", *args, "--strict").returncode == (not is_clean)


def test_kernels_that_ran_on_hardware_pass(anekit, corpus):
    kernels = sorted((corpus / "mil/handwritten").glob("*.mil"))
    assert len(kernels) > 20
    for kernel in kernels:
        for finding in findings(anekit, kernel, "--chip", "all"):
            if finding["severity"] in ("error", "invalid"):
                assert not {"m3", "m4"} & set(finding["chips"]), (kernel.name, finding)


def test_silero_has_no_saturation_warning(anekit, corpus):
    found = findings(anekit, corpus / SILERO)
    assert [f["severity"] for f in under("mac-saturation", found)] == ["note"]
    assert [f["op"] for f in serious(under("op-unsupported", found)) if len(f["chips"]) == 5] == [
        "lstm"
    ]
    bias = under("conv-bias", found)[0]
    assert (bias["layer"], bias["count"]) == ("encoder_layers_0", 5)


def test_samples_settle_silero(anekit, corpus, tmp_path):
    audio = np.load(corpus / "expected/silero_vad_v6/audio_input.npy").reshape(-1, 1, 576)
    for number, chunk in enumerate(audio[:: len(audio) // 3]):
        (tmp_path / str(number)).mkdir()
        np.save(tmp_path / str(number) / "audio_input.npy", chunk)
        for state in ("hidden_state", "cell_state"):
            np.save(tmp_path / str(number) / f"{state}.npy", np.zeros((1, 128), np.float32))
    found = findings(anekit, corpus / SILERO, "--samples", tmp_path, "--route", "coreml")
    assert under("op-unsupported", found)
    assert not under("mac-saturation", found)


def test_shipped_models_pass_through_core_ml(anekit, corpus):
    models = [*corpus.glob("mlmodelc/*"), *corpus.glob("mlpackage/*"), *corpus.glob("mil/apple/*")]
    assert len(models) > 30
    for model in models:
        assert anekit("check", model, "--route", "coreml").returncode == 0, model.name


def test_a_package_is_reported_by_op_name(anekit, corpus):
    package = corpus / "mlpackage/silero_vad_decoder.mlpackage"
    first = next(f for f in findings(anekit, package, "--chip", "m4") if f["op"])
    assert first["line"] is None
    assert f"'{first['name']}'" in anekit("check", package, "--chip", "m4").stdout


def test_output_reads_like_a_compiler(anekit):
    lines = anekit("check", SOFTPLUS).stdout.splitlines()
    assert lines[0].startswith(f"{SOFTPLUS}:5:")
    assert " warning: " in lines[0]
    assert lines[0].endswith("[softplus-collapse]")
    assert lines[1][lines[2].index("^") :].startswith("softplus(")
    assert [line.split()[0] for line in lines[3:6]] == ["chips:", "fix:", "evidence:"]
    assert "\x1b" not in "".join(lines)


def test_colour_on_a_terminal(anekit):
    ours, theirs = pty.openpty()
    anekit("check", SOFTPLUS, stdout=theirs, env={"TERM": "xterm", "NO_COLOR": ""})
    assert b"\x1b[" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_chips_are_merged_and_repeats_grouped(anekit):
    (finding,) = serious(findings(anekit, CASES / "packed-width-17920.mil", "--chip", "ALL"))
    assert finding["chips"] == ["m1", "m2", "m3"]
    assert [place["line"] for place in finding["places"]] == [4, 7]
    assert [f["chips"] for f in under("softplus-collapse", findings(anekit, SOFTPLUS))] == [["m5"]]


def test_a_phone_is_marked_as_inferred(anekit):
    args = ("check", CASES / "width-offset-slice-m2.mil", "--chip", "iPhone-13")
    report = json.loads(anekit(*args, "--json").stdout)
    assert report["inferred"]
    assert serious(report["findings"])[0]["chips"] == ["iphone-13"]
    assert "inferred" in anekit(*args).stdout


@pytest.mark.parametrize(
    ("ignore", "code"),
    [
        ("softplus-collapse", 0),
        ("Softplus-Collapse:y", 0),
        ("softplus-collapse:softplus", 0),
        ("softplus-collapse:other", 1),
        ("conv-bias", 1),
        ("softplus", 2),
        ("softplus-collapse:", 2),
    ],
)
def test_ignore(anekit, ignore, code):
    assert anekit("check", SOFTPLUS, "--strict", "--ignore", ignore).returncode == code


@pytest.mark.parametrize("flags", [("--chip", "m9"), ("--route", "metal")])
def test_wrong_usage_names_the_word(anekit, flags):
    result = anekit("check", SOFTPLUS, *flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert flags[1] in result.stderr


def test_a_missing_file_is_no_finding(anekit, tmp_path):
    result = anekit("check", tmp_path / "none.mil")
    assert (result.returncode, result.stdout) == (1, "")
    assert "none.mil" in result.stderr


@pytest.mark.parametrize(
    "statement", ["tensor<fp16, [3]> y = relu(x=x);", "tensor<fp16, [2]> y = relu(x=x;", "\x1b\"'"]
)
def test_an_illegal_program_is_invalid(anekit, tmp_path, statement):
    path = write_program(tmp_path / "bad.mil", "tensor<fp16, [2]> x", statement)
    assert [(f["severity"], f["line"]) for f in findings(anekit, path)] == [("invalid", 4)]
    assert "\x1b" not in anekit("check", path).stdout


def test_a_damaged_weight_record_is_invalid(anekit, tmp_path):
    blob = 'BLOBFILE(path=string("@model_path/w.bin"), offset=uint64(64))'
    body = f"tensor<fp16, [2]> y = add(x=x, y=tensor<fp16, [2]>({blob}));"
    path = write_program(tmp_path / "model.mil", "tensor<fp16, [2]> x", body)
    assert not serious(findings(anekit, path))
    (tmp_path / "w.bin").write_bytes(bytes(256))
    assert [(f["rule"], f["line"]) for f in findings(anekit, path)] == [("blob-header", 4)]


def test_flexible_shapes(anekit, tmp_path):
    body = "tensor<fp16, [1, ?]> y = relu(x=x);"
    path = write_program(tmp_path / "model.mil", "tensor<fp16, [1, ?]> x", body)
    (finding,) = serious(findings(anekit, path))
    assert (finding["rule"], finding["line"]) == ("static-shape", 3)
    assert "anekit fixes" in finding["fix"]
    assert not serious(findings(anekit, path, "--shape", "x=1x64"))
    assert serious(findings(anekit, path, "--shape", "x=1x20000"))[0]["rule"] == "extent-limit"


@pytest.mark.parametrize(("top", "severity"), [(3, "note"), (12, "warning")])
def test_samples_decide(anekit, tmp_path, top, severity):
    for folder, value in (("a", 0), ("b", top), ("c", 1)):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "x.npy", np.full((1, 6), value))
    for flags in (("--input", f"x={tmp_path / 'b/x.npy'}"), ("--samples", tmp_path)):
        (finding,) = under("softplus-collapse", findings(anekit, SOFTPLUS, *flags))
        assert finding["severity"] == severity


@pytest.mark.parametrize(
    ("scale", "rules"), [(1e-3, ["mac-underflow"]), (1, []), (60, ["mac-saturation"])]
)
def test_samples_show_what_bounds_cannot(anekit, tmp_path, scale, rules):
    body = "tensor<fp16, [32, 32]> y = matmul(x=x, y=x);"
    path = write_program(tmp_path / "model.mil", "tensor<fp16, [32, 32]> x", body)
    np.save(tmp_path / "x.npy", np.full((32, 32), scale, np.float16))
    found = findings(anekit, path, "--chip", "m4", "--input", f"x={tmp_path / 'x.npy'}")
    assert [f["rule"] for f in serious(found)] == rules


def test_bad_samples_are_refused(anekit, tmp_path):
    assert "x.npy" in anekit("check", SOFTPLUS, "--samples", tmp_path).stderr
    np.save(tmp_path / "x.npy", np.zeros((2, 6)))
    result = anekit("check", SOFTPLUS, "--samples", tmp_path)
    assert result.returncode != 0
    assert "2x6" in result.stderr


def test_a_second_chip_is_not_dropped_silently(anekit):
    assert anekit("check", SOFTPLUS, "--chip", "m5", "--chip", "m1").returncode == 2
