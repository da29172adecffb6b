"""Normalizations against PyTorch."""

import numpy as np
import pytest
import torch
from op_harness import FLOATS, WIDTHS, Case, Input, check, check_refused, normal, random_shape
from torch.nn import functional

EPSILON = 2.0**-7  # exact in fp16, and large enough to show if it is misplaced


def wide(array):
    return None if array is None else torch.from_numpy(np.asarray(array, np.float64))


def affine(rng, shape, dtype):
    """gamma and beta, either of which may be omitted."""
    return [normal(rng, shape, dtype) if rng.random() < 0.7 else None for _ in range(2)]


def centred_case(op, args, expected, axes):
    """Subtracting the mean leaves an error of epsilon * |x|, which the division magnifies."""
    x = args["x"].value.astype(np.float64)
    variance = x.var(axes, keepdims=True) + (args["epsilon"] or 1e-5)
    gain = 1 if args["gamma"] is None else np.abs(args["gamma"]).max()
    scale = gain * np.abs(x).max(axes, keepdims=True) / np.sqrt(variance) + expected.abs().numpy()
    return Case(op, args, expected, scale=scale)


def layer_norm_case(rng, x, axes, epsilon, weight_dtype):
    chosen = tuple(sorted(axis % x.ndim for axis in axes or range(x.ndim)))
    shape, last = [x.shape[axis] for axis in chosen], tuple(range(-len(chosen), 0))
    gamma, beta = affine(rng, shape, weight_dtype)
    moved = wide(x).movedim(chosen, last)
    y = functional.layer_norm(moved, shape, wide(gamma), wide(beta), epsilon or 1e-5)
    args = {"x": Input(x), "axes": axes, "gamma": gamma, "beta": beta}
    args["epsilon"] = epsilon and weight_dtype(epsilon)
    return centred_case("layer_norm", args, y.movedim(last, chosen), chosen)


def layer_norm_cases(dtype, weight_dtype):
    rng = np.random.default_rng(1)
    for width in (*WIDTHS, 768):
        yield layer_norm_case(rng, normal(rng, (2, 3, width), dtype), [-1], None, weight_dtype)
    for axes in (None, [1], [0], [-2, -1], [3, 1], [0, 2], [1, 2], [1, 2, 3]):
        x = normal(rng, random_shape(rng, 4), dtype)
        yield layer_norm_case(rng, x, axes, EPSILON, weight_dtype)
    # A mean far from 0, which defeats a variance taken as E[x^2] - E[x]^2 in fp32.
    yield layer_norm_case(rng, 1000 + normal(rng, (2, 131), dtype), [1], None, weight_dtype)
    yield layer_norm_case(rng, normal(rng, (1, 67, 1, 33), dtype), [1], None, weight_dtype)


def channel_cases(dtype, weight_dtype):
    rng = np.random.default_rng(2)
    for i in range(12):
        rank = 3 + i % 3
        x = normal(rng, (*random_shape(rng, rank - 1), int(rng.choice(WIDTHS[1:9]))), dtype)
        gamma, beta = affine(rng, x.shape[1], weight_dtype)
        epsilon = EPSILON if i % 2 else None
        args = {"x": Input(x), "gamma": gamma, "beta": beta}
        args["epsilon"] = epsilon and weight_dtype(epsilon)
        settings = {"weight": wide(gamma), "bias": wide(beta), "eps": epsilon or 1e-5}
        mean, root = normal(rng, (2, x.shape[1]), weight_dtype)
        variance = root * root + weight_dtype(0.25)
        y = functional.batch_norm(wide(x), wide(mean), wide(variance), **settings)
        yield Case("batch_norm", args | {"mean": mean, "variance": variance}, y)
        y = functional.instance_norm(wide(x), **settings)
        yield centred_case("instance_norm", args, y, tuple(range(2, rank)))

        squares = (wide(x) ** 2).sum((-3, -2, -1), keepdim=True)
        y = wide(x) / (squares + (epsilon or 1e-6)).sqrt()
        yield Case("l2_norm", {"x": Input(x), "epsilon": args["epsilon"]}, y)


def local_response_cases(dtype, weight_dtype):
    rng = np.random.default_rng(3)
    for size in (1, 2, 3, 4, 5, 11):
        x = normal(rng, (2, 7, *random_shape(rng, 1 + size % 2)), dtype, spread=4)
        settings = {"alpha": 0.5, "beta": 1.25, "k": 2.0} if size != 5 else {}
        args = {name: weight_dtype(value) for name, value in settings.items()}
        y = functional.local_response_norm(wide(x), size, **settings)
        yield Case("local_response_norm", {"x": Input(x), "size": size, **args}, y)


def all_cases(*dtypes):
    return [*layer_norm_cases(*dtypes), *channel_cases(*dtypes), *local_response_cases(*dtypes)]


@pytest.mark.parametrize("weight_dtype", FLOATS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_norms(engine, tmp_path, dtype, weight_dtype):
    check(engine, tmp_path, all_cases(dtype, weight_dtype))


def test_unknown_dimensions_in_ios15(engine, tmp_path):
    cases = all_cases(np.float32, np.float32)
    for case in cases:
        case.opset = 15
    check(engine, tmp_path, cases, "flexible")


@pytest.mark.parametrize(
    ("op", "args", "opset", "words"),
    [
        ("layer_norm", {"axes": [3]}, 18, "out of range"),
        ("layer_norm", {"axes": [-1], "gamma": [1.0] * 3}, 18, "[4]"),
        ("layer_norm", {"epsilon": np.float16(1)}, 16, "fp16"),
        ("batch_norm", {"mean": [0.0] * 3, "variance": [1.0] * 2}, 18, "variance"),
        ("instance_norm", {"beta": [0.0] * 4}, 18, "[3]"),
        ("l2_norm", {"x": Input(np.zeros((2, 3)))}, 18, "rank 3"),
        ("local_response_norm", {"size": 0}, 18, "at least 1"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, opset, words):
    x = np.zeros((2, 3, 4), np.float32)
    check_refused(anekit, tmp_path, Case(op, {"x": Input(x)} | args, x, opset=opset), words)
