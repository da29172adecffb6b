"""`check --chip all` against `inspect`, as whole commands, on the largest corpus program"""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from harness import ROOT
from harness.table import Row, UnavailableError, seconds
from harness.timing import interleave, median_ratio, wanted

CORPUS = Path(os.environ.get("ANEKIT_CORPUS", ROOT.parent / "shared" / "corpus"))
PROGRAM = CORPUS / "mil" / "apple" / "parakeet_encoder.mil"
BINARY = Path(os.environ.get("ANEKIT_BIN", ROOT / "build" / "anekit"))


def run(command: str, *flags: str, expected: bytes) -> None:
    """A time counts only if the command did its work."""
    result = subprocess.run([BINARY, command, PROGRAM, *flags], capture_output=True, check=False)
    if expected not in result.stdout:
        raise RuntimeError(f"{command} did not print {expected!r}: {result.stderr!r}")


def rows(threads: int) -> Iterator[Row]:
    for path in (PROGRAM, BINARY):
        if not path.exists():
            raise UnavailableError(f"{path} is missing")
    if threads == 1 and wanted(name := "check all chips, parakeet_encoder.mil"):
        check, inspect = interleave(
            [
                partial(run, "check", "--chip", "all", expected=b"for M1 to M5"),
                partial(run, "inspect", expected=b"audio_signal"),
            ]
        )
        ratio = median_ratio(check, inspect)
        yield Row(name, seconds(median(check)), seconds(median(inspect)), ratio, 5, is_limit=True)
