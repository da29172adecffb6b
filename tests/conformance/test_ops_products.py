"""matmul, linear, einsum and attention against NumPy and PyTorch."""

from itertools import product

import numpy as np
import pytest
import torch
from op_harness import FLOATS, Case, Input, check, check_refused, normal

# (m, k, n): vectors on either side, and sizes around the tiles of each instruction set.
SIZES = [
    (1, 1, 1),
    (1, 131, 67),
    (67, 131, 1),
    (2, 64, 48),
    (3, 7, 5),
    (6, 16, 16),
    (7, 1, 33),
    (13, 33, 17),
    (15, 67, 97),
    (49, 40, 65),
    (17, 530, 9),
]


def bilinear_case(op, args, judge, *operands, dtype=None, opset=18):
    """A sum's rounding error goes with the sum of its terms' magnitudes."""
    wide = [operand.astype(np.float64) for operand in operands]
    expected = np.asarray(judge(*wide))
    scale = judge(*map(np.abs, wide))
    return Case(op, args, expected.astype(dtype or np.float64), scale=scale, opset=opset)


def matmul_case(x, y, flips=(False, False), live=(True, True), **options):
    args = {}
    for name, value, flip, is_live in zip("xy", (x, y), flips, live, strict=True):
        stored = np.ascontiguousarray(value.swapaxes(-1, -2)) if flip else value
        args |= {name: Input(stored) if is_live else stored, f"transpose_{name}": flip or None}
    return bilinear_case("matmul", args, np.matmul, x, y, **options)


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_sizes(engine, tmp_path, dtype):
    rng = np.random.default_rng(1)
    cases = [
        matmul_case(normal(rng, (m, k), dtype), normal(rng, (k, n), dtype), flips, live)
        for m, k, n in SIZES
        for flips in product((False, True), repeat=2)
        for live in ((True, True), (not flips[0], flips[0]))
    ]
    check(engine, tmp_path, cases)


def broadcast_cases(dtype):
    rng = np.random.default_rng(2)
    batches = [((3,), (3,)), ((2, 3), ()), ((), (2, 3)), ((2, 1), (3,)), ((1, 2, 1), (2, 1, 3))]
    for (left, right), flips in product(batches, product((False, True), repeat=2)):
        m, k, n = rng.integers(1, 20, 3)
        x, y = normal(rng, (*left, m, k), dtype), normal(rng, (*right, k, n), dtype)
        yield matmul_case(x, y, flips, (True, rng.random() < 0.5))
    for left, right in [((9,), (9, 5)), ((9,), (2, 9, 5)), ((2, 4, 9), (9,)), ((9,), (9,))]:
        yield matmul_case(normal(rng, left, dtype), normal(rng, right, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_matmul_broadcasts(engine, tmp_path, dtype):
    check(engine, tmp_path, broadcast_cases(dtype))


def linear_case(x, weight, bias, **options):
    args = {"x": Input(x), "weight": weight, "bias": bias}
    shift = np.zeros(1) if bias is None else bias
    return bilinear_case("linear", args, lambda x, w, b: x @ w.T + b, x, weight, shift, **options)


def linear_cases(dtype):
    rng = np.random.default_rng(3)
    for i, (m, k, n) in enumerate([*SIZES, *SIZES[:5]]):
        shape = [(m, k), (2, m, k), (k,), (1, m, 2, k)][i % 4]
        bias = normal(rng, n, dtype) if i % 3 else None
        yield linear_case(normal(rng, shape, dtype), normal(rng, (n, k), dtype), bias)


@pytest.mark.parametrize("dtype", FLOATS)
def test_linear(engine, tmp_path, dtype):
    check(engine, tmp_path, linear_cases(dtype))


def test_integers_and_mixed_dtypes(engine, tmp_path):
    rng = np.random.default_rng(4)
    # Products beyond 2^24, which a detour through fp32 would round.
    x, y = 101 * normal(rng, (5, 19), np.int32), 103 * normal(rng, (19, 17), np.int32)
    cases = [matmul_case(x, y, dtype=np.int32), linear_case(x, y.T, y[0], dtype=np.int32)]
    for dtype, other in (FLOATS, FLOATS[::-1]):
        live, fixed = normal(rng, (19, 19), dtype), normal(rng, (19, 19), other)
        cases.append(linear_case(live, fixed, fixed[0], opset=17))
        cases.append(matmul_case(live, fixed, live=(True, False), opset=17))
        cases.append(matmul_case(fixed, live, live=(False, True), dtype=dtype, opset=17))
    check(engine, tmp_path, cases)


def einsum_cases(dtype):
    rng = np.random.default_rng(5)
    for equation, left, right in [
        ("nchw,nwhu->nchu", (2, 7, 3, 17), (2, 17, 3, 33)),
        ("bkhc,bchq->bkhq", (1, 19, 1, 16), (1, 16, 1, 19)),
        ("nchw,nwhu->nchu", (1, 5, 3, 4), (2, 4, 1, 9)),
        ("nchw,nwhu->nchu", (2, 5, 1, 4), (1, 4, 3, 1)),
        ("chw,whr->chr", (6, 4, 15), (15, 4, 18)),
        ("abc,cbd->abd", (6, 1, 3), (3, 4, 2)),
    ]:
        x, y = normal(rng, left, dtype), normal(rng, right, dtype)
        args = {"values": (Input(x), Input(y)), "equation": equation}
        yield bilinear_case("einsum", args, lambda x, y, e=equation: np.einsum(e, x, y), x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_einsum(engine, tmp_path, dtype):
    check(engine, tmp_path, einsum_cases(dtype))


def attention_cases(dtype):
    rng = np.random.default_rng(6)
    for batch, queries, keys, depth, width in [
        ((1,), 1, 1, 1, 1),
        ((1, 3), 1, 67, 16, 16),
        ((2, 2), 17, 17, 8, 5),
        ((1, 2), 35, 131, 64, 33),
        ((2, 1, 2), 7, 16, 3, 17),
    ]:
        shapes = {"query": (queries, depth), "key": (keys, depth), "value": (keys, width)}
        arrays = {name: normal(rng, batch + shape, dtype) for name, shape in shapes.items()}
        causal = np.tri(queries, keys, keys - queries, dtype=bool)
        padding = normal(rng, (batch[0], *[1] * len(batch), keys), np.bool_) | (np.arange(keys) < 1)
        added = normal(rng, (*batch, queries, keys), dtype)
        for mask in (None, causal, padding, added, np.where(causal, 0, -np.inf).astype(dtype)):
            wide = {name: torch.from_numpy(array).double() for name, array in arrays.items()}
            args = {name: Input(array) for name, array in arrays.items()}
            if mask is not None:
                args["attn_mask"] = mask if mask is causal else Input(mask)
                wide["attn_mask"] = torch.from_numpy(mask).to(bool if mask.dtype == bool else float)
            expected = torch.nn.functional.scaled_dot_product_attention(**wide)
            # A score's error, a few epsilons times sqrt(depth), is its weight's relative error.
            size = np.abs(arrays["value"]).max() * np.sqrt(depth)
            yield Case("scaled_dot_product_attention", args, expected, scale=size)


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention(engine, tmp_path, dtype):
    check(engine, tmp_path, attention_cases(dtype))


def test_unknown_dimensions(engine, tmp_path):
    makers = (broadcast_cases, linear_cases, einsum_cases, attention_cases)
    check(engine, tmp_path, [case for make in makers for case in make(np.float32)], "flexible")


def zeros(*shape, dtype=np.float32):
    return Input(np.zeros(shape, dtype))


ATTENTION = {"query": zeros(2, 3, 4), "key": zeros(2, 5, 4), "value": zeros(2, 5, 6)}


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        ("matmul", {"x": zeros(2, 3), "y": zeros(4, 2)}, "cannot multiply [2, 3] by [4, 2]"),
        ("matmul", {"x": zeros(3), "y": zeros(3, 2), "transpose_x": True}, "rank 2"),
        ("matmul", {"x": zeros(2, 1, 3), "y": zeros(3, 3, 2)}, "broadcast"),
        ("matmul", {"x": zeros(2, 3), "y": zeros(3, 2, dtype=np.float16)}, "only a constant"),
        ("linear", {"x": zeros(2, 3), "weight": np.zeros((2, 4))}, "cannot multiply"),
        ("linear", {"x": zeros(2, 3), "weight": zeros(2, 3)}, "constant"),
        ("linear", {"x": zeros(2, 3), "weight": np.zeros((2, 3)), "bias": [0.0]}, "bias"),
        ("einsum", {"values": (zeros(2, 2),) * 2, "equation": "ij,jk->ik"}, "nchw,nwhu->nchu"),
        ("einsum", {"values": (zeros(2, 2),) * 2, "equation": "abc,cbd->abd"}, "rank 3"),
        ("einsum", {"values": (zeros(2, 2, 2),), "equation": "abc,cbd->abd"}, "must hold 2"),
        ("scaled_dot_product_attention", ATTENTION | {"key": zeros(2, 5, 3)}, "[2, 5, 4]"),
        ("scaled_dot_product_attention", ATTENTION | {"value": zeros(1, 5, 6)}, "[2, 5, 6]"),
        ("scaled_dot_product_attention", ATTENTION | {"attn_mask": zeros(3, 4)}, "[2, 3, 5]"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, words):
    check_refused(anekit, tmp_path, Case(op, args, np.zeros((2, 2))), words)
