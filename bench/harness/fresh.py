"""Work measured in a fresh process, where no earlier work has left it memory to reuse."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import anekit  # noqa: F401  (so that loading the library does not count)


def peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss would start from the parent's.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # by which the peak resident size rose
    cpu_seconds: float


baselines: list[int] = []


def reset_peak() -> None:
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present size
    baselines.append(peak_bytes())


def peak_rise() -> int:
    """Since the last reset_peak."""
    return peak_bytes() - baselines[-1]


def cost_here(work: Callable[[], object]) -> Cost:
    reset_peak()
    start, cpu_start = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - start, peak_rise(), time.process_time() - cpu_start)


def fresh_cost(work: Callable[[], object]) -> Cost:
    """`work` must be picklable. Starting Python and importing modules do not count."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(cost_here, work).result()
