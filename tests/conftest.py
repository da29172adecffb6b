"""Fixtures shared by the command-line and conformance tests."""

import os
import platform
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parent.parent
SANITIZER_MARKS = (
    "ERROR: AddressSanitizer",
    "ERROR: LeakSanitizer",
    "WARNING: ThreadSanitizer",
    "SUMMARY: UndefinedBehaviorSanitizer",
)
# Sanitizers exit with 1 by default, which a test would take for a refused input.
SANITIZER_EXIT_CODE = 99
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": f"exitcode={SANITIZER_EXIT_CODE}:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"exitcode={SANITIZER_EXIT_CODE}:print_stacktrace=1",
}
X86_FEATURES = {
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}
AARCH64_LIBC = "/usr/aarch64-linux-gnu"
ENGINES = ("ref", "scalar", "avx2", "avx512", "neon")


@dataclass(frozen=True)
class Command:
    """One way to start anekit. Calling it runs the command and returns the CompletedProcess."""

    binary: Path
    name: str = "anekit"
    launcher: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    def __call__(self, *args, env=None, timeout=120, check=False, text=True, **options):
        """`env` adds to the environment; other keywords go to subprocess.run."""
        __tracebackhide__ = True
        argv = [*self.launcher, str(self.binary), *map(str, args), *self.flags]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        if text:
            options = {"encoding": "utf-8", "errors": "replace", **options}
        environment = {**SANITIZER_OPTIONS, **os.environ, **self.variables, **(env or {})}
        result = subprocess.run(argv, env=environment, timeout=timeout, check=False, **options)
        if fault := describe_fault(result, check):
            pytest.fail(f"{' '.join(argv)}: {fault}\n{result.stderr}")
        return result

    @property
    def sanitized(self) -> bool:
        """AddressSanitizer reserves terabytes of addresses, so it cannot run under a memory cap."""
        return b"__asan_init" in self.binary.read_bytes()


def describe_fault(result: subprocess.CompletedProcess, check: bool) -> str | None:
    if result.returncode < 0:
        return f"ended by {signal.Signals(-result.returncode).name}"
    errors = str(result.stderr)
    if result.returncode == SANITIZER_EXIT_CODE or any(mark in errors for mark in SANITIZER_MARKS):
        return "sanitizer report"
    if check and result.returncode != 0:
        return f"exit code {result.returncode}"
    return None


def missing(reason: str) -> NoReturn:
    """CI provides everything, so there a skip would hide a check that no longer runs."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@cache
def native_isas() -> set[str]:
    if platform.machine() in ("arm64", "aarch64"):
        return {"scalar", "neon"}
    if platform.system() == "Darwin":
        query = ["sysctl", "-n", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
        description = subprocess.check_output(query, text=True)
    else:
        description = Path("/proc/cpuinfo").read_text()
    features = set(description.lower().split())
    return {"scalar"} | {isa for isa, needed in X86_FEATURES.items() if needed <= features}


def emulated(isa: str) -> tuple[Path, tuple[str, ...]]:
    """The binary and launcher that stand in for an instruction set which this CPU lacks."""
    if platform.system() == "Linux" and isa == "neon":
        target, launcher = "aarch64", ("qemu-aarch64", "-cpu", "max", "-L", AARCH64_LIBC)
    elif platform.system() == "Linux" and isa == "avx512" and "avx2" in native_isas():
        target, launcher = "simde", ()
    else:
        pytest.skip(f"this machine can neither run nor emulate {isa}")
    binary = ROOT / "build" / target / "anekit"
    if not binary.exists() or (launcher and not shutil.which(launcher[0])):
        missing(f"{isa} needs `make {target}`")
    return binary, launcher


@pytest.fixture(scope="session")
def anekit() -> Command:
    """The command named by $ANEKIT_BIN. A signal or a sanitizer report fails the test."""
    binary = Path(os.environ.get("ANEKIT_BIN", ROOT / "build" / "anekit")).resolve()
    if not binary.exists():
        pytest.fail(f"{binary} does not exist: run `make`")
    return Command(binary)


def engine_parameter(name: str):
    is_native = name == "ref" or name in native_isas()
    return pytest.param(name, marks=() if is_native else pytest.mark.emulated)


@pytest.fixture(scope="session", params=[engine_parameter(name) for name in ENGINES])
def engine(request, anekit) -> Command:
    """Like `anekit`, once for each way to compute. It appends the device flags itself."""
    name = request.param
    if name == "ref":
        return Command(anekit.binary, name, flags=("--device", "ref"))
    binary, launcher = (anekit.binary, ()) if name in native_isas() else emulated(name)
    return Command(binary, name, launcher, ("--device", "cpu"), {"ANEKIT_ISA": name})


@pytest.fixture(scope="session")
def corpus() -> Path:
    """The folder of real models named by $ANEKIT_CORPUS."""
    folder = Path(os.environ.get("ANEKIT_CORPUS", ROOT.parent / "shared" / "corpus")).resolve()
    if not folder.is_dir():
        missing(f"no corpus at {folder}: set ANEKIT_CORPUS")
    return folder
