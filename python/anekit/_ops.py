"""MIL's ops and their parameters, and the types that Python's numbers take as arguments."""

import difflib
import functools
import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from . import _abi as abi
from ._arrays import MIL_NAMES, Array, dtype_name
from ._convert import decode, record
from ._errors import refusal
from ._library import lib

FLOATS = ("fp32", "fp16", "bf16", "fp64")
INTEGERS = ("int32", "uint32", "int64", "int16", "uint16", "int8", "uint8")
# MIL computes in 32 bits at most, so NumPy's defaults are narrowed.
NARROWER = {"fp64": "fp32", "int64": "int32"}


@dataclass(frozen=True)
class Param:
    name: str
    dtypes: frozenset[str]
    is_optional: bool
    is_variadic: bool
    shares_dtype: bool


@functools.cache
def op_names() -> tuple[str, ...]:
    return tuple(map(decode, itertools.takewhile(bool, map(lib.anekit_op_at, itertools.count()))))


def suggestion(name: str) -> str:
    close = difflib.get_close_matches(name, op_names(), 1)
    return f"; did you mean '{close[0]}'?" if close else ""


@functools.cache
def params_of(op: str, opset: str) -> dict[str, Param]:
    params: dict[str, Param] = {}
    found = abi.anekit_param()
    while lib.anekit_op_param(op.encode(), opset.encode(), len(params), found):
        codes = [code for code in range(32) if found.dtypes >> code & 1]
        dtypes = frozenset(decode(lib.anekit_dtype_name(code)) for code in codes)
        params[decode(found.name)] = record(Param, found, dtypes=dtypes)
    if not params:
        hint = f" in {opset}" if op in op_names() else suggestion(op)
        raise refusal("unknown-op", f"there is no op '{op}'{hint}")
    return params


def own_dtype(array: Array) -> str:
    name = MIL_NAMES[array.dtype]
    return NARROWER.get(name, name)


def graph_dtype(dtype: DTypeLike) -> str:
    """For a value that ops will take. MIL's own names mean what they say."""
    name = dtype_name(dtype)
    return name if isinstance(dtype, str) and dtype == name else NARROWER.get(name, name)


def dtype_for(array: Array, param: Param, shared: str | None, floats: str | None) -> str:
    """The type of a constant argument. `shared` is that of the op's parameters that share one, and
    `floats` that of its first floating-point value."""
    if param.shares_dtype and shared:
        return shared
    own, is_float = own_dtype(array), array.dtype.kind == "f" and array.size > 0
    if array.dtype == np.bool_:
        return own
    wanted = [floats, own, *FLOATS] if is_float else [own, *INTEGERS, floats, *FLOATS]
    if not array.size:  # NumPy makes floats of an empty list
        wanted.reverse()
        wanted.insert(0, "int32")
    return next((dtype for dtype in wanted if dtype in param.dtypes and dtype), own)
