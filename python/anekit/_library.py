"""Finding and loading libanekit."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from . import _abi as abi

VERSION = abi.ANEKIT_VERSION


class Library:
    """The C calls, with their prototypes. ctypes releases the GIL during each."""

    def __init__(self) -> None:
        name = "libanekit.dylib" if sys.platform == "darwin" else "libanekit.so"
        self.path = os.environ.get("ANEKIT_LIBRARY") or str(Path(__file__).parent / "lib" / name)
        try:
            self._library = ctypes.CDLL(self.path)
        except OSError as error:
            raise ImportError(
                f"cannot load anekit's library ({error}); install the package with pip, or set "
                f"ANEKIT_LIBRARY to a {name} of the same version"
            ) from error

    def __getattr__(self, name: str) -> Any:
        if name not in abi.PROTOTYPES:
            raise AttributeError(name)
        try:
            function = self._library[name]
        except AttributeError:
            raise ImportError(f"{self.path} was built without {name}") from None
        function.restype, *parameters = abi.PROTOTYPES[name]
        function.argtypes = parameters
        setattr(self, name, function)
        return function


lib = Library()
# Another version's structs may be shorter than those that the package reads.
if (found := lib.anekit_version().decode(errors="replace")) != VERSION:
    raise ImportError(
        f"{lib.path} is anekit {found}, but this package is {VERSION}; unset ANEKIT_LIBRARY, or "
        "set it to a library of the same version"
    )
