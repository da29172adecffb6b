"""What `cmake --install` gives, used from outside the checkout after the tree has been moved."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import interface
import pytest

ROOT = Path(__file__).parents[2]
PROJECT = """cmake_minimum_required(VERSION 3.16)
project(client C)
find_package(anekit 0.1 REQUIRED)
foreach(kind anekit static)
  add_executable(with_${kind} main.c)
  target_link_libraries(with_${kind} anekit::${kind})
endforeach()
"""


def run(*argv, **options):
    result = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def client(tmp_path):
    (tmp_path / "main.c").write_text((ROOT / "examples" / "build.c").read_text())
    return tmp_path


@pytest.fixture(scope="module")
def expected():
    output = run(ROOT / "build" / "examples" / "build")
    assert output
    return output


def test_a_cmake_project_builds_and_runs(prefix, client, expected):
    (client / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S", client, "-B", client / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", client / "build")
    assert run(client / "build" / "with_anekit") == expected
    assert run(client / "build" / "with_static") == expected


@pytest.mark.parametrize("is_static", [False, True])
def test_a_pkg_config_line_builds_and_runs(prefix, client, expected, is_static):
    (description,) = prefix.rglob("anekit.pc")
    query = ["pkg-config", "--cflags", "--libs", "anekit", *["--static"] * is_static]
    flags = shlex.split(run(*query, env=os.environ | {"PKG_CONFIG_PATH": str(description.parent)}))
    if is_static:
        flags[flags.index("-lanekit")] = description.parents[1] / "libanekit.a"
    run("cc", "main.c", *flags, "-o", "main", cwd=client)
    assert run(client / "main") == expected


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_manuals_cpp_program_builds_and_runs(prefix, tmp_path):
    manual = (ROOT / "docs" / "embedding.md").read_text()
    (tmp_path / "main.cpp").write_text(re.search(r"```cpp\n(.*?)```", manual, re.DOTALL)[1])
    strict = ["-std=c++11", "-pedantic-errors", "-Wall", "-Werror", "-I", prefix / "include"]
    folder = next(prefix.rglob("libanekit.a")).parent
    links = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lanekit"]
    run("c++", *strict, "main.cpp", *links, "-o", "main", cwd=tmp_path)
    assert run(tmp_path / "main") == "3 x 2\n"


def test_each_header_stands_alone(prefix):
    headers = sorted((prefix / "include" / "anekit").glob("*.h"))
    assert [h.name for h in headers] == sorted(h.name for h in ROOT.glob("include/anekit/*.h"))
    strict = ["-std=c11", "-pedantic-errors", "-fsyntax-only", "-I", prefix / "include", "-xc"]
    run("cc", *strict, *headers)
    included = re.findall(r"<anekit/(.+)>", (prefix / "include/anekit/anekit.h").read_text())
    assert {*included, "anekit.h"} == {header.name for header in headers}


def test_the_shared_library_exports_what_the_headers_declare(prefix):
    library = next(prefix.rglob("libanekit.[sd][oy]*"))
    exported = ["-gU"] if ".dylib" in library.name else ["-D", "--defined-only"]
    listing = run("nm", *exported, library).splitlines()
    declared = {
        line.partition("(")[0].split()[-1].lstrip("*")
        for line in interface.functions(interface.header_text())
    }
    assert {line.split()[-1].lstrip("_") for line in listing} == declared


def test_the_command_comes_with_its_manual_and_completions(prefix):
    assert run(prefix / "bin" / "anekit", "--version").startswith("anekit ")
    assert r"\-\-random\-inputs" in (prefix / "share/man/man1/anekit.1").read_text()
    for name in ("zsh/site-functions/_anekit", "fish/vendor_completions.d/anekit.fish"):
        assert "random-inputs" in (prefix / "share" / name).read_text()


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["insp"], ["inspect"]),
        (["check", "m.mil", "--stri"], ["--strict"]),
        (["estimate", "--chip", "m4-p"], ["m4-pro"]),
        (["run", "--device", "c"], ["cpu"]),
        (["run", "model"], []),
    ],
)
def test_bash_completes(prefix, words, offers):
    script = 'source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _anekit'
    completions = prefix / "share/bash-completion/completions/anekit"
    shown = run(
        "bash", "-c", script + '; echo "${COMPREPLY[@]}"', "-", completions, "anekit", *words
    )
    assert shown.split() == offers
