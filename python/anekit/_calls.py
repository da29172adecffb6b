"""Running C calls so that Ctrl-C, fork() and the interpreter's exit are safe.

Python handles signals only on the main thread, between calls. So that thread hands long work to a
worker and waits. When it is interrupted it cancels the job and leaves at once; the job keeps its
handles and locks until the library returns. C's callbacks only post events, and the user's are
called by the waiting thread, where they may raise or call anekit again.
"""

import atexit
import contextlib
import functools
import logging
import operator
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

import numpy as np

from ._convert import decode, record, until_null
from ._errors import ERRORS, AnekitWarning, CancelledError, Diagnostic, Error
from ._library import lib

T = TypeVar("T")
Event = tuple[Any, ...]
SEVERITIES = ("note", "warning", "error")
# A signal may reach another thread, and then only wakes a wait that times out.
POLL_SECONDS = 0.1
EXIT_WAIT_SECONDS = 1
MOST_IDLE_WORKERS = 4
PACKAGE_FOLDER = os.path.dirname(__file__)


class Process:
    def __init__(self) -> None:
        self.jobs: set[Job[Any]] = set()
        self.idle_workers: list[queue.SimpleQueue[Job[Any]]] = []
        self.generation = 0  # handles from an earlier one are unusable
        self.is_exiting = False
        self.has_opened_ane = False
        self.has_lost_ane = False

    def after_fork(self) -> None:
        # A job's locks, in Python and in C, would stay held for ever in the child.
        # Apple's frameworks cannot be used there at all.
        self.has_lost_ane = self.has_opened_ane
        if self.jobs or self.has_lost_ane:
            self.generation += 1
            Release.take_care()
        self.jobs, self.idle_workers = set(), []

    def before_exit(self) -> None:
        self.is_exiting = True
        Release.take_care()
        jobs = list(self.jobs)
        for job in jobs:
            job.cancel(at_once=True)
        for job in jobs:
            # A callback into a finalized interpreter would crash. Other work may be left running.
            job.wait(-1 if job.calls_back else EXIT_WAIT_SECONDS / len(jobs))


process = Process()
os.register_at_fork(after_in_child=process.after_fork)
atexit.register(process.before_exit)


class Release:
    """Calls `free` with its last reference. No Python code runs for that, since a
    KeyboardInterrupt that is raised inside a `__del__` is lost."""

    _process = process  # a module's globals may be gone at exit
    free: Callable[[], object] = tuple
    generation = 0
    __del__: Any = property(operator.attrgetter("free"))

    @classmethod
    def take_care(cls) -> None:
        """From now on, work that was left behind may still hold a handle or its locks."""
        cls.__del__ = cls._free_if_safe

    def _free_if_safe(self) -> None:
        now = self._process
        if self.generation == now.generation and not (now.is_exiting and now.jobs):
            self.free()


def owner_of(pointer: Any, destroy: Any) -> object:
    """Destroys the pointer when it is itself deallocated.

    The collector finalizes the members of a cycle in any order, so a user's `__del__` or `finally`
    could follow ours and meet freed memory. It does not look inside an array, so the Release in
    there is never part of a cycle."""
    release, owner = Release(), np.empty((), object)
    release.generation, release.free = process.generation, functools.partial(destroy, pointer)
    owner[()] = release
    return owner


class Job(Generic[T]):
    """One piece of work. Calling it makes a fallible C call, and raises if that fails."""

    def __init__(
        self, work: "Callable[[Job[Any]], T]", *, calls_back: bool = False, finishes: bool = False
    ) -> None:
        self.diags = lib.anekit_diags_create()
        self._owner = owner_of(self.diags, lib.anekit_diags_destroy)
        self._generation = process.generation
        self.calls_back = calls_back
        self.is_cancelled = False
        self._work: Callable[[Job[Any]], T] | None = work
        self._finishes = finishes  # stopping it between two ops would lose more than its own work
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._running = threading.Lock()
        self._results: list[T] = []
        self._errors: list[BaseException] = []

    def __call__(self, function: Any, *arguments: Any) -> None:
        if self.is_cancelled:
            raise CancelledError("cancelled")
        self.check(function(*arguments, self.diags))

    def check(self, status: int) -> None:
        if status:
            message = decode(lib.anekit_diags_text(self.diags)).strip().removeprefix("error: ")
            raise ERRORS.get(status, Error)(message, self._diagnostics())

    def post(self, *event: Any) -> bool:
        """For a C callback: passes the event on, and says whether to go on."""
        self._events.put(tuple(decode(part) if isinstance(part, bytes) else part for part in event))
        return not self.is_cancelled

    def cancel(self, at_once: bool = False) -> None:
        self.is_cancelled = True
        if at_once or not self._finishes:
            lib.anekit_diags_cancel(self.diags)

    def wait(self, seconds: float) -> None:
        if self._running.acquire(timeout=seconds):
            self._running.release()

    def here(self) -> T:
        """Works on the caller's thread."""
        self._require_usable_locks()
        try:
            process.jobs.add(self)
            assert self._work
            result = self._work(self)
        finally:
            self._work = None
            process.jobs.discard(self)
        self._report()
        return result

    def events(self) -> Generator[Event, None, T]:
        """Works on another thread, and yields what it posts. Leaving early cancels it."""
        started_in = os.getpid()
        try:
            self._start()
            while True:
                try:
                    event = self._events.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    if os.getpid() != started_in:
                        raise CancelledError("the work did not survive fork()") from None
                    continue
                if event is None:
                    break
                yield event
        except BaseException:
            self.cancel()
            raise
        if self._errors:
            raise self._errors.pop()
        self._report()
        return self._results.pop()

    def run(self, on_event: Callable[..., object] | None = None) -> T:
        if not self.calls_back and threading.current_thread() is not threading.main_thread():
            return self.here()
        with contextlib.closing(self.events()) as events:
            while True:
                try:
                    event = next(events)
                except StopIteration as end:
                    result: T = end.value
                    return result
                if on_event:
                    on_event(*event)

    def _require_usable_locks(self) -> None:
        if self._generation != process.generation:
            raise CancelledError("the work did not survive fork()")
        if sys.is_finalizing() and process.jobs:
            raise CancelledError("the interpreter is exiting, with other work unfinished")

    def _start(self) -> None:
        self._require_usable_locks()
        if process.is_exiting and threading.current_thread() is not threading.main_thread():
            raise CancelledError("the interpreter is exiting")
        inbox = find_worker()
        if inbox is None:
            self.execute()
            self.announce()
            return
        try:
            process.jobs.add(self)
        finally:
            inbox.put(self)

    def execute(self) -> None:
        with self._running:
            try:
                assert self._work
                self._results.append(self._work(self))
            except BaseException as error:
                # Its frames would keep the handles alive, and say nothing that the caller needs.
                self._errors.append(error.with_traceback(None))
            self._work = None

    def announce(self) -> None:
        process.jobs.discard(self)
        self._events.put(None)

    def _diagnostics(self) -> list[Diagnostic]:
        found = until_null(lib.anekit_diags_at, self.diags)
        return [record(Diagnostic, diag, severity=SEVERITIES[diag.severity]) for diag in found]

    def _report(self) -> None:
        if not lib.anekit_diags_count(self.diags):
            return
        frame, level = sys._getframe(), 1
        while frame.f_back and os.path.dirname(frame.f_code.co_filename) == PACKAGE_FOLDER:
            frame, level = frame.f_back, level + 1
        for diag in self._diagnostics():
            message = f"{diag.file}: {diag.message}" if diag.file else diag.message
            if diag.severity == "note":
                logging.getLogger("anekit").info("%s", message)
            else:
                warnings.warn(message, AnekitWarning, stacklevel=level)


# Writing Job[Any] on a nested function would import `typing` each time, which fails at exit.
AnyJob = Job[Any]


def serve(inbox: "queue.SimpleQueue[Job[Any]]") -> None:
    is_wanted = True
    while is_wanted:
        job = inbox.get()
        job.execute()
        is_wanted = len(process.idle_workers) < MOST_IDLE_WORKERS
        if is_wanted:
            process.idle_workers.append(inbox)
        job.announce()
        del job


def find_worker() -> "queue.SimpleQueue[Job[Any]] | None":
    if sys.is_finalizing():  # no other thread will run again
        return None
    with contextlib.suppress(IndexError):
        return process.idle_workers.pop()
    inbox: queue.SimpleQueue[Job[Any]] = queue.SimpleQueue()
    try:
        threading.Thread(target=serve, args=(inbox,), name="anekit", daemon=True).start()
    except RuntimeError:  # at exit, or at the system's limit on threads
        return None
    return inbox


def perform(work: Callable[[Job[Any]], T]) -> T:
    """For work that may take long."""
    return Job(work).run()


def perform_here(work: Callable[[Job[Any]], T]) -> T:
    """For work that is brief, or that is part of a job already."""
    return Job(work).here()
