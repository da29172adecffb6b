"""anekit's C API through the package's bindings, without the package's own work in the times."""

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Any

import anekit
import numpy as np
from anekit import _abi as abi
from anekit._convert import options
from anekit._library import lib
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@cache
def diags() -> Any:
    return lib.anekit_diags_create()


def check(status: int) -> None:
    if status:
        raise RuntimeError(lib.anekit_diags_text(diags()).decode())


def create(function: Any, *arguments: object) -> Any:
    """Calls `function(*arguments, &out, diags)`."""
    out = function.argtypes[-2]._type_()
    check(function(*arguments, ctypes.byref(out), diags()))
    return out


def open_device(name: str, threads: int) -> Any:
    chosen = options(abi.anekit_device_options, threads=threads)
    return create(lib.anekit_device_open, name.encode(), chosen)


def load_module(path: Path) -> Any:
    return create(lib.anekit_module_load, os.fsencode(path), None)


def describe_cpu() -> str:
    return anekit.Device("cpu").detail


class Model:
    """A compiled program with a buffer on each port. Use it in a `with` statement."""

    def __init__(
        self, path: Path, threads: int, device_name: str = "cpu", as_written: bool = False
    ) -> None:
        module, device = load_module(path), open_device(device_name, threads)
        chosen = options(abi.anekit_compile_options, as_written=as_written)
        program = create(lib.anekit_device_compile, device, module, chosen)
        self.request = create(lib.anekit_request_create, program)
        lib.anekit_program_destroy(program)
        lib.anekit_device_destroy(device)
        lib.anekit_module_destroy(module)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        lib.anekit_request_destroy(self.request)

    def write(self, port: str, values: Floats) -> None:
        buffer = lib.anekit_request_buffer(self.request, port.encode(), diags())
        dense = np.ascontiguousarray(values, np.float32)
        check(lib.anekit_buffer_write_floats(buffer, floats(dense), dense.size, diags()))

    def read(self, port: str, count: int) -> Floats:
        buffer = lib.anekit_request_buffer(self.request, port.encode(), diags())
        values = np.empty(count, np.float32)
        check(lib.anekit_buffer_read_floats(buffer, floats(values), count, diags()))
        return values

    def run(self) -> None:
        check(lib.anekit_request_run(self.request, diags()))


def floats(array: Floats) -> Any:
    return array.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
