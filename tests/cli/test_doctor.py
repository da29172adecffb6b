"""`anekit doctor` and the demo on a machine without a Neural Engine."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pytest
from conftest import native_isas

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def no_engine(anekit):
    report = anekit("doctor", "--only", "machine", "--no-report", "--json")
    if json.loads(report.stdout)["engine"] != "none":
        pytest.skip("this machine has a Neural Engine")


@pytest.mark.usefixtures("no_engine")
def test_skips_the_engine_and_tests_the_rest(anekit, tmp_path):
    result = anekit("doctor", "--json", cwd=tmp_path, check=True)
    report = json.loads(result.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    passed = {name for name, check in checks.items() if check["status"] == "pass"}
    assert report["ok"]
    assert passed == {"sim"} | {f"cpu-{isa}" for isa in native_isas()}
    assert all(checks[name]["status"] == "skip" for name in checks.keys() - passed)
    assert "no Neural Engine" in checks["machine"]["detail"]
    assert [path.name for path in tmp_path.iterdir()] == ["anekit-doctor.json"]
    assert json.loads((tmp_path / "anekit-doctor.json").read_text()) == report
    assert "anekit-doctor.json" in result.stderr


def test_a_failure_names_its_step_and_what_to_try(anekit):
    result = anekit("doctor", "--only", "SIM", "--no-report", env={"ANEKIT_ISA": "mmx"})
    assert result.returncode == 1
    assert "FAIL  sim" in result.stdout
    assert "step 'matmul just below 32768'" in result.stdout
    assert "ANEKIT_ISA is 'mmx'" in result.stdout
    assert "try:" in result.stdout


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("/Users/Jo Doe/secret plans/model.mil: gone", "<home>/.../model.mil: gone"),
        ("in /Users/Jo Doe.", "in <home>."),
        ("file:///Users/Jo%20Doe/a/b.bin", "file://<path>/.../b.bin"),
        ("/home/ann.lee or /Volumes/Big Disk/x/y", "<path> or <path>"),
        ("/private/var/folders/zz/k3j4_x/T/ABC/model.mil", "<path>/.../model.mil"),
        ("/srv/a/b/JDoe.log", "<path>/.../<user>.log"),
        ("by jdoe, not jdoes", "by <user>, not jdoes"),
        ("id 12345678-ABCD-abcd-1234-1234567890ab", "id <uuid>"),
        (
            "/System/Library/Frameworks/Metal.framework",
            "/System/Library/Frameworks/Metal.framework",
        ),
        ("read/write status=0x1d : 1 / 2", "read/write status=0x1d : 1 / 2"),
        (f"on {os.uname().nodename}", "on <host>"),
    ],
)
def test_errors_lose_what_is_personal(anekit, tmp_path, text, scrubbed):
    """The error for a wrong instruction set quotes it, so it can carry any text."""
    person = {"ANEKIT_ISA": text, "HOME": "/Users/Jo Doe", "USER": "jdoe"}
    anekit("doctor", "--only", "sim", "--report", tmp_path / "r.json", env=person)
    check = json.loads((tmp_path / "r.json").read_text())["checks"][-1]
    assert f"is '{scrubbed}';" in check["detail"]
    assert all(f"is '{scrubbed}';" in step["detail"] for step in check["steps"][1:4])


def test_a_report_that_cannot_be_written(anekit, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "absent/r.json", tmp_path, tmp_path / "pipe"):
        result = anekit("doctor", "--only", "machine", "--report", path, "--json")
        assert result.returncode == 1
        assert f"cannot write {path}" in result.stderr
        assert json.loads(result.stdout)["checks"]
    assert [stat.S_ISFIFO(path.stat().st_mode) for path in tmp_path.iterdir()] == [True]


@pytest.mark.parametrize(
    "flags", [("--only", "teeth"), ("--route", "coreml"), ("--timeout", "0"), ("--child", "sim")]
)
def test_wrong_use(anekit, flags):
    assert anekit("doctor", "--no-report", *flags).returncode == 2


@pytest.mark.usefixtures("no_engine")
def test_the_demo_says_that_there_is_no_engine(anekit):
    environment = {**os.environ, "ANEKIT_BIN": str(anekit.binary)}
    shown = subprocess.check_output([ROOT / "scripts/demo.sh", "2"], env=environment, text=True)
    assert "There is no Neural Engine here" in shown
    assert "--device ane" not in shown
