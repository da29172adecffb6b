"""anekit's public C API, through ctypes."""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ANEKIT_BENCH_BUILD", ROOT / "build" / "bench"))

Floats = NDArray[np.float32]

OUT = POINTER(c_void_p)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "diags_create": (c_void_p,),
    "diags_text": (c_char_p, c_void_p),
    "module_load": (c_int, c_char_p, c_void_p, OUT, c_void_p),
    "module_destroy": (None, c_void_p),
    "device_open": (c_int, c_char_p, c_void_p, OUT, c_void_p),
    "device_detail": (c_char_p, c_void_p),
    "device_compile": (c_int, c_void_p, c_void_p, c_void_p, OUT, c_void_p),
    "device_destroy": (None, c_void_p),
    "program_destroy": (None, c_void_p),
    "request_create": (c_int, c_void_p, OUT, c_void_p),
    "request_buffer": (c_void_p, c_void_p, c_char_p, c_void_p),
    "request_run": (c_int, c_void_p, c_void_p),
    "request_destroy": (None, c_void_p),
    "tokenizer_load": (c_int, c_char_p, OUT, c_void_p),
    "tokenizer_encode": (c_int, c_void_p, c_char_p, c_size_t, c_void_p, OUT, c_void_p),
    "module_check": (c_int, c_void_p, c_void_p, OUT, c_void_p),
    "module_gradients": (c_int, c_void_p, c_void_p, OUT, c_void_p),
    "llm_open": (c_int, c_void_p, c_char_p, c_void_p, OUT, c_void_p),
    "llm_feed": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "trainer_create": (c_int, c_void_p, c_char_p, c_char_p, c_void_p, OUT, c_void_p),
    "trainer_step": (c_int, c_void_p, c_void_p, c_void_p),
    "buffer_write_floats": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
    "buffer_read_floats": (c_int, c_void_p, c_void_p, c_size_t, c_void_p),
}


class CompileOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("function", c_char_p),
        ("shapes", c_void_p),
        ("shape_count", c_size_t),
        ("route", c_char_p),
        ("fallback", c_char_p),
        ("as_written", ctypes.c_uint32),
        ("no_check", ctypes.c_uint32),
    )


def built_library(name: str) -> ctypes.CDLL:
    path = BUILD / f"{name}.{'dylib' if sys.platform == 'darwin' else 'so'}"
    if not path.exists():
        sys.exit(f"{path} is missing: `make bench` builds it")
    return ctypes.CDLL(str(path))


@cache
def api() -> ctypes.CDLL:
    library = built_library("libanekit")
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, f"anekit_{name}")
        function.restype, function.argtypes = result, arguments
    return library


@cache
def diags() -> int:
    return int(api().anekit_diags_create())


def check(status: int) -> None:
    if status:
        raise RuntimeError(api().anekit_diags_text(diags()).decode())


def create(function: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    check(getattr(api(), f"anekit_{function}")(*arguments, byref(handle), diags()))
    return handle


def open_device(name: str, threads: int) -> c_void_p:
    options = (c_size_t * 2)(2 * ctypes.sizeof(c_size_t), threads)
    return create("device_open", name.encode(), options)


def describe_cpu() -> str:
    device = open_device("cpu", 0)
    detail: str = api().anekit_device_detail(device).decode()
    api().anekit_device_destroy(device)
    return detail


class Model:
    """A compiled program with a buffer on each port. Use it in a `with` statement."""

    def __init__(
        self, path: Path, threads: int, device_name: str = "cpu", as_written: bool = False
    ) -> None:
        module = create("module_load", os.fsencode(path), None)
        device = open_device(device_name, threads)
        options = CompileOptions(size=ctypes.sizeof(CompileOptions), as_written=as_written)
        program = create("device_compile", device, module, byref(options))
        self.request = create("request_create", program)
        api().anekit_program_destroy(program)
        api().anekit_device_destroy(device)
        api().anekit_module_destroy(module)

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        api().anekit_request_destroy(self.request)

    def write(self, port: str, values: Floats) -> None:
        buffer = api().anekit_request_buffer(self.request, port.encode(), diags())
        dense = np.ascontiguousarray(values, np.float32)
        check(api().anekit_buffer_write_floats(buffer, dense.ctypes.data, dense.size, diags()))

    def read(self, port: str, count: int) -> Floats:
        buffer = api().anekit_request_buffer(self.request, port.encode(), diags())
        values = np.empty(count, np.float32)
        check(api().anekit_buffer_read_floats(buffer, values.ctypes.data, count, diags()))
        return values

    def run(self) -> None:
        check(api().anekit_request_run(self.request, diags()))
