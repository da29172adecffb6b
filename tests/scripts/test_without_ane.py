"""ANEKIT_ANE=OFF must leave out every private name, and keep the public interface whole."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PRIVATE = re.compile(r'"[^"\n]*(_ANE[A-Z][a-z]|kANEF|PrivateFrameworks|libIOReport|e5rt_)')


def test_private_names_are_only_in_files_that_the_option_drops():
    rule = re.search(
        r'if\(NOT ANEKIT_ANE\)\s*list\(FILTER anekit_sources EXCLUDE REGEX "([^"]+)"',
        (ROOT / "cmake" / "Library.cmake").read_text(),
    )
    holders = [
        f"/{path.relative_to(ROOT)}"
        for folder in ("src", "cli")
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and PRIVATE.search(path.read_text())
    ]
    assert "/src/backend/ane/messages.inc" in holders
    assert [path for path in holders if not re.search(rule[1], path)] == []


def test_each_public_call_has_a_stand_in():
    calls = re.compile(r"\b(anekit_ane_\w+)\(")
    declared = set(calls.findall((ROOT / "include" / "anekit" / "ane.h").read_text()))
    defined = set(calls.findall((ROOT / "src" / "backend" / "ane" / "absent.c").read_text()))
    assert "anekit_ane_describe" in declared
    assert declared == defined
