"""Write python/anekit/_abi.py: the ctypes form of what the package and bench/ use of the C API.

Usage: generate_bindings.py [--check]
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "python" / "anekit"
OUTPUT = PACKAGE / "_abi.py"
PREAMBLE = '''\
"""The C API as ctypes sees it. scripts/generate_bindings.py writes this file from the headers."""

# fmt: off
# ruff: noqa: E501
import ctypes as ct
from ctypes import POINTER as P
from typing import Any
'''
SCALARS = {"void": "None", "char": "ct.c_char", "size_t": "ct.c_size_t"}
SCALARS |= {name: f"ct.c_{name}" for name in ("bool", "int", "float", "double")}
SCALARS |= {f"{u}int{bits}_t": f"ct.c_{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
POINTERS = {"void": "ct.c_void_p", "char": "ct.c_char_p"}
DECLARATOR = re.compile(r"([\s*]*)(\w*)\s*(?:\[(\w+)\])?")


class Headers:
    """Reads the plain subset of C that the public headers keep to."""

    def __init__(self) -> None:
        text = "".join(path.read_text() for path in sorted(ROOT.glob("include/anekit/*.h")))
        text = re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL)
        self.constants = dict(re.findall(r'#define (ANEKIT_\w+) \(?(-?\d+|".*")\)?\s*\n', text))
        self.constants |= re.findall(r"(ANEKIT_\w+) = (\d+),", text)
        text = re.sub(r"\bconst\b|^#(?:.*\\\n)*.*", " ", text, flags=re.MULTILINE)
        self.enums = set(re.findall(r"typedef enum (\w+)", text))
        self.structs = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL))
        self.structs |= dict.fromkeys(re.findall(r"typedef struct (\w+) \w+;", text), "")
        calls = re.findall(r"ANEKIT_API ([\w\s*]+?)(\w+)\(([^;]*)\);", text)
        self.functions = {name: (result, params) for result, name, params in calls}
        self.classes: dict[str, str] = {}  # each after those that it refers to

    def type_of(self, base: str, stars: int) -> str:
        if stars == 1 and base in POINTERS:
            return POINTERS[base]
        if stars:
            return f"P({self.type_of(base, stars - 1)})"
        if base in self.structs:
            self.add_struct(base)
            return base
        return "ct.c_int" if base in self.enums else SCALARS[base]

    def declarations(self, text: str) -> list[tuple[str, str]]:
        """The names and types in `int a, *b` or `bool (*f)(void *context)`."""
        if callback := re.fullmatch(r"(.*?)\(\*(\w+)\)\((.*)\)\s*", text, re.DOTALL):
            return [(callback[2], f"ct.CFUNCTYPE({self.signature(callback[1], callback[3])})")]
        base = text.replace("*", " ").split()[0]
        found = []
        for declarator in text.strip().removeprefix(base).split(","):
            match = DECLARATOR.fullmatch(declarator)
            if not match:
                sys.exit(f"cannot read the declaration '{text.strip()}'")
            kind = self.type_of(base, match[1].count("*"))
            length = self.constants.get(match[3], match[3])
            found.append((match[2], f"{kind} * {length}" if length else kind))
        return found

    def signature(self, result: str, params: str) -> str:
        parts = [] if params.strip() == "void" else re.split(r",(?![^(]*\))", params)
        return ", ".join(self.declarations(part)[0][1] for part in [result, *parts])

    def add_struct(self, name: str) -> None:
        if name in self.classes:
            return
        members = self.structs[name].split(";")[:-1]
        fields = [f'        ("{n}", {t}),\n' for m in members for n, t in self.declarations(m)]
        body = f"    _fields_ = (\n{''.join(fields)}    )\n" if fields else "    pass\n"
        self.classes[name] = f"class {name}(ct.Structure):\n{body}"


def generate() -> str:
    headers = Headers()
    users = [*PACKAGE.glob("*.py"), *ROOT.glob("bench/**/*.py")]
    source = "".join(path.read_text() for path in users if path != OUTPUT)
    constants, prototypes = "", ""
    for name in sorted(set(re.findall(r"\b(?:lib|abi)\.((?:anekit|ANEKIT)_\w+)", source))):
        if name in headers.functions:
            prototypes += f'    "{name}": ({headers.signature(*headers.functions[name])},),\n'
        elif name in headers.structs:
            headers.add_struct(name)
        elif name in headers.constants:
            constants += f"{name} = {headers.constants[name]}\n"
        else:
            sys.exit(f"{name} is used, but no public header declares it")
    table = f"# The result, then the parameters.\nPROTOTYPES: dict[str, Any] = {{\n{prototypes}}}\n"
    return "\n\n".join([f"{PREAMBLE}\n{constants}", *headers.classes.values(), table])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        OUTPUT.write_text(generate())
    elif OUTPUT.read_text() != generate():
        sys.exit(f"{OUTPUT} differs from the headers: run python3 scripts/generate_bindings.py")
