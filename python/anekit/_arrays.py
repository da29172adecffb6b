"""NumPy arrays, shapes and ports, as the C API takes and gives them."""

import ctypes as ct
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _abi as abi
from ._convert import c_array, decode, integer, mapping, sequence, text
from ._errors import ArgumentError, wrong_type
from ._library import lib

Array = NDArray[Any]
Shape = tuple[int | None, ...]
Shapes = Mapping[str, Sequence[int]]
Inputs = Mapping[str, ArrayLike]
Samples = Inputs | Iterable[Inputs]

# MIL's names of the types that NumPy has too.
NUMPY_DTYPES: dict[str, np.dtype[Any]] = {"bool": np.dtype(bool)}
NUMPY_DTYPES |= {f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)}
NUMPY_DTYPES |= {f"{u}int{n}": np.dtype(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)}
MIL_NAMES = {dtype: name for name, dtype in NUMPY_DTYPES.items()}
CODES = {dtype: lib.anekit_dtype_from_name(name.encode()) for dtype, name in MIL_NAMES.items()}
WIDER_DTYPES = {"bf16": "fp32", "int4": "int8"} | {f"uint{n}": "uint8" for n in (1, 2, 3, 4, 6)}
PORT_KINDS = ("input", "output", "state")


@dataclass(frozen=True)
class Port:
    """An input, output or state. `dtype` is MIL's name, and an unknown dimension is None."""

    name: str
    kind: str
    dtype: str
    shape: Shape


def dtype_name(dtype: DTypeLike) -> str:
    """MIL's name for one of its own types or of NumPy's."""
    if (
        isinstance(dtype, str)
        and dtype != "string"
        and lib.anekit_dtype_from_name(text("dtype", dtype))
    ):
        return dtype
    name = None if dtype is None else MIL_NAMES.get(np.dtype(dtype).newbyteorder("="))
    if name is None:
        raise TypeError(f"{dtype!r} is not a type of MIL, such as 'fp16' or numpy.int32")
    return name


def numpy_dtype(name: str) -> np.dtype[Any]:
    """Types that NumPy lacks are widened."""
    return NUMPY_DTYPES[WIDER_DTYPES.get(name, name)]


def dtype_of(kind: abi.anekit_type) -> str:
    return decode(lib.anekit_dtype_name(kind.dtype))


def shape_of(kind: abi.anekit_type) -> Shape:
    return tuple(None if size < 0 else size for size in kind.dims[: kind.rank])


def port_of(port: abi.anekit_port) -> Port:
    return Port(decode(port.name), PORT_KINDS[port.kind], dtype_of(port.type), shape_of(port.type))


def c_type(dtype: str, shape: object, name: str = "shape") -> abi.anekit_type:
    sizes = [shape] if isinstance(shape, numbers.Integral) else sequence(name, shape)
    if len(sizes) > abi.ANEKIT_MAX_RANK:
        raise ArgumentError(f"{name} has {len(sizes)} axes; the limit is {abi.ANEKIT_MAX_RANK}")
    dims = tuple(-1 if size is None else integer(f"each size in {name}", size) for size in sizes)
    return abi.anekit_type(lib.anekit_dtype_from_name(dtype.encode()), len(dims), dims)


def as_array(name: str, value: object) -> Array:
    """A view of our own, so that no other thread can reshape it. It is copied only where C could
    not read it: unaligned, byte-swapped or of an exotic float type."""
    array = np.asarray(value).view()
    if array.dtype not in CODES:
        if array.dtype.newbyteorder("=") in CODES:
            array = array.astype(array.dtype.newbyteorder("="))
        elif array.dtype.kind == "f" or array.dtype.name == "bfloat16":
            array = array.astype(np.float64)
        elif isinstance(value, np.ndarray | list | tuple):
            raise TypeError(f"{name} must hold bools, integers or floats, not {array.dtype}")
        else:
            raise wrong_type(name, "an array", value)
    if array.ndim > abi.ANEKIT_MAX_RANK:
        raise ArgumentError(f"{name} has {array.ndim} axes; the limit is {abi.ANEKIT_MAX_RANK}")
    return array if array.flags.aligned else array.copy()


class CArray(abi.anekit_array):
    """Describes what `as_array` gave, and keeps it alive."""

    def __init__(self, array: Array) -> None:
        strides = None if array.flags.c_contiguous else (ct.c_int64 * array.ndim)(*array.strides)
        # array.ctypes would import a module, which fails in a finalizer at exit.
        address = array.__array_interface__["data"][0]
        super().__init__((CODES[array.dtype], array.ndim, array.shape), address, strides)
        self.array = array


def c_shapes(shapes: Shapes | None) -> Any:
    if shapes is None:
        return None
    items = [
        abi.anekit_shape(name.encode(), c_type("fp32", shape, f"the shape of '{name}'"))
        for name, shape in mapping("shapes", shapes).items()
    ]
    return c_array(abi.anekit_shape, items)


def sample_arrays(samples: Samples | None) -> list[dict[str, Array]]:
    """One dict of inputs, or several."""
    if samples is None:
        return []
    given = [samples] if isinstance(samples, Mapping) else sequence("samples", samples)
    return [
        {name: as_array(f"'{name}'", value) for name, value in mapping("a sample", sample).items()}
        for sample in given
    ]


def c_samples(samples: Samples | None) -> Any:
    arrays = sample_arrays(samples)
    items = []
    for sample in arrays:
        inputs = [abi.anekit_sample_input(name.encode(), CArray(a)) for name, a in sample.items()]
        items.append(abi.anekit_sample(c_array(abi.anekit_sample_input, inputs), len(inputs)))
    result = c_array(abi.anekit_sample, items)
    result.arrays = arrays
    return result
