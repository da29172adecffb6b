"""lstm, gru and rnn against PyTorch, and against ONNX Runtime for what PyTorch lacks."""

from itertools import product

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from op_harness import FLOATS, Case, Input, check, check_refused, normal

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
# Where each of the judge's gates stands among MIL's.
TORCH_ORDER = {"rnn": [0], "gru": [0, 2, 1], "lstm": [0, 1, 3, 2]}
ONNX_ORDER = {"rnn": [0], "gru": [2, 0, 1], "lstm": [0, 2, 1, 3]}
ONNX_ACTIVATIONS = {
    "sigmoid": ("Sigmoid", None),
    "tanh": ("Tanh", None),
    "relu": ("Relu", None),
    "linear": ("Affine", (1.0, 0.0)),
    "scaled_tanh": ("ScaledTanh", (1.0, 1.0)),
    "hard_sigmoid": ("HardSigmoid", (0.2, 0.5)),
}
# (steps, batch, input size, hidden size)
SIZES = [(1, 1, 1, 1), (5, 2, 7, 3), (1, 1, 33, 16), (4, 3, 16, 17), (3, 1, 5, 35)]
# A gate's sum and its activation are each good to a few epsilons, and every step adds as much.
SLACK = 64


def reordered(array, order):
    blocks = np.split(array, len(order))
    return np.concatenate([blocks[gate] for gate in order])


def layer_arguments(rng, op, dtype, sizes, direction, has_bias=True):
    steps, batch, inputs, hidden = sizes
    suffixes, rows = ("", "_back") if direction == "bidirectional" else ("",), GATES[op] * hidden
    args = {"x": normal(rng, (steps, batch, inputs), dtype), "direction": direction}
    for state in ("initial_h", "initial_c") if op == "lstm" else ("initial_h",):
        args[state] = normal(rng, (batch, len(suffixes) * hidden), dtype)
    for suffix in suffixes:
        args[f"weight_ih{suffix}"] = normal(rng, (rows, inputs), dtype, inputs**-0.5)
        args[f"weight_hh{suffix}"] = normal(rng, (rows, hidden), dtype, hidden**-0.5)
        args[f"bias{suffix}"] = normal(rng, rows, dtype) if has_bias else None
    return args


def layer_case(op, args, outputs, states, **options):
    """`states` are [directions, batch, hidden]."""
    finals = [np.concatenate(list(state), axis=-1) for state in states]
    expected = [outputs if args.get("output_sequence") else finals[0][None], *finals]
    live = {key: Input(args[key]) for key in ("x", "initial_h", "initial_c") if key in args}
    expected = tuple(value.astype(np.float64) for value in expected)
    scale = max(1, *(np.abs(value).max() for value in (outputs, *finals)))
    return Case(op, args | live, expected, slack=SLACK, scale=scale, **options)


def judge_inputs(args):
    """coremltools' tests compare a reverse layer with a forward one on reversed input, and do not
    turn the outputs back."""
    x = args["x"][::-1].copy() if args["direction"] == "reverse" else args["x"]
    count = 2 if args["direction"] == "bidirectional" else 1
    states = [np.stack(np.split(args[key], count, -1)) for key in args if key.startswith("initial")]
    return x, states, ("", "_back")[:count]


@torch.no_grad()
def torch_case(op, args):
    x, states, suffixes = judge_inputs(args)
    options = {"nonlinearity": args["activation"]} if op == "rnn" else {}
    sizes = (x.shape[2], args["weight_hh"].shape[1])
    layer = getattr(torch.nn, op.upper())(*sizes, bidirectional=len(suffixes) == 2, **options)
    layer.double()
    names = {"weight_ih": "weight_ih", "weight_hh": "weight_hh"}
    names |= {"bias_ih": "input_bias", "bias_hh": "bias"}
    for suffix, (theirs, ours) in product(suffixes, names.items()):
        parameter = getattr(layer, f"{theirs}_l0{'_reverse' if suffix else ''}").zero_()
        if args.get(ours + suffix) is not None:
            parameter.copy_(torch.from_numpy(reordered(args[ours + suffix], TORCH_ORDER[op])))
    initial = tuple(torch.from_numpy(state).double() for state in states)
    outputs, finals = layer(torch.from_numpy(x).double(), initial if op == "lstm" else initial[0])
    finals = finals if op == "lstm" else (finals,)
    return layer_case(op, args, outputs.numpy(), [state.numpy() for state in finals])


def onnx_case(op, args, activations):
    x, states, suffixes = judge_inputs(args)

    def stacked(name, order=ONNX_ORDER[op]):
        return np.stack([reordered(args[name + suffix], order) for suffix in suffixes])

    feeds = {"x": x, "w": stacked("weight_ih"), "r": stacked("weight_hh")}
    feeds |= {"b": np.concatenate([stacked("bias"), 0 * stacked("bias")], 1), "": None}
    feeds |= dict(zip("hc", states, strict=False))
    if op == "lstm":
        feeds["p"] = stacked("peephole", [0, 2, 1])
    chosen = [ONNX_ACTIVATIONS[args[key]] for key in activations] * len(suffixes)
    attributes = {"activations": [name for name, _ in chosen], "hidden_size": states[0].shape[2]}
    attributes["direction"] = "bidirectional" if len(suffixes) == 2 else "forward"
    if pairs := [pair for _, pair in chosen if pair]:
        attributes["activation_alpha"], attributes["activation_beta"] = zip(*pairs, strict=True)
    results = ["y", "yh", "yc"][: 1 + len(states)]
    node = helper.make_node(op.upper(), list(feeds), results, **attributes)
    del feeds[""]
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        for names in (feeds, results)
    ]
    graph = helper.make_graph([node], op, *ports)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs, *finals = session.run(None, {k: v.astype(np.float32) for k, v in feeds.items()})
    return layer_case(op, args, np.concatenate(list(outputs.swapaxes(0, 1)), -1), finals)


def plain_cases(dtype):
    rng = np.random.default_rng(1)
    forms = product(GATES, ("forward", "reverse", "bidirectional"), SIZES)
    for i, (op, direction, sizes) in enumerate(forms):
        if direction == "bidirectional" and op != "lstm":
            continue
        args = layer_arguments(rng, op, dtype, sizes, direction, has_bias=i % 4 != 0)
        args["output_sequence"] = i % 3 != 0
        if op == "rnn":
            args["activation"] = ("tanh", "relu")[i % 2]
        if op == "gru":
            args |= {"reset_after": True, "input_bias": normal(rng, 3 * sizes[3], dtype)}
        yield torch_case(op, args)


@pytest.mark.parametrize("dtype", FLOATS)
def test_layers_of_pytorch(engine, tmp_path, dtype):
    check(engine, tmp_path, plain_cases(dtype))


def test_unknown_dimensions(engine, tmp_path):
    check(engine, tmp_path, plain_cases(np.float32), "flexible")


@pytest.mark.parametrize(("dtype", "opset"), [(np.float32, 15), (np.float16, 17)])
def test_peepholes_activations_and_early_reset(engine, tmp_path, dtype, opset):
    rng = np.random.default_rng(2)
    cases = []
    for i, name in enumerate(ONNX_ACTIVATIONS):
        gate, sizes = ("sigmoid", "hard_sigmoid")[i % 2], SIZES[1 + i % 3]
        settings = {"recurrent_activation": gate, "cell_activation": name, "activation": "tanh"}
        if i % 3 == 0:
            settings |= {"cell_activation": "tanh", "activation": name}
        args = layer_arguments(rng, "lstm", dtype, sizes, ("bidirectional", "reverse")[i % 2])
        for suffix in ("", "_back")[: 2 - i % 2]:
            args[f"peephole{suffix}"] = normal(rng, 3 * sizes[3], dtype)
        cases.append(onnx_case("lstm", args | settings | {"output_sequence": True}, settings))
        settings = {"recurrent_activation": gate, "activation": name}
        args = layer_arguments(rng, "gru", dtype, sizes, ("forward", "reverse")[i % 2])
        cases.append(onnx_case("gru", args | settings | {"output_sequence": True}, settings))
    for case in cases:
        case.opset = opset
    check(engine, tmp_path, cases)


def test_clip_bounds_the_cell_state(engine, tmp_path):
    """As coremltools' tests expect of Core ML; ONNX clips the gates' inputs instead."""
    args = layer_arguments(np.random.default_rng(3), "lstm", np.float32, (4, 2, 5, 19), "forward")
    x, h, c = (args[key].astype(np.float64) for key in ("x", "initial_h", "initial_c"))
    for row in x:
        sums = row @ args["weight_ih"].T + h @ args["weight_hh"].T + args["bias"]
        take, keep, give, _ = np.split(1 / (1 + np.exp(-sums)), 4, -1)
        c = np.clip(keep * c + take * np.tanh(np.split(sums, 4, -1)[3]), -0.25, 0.25)
        h = give * np.tanh(c)
    check(engine, tmp_path, [layer_case("lstm", args | {"clip": 0.25}, h, [h[None], c[None]])])


@pytest.mark.parametrize(
    ("op", "changes", "opset", "words"),
    [
        ("lstm", {"direction": "bidirectional"}, 18, "weight_ih_back"),
        ("gru", {"direction": "bidirectional"}, 18, "reverse"),
        ("lstm", {"initial_c": np.zeros((1, 3))}, 18, "[2, 3]"),
        ("lstm", {"weight_ih": np.zeros((12, 6))}, 18, "[12, 7]"),
        ("lstm", {"peephole": np.zeros(12)}, 18, "[9]"),
        ("lstm", {"clip": -1.0}, 18, "clip is -1"),
        ("rnn", {"activation": "gelu"}, 18, "scaled_tanh"),
        ("rnn", {"x": np.zeros((5, 7))}, 18, "rank 3"),
        ("gru", {"reset_after": True}, 17, "reset_after"),
        ("rnn", {"x": np.zeros((5, 2, 7), np.float16)}, 16, "fp16"),
    ],
)
def test_refusals(anekit, tmp_path, op, changes, opset, words):
    args = layer_arguments(np.random.default_rng(0), op, np.float32, SIZES[1], "forward")
    results = (np.zeros((1, 2, 3)), *[np.zeros((2, 3))] * (2 if op == "lstm" else 1))
    check_refused(anekit, tmp_path, Case(op, args | changes, results, opset=opset), words)
