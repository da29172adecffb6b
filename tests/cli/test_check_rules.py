"""Each rule of `anekit check`: programs on which it fires, and near misses on which it must not."""

import json
import re
from pathlib import Path

import pytest

RULES_PAGE = Path(__file__).resolve().parents[2] / "docs" / "rules.md"
TYPED_NAME = re.compile(r"(\w+):(\w*)\[([^\]]*)\]")


def expand(text: str) -> str:
    """`y:[1,4]` declares an fp16 tensor, `<1,2>` is a list of integers and `#2.5` an fp16."""
    text = re.sub(
        r"<([-\d,]+)>", lambda m: f"tensor<int32, [{m[1].count(',') + 1}]>([{m[1]}])", text
    )
    text = re.sub(r"#([-\w.]+)", r"fp16(\1)", text)
    text = re.sub(r"'(\w+)'", r'string("\1")', text)
    return TYPED_NAME.sub(lambda m: f"tensor<{m[2] or 'fp16'}, [{m[3]}]> {m[1]}", text)


def program(inputs: str, *statements: str, returns: str = "y") -> str:
    body = "".join(f"        {expand(statement)};\n" for statement in statements)
    return (
        f"program(1.3)\n{{\n    func main<ios18>({expand(inputs)}) {{\n"
        f"{body}    }} -> ({returns});\n}}\n"
    )


def weight(name: str, shape: str) -> str:
    """A weight whose file is absent."""
    blob = 'BLOBFILE(path=string("@model_path/absent.bin"), offset=uint64(64))'
    return f"{name}:[{shape}] = const()[val=tensor<fp16, [{shape}]>({blob})]"


def unary(call: str, low=None, high=None, shape="1,8", result=None) -> str:
    """`call` on x, which is an input or, with bounds, a clipped one."""
    last = f"y:{result or f'[{shape}]'} = {call}"
    if low is None:
        return program(f"x:[{shape}]", last)
    return program(f"i:[{shape}]", f"x:[{shape}] = clip(x=i, alpha=#{low}, beta=#{high})", last)


def chain(*calls: str, shape="1,8") -> str:
    """Each call makes the next of a, b, c... from the input x; the last makes y."""
    names = [*"abcdefgh"[: len(calls) - 1], "y"]
    lines = [
        f"{name}:{call}" if " = " in call else f"{name}:[{shape}] = {call}"
        for name, call in zip(names, calls, strict=True)
    ]
    return program(f"x:[{shape}]", *lines)


def conv(x: str, w: str, y: str, extra="") -> str:
    return program(
        f"x:[{x}]",
        weight("w", w),
        weight("b", w.split(",")[0]),
        f"y:[{y}] = conv(x=x, weight=w{extra})",
    )


def dot(values: list[float], low=0, high=1000, call="linear(x=x, weight=w)", shape="1,{}") -> str:
    """One sum of a clipped input with a constant, whose shape is `shape`."""
    count, shape = len(values), shape.format(len(values))
    literal = ", ".join(map(str, values))
    return program(
        f"i:[1,{count}]",
        f"x:[1,{count}] = clip(x=i, alpha=#{low}, beta=#{high})",
        f"w:[{shape}] = reshape(x=tensor<fp16, [{count}]>([{literal}]), shape=<{shape}>)",
        f"y:[1,1] = {call}",
    )


def clip(name: str, low, high) -> str:
    return f"clip(x={name}, alpha=#{low}, beta=#{high})"


def attention(length: int, mask="") -> str:
    return program(
        f"q:[1,1,{length},8], m:[{length},{length}]",
        f"y:[1,1,{length},8] = scaled_dot_product_attention(query=q, key=q, value=q{mask})",
    )


def branches(count: int) -> str:
    names = [f"b{i}" for i in range(count)]
    return program(
        "x:[1,8]",
        *(f"{name}:[1,8] = add(x=x, y=#{i})" for i, name in enumerate(names)),
        f"y:[{count},8] = concat(values=({','.join(names)}), axis=int32(0))",
    )


def dynamic_conv(batch: int) -> str:
    return program(f"x:[{batch},4,1,8], w:[4,4,1,1]", f"y:[{batch},4,1,8] = conv(x=x, weight=w)")


NO = "bool(false)"
SUM = "[1,1] = reduce_sum(x=x, axes=<1>, keep_dims=bool(true))"
MAX = SUM.replace("reduce_sum", "reduce_max")
RELU = unary("relu(x=x)")
SIN = unary("sin(x=x)")
TOPK = program("x:[1,8]", "y:[1,2], i:int32[1,2] = topk(x=x, k=int32(2))")
INLINE_MATMUL = unary(f"matmul(x=x, y=x, transpose_x={NO}, transpose_y={NO})", shape="8,8")
FP32_PORT = program("x:fp32[1,8]", "y:[1,8] = cast(x=x, dtype='fp16')")
FP32_RELU = program("x:fp32[1,8]", "y:fp32[1,8] = relu(x=x)")
TO_INT = unary("cast(x=x, dtype='int32')", result="int32[1,8]")
FLEXIBLE = unary("relu(x=x)", shape="1,?")
WIDE = unary("relu(x=x)", shape="1,1,1,16385")
REFLECT = unary("pad(x=x, pad=<1,1>, mode='reflect')", result="[1,10]")
ARGMAX = "reduce_argmax(x=x, axis=int32(1))"
FIXED_GATHER = unary("gather(x=x, indices=<1,2>, axis=int32(1))", result="[1,2]")
STATE = program("state<tensor<fp16, [1,8]>> s", "y:[1,8] = read_state(input=s)")
CHANNEL_SOFTMAX = unary("softmax(x=x, axis=int32(-3))", shape="1,10,1,8")
OFFSET = "slice_by_size(x=x, begin=<0,1>, size=<1,7>)"
JOINED = chain(f"[1,7] = {OFFSET}", "[1,15] = concat(values=(a,x), axis=int32(1))")
SCALED_FLOOR = chain("floor(x=x)", "mul(x=a, y=#3)")
LOG_SUM_EXP = "reduce_log_sum_exp(x=x, axes=<1>, keep_dims=bool(true))"
LAYER_NORM = "layer_norm(x=x, axes=<1>)"
LOG = "log(x=a, epsilon=#0)"
SELF_TEST = chain("bool[1,8] = not_equal(x=x, y=x)", "select(cond=a, a=#0, b=x)")
TRANSPOSED = ("transpose(x=a, perm=<1,0>)", "matmul(x=b, y=c)")
MASKED = attention(4, ", attn_mask=m")

# rule: [(chip and route, severity or None, program)]
EXAMPLES = {
    "op-unsupported": [
        ("m2", "error", SIN),
        ("m3", None, SIN),
        ("a15", "error", SIN),
        ("iphone-15-pro", None, SIN),
        ("m2 coreml", "note", SIN),
        ("m1", "error", TOPK),
        ("m4", "warning", TOPK),
        ("m4", "warning", unary("silu(x=x)")),
        ("m5", "note", unary("silu(x=x)")),
        ("m4 coreml", None, unary("silu(x=x)")),
        ("m1", None, chain("[] = sin(x=#1)", "add(x=x, y=a)")),
        ("m1", None, chain("sin(x=x)", "relu(x=x)")),
    ],
    "explicit-params": [
        ("m4", "error", unary("gelu(x=x)")),
        ("m4", "error", unary("rsqrt(x=x)")),
        ("m4", "error", unary("log(x=x)")),
        ("m4", "error", unary("inverse(x=x)")),
        ("m4", "error", JOINED),
        ("m4", None, unary("gelu(x=x, mode='EXACT')")),
        ("m4 coreml", None, unary("gelu(x=x)")),
    ],
    "named-params": [
        ("m3", "warning", INLINE_MATMUL),
        ("m5", "note", INLINE_MATMUL),
        ("m5", "warning", JOINED),
        (
            "m3",
            None,
            chain(f"bool[] = const()[val={NO}]", "matmul(x=x, y=x, transpose_x=a)", shape="8,8"),
        ),
    ],
    "dead-output": [
        ("m4", "invalid", program("x:[1,8]", "z:[1,8] = relu(x=x)")),
        ("m4", None, unary("relu(x=nothing)")),
    ],
    "empty-program": [
        ("m5", "error", program("y:[1,8]")),
        ("m5", "error", unary("reshape(x=x, shape=<1,8>)")),
        ("m4", "note", program("y:[1,8]")),
        ("m5", None, unary("mul(x=x, y=#1)")),
        ("m5", None, FP32_PORT),
    ],
    "static-shape": [
        ("m4", "error", FLEXIBLE),
        ("m4", "error", unary("relu(x=x)", shape="1,0")),
        ("m4 coreml", None, FLEXIBLE),
    ],
    "rank-limit": [
        ("m5", "error", unary("relu(x=x)", shape="1,1,2,2,2,2")),
        ("m5 coreml", "note", unary("relu(x=x)", shape="1,1,2,2,2,2")),
        ("m5", None, unary("relu(x=x)", shape="1,2,2,2,2")),
    ],
    "extent-limit": [
        ("m3", "error", WIDE),
        ("m4", None, WIDE),
        ("m1", "error", unary("relu(x=x)", shape="1,1,16385,1")),
        ("m5", "error", unary("relu(x=x)", shape="1,65537,1,1")),
        ("m1", None, unary("relu(x=x)", shape="1,65536,1,1")),
        (
            "m1",
            "error",
            program("x:[1,8]", weight("w", "20000,8"), "y:[1,20000] = linear(x=x, weight=w)"),
        ),
        ("m1", None, conv("1,8,4", "20000,8,1", "1,20000,4")),
    ],
    "dtype": [
        ("m4", "error", program("x:int32[1,8]", "y:[1,8] = cast(x=x, dtype='fp16')")),
        ("m4", "error", unary("greater(x=x, y=#0)", result="bool[1,8]")),
        (
            "m4",
            "error",
            chain(
                "int32[1,8] = cast(x=x, dtype='int32')",
                "int32[1,8] = add(x=a, y=a)",
                "cast(x=b, dtype='fp16')",
            ),
        ),
        ("m1", "error", TO_INT),
        ("m2", None, TO_INT),
        ("m4", "warning", FP32_RELU),
        ("m4 coreml", "note", FP32_RELU),
        ("m4", None, program("x:uint8[1,8]", "y:[1,8] = cast(x=x, dtype='fp16')")),
        ("m4", None, SELF_TEST),
        ("m1 coreml", None, FP32_PORT),
    ],
    "fp32-io": [
        ("m2", "error", FP32_PORT),
        ("m1", "error", unary("cast(x=x, dtype='fp32')", result="fp32[1,8]")),
        ("m5 e5rt", "error", FP32_PORT),
        ("m3 memory", None, FP32_PORT),
        ("m1 coreml", None, FP32_PORT),
    ],
    "conv-bias": [
        ("m4", "warning", conv("1,4,1,8", "4,4,1,1", "1,4,1,8", ", bias=b")),
        ("m4", None, conv("1,4,1,8", "4,4,1,1", "1,4,1,8")),
    ],
    "conv-kernel": [
        ("m1", "error", conv("1,1,14", "1,1,14", "1,1,1")),
        ("m1", None, conv("1,1,13", "1,1,13", "1,1,1")),
        ("m2", None, conv("1,1,16", "1,1,16", "1,1,1")),
        ("m4", "warning", conv("1,1,16", "1,1,16", "1,1,1")),
        ("m5", "error", conv("1,1,16", "1,1,16", "1,1,1")),
        ("m1", "error", conv("1,1,30,1", "1,1,30,1", "1,1,1,1")),
        ("m1", None, conv("1,1,29,1", "1,1,29,1", "1,1,1,1")),
        ("m1", "warning", conv("1,1,2,8", "1,1,3,3", "1,1,2,8", ", pad_type='same'")),
        ("m5", "error", conv("1,1,2,2,2", "1,1,2,2,2", "1,1,1,1,1")),
    ],
    "conv-groups": [
        ("m4", "invalid", conv("1,4,1,8", "3,2,1,1", "1,3,1,8", ", groups=int32(2)")),
        ("m4", None, conv("1,4,1,8", "4,2,1,1", "1,4,1,8", ", groups=int32(2)")),
    ],
    "conv-wide-input": [
        ("m4", "error", conv("1,32000,1,8", "4,32000,1,1", "1,4,1,8")),
        ("m4", "warning", conv("1,20000,1,8", "4,20000,1,1", "1,4,1,8")),
        ("m4", None, conv("1,16384,1,8", "32000,16384,1,1", "1,32000,1,8")),
    ],
    "conv-dynamic-weight": [
        ("m1", "error", dynamic_conv(2)),
        ("m1", None, dynamic_conv(1)),
        ("m2", None, dynamic_conv(2)),
        ("m1", None, conv("2,4,1,8", "4,4,1,1", "2,4,1,8")),
    ],
    "matmul-rank": [
        ("m4", "error", unary("matmul(x=x, y=x)", shape="2,2,2,4,4")),
        ("m4", None, unary("matmul(x=x, y=x)", shape="2,2,4,4")),
    ],
    "pad-axes": [
        ("m4", "error", unary("pad(x=x, pad=<1,0,0,0,0,0>)", shape="1,2,2,2", result="[1,3,2,2]")),
        ("m4", None, unary("pad(x=x, pad=<0,0,1,0,0,0>)", shape="1,2,2,2", result="[1,2,3,2]")),
        ("m1", "error", REFLECT),
        ("m2", None, REFLECT),
    ],
    "arg-axis": [
        ("m1", "error", unary(ARGMAX, shape="1,2049", result="int32[1]")),
        ("m1", None, unary(ARGMAX, shape="1,2048", result="int32[1]")),
        ("m2", None, unary(ARGMAX, shape="1,2049", result="int32[1]")),
    ],
    "gather": [
        ("m4", "warning", program("x:[8], i:int32[2]", "y:[2] = gather(x=x, indices=i)")),
        ("m1", "warning", FIXED_GATHER),
        ("m4", None, FIXED_GATHER),
    ],
    "state-ops": [("m4", "error", STATE), ("m4 coreml", None, STATE)],
    "square-fusion": [
        ("m4", "error", chain("square(x=x)", "tanh(x=a)", shape="1,200")),
        ("m4", None, chain("square(x=x)", "tanh(x=a)", shape="1,192")),
        ("m4", None, chain("mul(x=x, y=x)", "tanh(x=a)", shape="1,200")),
        ("m4", None, chain("square(x=x)", "add(x=a, y=x)", shape="1,200")),
    ],
    "reduce-times-zero": [
        ("m5", "error", chain(MAX, "[1] = squeeze(x=a, axes=<0>)", "[1] = mul(x=#0, y=b)")),
        ("m5", None, chain(SUM, "[1,1] = mul(x=a, y=#0.5)")),
        ("m5", None, unary("mul(x=x, y=#0)")),
    ],
    "sqrt-fusion": [
        ("m4", "warning", chain(SUM, "[1,1] = add(x=a, y=#0.1)", "[1,1] = rsqrt(x=b, epsilon=#0)")),
        ("m1", "warning", chain("sqrt(x=x)", "real_div(x=x, y=a)")),
        ("m4", None, chain(SUM, "[1,1] = pow(x=a, y=#-0.5)")),
        ("m4", None, chain("sqrt(x=x)", "mul(x=a, y=#2)")),
    ],
    "softmax-channel": [
        ("m1", "warning", CHANNEL_SOFTMAX),
        ("m3", "note", CHANNEL_SOFTMAX),
        ("m1", None, unary("softmax(x=x, axis=int32(1))", shape="1,16,1,8")),
        ("m1", None, unary("softmax(x=x)", shape="1,10,1,10")),
    ],
    "program-size": [
        ("m4", "error", conv("1,16384,1,8", "65536,16384,1,1", "1,65536,1,8")),
        ("m4", None, conv("1,16384,1,8", "32768,16384,1,1", "1,32768,1,8")),
    ],
    "sdpa-mask": [("m4", "warning", MASKED), ("m2", "note", MASKED), ("m4", None, attention(4))],
    "mac-saturation": [
        (
            "m4",
            "warning",
            chain(clip("x", 0, 70), "[1,1] = matmul(x=a, y=a, transpose_y=bool(true))"),
        ),
        ("m1", "warning", dot([1] * 33)),
        ("m1", "warning", dot([-1] * 33, call="matmul(x=x, y=w)", shape="{},1")),
        ("m1", "warning", dot([1] * 33, call="matmul(x=w, y=x, transpose_y=bool(true))")),
        ("m1", "warning", dot([20, 20, -20, -20], low=999)),
        ("m1 coreml", "warning", dot([1] * 33)),
        ("m1", None, dot([1] * 32)),
        ("m1", None, dot([20, -20, 20, -20], low=999)),
        ("m1", None, unary("matmul(x=x, y=x)", shape="8,8")),
        (
            "m1",
            "note",
            chain("matmul(x=x, y=x)", clip("a", 0, 100), "matmul(x=b, y=b)", shape="8,8"),
        ),
        (
            "m1",
            "warning",
            unary(
                "conv(x=x, weight=tensor<fp16, [1,2,1]>([[[2],[2]]]))", 0, 9000, "1,2,8", "[1,1,8]"
            ),
        ),
        ("m1", None, unary("conv(x=x, weight=tensor<fp16, [1,1,1]>([[[4]]]))", 0, 9000, "1,1,8")),
    ],
    "mac-underflow": [
        ("m4", "warning", dot([0.01] * 16, high=0.01)),
        ("m4", None, dot([0.5] * 16, high=1)),
    ],
    "slice-width-saturation": [
        ("m1", "warning", unary(OFFSET, -4096, 0, result="[1,7]")),
        ("m3", "warning", unary("slice_by_index(x=x, begin=<0,-2>, end=<1,8>)", result="[1,2]")),
        (
            "m2",
            "warning",
            unary(
                "crop(x=x, crop_height=<0,0>, crop_width=<1,0>)",
                shape="1,1,1,8",
                result="[1,1,1,7]",
            ),
        ),
        (
            "m2",
            "warning",
            program(
                "x:[1,8]", "a:[1,4], y:[1,4] = split(x=x, num_splits=int32(2), axis=int32(-1))"
            ),
        ),
        (
            "m2",
            "note",
            chain("mul(x=x, y=x)", "add(x=a, y=x)", f"[1,7] = {OFFSET.replace('=x', '=b')}"),
        ),
        ("m1", None, unary(OFFSET, -4094, 4094, result="[1,7]")),
        ("m1", None, chain("mul(x=x, y=#0.0625)", f"[1,7] = {OFFSET.replace('=x', '=a')}")),
        (
            "m1",
            None,
            unary("slice_by_size(x=x, begin=<1,0>, size=<1,7>)", shape="2,8", result="[1,7]"),
        ),
        ("m5", None, unary(OFFSET, result="[1,7]")),
    ],
    "width-gather": [
        ("m2", "warning", JOINED),
        ("m3", None, JOINED),
        ("m2", None, JOINED.replace("[0,1]", "[0,0]")),
    ],
    "transpose-matmul-inf": [
        (
            "m5",
            "warning",
            chain(clip("x", 0, 2000), TRANSPOSED[0], "tanh(x=x)", TRANSPOSED[1], shape="8,8"),
        ),
        (
            "m5",
            None,
            chain(clip("x", 0, 20), TRANSPOSED[0], "tanh(x=x)", TRANSPOSED[1], shape="8,8"),
        ),
        ("m5", None, chain("relu(x=x)", TRANSPOSED[0], "tanh(x=x)", TRANSPOSED[1], shape="8,8")),
    ],
    "round-scale-dropped": [
        ("m5", "warning", chain("ceil(x=x)", "mul(x=tensor<fp16, [1]>([3]), y=a)")),
        (
            "m5",
            "warning",
            chain("round(x=x)", "[8] = reshape(x=a, shape=<8>)", "[8] = mul(x=b, y=#3)"),
        ),
        ("m4", "note", SCALED_FLOOR),
        ("m5", None, chain("floor(x=x)", "mul(x=a, y=#1)")),
        ("m5", None, chain("floor(x=x)", "mul(x=a, y=tensor<fp16, [2]>([3,3]))", shape="2")),
    ],
    "round-large": [
        ("m5", "warning", unary("round(x=x)", -1024, 0)),
        ("m5", None, unary("round(x=x)", -1023, 1023)),
        ("m5", None, unary("round(x=x)", 2048, 4000)),
        (
            "m5",
            None,
            chain(
                "abs(x=x)",
                "bool[1,8] = less(x=a, y=#1024)",
                "round(x=x)",
                "select(cond=b, a=c, b=x)",
            ),
        ),
        (
            "m5",
            "warning",
            chain(
                "abs(x=x)",
                "bool[1,8] = less(x=a, y=#1024)",
                "round(x=x)",
                "select(cond=b, a=x, b=c)",
            ),
        ),
    ],
    "softplus-collapse": [
        ("m5", "warning", chain(clip("x", -1, 1), "mul(x=a, y=#20)", "softplus(x=b)")),
        ("m5", "note", chain("matmul(x=x, y=x)", "softplus(x=a)", shape="8,8")),
        ("m5", None, chain("tanh(x=x)", "softplus(x=a)")),
        ("m5", None, chain("abs(x=x)", "mul(x=a, y=#-1)", "softplus(x=b)")),
        (
            "m5",
            None,
            chain("bool[1,8] = greater(x=x, y=#10)", "softplus(x=x)", "select(cond=a, a=x, b=b)"),
        ),
        (
            "m5",
            "warning",
            chain("bool[1,8] = greater(x=x, y=#20)", "softplus(x=x)", "select(cond=a, a=x, b=b)"),
        ),
    ],
    "exp-overflow": [
        ("m4", "warning", unary("exp(x=x)", 0, 11.094)),
        ("m4", "warning", unary("exp2(x=x)", 0, 16)),
        ("m4", None, chain("exp(x=x)", "add(x=#1, y=a)", "real_div(x=x, y=b)")),
        ("m4", "warning", chain("exp(x=x)", "add(x=#1, y=a)", "real_div(x=a, y=b)")),
        ("m4", "warning", chain(clip("x", 0, 6), "add(x=a, y=a)", "exp(x=b)")),
        ("m4", None, unary("exp(x=x)", -100, 11.086)),
        ("m4", None, chain(MAX, "sub(x=x, y=a)", "exp(x=b)")),
    ],
    "square-overflow": [
        ("m4", "warning", unary("square(x=x)", -256, 0)),
        ("m4", "warning", unary("mul(x=x, y=x)", 0, 300)),
        ("m4", "warning", unary("pow(x=x, y=#2)", 0, 300)),
        ("m4", "warning", unary(LAYER_NORM, -100, 100)),
        ("m4", "warning", unary("reduce_sum_square(x=x)", 0, 100, result="[]")),
        ("m4", "warning", chain(clip("x", 0, 100), "mul(x=a, y=a)", SUM.replace("=x", "=b"))),
        ("m4", None, unary(LAYER_NORM, -90, 90)),
        ("m4", None, unary("square(x=x)", -255, 255)),
        ("m4", None, unary("mul(x=x, y=x)")),
    ],
    "nan-lost": [
        ("m1", "warning", SELF_TEST),
        ("m1", "warning", unary("maximum(x=x, y=#nan)")),
        ("m1", "warning", chain(clip("x", 0, 1), LOG)),
        ("m1", None, chain(clip("x", 0, 1), "log(x=a, epsilon=#0.0001)")),
        ("m1", None, chain("bool[1,8] = not_equal(x=x, y=#1)", "select(cond=a, a=#0, b=x)")),
    ],
    "trig-accuracy": [
        ("m5", "warning", SIN),
        ("m1", "warning", unary("atan(x=x)")),
        ("m5", None, unary("cos(x=x)", -0.5, 0.5)),
    ],
    "dispatch-bound": [
        ("m4", "note", RELU),
        ("m4", None, conv("1,2048,1,512", "2048,2048,1,1", "1,2048,1,512")),
    ],
    "working-set": [
        ("m4", "note", unary("relu(x=x)", shape="1025,1024")),
        ("m4", None, unary("relu(x=x)", shape="1024,1024")),
    ],
    "narrow-width": [
        ("m4", "note", conv("1,4,64,1", "4,4,1,1", "1,4,64,1")),
        ("m4", None, conv("1,4,1,64", "4,4,1,1", "1,4,1,64")),
    ],
    "attention-tile": [("m4", "note", attention(1500)), ("m4", None, attention(512))],
    "compile-blowup": [("m1", "note", branches(12)), ("m1", None, branches(11))],
    "mask-infinite": [
        (
            "m4",
            "warning",
            chain("add(x=x, y=tensor<fp16, [2]>([0,-inf]))", "softmax(x=a)", shape="2"),
        ),
        (
            "m4",
            "warning",
            chain("[] = cast(x=fp32(-1e9), dtype='fp16')", "mul(x=x, y=a)", "softmax(x=b)"),
        ),
        ("m4", None, chain("add(x=x, y=tensor<fp16, [2]>([0,-65504]))", "softmax(x=a)", shape="2")),
        ("m4", None, chain("maximum(x=x, y=#-inf)", "softmax(x=a)")),
        ("m4", None, chain("add(x=x, y=#-inf)", "maximum(x=a, y=#-10000)", "softmax(x=b)")),
    ],
    "logsumexp-overflow": [
        ("m4", "warning", unary(LOG_SUM_EXP, 0, 8, "1,32", "[1,1]")),
        ("m4", None, unary(LOG_SUM_EXP, 0, 7.5, "1,32", "[1,1]")),
        ("m4", None, chain(MAX, "sub(x=x, y=a)", f"[1,1] = {LOG_SUM_EXP.replace('=x', '=b')}")),
    ],
    "log-of-softmax": [
        ("m4 coreml", "warning", chain("softmax(x=x)", LOG)),
        (
            "m4",
            "warning",
            chain("softmax(x=x)", "[8,1] = transpose(x=a, perm=<1,0>)", "[8,1] = log(x=b)"),
        ),
        ("m4", "warning", chain("sigmoid(x=x)", LOG)),
        ("m4", None, chain("softmax(x=x)", "log(x=a, epsilon=#0.0001)")),
        ("m4", None, chain("tanh(x=x)", "softmax(x=a)", "log(x=b)")),
        ("m4", "warning", chain("softmax(x=x)", "add(x=#1e-9, y=a)", "log(x=b)")),
        ("m4", "warning", chain("softmax(x=x)", clip("a", 1e-12, 1), "log(x=b)")),
        ("m4", None, chain("softmax(x=x)", "add(x=a, y=#0.0001)", "log(x=b)")),
    ],
    "fp16-overflow": [
        ("m4", "warning", chain(clip("x", 0, 10), "exp(x=a)", SUM.replace("=x", "=b"))),
        ("m4", None, chain(clip("x", 0, 9), "exp(x=a)", SUM.replace("=x", "=b"))),
        ("m4", None, chain(SUM)),
    ],
}


@pytest.mark.parametrize(
    ("rule", "target", "severity", "text"),
    [
        pytest.param(rule, *example, id=f"{rule}-{number}")
        for rule, examples in EXAMPLES.items()
        for number, example in enumerate(examples)
    ],
)
def test_rule(anekit, tmp_path, rule, target, severity, text):
    chip, _, route = target.partition(" ")
    path = tmp_path / "model.mil"
    path.write_text(text)
    result = anekit("check", path, "--chip", chip, "--route", route or "client", "--json")
    findings = json.loads(result.stdout)["findings"]
    if rule != "dead-output" and severity != "invalid":
        assert not [f["message"] for f in findings if f["severity"] == "invalid"], text
    gravest = next((f["severity"] for f in findings if f["rule"] == rule), None)
    assert gravest == severity, f"{text}\n{result.stdout}"


def test_every_rule_of_the_checker_has_an_example_and_a_near_miss():
    rows = re.findall(r"^\| \d+ \| `([\w-]+)` \|.*\| checker \|", RULES_PAGE.read_text(), re.M)
    assert len(rows) > 40
    for rule in rows:
        assert {severity is None for _, severity, _ in EXAMPLES[rule]} == {True, False}, rule
