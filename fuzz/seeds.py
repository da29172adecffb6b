"""Writes the fuzzers' first inputs and dictionaries. Usage: seeds.py ANEKIT FOLDER TARGET...

Most programs are the conformance tests' cases, one op to a program: those tests run with a harness
that saves the text instead of running it.
"""

import hashlib
import importlib
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import json_seeds
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 4000
CASES_PER_OP = 8
CORPUS = Path(os.environ.get("ANEKIT_CORPUS", ROOT.parent / "shared" / "corpus"))
# The words that a reader looks for are the short strings in its source.
READERS = {
    "npy": "formats/npy.c",
    "safetensors": "formats/safetensors.c",
    "shards": "formats/safetensors.c",
    "tokenizer": "llm/tokenizer/*.c",
    "config": "llm/config.c",
    "settings": "llm/adapter.c llm/chat/*.c llm/gguf/vocabulary.c",
    "chat": "llm/chat/**/*.c",
    "records": "train/intake_records.c llm/chat/messages.c",
    "checkpoint": "train/checkpoint.c train/identity.c train/settings.c",
}


def save(folder: Path, data: bytes, max_bytes: int = MAX_BYTES) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= max_bytes:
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
    for source in (ROOT / "examples", ROOT / "tests" / "cases", CORPUS):
        for path in source.rglob("*.mil"):
            save(folder, path.read_bytes())
    op_seeds(folder)


def package_seeds(folder: Path, programs: Path, anekit: str) -> None:
    if not programs.exists():
        mil_seeds(programs)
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


def text_seeds(folder: Path) -> None:
    npy_seeds(folder)
    save(folder, np.arange(40, dtype="<u2").tobytes())
    save(folder, b"\xef\xbb\xbf" + json_seeds.TEXT.encode())


def hwx_seeds(folder: Path) -> None:
    save(folder, struct.pack("<8I", 0xBEEFFACE, 128, 4, 2, 0, 0, 0, 0))
    for path in CORPUS.glob("hwx/*.hwx"):
        save(folder, path.read_bytes(), 1 << 16)


def write_seeds(target: str, folder: Path, anekit: str) -> None:
    writers = {"mil": mil_seeds, "blob": blob_seeds, "npy": npy_seeds}
    writers |= {"text": text_seeds, "hwx": hwx_seeds}
    if target in writers:
        writers[target](folder)
    elif target == "package":
        package_seeds(folder, folder.with_name("mil"), anekit)
    elif target == "e5":
        save(folder, (ROOT / "tests/e5/sample.e5").read_bytes(), 1 << 16)
    else:
        for data in json_seeds.MAKERS[target]():
            save(folder, data, 1 << 13)


def write_dictionary(target: str, path: Path) -> None:
    words = {"a"}
    for pattern in READERS.get(target, "").split():
        for source in (ROOT / "src").glob(pattern):
            words.update(re.findall(r'"([\w%{}#<>|-]{1,40})"', source.read_text(), re.ASCII))
    path.write_text("".join(f'"{word}"\n' for word in sorted(words)))


if __name__ == "__main__":
    inputs = Path(sys.argv[2])
    for name in sys.argv[3:]:
        if not (inputs / name).exists():
            write_seeds(name, inputs / name, sys.argv[1])
        write_dictionary(name, inputs / f"{name}.dict")
