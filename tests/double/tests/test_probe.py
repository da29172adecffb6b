"""The probes against the double."""

import csv
import json
from pathlib import Path

import pytest

RECORD = Path(__file__).resolve().parents[2] / "apple" / "selectors.tsv"
LOAD = "loadModel:options:qos:error:"
BRIEFLY = ("--seconds", 0.05)


@pytest.fixture
def probe(anekit, tmp_path):
    """Returns the JSON. Whatever ends by itself must leave no object and no program behind."""

    def run(*args, double="", text=False, casualties=0):
        report = tmp_path / "report"
        report.write_text("")
        variables = {
            "ANEKIT_DOUBLE": f"folder={tmp_path / 'mac'},report={report},{double}",
            "ANEKIT_CACHE_DIR": str(tmp_path / "cache"),
            "ANEKIT_ANE_PAUSE_MS": "0",
        }
        result = anekit("probe", *args, *([] if text else ["--json"]), env=variables, check=True)
        ledgers = [json.loads(line) for line in report.read_text().splitlines()]
        untidy = [r for r in ledgers if r["live"] or r["loaded"]]
        assert ledgers and len(untidy) <= casualties, untidy
        return result.stdout if text else json.loads(result.stdout)

    return run


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


@pytest.mark.parametrize("args", [("classes",), ("device",), ("power", *BRIEFLY)])
def test_nothing_passes_for_hardware(probe, args):
    assert probe(*args)["hardware"] is False
    assert probe(*args, text=True).startswith("test double, not hardware")


def test_listing_has_the_published_encodings(probe):
    classes = by_name(probe("classes")["classes"])
    assert list(classes) == sorted(classes) and all(name.startswith("_ANE") for name in classes)
    members = {(c, m["kind"], m["name"]): m for c in classes for m in classes[c]["members"]}
    assert all(member["declaration"] for member in members.values())
    with RECORD.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["type_encoding"]]
    assert len(rows) > 70
    for row in rows:
        member = members[row["class"], row["kind"], row["selector"]]
        assert member["encoding"] == row["type_encoding"], row["selector"]
    url = members["_ANEModel", "@", "modelURL"]
    assert url["declaration"] == "@property (readonly, nonatomic) NSURL *modelURL"


def test_listing_shows_what_a_new_system_changed(probe, tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(probe("classes", double="missing=numANEs")))
    changes = probe("classes", "--compare", saved, double="missing=_ANEClient,changed=validate")
    assert list(by_name(changes["added"])) == ["+[_ANEDeviceInfo numANEs]"]
    assert set(by_name(changes["changed"])) == {
        "-[_ANERequest validate]",
        "-[_ANEChainingRequest validate]",
    }
    assert {"_ANEClient", f"-[_ANEClient {LOAD}]"} < set(by_name(changes["removed"]))
    assert {change["before"]["class"] for change in changes["removed"]} == {"_ANEClient"}


def test_device(probe):
    report = probe("device", double="chip=m2")
    device, tries = report["device"], by_name(report["tries"])
    assert (device["generation"], device["architecture"], device["subtype"]) == (
        "m2",
        "h14g",
        "h14",
    )
    assert (device["cores"], device["engines"], device["virtual_client"]) == (16, 1, False)
    assert {feature["result"] for feature in report["features"]} == {"present"}
    assert tries["chaining"]["result"] == "refused" and "code 15" in tries["chaining"]["detail"]
    assert tries["performance-stats"]["result"] == "refused"
    assert "no counters" in tries["performance-stats"]["detail"]


def test_an_unknown_fact_is_null(probe):
    device = probe("device", double="missing=virtualClient,changed=numANEs")["device"]
    assert device["virtual_client"] is None and device["engines"] is None


def test_an_exception_is_a_result(probe):
    chaining, stats = probe("device", double="chaining-throws=1", casualties=1)["tries"]
    assert (chaining["result"], chaining["step"]) == ("crashed", "request")
    assert "unrecognized selector symbolIndex" in chaining["detail"]
    assert stats["result"] == "refused"


def test_a_hang_is_a_result(probe):
    tries = probe("device", "--timeout", 2.5, double="compile-slow=1,delay-ms=60000")["tries"]
    assert [(entry["result"], entry["step"]) for entry in tries] == [("timed out", "compile")] * 2


@pytest.mark.parametrize(
    ("double", "results", "detail"),
    [
        ("missing=_ANEBuffer", ["unavailable", "refused"], "_ANEBuffer is missing"),
        ("changed=objectWithIOSurface:statType:", ["refused", "unavailable"], "has changed"),
        ("has-ane=0", ["unavailable"] * 2, "no engine"),
        ("compile-fails=always", ["not tried"] * 2, "ANECCompile"),
    ],
)
def test_a_try_that_cannot_start_says_why(probe, double, results, detail):
    tries = probe("device", double=double)["tries"]
    assert [entry["result"] for entry in tries] == results
    assert all(detail in entry["detail"] for entry in tries if entry["result"] != "refused")


def channels(sample):
    return {(channel["group"], channel["name"]): channel for channel in sample["channels"]}


def test_power_sums_the_engines_channels_in_their_units(probe):
    samples = probe("power", *BRIEFLY, "--count", 2, double="chip=m1")["samples"]
    assert len(samples) == 2
    for sample in samples:
        found = channels(sample)
        first, second = (found["Energy Model", name]["value"] for name in ("ANE0", "ANE1"))
        assert first == pytest.approx(4 * second, rel=1e-3)
        assert sample["joules"] == pytest.approx(first + second)
        assert sample["watts"] == pytest.approx(sample["joules"] / sample["seconds"])
        # The double draws a steady 0.25 W, so this fixes the units, however long the pause was.
        assert 0.25 * 0.05 * 0.99 < sample["joules"] < 0.25 * 20
        assert not {"CPU Energy", "PACC0"} & {name for _, name in found}
        running = by_name(found["ANE", "status"]["states"])["Running"]
        assert running["share"] == pytest.approx(0.25, rel=1e-3)
        assert found["SoC Stats", "ANE0_ADCLK_TRIG"]["kind"] == "dvfs"
        assert found["AMC Stats", "ANE0 RD"]["value"] > 0 == found["AMC Stats", "ANE0 WR"]["value"]


@pytest.mark.parametrize(
    ("double", "channel", "reason"),
    [
        ("os-version=27.0", ("Energy Model", "ANE0"), "has not moved"),
        ("missing=Energy Model", ("Energy Model", ""), "no such group"),
        ("changed=ANE1", ("Energy Model", "ANE1"), "unit"),
        ("chip=m5", ("PMP", "ANE-AF-BW"), "no time"),
        ("chip=m4", ("AMC Stats", ""), "refused"),
    ],
)
def test_what_cannot_be_read_is_never_zero(probe, double, channel, reason):
    (sample,) = probe("power", *BRIEFLY, double=double)["samples"]
    found = channels(sample)[channel]
    assert reason in found["unavailable"] and found["value"] is None and found["states"] is None
    is_energy = found["kind"] == "energy"
    assert (sample["watts"] is None, sample["joules"] is None) == (is_energy, is_energy)
    text = probe("power", *BRIEFLY, double=double, text=True)
    assert f"unavailable: {found['unavailable']}" in text and (" W\n" in text) != is_energy
