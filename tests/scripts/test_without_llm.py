"""ANEKIT_LLM=OFF must leave a core that needs only Jansson and works through add_subdirectory."""

import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DROPPED = re.compile(r"^(src/llm|src/train|cli/llm)/|^examples/llm_|/test_(llm|train)_")
GUARDED = re.compile(r"^#ifndef AK_WITHOUT_LLM$.*?^#(endif|else)", re.M | re.S)
EMBEDDER = f"""
cmake_minimum_required(VERSION 3.21)
project(app C)
add_subdirectory("{ROOT}" anekit)
add_executable(app "{ROOT}/examples/load.c")
target_link_libraries(app PRIVATE anekit::static)
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory) -> Path:
    """Configured, and not compiled."""
    folder = tmp_path_factory.mktemp("embedder")
    (folder / "CMakeLists.txt").write_text(EMBEDDER)
    options = [
        "-DANEKIT_LLM=OFF",
        "-DANEKIT_IMAGES=OFF",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        "-GNinja",
    ]
    options += [f"-DANEKIT_BUILD_{part}=ON" for part in ("CLI", "EXAMPLES", "TESTS")]
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", *options], check=True)
    return folder / "build"


@pytest.fixture(scope="module")
def commands(build) -> dict[str, str]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return {str(Path(entry["file"]).relative_to(ROOT)): entry["command"] for entry in entries}


def test_only_jansson_is_looked_for(build):
    found = re.findall(r"^ANEKIT_(\w+)_LIBRARY:", (build / "CMakeCache.txt").read_text(), re.M)
    assert set(found) == {"JANSSON", "CMOCKA"}


def test_the_core_stays_and_the_rest_goes(commands):
    assert {"src/ir/builder.c", "cli/run.c", "tests/unit/test_npy.c"} <= set(commands)
    assert [name for name in commands if DROPPED.search(name)] == []


def test_the_core_uses_nothing_that_goes(commands):
    texts = [
        path.read_text()
        for path in (ROOT / "src").rglob("*.c")
        if DROPPED.search(str(path.relative_to(ROOT)))
    ]
    calls = set(re.findall(r"^(?!static)\w[^(\n]*\b((?:anekit|ak)_\w+)\(", "".join(texts), re.M))
    assert "anekit_tokenizer_load" in calls
    for name in commands:
        text = GUARDED.sub("", (ROOT / name).read_text())
        assert not re.search(r'#include [<"](pcre2|utf8proc|llm/|train/)', text), name
        assert not calls & set(re.findall(r"\b(?:anekit|ak)_\w+", text)), name


def test_each_listed_command_is_built(commands):
    listing = commands["cli/main.c"].split(" -o ")[0] + f" -E -P -x c '{ROOT}/cli/commands.inc'"
    listed = subprocess.check_output(listing, shell=True, text=True)
    sources = "".join((ROOT / name).read_text() for name in commands if name.startswith("cli/"))
    built = re.findall(r"const cli_command cli_(\w+)_command =", sources)
    assert sorted(re.findall(r"CLI_COMMAND\((\w+)\)", listed)) == sorted(built)
