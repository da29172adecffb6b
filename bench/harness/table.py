"""Results, and the table that shows them."""

from dataclasses import dataclass


class UnavailableError(Exception):
    """A family cannot run on this machine; the message says what it lacks."""


@dataclass(frozen=True)
class Row:
    name: str
    ours: str
    peer: str
    ratio: float
    target: float
    is_limit: bool = False  # the ratio must stay at or under the target

    @property
    def met(self) -> bool:
        return self.ratio <= self.target if self.is_limit else self.ratio >= self.target


def seconds(value: float) -> str:
    return f"{value * 1e6:.1f} us" if value < 1e-3 else f"{value * 1e3:.2f} ms"


def megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:.1f} MB"


class Report:
    LINE = "{:<44}{:>8}{:>14}{:>14}{:>8}{:>9}  {}"

    def __init__(self) -> None:
        self.met = self.missed = self.skipped = 0

    def start(self, family: str, description: str) -> None:
        print(f"\n{family}: {description.splitlines()[0] if description else ''}")
        print(self.LINE.format("", "threads", "anekit", "peer", "ratio", "target", "").rstrip())

    def add(self, row: Row, threads: int) -> None:
        self.met += row.met
        self.missed += not row.met
        target = f"{'<=' if row.is_limit else '>='} {row.target:g}"
        cells = (row.name, threads, row.ours, row.peer, f"{row.ratio:.2f}", target)
        print(self.LINE.format(*cells, "met" if row.met else "MISSED"), flush=True)

    def skip(self, reason: str) -> None:
        self.skipped += 1
        print(f"SKIPPED: {reason}")

    def summarize(self) -> None:
        print(f"\n{self.met} met, {self.missed} missed, {self.skipped} families skipped")
