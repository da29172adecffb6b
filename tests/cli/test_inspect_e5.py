"""`inspect` on E5 files that flatc writes, on bundles and on a made-up cache."""

import copy
import json
import os
import shutil
import struct

import e5_files
import pytest
from e5_files import SAMPLE, flatc

CACHE = "com.apple.e5rt.e5bundlecache"


@pytest.fixture(scope="module")
def root():
    if not shutil.which("flatc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("flatc is not installed")
    return e5_files.sample()


def report_of(anekit, *args, **options):
    report = json.loads(anekit("inspect", *args, "--json", check=True, **options).stdout)
    assert report["verified"] is False
    return report


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def fields(node):
    return {child["index"]: child for child in node["children"]}


def texts(node):
    return {node.get("text")}.union(*map(texts, node.get("children", ())))


@pytest.mark.parametrize("source", ["flatc", "explicit defaults", "committed"])
def test_the_schema_is_read(anekit, root, tmp_path, source):
    if source == "explicit defaults":
        data = flatc(e5_files.sample("--force-defaults"), "Root", "--force-defaults")
    else:
        data = flatc(root) if source == "flatc" else SAMPLE.read_bytes()
    report = report_of(anekit, write(tmp_path / "no ending", data))
    assert (report["misfit"], report["version"], report["chip"]) == (None, 2, 0x8103)
    assert report["build_info"] == e5_files.BUILD_INFO
    assert [section["stored"] for section in report["sections"]] == [False] + 4 * [True]
    main, other = report["functions"]
    assert [tuple(port.values()) for port in main["ports"]] == [
        ("x", "input", "fp16", [1, 8, 1, 77], [1536, 192, 192, 2], 1536),
        ("ids", "input", "int32", [4], [4], 16),
        ("image", "input", None, None, None, None),
        ("y", "output", "fp32", [2, 5], [20, 4], 40),
        ("cache", "state", None, [2, 2], [64, 1], 128),
    ]
    assert [(op["block"], op["kind"], op["path"], op["entry"]) for op in main["operations"]] == [
        (0, "ane", "main/main_ane/model.hwx", "net"),
        (0, "cast", None, None),
        (1, "bnns", "main/main_bnns/bnns_program.bnnsir", "main_bnns"),
    ]
    assert [port["name"] for port in main["operations"][0]["ports"]] == ["x", "cache"]
    assert [(op["code"], op["kind"]) for op in other["operations"]] == [(77, None)]


def test_text_says_unverified(anekit):
    text = anekit("inspect", SAMPLE, check=True).stdout
    for words in ("unverified", "1x8x1x77", "1536, 192, 192, 2", "code 77", "chip 0x8103"):
        assert words in text


def test_another_schema_is_dumped(anekit, tmp_path):
    schema = """table Item { name: string; size: ulong; }
        table Root { names: [string]; gone: int; item: Item; items: [Item];
            data: [ushort]; n: uint; }"""
    value = {"names": ["main", "né"], "item": {"name": "one", "size": 1 << 40}, "n": 123456}
    value |= {"items": [{"name": "two"}, {"name": "three"}], "data": [0x1234, 0xFFFF, 7]}
    path = write(tmp_path / "H16G.e5", flatc(value, schema=schema))
    report = report_of(anekit, path)
    assert "at byte 0x" in report["misfit"] and "functions" not in report
    found = fields(report["dump"])
    assert set(found) == {0, 2, 3, 4, 5} and not report["dump_cut"]
    assert [name["text"] for name in found[0]["children"]] == value["names"]
    assert (fields(found[2])[0]["text"], fields(found[2])[1]["value"]) == ("one", 1 << 40)
    assert [fields(item)[0]["text"] for item in found[3]["children"]] == ["two", "three"]
    assert found[4]["size"] == 3 and found[4]["hex"].startswith("3412ffff0700")
    assert (found[5]["kind"], found[5]["value"]) == ("scalar", 123456)
    result = anekit("inspect", path, check=True)
    assert "warning" in result.stderr and "unverified" in result.stdout
    assert '"three"' in result.stdout


def test_the_dump_looks_into_payloads(anekit):
    report = report_of(anekit, SAMPLE, "--dump")
    wanted = {"__sym_desc__", "main/main_ane/model.hwx", "main_bnns", *e5_files.BUILD_INFO}
    assert report["misfit"] is None and wanted <= texts(report["dump"])


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("x", {"kind": 2}, "is of kind 2"),
        ("main", {"section": 99}, "element 99"),
        ("main", {"section": 0}, "not stored"),
        ("y", {"description": 2**64 - 2}, "no record at offset"),
    ],
)
def test_a_symbol_that_does_not_fit_gives_the_dump(anekit, root, tmp_path, name, change, words):
    changed = copy.deepcopy(root)
    next(each for each in changed["symbols"]["symbols"] if each["name"] == name).update(change)
    report = report_of(anekit, write(tmp_path / "a.e5", flatc(changed)))
    assert words in report["misfit"] and "build_info" in texts(report["dump"])


def test_shared_tables_cannot_blow_up(anekit, tmp_path):
    """Both fields of each table lead to the next, so there are 2^60 ways down."""
    tables = b"".join(struct.pack("<iII", 8 + 12 * level, 8, 4) for level in range(60))
    path = write(tmp_path / "a.e5", struct.pack("<I4H", 12, 8, 12, 4, 8) + tables)
    result = anekit("inspect", path, "--json", check=True, timeout=20)
    assert json.loads(result.stdout)["dump_cut"]


@pytest.mark.parametrize("data", [b"", b"\x14\0\0", b"program(1.3)" * 9])
def test_what_is_no_flatbuffer_is_refused(anekit, tmp_path, data):
    result = anekit("inspect", write(tmp_path / "a.e5", data))
    assert result.returncode == 1 and "a.e5" in result.stderr and "FlatBuffer" in result.stderr


@pytest.fixture
def caches(tmp_path):
    caches = tmp_path / "Library/Caches"
    for application, build, chip in (("com.b <i>", "25F71", "H16G"), ("a", "24A335", "H13G")):
        bundle = caches / application / CACHE / build / ("0" * 64) / f"{'F' * 64}.bundle"
        write(bundle / f"{chip}.bundle/{chip}.e5", SAMPLE.read_bytes())
        write(bundle / f"{chip}.bundle/._{chip}.e5", b"AppleDouble")
        write(bundle / f"{chip}.bundle/main/main_ane/model.anehash", bytes(129))
        (bundle / "loop").symlink_to(caches)
    write(caches / "browser/download.e5", b"not in a bundle cache")
    return caches


def test_the_cache_is_listed(anekit, caches, tmp_path):
    size = SAMPLE.stat().st_size + 129
    wanted = [("a", "24A335", "H13G", size), ("com.b <i>", "25F71", "H16G", size)]
    places = (((), 2), ((f"{caches}/",), 2), ((caches / "a",), 1), ((caches / "a" / CACHE,), 1))
    for args, count in places:
        entries = report_of(anekit, "--e5-cache", *args, env={"HOME": str(tmp_path)})["entries"]
        keys = ("application", "os_build", "architecture", "bytes")
        assert [tuple(entry[key] for key in keys) for entry in entries] == wanted[:count]
    text = anekit("inspect", "--e5-cache", caches, check=True).stdout
    assert "2 programs" in text and "unverified" in text and "25F71" in text


def test_an_absent_cache_is_empty_unless_it_was_named(anekit, tmp_path):
    assert report_of(anekit, "--e5-cache", env={"HOME": str(tmp_path)})["entries"] == []
    result = anekit("inspect", "--e5-cache", tmp_path / "typo")
    assert result.returncode == 1 and "typo" in result.stderr


def test_a_bundle_shows_each_program_and_its_files(anekit, caches):
    bundle = next(caches.glob(f"a/{CACHE}/*/*/*.bundle"))
    for folder in (bundle, bundle / "H13G.bundle", caches / "a"):
        (entry,) = report_of(anekit, folder)["entries"]
        assert entry["program"]["functions"][0]["name"] == "main"
        assert [file["bytes"] for file in entry["files"]] == [SAMPLE.stat().st_size, 129]
    write(bundle / "A.bundle/A.e5", b"")
    result = anekit("inspect", bundle, "--json")
    entries = json.loads(result.stdout)["entries"]
    assert result.returncode == 1 and "A.e5" in result.stderr
    assert [entry["program"] is None for entry in entries] == [True, False]


@pytest.mark.parametrize("flags", [("--route", "e5rt"), ("--device", "sim", "--route", "e5rt")])
def test_only_the_e5rt_route_has_a_bundle_to_keep(anekit, tmp_path, flags):
    model = e5_files.FOLDER.parent.parent / "examples/models/edges.mil"
    result = anekit("run", model, "--random-inputs", 1, "--keep-bundle", tmp_path / "kept", *flags)
    assert result.returncode == 2 and "--route e5rt" in result.stderr
