"""Models by their names on the Hugging Face hub."""

import contextlib
import os
import pathlib
from collections.abc import Callable, Iterator
from typing import Any, Literal

from . import _abi as abi
from . import _convert as convert
from ._calls import AnyJob, Job
from ._convert import Path
from ._handles import create
from ._library import lib

Files = Literal["model", "tokenizer", "config", "adapter"]
# Takes the file or the step at hand, how much is done, and the total or 0.
Progress = Callable[[str, int, int], object]
FILES = {
    "model": abi.ANEKIT_HUB_MODEL,
    "tokenizer": abi.ANEKIT_HUB_TOKENIZER,
    "config": abi.ANEKIT_HUB_CONFIG,
    "adapter": abi.ANEKIT_HUB_ADAPTER,
}


class Relay:
    """A C progress callback, which posts to whichever job is using its handle."""

    def __init__(self, options: Any) -> None:
        # A list, so that the callback need not refer to this object and make a cycle.
        jobs: list[AnyJob] = []
        self._jobs = jobs
        self._callback = type(options.progress)(lambda _, *event: not jobs or jobs[0].post(*event))
        options.progress = self._callback

    @contextlib.contextmanager
    def to(self, job: AnyJob) -> Iterator[None]:
        self._jobs.append(job)
        try:
            yield
        finally:
            self._jobs.clear()


def fetch(
    model: Path,
    *,
    files: Files = "model",
    offline: bool = False,
    cache_folder: Path | None = None,
    progress: Progress | None = None,
) -> pathlib.Path:
    """The folder of "owner/name" or "owner/name@revision" in huggingface_hub's cache, after
    downloading what it lacks. A folder is returned as it is. An interrupted download resumes."""
    name = convert.path("model", model)
    chosen = convert.options(
        abi.anekit_hub_options,
        files=convert.choice("files", files, FILES),
        offline=convert.flag("offline", offline),
        cache_folder=convert.optional_path("cache_folder", cache_folder),
    )

    def work(job: AnyJob) -> pathlib.Path:
        with Relay(chosen).to(job):
            snapshot = create(job, lib.anekit_hub_fetch, lib.anekit_snapshot_destroy, name, chosen)
        return pathlib.Path(os.fsdecode(snapshot.contents.folder))

    return Job(work, calls_back=True).run(convert.callback("progress", progress))
