"""A vector times 256 MB of fp16 weights, against reading as many bytes, in GB/s"""

from collections.abc import Iterator
from ctypes import CDLL, c_size_t, c_uint64, c_void_p
from functools import partial

import numpy as np
from harness import built_library
from harness.library import Model
from harness.programs import program, random_floats, tensor
from harness.table import Row
from harness.timing import Work, compare, require_close, wanted

OUTPUTS, INPUTS = 32768, 4096
SIZE_BYTES = 2 * OUTPUTS * INPUTS


def memory_readers(threads: int) -> list[Work]:
    """Ways to read SIZE_BYTES, which NumPy puts on huge pages; the fastest is the bandwidth."""
    bandwidth_sum = CDLL(built_library("bench/libanekit_bandwidth")).bandwidth_sum
    bandwidth_sum.restype, bandwidth_sum.argtypes = c_uint64, [c_void_p, *[c_size_t] * 3]
    words = np.ones(SIZE_BYTES // 8, np.uint64)
    count = words.size - words.size % (64 * threads)

    def read(streams: int) -> None:
        if bandwidth_sum(words.ctypes.data, count, threads, streams) != count:
            raise RuntimeError("the bandwidth probe did not read all of its memory")

    return [partial(read, streams) for streams in (1, 4, 8)]


def rows(threads: int) -> Iterator[Row]:
    name = f"{OUTPUTS}x{INPUTS} fp16"
    if not wanted(name):
        return
    x = random_floats(1, 1, INPUTS).astype(np.float16).astype(np.float32)
    block = random_floats(2, OUTPUTS // 16, INPUTS).astype(np.float16)
    op = f"{tensor([1, OUTPUTS], 'fp16')} y = linear(weight = w, x = x);"
    with (
        program([f"{tensor(x.shape, 'fp16')} x"], [op], {"w": np.tile(block, (16, 1))}) as path,
        Model(path, threads) as model,
    ):
        model.write("x", x)
        readers = memory_readers(threads)
        row = compare(name, model.run, readers, 0.8, lambda t: f"{SIZE_BYTES / t / 1e9:.1f}")
        expected = np.tile(block.astype(np.float32) @ x[0], 16)
        require_close(name, model.read("y", OUTPUTS), expected, 1e-3)  # the result is fp16
    yield row
