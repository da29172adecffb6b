"""Loading and compiling 30,000 ops, with the same for 3,000 as the peer"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median

from harness import timing
from harness.fresh import fresh_cost
from harness.library import Model
from harness.programs import program, random_floats, tensor
from harness.table import Row, megabytes, seconds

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


def load_and_compile(path: Path, threads: int) -> None:
    with Model(path, threads):
        pass


def rows(threads: int) -> Iterator[Row]:
    names = ("time to load and compile", "memory to load and compile")
    if not any(map(timing.wanted, names)):
        return
    # In one process the small program would reuse the heap that the large one left behind.
    with network(30_000) as large, network(3_000) as small:
        rounds = [
            [fresh_cost(partial(load_and_compile, path, threads)) for path in (large, small)]
            for _ in range(timing.settings.rounds)
        ]
    for field, (name, show) in enumerate(zip(names, (seconds, megabytes), strict=True)):
        many, few = ([costs[side][field] for costs in rounds] for side in (0, 1))
        ratio = timing.median_ratio(many, few)
        if timing.wanted(name):
            yield Row(name, show(median(many)), show(median(few)), ratio, LIMIT, is_limit=True)
