"""One evaluation on `ane` against the bare message, on the test double with its compute off"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from harness import ROOT, timing
from harness.table import Row, UnavailableError

PROGRAM = ROOT / "build" / "double" / "tests" / "double" / "double_overhead"
MODEL = """program(1.3)
[buildInfo = dict<string, string>({})]
{
    func main<ios18>(tensor<fp16, [1, 64, 1, 64]> x) {
        tensor<fp16, [1, 64, 1, 64]> y = relu(x = x);
    } -> (y);
}
"""


def measure() -> list[list[float]]:
    """For each round: our nanoseconds, the bare message's, and our allocations."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mil").write_text(MODEL)
        places = {"ANEKIT_DOUBLE": f"folder={folder}/mac", "ANEKIT_CACHE_DIR": f"{folder}/cache"}
        command = [str(PROGRAM), folder, str(timing.settings.rounds)]
        lines = subprocess.check_output(command, env=os.environ | places, text=True).splitlines()
    return [[float(word) for word in line.split()] for line in lines]


def rows(threads: int) -> Iterator[Row]:
    if not PROGRAM.exists():
        raise UnavailableError("the test double is not built: it needs Debian and `make double`")
    if threads == 1 and timing.wanted(name := "evaluation on the double"):
        ours, bare, allocations = zip(*measure(), strict=True)
        times = f"{median(ours):.0f} ns", f"{median(bare):.0f} ns"
        yield Row(f"{name}, time", *times, timing.median_ratio(ours, bare), 2, is_limit=True)
        count = sum(allocations)
        yield Row(f"{name}, our allocations", f"{count:.0f}", "-", count, 0, is_limit=True)
