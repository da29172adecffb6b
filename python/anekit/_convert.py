"""Python values to C's and back. ctypes would cut an integer or a text short without a word, and
take an integer for a pointer, so every argument passes through here."""

import ctypes as ct
import dataclasses
import math
import numbers
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from ._errors import ArgumentError, wrong_type

T = TypeVar("T")
S = TypeVar("S", bound=ct.Structure)
Path = str | os.PathLike[str]


def utf8(name: str, value: object) -> bytes:
    """For text that is passed with its length, and so may hold NULs."""
    if not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    try:
        return str.encode(value)
    except UnicodeEncodeError as error:
        raise ArgumentError(f"{name} has a lone surrogate at index {error.start}") from None


def text(name: str, value: object) -> bytes:
    encoded = utf8(name, value)
    if b"\0" in encoded:
        raise ArgumentError(f"{name} holds a NUL character")
    return encoded


def path(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(name, "a path", value)
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ArgumentError(f"{name} holds a NUL character")
    return encoded


def optional_path(name: str, value: object) -> bytes | None:
    return None if value is None else path(name, value)


def integer(name: str, value: Any, least: int = 0, greatest: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None
    if not least <= number <= greatest:
        shown = number if abs(number) < 2**128 else "a huge number"
        raise ArgumentError(f"{name} must be from {least} to {greatest}, not {shown}")
    return number


def positive(name: str, value: object) -> int | None:
    """For a count whose 0 would mean the default in C."""
    return None if value is None else integer(name, value, 1)


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    if not -math.inf < float(value) < math.inf:
        raise ArgumentError(f"{name} must be finite, not {value}")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def choice(name: str, value: object, choices: Mapping[Any, T]) -> T:
    if not isinstance(value, str | bool | None) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}")
    return choices[value]


def mapping(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise wrong_type(name, "a dict", value)
    copy = dict(value)
    for key in copy:
        text(f"each key of {name}", key)
    return copy


def sequence(name: str, value: object) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise wrong_type(name, "a list", value)
    return list(value)


def callback(name: str, value: T) -> T:
    if value is not None and not callable(value):
        raise wrong_type(name, "callable", value)
    return value


def c_array(kind: Any, items: list[Any]) -> Any:
    """It keeps alive whatever the items point to."""
    return (kind * len(items))(*items)


def texts(name: str, values: object) -> Any:
    """A lone str counts as a list of one."""
    items = [values] if isinstance(values, str) else sequence(name, values)
    return c_array(ct.c_char_p, [text(f"each of {name}", item) for item in items])


def options(kind: type[S], /, **values: Any) -> S:
    """Fills an options struct. None is a field's default. A field `things` takes a C array, and
    sets `thing_count` too; `bytes` come from `path`."""
    struct = kind(ct.sizeof(kind))
    fields: dict[str, Any] = {field[0]: field[1] for field in kind._fields_}
    for name, value in values.items():
        if value is None:
            continue
        field = fields[name]
        if field is ct.c_char_p:
            value = path(name, value) if isinstance(value, bytes) else text(name, value)
        elif field is ct.c_double:
            value = real(name, value)
        elif issubclass(field, ct._SimpleCData):
            bits = 8 * ct.sizeof(field)
            least = -(2 ** (bits - 1)) if field(-1).value < 0 else 0
            value = integer(name, value, least, least + 2**bits - 1)
        elif isinstance(value, ct.Array) and (count := f"{name.removesuffix('s')}_count") in fields:
            setattr(struct, count, len(value))
        setattr(struct, name, value)
    return struct


def decode(value: bytes) -> str:
    """Names from a file need not be UTF-8."""
    return value.decode(errors="replace")


def record(kind: type[T], struct: Any, /, **given: Any) -> T:
    """Copies a struct into the dataclass whose fields have the same names."""
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.name not in given:
            value = getattr(struct, field.name)
            given[field.name] = decode(value) if isinstance(value, bytes) else value
    return kind(**given)


def pointed(pointers: Any, count: int) -> list[Any]:
    return [pointers[i].contents for i in range(count)]


def until_null(at: Callable[[Any, int], Any], owner: object) -> Iterator[Any]:
    index = 0
    while pointer := at(owner, index):
        yield pointer.contents
        index += 1
