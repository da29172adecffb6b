"""The folder-dependency check accepts the design's order and refuses each way around it."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check_layers.py"
HEADERS = ("include/anekit/api.h", "src/base/arena.h", "src/ir/types.h", "cli/args.h", "tests/t.h")


def check(root, source, include):
    files = dict.fromkeys(HEADERS, "") | {source: f"#include <stdio.h>\n{include}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/ir/a.c", '#include "base/arena.h"'),
        ("src/ir/a.c", '#include "types.h"'),
        ("src/backend/cpu/a.c", '#include "ir/types.h"'),
        ("cli/a.c", "#include <anekit/api.h>"),
        ("cli/a.c", '#include "args.h"'),
    ],
)
def test_allowed(tmp_path, source, include):
    result = check(tmp_path, source, include)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("source", "include"),
    [
        ("src/base/a.c", '#include "ir/types.h"'),
        ("src/base/a.inc", "  #  include <ir/types.h>"),
        ("src/base/a.c", '#include "../ir/types.h"'),
        ("src/ir/a.c", '#include "../../tests/t.h"'),
        ("include/anekit/a.h", '#include "base/arena.h"'),
        ("cli/a.c", '#include "../src/base/arena.h"'),
        ("examples/a.c", '#include "../cli/args.h"'),
    ],
)
def test_refused(tmp_path, source, include):
    result = check(tmp_path, source, include)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{source}:2: ")


def test_a_new_folder_must_take_a_place_in_the_order(tmp_path):
    result = check(tmp_path, "src/extra/a.c", "")
    assert result.returncode == 1
    assert "not among the layers" in result.stdout
