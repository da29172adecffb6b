"""One window of Silero VAD, against ONNX Runtime on its makers' own ONNX files"""

import os
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import BUILD, ROOT
from harness.fresh import fresh_cost
from harness.library import Model
from harness.onnx_peer import Session
from harness.programs import random_floats
from harness.table import Row, UnavailableError, megabytes
from harness.timing import compare, require_close, wanted

CORPUS = Path(os.environ.get("ANEKIT_CORPUS", ROOT.parent / "shared" / "corpus"))
BUNDLE = CORPUS / "mlmodelc" / "silero_vad_v6.mlmodelc"
PACKAGE = "silero-vad==6.0.0"
ONNX_FILES = ("silero_vad.onnx", "silero_vad_16k_op15.onnx")
AUDIO = (random_floats(1, 1, 576) / 4).astype(np.float32)
STATE = np.zeros((2, 1, 128), np.float32)


def onnx_files() -> list[str]:
    folder = BUILD / "silero-vad"
    paths = [folder / name for name in ONNX_FILES]
    if not all(path.exists() for path in paths):
        fetch = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        if subprocess.run([*fetch, "-d", str(folder), PACKAGE], check=False).returncode:
            raise UnavailableError(f"pip could not download {PACKAGE}")
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            for path in paths:
                path.write_bytes(wheel.read(f"silero_vad/data/{path.name}"))
    return [str(path) for path in paths]


def start_peer(path: str, threads: int) -> Session:
    return Session(path, {"input": AUDIO, "state": STATE, "sr": np.array([16000])}, threads)


def start_ours(threads: int) -> Model:
    model = Model(BUNDLE, threads)
    model.write("audio_input", AUDIO)
    model.write("hidden_state", STATE[0])
    model.write("cell_state", STATE[1])
    model.run()
    return model


def rows(threads: int) -> Iterator[Row]:
    if not BUNDLE.exists():
        raise UnavailableError(f"{BUNDLE} is missing; set ANEKIT_CORPUS")
    if wanted(name := "time per window"):
        peers = [start_peer(path, threads) for path in onnx_files()]
        with start_ours(threads) as model:
            row = compare(name, model.run, [peer.run for peer in peers], 1.2)
            hidden = peers[0].outputs[1][0]
            # The bundle's weights are rounded to fp16.
            require_close(name, model.read("new_hidden_state", hidden.size), hidden, 1e-2)
        yield row
    if wanted(name := "memory to load and run"):
        ours = fresh_cost(partial(start_ours, threads)).peak_bytes
        costs = [fresh_cost(partial(start_peer, path, threads)) for path in onnx_files()]
        theirs = min(cost.peak_bytes for cost in costs)
        yield Row(name, megabytes(ours), megabytes(theirs), ours / theirs, 1.0, is_limit=True)
