"""Nothing that programs rely on may go away, and nothing new may go unrecorded."""

import json
import shutil
from pathlib import Path

import e5_files
import interface
import pytest
from tiny_models import write_tiny_model

ROOT = Path(__file__).parents[2]
EDGES = ROOT / "examples/models/edges.mil"
DURATIONS = ROOT / "examples/models/durations.mil"
CASES = ROOT / "tests/cases"
RANDOM = ("--random-inputs", 1)
TRAIN = ("train", "--model", "llm", "--data", "notes.txt", "--seq", 16, "--batch", 1, "--steps", 1)
COMMANDS = {
    "bench": ("bench", "dispatch", "power", "--quick", "--device", "cpu"),
    "cache-clear": ("cache", "clear"),
    "check": ("check", DURATIONS, "--chip", "m5", *RANDOM),
    "convert": ("convert", DURATIONS, "--legalize", "m5", *RANDOM, "-o", "out.mlpackage"),
    "diff": ("diff", DURATIONS, "--device", "sim:m5", *RANDOM),
    "error": ("run", CASES / "output-never-defined.mil"),
    "estimate": ("estimate", EDGES, "--chip", "m4"),
    "estimate-llm": ("estimate", "llm", "--chip", "m4"),
    "export": ("export", "--model", "llm", "-o", "llm.gguf"),
    "generate": ("generate", "--model", "llm", "--prompt", "a", "--max-tokens", 2),
    "inspect": ("inspect", EDGES),
    "inspect-e5": ("inspect", e5_files.SAMPLE),
    "perplexity": ("perplexity", "--model", "llm", "--file", "notes.txt", "--seq", 32),
    "reduce": (
        *("reduce", CASES / "rank-six-reshape.mil", "-o", "small.mil"),
        *("--device", "sim:m4", "--as-written"),
    ),
    "reference": ("reference",),
    "run": ("run", EDGES, *RANDOM, "--device", "cpu", "--compare", "ref", "--profile", "-o", "out"),
    "run-fallback": (
        *("run", CASES / "rank-six-reshape.mil", *RANDOM),
        *("--device", "sim:m4", "--as-written", "--fallback", "cpu"),
    ),
    "tokenize": ("tokenize", "--model", "llm", "--text", "a"),
    "train": (*TRAIN, "--device", "cpu", "--out", "tuned", "--eval-data", "notes.txt"),
    "train-dry-run": (*TRAIN, "--device", "sim:m4", "--dry-run"),
}


def test_the_headers():
    assert interface.complaints("c", interface.c_interface()) == []


def test_the_flags(anekit):
    assert interface.complaints("flags", interface.command_line(anekit.binary)) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_json_keys(anekit, tmp_path, name):
    write_tiny_model(tmp_path / "llm")
    (tmp_path / "notes.txt").write_text((ROOT / "LICENSE").read_text()[:200])
    cache = {"ANEKIT_CACHE_DIR": str(tmp_path / "cache")}
    output = anekit(*COMMANDS[name], "--json", cwd=tmp_path, env=cache).stdout
    assert ('"error": {' in output) == (name == "error"), output
    assert interface.complaints(f"json/{name}", interface.output_keys(output)) == []


def test_the_json_keys_of_an_hwx_file(anekit, corpus):
    output = anekit("inspect", corpus / "hwx/h13_conv.hwx", "--json", check=True).stdout
    assert interface.complaints("json/inspect-hwx", interface.output_keys(output)) == []


@pytest.mark.parametrize(
    ("header", "old", "new", "victim"),
    [
        ("device.h", "size_t threads;", "size_t first, threads;", "size_t threads at 8"),
        ("device.h", "anekit_request_run(", "anekit_request_go(", "anekit_request_run("),
        ("types.h", "ANEKIT_FP32 = 5", "ANEKIT_FP32 = 50", "ANEKIT_FP32 = 5"),
        ("builder.h", "} anekit_arg;", "int more; } anekit_arg;", "size anekit_arg"),
        ("device.h", "} anekit_device_options;", "int64_t more; } anekit_device_options;", None),
    ],
)
def test_a_break_is_noticed(monkeypatch, tmp_path, header, old, new, victim):
    before = interface.c_interface()
    path = shutil.copytree(ROOT / "include", tmp_path / "include") / "anekit" / header
    path.write_text(path.read_text().replace(old, new))
    monkeypatch.setattr(interface, "ROOT", tmp_path)
    gone = before - interface.c_interface()
    assert any(victim in line for line in gone) if victim else not gone


def test_keys_are_found_at_any_depth_and_in_each_line():
    output = json.dumps({"a": [{"b": 1}, {"c": {"d": None}}]}, indent=1) + '\n{"e": 2}\n'
    assert interface.output_keys(output) == {".a", ".a[].b", ".a[].c", ".a[].c.d", ".e"}
