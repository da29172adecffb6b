"""What the families of benchmarks share. Importing it points `anekit` at the benchmarks' build."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ANEKIT_BENCH_BUILD", ROOT / "build" / "bench"))


def built_library(name: str) -> str:
    path = BUILD / f"{name}.{'dylib' if sys.platform == 'darwin' else 'so'}"
    if not path.exists():
        sys.exit(f"{path} is missing: `make bench` builds it")
    return str(path)


os.environ["ANEKIT_LIBRARY"] = built_library("libanekit")
sys.path.insert(0, str(ROOT / "python"))
