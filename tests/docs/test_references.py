"""What the manual names exists: pages, headings, flags, targets, paths and C names."""

import json
import os
import re
import subprocess
import sys

import pytest
from pages import PAGES, ROOT, anchors_of, code_spans_of, examples_of, links_of

INDEX = ROOT / "docs" / "README.md"
FOLDERS = ("bench", "cli", "cmake", "data", "docs", "examples", "fuzz", "include", "python")
FOLDERS += ("requirements", "scripts", "src", "tests")


def mentions():
    """Each shell command and code span, with where it is."""
    for page in PAGES:
        yield from ((page.name, span) for span in code_spans_of(page))
        for example in examples_of(page):
            if example.language == "sh":
                yield example.place, " ".join(example.words)


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@pytest.fixture(scope="module")
def flags_by_command(anekit):
    flags = {}
    for command in json.loads(anekit("reference", "json", check=True).stdout)["commands"]:
        names = {f"--{flag['name']}" for flag in command["flags"]}
        names |= {f"-{flag['letter']}" for flag in command["flags"] if flag["letter"]}
        flags[command["name"]] = names | {"--help", "--json"}
    # This one comes with the Python package.
    library = next(anekit.binary.parent.glob("libanekit.[sd][oy]*"))
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "ANEKIT_LIBRARY": str(library)}
    argv = [sys.executable, ROOT / "python" / "anekit_command.py", "numpy", "--help"]
    usage = subprocess.check_output(argv, env=environment, text=True)
    return flags | {"numpy": set(re.findall(r"--[a-z-]+", usage))}


def test_links_resolve():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(PAGES) - {path for path, _ in links_of(INDEX)} == {INDEX}


def test_the_page_of_commands_is_current(anekit):
    page = (ROOT / "docs" / "commands.md").read_text()
    advice = "run: anekit reference markdown > docs/commands.md"
    assert page == anekit("reference", "markdown", check=True).stdout, advice


def test_commands_and_flags_exist(flags_by_command):
    unknown = []
    for place, text in mentions():
        for command, rest in re.findall(r"(?:^|[ /])anekit ([a-z]+)(.*)", text):
            flags = re.findall(r" (--?[a-z][\w-]*)", rest.split(" -- ")[0])
            if command not in flags_by_command or set(flags) - flags_by_command[command]:
                unknown.append(f"{place}: {text}")
    assert unknown == []


def test_make_targets_exist():
    targets = set(re.findall(r"^([a-z][\w-]*):", text_of("Makefile"), re.MULTILINE))
    unknown = [
        f"{place}: {text}"
        for place, text in mentions()
        if (named := re.match(r"(?:\w+=\S+ )*make((?: [a-z][\w-]*)+)", text))
        and set(named[1].split()) - targets
    ]
    assert unknown == []


def test_paths_exist():
    missing = [
        f"{place}: {text}"
        for place, text in mentions()
        if re.fullmatch(rf"({'|'.join(FOLDERS)})/[\w./*-]*", text)
        and not any(ROOT.glob(text.rstrip("/")))
    ]
    assert missing == []


def test_c_names_exist():
    declared = set(re.findall(r"\w+", text_of("include/anekit/*.h")))
    names = {text for _, text in mentions() if re.fullmatch(r"anekit_\w+", text)}
    assert names - declared == set()


def test_variables_and_build_options_are_listed():
    sources = text_of("src/**/*.c", "cli/**/*.c", "include/anekit/*.h", "python/**/*.py")
    variables = set(re.findall(r'"(ANEKIT_[A-Z_]+)"', sources))
    assert variables - set(code_spans_of(ROOT / "docs" / "limits.md")) == set()
    options = set(re.findall(r"^option\((\w+)", text_of("CMakeLists.txt"), re.MULTILINE))
    assert options - {text for _, text in mentions()} == set()
