"""Writes the MIL programs that are timed."""

import struct
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.library import Floats

BLOB_ALIGNMENT = 64
BLOB_SENTINEL = 0xDEADBEEF
BLOB_TYPES = {"float16": ("fp16", 1), "float32": ("fp32", 2)}


def random_floats(seed: int, *shape: int) -> Floats:
    """Uniform in [-1, 1), and aligned to a cache line so that no peer loses by its placement."""
    count = int(np.prod(shape))
    room = np.random.default_rng(seed).random(count + 16, np.float32)
    room *= 2
    room -= 1
    start = -room.ctypes.data % 64 // 4
    return room[start : start + count].reshape(shape)


def tensor(shape: Sequence[int], dtype: str = "fp32") -> str:
    return f"tensor<{dtype}, [{', '.join(map(str, shape))}]>"


def integers(values: Sequence[int]) -> str:
    return f"{tensor([len(values)], 'int32')}({list(values)})"


def write_weights(path: Path, weights: Mapping[str, NDArray[Any]]) -> list[str]:
    """Writes a weight blob, and gives the `const` ops that name its arrays."""
    lines = []
    with path.open("wb") as file:
        file.write(struct.pack("<II56x", len(weights), 2))
        for name, array in weights.items():
            dtype, code = BLOB_TYPES[array.dtype.name]
            start = file.tell()
            file.write(struct.pack("<IIQQ40x", BLOB_SENTINEL, code, array.nbytes, start + 64))
            array.tofile(file)
            file.write(bytes(-array.nbytes % BLOB_ALIGNMENT))
            kind = tensor(array.shape, dtype)
            blob = f'BLOBFILE(path = string("@model_path/{path.name}"), offset = uint64({start}))'
            lines.append(f"{kind} {name} = const()[val = {kind}({blob})];")
    return lines


@contextmanager
def program(
    inputs: Sequence[str], ops: Sequence[str], weights: Mapping[str, NDArray[Any]] | None = None
) -> Iterator[Path]:
    """A temporary .mil file whose `main` has these inputs and ops, and returns `y`."""
    with tempfile.TemporaryDirectory(prefix="anekit-bench-") as folder:
        path = Path(folder) / "model.mil"
        body = [*write_weights(path.with_name("weight.bin"), weights or {}), *ops]
        head = f"func main<ios18>({', '.join(inputs)}) {{"
        path.write_text("\n".join(["program(1.3)", "{", head, *body, "} -> (y);", "}\n"]))
        yield path
