"""Buffers: tensors in a device's memory."""

import ctypes as ct
import math
import operator
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _abi as abi
from ._arrays import NUMPY_DTYPES, Array, CArray, Port, as_array, dtype_name, dtype_of, numpy_dtype
from ._calls import AnyJob, perform, perform_here
from ._convert import decode
from ._errors import refusal
from ._handles import Handle, Native
from ._library import lib

T = TypeVar("T")
# A copy of fewer elements ends too soon to be worth interrupting.
BRIEF_COPY_ELEMENTS = 1 << 24
ACQUIRE, RELEASE = operator.methodcaller("acquire"), operator.methodcaller("release")


class NativeBuffer(Native):
    """Its methods are for a job that holds it through `using`."""

    def __init__(self, job: AnyJob, program: Native, port: Port) -> None:
        super().__init__(lib.anekit_buffer_destroy)
        job(lib.anekit_buffer_create, program, port.name.encode(), self.out)
        self.port = port
        self.is_resizable = None in port.shape
        self.mapping: weakref.ref[Mapping] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        kind = lib.anekit_buffer_type(self).contents
        return tuple(kind.dims[: kind.rank])

    def write(self, job: AnyJob, array: Array) -> None:
        mapping = self.mapping() if self.mapping else None
        if mapping and np.may_share_memory(array, np.asarray(mapping)):
            array = array.copy()  # C's copy does not allow an overlap
        job(lib.anekit_buffer_write, self, CArray(array))

    def read(self, job: AnyJob, dtype: np.dtype[Any] | None = None) -> Array:
        shape = self.shape
        if self.port.dtype == "string":
            texts = (ct.c_char_p * math.prod(shape))()
            kind = lib.anekit_buffer_type(self).contents
            job(lib.anekit_buffer_read, self, abi.anekit_array(kind, ct.addressof(texts)))
            return np.array([decode(text or b"") for text in texts], str).reshape(shape)
        array = np.empty(shape, numpy_dtype(self.port.dtype) if dtype is None else dtype)
        job(lib.anekit_buffer_read, self, CArray(array))
        return array

    def map(self, job: AnyJob) -> abi.anekit_array:
        view = abi.anekit_array()
        job.check(lib.anekit_buffer_map(self, view, job.diags))
        return view


class Mapping:
    """The base of a buffer's views, through which they keep it alive."""

    def __init__(self, buffer: NativeBuffer, view: abi.anekit_array) -> None:
        dtype, rank = dtype_of(view.type), view.type.rank
        if dtype not in NUMPY_DTYPES:
            raise refusal("no-view", f"NumPy has no type for a view of {dtype}; use read()")
        self.buffer = buffer
        self.__array_interface__ = {
            "version": 3,
            "data": (view.data or 0, False),
            "typestr": NUMPY_DTYPES[dtype].str,
            "shape": tuple(view.type.dims[:rank]),
            "strides": tuple(view.strides_bytes[:rank]) if view.strides_bytes else None,
        }


def using(job: AnyJob, buffers: Iterable[NativeBuffer], work: Callable[[], T]) -> T:
    """Works with the buffers locked, in one order for all threads, and unmapped."""
    ordered = sorted(set(buffers), key=id)
    locks = [buffer.lock for buffer in ordered]
    held: list[threading.Lock] = []
    releases = map(RELEASE, held)
    try:
        # Each of these two loops runs in C, where Ctrl-C cannot come between a lock and the list.
        # In a comprehension here, Ctrl-C would skip the `finally` on Python 3.13.0.
        held.extend(filter(ACQUIRE, locks))
        return unmapped(job, ordered, work)
    finally:
        list(releases)


def unmapped(job: AnyJob, buffers: list[NativeBuffer], work: Callable[[], T]) -> T:
    buffers = [buffer for buffer in buffers if buffer.mapping]
    try:
        for buffer in buffers:
            lib.anekit_buffer_unmap(buffer)
        return work()
    finally:
        for buffer in buffers:
            if buffer.mapping and buffer.mapping():
                buffer.map(job)
            else:
                buffer.mapping = None


class Buffer(Handle[NativeBuffer]):
    """A tensor in a device's memory and layout, from `Program.buffer`. Threads take turns."""

    def __init__(self) -> None:
        raise TypeError("a Buffer comes from Program.buffer or Request.buffer")

    @property
    def dtype(self) -> str:
        return Buffer._open(self).port.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        native = Buffer._open(self)
        if not native.is_resizable:
            return native.shape
        return perform_here(lambda job: using(job, [native], lambda: native.shape))

    def write(self, array: ArrayLike) -> None:
        """Copies from an array of the same shape, converting the elements."""
        native, source = Buffer._open(self), as_array("array", array)
        copy(native, lambda job: native.write(job, source))

    def read(self, dtype: DTypeLike | None = None) -> Array:
        """A copy, in the buffer's own type or in `dtype`."""
        native = Buffer._open(self)
        wanted = None if dtype is None else numpy_dtype(dtype_name(dtype))
        return copy(native, lambda job: native.read(job, wanted))

    def view(self) -> Array:
        """The buffer's own memory, writable, which lives as long as the array does. It has the
        type that the device stores. Leave it alone while another thread runs with the buffer."""
        native = Buffer._open(self)
        if native.is_resizable:
            raise refusal("no-view", "a run may move a buffer whose size varies; use read()")

        def work(job: AnyJob) -> Array:
            with native.lock:
                mapping = native.mapping() if native.mapping else None
                if mapping is None:
                    try:
                        mapping = Mapping(native, native.map(job))
                    except BaseException:
                        lib.anekit_buffer_unmap(native)
                        raise
                    native.mapping = weakref.ref(mapping)
                return np.asarray(mapping)

        stored = perform_here(work)
        shaped = stored.reshape(native.shape)
        # Rows with padding cannot take every shape without a copy.
        return shaped if np.may_share_memory(shaped, stored) or not stored.size else stored

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise refusal("no-view", "use Buffer.view() to see a buffer without a copy")
        return np.asarray(self.read(), dtype)

    def __repr__(self) -> str:
        port = self._inner.port if self._inner else None
        return f"<anekit.Buffer {f'{port.dtype} {port.shape}' if port else 'closed'}>"


def copy(buffer: NativeBuffer, work: Callable[[AnyJob], T]) -> T:
    is_brief = not buffer.is_resizable and math.prod(buffer.shape) < BRIEF_COPY_ELEMENTS
    return (perform_here if is_brief else perform)(
        lambda job: using(job, [buffer], lambda: work(job))
    )
