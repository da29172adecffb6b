"""fp32 products (M x K x N) against OpenBLAS's cblas_sgemm, in GFLOP/s"""

import ctypes
import ctypes.util
import sys
from collections.abc import Iterator
from ctypes import c_char_p, c_float, c_int, c_void_p
from functools import cache
from pathlib import Path

from harness.library import Model
from harness.programs import program, random_floats, tensor
from harness.table import Row, UnavailableError
from harness.timing import compare, require_close, wanted

SHAPES = [(256, 256, 256), (512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048)]
SHAPES += [(256, 768, 2048)]
ODD_SHAPES = [(127, 255, 129), (333, 777, 555), (1001, 1003, 997)]
ROW_MAJOR, AS_IS = 101, 111


@cache
def openblas() -> ctypes.CDLL:
    """This Python's own OpenBLAS if it has one, which knows newer CPUs than the system's."""
    folders = [Path(sys.prefix), Path("/opt/homebrew/opt/openblas")]
    found = [str(path) for folder in folders for path in folder.glob("lib/libopenblas.[sd0]*")]
    name = found[0] if found else ctypes.util.find_library("openblas")
    if not name:
        raise UnavailableError("OpenBLAS is not installed")
    library = ctypes.CDLL(name)
    matrix = (c_void_p, c_int)
    library.cblas_sgemm.argtypes = [*[c_int] * 6, c_float, *matrix, *matrix, c_float, *matrix]
    library.openblas_get_config.restype = c_char_p
    print(f"({library.openblas_get_config().decode()})")
    return library


def product(name: str, shape: tuple[int, int, int], constant: bool, threads: int) -> Row:
    m, k, n = shape
    a, b, c = random_floats(1, m, k), random_floats(2, k, n), random_floats(3, m, n)
    blas = openblas()
    blas.openblas_set_num_threads(threads)
    matrices = (a.ctypes.data, k, b.ctypes.data, n, 0, c.ctypes.data, n)

    def peer() -> None:
        blas.cblas_sgemm(ROW_MAJOR, AS_IS, AS_IS, m, n, k, 1, *matrices)

    inputs = {"a": a} if constant else {"a": a, "b": b}
    ports = [f"{tensor(array.shape)} {port}" for port, array in inputs.items()]
    flags = "transpose_x = bool(false), transpose_y = bool(false)"
    op = f"{tensor(c.shape)} y = matmul({flags}, x = a, y = b);"
    with program(ports, [op], {"b": b} if constant else {}) as path, Model(path, threads) as model:
        for port, array in inputs.items():
            model.write(port, array)
        target = 1.0 if constant and shape in SHAPES else 0.9
        row = compare(name, model.run, [peer], target, lambda t: f"{2e-9 * m * k * n / t:.1f}")
        require_close(name, model.read("y", c.size), c)
    return row


def rows(threads: int) -> Iterator[Row]:
    for constant in (True, False):
        for shape in SHAPES + ODD_SHAPES:
            name = f"{'x'.join(map(str, shape))}, {'constant weight' if constant else 'two inputs'}"
            if wanted(name):
                yield product(name, shape, constant, threads)
