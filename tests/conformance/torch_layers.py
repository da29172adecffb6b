"""Single PyTorch layers with seeded parameters, in families that each become one package."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F


@dataclass
class Layer:
    name: str
    compute: Callable
    inputs: tuple[torch.Tensor, ...]
    since: int = 15  # the first iOS for which coremltools converts it


def layer(name, compute, *inputs, since=15):
    """An input is a tensor, or a shape to fill with normal values."""
    return Layer(name, compute, tuple(normal(*x) if type(x) is tuple else x for x in inputs), since)


def normal(*shape):
    """fp16 holds the values, so that comparisons and roundings agree in both precisions."""
    return torch.randn(shape).half().float()


def between(low, high, *shape):
    return (low + (high - low) * torch.rand(shape)).half().float()


def distinct(*shape):
    count = torch.Size(shape).numel()
    return (torch.randperm(count) - count // 2).reshape(shape) / 16


def integers(low, high, *shape):
    return torch.randint(low, high, shape, dtype=torch.int32)


def trained(module):
    """Norms start as the identity, which would hide a dropped or misplaced parameter."""
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1.5) if name in ("weight", "running_var") else (-0.5, 0.5)))
    return module


class Calling(nn.Module):
    """A module whose call needs more than its inputs in order."""

    def __init__(self, module, call):
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs):
        return self.call(self.module, *inputs)


LINE, IMAGE, VOLUME, ROWS = (2, 6, 19), (2, 6, 13, 17), (1, 4, 5, 7, 9), (2, 7, 12)


def convolutions():
    yield layer("conv1d", nn.Conv1d(6, 10, 5, stride=2, padding=3, dilation=2), LINE)
    yield layer("conv1d_long", nn.Conv1d(1, 8, 64, stride=16, bias=False), (1, 1, 400))
    yield layer("conv2d", nn.Conv2d(6, 9, 3, padding=1), IMAGE)
    yield layer("pointwise", nn.Conv2d(6, 20, 1, stride=2), IMAGE)
    yield layer("oblong", nn.Conv2d(6, 8, (2, 5), (1, 3), (0, 2), groups=2), IMAGE)
    yield layer("depthwise", nn.Conv2d(6, 6, 5, 2, 2, groups=6), IMAGE)
    yield layer("multiplier", nn.Conv2d(6, 12, 3, dilation=3, padding=3, groups=6), IMAGE)
    yield layer("same", nn.Conv2d(6, 4, (3, 5), padding="same", dilation=2), IMAGE)
    yield layer("reflected", nn.Conv2d(6, 4, 3, padding=1, padding_mode="reflect"), IMAGE)
    yield layer("patches", nn.Conv2d(3, 16, 16, 16), (1, 3, 32, 48))
    yield layer("conv3d", nn.Conv3d(4, 6, 3, (1, 2, 1), 1), VOLUME)
    yield layer("weight_input", F.conv2d, IMAGE, (4, 6, 3, 3))
    yield layer("transposed1d", nn.ConvTranspose1d(6, 4, 8, 4, 2), LINE)
    yield layer("transposed2d", nn.ConvTranspose2d(6, 4, 3, 2, 1, output_padding=1), IMAGE)
    yield layer("transposed_groups", nn.ConvTranspose2d(6, 4, 4, 2, 1, groups=2), IMAGE)
    yield layer("transposed_dilated", nn.ConvTranspose2d(6, 3, 3, dilation=2), IMAGE)
    yield layer("transposed3d", nn.ConvTranspose3d(4, 2, 2, 2), VOLUME)
    yield layer("unfold", nn.Unfold(3, padding=1, stride=2), (1, 3, 8, 9))
    yield layer("fold", nn.Fold((6, 8), 2, stride=2), (1, 12, 12))


def pools():
    yield layer("max1d", nn.MaxPool1d(3, 2, 1), LINE)
    yield layer("max2d", nn.MaxPool2d(3, 2, 1), IMAGE)
    yield layer("max_ceil", nn.MaxPool2d(2, 2, ceil_mode=True), IMAGE)
    yield layer("max3d", nn.MaxPool3d(2), VOLUME)
    yield layer("avg1d", nn.AvgPool1d(4, 3, 1), LINE)
    yield layer("avg2d", nn.AvgPool2d(3, 2, 1), IMAGE)
    yield layer("avg_inside", nn.AvgPool2d(3, 1, 1, count_include_pad=False), IMAGE)
    yield layer("avg_ceil", nn.AvgPool2d(4, 3, 1, ceil_mode=True), IMAGE)
    yield layer("avg_ceil_inside", nn.AvgPool2d(4, 3, 1, True, False), IMAGE)
    yield layer("avg3d", nn.AvgPool3d(3, 2, 1), VOLUME)
    yield layer("avg_wide", nn.AvgPool2d(40), (1, 3, 40, 80))
    yield layer("global_avg", nn.AdaptiveAvgPool2d(1), IMAGE)
    yield layer("global_max", nn.AdaptiveMaxPool2d(1), IMAGE)
    yield layer("adaptive1d", nn.AdaptiveAvgPool1d(4), LINE)
    yield layer("adaptive2d", nn.AdaptiveAvgPool2d((2, 3)), IMAGE)
    yield layer("lp", nn.LPPool2d(2, 2), IMAGE)


def norms():
    yield layer("batch1d", trained(nn.BatchNorm1d(6)), LINE)
    yield layer("batch_rows", trained(nn.BatchNorm1d(12)), (5, 12))
    yield layer("batch2d", trained(nn.BatchNorm2d(6)), IMAGE)
    yield layer("batch3d", trained(nn.BatchNorm3d(4)), VOLUME)
    yield layer("instance1d", trained(nn.InstanceNorm1d(6, affine=True)), LINE)
    yield layer("instance2d", nn.InstanceNorm2d(6), IMAGE)
    yield layer("layer", trained(nn.LayerNorm(12)), ROWS)
    yield layer("layer_axes", trained(nn.LayerNorm(IMAGE[1:], eps=1e-3)), IMAGE)
    yield layer("group", trained(nn.GroupNorm(3, 6)), IMAGE)
    yield layer("rms", lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6), ROWS)
    yield layer("response", nn.LocalResponseNorm(3, 0.5), IMAGE)
    yield layer("unit", lambda x: F.normalize(x, dim=1), IMAGE)
    yield layer("cosine", nn.CosineSimilarity(dim=-1), ROWS, ROWS)
    yield layer("softmax", nn.Softmax(1), IMAGE)
    yield layer("log_softmax", nn.LogSoftmax(-1), ROWS)


def activations():
    plain = "ReLU ReLU6 SiLU GELU Mish SELU Sigmoid Tanh Softsign Softplus Hardswish Hardsigmoid"
    for name in plain.split():
        yield layer(name.lower(), getattr(nn, name)(), 4 * normal(*ROWS))
    yield layer("gelu_tanh", nn.GELU("tanh"), ROWS)
    yield layer("leaky", nn.LeakyReLU(0.2), ROWS)
    yield layer("elu", nn.ELU(0.7), ROWS)
    yield layer("prelu", trained(nn.PReLU(6)), IMAGE)
    yield layer("hardtanh", nn.Hardtanh(-0.5, 1.25), ROWS)
    yield layer("threshold", nn.Threshold(0.25, -2.0), ROWS)
    yield layer("softplus_beta", nn.Softplus(2), IMAGE)
    yield layer("glu", nn.GLU(), ROWS)


def arithmetic():
    plain = "exp exp2 expm1 erf sin cos atan sinh cosh abs neg sign floor ceil square"
    for name in plain.split():
        yield layer(name, getattr(torch, name), ROWS)
    for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt"):
        yield layer(name, getattr(torch, name), between(0.1, 9, *ROWS))
    for name in ("asin", "acos", "atanh", "tan"):
        yield layer(name, getattr(torch, name), between(-0.9, 0.9, *ROWS))
    for name in ("add", "sub", "mul", "maximum", "minimum", "atan2"):
        yield layer(name, getattr(torch, name), ROWS, ROWS if name == "atan2" else (7, 1))
    # coremltools adds 1e-4 to the divisor.
    yield layer("reciprocal", torch.reciprocal, between(2, 9, *ROWS))
    yield layer("round", torch.round, distinct(*ROWS) + 1 / 32)
    yield layer("div", torch.div, ROWS, between(0.5, 2, 12))
    yield layer("pow", torch.pow, between(0.5, 2, *ROWS), (12,))
    yield layer("remainder", lambda x: x % 2, distinct(*ROWS))
    yield layer("clamp", lambda x, y: torch.clamp(x, min=y), ROWS, ROWS)
    yield layer(
        "where", lambda x, y: torch.where(((x > y) & (x < 1)).logical_or(y == x), x, -y), ROWS, ROWS
    )
    yield layer("fill", lambda x: x.masked_fill(~(x >= 0.5), 3.0), ROWS)
    yield layer("whole", lambda i: i // 3 + i % 4 * 2, integers(0, 99, 4, 5))
    yield layer("truncate", lambda x: x.int(), distinct(*ROWS))


def reductions():
    for name in ("sum", "mean", "amax", "amin", "logsumexp"):
        yield layer(name, lambda x, name=name: getattr(torch, name)(x, (1, 3)), IMAGE)
    yield layer("total", torch.sum, between(0, 1, *IMAGE))
    yield layer("variance", lambda x: (x.var(1), x.std(-1, unbiased=False, keepdim=True)), ROWS)
    yield layer("norm", lambda x: (x.norm(dim=1), x.norm(p=1, dim=2), x.norm(p=3, dim=0)), ROWS)
    yield layer("any", lambda x: ((x > 1).any(1).float(), (x > -1).all(2).float()), ROWS)
    yield layer("arg", lambda x: (x.argmax(1), x.argmin(-1, keepdim=True)), distinct(*ROWS))
    yield layer("max", lambda x: tuple(x.max(2)), distinct(*ROWS))
    yield layer("topk", lambda x: tuple(x.topk(3)), distinct(*ROWS))
    yield layer("bottomk", lambda x: tuple(x.topk(2, 1, largest=False)), distinct(*ROWS))
    yield layer("sort", lambda x: tuple(x.sort(1, descending=True)), distinct(*ROWS))
    yield layer("argsort", torch.argsort, distinct(*ROWS))
    yield layer("cumsum", lambda x: (x.cumsum(1), x.cumsum(-1)), ROWS)
    yield layer("positions", lambda i: i.cumsum(1) * i, integers(0, 2, 2, 9))


def resizes():
    def to(**options):
        return lambda x: F.interpolate(x, **options)

    yield layer("nearest", to(scale_factor=2.0), IMAGE)
    yield layer("nearest_size", to(size=(26, 51)), IMAGE)
    yield layer("nearest1d", to(scale_factor=3.0), LINE)
    for corners in (False, True):
        smooth = {"mode": "bilinear", "align_corners": corners}
        yield layer(f"double_{corners}", to(scale_factor=2.0, **smooth), IMAGE)
        yield layer(f"grow_{corners}", to(size=(20, 31), **smooth), IMAGE)
        yield layer(f"shrink_{corners}", to(size=(5, 9), **smooth), IMAGE)
        yield layer(f"line_{corners}", to(size=38, mode="linear", align_corners=corners), LINE)
    for mode, padding, corners in [
        ("bilinear", "zeros", False),
        ("bilinear", "border", True),
        ("bilinear", "reflection", True),
        ("nearest", "zeros", True),
    ]:
        yield layer(
            f"grid_{mode}_{padding}",
            lambda x, grid, how=(mode, padding, corners): F.grid_sample(x, grid, *how),
            IMAGE,
            (2 * integers(-40, 40, 2, 5, 7, 2) + 1) / 64,
        )
    yield layer("shuffle", nn.PixelShuffle(3), (2, 18, 4, 5))
    yield layer("unshuffle", nn.PixelUnshuffle(2), (2, 3, 6, 10), since=16)


def movements():
    for mode in ("constant", "reflect", "replicate"):
        yield layer(f"pad_{mode}", lambda x, mode=mode: F.pad(x, (1, 3, 2, 0), mode), IMAGE)
        yield layer(f"pad1d_{mode}", lambda x, mode=mode: F.pad(x, (4, 2), mode), LINE)
    yield layer("pad_channels", lambda x: F.pad(x, (0, 0, 0, 1, 2, 1), value=1.5), IMAGE)
    yield layer("permute", lambda x: x.permute(0, 4, 2, 1, 3).flatten(1, 2), VOLUME)
    yield layer(
        "windows", lambda x: x.view(1, 2, 4, 3, 4, 5).transpose(2, 3).flatten(0, 2), (8, 60)
    )
    yield layer("channels", lambda x: x.view(2, 2, 3, 13, 17).transpose(1, 2).flatten(1, 2), IMAGE)
    yield layer("slices", lambda x: (x[:, 1:-1:2, 3], x[..., -5:], x[1, None, :, ::3]), IMAGE)
    yield layer("split", lambda x: (*x.split([2, 7, 3], -1), *x.chunk(2, 1), *x.unbind(0)), ROWS)
    yield layer("join", lambda x, y: (torch.cat([x, y, x], 1), torch.stack([x, y], -1)), ROWS, ROWS)
    yield layer("flip", lambda x: x.flip(1, 3), IMAGE)
    yield layer("roll", lambda x: x.roll((2, -3), (1, 2)), ROWS)
    yield layer("repeat", lambda x: (x.repeat(2, 1, 5), x.repeat_interleave(3, 1)), ROWS)
    yield layer("expand", lambda x: x[:, :, None].expand(-1, -1, 3, -1), ROWS)
    yield layer("triangles", lambda x: (x.tril(), x.triu(1)), (7, 7))


def indexing():
    def assign(x, y):
        x = x.clone()
        x[:, 2:5, ::2] = y
        return x

    def put(x, i, y):
        return x.clone().index_put_((i.long(),), y, accumulate=True)

    order = torch.stack([torch.randperm(12)[:4] for _ in range(7)]).int()
    yield layer("embedding", nn.Embedding(50, 9), integers(0, 50, 2, 7))
    yield layer("vocabulary", nn.Embedding(40000, 2), integers(0, 40000, 2, 7))
    yield layer("select", lambda x, i: x.index_select(1, i), ROWS, integers(0, 7, 9))
    yield layer("listed", lambda x: x[:, [5, 0, 0, 3]], ROWS)
    pairs = integers(0, 2, 5), integers(0, 7, 5)
    yield layer("pairs", lambda x, i, j: x[i.long(), j.long()], ROWS, *pairs)
    yield layer("gather", lambda x, i: x.gather(1, i.long()), ROWS, integers(0, 7, 2, 3, 12))
    yield layer("scatter", lambda x, i, y: x.scatter(1, i.long(), y), (7, 12), order, (7, 4))
    repeats = integers(0, 7, 9, 12)
    yield layer("add", lambda x, i, y: x.scatter_add(0, i.long(), y), (7, 12), repeats, (9, 12))
    yield layer("put", put, (7, 12), integers(0, 7, 9), (9, 12))
    yield layer("assign", assign, ROWS, (2, 3, 6))
    yield layer("one_hot", lambda i: F.one_hot(i.long(), 6).float(), integers(0, 6, 2, 5))


def data_dependent():
    yield layer("from_end", lambda x, i: x[i.long()], (7, 12), integers(-7, 7, 3, 2))
    yield layer("nonzero", lambda x: (x > 0.5).nonzero(), (7, 12))
    yield layer("masked", lambda x: x[x[:, 0] > 0].sum(0), (7, 12))


def products():
    yield layer("linear", nn.Linear(12, 33), ROWS)
    yield layer("vector", nn.Linear(300, 5, bias=False), (300,))
    yield layer("matmul", torch.matmul, (2, 1, 7, 12), (3, 12, 5))
    yield layer("vecmat", torch.matmul, (12,), (12, 5))
    yield layer("baddbmm", lambda c, a, b: c.baddbmm(a, b, beta=0.5), (2, 7, 5), ROWS, (2, 12, 5))
    yield layer("outer", torch.outer, (7,), (5,))
    for number, (equation, *shapes) in enumerate(
        [
            ("bhqd,bhkd->bhqk", (2, 3, 5, 8), (2, 3, 7, 8)),
            ("bchq,bkhc->bkhq", (2, 8, 3, 5), (2, 7, 3, 8)),
            ("nchw,nwhu->nchu", (2, 4, 3, 5), (2, 5, 3, 6)),
            ("abc,cde->abde", ROWS, (12, 3, 4)),
            ("bi,bj->bij", (2, 5), (2, 3)),
            ("ij,ij->i", (7, 12), (7, 12)),
        ]
    ):
        yield layer(f"einsum{number}", lambda *x, text=equation: torch.einsum(text, *x), *shapes)


def attention():
    attend = F.scaled_dot_product_attention
    heads, memory = (2, 3, 7, 8), (2, 3, 11, 8)
    yield layer("plain", attend, heads, memory, (2, 3, 11, 5))
    yield layer("causal", lambda *x: attend(*x, is_causal=True), heads, heads, heads)
    yield layer("scaled", lambda *x: attend(*x, scale=0.2), heads, memory, memory)
    yield layer("biased", attend, heads, memory, memory, (3, 7, 11))
    yield layer("masked", lambda q, k, m: attend(q, k, k, m > -0.5), heads, memory, (2, 1, 7, 11))
    several = nn.MultiheadAttention(12, 3)
    yield layer("multihead", Calling(several, lambda m, x, y: m(x, y, y)), (5, 2, 12), (9, 2, 12))
    yield layer("encoder", nn.TransformerEncoderLayer(12, 2, 20, activation="gelu"), (5, 2, 12))


def recurrent():
    def with_state(module, x, *state):
        y, last = module(x, *([state] if len(state) == 2 else state))
        return (y, *last) if type(last) is tuple else (y, last)

    steps, state = (6, 2, 5), (1, 2, 8)
    yield layer("lstm", Calling(nn.LSTM(5, 8), with_state), steps, state, state)
    yield layer(
        "bilstm", Calling(nn.LSTM(5, 4, 2, True, True, bidirectional=True), with_state), steps
    )
    yield layer("gru", Calling(nn.GRU(5, 8), with_state), steps, state)
    yield layer("bigru", Calling(nn.GRU(5, 4, bidirectional=True), with_state), steps)
    yield layer("rnn", Calling(nn.RNN(5, 8), with_state), steps, state)
    yield layer("rnn_relu", Calling(nn.RNN(5, 8, nonlinearity="relu"), with_state), steps)


def spectra():
    def parts(z):
        return z.real, z.imag

    window = torch.hann_window(16)
    yield layer("rfft", lambda x: parts(torch.fft.rfft(x)), (3, 16))
    yield layer("irfft", lambda x, y: torch.fft.irfft(torch.complex(x, y)), (3, 9), (3, 9))
    yield layer("stft", lambda x: x.stft(16, 4, window=window, return_complex=True).abs(), (2, 64))


FAMILIES = {
    family.__name__: family
    for family in (
        convolutions,
        pools,
        norms,
        activations,
        arithmetic,
        reductions,
        resizes,
        movements,
        indexing,
        data_dependent,
        products,
        attention,
        recurrent,
        spectra,
    )
}


class Together(nn.Module):
    """Layers side by side, each with inputs and outputs of its own."""

    def __init__(self, layers):
        super().__init__()
        self.layers = layers
        self.owned = nn.ModuleDict(
            {f"{x.name}_": x.compute for x in layers if isinstance(x.compute, nn.Module)}
        )

    def by_name(self, *inputs):
        inputs, outputs = iter(inputs), {}
        for one in self.layers:
            results = one.compute(*(next(inputs) for _ in one.inputs))
            for number, result in enumerate(results if type(results) is tuple else [results]):
                outputs[f"{one.name}_y{number}"] = result
        return outputs

    def forward(self, *inputs):
        return tuple(self.by_name(*inputs).values())
