"""Interleaved timing: the sides take turns, so a change in the machine's speed affects all."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from harness.table import Row, seconds

Work = Callable[[], object]
TURN_SECONDS = 0.02


@dataclass(frozen=True)
class Settings:
    rounds: int = 9
    match: str = ""


settings = Settings()


def wanted(name: str) -> bool:
    """Whether the command line selects this row; ask before setting it up."""
    return settings.match in name


def settle() -> None:
    """Waits for the last side's threads to stop spinning, or they would slow the next."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def turn(work: Work) -> float:
    """The median time of the calls that fit in one turn, after one that warms up."""
    settle()
    work()
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def interleave(sides: Sequence[Work]) -> list[list[float]]:
    """Each side's seconds per call, round by round. The order reverses every round."""
    times: list[list[float]] = [[] for _ in sides]
    order = list(range(len(sides)))
    for _ in range(settings.rounds):
        for side in order:
            times[side].append(turn(sides[side]))
        order.reverse()
    return times


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    return median(a / b for a, b in zip(above, below, strict=True))


def compare(
    name: str,
    ours: Work,
    peers: Sequence[Work],
    target: float,
    show: Callable[[float], str] = seconds,
) -> Row:
    """Our speed over that of the fastest of the peer's set-ups. `show` formats a time."""
    our_times, *others = interleave([ours, *peers])
    peer_times = min(others, key=median)
    ratio = median_ratio(peer_times, our_times)
    return Row(name, show(median(our_times)), show(median(peer_times)), ratio, target)


def require_close(
    name: str, ours: NDArray[np.float32], theirs: NDArray[np.float32], tolerance: float = 1e-5
) -> None:
    """A time counts only for the right answer: within `tolerance` of the peer's norm."""
    error = float(np.linalg.norm(ours.ravel() - theirs.ravel()) / np.linalg.norm(theirs))
    if not error <= tolerance:
        raise RuntimeError(f"{name}: anekit differs from the peer by {error:.2g} of its norm")
