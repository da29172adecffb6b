"""What the probes do on any machine: read saved listings, and say where they cannot run."""

import json
import sys

import pytest


def member(kind, name, encoding):
    return {"kind": kind, "name": name, "encoding": encoding}


def listing(*classes, **changes):
    head = {"format": "anekit-classes", "version": 1, "hardware": False, "source": "made up"}
    body = [{"name": n, "superclass": s, "members": list(members)} for n, s, *members in classes]
    return {**head, "classes": body, **changes}


OLD = listing(
    ("A", "NSObject", member("-", "run:", "B20@0:8I16"), member("+", "run:", "B20@0:8I16")),
    ("B", "NSObject", member("@", "size", "TQ,R")),
    ("Gone", "", member("-", "odd\x1b[2J", "{")),
)
NEW = listing(
    ("A", "NSObject", member("-", "run:", "B24@0:8Q16"), member("+", "run:", "B20@0:8I16")),
    ("B", "A", member("@", "size", "TQ,R"), member("-", "size", "Q16@0:8")),
)


@pytest.fixture
def saved(tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    old.write_text(json.dumps(OLD, indent=1), encoding="utf-8-sig", newline="\r\n")
    new.write_text(json.dumps(NEW))
    return old, new


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has the framework")
@pytest.mark.parametrize(
    "args", ["probe classes", "probe device", "probe power", "trace --json -- touch ran"]
)
def test_without_a_mac(anekit, tmp_path, args):
    result = anekit(*args.split(), cwd=tmp_path)
    assert result.returncode == 3 and "needs a Mac" in result.stderr
    assert not list(tmp_path.iterdir())


def test_two_saved_listings_compare(anekit, saved):
    old, new = saved
    result = anekit("probe", "classes", new, "--compare", old, "--json", check=True)
    changes = json.loads(result.stdout)
    names = {key: [c["name"] for c in changes[key]] for key in ("added", "removed", "changed")}
    assert names == {
        "added": ["-[B size]"],
        "removed": ["Gone", "-[Gone odd\x1b[2J]"],
        "changed": ["-[A run:]", "B"],
    }
    assert changes["changed"][0]["before"]["declaration"] == "- (BOOL)run:(uint32_t)"
    text = anekit("probe", "classes", new, "--compare", old, check=True).stdout
    assert "2 changed" in text and "- (BOOL)run:(uint64_t)" in text and "\x1b" not in text
    same = anekit("probe", "classes", old, "--compare", old, check=True).stdout
    assert same.split()[-6:] == ["0", "removed", "0", "changed", "0", "added"]


def test_a_saved_listing_prints(anekit, saved):
    text = anekit("probe", "classes", saved[0], check=True).stdout
    assert text.startswith("test double, not hardware") and "\x1b" not in text
    assert "@property (readonly) uint64_t size" in text and "(not decoded: {)" in text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("", "not JSON"),
        (json.dumps(NEW)[:99], ":1:99: this is not JSON"),
        ("[" * 100_000, "not JSON"),
        ([], "not a listing"),
        (listing(version=2), "version is 2"),
        (listing(classes={}), "lacks its 'classes'"),
        (listing(classes=[3]), "classes[0] is damaged"),
        (listing(("A", "", {"kind": "-", "name": "x"})), "classes[0].members[0] is damaged"),
        (listing(("A", "", member("", "x", "v"))), "has the kind ''"),
    ],
    ids=range(10),
)
def test_a_damaged_listing_is_refused(anekit, saved, tmp_path, content, message):
    damaged = tmp_path / "damaged.json"
    if content is not None:
        damaged.write_text(content if isinstance(content, str) else json.dumps(content))
    result = anekit("probe", "classes", saved[1], "--compare", damaged)
    assert result.returncode == 1 and message in result.stderr and str(damaged) in result.stderr


@pytest.mark.parametrize(
    "args",
    [
        "probe",
        "probe chips",
        "probe device --child chaining",
        "probe device x",
        "probe power --compare x",
        "probe power --seconds 0",
    ],
)
def test_wrong_usage(anekit, args):
    assert anekit(*args.split()).returncode == 2
