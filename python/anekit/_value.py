"""A value in a graph, with NumPy's operators."""

import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import Shape, as_array
from ._convert import integer, sequence
from ._errors import wrong_type
from ._handles import Uncopyable
from ._ops import FLOATS, graph_dtype

if TYPE_CHECKING:
    from ._builder import Builder

Operand: TypeAlias = Union["Value", ArrayLike]
Axes = int | Sequence[int] | None
INT32_MAX = 2**31 - 1


def binary(op: str, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def method(self: "Value", other: Operand) -> "Value":
        if not isinstance(other, Value | numbers.Real | np.ndarray | np.generic | list | tuple):
            return NotImplemented  # type: ignore[no-any-return]
        left: Operand
        right: Operand
        left, right = (other, self) if reflected else (self, other)
        if op == "real_div":
            left, right = as_float(left), as_float(right)
        return self._op(op, x=left, y=right)

    return method


def as_float(value: Operand) -> Operand:
    """MIL's real_div and reduce_mean truncate integers, and NumPy does not."""
    if isinstance(value, Value) and value.dtype not in FLOATS:
        return value.astype("fp32")
    return value


def reduction(op: str) -> Callable[..., "Value"]:
    def method(self: "Value", axis: Axes = None, keepdims: bool = False) -> "Value":
        axes = [axis] if isinstance(axis, numbers.Integral) else axis
        x = as_float(self) if op == "reduce_mean" else self
        if op == "reduce_sum" and self.dtype == "bool":
            x = self.astype("int32")
        return self._op(op, x=x, axes=axes, keep_dims=keepdims)

    return method


def sizes(given: tuple[Any, ...]) -> list[Any]:
    """From f(2, 3) or f((2, 3))."""
    is_one_list = len(given) == 1 and not isinstance(given[0], numbers.Integral)
    return sequence("the axes", given[0] if is_one_list else given)


class Value(Uncopyable):
    """A result in a Builder's graph. It has a type and a shape, but no data until a run."""

    _builder: "Builder"
    _token: object = None
    _pointer: Any
    _dtype: str
    _shape: Shape
    __array_ufunc__ = None  # so that `array + value` comes here

    def __init__(self) -> None:
        raise TypeError("a Value comes from a Builder")

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def _op(self, op: str, /, **arguments: Any) -> "Value":
        result: Value = self._builder.op(op, **arguments)
        return result

    __add__, __radd__ = binary("add"), binary("add", True)
    __sub__, __rsub__ = binary("sub"), binary("sub", True)
    __mul__, __rmul__ = binary("mul"), binary("mul", True)
    __truediv__, __rtruediv__ = binary("real_div"), binary("real_div", True)
    __floordiv__, __rfloordiv__ = binary("floor_div"), binary("floor_div", True)
    __mod__, __rmod__ = binary("mod"), binary("mod", True)
    __pow__, __rpow__ = binary("pow"), binary("pow", True)
    __matmul__, __rmatmul__ = binary("matmul"), binary("matmul", True)
    __and__, __rand__ = binary("logical_and"), binary("logical_and", True)
    __or__, __ror__ = binary("logical_or"), binary("logical_or", True)
    __xor__, __rxor__ = binary("logical_xor"), binary("logical_xor", True)
    __lt__, __le__ = binary("less"), binary("less_equal")
    __gt__, __ge__ = binary("greater"), binary("greater_equal")
    __eq__ = binary("equal")  # type: ignore[assignment]
    __ne__ = binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    sum, mean = reduction("reduce_sum"), reduction("reduce_mean")
    max, min = reduction("reduce_max"), reduction("reduce_min")

    def __neg__(self) -> "Value":
        return self._op("mul", x=self, y=-1)

    def __abs__(self) -> "Value":
        return self._op("abs", x=self)

    def __invert__(self) -> "Value":
        return self._op("logical_not", x=self)

    def astype(self, dtype: DTypeLike) -> "Value":
        return self._op("cast", x=self, dtype=graph_dtype(dtype))

    def reshape(self, *shape: int | Sequence[int]) -> "Value":
        return self._op("reshape", x=self, shape=sizes(shape))

    def transpose(self, *axes: int | Sequence[int]) -> "Value":
        order = sizes(axes) if axes else list(reversed(range(self.ndim)))
        return self._op("transpose", x=self, perm=order) if order else self

    @property
    def T(self) -> "Value":
        return self.transpose()

    def __getitem__(self, key: Any) -> "Value":
        """Integers, slices, None and ..., and at most one array or Value of integers."""
        items = spell_out(key if isinstance(key, tuple) else (key,), self.ndim)
        lists = [i for i, item in enumerate(items) if not is_basic(item)]
        if not lists:
            return slice_by(self, items)
        if len(lists) > 1 or any(isinstance(item, numbers.Integral) for item in items):
            raise IndexError("an array index can only stand beside slices; index twice")
        axis = lists[0]
        indices, items[axis] = items[axis], slice(None)
        if not isinstance(indices, Value):
            indices = as_array("an index", indices)
        if "int" not in str(indices.dtype):
            raise IndexError(f"an index must be of integers, not of {indices.dtype}")
        return self._op("gather", x=slice_by(self, items), indices=indices, axis=axis)

    def _has_no_data(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Value has no data until a run; use the builder's ops, such as select")

    __bool__ = __array__ = __iter__ = _has_no_data

    def __repr__(self) -> str:
        return f"<anekit.Value {self.dtype} {self.shape}>"


def is_basic(item: object) -> bool:
    if isinstance(item, bool):
        raise wrong_type("an index", "an integer", item)
    return item is None or isinstance(item, slice | numbers.Integral)


def spell_out(key: tuple[Any, ...], rank: int) -> list[Any]:
    """One item for each axis, and the Nones."""
    ellipses = [i for i, item in enumerate(key) if item is Ellipsis]
    used = len([item for item in key if item is not None and item is not Ellipsis])
    if len(ellipses) > 1 or used > rank:
        raise IndexError(f"too many indices for a value of {rank} axes")
    at = ellipses[0] if ellipses else len(key)
    return [*key[:at], *[slice(None)] * (rank - used), *key[at + 1 :]]


def bound(value: object, default: int) -> int:
    if value is None:
        return default
    return max(-INT32_MAX, min(integer("a slice's bound", value, -(2**63)), INT32_MAX))


def slice_by(value: Value, items: list[Any]) -> Value:
    slices, squeezed = [], []
    for item, size in zip([item for item in items if item is not None], value.shape, strict=True):
        squeezed.append(not isinstance(item, slice))
        if squeezed[-1] and size is not None and not -size <= item < size:
            raise IndexError(f"index {item} is out of range for an axis of size {size}")
        slices.append(slice(item, item + 1 or None) if squeezed[-1] else item)
    strides = [bound(each.step, 1) for each in slices]
    if 0 in strides:
        raise ValueError("a slice's step cannot be zero")
    if any(each != slice(None) for each in slices):
        value = value._op(
            "slice_by_index",
            x=value,
            begin=[bound(each.start, 0) for each in slices],
            end=[bound(each.stop, 0) for each in slices],
            stride=strides,
            begin_mask=[each.start is None for each in slices],
            end_mask=[each.stop is None for each in slices],
            squeeze_mask=squeezed,
        )
    kept = [item for item in items if item is None or isinstance(item, slice)]
    new_axes = [axis for axis, item in enumerate(kept) if item is None]
    return value._op("expand_dims", x=value, axes=new_axes) if new_axes else value
