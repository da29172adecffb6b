"""Exceptions, one for each status of the C API."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import _abi as abi


@dataclass(frozen=True)
class Diagnostic:
    """One message. `code` is stable; `line` and `column` are 0 where there are none."""

    severity: str  # "note", "warning" or "error"
    code: str
    message: str
    file: str | None = None
    line: int = 0
    column: int = 0
    excerpt: str | None = None


class Error(Exception):
    """The base of anekit's errors. Its text is the diagnostics as a compiler prints them."""

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics) or (Diagnostic("error", "bad-argument", message),)

    @property
    def code(self) -> str:
        """The stable code of the first error, such as "shape-mismatch"."""
        return next((d.code for d in self.diagnostics if d.severity == "error"), "")


class ArgumentError(Error, ValueError):
    """The call itself is wrong: a name, a shape, an option or a closed handle."""


class InvalidError(Error, ValueError):
    """A file or program is damaged or ill-formed."""


class UnsupportedError(Error):
    """Well-formed, but beyond anekit or the device."""


class FileError(Error, OSError):
    """A file is missing, or cannot be read, written or downloaded."""


class OutOfMemoryError(Error, MemoryError):
    """The machine cannot hold what was asked for."""


class NoDeviceError(Error):
    """This machine has no such device."""


class RunError(Error):
    """A run failed or timed out, or training diverged."""


class CancelledError(Error):
    """The work was stopped before its end."""


class AnekitWarning(UserWarning):
    """A warning from a call that succeeded."""


ERRORS: dict[int, type[Error]] = {
    abi.ANEKIT_ERROR_ARGUMENT: ArgumentError,
    abi.ANEKIT_ERROR_INVALID: InvalidError,
    abi.ANEKIT_ERROR_UNSUPPORTED: UnsupportedError,
    abi.ANEKIT_ERROR_IO: FileError,
    abi.ANEKIT_ERROR_MEMORY: OutOfMemoryError,
    abi.ANEKIT_ERROR_NO_DEVICE: NoDeviceError,
    abi.ANEKIT_ERROR_RUN: RunError,
    abi.ANEKIT_ERROR_TIMEOUT: RunError,
    abi.ANEKIT_ERROR_CANCELLED: CancelledError,
}


def refusal(code: str, message: str) -> ArgumentError:
    return ArgumentError(message, [Diagnostic("error", code, message)])


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
