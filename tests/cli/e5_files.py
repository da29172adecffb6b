"""E5 files that flatc writes from the documented schema. As a script, it renews sample.e5."""

import json
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "e5"
SAMPLE = FOLDER / "sample.e5"
FUNCTION, OPERAND, OPERATION, ATTRIBUTES = range(4)
SECTIONS = ("__text__", "__sym_desc__", "__const__", "__build_info__")
BUILD_INFO = {"input-file-path": '/a "b" <c>/model.mil', "on-device-compilation": "true"}


def flatc(value, root="Root", *flags, schema=None) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "schema.fbs").write_text(schema or (FOLDER / "e5.fbs").read_text())
        (folder / "value.json").write_text(json.dumps(value))
        command = ["flatc", "--binary", "--root-type", root, *flags, "schema.fbs", "value.json"]
        subprocess.run(command, cwd=folder, check=True)
        return (folder / "value.bin").read_bytes()


class Program:
    def __init__(self, *flags):
        self.flags = flags
        self.symbols = []
        self.payloads = dict.fromkeys(SECTIONS, b"")

    def store(self, section, root, value) -> int:
        offset = len(self.payloads[section])
        record = flatc(value, root, "--size-prefixed", *self.flags)
        self.payloads[section] += record + bytes(-len(record) % 16)
        return offset

    def add(self, name, kind, section, root, value) -> int:
        place = {"section": 1 + SECTIONS.index(section), "offset": self.store(section, root, value)}
        self.symbols.append({"name": name, "kind": kind, **place})
        return len(self.symbols) - 1

    def operand(self, name, element=None, dimensions=(), strides=()) -> int:
        value = {"kind": 2}
        if element:
            tensor = {"element": dict(zip(("family", "code"), element, strict=True))}
            tensor |= {"dimensions": dimensions, "strides": strides}
            value = {"kind": 1, "tensor": tensor | {"bytes": dimensions[0] * strides[0]}}
        offset = self.store("__sym_desc__", "Operand", value)
        self.symbols.append({"name": name, "kind": OPERAND, "description": offset})
        return len(self.symbols) - 1

    def operation(self, name, code, frame, attributes=None) -> int:
        if attributes:
            root = "BnnsAttributes" if code == 12 else "Attributes"
            index = self.add(f"{name}__op_attrs", ATTRIBUTES, "__const__", root, attributes)
            frame = frame | {"attributes": index}
        return self.add(name, OPERATION, "__text__", "Operation", {"code": code, "frame": frame})

    def root(self) -> dict:
        """The payloads are in another order than their sections, and one section has none."""
        stored = list(reversed(SECTIONS))
        sections = [{"name": "__extern_in_main__", "type": 2, "permissions": 1, "size": 4096}]
        for name, payload in self.payloads.items():
            place = {"size": len(payload), "payload": stored.index(name), "stored": 1}
            sections.append({"name": name, "type": 1, "permissions": 1, **place})
        return {
            "header": {"magic": 0xE4E5, "version": 2, "chip": 0x8103},
            "sections": sections,
            "symbols": {"symbols": self.symbols},
            "payloads": [{"bytes": list(self.payloads[name])} for name in stored],
        }


def sample(*flags) -> dict:
    program = Program(*flags)
    x = program.operand("x", (4, 3), [1, 8, 1, 77], [1536, 192, 192, 2])
    ids = program.operand("ids", (1, 6), [4], [4])
    image = program.operand("image")
    cache = program.operand("cache", (9, 9), [2, 2], [64, 1])
    y = program.operand("y", (4, 6), [2, 5], [20, 4])
    ane = {"path": "main/main_ane/model.hwx", "entry": "net"}
    bnns = {"unknown": 2, "path": "main/main_bnns/bnns_program.bnnsir", "entry": "main_bnns"}
    first = program.operation("main__Op0_AneInference", 1, {"inputs": [x], "inouts": [cache]}, ane)
    cast = program.operation("main__Op1_Cast", 3, {"inputs": [ids]})
    last = program.operation("main__Op2_BnnsCpuInference", 12, {"outputs": [y]}, bnns)
    unknown = program.operation("other__Op0", 77, {})
    blocks = [{"operations": [first, cast]}, {"operations": [last]}]
    main = {"inputs": [x, ids, image], "outputs": [y], "inouts": [cache], "blocks": blocks}
    program.add("main", FUNCTION, "__text__", "Function", main)
    other = {"outputs": [x], "blocks": [{"operations": [unknown]}]}
    program.add("other", FUNCTION, "__text__", "Function", other)
    pairs = [{"key": key, "value": value} for key, value in BUILD_INFO.items()]
    program.add("build_info", FUNCTION, "__build_info__", "BuildInfo", {"pairs": pairs})
    return program.root()


if __name__ == "__main__":
    SAMPLE.write_bytes(flatc(sample()))
