"""Compressed weights against coremltools' decompression, and quantize against PyTorch."""

from itertools import product

import numpy as np
import pytest
import torch
from coremltools.converters.mil.mil.ops.defs import iOS16, iOS18
from coremltools.optimize._utils import pack_elements_into_bits
from op_harness import (
    FLOATS,
    Case,
    Input,
    Typed,
    check,
    check_refused,
    dtype_name,
    literal,
    normal,
    program_text,
    run_text,
    type_text,
)

RANGES = {"int4": (-8, 8), "uint4": (0, 16), "int8": (-128, 128), "uint8": (0, 256)}
# A shape, and how many blocks cut each of its axes.
GRIDS = [
    ((7,), (1,)),
    ((5, 67), (5, 1)),
    ((17, 64), (17, 2)),
    ((6, 35), (1, 35)),
    ((4, 6, 3, 3), (2, 3, 1, 1)),
    ((4, 3, 10), (2, 1, 5)),
]


def stored(rng, shape, dtype):
    low, high = RANGES[dtype]
    return rng.integers(low, high, shape).astype(np.uint8 if low == 0 else np.int8)


def wide(array):
    return None if array is None else array.astype(np.float64)


def fields(rng, shape, bits):
    return rng.integers(0, 2**bits, shape).astype(np.uint8)


def ios16_cases(dtype):
    rng = np.random.default_rng(1)
    for (shape, _), bits in zip(GRIDS, (1, 2, 4, 6, 8, 6), strict=True):
        size = {"shape": np.array(shape, np.uint32)}
        lut = normal(rng, 2**bits, dtype)
        packed = pack_elements_into_bits(fields(rng, shape, bits).ravel(), bits)
        dense = iOS16.constexpr_lut_to_dense.decompress(lut, packed, shape)
        attributes = {"lut": lut, "indices": packed} | size
        yield Case("constexpr_lut_to_dense", {}, dense, True, opset=16, attributes=attributes)

        mask = fields(rng, shape, 1).ravel()
        values, packed = normal(rng, mask.sum(), dtype), pack_elements_into_bits(mask, 1)
        dense = iOS16.constexpr_sparse_to_dense.decompress(values, packed, shape)
        attributes = {"nonzero_data": values, "mask": packed} | size
        yield Case("constexpr_sparse_to_dense", {}, dense, True, opset=17, attributes=attributes)

    forms = product((0, 1, -1), (True, False), (True, False))
    for i, (axis, has_scales, has_points) in enumerate(forms):
        kind = ("int8", "uint8")[i % 3 % 2]
        data = stored(rng, (5, 6, 19), kind)
        scale = normal(rng, data.shape[axis] if has_scales else (), dtype)
        point = stored(rng, data.shape[axis] if has_points else (), kind)
        dense = iOS16.constexpr_affine_dequantize.decompress(data, point, wide(scale), axis)
        attributes = {"quantized_data": data, "zero_point": point, "scale": scale, "axis": axis}
        yield Case(
            "constexpr_affine_dequantize", {}, dense, opset=16 + i % 3, attributes=attributes
        )


def blockwise_cases(dtype):
    rng = np.random.default_rng(2)
    for i, ((shape, grid), kind) in enumerate(product(GRIDS, RANGES)):
        data, scale = stored(rng, shape, kind), normal(rng, grid, dtype)
        offset = [None, stored(rng, grid, kind), normal(rng, grid, dtype)][i % 3]
        dense = iOS18.constexpr_blockwise_shift_scale.decompress(data, wide(scale), wide(offset))
        args = {"data": Typed(data, kind), "scale": scale}
        args["offset"] = Typed(offset, kind) if i % 3 == 1 else offset
        yield Case("constexpr_blockwise_shift_scale", args, dense)


def palette_cases(dtype):
    rng = np.random.default_rng(3)
    for (shape, grid), bits in zip(GRIDS, (8, 6, 4, 1, 3, 2), strict=True):
        for vector, axis in ((1, None), (2, 0), (3, -1)):
            indices, lut = fields(rng, shape, bits), normal(rng, (*grid, 2**bits, vector), dtype)
            dense = iOS18.constexpr_lut_to_dense.decompress(indices, lut, axis)
            args = {"indices": Typed(indices, f"uint{bits}"), "lut": lut, "vector_axis": axis}
            yield Case("constexpr_lut_to_dense", args, dense, exact=True)

        mask = fields(rng, shape, 1)
        values = normal(rng, mask.sum(), dtype)
        args = {"nonzero_data": values, "mask": Typed(mask, "uint1")}
        dense = iOS18.constexpr_sparse_to_dense.decompress(values, mask)
        yield Case("constexpr_sparse_to_dense", args, dense, exact=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_decompression(engine, tmp_path, dtype):
    check(engine, tmp_path, [*ios16_cases(dtype), *blockwise_cases(dtype), *palette_cases(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_compressed_weights_feed_products(engine, tmp_path, dtype):
    """`cpu` may keep these packed, and need not round the weights to their declared dtype."""
    rng = np.random.default_rng(4)
    cases = []
    for weight in [*ios16_cases(dtype), *blockwise_cases(dtype), *palette_cases(dtype)]:
        dense = wide(weight.expected)
        if dense.ndim not in (2, 4):
            continue
        op = "linear" if dense.ndim == 2 else "conv"
        judge = torch.nn.functional.linear if op == "linear" else torch.nn.functional.conv2d
        for rows in (1, 9):
            x = normal(rng, (rows, dense.shape[1], *[11] * (dense.ndim - 2)), dtype)
            operands = torch.from_numpy(wide(x)), torch.from_numpy(dense)
            scale = judge(*(operand.abs() for operand in operands))
            slack = 8 + (0 if weight.exact else np.finfo(dtype).eps / np.finfo(np.float32).eps / 2)
            args = {"x": Input(x), "weight": weight}
            cases.append(Case(op, args, judge(*operands), False, slack, scale, weight.opset))
    check(engine, tmp_path, cases)


def test_cast_and_quantized_tables(engine, tmp_path):
    rng = np.random.default_rng(5)
    halves = normal(rng, (3, 19), np.float16)
    args, widened = {"source_val": halves, "output_dtype": "fp32"}, halves.astype(np.float32)
    cases = [Case("constexpr_cast", {}, widened, True, opset=16, attributes=args)]
    cases.append(Case("constexpr_cast", args, widened, True))

    table, scale = stored(rng, (2, 1, 16, 1), "int8"), np.full((2, 1, 1, 1), 0.25, np.float32)
    lut = Case("constexpr_blockwise_shift_scale", {"data": table, "scale": scale}, table * scale)
    indices = fields(rng, (4, 9), 4)
    for entries, values in ((lut, lut.expected), (table, table)):
        dense = iOS18.constexpr_lut_to_dense.decompress(indices, values, None)
        args = {"indices": Typed(indices, "uint4"), "lut": entries}
        cases.append(Case("constexpr_lut_to_dense", args, dense, exact=True))
    check(engine, tmp_path, cases)


def sparse_forms(dtype):
    """The op, its arguments, and its two results."""
    rng = np.random.default_rng(6)
    for (shape, grid), (vector, axis) in zip(GRIDS, [(1, None), (2, 0), (3, -1)] * 2, strict=True):
        mask = fields(rng, shape, 1)
        indices, lut = fields(rng, mask.sum(), 3), normal(rng, (*grid, 8, vector), dtype)
        args = {"indices_mask": Typed(mask, "uint1"), "lut": lut, "vector_axis": axis}
        args["indices_nonzero_data"] = Typed(indices, "uint3")
        op = iOS18.constexpr_lut_to_sparse
        yield op.__name__, args, op.decompress(mask, indices, lut, axis)

        # Powers of two keep the products exact.
        data, offset = stored(rng, mask.sum(), "int4"), stored(rng, grid, "int4")
        scale = (2.0 ** rng.integers(-4, 4, grid)).astype(dtype)
        args = {"data_mask": Typed(mask, "uint1"), "nonzero_data": Typed(data, "int4")}
        args |= {"scale": scale, "offset": Typed(offset, "int4")}
        op = iOS18.constexpr_sparse_blockwise_shift_scale
        yield op.__name__, args, op.decompress(mask, data, scale, offset)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sparse_forms_with_two_results(engine, tmp_path, dtype):
    statements, expected, name = [], {}, dtype_name(dtype)
    for i, (op, args, (mask, values)) in enumerate(sparse_forms(dtype)):
        given = ", ".join(f"{k} = {literal(v)}" for k, v in args.items() if v is not None)
        statements += [
            f"{type_text('uint1', mask.shape)} m{i}, {type_text(name, values.shape)} v{i}"
            f" = {op}({given});",
            f"{type_text(name, mask.shape)} w{i}"
            f" = constexpr_sparse_to_dense(mask = m{i}, nonzero_data = v{i});",
        ]
        expected[f"w{i}"] = iOS18.constexpr_sparse_to_dense.decompress(values, mask)
    _, output = run_text(engine, tmp_path, program_text([], statements, expected), {})
    for result, dense in expected.items():
        np.testing.assert_array_equal(output(result), dense, result, strict=True)


def quantize_cases(dtype):
    rng = np.random.default_rng(7)
    for kind, axis, has_point in product(("int8", "uint8"), (None, 0, 1, -1), (False, True)):
        shape = (3, 5, 35)
        size = () if axis is None else shape[axis]
        # Quarters of a step, so that ties occur, over a range that saturates.
        scale = np.asarray(2.0 ** rng.integers(-3, 2, size), dtype)
        x = (rng.integers(-700, 700, shape) / 8).astype(dtype)
        point = stored(rng, size, kind) if has_point else None
        channel = (axis or 0) % 3
        scales, points = (
            torch.from_numpy(np.broadcast_to(value, shape[channel]).astype(to))
            for value, to in ((scale, np.float32), (0 if point is None else point, np.int32))
        )
        low, high = RANGES[kind]
        restored = torch.fake_quantize_per_channel_affine(
            torch.from_numpy(x).float(), scales, points, channel, low, high - 1
        )
        levels = (restored.movedim(channel, -1) / scales + points).movedim(-1, channel)
        levels = levels.numpy().astype(kind)
        args = {"scale": scale, "zero_point": point, "axis": axis}
        yield Case("quantize", args | {"input": Input(x), "output_dtype": kind}, levels, True)
        yield Case("dequantize", args | {"input": Input(levels)}, restored.double(), True)


@pytest.mark.parametrize(("dtype", "form"), [(np.float32, "flexible"), (np.float16, "inputs")])
def test_quantize_and_dequantize(engine, tmp_path, dtype, form):
    check(engine, tmp_path, quantize_cases(dtype), form)


BYTES = np.zeros((2, 4), np.uint8)
ONES = Typed(BYTES + 1, "uint1")
SHAPE = np.array([2, 4], np.uint32)
FLAT = {"indices": BYTES[0, :2], "lut": [0.0] * 4, "shape": SHAPE}
TO_INT8 = {"input": Input(np.zeros((2, 4))), "scale": 1.0, "output_dtype": "int8"}


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        ("constexpr_lut_to_dense", FLAT | {"lut": [0.0] * 8}, "2, 4, 16, 64 or 256"),
        ("constexpr_lut_to_dense", FLAT | {"indices": BYTES[0, :1]}, "[2]"),
        ("constexpr_lut_to_dense", FLAT | {"shape": np.full(3, 2**31, np.uint32)}, "2147483648"),
        ("constexpr_lut_to_dense", {"indices": ONES, "lut": np.zeros((1, 1, 4, 1))}, "[2, 1 or"),
        ("constexpr_lut_to_dense", {"indices": ONES, "lut": np.zeros((1, 3, 2, 1))}, "divide"),
        ("constexpr_lut_to_dense", {"indices": ONES, "lut": np.zeros((1, 1, 2, 2))}, "vector_axis"),
        ("constexpr_sparse_to_dense", {"mask": ONES, "nonzero_data": [1.0]}, "8 bits set"),
        ("constexpr_blockwise_shift_scale", {"data": BYTES, "scale": np.ones((1, 3))}, "divide"),
        ("constexpr_blockwise_shift_scale", {"data": BYTES, "scale": [1.0]}, "rank 2"),
        ("dequantize", {"input": Input(BYTES), "scale": [1.0] * 2}, "axis"),
        ("dequantize", {"input": Input(BYTES), "scale": [1.0] * 2, "axis": 1}, "[4]"),
        ("quantize", TO_INT8 | {"output_dtype": "int32"}, "uint8"),
        ("quantize", TO_INT8 | {"zero_point": np.uint8(1)}, "must be int8"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, words):
    case = Case(op, args, np.zeros((2, 4)))
    if "shape" in args:
        case = Case(op, {}, case.expected, opset=16, attributes=args)
    check_refused(anekit, tmp_path, case, words)
