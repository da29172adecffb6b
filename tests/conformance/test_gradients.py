"""Each gradient rule against PyTorch's autograd, through `convert --gradient`.

A case is an op as op_harness.py describes it, whose expected value PyTorch computed in float64 from
the `Leaf` arguments. Those are what the gradient is taken by.
"""

# `op` calls each lambda at once, so none outlives its turn of a loop.
# ruff: noqa: B023

import itertools
import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from op_harness import Case, Input, Program, describe, program_text, several

RNG = np.random.default_rng(0)


@dataclass
class Leaf(Input):
    constant: bool = False  # a weight that MIL wants as a constant


def leaf(*shape, low=None, high=None, constant=False):
    values = RNG.standard_normal(shape) if low is None else RNG.uniform(low, high, shape)
    return given(values, constant)


def given(values, constant=False):
    # Exact in fp16, so that every dtype and device starts from the same numbers.
    values = np.asarray(values, np.float16).astype(np.float64)
    return Leaf(torch.tensor(values, requires_grad=True), constant=constant)


def tensor_of(value):
    if isinstance(value, tuple):
        return [tensor_of(item) for item in value]
    return value.expected if isinstance(value, Case) else value.value


def op(name, function, **args):
    """`function` takes the leaves and earlier ops among the arguments, in order."""
    operands = [v for v in args.values() if isinstance(v, Leaf | Case | tuple)]
    return Case(name, args, function(*map(tensor_of, operands)))


def elementwise():
    plain = "abs atan cos cosh erf exp exp2 sin sinh square tanh sigmoid relu floor sign"
    for name in plain.split():
        yield op(name, getattr(torch, name), x=leaf(3, 7))
    for name in ("acos", "asin", "atanh", "tan"):
        yield op(name, getattr(torch, name), x=leaf(9, low=-0.8, high=0.8))
    for name, function in {
        "log": torch.log,
        "rsqrt": torch.rsqrt,
        "inverse": torch.reciprocal,
    }.items():
        yield op(name, lambda x, f=function: f(x + 0.25), x=leaf(9, low=0.1, high=3), epsilon=0.25)
    yield op("sqrt", torch.sqrt, x=leaf(9, low=0.1, high=3))
    kinks = [-70, -7, -2, -1, -0.3, 0, 0.4, 1, 2, 2.7, 5, 6, 9, 70]
    for name in ("relu", "relu6", "silu", "softplus", "softsign"):
        yield op(name, getattr(F, name), x=given(kinks))
    yield op("gelu", F.gelu, x=given(kinks))
    yield op(
        "gelu", lambda x: F.gelu(x, approximate="tanh"), x=given(kinks), mode="TANH_APPROXIMATION"
    )
    yield op(
        "gelu", lambda x: x * torch.sigmoid(1.702 * x), x=given(kinks), mode="SIGMOID_APPROXIMATION"
    )
    for name, function, settings in [
        ("clip", lambda x: x.clamp(-1, 2), (-1.0, 2.0)),
        ("threshold", lambda x: x.clamp(min=1), (1.0,)),
        ("elu", lambda x: F.elu(x, 0.5), (0.5,)),
        ("leaky_relu", lambda x: F.leaky_relu(x, 0.25), (0.25,)),
        ("clamped_relu", lambda x: F.leaky_relu(x, 0.25).clamp(max=3), (0.25, 3.0)),
        ("linear_activation", lambda x: 2 * x + 3, (2.0, 3.0)),
        ("scaled_tanh", lambda x: 2 * torch.tanh(0.5 * x), (2.0, 0.5)),
        ("sigmoid_hard", lambda x: F.hardtanh(0.25 * x + 0.5, 0, 1), (0.25, 0.5)),
        ("thresholded_relu", lambda x: F.threshold(x, 0.5, 0), (0.5,)),
    ]:
        yield op(
            name, function, x=given(kinks), **dict(zip(("alpha", "beta"), settings, strict=False))
        )
    yield op("prelu", F.prelu, x=leaf(2, 3, 4), alpha=leaf(3, constant=True))


def broadcasting():
    functions = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "maximum": torch.maximum}
    functions |= {
        "minimum": torch.minimum,
        "real_div": torch.div,
        "pow": torch.pow,
        "mod": torch.remainder,
    }
    shapes = [((2, 3), (2, 3)), ((2, 1, 5), (3, 1)), ((), (4,)), ((1, 4, 2), ())]
    for (name, function), (a, b) in itertools.product(functions.items(), shapes):
        yield op(name, function, x=leaf(*a, low=0.5, high=2), y=leaf(*b, low=0.5, high=2))
    yield op("maximum", torch.maximum, x=given([1, 2, 3]), y=given([2, 2, 2]))
    yield op("pow", torch.pow, x=given([0, 0, 2]), y=given([2, 1, 0]))
    for power in (0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0):
        yield op("pow", lambda x, p=power: x**p, x=given([-2, -0.5, 1, 3]), y=power)
    for power in (-0.5, 0.5, 1.5):
        yield op("pow", lambda x, p=power: x**p, x=leaf(5, low=0.5, high=2), y=power)
    x = leaf(3, 4)
    yield op("mul", torch.mul, x=x, y=x)
    mask = RNG.random((3, 1, 4)) < 0.5
    yield op(
        "select",
        lambda a, b: torch.where(torch.tensor(mask), a, b),
        cond=mask,
        a=leaf(2, 4),
        b=leaf(1),
    )


def reductions():
    functions = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}
    functions |= {"log_sum_exp": torch.logsumexp}
    functions["sum_square"] = lambda x, *rest: x.square().sum(*rest)
    functions["l1_norm"] = lambda x, *rest: x.abs().sum(*rest)
    functions["l2_norm"] = lambda x, *rest: torch.linalg.vector_norm(x, 2, *rest)
    for (name, f), axes, keep in itertools.product(
        functions.items(), ([-1], [1], [0, 2], [0, 1, 2]), (False, True)
    ):
        yield op(
            f"reduce_{name}", lambda x: f(x, axes, keep), x=leaf(2, 3, 4), axes=axes, keep_dims=keep
        )
    yield op("reduce_max", lambda x: x.amax(), x=given([3, 1, 3, 3]))
    yield op("reduce_l2_norm", torch.linalg.vector_norm, x=given([0, 0]))
    yield op("reduce_log_sum", lambda x: x.sum(1).log(), x=leaf(2, 3, low=1, high=2), axes=[1])
    yield op(
        "reduce_prod", lambda x: x.prod(1), x=given([[2, 3, -1], [0, 2, 3], [0, 0, 2]]), axes=[1]
    )
    yield op("cumsum", lambda x: x.cumsum(1), x=leaf(2, 5), axis=1)
    yield op("cumsum", lambda x: x.sum(0) - x.cumsum(0), x=leaf(4, 2), exclusive=True, reverse=True)
    for axis in (-1, 0):
        yield op("softmax", lambda x: x.softmax(axis), x=leaf(3, 5), axis=axis)
    x = given([[0, -150, 3], [1, 2, 3]])
    yield Case("log", {"x": op("softmax", lambda x: x.softmax(-1), x=x)}, x.value.log_softmax(-1))


def binary(name, x, y):
    function = {"add": torch.add, "mul": torch.mul, "real_div": torch.div, "pow": torch.pow}[name]
    values = [v if isinstance(v, float) else tensor_of(v) for v in (x, y)]
    return Case(name, {"x": x, "y": y}, function(*values))


def last_axis(name, function, x):
    return op(name, lambda x: function(x, -1, True), x=x, axes=[-1], keep_dims=True)


def spelled_norms():
    """Inputs near 0.02, where mean(x^2)^-1.5 is beyond fp16."""
    for form in range(6):
        x = given(0.02 * RNG.standard_normal((3, 16)))
        squares = [binary("mul", x, x), op("square", torch.square, x=x), binary("pow", x, 2.0)]
        mean = last_axis("reduce_mean", torch.mean, squares[form % 3])
        if form == 3:
            mean = binary("mul", last_axis("reduce_sum", torch.sum, squares[0]), 1 / 16)
        total = binary("add", mean, 2.0**-14)
        if form == 1:
            root = op("rsqrt", lambda m: torch.rsqrt(m + 2.0**-14), x=mean, epsilon=2.0**-14)
            yield binary("mul", root, x)
        elif form == 2:
            yield binary("real_div", x, op("sqrt", torch.sqrt, x=total))
        elif form == 4:
            yield binary("mul", x, binary("mul", binary("pow", total, -0.5), 3.0))
        else:
            yield binary("mul", binary("mul", x, binary("pow", total, -0.5)), leaf(16))
    x = given(RNG.standard_normal((3, 16)) * [[0.001], [1], [2000]])
    peak = last_axis("reduce_max", torch.amax, op("abs", torch.abs, x=x))
    guard = op("maximum", lambda m: m.clamp(min=2.0**-8), x=peak, y=2.0**-8)
    u, e = binary("real_div", x, guard), binary("real_div", 2.0**-8, guard)
    mean = last_axis("reduce_mean", torch.mean, binary("mul", u, u))
    yield binary("mul", u, binary("pow", binary("add", mean, binary("mul", e, e)), -0.5))


def norms():
    def affine(*shape):
        return {"gamma": leaf(*shape, constant=True), "beta": leaf(*shape, constant=True)}

    yield op("layer_norm", lambda x: F.layer_norm(x, [8]), x=leaf(3, 8), axes=[-1])
    yield op(
        "layer_norm",
        lambda x, g, b: F.layer_norm(x, [3, 4], g, b),
        x=leaf(2, 3, 4),
        axes=[1, 2],
        **affine(3, 4),
    )
    yield op(
        "instance_norm",
        lambda x, g, b: F.instance_norm(x, weight=g, bias=b),
        x=leaf(2, 3, 4, 5),
        **affine(3),
    )
    yield op(
        "l2_norm",
        lambda x: x * (x.square().sum((1, 2, 3), True) + 1e-6).rsqrt(),
        x=leaf(2, 3, 2, 2),
    )
    yield op(
        "batch_norm",
        lambda x, m, v, g, b: ((x.mT - m) * (v + 1e-5).rsqrt() * g + b).mT,
        x=leaf(2, 3, 4),
        mean=leaf(3, constant=True),
        variance=leaf(3, low=0.5, high=2, constant=True),
        **affine(3),
    )
    # Near misses of RMSNorm: the epsilon varies, or the mean is of something else.
    x = leaf(3, 8)
    mean = last_axis("reduce_mean", torch.mean, binary("mul", x, x))
    yield binary("mul", x, binary("pow", binary("add", mean, leaf(3, 1, low=1, high=2)), -0.5))
    x, other = leaf(3, 8), leaf(3, 8)
    mean = last_axis("reduce_mean", torch.mean, binary("mul", other, other))
    yield binary("mul", x, binary("pow", mean, -0.5))


def products():
    batches = [((), ()), ((2,), ()), ((), (2,)), ((2, 3), (2, 1)), ((2, 3), (1, 1)), ((1,), (2, 3))]
    for (a, b), tx, ty in itertools.product(batches, (False, True), (False, True)):
        yield op(
            "matmul",
            lambda x, y: (x.mT if tx else x) @ (y.mT if ty else y),
            x=leaf(*a, *((5, 4) if tx else (4, 5))),
            y=leaf(*b, *((6, 5) if ty else (5, 6))),
            transpose_x=tx,
            transpose_y=ty,
        )
    for a, b in [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,))]:
        yield op("matmul", torch.matmul, x=leaf(*a), y=leaf(*b))
    swapped = op("transpose", lambda x: x.mT, x=leaf(2, 6, 5), perm=[0, -1, 1])
    yield op("matmul", torch.matmul, x=leaf(2, 4, 5), y=swapped)
    for shape in [(5,), (4, 5), (2, 3, 5)]:
        yield op(
            "linear",
            F.linear,
            x=leaf(*shape),
            weight=leaf(3, 5, constant=True),
            bias=leaf(3, constant=True),
        )
    for text, a, b in [
        ("nchw,nwhu->nchu", (2, 3, 4, 5), (2, 5, 4, 6)),
        ("chw,whu->chu", (3, 4, 5), (5, 4, 2)),
    ]:
        yield op(
            "einsum", lambda v: torch.einsum(text, *v), values=(leaf(*a), leaf(*b)), equation=text
        )
    causal = np.tri(4, 6, dtype=bool)
    for mask in (None, causal, leaf(4, 6)):
        fixed = [torch.tensor(causal)] if mask is causal else []
        yield op(
            "scaled_dot_product_attention",
            lambda *tensors: F.scaled_dot_product_attention(*tensors, *fixed),
            query=leaf(2, 3, 4, 8),
            key=leaf(2, 3, 6, 8),
            value=leaf(2, 3, 6, 5),
            attn_mask=mask,
        )


def torch_pads(pads):
    return [amount for pair in reversed(pads) for amount in pair]


def convolutions():
    for index in range(24):
        rank, groups = (2, 1, 2, 2, 2, 3)[index % 6], int(RNG.integers(1, 3))
        kernel, strides, dilations = (RNG.integers(1, top, rank).tolist() for top in (4, 4, 3))
        pads = RNG.integers(0, 3, (rank, 2)).tolist()
        shared = {
            "strides": strides,
            "dilations": dilations,
            "groups": groups,
            "pad_type": "custom",
        }
        shared["pad"] = [amount for pair in pads for amount in pair]
        x = leaf(1 + index % 2, 2 * groups, *RNG.integers(5, 8, rank))
        forward = getattr(F, f"conv{rank}d")
        backward = getattr(F, f"conv_transpose{rank}d")
        if index < 14:
            yield op(
                "conv",
                lambda x, w, b: forward(
                    F.pad(x, torch_pads(pads)), w, b, strides, 0, dilations, groups
                ),
                x=x,
                weight=leaf(3 * groups, 2, *kernel),
                bias=leaf(3 * groups),
                **shared,
            )
        else:
            crops = [-amount for amount in torch_pads(pads)]
            yield op(
                "conv_transpose",
                lambda x, w, b: F.pad(backward(x, w, b, strides, 0, 0, groups, dilations), crops),
                x=x,
                weight=leaf(2 * groups, 3, *kernel),
                bias=leaf(3 * groups),
                **shared,
            )
    yield op(
        "conv",
        lambda x, w: F.conv2d(x, w, padding="same", groups=3),
        x=leaf(2, 3, 5, 5),
        weight=leaf(3, 1, 3, 3),
        pad_type="same",
        groups=3,
    )
    yield op(
        "conv_transpose",
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 0, 1),
        x=leaf(1, 2, 3, 3),
        weight=leaf(2, 3, 3, 3),
        strides=[2, 2],
        output_shape=[1, 3, 8, 8],
    )


def pools():
    for k, s, p, ceil in [
        (2, 2, 0, False),
        (3, 2, 1, False),
        (3, 1, 1, False),
        (3, 2, 1, True),
        (2, 3, 0, True),
        (7, 1, 0, False),
    ]:
        window = {
            "kernel_sizes": [k, k],
            "strides": [s, s],
            "pad_type": "custom",
            "pad": [p] * 4,
            "ceil_mode": ceil,
        }
        # Few distinct values, so that windows have ties.
        tied = given(RNG.integers(-2, 2, (2, 2, 7, 8)))
        yield op("max_pool", lambda x: F.max_pool2d(x, k, s, p, 1, ceil), x=tied, **window)
        for exclude in (False, True):
            yield op(
                "avg_pool",
                lambda x: F.avg_pool2d(x, k, s, p, ceil, not exclude),
                x=leaf(2, 2, 7, 8),
                exclude_padding_from_average=exclude,
                **window,
            )
    yield op(
        "max_pool",
        lambda x: F.max_pool1d(x, 3, 2),
        x=leaf(1, 2, 9),
        kernel_sizes=[3],
        strides=[2],
        pad_type="valid",
    )
    yield op(
        "l2_pool",
        lambda x: F.lp_pool2d(x, 2, 2, 1),
        x=leaf(1, 2, 4, 4),
        kernel_sizes=[2, 2],
        strides=[1, 1],
        pad_type="valid",
    )


def movement():
    yield op("reshape", lambda x: x.reshape(6, 2), x=leaf(3, 4), shape=[6, -1])
    yield op("squeeze", torch.squeeze, x=leaf(1, 1))
    yield op("expand_dims", lambda x: x[None], x=leaf(), axes=[0])
    yield op("flatten2d", lambda x: x.flatten(1), x=leaf(2, 3, 2))
    yield op("identity", torch.clone, x=leaf(3))
    yield op("transpose", lambda x: x.permute(2, 0, 1), x=leaf(2, 3, 4), perm=[2, 0, 1])
    yield op("reverse", lambda x: x.flip(1), x=leaf(2, 3), axes=[1])
    yield op("band_part", torch.tril, x=leaf(4, 4), upper=0)
    yield op("tile", lambda x: x.tile(2, 3, 1, 2), x=leaf(2, 1, 3, 2), reps=[2, 3, 1, 2])
    yield op("concat", lambda v: torch.cat(v, 1), values=(leaf(2, 1), leaf(2, 3)), axis=-1)
    yield op(
        "concat",
        lambda v: torch.stack(v, 2).flatten(1),
        values=(leaf(2, 3), leaf(2, 3)),
        axis=1,
        interleave=True,
    )
    yield op("stack", lambda v: torch.stack(v, 1), values=(leaf(2, 3), leaf(2, 3)), axis=1)
    yield op("split", lambda x: x.split([1, 3, 2], 1), x=leaf(2, 6), axis=1, split_sizes=[1, 3, 2])
    yield op("slice_by_size", lambda x: x[1:3, 2:], x=leaf(4, 5), begin=[1, 2], size=[2, -1])
    yield op(
        "slice_by_index",
        lambda x: x[1, 1:8:3, 1:].flip(1)[:, ::2],
        x=leaf(3, 8, 6),
        begin=[1, 1, 5],
        end=[2, 8, 0],
        stride=[1, 3, -2],
        squeeze_mask=[True, False, False],
    )
    x = leaf(2, 9)
    parts = [
        op("slice_by_size", lambda x: x[:, b : b + n], x=x, begin=[0, b], size=[2, n])
        for b, n in [(5, 2), (0, 3), (2, 2), (0, 1)]
    ]
    yield op("concat", lambda v: torch.cat(v, 1), values=tuple(parts), axis=1)
    yield op(
        "slice_update",
        lambda x, u: x.slice_scatter(u, 1, 1, 3),
        x=leaf(2, 4),
        update=leaf(2, 2),
        begin=[0, 1],
        end=[2, 3],
    )
    yield op(
        "crop", lambda x: x[..., 1:, :-2], x=leaf(1, 2, 4, 5), crop_height=[1, 0], crop_width=[0, 2]
    )
    for mode in ("constant", "reflect", "replicate"):
        yield op(
            "pad",
            lambda x: F.pad(x, (3, 1, 0, 2), mode),
            x=leaf(1, 2, 3, 4),
            pad=[0, 2, 3, 1],
            mode=mode,
        )
    yield op("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2), x=leaf(2, 8, 3, 1), upscale_factor=2)
    yield op(
        "pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2), x=leaf(1, 3, 4, 6), downscale_factor=2
    )
    yield op(
        "depth_to_space",
        lambda x: x.view(2, 2, 3, 2, 4).permute(2, 3, 0, 4, 1).reshape(1, 3, 4, 8),
        x=leaf(1, 12, 2, 4),
        block_size=2,
    )
    yield op(
        "upsample_nearest_neighbor",
        lambda x: F.interpolate(x, (6, 12)),
        x=leaf(1, 2, 3, 4),
        scale_factor_height=2,
        scale_factor_width=3,
    )
    yield op(
        "resize_nearest_neighbor",
        lambda x: F.interpolate(x, (5, 3)),
        x=leaf(1, 2, 3, 4),
        target_size_height=5,
        target_size_width=3,
    )
    for corners in (False, True):
        yield op(
            "upsample_bilinear",
            lambda x: F.interpolate(x, (6, 8), mode="bilinear", align_corners=corners),
            x=leaf(1, 2, 3, 4),
            scale_factor_height=2,
            scale_factor_width=2,
            align_corners=corners,
        )


def gathers():
    rows = np.array([[2, 0, 2], [-1, 2, 1]])
    yield op("gather", lambda x: x[rows], x=leaf(4, 3), indices=Input(rows))
    yield op("gather", lambda x: x[:, 2], x=leaf(2, 3), indices=Input(np.array(2)), axis=-1)
    picks = np.array([[1, 1], [0, 2]])
    yield op(
        "gather_along_axis",
        lambda x: x.gather(1, torch.tensor(picks)),
        x=leaf(2, 3),
        indices=Input(picks),
        axis=1,
    )
    yield op(
        "gather_nd", lambda x: x[picks[:, 0], picks[:, 1]], x=leaf(2, 3, 2), indices=Input(picks)
    )


class LeafProgram(Program):
    """Declares each leaf and each shared op once, in one float dtype."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.names, self.leaves = dtype, {}, {}

    def operand(self, value, float_dtype):
        if not isinstance(value, Leaf | Case):
            return super().operand(value, self.dtype)
        if id(value) not in self.names:
            is_weight = isinstance(value, Leaf) and value.constant
            self.names[id(value)] = super().operand(value.value if is_weight else value, self.dtype)
            if isinstance(value, Leaf):
                self.leaves[self.names[id(value)]] = value.value
        return self.names[id(value)]

    def declare(self, name, array, fixed=False):
        return super().declare(name, array.astype(self.dtype) if array.dtype.kind == "f" else array)


@cache
def cases_of(family):
    RNG.bit_generator.state = np.random.PCG64(zlib.crc32(family.__name__.encode())).state
    return list(family())


def judge(program, case, seeds):
    """Adds the case. Returns its results' names, and PyTorch's gradient for each new leaf."""
    known = len(program.leaves)
    names, loss = program.add(case), 0
    for name, value in zip(names, several(case.expected), strict=True):
        seed = given(RNG.standard_normal(value.shape) if value.numel() > 1 else 1).value.detach()
        if value.numel() > 1:
            seeds[f"{name}_seed"] = seed.numpy().astype(program.dtype)
        loss = loss + (value * seed).sum()
    leaves = dict(list(program.leaves.items())[known:])
    gradients = torch.autograd.grad(loss, list(leaves.values()), retain_graph=True)
    return names, {name: g.numpy() for name, g in zip(leaves, gradients, strict=True)}


def check_gradients(anekit, folder, family, device, dtype, tolerance):
    program, seeds = LeafProgram(dtype), {}
    judged = [(case, *judge(program, case, seeds)) for case in cases_of(family)]
    results = [name for _, names, _ in judged for name in names]
    (folder / "forward.mil").write_text(
        program_text(program.parameters, program.statements, results)
    )
    flags = [word for name in program.leaves for word in ("--gradient", name)]
    anekit("convert", "forward.mil", *flags, "-o", "joint.mlmodelc", cwd=folder)
    arguments = []
    for name, array in (program.inputs | seeds).items():
        np.save(folder / f"{name}.npy", array)
        arguments += ["--input", f"{name}={name}.npy"]
    anekit(
        "run", "joint.mlmodelc", "--device", device, *arguments, "--output-dir", "out", cwd=folder
    )
    faults = []
    for case, _, gradients in judged:
        for name, expected in gradients.items():
            found = np.load(folder / "out" / f"{name}_grad.npy")
            assert (found.dtype, found.shape) == (dtype, expected.shape)
            error, peak = np.abs(found - expected).max(), np.abs(expected).max()
            if not error <= tolerance * peak:
                faults.append(f"{describe(case)} by {name}: off by {error:.3g} of {peak:.3g}")
    assert not faults, "\n".join(faults)


ON_CHIP = [
    elementwise,
    broadcasting,
    reductions,
    spelled_norms,
    norms,
    products,
    convolutions,
    pools,
    movement,
]


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("family", [*ON_CHIP, gathers])
def test_fp32_gradients_are_pytorchs(anekit, tmp_path, family, device):
    # Tens of roundings at 6e-8 each, against the tensor's largest element.
    check_gradients(anekit, tmp_path, family, device, np.float32, 1e-5)


@pytest.mark.parametrize("device", ["ref", "cpu", "sim:m1", "sim:m4"])
@pytest.mark.parametrize("family", ON_CHIP)
def test_fp16_gradients_are_close_and_need_no_fallback(anekit, tmp_path, family, device):
    # The same at 5e-4 each.
    check_gradients(anekit, tmp_path, family, device, np.float16, 2e-2)
