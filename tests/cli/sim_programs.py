"""Writes small MIL programs, and runs them as written."""

import struct
from pathlib import Path

import numpy as np

DTYPES = {"float16": "fp16", "float32": "fp32", "int32": "int32", "bool": "bool", "int8": "int8"}


def halves(values) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(np.float16)


def ints(*values) -> np.ndarray:
    return np.array(values, np.int32)


def type_of(dtype: str, shape) -> str:
    return f"tensor<{dtype}, {list(shape)}>" if len(shape) else dtype


def run_file(anekit, model: Path, device: str, inputs: dict, folder: Path, *flags) -> dict:
    for name, array in inputs.items():
        np.save(folder / f"in-{name}.npy", array)
        flags += ("--input", f"{name}={folder / f'in-{name}.npy'}")
    anekit("run", model, "--device", device, "--output-dir", folder / "out", *flags, check=True)
    return {path.stem: np.load(path) for path in (folder / "out").glob("*.npy")}


class Program:
    """A NumPy array, string, bool or int among an op's arguments becomes a named constant."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.inputs: dict[str, np.ndarray] = {}
        self.lines: list[str] = []
        self.blob = bytearray(struct.pack("<II", 0, 2).ljust(64, b"\0"))

    class Name(str):
        pass

    def input(self, array: np.ndarray) -> Name:
        name = self.Name(f"x{len(self.inputs)}")
        self.inputs[name] = array
        return name

    def weight(self, array: np.ndarray) -> str:
        offset = len(self.blob)
        struct.pack_into("<I", self.blob, 0, struct.unpack_from("<I", self.blob)[0] + 1)
        record = struct.pack("<IIQQ", 0xDEADBEEF, 1, array.nbytes, offset + 64)
        self.blob += record.ljust(64, b"\0") + array.tobytes() + bytes(-array.nbytes % 64)
        return f'BLOBFILE(path = string("@model_path/weight.bin"), offset = uint64({offset}))'

    def constant(self, value) -> str:
        if isinstance(value, str):
            kind, text = "string", f'"{value}"'
        else:
            array = np.asarray(value, np.int32 if type(value) is int else None)
            kind = type_of(DTYPES[array.dtype.name], array.shape)
            is_weight = array.dtype == np.float16 and array.ndim > 0
            text = self.weight(array) if is_weight else str(array.tolist()).lower()
        name = f"c{len(self.lines)}"
        self.lines.append(f"{kind} {name} = const()[val = {kind}({text})];")
        return name

    def op(self, kind: str, shape, /, result="fp16", **arguments) -> Name:
        def text(value):
            if isinstance(value, tuple):
                return f"({', '.join(map(text, value))})"
            return value if isinstance(value, self.Name) else self.constant(value)

        listed = ", ".join(f"{key} = {text(value)}" for key, value in arguments.items())
        name = self.Name(f"y{len(self.lines)}")
        self.lines.append(f"{type_of(result, shape)} {name} = {kind}({listed});")
        return name

    def write(self, *outputs: str) -> Path:
        ports = (f"{type_of(DTYPES[a.dtype.name], a.shape)} {n}" for n, a in self.inputs.items())
        body = "".join(f"    {line}\n" for line in self.lines)
        (self.folder / "weight.bin").write_bytes(self.blob)
        path = self.folder / "model.mil"
        path.write_text(
            f"program(1.3)\n{{\n  func main<ios18>({', '.join(ports)}) {{\n"
            f"{body}  }} -> ({', '.join(outputs)});\n}}\n"
        )
        return path

    def run(self, anekit, device: str, output: str, *flags) -> np.ndarray:
        model = self.write(output)
        flags = ("--as-written", *flags)
        return run_file(anekit, model, device, self.inputs, self.folder, *flags)[output]

    def matmul(self, x: Name, y, shape, transpose_x=False, transpose_y=False) -> Name:
        return self.op("matmul", shape, x=x, y=y, transpose_x=transpose_x, transpose_y=transpose_y)

    def conv(self, x: Name, weight, shape, kind="conv", **changes) -> Name:
        settings = {"strides": ints(1, 1), "dilations": ints(1, 1), "groups": 1}
        settings |= {"pad_type": "custom", "pad": ints(0, 0, 0, 0)}
        return self.op(kind, shape, x=x, weight=weight, **(settings | changes))
