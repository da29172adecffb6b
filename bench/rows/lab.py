"""What `anekit bench` derives on cpu, against OpenBLAS and plain loads (larger over smaller)"""

import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import ROOT, timing
from harness.programs import random_floats
from harness.table import Row, UnavailableError

from rows.matmul import AS_IS, ROW_MAJOR, openblas
from rows.matvec import SIZE_BYTES, memory_readers

BINARY = Path(os.environ.get("ANEKIT_BIN", ROOT / "build" / "anekit"))
MOST_ROUNDS = 5  # each starts the command again
BLAS_SIZES = (512, 1024, 2048)
PASSES = 5
LIMIT = 1.25


def derived(suite: str, key: str, threads: int) -> float:
    timing.settle()
    flags = ["--quick", "--json", "--device", "cpu", "--threads", str(threads)]
    result = subprocess.run([str(BINARY), "bench", suite, *flags], capture_output=True, check=True)
    return float(json.loads(result.stdout)["derived"][key])


def blas_gflops(threads: int) -> float:
    blas = openblas()
    blas.openblas_set_num_threads(threads)

    def rate(n: int) -> float:
        a, b, c = (random_floats(seed, n, n) for seed in (1, 2, 3))
        matrices = (a.ctypes.data, n, b.ctypes.data, n, 0, c.ctypes.data, n)
        took = timing.turn(lambda: blas.cblas_sgemm(ROW_MAJOR, AS_IS, AS_IS, n, n, n, 1, *matrices))
        return 2 * n**3 / took / 1e9

    return max(rate(n) for n in BLAS_SIZES)


def read_on_core(read: timing.Work, index: int) -> float:
    """Bytes a second. A new thread may share its parent's core for longer than a pass takes."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[index % len(cores)]})
    times = timeit.repeat(read, number=1, repeat=PASSES)
    return SIZE_BYTES / median(times)


def load_gb_per_s(threads: int) -> float:
    """Each thread reads memory of its own, all at once; the best way of reading counts."""
    rates = []
    for readers in zip(*(memory_readers(1) for _ in range(threads)), strict=True):
        with ThreadPoolExecutor(threads) as pool:
            rates.append(sum(pool.map(read_on_core, readers, range(threads))))
    return max(rates) / 1e9


FIGURES: dict[str, tuple[str, str, Callable[[int], float]]] = {
    "peak, GFLOP/s": ("peak", "peak_gflops", blas_gflops),
    "bandwidth, GB/s": ("sram", "bandwidth_gb_s", load_gb_per_s),
}


def rows(threads: int) -> Iterator[Row]:
    if not BINARY.exists():
        raise UnavailableError(f"{BINARY} is missing")
    for name, (suite, key, independent) in FIGURES.items():
        if not timing.wanted(name):
            continue
        ours, theirs = [], []
        for _ in range(min(timing.settings.rounds, MOST_ROUNDS)):
            ours.append(derived(suite, key, threads))
            theirs.append(independent(threads))
        ratio = timing.median_ratio(ours, theirs)
        shown = f"{median(ours):.1f}", f"{median(theirs):.1f}"
        yield Row(name, *shown, max(ratio, 1 / ratio), LIMIT, is_limit=True)
