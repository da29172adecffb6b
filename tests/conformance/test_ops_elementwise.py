"""Elementwise ops, activations and reductions against PyTorch and NumPy."""

import math
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from op_harness import FLOATS, WIDTHS, Case, Input, family_tests, normal, random_shape

INT32 = np.iinfo(np.int32)
EXTREME_INTS = np.int32([INT32.min, INT32.min + 1, -46341, -7, -1, 0, 1, 2, 7, 46341, INT32.max])
SPECIAL_VALUES = [
    -np.inf,
    -6e4,
    -100,
    -20,
    -1,
    -1e-3,
    -0.0,
    0,
    1e-3,
    1,
    20,
    100,
    6e4,
    np.inf,
    np.nan,
]
INTEGER_DTYPES = (np.int32, np.int16, np.uint16, np.int8, np.uint8)

# The op, its judge, and the interval that x is drawn from.
UNARY = [
    ("abs", torch.abs, -9, 9),
    ("acos", torch.acos, -1, 1),
    ("asin", torch.asin, -1, 1),
    ("atan", torch.atan, -9, 9),
    ("atanh", torch.atanh, -0.99, 0.99),
    ("ceil", torch.ceil, -9, 9),
    ("cos", torch.cos, -9, 9),
    ("cosh", torch.cosh, -9, 9),
    ("erf", torch.erf, -4, 4),
    ("exp", torch.exp, -9, 9),
    ("exp2", torch.exp2, -9, 9),
    ("floor", torch.floor, -9, 9),
    ("inverse", lambda x: 1 / (x + 1e-4), 0.5, 9),
    ("log", torch.log, 0.01, 99),
    ("round", torch.round, -9, 9),
    ("rsqrt", torch.rsqrt, 0.01, 99),
    ("sign", torch.sign, -9, 9),
    ("sin", torch.sin, -9, 9),
    ("sinh", torch.sinh, -9, 9),
    ("sqrt", torch.sqrt, 0, 99),
    ("square", torch.square, -9, 9),
    ("tan", torch.tan, -1.5, 1.5),
    ("tanh", torch.tanh, -9, 9),
    ("gelu", F.gelu, -9, 9),
    ("relu", F.relu, -9, 9),
    ("relu6", F.relu6, -9, 9),
    ("sigmoid", torch.sigmoid, -20, 20),
    ("silu", F.silu, -20, 20),
    ("softplus", lambda x: F.softplus(x, threshold=99), -20, 20),
    ("softsign", F.softsign, -9, 9),
]

# The op, its parameters and its judge. The values are exact in fp16.
WITH_PARAMETERS = [
    ("clip", {"alpha": -1.5, "beta": 2.25}, lambda x: x.clamp(-1.5, 2.25)),
    ("clip", {"alpha": -math.inf, "beta": 0.5}, lambda x: x.clamp(max=0.5)),
    ("inverse", {"epsilon": 16.0}, lambda x: 1 / (x + 16)),
    ("log", {"epsilon": 16.0}, lambda x: torch.log(x + 16)),
    ("rsqrt", {"epsilon": 16.0}, lambda x: torch.rsqrt(x + 16)),
    ("threshold", {"alpha": 0.75}, lambda x: x.clamp(min=0.75)),
    ("clamped_relu", {"alpha": 0.25, "beta": 2.0}, lambda x: F.leaky_relu(x, 0.25).clamp(max=2)),
    ("clamped_relu", {"alpha": -2.0, "beta": 1.0}, lambda x: F.leaky_relu(x, -2).clamp(max=1)),
    ("elu", {"alpha": 1.5}, lambda x: F.elu(x, 1.5)),
    ("gelu", {"mode": "EXACT"}, F.gelu),
    ("gelu", {"mode": "TANH_APPROXIMATION"}, lambda x: F.gelu(x, approximate="tanh")),
    ("gelu", {"mode": "SIGMOID_APPROXIMATION"}, lambda x: x * torch.sigmoid(1.702 * x)),
    ("leaky_relu", {"alpha": 0.125}, lambda x: F.leaky_relu(x, 0.125)),
    ("leaky_relu", {"alpha": 3.0}, lambda x: F.leaky_relu(x, 3)),
    ("linear_activation", {"alpha": -1.5, "beta": 0.25}, lambda x: -1.5 * x + 0.25),
    ("scaled_tanh", {"alpha": 1.75, "beta": 0.625}, lambda x: 1.75 * torch.tanh(0.625 * x)),
    ("sigmoid_hard", {"alpha": 0.25, "beta": 0.5}, lambda x: (0.25 * x + 0.5).clamp(0, 1)),
    ("thresholded_relu", {"alpha": 1.0}, lambda x: x * (x >= 1)),
]

ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mod": np.mod,
    "floor_div": np.floor_divide,
}
COMPARISONS = ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal")

REDUCTIONS = {
    "reduce_l1_norm": lambda x, **how: np.abs(x).sum(dtype=x.dtype, **how),
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reduce_prod": lambda x, **how: x.prod(dtype=x.dtype, **how),
    "reduce_sum": lambda x, **how: x.sum(dtype=x.dtype, **how),
    "reduce_sum_square": lambda x, **how: (x * x).sum(dtype=x.dtype, **how),
}
FLOAT_REDUCTIONS = {
    "reduce_l2_norm": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "reduce_log_sum": lambda x, **how: np.log(x.sum(**how)),
    "reduce_log_sum_exp": np.logaddexp.reduce,
    "reduce_mean": np.mean,
}


def precise(x):
    return torch.from_numpy(np.asarray(x, np.float64))


def widened(x):
    return x.astype(np.float64) if x.dtype in FLOATS else x


def pointwise(op, x, judge, **parameters):
    """Fast kernels promise a small absolute error below 1, and a small relative one above it."""
    expected = judge(precise(x))
    scale = expected.abs().nan_to_num(0, 0).clamp(min=1)
    return Case(op, {"x": Input(x), **parameters}, expected, scale=scale)


def unary_cases(rng):
    for dtype in FLOATS:
        for op, judge, low, high in UNARY:
            for shape in (random_shape(rng, rng.integers(4)), (2, 131)):
                yield pointwise(op, np.asarray(rng.uniform(low, high, shape), dtype), judge)
        for op, parameters, judge in WITH_PARAMETERS:
            x = np.append(normal(rng, rng.choice(WIDTHS) + 32, dtype, 3), dtype(1))
            yield pointwise(op, x, judge, **parameters)
        for rank in (3, 4, 5):
            x = normal(rng, random_shape(rng, rank), dtype)
            alpha, beta = normal(rng, (2, x.shape[1]), dtype)
            a, b = (precise(p).reshape(-1, *[1] * (rank - 2)) for p in (alpha, beta))
            yield Case("prelu", {"x": Input(x), "alpha": alpha}, F.prelu(precise(x), a.flatten()))
            arguments = {"x": Input(x), "alpha": alpha, "beta": beta}
            yield Case("softplus_parametric", arguments, a * F.softplus(b * precise(x)))
    # From ios17 on, a parameter need not have the dtype of x.
    x = normal(rng, 33, np.float16)
    yield pointwise("elu", x, lambda x: F.elu(x, 0.5), alpha=np.float32(0.5))


def special_value_cases(_):
    judges = {op: judge for op, judge, *_ in UNARY}
    for dtype in FLOATS:
        x = np.array(SPECIAL_VALUES, dtype)
        for op in ("abs", "ceil", "erf", "exp", "floor", "sigmoid", "softplus", "sqrt", "tanh"):
            yield pointwise(op, x, judges[op])
        for op in ("gelu", "silu", "relu", "relu6"):
            yield pointwise(op, x[np.isfinite(x)], judges[op])
        yield pointwise("log", x, torch.log, epsilon=0.0)
        yield pointwise("rsqrt", x[x != 0], torch.rsqrt, epsilon=0.0)
        yield pointwise("round", np.arange(-4, 4, 0.5, dtype), torch.round)
        for op in COMPARISONS:
            arguments = {"x": Input(x[:, None]), "y": Input(x)}
            yield Case(op, arguments, getattr(np, op)(x[:, None], x))
        masked = np.array([[0, -np.inf, 1], [6e4, -6e4, 6e4], [-6e4, -6e4, -np.inf]], dtype)
        yield Case("softmax", {"x": Input(masked)}, precise(masked).softmax(-1))
        expected = precise(masked).logsumexp(1)
        arguments = {"x": Input(masked), "axes": [1]}
        yield Case("reduce_log_sum_exp", arguments, expected, scale=expected.abs())


def cast_cases(rng):
    dtypes = (*FLOATS, *INTEGER_DTYPES, np.bool_)
    for source, target in product(dtypes, dtypes):
        x = normal(rng, random_shape(rng, 2), source, 20)
        if source in FLOATS and np.dtype(target).kind == "u":
            x = np.abs(x)  # C and NumPy leave the rest undefined
        name = np.dtype(target).name.replace("float", "fp")
        yield Case("cast", {"x": Input(x), "dtype": name}, x.astype(target), exact=True)
    for target in (*INTEGER_DTYPES, np.float32):
        name = np.dtype(target).name.replace("float", "fp")
        arguments = {"x": Input(EXTREME_INTS), "dtype": name}
        yield Case("cast", arguments, EXTREME_INTS.astype(target), exact=True)


def integer_cases(_):
    x, y = EXTREME_INTS[:, None], EXTREME_INTS
    operands = {"x": Input(x), "y": Input(y)}
    with np.errstate(all="ignore"):
        for op, judge in ARITHMETIC.items():
            yield Case(op, operands, judge(x, y))
        quotients = np.where(y == 0, 0, np.trunc(x / y)).astype(np.int64)
    yield Case("real_div", operands, quotients)
    for op in COMPARISONS:
        yield Case(op, operands, getattr(np, op)(x, y))
    yield Case("pow", operands, torch.pow(torch.from_numpy(x), torch.from_numpy(y)))
    for op in ("abs", "sign", "square"):
        yield Case(op, {"x": Input(y)}, getattr(np, op)(y))
    yield Case("exp2", {"x": Input(np.arange(31))}, 2 ** np.arange(31))
    yield Case("threshold", {"x": Input(y), "alpha": 2}, np.maximum(y, 2))
    yield Case("select", {"cond": Input(x > 0), "a": Input(x), "b": y}, np.where(x > 0, x, y))
    rows = np.stack([y[y != 0], y[y != 0] | 1, np.abs(y[y != 0] // 2)])
    for op, judge in REDUCTIONS.items():
        yield Case(op, {"x": Input(rows), "axes": [1]}, judge(rows, axis=1))
    yield Case("cumsum", {"x": Input(rows), "axis": 1}, rows.cumsum(1, np.int32))


def broadcast_operands(rng, dtype, count):
    """Each lacks some leading axes of one shape and has 1 on some others."""
    shape = random_shape(rng, rng.integers(6))
    for _ in range(count):
        own = [1 if rng.random() < 0.25 else size for size in shape]
        yield normal(rng, own[rng.integers(len(own) + 1) :] if rng.random() < 0.3 else own, dtype)


def binary_cases(rng):
    for dtype, turn in product((*FLOATS, np.int32), range(4)):

        def case(op, judge, x, y, turn=turn):
            arguments = {"x": x if turn == 0 else Input(x), "y": y if turn == 1 else Input(y)}
            return Case(op, arguments, judge(widened(x), widened(y)))

        for op, judge in ARITHMETIC.items():
            x, y = broadcast_operands(rng, dtype, 2)
            yield case(op, judge, x, np.where(np.abs(y) < 0.1, dtype(3), y))
        for op in COMPARISONS:
            yield case(op, getattr(np, op), *map(np.round, broadcast_operands(rng, dtype, 2)))
        cond, a, b = broadcast_operands(rng, dtype, 3)
        arguments = {"cond": Input(cond > 0), "a": a if turn == 0 else Input(a), "b": Input(b)}
        yield Case("select", arguments, np.where(cond > 0, a, b), exact=True)
        if dtype in FLOATS:
            x, y = broadcast_operands(rng, dtype, 2)
            yield case("real_div", np.divide, x, np.abs(y) + dtype(0.25))
            yield case("pow", np.power, np.abs(x) + dtype(0.25), y)
    for dtype, power in product(FLOATS, (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 1.5)):
        x = normal(rng, 67, dtype, 3)
        yield pointwise("pow", x, lambda x, power=power: x**power, y=power)
    for op in ("logical_and", "logical_or", "logical_xor") * 2:
        x, y = broadcast_operands(rng, np.bool_, 2)
        yield Case(op, {"x": Input(x), "y": Input(y)}, getattr(np, op)(x, y))
        yield Case("logical_not", {"x": Input(x)}, ~x)


def reduction_case(rng, op, judge, dtype):
    x = normal(rng, random_shape(rng, rng.integers(1, 6)), dtype)
    if op in ("reduce_log_sum", "reduce_prod") and dtype in FLOATS:
        x = np.exp(x / 16)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)] - x.ndim * rng.integers(2)
    axes, keep = (None if rng.random() < 0.15 else axes), bool(rng.integers(2))
    how = {"axis": tuple(range(x.ndim) if axes is None else axes), "keepdims": keep}
    expected = judge(widened(x), **how)
    # The rounding errors of n steps in fp32 add up as a random walk does.
    scale = np.maximum(np.abs(judge(np.abs(widened(x)), **how)), 1.0)
    slack = 4 + math.sqrt(x.size / expected.size)
    arguments = {"x": Input(x), "axes": axes, "keep_dims": keep or None}
    return Case(op, arguments, expected, scale=scale, slack=slack)


def reduction_cases(rng):
    for dtype, _ in product((*FLOATS, np.int32), range(6)):
        for op, judge in (REDUCTIONS | (FLOAT_REDUCTIONS if dtype in FLOATS else {})).items():
            yield reduction_case(rng, op, judge, dtype)
        x = normal(rng, random_shape(rng, rng.integers(1, 5)), dtype, 3)
        axis, keep = int(rng.integers(-x.ndim, x.ndim)), bool(rng.integers(2))
        for op, index in (("argmax", "uint16"), ("argmin", "int32")):
            expected = getattr(np, op)(x.round(), axis, keepdims=keep).astype(index)
            arguments = {"x": Input(x.round()), "axis": axis, "keep_dims": keep}
            yield Case(f"reduce_{op}", arguments | {"output_dtype": index}, expected)
        yield Case("reduce_argmax", {"x": Input(x)}, x.argmax(-1), opset=15)
        if dtype in FLOATS:
            yield Case("softmax", {"x": Input(x), "axis": axis}, precise(x).softmax(axis))
            yield Case("softmax", {"x": Input(x)}, precise(x).softmax(-1))
        for exclusive, reverse in product((False, True), repeat=2):
            flipped = np.flip(widened(x), axis if reverse else ())
            total = np.flip(flipped.cumsum(axis) - flipped * exclusive, axis if reverse else ())
            arguments = {"x": Input(x), "axis": axis, "exclusive": exclusive, "reverse": reverse}
            yield Case("cumsum", arguments, total)
    empty = np.zeros((3, 0), np.float32)
    for op in ("reduce_sum", "reduce_prod"):
        yield Case(op, {"x": Input(empty), "axes": [1]}, REDUCTIONS[op](empty, axis=1))


test_kernels, test_forms = family_tests(
    unary_cases, special_value_cases, cast_cases, integer_cases, binary_cases, reduction_cases
)
