"""Training a language model, from data files to a Hugging Face folder."""

import ctypes as ct
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from . import _abi as abi
from . import _convert as convert
from ._calls import AnyJob, Job
from ._convert import Path, flag, optional_path, positive, record
from ._device import Device, as_device
from ._errors import ArgumentError, Error
from ._handles import Handle, Native
from ._hub import Progress, Relay, fetch
from ._library import lib

T = TypeVar("T")


@dataclass(frozen=True)
class TrainInfo:
    """The run, with its defaults filled in."""

    step: int  # updates made so far, those before a resume included
    steps: int
    saved_step: int
    seq: int
    batch: int
    accumulate: int
    learning_rate: float
    warmup: int
    precision: str
    parameter_count: int
    trained_parameter_count: int
    data_tokens: int
    sequences: int
    eval_sequences: int
    cut_examples: int
    dropped_examples: int


@dataclass(frozen=True)
class Update:
    step: int  # from 1
    loss: float  # before the update, in nats per token
    learning_rate: float
    gradient_norm: float
    eval_loss: float | None  # after the update, where it was computed
    initial_eval_loss: float | None
    epoch: float
    ms: float
    tokens: int
    dispatches: int
    compiles: int


class NativeTrainer(Native):
    info: TrainInfo
    has_failed = False  # the last update did

    def __init__(self, chosen: abi.anekit_train_options, progress: Progress | None) -> None:
        super().__init__(lib.anekit_trainer_destroy)
        self.relay = Relay(chosen)
        self.progress = progress
        self.writes = chosen.out is not None

    def perform(self, work: Callable[[AnyJob], T]) -> T:
        def locked(job: AnyJob) -> T:
            with self.lock, self.relay.to(job):
                try:
                    return work(job)
                finally:
                    if info := lib.anekit_trainer_describe(self):
                        self.info = record(TrainInfo, info.contents)

        # Half an update would leave the weights unusable.
        return Job(locked, calls_back=True, finishes=True).run(self.progress)


def or_off(name: str, value: float | None) -> float | None:
    """In C, 0 means the default and a negative number means 0."""
    if value is not None and convert.real(name, value) < 0:
        raise ArgumentError(f"{name} cannot be negative")
    return abi.ANEKIT_TRAIN_OFF if value == 0 else value


class Trainer(Handle[NativeTrainer]):
    """A training run. Iterating makes the remaining updates, one at a time."""

    def __init__(
        self,
        model: Path,
        data: Path,
        out: Path | None = None,
        *,
        device: Device | str = "auto",
        threads: int | None = None,
        steps: int | None = None,
        epochs: float | None = None,
        seq: int | None = None,
        batch: int | None = None,
        accumulate: int | None = None,
        learning_rate: float | None = None,
        schedule: str | None = None,
        warmup: int | None = None,
        weight_decay: float | None = None,
        clip: float | None = None,
        precision: str | None = None,
        seed: int | None = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        lora_targets: str | Sequence[str] = (),
        eval_data: Path | None = None,
        holdout: float | None = None,
        eval_every: int | None = None,
        save_every: int | None = None,
        chat_template: Path | None = None,
        out_dtype: str | None = None,
        scratch: bool = False,
        shuffle: bool = True,
        recompute: bool = False,
        resume: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Reads the data, claims `out` and compiles every program. The settings and their defaults
        are those of `anekit train`. Without `out`, nothing is saved."""
        counts = {"steps": steps, "seq": seq, "batch": batch, "accumulate": accumulate}
        paths = {"out": out, "eval_data": eval_data, "chat_template": chat_template}
        rates = {"learning_rate": learning_rate, "weight_decay": weight_decay, "clip": clip}
        flags = {
            "scratch": scratch,
            "recompute": recompute,
            "resume": resume,
            "overwrite": overwrite,
        }
        if epochs is not None and convert.real("epochs", epochs) <= 0:
            raise ArgumentError("epochs must be above 0")
        chosen = convert.options(
            abi.anekit_train_options,
            **{name: positive(name, value) for name, value in counts.items()},
            **{name: optional_path(name, value) for name, value in paths.items()},
            **{name: or_off(name, value) for name, value in rates.items()},
            **{name: flag(name, value) for name, value in flags.items()},
            model_name=convert.path("model", model),
            epochs=epochs,
            schedule=schedule,
            warmup=or_off("warmup", warmup),
            precision=precision,
            seed=seed,
            lora_rank=lora_rank,
            lora_alpha=lora_alpha,
            lora_targets=b",".join(convert.texts("lora_targets", lora_targets)) or None,
            holdout=holdout,
            eval_every=eval_every,
            save_every=save_every,
            out_dtype=out_dtype,
            no_shuffle=not flag("shuffle", shuffle),
        )
        source, opened = convert.path("data", data), Device._open(as_device(device, threads))
        folder = fetch(model, files="tokenizer" if scratch else "model", progress=progress)
        native = NativeTrainer(chosen, progress)
        given = opened, bytes(folder), source, chosen, native.out
        native.perform(lambda job: job(lib.anekit_trainer_create, *given))
        self._adopt(native)

    @property
    def info(self) -> TrainInfo:
        return Trainer._open(self).info

    def step(self) -> Update:
        """Makes the next update, then evaluates and saves if that is due. After Ctrl-C the update
        still ends, in the background."""
        native = Trainer._open(self)

        def work(job: AnyJob) -> Update:
            update = ct.POINTER(abi.anekit_train_update)()
            job(lib.anekit_trainer_step, native, ct.byref(update))
            losses = {name: getattr(update[0], name) for name in ("eval_loss", "initial_eval_loss")}
            known = {name: None if math.isnan(loss) else loss for name, loss in losses.items()}
            return record(Update, update[0], **known)

        native.has_failed = False
        try:
            return native.perform(work)
        except Error:
            native.has_failed = True
            raise

    def __iter__(self) -> Iterator[Update]:
        while self.info.step < self.info.steps:
            yield self.step()

    def evaluate(self) -> float:
        """The loss on the held-out data, in nats per token."""
        native, loss = Trainer._open(self), ct.c_double()
        native.perform(lambda job: job(lib.anekit_trainer_evaluate, native, loss))
        return loss.value

    def save(self) -> None:
        """Writes the checkpoint and the model. The last update does so itself."""
        native = Trainer._open(self)
        native.perform(lambda job: job(lib.anekit_trainer_save, native))

    def run(self, on_update: Callable[[Update], object] | None = None) -> list[Update]:
        """Makes the remaining updates, until `on_update` returns False. That, its raising, and
        Ctrl-C each save the run first; a second Ctrl-C does not wait."""
        convert.callback("on_update", on_update)
        try:
            return self._make_updates(on_update)
        finally:
            if (native := self._inner) and native.writes and not native.has_failed:
                self._save_progress()

    def _make_updates(self, on_update: Callable[[Update], object] | None) -> list[Update]:
        updates = []
        for update in self:
            updates.append(update)
            answer = on_update(update) if on_update else None
            if isinstance(answer, bool | np.bool_) and not answer:
                break
        return updates

    def _save_progress(self) -> None:
        native = Trainer._open(self)

        def work(job: AnyJob) -> None:
            if native.info.step:
                job(lib.anekit_trainer_save, native)

        native.perform(work)

    def close(self) -> None:
        """Gives `out` up, and saves nothing."""
        native = self._inner
        super().close()
        # At once, although a traceback may still refer to it. C refuses the NULL that is left.
        if native and native.lock.acquire(blocking=False):
            try:
                native.destroy()
            finally:
                native.lock.release()


def train(
    model: Path,
    data: Path,
    out: Path | None = None,
    *,
    on_update: Callable[[Update], object] | None = None,
    **settings: Any,
) -> list[Update]:
    """A whole run, with Trainer's settings. See `Trainer.run` for `on_update`."""
    convert.callback("on_update", on_update)
    with Trainer(model, data, out, **settings) as trainer:
        return trainer.run(on_update)
