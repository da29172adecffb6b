"""What programs rely on, and its record in tests/interface/, which only ever gains lines."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RECORDS = ROOT / "tests" / "interface"
BLOCK = re.compile(r"typedef (struct|enum) (\w+) \{(.*?)\} \2;", re.DOTALL)
PARAMETER_NAME = re.compile(r"(?<=[\w*] |.\*)\w+(?=(\[\w*\])?[,)])")


def header_text() -> str:
    text = "".join(path.read_text() for path in sorted(ROOT.glob("include/anekit/*.h")))
    return re.sub(r"/\*.*?\*/", "", text.replace("\\\n", ""), flags=re.DOTALL)


def squeeze(text: str) -> str:
    return " ".join(text.split()).replace("( ", "(").replace("* ", "*")


def functions(text: str) -> Iterator[str]:
    for found in re.findall(r"^ANEKIT_API (.*?);", text, re.DOTALL | re.MULTILINE):
        yield "function " + without_names(squeeze(found))


def without_names(declaration: str) -> str:
    start = declaration.find(")(") + 1 or declaration.find("(")
    return declaration[:start] + re.sub(
        r" (?=[,)])", "", PARAMETER_NAME.sub("", declaration[start:])
    )


def fields(body: str) -> Iterator[tuple[str, str]]:
    """Each name, with its declaration."""
    for line in filter(None, map(squeeze, body.split(";"))):
        if callback := re.search(r"\(\*(\w+)\)", line):
            yield callback[1], without_names(line)
            continue
        first, *others = line.split(", ")
        base = re.sub(r"[ *]+(const \*)?\w+(\[\w+\])?$", "", first)
        for declaration in (first, *(f"{base} {other}" for other in others)):
            yield re.findall(r"(\w+)(?:\[\w+\])?$", declaration)[0], declaration


def may_grow(name: str, body: str, text: str) -> bool:
    """True where it carries its size, or where callers neither make one nor step through them."""
    if squeeze(body).startswith("size_t size;"):
        return True
    members = squeeze("".join(block[3] for block in BLOCK.finditer(text)))
    is_held = re.search(rf"(; |const |^){name} (\w+[;,\[]|\*\w+; size_t \w*count;)", members)
    is_taken = re.search(rf"ANEKIT_API [^;]*[(,]\s*(const )?{name} \*\w", text)
    is_made = re.search(rf"{name} \*\*|ANEKIT_API const {name} \*", text)
    is_for_callbacks = re.search(rf"\)\([^)]*\b{name} \*", text)
    return not is_held and bool(is_made or is_for_callbacks or not is_taken)


def layouts(text: str) -> list[str]:
    """As the compiler lays them out, which is the same on every 64-bit target that anekit has."""
    probes = []
    for kind, name, body in BLOCK.findall(text):
        if kind == "enum":
            probes += [(f"enum {name} {item} =", item) for item in re.findall(r"ANEKIT_\w+", body)]
            continue
        probes += [(f"field {name}: {d} at", f"offsetof({name}, {n})") for n, d in fields(body)]
        if not may_grow(name, body, text):
            probes.append((f"size {name}", f"sizeof({name})"))
    lines = "".join(
        f'printf("{label} %lld\\n", (long long)({value}));\n' for label, value in probes
    )
    source = f"#include <anekit/anekit.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}\n"
    with tempfile.TemporaryDirectory() as folder:
        compiler = [os.environ.get("CC", "cc"), f"-I{ROOT}/include", "-xc", "-", "-o", "layouts"]
        subprocess.run(compiler, input=source, text=True, cwd=folder, check=True)
        return subprocess.check_output(f"{folder}/layouts", text=True).splitlines()


def c_interface() -> set[str]:
    text = header_text()
    macros = re.findall(
        r"^#define (ANEKIT_(?!API\b|VERSION\b)\w+)(\(.*?\)| .+)", text, re.MULTILINE
    )
    return {*functions(text), *layouts(text), *(squeeze(f"macro {n}{rest}") for n, rest in macros)}


def command_line(binary: Path) -> set[str]:
    lines = set()
    for command in json.loads(subprocess.check_output([binary, "reference", "json"]))["commands"]:
        for flag in command["flags"]:
            value = " VALUE" if flag["value"] else ""
            lines.add(f"{command['name']} --{flag['name']}{value}")
            if flag["letter"]:
                lines.add(f"{command['name']} -{flag['letter']}{value}")
    return lines


def json_keys(value: object, path: str = "") -> set[str]:
    """The paths of all keys, such as `.findings[].rule`. A key that is data becomes `*`."""
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, path + "[]")}
    if not isinstance(value, dict):
        return set()
    items = [(f"{path}.{key if key.isidentifier() else '*'}", item) for key, item in value.items()]
    return {key for inner, item in items for key in (inner, *json_keys(item, inner))}


def output_keys(output: str) -> set[str]:
    """Of one JSON value, or of several in a row."""
    keys: set[str] = set()
    while output := output.strip():
        value, end = json.JSONDecoder().raw_decode(output)
        keys |= json_keys(value)
        output = output[end:]
    return keys


def recorded(name: str) -> set[str]:
    path = RECORDS / f"{name}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()


def record(name: str, lines: Iterable[str]) -> None:
    path = RECORDS / f"{name}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in sorted(recorded(name).union(lines))))


def complaints(name: str, lines: set[str]) -> list[str]:
    """With ANEKIT_RECORD=1, new lines are added instead of reported."""
    if os.environ.get("ANEKIT_RECORD"):
        record(name, lines)
    return [f"gone, which breaks programs: {line}" for line in sorted(recorded(name) - lines)] + [
        f"new, to add with ANEKIT_RECORD=1: {line}" for line in sorted(lines - recorded(name))
    ]
