"""Who owns a C handle. Each call holds a reference to it, so closing never frees one in use."""

import ctypes as ct
import threading
from typing import Any, Generic, NoReturn, TypeVar

from ._calls import AnyJob, owner_of, process
from ._errors import refusal, wrong_type

H = TypeVar("H", bound="Handle[Any]")


class Native:
    """A C pointer, destroyed with its last reference. ctypes takes it as an argument."""

    def __init__(self, destroy: Any, pointer: Any = None) -> None:
        self.lock = threading.Lock()  # for a handle that only one thread may use at a time
        self._as_parameter_: Any = destroy.argtypes[0]() if pointer is None else pointer
        self._owner = owner_of(self._as_parameter_, destroy)

    @property
    def out(self) -> Any:
        """For the call that creates it."""
        return ct.byref(self._as_parameter_)

    @property
    def contents(self) -> Any:
        """Valid only while this object lives."""
        return self._as_parameter_.contents

    def destroy(self) -> None:
        self._as_parameter_ = self._owner = None


def create(job: AnyJob, function: Any, destroy: Any, *arguments: Any) -> Native:
    """Calls `function(*arguments, &out, diags)`."""
    native = Native(destroy)
    job(function, *arguments, native.out)
    return native


class Uncopyable:
    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError(
            f"an anekit {type(self).__name__} cannot be copied or pickled; make one in each process"
        )


N = TypeVar("N")


class Handle(Uncopyable, Generic[N]):
    """Freed by `close`, at the end of a `with`, or with its last reference."""

    _inner: N | None = None
    _generation = 0

    def _adopt(self: H, inner: Any) -> H:
        self._generation = process.generation
        self._inner = inner
        return self

    @classmethod
    def _wrap(cls: type[H], inner: Any) -> H:
        return object.__new__(cls)._adopt(inner)

    @classmethod
    def _open(cls, handle: object, name: str = "self") -> N:
        """What `handle` holds. Keep the result for as long as C uses it."""
        if not isinstance(handle, cls):
            raise wrong_type(name, f"an anekit.{cls.__name__}", handle)
        inner = handle._inner
        if inner is None:
            raise refusal("closed", f"the {cls.__name__} is closed")
        if handle._generation != process.generation:
            raise refusal(
                "forked",
                f"the {cls.__name__} did not survive fork(), because anekit was at work on another "
                "thread or had opened the Neural Engine; make it again in this process",
            )
        return inner

    @property
    def closed(self) -> bool:
        return self._inner is None

    def close(self) -> None:
        """Work under way on other threads ends normally, and what was made from it stays valid."""
        self._inner = None

    def __enter__(self: H) -> H:
        self._open(self)
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
