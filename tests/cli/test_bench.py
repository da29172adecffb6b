"""`anekit bench`: its rows, what it derives from them, saved runs and the page."""

import contextlib
import copy
import json
import os
import pty
import re
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

SHAPE_SUITES = {"dispatch", "matmul", "conv", "sram", "depth", "channels", "peak"}
MARKUP = "<img src=x onerror='alert(1)'>&amp;\"</title><script>%s%n"
PAGE_TAGS = {"html", "meta", "style", "title", "h1", "h2", "div", "section", "p", "br", "b"}
PAGE_TAGS |= {"table", "tr", "th", "td", "details", "summary"}
PAGE_TAGS |= {"svg", "rect", "path", "polyline", "text", "g"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def bench_json(anekit, *args):
    result = anekit("bench", *args, "--quick", "--json", check=True, timeout=300)
    assert result.stderr == ""  # no progress bar without a terminal
    return json.loads(result.stdout)


def rows_of(run, suite, series=None):
    return [r for r in run["rows"] if r["suite"] == suite and series in (None, r["series"])]


def save(folder, run, name="run.json"):
    (folder / name).write_text(json.dumps(run))
    return folder / name


@pytest.fixture(scope="module")
def measured(anekit):
    return bench_json(anekit, "all", "--device", "cpu", "--call-limit", 100)


@pytest.fixture(scope="module")
def predicted(anekit):
    return bench_json(anekit, "ALL", "--device", "sim:M4")


def test_every_suite_runs_on_cpu_or_says_why(measured):
    assert (measured["device"], measured["measured"], measured["kind"]) == ("cpu", True, "measured")
    assert all(measured[key] for key in ("chip", "os", "os_build", "date", "anekit"))
    gaps = measured["skipped"]
    assert {gap["suite"] for gap in gaps if gap["row"] is None} == {"power", "coreml"}
    assert all(gap["reason"] and not gap["failed"] for gap in gaps)
    assert {row["suite"] for row in measured["rows"]} == SHAPE_SUITES | {"queue", "compile"}
    assert [row["x"] for row in rows_of(measured, "queue")] == [1, 2, 4, 8, 16, 32, 64, 127]


def test_a_row_is_verified_and_summarizes_its_samples(measured):
    for row in measured["rows"]:
        assert row["measured"] is True
        assert len(row["samples_ms"]) >= 3
        expected = np.percentile(row["samples_ms"], [10, 50, 90])
        assert [row["p10_ms"], row["ms"], row["p90_ms"]] == pytest.approx(expected, rel=1e-6)
        # An fp16 result cannot equal a double-precision sum, so 0 would mean no comparison.
        assert row["suite"] == "dispatch" or row["error"] > 1e-5
        assert row["error"] < (0.06 if row["dtype"] == "int8" else 0.004)


def test_work_is_counted_with_a_weight_for_each_layer(predicted):
    for row in rows_of(predicted, "depth"):
        assert row["flops"] == pytest.approx(2 * 512 * 512 * 64 * row["x"], rel=1e-8)
        assert row["bytes"] == 2 * (512 * 512 * row["x"] + 2 * 512 * 64)
    assert [r["flops"] for r in rows_of(predicted, "matmul")] == [
        pytest.approx(2 * n**3) for n in (64, 128, 256, 512, 1024)
    ]


def test_derived_figures_follow_from_the_rows(measured):
    derived = measured["derived"]
    assert derived["dispatch_floor_ms"] == rows_of(measured, "dispatch", "run")[0]["ms"]
    compute = [r for s in SHAPE_SUITES - {"dispatch", "sram"} for r in rows_of(measured, s)]
    best = max(r["flops"] / r["ms"] / 1e6 for r in compute if r["dtype"] == "fp16")
    assert derived["peak_gflops"] == pytest.approx(best)
    weights = rows_of(measured, "sram", "weights")
    first, last = weights[0], weights[-1]
    if last["x"] > 64:
        slope = (last["bytes"] - first["bytes"]) / (last["ms"] - first["ms"]) / 1e6
        assert derived["bandwidth_gb_s"] == pytest.approx(slope)
    else:
        assert derived["bandwidth_gb_s"] is None
    assert derived["tflops_per_watt"] is None


def test_the_suites_recover_the_published_m4_from_the_cost_model(predicted):
    """Were the layers' weights one and the same, a deep chain would not be bound by streaming."""
    derived = predicted["derived"]
    assert 0.07 <= derived["dispatch_floor_ms"] <= 0.11
    assert derived["peak_gflops"] == pytest.approx(18600, rel=0.25)
    assert derived["peak_int8_gops"] / derived["peak_gflops"] == pytest.approx(1.88, rel=0.1)
    assert derived["bandwidth_gb_s"] == pytest.approx(64, rel=0.1)
    assert (derived["activation_knee_mb"], derived["weight_knee_mb"]) == (2, None)
    deepest = rows_of(predicted, "depth")[-1]
    assert deepest["bytes"] / deepest["ms"] / 1e6 < 1.1 * derived["bandwidth_gb_s"]


def test_predictions_say_so_everywhere(anekit, predicted, tmp_path):
    assert (predicted["measured"], predicted["kind"]) == (False, "predicted")
    assert all(r["measured"] is False and r["samples_ms"] == [] for r in predicted["rows"])
    assert {row["suite"] for row in predicted["rows"]} == SHAPE_SUITES
    assert {g["suite"] for g in predicted["skipped"]} == {"queue", "compile", "power", "coreml"}

    files = ["--html", tmp_path / "a.html", "--svg", tmp_path / "a.svg"]
    text = anekit("bench", "dispatch", "matmul", "--quick", "-d", "sim:m1", *files, check=True)
    assert "PREDICTED" in text.stdout
    assert text.stdout.count("predicted ms") == 2
    for name in ("a.html", "a.svg"):
        mentions = [t for t in Page(tmp_path / name).texts if "sim:m1" in t]
        assert mentions
        assert all("sim:m1, predicted" in t for t in mentions)


@pytest.mark.parametrize(
    ("rates", "knee"),
    [
        ([50, 100, 95, 40, 30], "4.00"),
        ([100, 30, 100, 90, 20], "8.00"),
        ([20, 40, 60, 55, 50], None),
    ],
)
def test_a_knee_is_a_lasting_fall(anekit, predicted, tmp_path, rates, knee):
    row = rows_of(predicted, "sram", "weights")[0]
    rows = [{**row, "x": 2**i, "layer_bytes": 1e6, "ms": 1 / rate} for i, rate in enumerate(rates)]
    text = anekit("bench", "--compare", save(tmp_path, {**predicted, "rows": rows}), check=True)
    assert re.findall(r"Knee, weights +(\S+)", text.stdout) == ([knee] if knee else [])


def test_every_suite_answers_however_slow_the_machine(anekit):
    run = bench_json(anekit, "all", "--device", "cpu", "--call-limit", 0.001)
    assert {row["suite"] for row in run["rows"]} == SHAPE_SUITES | {"queue", "compile"}


def test_slow_programs_are_left_out_with_a_reason(anekit):
    run = bench_json(anekit, "matmul", "--device", "ref", "--call-limit", 0.001)
    assert [row["x"] for row in run["rows"]] == [64]
    assert all("--call-limit" in gap["reason"] for gap in run["skipped"])
    assert len(run["skipped"]) == 4


def test_the_page_stands_alone_and_compares_runs(anekit, measured, predicted, tmp_path):
    runs = ["--compare", save(tmp_path, measured, "a"), "--compare", save(tmp_path, predicted, "b")]
    anekit("bench", *runs, "--html", tmp_path / "page.html", check=True)
    page = Page(tmp_path / "page.html")
    assert page.tags <= PAGE_TAGS
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"\b(nan|inf)\b|url\(", page.source)
    for text in ("Roofline", "GFLOP/s", "square: cpu, measured (a)", "M4: published by ANEForge"):
        assert text in page.texts
    assert "square: sim:m4, predicted (b)" in page.texts
    for picture in re.findall(r"<svg.*?</svg>", page.source, re.DOTALL):
        ElementTree.fromstring(picture)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "page.html"]


def test_markup_in_a_name_stays_text(anekit, measured, tmp_path):
    run = copy.deepcopy(measured)
    keys = ("device", "device_detail", "chip", "os", "os_build", "route", "anekit", "date")
    run.update(dict.fromkeys(keys, MARKUP + "\x1b[2J"))
    for row in run["rows"]:
        row.update(series=MARKUP, shape=MARKUP)
    run["skipped"] = [{"suite": MARKUP, "row": MARKUP, "reason": MARKUP, "failed": True}]
    path = save(tmp_path, run, "<i onclick='x'>&.json")
    files = ["--html", tmp_path / "a.html", "--svg", tmp_path / "a.svg"]
    assert "\x1b" not in anekit("bench", "--compare", path, *files, check=True).stdout
    page = Page(tmp_path / "a.html")
    assert page.tags <= PAGE_TAGS
    assert not page.attributes & {"src", "onerror", "onclick"}
    assert any(MARKUP in text and path.name in text for text in page.texts)
    assert MARKUP in "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


def test_a_run_with_extreme_or_absent_figures_is_drawn(anekit, predicted, tmp_path):
    values = [(0, 1e-9), (1e18, 1e18), (None, 1), (1e-300, 1e18)]
    rows = [
        {**row, **dict.fromkeys(("x", "flops", "bytes", "layer_bytes"), value), "ms": ms}
        for row, (value, ms) in zip(predicted["rows"], values * 99, strict=False)
    ]
    rows += [{**rows[0], "suite": "power", "series": str(i), "watts": None} for i in range(99)]
    path = save(tmp_path, {**predicted, "rows": rows})
    anekit("bench", "--compare", path, "--html", tmp_path / "a.html", check=True)
    assert not re.search(r"\b(nan|inf)\b", Page(tmp_path / "a.html").source)


def test_a_run_saved_by_an_editor_is_read(anekit, predicted, tmp_path):
    text = "\ufeff" + json.dumps({**predicted, "note": "mine"}, indent=1).replace("\n", "\r\n")
    (tmp_path / "run.json").write_bytes(text.encode())
    assert "Bandwidth" in anekit("bench", "--compare", tmp_path / "run.json", check=True).stdout


def with_row(run, **fields):
    return json.dumps({**run, "rows": [run["rows"][0], {**run["rows"][1], **fields}]})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: "", "not whole JSON"),
        (lambda run: json.dumps(run)[:900], "run.json:1:900"),
        (lambda run: "[1]", "not the output of"),
        (lambda run: json.dumps({**run, "format_version": 2}), "format version 2"),
        (lambda run: json.dumps({**run, "format_version": "1"}), "format_version must be"),
        (lambda run: json.dumps({**run, "measured": True}), "measured must be"),
        (lambda run: json.dumps({**run, "kind": "guessed"}), "kind must be"),
        (lambda run: json.dumps({**run, "rows": {}}), "rows must be a list"),
        (lambda run: json.dumps({**run, "rows": [3]}), "rows[0].suite must be a string"),
        (lambda run: with_row(run, ms=0), "rows[1].ms must be a number"),
        (lambda run: with_row(run, flops="many"), "rows[1].flops must be"),
    ],
)
def test_a_damaged_run_is_refused_first(anekit, predicted, tmp_path, damage, message):
    (tmp_path / "run.json").write_text(damage(predicted))
    (tmp_path / "page.html").write_text("earlier")
    result = anekit("bench", "all", "--compare", "run.json", "--html", "page.html", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "run.json" in result.stderr
    assert message in result.stderr
    assert (tmp_path / "page.html").read_text() == "earlier"


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        ([], 2, "name a suite"),
        (["dispatch", "fft"], 2, "no suite 'fft'"),
        (["all", "-d", "cpu", "--route", "e5rt"], 2, "--route is for the ane device"),
        (["all", "-d", "gpu"], 3, "gpu"),
        (["all", *["--compare", "run.json"] * 8], 2, "at most 8"),
        (["all", "--compare", "absent.json"], 1, "cannot read absent.json"),
        (["all", "--compare", "."], 1, "not a saved run"),
        (["all", "--html", "absent/page.html"], 1, "cannot write absent/page.html"),
        (["all", "--svg", "."], 1, "not an ordinary file"),
        (["all", "--compare", "run.json", "--html", "./run.json"], 1, "one of the runs"),
    ],
)
def test_a_wrong_command_is_refused_first(anekit, predicted, tmp_path, args, code, message):
    save(tmp_path, predicted)
    result = anekit("bench", *args, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_a_failed_write_keeps_the_earlier_page(anekit, predicted, tmp_path):
    save(tmp_path, predicted)
    (tmp_path / "page.html").write_text("earlier")
    script = 'trap "" XFSZ; ulimit -f 4; exec "$0" bench --compare run.json --html page.html'
    result = subprocess.run(
        ["sh", "-c", script, anekit.binary], cwd=tmp_path, capture_output=True, check=False
    )
    assert result.returncode == 1
    assert b"cannot write page.html" in result.stderr
    assert (tmp_path / "page.html").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_terminal_gets_a_progress_bar(anekit):
    reader, terminal = pty.openpty()
    args = ("dispatch", "--quick", "-d", "sim:m4")
    result = anekit("bench", *args, stderr=terminal, env={"TERM": "xterm"}, check=True)
    os.write(terminal, b"end")
    shown = b""
    with contextlib.closing(os.fdopen(reader, "rb", 0)) as stream:
        while not shown.endswith(b"end"):
            shown += stream.read(4096)
    os.close(terminal)
    assert b"] 0/1 dispatch: relu" in shown
    assert shown.endswith(b"\r\x1b[Kend")
    assert "\x1b" not in result.stdout
