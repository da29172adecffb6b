"""Finding and loading libanekit."""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from ._abi import PROTOTYPES


class Library:
    """The C calls, with their prototypes. ctypes releases the GIL during each."""

    def __init__(self) -> None:
        name = "libanekit.dylib" if sys.platform == "darwin" else "libanekit.so"
        path = os.environ.get("ANEKIT_LIBRARY") or str(Path(__file__).parent / "lib" / name)
        try:
            self._library = ctypes.CDLL(path)
        except OSError as error:
            raise ImportError(
                f"cannot load anekit's library ({error}); install the package with pip, or set "
                f"ANEKIT_LIBRARY to a {name} of the same version"
            ) from error

    def __getattr__(self, name: str) -> Any:
        if name not in PROTOTYPES:
            raise AttributeError(name)
        try:
            function = self._library[name]
        except AttributeError:
            raise ImportError(f"{self._library._name} was built without {name}") from None
        function.restype, *parameters = PROTOTYPES[name]
        function.argtypes = parameters
        setattr(self, name, function)
        return function


lib = Library()
VERSION: str = lib.anekit_version().decode()
