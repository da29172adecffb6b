"""`anekit bench` against the double, whose times mean nothing and must say so."""

import json

import pytest

SUITES = {"dispatch", "matmul", "conv", "sram", "depth", "channels", "peak", "queue", "compile"}
SUITES |= {"power", "coreml"}


@pytest.fixture
def bench(anekit, tmp_path):
    """Runs it on a fresh Mac, and requires that no object and no temporary file is left."""
    (tmp_path / "tmp").mkdir()

    def run(*args, double=""):
        report = tmp_path / "report"
        variables = {
            "ANEKIT_DOUBLE": f"folder={tmp_path / 'mac'},report={report},{double}",
            "ANEKIT_CACHE_DIR": str(tmp_path / "cache"),
            "ANEKIT_ANE_PAUSE_MS": "0",
            "TMPDIR": str(tmp_path / "tmp"),
        }
        result = anekit("bench", *args, "--quick", "--json", "-d", "ane", env=variables)
        assert all(json.loads(line)["live"] == "" for line in report.read_text().splitlines())
        assert not list((tmp_path / "tmp").glob("anekit-coreml*"))
        return result, json.loads(result.stdout)

    return run


def test_every_suite_runs_and_none_passes_for_hardware(bench, tmp_path):
    result, run = bench("all", "--call-limit", 25, "--html", tmp_path / "page.html")
    assert result.returncode == 0, result.stderr
    assert (run["measured"], run["kind"]) == (False, "test double")
    assert (run["os_build"], run["route"]) == ("25D125", "client")
    assert run["chip"] == "a stand-in for Apple M4"
    assert all("--call-limit" in gap["reason"] for gap in run["skipped"])
    assert {row["suite"] for row in run["rows"]} == SUITES
    assert not any(row["measured"] for row in run["rows"])
    page = (tmp_path / "page.html").read_text()
    assert "TEST DOUBLE" in page
    assert "ane, measured" not in page

    rows = {(row["suite"], row["series"]): row for row in run["rows"]}
    assert rows["compile", "cold"]["compiles"] == len(rows["compile", "cold"]["samples_ms"])
    assert rows["compile", "cached"]["compiles"] == 0
    assert 0 < rows["coreml", "Core ML"]["error"] < 1e-3
    busy, idle = rows["power", "busy"], rows["power", "idle"]
    assert idle["watts"] == pytest.approx(0.25, rel=0.01)  # the double's two channels at rest
    assert busy["watts"] > idle["watts"]
    assert run["derived"]["tflops_per_watt"] == pytest.approx(busy["gflops"] / 1e3 / busy["watts"])


@pytest.mark.parametrize("route", ["memory", "e5rt"])
def test_the_route_is_used_and_recorded(bench, tmp_path, route):
    result, run = bench("dispatch", "--route", route)
    counts = json.loads((tmp_path / "report").read_text().splitlines()[-1])
    assert (result.returncode, run["route"], len(run["rows"])) == (0, route, 3)
    assert counts[f"{route}_evaluations"] > 0 == counts["client_evaluations"]


def test_a_route_that_fails_is_passed_over_aloud(bench):
    result, run = bench("dispatch", double="missing=sharedConnection")
    assert (result.returncode, run["route"]) == (0, "memory")
    assert "the client route fails" in result.stderr


def test_a_wrong_output_is_never_timed(bench):
    result, run = bench("matmul", "--route", "client", double="compute=0")
    assert result.returncode == 1
    assert "the output is wrong" in run["error"]["message"]


@pytest.mark.parametrize(
    ("fault", "failed"), [("compile-fails=1@3", False), ("surface-fails=1@7", True)]
)
def test_a_refused_or_failed_row_leaves_the_others(bench, fault, failed):
    result, run = bench("matmul", "--route", "client", "--call-limit", 50, double=fault)
    (gap,) = (gap for gap in run["skipped"] if "--call-limit" not in gap["reason"])
    assert (result.returncode, gap["failed"]) == (int(failed), failed)
    assert (gap["row"] in result.stderr) == failed
    assert len(run["rows"]) + len(run["skipped"]) == 5


def test_a_dead_energy_counter_is_not_zero_watts(bench):
    result, run = bench("power", double="os-version=27.0")
    assert (result.returncode, run["rows"], run["derived"]["tflops_per_watt"]) == (0, [], None)
    assert "unavailable" in run["skipped"][0]["reason"]


def test_a_changed_core_ml_is_reported(bench):
    result, run = bench("coreml", double="missing=predictionFromFeatures:error:")
    assert result.returncode == 0
    assert {row["series"] for row in run["rows"]} == {"direct"}
    assert "predictionFromFeatures:error:" in run["skipped"][0]["reason"]
