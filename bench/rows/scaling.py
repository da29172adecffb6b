"""Ten times the model, text or data, in CPU time and memory, with the usual size as the peer"""

import ctypes
import importlib
import json
import os
import random
import string
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from anekit import _abi as abi
from anekit._convert import options
from anekit._library import lib
from harness import ROOT, timing
from harness.fresh import fresh_cost
from harness.library import Model, check, create, diags, load_module, open_device
from harness.programs import program, random_floats, tensor
from harness.table import Row, megabytes, seconds

sys.path.insert(0, str(ROOT / "tests" / "cli"))
tiny_models: Any = importlib.import_module("tiny_models")

WIDTH = 16
LIMIT = 12
LAYER = (
    "{row} a{i} = linear(weight = w{i}, x = {x});",
    "{row} b{i} = tanh(x = a{i});",
    "{row} c{i} = mul(x = b{i}, y = a{i});",
    "{row} d{i} = softmax(axis = int32(-1), x = c{i});",
    "{column} e{i} = transpose(perm = tensor<int32, [2]>([1, 0]), x = d{i});",
    "{row} f{i} = reshape(shape = tensor<int32, [2]>([4, {width}]), x = e{i});",
    "{row} g{i} = add(x = f{i}, y = {x});",
    "{row} h{i} = relu(x = g{i});",
    "{row} {y} = sub(x = h{i}, y = x);",
)


def network(op_count: int) -> AbstractContextManager[Path]:
    """Residual layers of ten ops, one of them its own weight."""
    layers = op_count // (len(LAYER) + 1)
    names = ["x", *(f"x{i}" for i in range(1, layers)), "y"]
    types = {"row": tensor([4, WIDTH]), "column": tensor([WIDTH, 4]), "width": WIDTH}
    ops = [
        op.format(i=i, x=names[i], y=names[i + 1], **types) for i in range(layers) for op in LAYER
    ]
    weights = {f"w{i}": random_floats(i, WIDTH, WIDTH) for i in range(layers)}
    return program([f"{types['row']} x"], ops, weights)


def matrix(rows: int) -> AbstractContextManager[Path]:
    ops = [f"{tensor([1, rows])} y = linear(weight = w, x = x);"]
    return program([f"{tensor([1, 1024])} x"], ops, {"w": random_floats(0, rows, 1024)})


def wide_sum(count: int) -> AbstractContextManager[Path]:
    """A chip takes it in pieces, each of which is cut from the join of those before."""
    row = tensor([count], "fp16")
    ops = [f"{row} a = abs(x = x);", "fp16 y = reduce_sum(x = a);"]
    return program([f"{row} x"], ops)


def prose(size_bytes: int) -> str:
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=2 + i % 7)) for i in range(30_000)]
    return " ".join(rng.choices(words, k=size_bytes // 6))


@contextmanager
def language_model(layers: int, text_bytes: int = 2000) -> Iterator[Path]:
    """A folder that also holds the same text as `data.txt` and as `data.jsonl`."""
    with tempfile.TemporaryDirectory(prefix="anekit-bench-") as name:
        folder = tiny_models.write_tiny_model(name, num_hidden_layers=layers)
        text = prose(text_bytes)
        (folder / "data.txt").write_text(text)
        with (folder / "data.jsonl").open("w") as file:
            for start in range(0, len(text), 200):
                pair = {"prompt": text[start : start + 20], "completion": text[start : start + 200]}
                print(json.dumps(pair), file=file)
        yield folder


def compile_on(device: str, path: Path) -> None:
    Model(path, 1, device)


def check_rules(path: Path) -> None:
    create(lib.anekit_module_check, load_module(path), None)


def legalize(path: Path) -> None:
    legal = ctypes.byref(ctypes.POINTER(abi.anekit_module)())
    check(lib.anekit_module_legalize(load_module(path), b"m4", None, legal, None, diags()))


def differentiate(path: Path) -> None:
    create(lib.anekit_module_gradients, load_module(path), None)


def generate(folder: Path) -> None:
    llm = create(lib.anekit_llm_open, open_device("cpu", 1), os.fsencode(folder), None)
    check(lib.anekit_llm_feed(llm, (ctypes.c_int32 * 16)(), 16, diags()))


def tokenize(folder: Path) -> None:
    text = (folder / "data.txt").read_bytes()
    tokenizer = create(lib.anekit_tokenizer_load, os.fsencode(folder))
    create(lib.anekit_tokenizer_encode, tokenizer, text, len(text), None)


def train(data: str, folder: Path) -> None:
    chosen = options(abi.anekit_train_options, steps=1, seq=32, batch=1)
    paths = os.fsencode(folder), os.fsencode(folder / data)
    trainer = create(lib.anekit_trainer_create, open_device("cpu", 1), *paths, chosen)
    check(lib.anekit_trainer_step(trainer, None, diags()))


# What makes the input, its usual size, and the work on it, which always includes loading it.
Subject = tuple[
    Callable[[int], AbstractContextManager[Path]], int, dict[str, Callable[[Path], None]]
]
SUBJECTS: list[Subject] = [
    (
        network,
        3_000,
        {
            "3,000 ops, compile for cpu": partial(compile_on, "cpu"),
            "3,000 ops, compile for sim": partial(compile_on, "sim:m4"),
            "3,000 ops, check": check_rules,
            "3,000 ops, gradients": differentiate,
        },
    ),
    (wide_sum, 1 << 26, {"2^26 elements, legalize": legalize}),
    (matrix, 4096, {"16 MB of weights, compile": partial(compile_on, "cpu")}),
    (matrix, 16384, {"64 MB of weights, compile": partial(compile_on, "cpu")}),
    (
        language_model,
        24,
        {"24 layers, read a prompt": generate, "24 layers, train": partial(train, "data.txt")},
    ),
    (
        partial(language_model, 1),
        1_000_000,
        {
            "1 MB of text, tokenize": tokenize,
            "1 MB of text, train": partial(train, "data.txt"),
            "1 MB of JSON Lines, train": partial(train, "data.jsonl"),
        },
    ),
]


def compare(name: str, large: Callable[[], None], small: Callable[[], None]) -> Iterator[Row]:
    # In one process the small input would reuse the heap that the large one left behind.
    rounds = [(fresh_cost(large), fresh_cost(small)) for _ in range(timing.settings.rounds)]
    for what, field, show in (
        ("time", "cpu_seconds", seconds),
        ("memory", "peak_bytes", megabytes),
    ):
        many, few = ([getattr(costs[side], field) for costs in rounds] for side in (0, 1))
        ratio = timing.median_ratio(many, few)
        cells = show(median(many)), show(median(few))
        yield Row(f"{name}: {what}", *cells, ratio, LIMIT, is_limit=True)


def rows(threads: int) -> Iterator[Row]:
    for make, size, works in SUBJECTS if threads == 1 else ():
        names = list(filter(timing.wanted, works))
        if not names:
            continue
        with make(10 * size) as large, make(size) as small:
            for name in names:
                yield from compare(name, partial(works[name], large), partial(works[name], small))
