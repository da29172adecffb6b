"""Runs what the manual shows. docs/contributing.md has the conventions."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pages import PAGES, ROOT, examples_of
from stand_ins import STAND_INS, write_hub

NEEDS_ENGINE = re.compile(r"--device ane\b|anekit (trace|probe (device|power|classes(?! \w)))")
NO_DEVICE = 3
WRITERS = ("-o", "--out", ">")
FRAGMENT = Path(__file__).with_name("fragment.c")


class Scratch:
    """A folder that looks like the root of a checkout, and gains each file when it is named."""

    def __init__(self, folder, anekit, hub):
        self.folder, self.anekit, self.build = folder, anekit, anekit.binary.parent
        for name in ("examples/models", "tests/cases"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "LICENSE", folder)
        library = "libanekit.dylib" if sys.platform == "darwin" else "libanekit.so"
        self.environment = os.environ | {
            "PATH": f"{self.build}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "ANEKIT_CACHE_DIR": str(folder / "cache"),
            "ANEKIT_LIBRARY": str(self.build / library),
            "PYTHONPATH": str(ROOT / "python"),
            "HF_HUB_CACHE": str(hub),
            "HF_HUB_OFFLINE": "1",
        }

    def furnish(self, names):
        for name in names:
            if name in STAND_INS and not (self.folder / name).exists():
                STAND_INS[name](self.folder / name, self.anekit)

    def run(self, place, *argv, exit_code=0):
        result = subprocess.run(
            argv,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=600,
            check=False,
        )
        assert result.returncode == exit_code, f"{place}: {argv[-1]}\n{result.stdout}"
        return result.stdout

    def run_command(self, command):
        words, place = command.words, command.place
        pairs = zip(["", *words], words, strict=False)
        self.furnish(word.split("=")[-1] for before, word in pairs if before not in WRITERS)
        if not NEEDS_ENGINE.search(command.text):
            output = self.run(place, "sh", "-c", command.text, exit_code=command.exit_code)
            assert shows(output, command.output), f"{place}: the output is now\n{output}"
        elif sys.platform != "darwin":
            # Without its redirection, which would leave an empty file for the next command.
            line = shlex.join(words[: words.index(">")] if ">" in words else words)
            self.run(place, "sh", "-c", line, exit_code=NO_DEVICE)

    def run_c(self, block):
        source = block.text
        if "int main(" not in source:
            source = FRAGMENT.read_text().replace("/* FRAGMENT */", source)
        (self.folder / "main.c").write_text(source)
        flags = ["-std=c11", "-Wall", "-Werror", "-Wno-missing-braces", f"-I{ROOT / 'include'}"]
        links = [f"-L{self.build}", f"-Wl,-rpath,{self.build}", "-lanekit"]
        self.run(block.place, "cc", *flags, "main.c", *links, "-o", "main")
        self.run(block.place, "./main")

    def run_python(self, blocks):
        source = "\n".join(block.text for block in blocks)
        self.furnish(re.findall(r'"([^"\n]+)"', source))
        (self.folder / "main.py").write_text(source)
        self.run(blocks[0].place, sys.executable, "main.py")


def shows(output, shown):
    """Whether the shown lines are in the output, in order."""
    lines = iter(output.splitlines())
    return all(line in lines for line in shown if line not in ("", "..."))


def is_run(example):
    """test_references.py checks the targets of make, and the flags of what is not run."""
    return not example.why_not_run and not re.match(r"(\w+=\S+ )*make\b", example.text)


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    write_hub(cache)
    return cache


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(map(is_run, examples_of(page)))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_examples_run(page, anekit, hub, tmp_path):
    scratch = Scratch(tmp_path, anekit, hub)
    examples = list(filter(is_run, examples_of(page)))
    for example in examples:
        if example.language == "sh":
            scratch.run_command(example)
        elif example.language == "c":
            scratch.run_c(example)
    if blocks := [example for example in examples if example.language == "python"]:
        scratch.run_python(blocks)


def test_every_stand_in_is_used():
    shown = " ".join(example.text for page in PAGES for example in examples_of(page))
    assert [name for name in STAND_INS if name not in shown] == []
