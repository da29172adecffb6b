"""Calls all of the public API, with one argument wrong at a time. Usage: sweep.py SEED SHARE

It runs in an empty folder, and prints each call first, so that a crash names its cause."""

import inspect
import operator
import os
import random
import sys
import warnings
from pathlib import Path

import numpy as np
from python_support import BYTE_LLAMA, DURATIONS, TEXT, TRAINING, anekit, counter, doubler

# A wrong path may look like a hub name.
os.environ.update(HF_HUB_OFFLINE="1", HF_HOME="home")
CLEAN_ERRORS = (anekit.Error, TypeError, ValueError, IndexError, OverflowError)
# A large number there is no mistake: it asks for long work.
LONG_WORK = {"steps", "epochs", "accumulate", "batch", "lora_rank"}
X = {"x": np.ones((2, 3))}
CHAT = [{"role": "user", "content": "a"}]
DEVICE = anekit.Device("cpu", threads=1)
MODULE = doubler()
PROGRAM = DEVICE.compile(MODULE)
anekit.train(BYTE_LLAMA, TEXT, "trained", steps=1, **TRAINING)
LLM = anekit.LanguageModel("trained", DEVICE, context=32)
TRAIN = TRAINING | {"model": BYTE_LLAMA, "data": TEXT, "steps": 1, "seq": 4, "batch": 1}


def wrong_values():
    closed, finished = anekit.Device("ref"), anekit.Builder()
    closed.close()
    stale = finished.input("x", (2, 3))
    finished.finish(y=stale)
    numbers = [0, -1, 3, 2**31, 2**32 + 1, 2**63, 2**64, -(2**63) - 1, 10**400, True]
    numbers += [0.5, float("nan"), float("inf"), 1e300, 1j]
    texts = ["", "x", "x\0y", "\ud800", "%s%n", "é" * 5000, b"x", b"\xff\0", Path("absent")]
    arrays = [np.ones(()), np.ones(0), np.ones((1,) * 20), np.array(["a"]), np.array([None])]
    arrays += [np.full(3, -(2**40)), np.zeros(2, "i4,f4"), np.ones((2, 3), "M8[s]")]
    handles = [closed, MODULE, PROGRAM, PROGRAM.buffer("x"), stale, anekit.Builder().input("x", ())]
    plain = [None, ..., object(), len, slice(0, 1, 0), [[1], [1, 2]], (2**40, 2**40), [1] * 17]
    plain += numbers + texts + arrays + handles
    nested = [{"x": value} for value in plain] + [[value] for value in plain]
    chats = [[{"role": "user", "content": value, "x": value}] for value in (None, 1, "\0", len)]
    return [*plain, *nested, *chats, [], {}, {1: 2}, {"x\0": 1}]


def graph():
    b = anekit.Builder()
    return b, b.input("x", (2, 3))


def on_graph(name, /, **good):
    """`...` stands for a value of the builder."""

    def prepare():
        b, x = graph()
        owner = b if name in vars(anekit.Builder) else x
        return getattr(owner, name), {k: x if v is ... else v for k, v in good.items()}

    return prepare


def on(make, name, /, **good):
    return lambda: (getattr(make(), name), good)


def request():
    made = anekit.Request(PROGRAM)
    made.buffer("x")
    return made


def trainer():
    return anekit.Trainer(out="out", overwrite=True, holdout=0.02, **TRAIN)


def calls():
    """By name: what gives the callable, and arguments with which it succeeds."""
    chip = {"model": MODULE, "chip": "m4"}
    table = {
        name: on(lambda: anekit, name, **good)
        for name, good in {
            "Builder": {},
            "Device": {"name": "ref"},
            "LanguageModel": {"model": "trained", "device": DEVICE, "context": 8},
            "Module": {"path": DURATIONS},
            "Request": {"program": PROGRAM},
            "State": {"model": anekit.load(MODULE, DEVICE)},
            "Tokenizer": {"model": BYTE_LLAMA},
            "Trainer": TRAIN,
            "check": chip,
            "chips": {},
            "diff": {"model": MODULE, "device": "ref", "samples": X},
            "estimate": chip,
            "fetch": {"model": BYTE_LLAMA},
            "generate": {"model": "trained", "prompt": "a", "max_tokens": 1, "device": DEVICE},
            "gradients": {"model": MODULE},
            "legalize": chip,
            "load": {"model": MODULE, "device": "sim:m1", "threads": 1},
            "train": TRAIN,
        }.items()
    }
    prompt = {"prompt": "a", "max_tokens": 2}
    methods = {
        "Buffer": (
            lambda: PROGRAM.buffer("x"),
            {"read": {}, "view": {}, "write": {"array": X["x"]}},
        ),
        "Device": (lambda: DEVICE, {"compile": {"model": MODULE}}),
        "LanguageModel": (
            lambda: LLM,
            {
                "generate": prompt,
                "stream": prompt,
                "logits": {"prompt": "a"},
                "score": {"text": "ab"},
            },
        ),
        "Model": (lambda: anekit.load(MODULE, DEVICE), {"make_state": {}, "predict": {"data": X}}),
        "Module": (
            lambda: MODULE,
            {
                "describe": {},
                "parse": {"text": DURATIONS.read_text()},
                "save": {"path": "saved.mil", "overwrite": True},
            },
        ),
        "Program": (lambda: PROGRAM, {"buffer": {"port": "x"}, "run": {"inputs": X}}),
        "Request": (
            request,
            {
                "bind": {"port": "x", "buffer": PROGRAM.buffer("x")},
                "buffer": {"port": "x"},
                "run": {},
            },
        ),
        "State": (
            anekit.load(counter(), DEVICE).make_state,
            {"read_state": {"name": "total"}, "write_state": {"name": "total", "value": [1, 2]}},
        ),
        "Stream": (lambda: LLM.stream("a"), {"close": {}}),
        "Tokenizer": (
            lambda: LLM.tokenizer,
            {
                "decode": {"ids": [1]},
                "encode": {"text": "a"},
                "encode_chat": {"messages": CHAT},
                "render_chat": {"messages": CHAT},
                "token_to_id": {"token": "a"},
            },
        ),
        "Trainer": (trainer, {"close": {}, "evaluate": {}, "run": {}, "save": {}, "step": {}}),
    }
    for kind, (make, names) in methods.items():
        table |= {f"{kind}.{name}": on(make, name, **good) for name, good in names.items()}
    port = {"name": "p", "shape": (2,)}
    for name, good in {
        "Builder.cond": {"pred": True, "then": lambda: 1, "otherwise": lambda: 2},
        "Builder.constant": {"value": [1.5]},
        "Builder.finish": {"y": ...},
        "Builder.function": {"name": "f"},
        "Builder.gradients": {"outputs": ..., "by": ..., "seeds": ...},
        "Builder.input": port,
        "Builder.output": {"name": "y", "value": ...},
        "Builder.state": port,
        "Builder.while_loop": {"condition": lambda i: i < 1, "body": abs, "loop_vars": [1]},
        "Value.astype": {"dtype": "fp16"},
        **{f"Value.{name}": {} for name in ("max", "mean", "min", "sum")},
    }.items():
        table[name] = on_graph(name.split(".")[1], **good)
    for name, (function, good) in {
        "Builder.op": (lambda op, first, y: graph()[0].op(op, first, y=y), ("add", 1, 2)),
        "Value.reshape": (lambda shape: graph()[1].reshape(shape), (6,)),
        "Value.transpose": (lambda axes: graph()[1].transpose(axes), ((1, 0),)),
        "index": (lambda key: graph()[1][key], (0,)),
        "operators": (lambda y: [f(graph()[1], y) for f in (operator.eq, operator.pow)], (1,)),
    }.items():
        arguments = dict(zip(inspect.signature(function).parameters, good, strict=True))
        table[name] = lambda function=function, arguments=arguments: (function, arguments)
    return table


def public_callables():
    for name in anekit.__all__:
        value = getattr(anekit, name)
        if inspect.isfunction(value):
            yield name
        else:
            members = [m for m in vars(value) if m[0] != "_" and callable(getattr(value, m))]
            yield from (f"{name}.{member}" for member in members)


def attempt(label, function, arguments):
    print(label, flush=True)
    try:
        result = function(**arguments)
        if isinstance(result, anekit.Stream):
            list(result)
    except CLEAN_ERRORS:
        return 1
    return 0


def sweep_calls(table, wrong, rng, share):
    refusals = 0
    for name, prepare in table.items():
        function, good = prepare()
        function(**good)
        named = [
            p.name for p in inspect.signature(function).parameters.values() if "*" not in str(p)
        ]
        del function
        for parameter in dict.fromkeys([*named, *good]):
            for index in rng.sample(range(len(wrong)), round(share * len(wrong))):
                value = wrong[index]
                if not (parameter in LONG_WORK and isinstance(value, int | float) and value > 0):
                    function, good = prepare()
                    label = f"{name}({parameter}=wrong[{index}])"
                    refusals += attempt(label, function, good | {parameter: value})
                    del function
    return refusals


def sweep_ops(wrong, rng, share):
    plausible = [0, 1, -1, 2, 2**31 - 1, [0], [1, 1], [-5, 2**30], [], 0.5, "same", True, X["x"]]
    for op in anekit._ops.op_names():
        params = anekit._ops.params_of(op, "ios18").values()
        for turn in range(round(share * 100)):
            b, x = graph()
            pool = [x] * 8 + plausible + rng.sample(wrong, 2)
            chosen = [p.name for p in params if not p.is_optional or rng.random() < 0.3]
            attempt(f"{op} {turn}", getattr(b, op), {name: rng.choice(pool) for name in chosen})


def main(seed, share):
    warnings.simplefilter("ignore")
    table, wrong, rng = calls(), wrong_values(), random.Random(seed)
    left_out = set(public_callables()) - set(table) - {"Program.close"}
    assert not left_out, f"add these to calls(): {left_out}"
    refusals = sweep_calls(table, wrong, rng, share)
    sweep_ops(wrong, rng, share)
    print(refusals)


main(int(sys.argv[1]), float(sys.argv[2]))
