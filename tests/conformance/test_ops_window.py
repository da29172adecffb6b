"""Convolutions and pools against PyTorch."""

import numpy as np
import pytest
import torch
from op_harness import FLOATS, Case, Input, check, check_refused, normal
from torch.nn import functional

PAD_TYPES = ("valid", "custom", "same", "same_lower")


def wide(array):
    return torch.from_numpy(np.asarray(array, np.float64))


def padding_of(pad_type, pad, sizes, kernel, strides, dilations):
    """(before, after) for each axis. The two `same` forms are ONNX's SAME_UPPER and SAME_LOWER."""
    pairs = []
    for i, size in enumerate(sizes):
        span = (kernel[i] - 1) * dilations[i] + 1
        total = max(0, (-(-size // strides[i]) - 1) * strides[i] + span - size)
        less, more = total // 2, total - total // 2
        forms = {"valid": (0, 0), "same": (less, more), "same_lower": (more, less)}
        pairs.append(forms.get(pad_type) or (pad[2 * i], pad[2 * i + 1]))
    return pairs


def padded(x, pairs, value=0.0):
    return functional.pad(x, [int(side) for pair in pairs[::-1] for side in pair], value=value)


def product_case(op, args, judge, x, weight, bias, opset):
    """A sum's rounding error goes with the sum of its terms' magnitudes."""
    operands = [None if item is None else wide(item) for item in (x, weight, bias)]
    scale = judge(*(None if item is None else item.abs() for item in operands))
    return Case(op, args, judge(*operands), scale=scale, opset=opset)


def conv_case(rng, dtype, shape, outputs, kernel, live=False, opset=18, weight_dtype=None, **given):
    rank, groups = len(kernel), given.get("groups", 1)
    x = normal(rng, shape, dtype)
    weight = normal(rng, (outputs, shape[1] // groups, *kernel), weight_dtype or dtype)
    bias = normal(rng, outputs, weight.dtype) if rng.random() < 0.7 else None
    strides, dilations = given.get("strides", [1] * rank), given.get("dilations", [1] * rank)
    pad_type = given.get("pad_type", "valid")
    pairs = padding_of(pad_type, given.get("pad"), shape[2:], kernel, strides, dilations)

    def judge(x, weight, bias):
        convolve = getattr(functional, f"conv{rank}d")
        return convolve(padded(x, pairs), weight, bias, strides, 0, dilations, groups)

    args = {"x": Input(x), "weight": Input(weight) if live else weight, "bias": bias, **given}
    if live and bias is not None and opset >= 17:
        args["bias"] = Input(bias)
    return product_case("conv", args, judge, x, weight, bias, opset)


def random_window(rng, rank):
    kernel, strides, dilations = (rng.integers(1, top, rank).tolist() for top in (5, 4, 3))
    extra = rng.integers(1, (40, 12, 5)[rank - 1], rank).tolist()
    sizes = [(k - 1) * d + e for k, d, e in zip(kernel, dilations, extra, strict=True)]
    return sizes, kernel, strides, dilations


def random_convs(dtype, count):
    rng = np.random.default_rng(1)
    for i in range(count):
        rank, groups = i % 3 + 1, int(rng.choice([1, 1, 2, 3]))
        sizes, kernel, strides, dilations = random_window(rng, rank)
        shape = (int(rng.integers(1, 3)), groups * int(rng.integers(1, 6)), *sizes)
        settings = {"strides": strides, "dilations": dilations, "groups": groups}
        settings |= {"pad_type": PAD_TYPES[i % 4], "pad": rng.integers(0, 5, 2 * rank).tolist()}
        outputs = groups * int(rng.integers(1, 8))
        yield conv_case(rng, dtype, shape, outputs, kernel, live=i % 5 == 0, **settings)


@pytest.mark.parametrize("dtype", FLOATS)
def test_conv_parameters(engine, tmp_path, dtype):
    check(engine, tmp_path, random_convs(dtype, 48))


@pytest.mark.parametrize("dtype", FLOATS)
def test_conv_forms_of_real_models(engine, tmp_path, dtype):
    same, halve = {"pad_type": "same"}, {"strides": [2, 2]}
    ring = {"pad_type": "custom", "pad": [1, 1, 1, 1]}
    forms = [
        ((1, 67, 7, 7), 35, (1, 1), {}),
        ((2, 16, 13, 15), 49, (1, 1), {}),
        ((1, 33, 14, 14), 17, (1, 1), halve),
        ((1, 131, 1, 1), 33, (1, 1), {}),
        ((1, 64, 1, 33), 64, (1, 1), {}),
        ((1, 17, 14, 14), 33, (3, 3), ring),
        ((1, 32, 19, 35), 32, (3, 3), same),
        ((1, 16, 17, 33), 13, (3, 3), ring | halve),
        ((1, 64, 3, 3), 7, (3, 3), {}),
        ((1, 3, 37, 41), 16, (7, 7), {"pad_type": "custom", "pad": [3] * 4} | halve),
        ((1, 3, 32, 48), 9, (16, 16), {"strides": [16, 16]}),
        ((1, 32, 9, 17), 24, (3, 3), same | {"groups": 4}),
        ((2, 19, 15, 67), 19, (3, 3), ring | {"groups": 19}),
        ((1, 17, 7, 7), 17, (5, 5), same | {"groups": 17}),
        ((1, 8, 18, 35), 8, (3, 3), ring | halve | {"groups": 8}),
        ((1, 5, 16, 16), 15, (3, 3), same | {"groups": 5, "dilations": [2, 2]}),
        ((1, 33, 131), 33, (9,), same | {"groups": 33}),
        ((1, 1, 640), 18, (256,), {"strides": [128]}),
        ((1, 129, 4), 16, (3,), {"pad_type": "custom", "pad": [1, 1]}),
    ]
    rng = np.random.default_rng(2)
    cases = [
        conv_case(rng, dtype, shape, outputs, kernel, live=live, **settings)
        for shape, outputs, kernel, settings in forms
        for live in (False, True)
    ]
    check(engine, tmp_path, cases)


def test_conv_across_opsets(engine, tmp_path):
    rng = np.random.default_rng(3)
    form = ((1, 5, 6, 17), 7, (3, 3))
    cases = [conv_case(rng, np.float16, *form, live=live, opset=15) for live in (False, True)]
    for dtype, other in (FLOATS, FLOATS[::-1]):
        cases.append(conv_case(rng, dtype, *form, opset=17, weight_dtype=other))
    check(engine, tmp_path, cases)


def test_conv_quantized(engine, tmp_path):
    rng = np.random.default_rng(4)
    x, stored = normal(rng, (1, 3, 6, 9), np.float32), normal(rng, (4, 3, 2, 2), np.uint8)
    cases = []
    for shape in ((), (4,)):
        scale, shift = normal(rng, (2, *shape), np.float32)
        weight = wide(stored) * wide(scale).reshape(-1, 1, 1, 1) + wide(shift).reshape(-1, 1, 1, 1)
        args = {"x": Input(x), "weight": stored, "quantization_type": "linear"}
        args |= {"quant_scale": scale, "quant_bias": shift}
        cases.append(product_case("conv_quantized", args, functional.conv2d, x, weight, None, 15))
    check(engine, tmp_path, cases)


def transpose_case(rng, dtype, rank, pad_type, has_shape, live):
    sizes, kernel, strides, dilations = random_window(rng, rank)
    groups = int(rng.choice([1, 1, 2, 3]))
    x = normal(rng, (rng.integers(1, 3), groups * rng.integers(1, 7), *sizes), dtype)
    weight = normal(rng, (x.shape[1], rng.integers(1, 6), *kernel), dtype)
    bias = normal(rng, groups * weight.shape[1], dtype) if rng.random() < 0.7 else None
    full = (np.array(sizes) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    pad = rng.integers(0, np.minimum((full + 1) // 2, 3).repeat(2)) * (pad_type == "custom")
    slack = rng.integers(0, strides) * has_shape
    if pad_type.startswith("same"):
        # The gradient of the convolution that pads in this way.
        out = np.array(sizes) * strides - slack
        before = [pair[0] for pair in padding_of(pad_type, None, out, kernel, strides, dilations)]
    else:
        out, before = full - pad[::2] - pad[1::2] + slack, pad[::2]
    trim = [(-b, o + b - f) for b, o, f in zip(before, out, full, strict=True)]

    def judge(x, weight, bias):
        spread = getattr(functional, f"conv_transpose{rank}d")
        y = padded(spread(x, weight, None, strides, 0, 0, groups, dilations), trim)
        return y if bias is None else y + bias.reshape(-1, *[1] * rank)

    args = {"x": Input(x), "weight": Input(weight) if live else weight, "bias": bias}
    args |= {"strides": strides, "dilations": dilations, "groups": groups}
    args |= {"pad_type": pad_type, "pad": pad}
    if has_shape:
        args["output_shape"] = [len(x), groups * weight.shape[1], *out]
    return product_case("conv_transpose", args, judge, x, weight, bias, 18)


def random_transposes(dtype, count):
    rng = np.random.default_rng(5)
    for i in range(count):
        yield transpose_case(rng, dtype, i % 3 + 1, PAD_TYPES[i % 4], i % 24 >= 12, i % 5 == 0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_conv_transpose(engine, tmp_path, dtype):
    check(engine, tmp_path, random_transposes(dtype, 48))


def pool_cases(rng, dtype, rank, pad_type):
    sizes, kernel, strides, _ = random_window(rng, rank)
    x = normal(rng, (rng.integers(1, 3), rng.integers(1, 6), *sizes), dtype)
    pad = rng.integers(0, np.repeat(kernel, 2))
    pairs = padding_of(pad_type, pad, sizes, kernel, strides, [1] * rank)
    args = {"x": Input(x), "kernel_sizes": kernel, "strides": strides}
    args |= {"pad_type": pad_type, "pad": pad}

    def average(values):
        return getattr(functional, f"avg_pool{rank}d")(padded(values, pairs), kernel, strides)

    maximum = getattr(functional, f"max_pool{rank}d")
    mean, share, size = average(wide(x)), average(wide(np.ones_like(x))), np.abs(x).max()
    yield Case("max_pool", args, maximum(padded(wide(x), pairs, -np.inf), kernel, strides), True)
    yield Case("avg_pool", args, mean, scale=size)
    yield Case("avg_pool", args | {"exclude_padding_from_average": True}, mean / share, scale=size)
    if rank < 3:
        yield Case("l2_pool", args, (average(wide(x) ** 2) * np.prod(kernel)).sqrt())


def ceil_mode_cases(rng, dtype, rank):
    kernel = rng.integers(2, 5, rank)
    strides, pad = rng.integers(1, kernel + 1).tolist(), rng.integers(0, kernel // 2 + 1).tolist()
    x = normal(rng, (1, 3, *(kernel + rng.integers(0, 36, rank))), dtype)
    args = {"x": Input(x), "kernel_sizes": kernel, "strides": strides, "ceil_mode": True}
    args |= {"pad_type": "custom", "pad": np.repeat(pad, 2)}
    window = (wide(x), kernel.tolist(), strides, pad)
    greatest = getattr(functional, f"max_pool{rank}d")(*window, ceil_mode=True)
    yield Case("max_pool", args, greatest, exact=True)
    for excludes in (False, True):
        mean = getattr(functional, f"avg_pool{rank}d")(*window, True, not excludes)
        settings = args | {"exclude_padding_from_average": excludes}
        yield Case("avg_pool", settings, mean, scale=np.abs(x).max())


def random_pools(dtype, count):
    rng = np.random.default_rng(6)
    for i in range(count):
        yield from pool_cases(rng, dtype, i % 3 + 1, PAD_TYPES[i % 4])
        yield from ceil_mode_cases(rng, dtype, i % 2 + 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pools(engine, tmp_path, dtype):
    check(engine, tmp_path, random_pools(dtype, 24))


def test_unknown_dimensions(engine, tmp_path):
    cases = [*random_convs(np.float32, 12), *random_transposes(np.float32, 24)]
    check(engine, tmp_path, [*cases, *random_pools(np.float32, 4)], form="flexible")


IMAGE = np.zeros((1, 4, 5, 5), np.float32)
FILTERS = np.zeros((4, 4, 3, 3), np.float32)
POOL = {"kernel_sizes": [2, 2], "pad_type": "valid"}
HUGE = 2**31 - 1


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        ("conv", {"weight": FILTERS[:, :3]}, "x has 4 channels"),
        ("conv", {"weight": FILTERS[0]}, "rank 4"),
        ("conv", {"weight": FILTERS, "bias": [0.0]}, "bias"),
        ("conv", {"weight": FILTERS, "groups": 0}, "at least 1"),
        ("conv", {"weight": FILTERS[:3, :2], "groups": 2}, "2 groups"),
        ("conv", {"weight": FILTERS, "strides": [1, 0]}, "strides holds 0"),
        ("conv", {"weight": FILTERS, "strides": [1]}, "must have 2"),
        ("conv", {"weight": FILTERS, "dilations": [HUGE, 1]}, "the kernel spans"),
        ("conv", {"weight": FILTERS, "pad_type": "full"}, "same_lower"),
        ("conv", {"weight": FILTERS, "pad_type": "custom", "pad": [0, -1, 0, 0]}, "pad holds -1"),
        ("conv", {"weight": FILTERS, "pad_type": "custom", "pad": [HUGE] * 4}, "result of conv"),
        ("conv_transpose", {"weight": FILTERS, "strides": [HUGE] * 2}, "result of conv"),
        ("conv_transpose", {"weight": FILTERS, "output_shape": [1, 4, 9, 7]}, "away from 7"),
        ("conv_transpose", {"weight": FILTERS, "output_shape": [1, 3, 7, 7]}, "[1, 4]"),
        ("conv_transpose", {"weight": FILTERS, "pad_type": "custom", "pad": [4] * 4}, "nothing"),
        ("max_pool", POOL | {"kernel_sizes": [0, 2]}, "kernel_sizes holds 0"),
        ("max_pool", POOL | {"kernel_sizes": [6, 2]}, "the kernel spans 6"),
        ("avg_pool", POOL | {"pad_type": "same", "ceil_mode": True}, "ceil_mode"),
        ("l2_pool", POOL | {"x": Input(IMAGE[None])}, "rank 4"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, words):
    check_refused(anekit, tmp_path, Case(op, {"x": Input(IMAGE)} | args, IMAGE), words)


@pytest.mark.parametrize(
    ("args", "words"),
    [({"pad_type": "same_lower"}, "ios16"), ({"weight": FILTERS.astype(np.float16)}, "fp16")],
)
def test_ios15_refuses_later_forms(anekit, tmp_path, args, words):
    case = Case("conv", {"x": Input(IMAGE), "weight": FILTERS} | args, IMAGE, opset=15)
    check_refused(anekit, tmp_path, case, words)
