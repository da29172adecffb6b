"""Check that each folder includes only itself and the folders beneath it in the design.

Usage: check_layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/anekit"
# Each may include those before it.
LAYERS = (
    PUBLIC,
    "src/base",
    "src/ir",
    "src/ops",
    "src/formats",
    "src/chip",
    "src/passes",
    "src/backend",
    "src/runtime",
    "src/probe",
    "src/llm",
    "src/train",
)
# Each may include only itself and the public headers.
CLIENTS = ("cli", "examples", "python")
SOURCE_SUFFIXES = {".c", ".h", ".inc", ".m"}
INCLUDE = re.compile(r'\s*#\s*(?:include|import)\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str | None:
    return next((folder for folder in LAYERS + CLIENTS if path.is_relative_to(folder)), None)


def allowed_for(folder: str) -> tuple[str, ...]:
    return (PUBLIC, folder) if folder in CLIENTS else LAYERS[: LAYERS.index(folder) + 1]


def find_header(root: Path, source: Path, name: str) -> Path | None:
    """The project file that an include names, relative to root; None for a system header."""
    for base in (source.parent, Path("include"), Path("src")):
        candidate = Path(os.path.normpath(base / name))
        if (root / candidate).is_file():
            return candidate
    return None


def check_file(root: Path, source: Path) -> Iterator[str]:
    folder = folder_of(source)
    if folder is None:
        yield f"{source}: its folder is not among the layers in scripts/check_layers.py"
        return
    text = (root / source).read_text(encoding="utf-8", errors="replace")
    for number, line in enumerate(text.split("\n"), start=1):
        match = INCLUDE.match(line)
        header = find_header(root, source, match[1]) if match else None
        if header and folder_of(header) not in allowed_for(folder):
            yield f"{source}:{number}: {folder} may not include {header}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    sources = sorted(
        path.relative_to(root)
        for top in ("include", "src", *CLIENTS)
        for path in (root / top).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
    )
    findings = [finding for source in sources for finding in check_file(root, source)]
    if not sources:
        findings.append(f"{root}: no sources found")
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
