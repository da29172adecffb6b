"""Writes the fuzzers' first inputs. Usage: seeds.py ANEKIT FOLDER

Most are the conformance tests' cases, one op to a program: those tests run with a harness that
saves the text instead of running it.
"""

import hashlib
import importlib
import os
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 4000
CASES_PER_OP = 8


def save(folder: Path, data: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= MAX_BYTES:
        (folder / hashlib.sha256(data).hexdigest()[:16]).write_bytes(data)


def op_seeds(folder: Path) -> None:
    tests = ROOT / "tests" / "conformance"
    sys.path.insert(0, str(tests))
    pytest: Any = importlib.import_module("pytest")
    harness: Any = importlib.import_module("op_harness")
    counts: Counter[tuple[str, str]] = Counter()

    def check(_engine: Any, _folder: Path, cases: Any, form: str = "inputs") -> None:
        for case in cases:
            if counts[case.op, form] < (CASES_PER_OP if form == "inputs" else 1):
                program = harness.Program(form)
                results = program.add(case)
                parts = program.parameters, program.statements, results, case.opset
                text = harness.program_text(*parts).encode()
                counts[case.op, form] += len(text) <= MAX_BYTES
                save(folder, text)

    def run_text(_engine: Any, _folder: Path, text: str, *_rest: Any, **_named: Any) -> None:
        save(folder, text.encode())
        pytest.skip()

    harness.check, harness.run_text = check, run_text
    pytest.main(["-qq", "-rN", "-k", "ref", *map(str, tests.glob("test_ops_*.py"))])


def mil_seeds(folder: Path) -> None:
    corpus = Path(os.environ.get("ANEKIT_CORPUS", ROOT.parent / "shared" / "corpus"))
    for source in (ROOT / "examples", ROOT / "tests" / "cases", corpus):
        for path in source.rglob("*.mil"):
            save(folder, path.read_bytes())
    op_seeds(folder)


def package_seeds(folder: Path, programs: Path, anekit: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for program in sorted(programs.iterdir())[::4]:
            command = [anekit, "convert", str(program), "-o", f"{scratch}/{program.name}.mlpackage"]
            subprocess.run(command, capture_output=True, check=False)
        for path in Path(scratch).rglob("*.mlmodel"):
            save(folder, path.read_bytes())


def blob_seeds(folder: Path) -> None:
    # A blob's type code, its bits, and its anekit_dtype.
    for code, bits, dtype in ((1, 16, 3), (2, 32, 5), (4, 8, 8), (8, 4, 7), (12, 3, 14)):
        record = struct.pack("<IIQQQ", 0xDEADBEEF, code, -(-15 * bits // 8), 128, -15 * bits % 8)
        header = struct.pack("<II", 1, 2)
        save(folder, header.ljust(64, b"\0") + record.ljust(128, b"\0") + bytes([dtype - 1]))


def npy_seeds(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index, dtype in enumerate(("?", "i1", ">u2", "<i8", "<f2", ">f4", "<f8")):
        array = np.arange(12).reshape(2, 3, 2).astype(dtype)
        np.save(folder / str(index), array.T if index % 2 else array)


if __name__ == "__main__":
    target = Path(sys.argv[2])
    blob_seeds(target / "blob")
    npy_seeds(target / "npy")
    mil_seeds(target / "mil")
    package_seeds(target / "package", target / "mil", sys.argv[1])
