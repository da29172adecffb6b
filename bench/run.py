"""Times anekit beside its peers and prints each ratio against its target.

Each module in rows/ is a family: it defines `rows(threads)`, which yields `Row`s.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path

FAMILIES = sorted(path.stem for path in (Path(__file__).parent / "rows").glob("[!_]*.py"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"default: all of {', '.join(FAMILIES)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N")
    parser.add_argument("--match", default="", help="only rows whose name contains this")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each side takes")
    parser.add_argument("--check", action="store_true", help="exit with 1 if a target is missed")
    args = parser.parse_args()
    for family in args.families:
        if family not in FAMILIES:
            parser.error(f"no family '{family}'; there are {', '.join(FAMILIES)}")
    if min(args.rounds, *args.threads) < 1:
        parser.error("--threads and --rounds must be at least 1")

    # These would pin OpenBLAS to older kernels. It reads them as NumPy loads it.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    from harness import library, table, timing

    timing.settings = timing.Settings(args.rounds, args.match)
    print(f"anekit cpu: {library.describe_cpu()}. Times are medians; a ratio is the median of")
    print("the rounds' ratios, and says how many times faster anekit is unless it is a limit.")
    report = table.Report()
    for family in args.families or FAMILIES:
        module = importlib.import_module(f"rows.{family}")
        report.start(family, module.__doc__ or "")
        for threads in args.threads:
            try:
                for row in module.rows(threads):
                    report.add(row, threads)
            except table.UnavailableError as reason:
                report.skip(str(reason))
                break
    report.summarize()
    return int(args.check and report.missed + report.skipped > 0)


if __name__ == "__main__":
    sys.exit(main())
