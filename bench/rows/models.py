"""Whole models in fp32 at batch 1, against ONNX Runtime on the same weights"""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import ROOT
from harness.fresh import fresh_cost
from harness.library import Model
from harness.onnx_peer import Session
from harness.table import Row, megabytes, seconds
from harness.timing import compare, require_close, wanted
from numpy.typing import NDArray

sys.path.append(str(ROOT / "scripts"))
zoo = importlib.import_module("model_zoo")

LOADS = 2


def start_ours(path: Path, inputs: Mapping[str, NDArray[Any]], threads: int) -> Model:
    model = Model(path, threads)
    for port, values in inputs.items():
        model.write(port, values)
    model.run()
    return model


def speed_row(name: str, threads: int) -> Row:
    inputs = zoo.inputs(name)
    peer = Session(str(zoo.onnx(name)), inputs, threads)
    with start_ours(zoo.package(name, "fp32"), inputs, threads) as model:
        row = compare(f"{name} speed", model.run, [peer.run], 0.9)
        for port, theirs in zip(peer.session.get_outputs(), peer.outputs, strict=True):
            require_close(name, model.read(port.name, theirs.size), theirs, 1e-4)
    return row


def load_rows(name: str, threads: int) -> Iterator[Row]:
    """Loading, compiling and the first run. Each side's best counts, so both find cached files."""
    inputs = zoo.inputs(name)
    sides: list[Callable[[], object]] = [
        partial(start_ours, zoo.package(name, "fp32"), inputs, threads),
        partial(Session, str(zoo.onnx(name)), inputs, threads),
    ]
    rounds = [[fresh_cost(side) for side in sides] for _ in range(LOADS)]
    for field, (what, show) in enumerate((("time", seconds), ("memory", megabytes))):
        ours, theirs = (min(costs[side][field] for costs in rounds) for side in range(2))
        yield Row(f"{name} load {what}", show(ours), show(theirs), ours / theirs, 1, is_limit=True)


def rows(threads: int) -> Iterator[Row]:
    ratios = []
    for name in zoo.MODELS:
        if wanted(f"{name} speed"):
            row = speed_row(name, threads)
            ratios.append(row.ratio)
            yield row
    if len(ratios) == len(zoo.MODELS):
        yield Row("geometric mean of the speeds", "", "", geometric_mean(ratios), 1.1)
    for name in zoo.MODELS:
        if wanted(f"{name} load"):
            yield from load_rows(name, threads)
