"""Small models, and a way to try the package in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = "libanekit.dylib" if sys.platform == "darwin" else "libanekit.so"
os.environ.setdefault("ANEKIT_LIBRARY", str(ROOT / "build" / LIBRARY))

import anekit  # noqa: E402

DURATIONS = ROOT / "examples" / "models" / "durations.mil"
BYTE_LLAMA = ROOT / "examples" / "models" / "byte-llama"
TEXT = ROOT / "LICENSE"
TRAINING = {"scratch": True, "seq": 16, "batch": 2, "device": "cpu", "threads": 1}


def doubler(shape=(2, 3), dtype="fp32"):
    b = anekit.Builder()
    return b.finish(y=b.input("x", shape, dtype) * 2)


def counter():
    """Adds its input to a state, and returns the sum."""
    b = anekit.Builder()
    total = b.state("total", (2,))
    added = b.read_state(total) + b.input("x", (2,), "fp16")
    b.write_state(total, data=added)
    return b.finish(y=added)


def looper(width=128):
    """Takes as long as its input `turns` says: for some minutes with a few million."""
    b = anekit.Builder()
    turns, x = b.input("turns", (), "int32"), np.eye(width, dtype=np.float32)
    count, y = b.while_loop(lambda i, _: i < turns, lambda i, y: (i + 1, b.tanh(y @ y)), [0, x])
    return b.finish(count=count, y=y)


def run_python(*arguments, **options):
    folders = os.pathsep.join(map(str, (ROOT / "python", Path(__file__).parent)))
    variables = {"PYTHONPATH": folders, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    environment = os.environ | variables | options.pop("env", {})
    argv = [sys.executable, "-X", "faulthandler", *map(str, arguments)]
    return subprocess.run(
        argv, env=environment, capture_output=True, text=True, timeout=300, check=False, **options
    )
