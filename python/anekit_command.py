"""The `anekit` command. It stands outside the package, so that it starts without NumPy."""

import os
import signal
import sys

NUMPY_HELP = "\n'anekit numpy' times common NumPy operations beside anekit."


def find_program() -> str:
    """In the package, or in the build folder that ANEKIT_LIBRARY points into."""
    if library := os.environ.get("ANEKIT_LIBRARY"):
        beside = os.path.join(os.path.dirname(os.path.abspath(library)), "anekit")
        if os.path.isfile(beside):
            return beside
    return os.path.join(os.path.dirname(__file__), "anekit", "bin", "anekit")


def main() -> None:
    arguments = sys.argv[1:]
    # Python ignores this signal, so `| head` would end in an error, here or in the program.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if arguments[:1] == ["numpy"] or arguments == ["help", "numpy"]:
        from anekit import numpy_bench

        sys.exit(numpy_bench.main(arguments[1:] if arguments[0] == "numpy" else ["--help"]))
    program = find_program()
    try:
        if arguments in (["--help"], ["-h"], ["help"]):
            import subprocess

            code = subprocess.call([program, *arguments])
            print(NUMPY_HELP)
            sys.exit(code)
        os.execv(program, [program, *arguments])
    except OSError as error:
        sys.exit(f"anekit: cannot start {program}: {error.strerror}")


if __name__ == "__main__":
    main()
