"""Runs single ops against values that PyTorch or NumPy computed.

    def test_relu(engine, tmp_path):
        x = normal(np.random.default_rng(0), (3, 67), np.float16)
        check(engine, tmp_path, [Case("relu", {"x": Input(x)}, np.maximum(x, 0), exact=True)])

All cases of one opset go into one MIL program, because qemu is slow to start. Each result is
declared with the judge's shape, so loading the program tests type inference.

An argument is an Input (fed at run time), an array, list, number or string (a constant), a Typed
(a constant of a dtype that NumPy lacks), a Case (that op's first result), a tuple of those (a
variadic argument) or None (omitted). Python floats and float64 arrays take the dtype of the case's
first fp16 or fp32 argument, and int64 becomes int32. The same holds for expected values, so a judge
should compute in float64 from arguments that are already rounded.
"""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pytest

FLOATS = (np.float32, np.float16)
# Around the vector widths of 4, 8 and 16 lanes, and past four vectors of the widest.
WIDTHS = (1, 3, 4, 7, 8, 15, 16, 17, 33, 67, 131)
# What becomes of each Input: it stays, it is a constant, or its sizes are declared as `?`.
FORMS = ("inputs", "constants", "flexible")
FP32_EPSILON = float(np.finfo(np.float32).eps)


@dataclass
class Input:
    """A value that arrives at run time, so that constant folding cannot hide the kernel."""

    value: Any
    fixed: bool = False  # keep its shape when the others are declared flexible


@dataclass
class Typed:
    """A constant with a MIL dtype of its own, such as uint4."""

    value: Any
    dtype: str


@dataclass
class Case:
    """One op. Unless `exact`, a float result may be off by

        epsilon of its dtype * |expected|  +  slack * fp32's epsilon * scale.

    The first term is the rounding of the result. The second is the fp32 arithmetic of `cpu`, whose
    error goes with the size of the intermediate values: `scale` is that size, a number or an array,
    and by default the greatest expected magnitude.
    """

    op: str
    args: dict[str, Any]
    expected: Any  # an array or a tensor; a tuple for several results
    exact: bool = False
    slack: float = 8
    scale: Any = None
    opset: int = 18
    attributes: dict[str, Any] = field(default_factory=dict)  # as constexpr ops have up to ios17


def normal(rng, shape, dtype, spread=1.0):
    """Normal values, or for integers and bools a small range that has repeats."""
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    if np.issubdtype(dtype, np.integer):
        return np.asarray(rng.integers(max(-50, np.iinfo(dtype).min), 50, shape), dtype)
    return np.asarray(spread * rng.standard_normal(shape), dtype)


def random_shape(rng, rank):
    """Small axes, but for one, most often the last, whose size is among WIDTHS."""
    shape = [int(size) for size in rng.integers(1, 5, rank)]
    if rank:
        shape[-1 if rng.random() < 0.6 else rng.integers(rank)] = int(rng.choice(WIDTHS))
    return tuple(shape)


def as_array(value):
    return np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)


def narrowed(value, float_dtype):
    array = as_array(value)
    narrow = {"float64": float_dtype, "int64": np.int32}.get(array.dtype.name, array.dtype)
    with np.errstate(over="ignore"):
        return array.astype(narrow)


def dtype_name(dtype):
    dtype = np.dtype(dtype)
    return "string" if dtype.kind == "U" else dtype.name.replace("float", "fp")


def type_text(dtype, shape):
    return f"tensor<{dtype}, [{', '.join(map(str, shape))}]>" if len(shape) else dtype


def value_text(value):
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f'"{value}"'
    return value.hex() if isinstance(value, float) else str(value)


def literal(value, float_dtype=np.float32):
    if isinstance(value, Typed):
        array, dtype = as_array(value.value), value.dtype
    else:
        array = narrowed(value, float_dtype)
        dtype = dtype_name(array.dtype)
    return f"{type_text(dtype, array.shape)}({value_text(array.tolist() if array.size else [])})"


def several(value):
    return value if isinstance(value, tuple) else (value,)


def float_dtype_of(case):
    for argument in (*case.args.values(), *case.attributes.values()):
        for value in several(argument):
            if isinstance(value, Case):
                return float_dtype_of(value)
            array = as_array(value.value if isinstance(value, Input | Typed) else value)
            if array.dtype in FLOATS:
                return array.dtype.type
    return np.float32


def program_text(parameters, statements, results, opset=18):
    body = "".join(f"        {statement}\n" for statement in statements)
    return (
        f"program(1.3)\n{{\n    func main<ios{opset}>({', '.join(parameters)}) {{\n"
        f"{body}    }} -> ({', '.join(results)});\n}}\n"
    )


class Program:
    """Collects cases as MIL statements, in one of FORMS."""

    def __init__(self, form="inputs"):
        self.form = form
        self.parameters, self.statements, self.inputs = [], [], {}

    def declare(self, name, array, fixed=False):
        shape = "?" * array.ndim if self.form == "flexible" and not fixed else array.shape
        return f"{type_text(dtype_name(array.dtype), shape)} {name}"

    def operand(self, value, float_dtype):
        if isinstance(value, Case):
            return self.add(value)[0]
        if isinstance(value, Input) and self.form != "constants":
            name = f"in{len(self.inputs)}"
            self.inputs[name] = narrowed(value.value, float_dtype)
            self.parameters.append(self.declare(name, self.inputs[name], value.fixed))
            return name
        text = literal(value.value if isinstance(value, Input) else value, float_dtype)
        name = f"c{len(self.statements)}"
        self.statements.append(f"{text[: text.index('(')]} {name} = const()[val = {text}];")
        return name

    def add(self, case):
        """Appends the op and returns the names of its results."""
        dtype = float_dtype_of(case)
        arguments = []
        for key, value in case.args.items():
            if value is not None:
                names = ", ".join(self.operand(item, dtype) for item in several(value))
                arguments.append(
                    f"{key} = ({names})" if isinstance(value, tuple) else f"{key} = {names}"
                )
        expected = [narrowed(value, dtype) for value in several(case.expected)]
        results = [f"{case.op}_{len(self.statements)}_{i}" for i in range(len(expected))]
        attributes = ", ".join(f"{k} = {literal(v, dtype)}" for k, v in case.attributes.items())
        self.statements.append(
            f"{', '.join(map(self.declare, results, expected))} = {case.op}({', '.join(arguments)})"
            + (f"[{attributes}];" if attributes else ";")
        )
        return results


def run_text(engine, folder: Path, text, inputs, *flags, check=True):
    """Runs MIL text on arrays by name. Returns the process and a function that reads an output."""
    __tracebackhide__ = True
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.mil").write_text(text)
    arguments = []
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        arguments += ["--input", f"{name}={name}.npy"]
    process = engine(
        "run", "model.mil", *arguments, "--output-dir", "out", *flags, check=check, cwd=folder
    )
    return process, lambda name: np.load(folder / "out" / f"{name}.npy")


def describe(value):
    if isinstance(value, Case):
        arguments = (f"{k}={describe(v)}" for k, v in value.args.items() if v is not None)
        return f"{value.op}({', '.join(arguments)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(describe, value))})"
    array = as_array(value.value if isinstance(value, Input | Typed) else value)
    is_setting = array.size <= 8 and not isinstance(value, Input)
    return str(array.tolist()) if is_setting else f"{dtype_name(array.dtype)}{list(array.shape)}"


def mismatch(case, found, expected):
    """What is wrong with one result, or None."""
    rounded = narrowed(expected, float_dtype_of(case))
    if (found.dtype, found.shape) != (rounded.dtype, rounded.shape):
        return f"got {found.dtype}{found.shape}, expected {rounded.dtype}{rounded.shape}"
    good = found == rounded
    if found.dtype.kind == "f":
        good |= np.isnan(found) & np.isnan(rounded)
    if found.dtype.kind == "f" and not case.exact:
        precise, limits = as_array(expected).astype(np.float64), np.finfo(found.dtype)
        size = np.where(np.isfinite(precise), np.abs(precise), 0)
        scale = size.max(initial=0) if case.scale is None else as_array(case.scale)
        bound = float(limits.eps) * size + case.slack * FP32_EPSILON * scale
        with np.errstate(invalid="ignore"):
            good |= np.abs(found - precise) <= bound + float(limits.smallest_subnormal)
    if good.all():
        return None
    at = tuple(np.argwhere(~good)[0].tolist()) if good.ndim else ()
    wrong = np.count_nonzero(~good)
    return f"{wrong} of {good.size} differ; at {at} got {found[at]!r}, expected {rounded[at]!r}"


def check(engine, folder: Path, cases, form="inputs"):
    """Fails the test, listing every case whose results differ from the judge's."""
    __tracebackhide__ = True
    cases = sorted(cases, key=lambda case: case.opset)
    assert cases, "there are no cases"
    faults = []
    for opset, group in groupby(cases, lambda case: case.opset):
        program = Program(form)
        added = [(case, program.add(case)) for case in group]
        results = [name for _, names in added for name in names]
        text = program_text(program.parameters, program.statements, results, opset)
        _, output = run_text(engine, folder / f"ios{opset}", text, program.inputs)
        for case, names in added:
            for name, expected in zip(names, several(case.expected), strict=True):
                if fault := mismatch(case, output(name), expected):
                    faults.append(f"{name} = {describe(case)}: {fault}")
    assert not faults, f"{len(faults)} wrong in {folder}:\n" + "\n".join(faults[:30])


def family_tests(*families):
    """Two tests over functions that yield cases from a random generator: each family on every
    engine, and all of them in the other forms, which are about inference and folding."""

    @cache
    def cases_of(family):
        return list(family(np.random.default_rng(zlib.crc32(family.__name__.encode()))))

    @pytest.mark.parametrize("family", families)
    def test_kernels(engine, tmp_path, family):
        check(engine, tmp_path, cases_of(family))

    @pytest.mark.parametrize("device", ["ref", "cpu"])
    @pytest.mark.parametrize("form", FORMS[1:])
    def test_forms(anekit, tmp_path, form, device):
        cases = [case for family in families for case in cases_of(family)]
        check(replace(anekit, flags=("--device", device)), tmp_path, cases, form)

    return test_kernels, test_forms


def check_refused(engine, folder: Path, case, *words):
    """The case, whose `expected` only gives the declared types, must fail with these words."""
    __tracebackhide__ = True
    program = Program()
    results = program.add(case)
    text = program_text(program.parameters, program.statements, results, case.opset)
    process, _ = run_text(engine, folder, text, program.inputs, check=False)
    assert process.returncode == 1, f"{describe(case)} was not refused\n{process.stderr}"
    # The first line is the message; the source line that follows would match too easily.
    message = process.stderr.partition("\n")[0]
    for word in words:
        assert word in message, process.stderr
