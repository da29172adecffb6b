"""Language models: generating and scoring."""

import contextlib
import ctypes as ct
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _abi as abi
from . import _convert as convert
from ._arrays import Array
from ._calls import AnyJob, Job, perform_here
from ._convert import Path, options, positive, record
from ._device import Device, as_device
from ._errors import ArgumentError, CancelledError, refusal
from ._handles import Handle, Native, Uncopyable, create
from ._hub import Progress, Relay, fetch
from ._library import lib
from ._tokenizer import Messages, NativeTokenizer, Tokenizer, c_ids, text_of

T = TypeVar("T")
Prompt = str | Messages | ArrayLike
FINISHES = {
    abi.ANEKIT_FINISH_STOP_TOKEN: "stop",
    abi.ANEKIT_FINISH_MAX_TOKENS: "max_tokens",
    abi.ANEKIT_FINISH_CONTEXT: "context",
    abi.ANEKIT_FINISH_CALLBACK: "stop",
}


@dataclass(frozen=True)
class LanguageModelInfo:
    architecture: str
    device: str
    parameter_count: int
    vocabulary: int
    layers: int
    width: int
    context: int
    max_context: int
    dispatches_per_token: int
    start_token: int  # -1 if there is none


@dataclass(frozen=True)
class Generation:
    text: str
    ids: list[int]  # the new tokens, with the stop token if one ended them
    prompt_ids: list[int]
    finish: str  # "stop", "max_tokens" or "context"
    device: str
    reused_tokens: int  # of the prompt, which the model already held
    prefill_tok_s: float
    decode_tok_s: float

    def __str__(self) -> str:
        return self.text


class NativeModel(Native):
    info: LanguageModelInfo
    tokenizer: Tokenizer | None = None

    def __init__(self, chosen: abi.anekit_llm_options) -> None:
        super().__init__(lib.anekit_llm_destroy)
        self.relay = Relay(chosen)

    def job(self, work: Callable[[AnyJob], T]) -> Job[T]:
        def locked(job: AnyJob) -> T:
            with self.lock, self.relay.to(job):
                return work(job)

        return Job(locked, calls_back=True)


class Writer:
    """Turns tokens into pieces of text, and holds back what may yet become a stop text."""

    def __init__(self, tokenizer: NativeTokenizer, continues: bool, stops: list[str]) -> None:
        chosen = options(abi.anekit_decode_options, skip_special=True, continues=continues)
        given = lib.anekit_decoder_create, lib.anekit_decoder_destroy, tokenizer, chosen
        self.decoder = perform_here(lambda job: create(job, *given))
        self.stops = stops
        self.pieces: list[str] = []
        self.held = ""
        self.has_stopped = False

    def push(self, job: AnyJob, token: int | None) -> None:
        """None ends the text."""
        piece, ids = ct.POINTER(abi.anekit_decoded)(), ct.c_int32(token or 0)
        is_last = token is None
        job(lib.anekit_decoder_push, self.decoder, ids, not is_last, is_last, ct.byref(piece))
        text = self.held + text_of(piece.contents)
        end = min((at for stop in self.stops if (at := text.find(stop)) >= 0), default=len(text))
        self.has_stopped = end < len(text)
        if not self.has_stopped and not is_last:
            open_ends = (i for i in range(end) if any(s.startswith(text[i:]) for s in self.stops))
            end = next(open_ends, end)
        self.held = text[end:]
        if end:
            self.pieces.append(text[:end])
            job.post(text[:end])


class Stream(Uncopyable, Iterator[str]):
    """A generation's text, piece by piece. `result` is set once it has ended. The model works
    ahead of the reader; closing or dropping the stream stops it."""

    def __init__(self, job: Job[Generation]) -> None:
        self.result: Generation | None = None
        self._job: Job[Generation] | None = job
        self._events: Generator[tuple[Any, ...], None, Generation] = job.events()

    def __next__(self) -> str:
        try:
            while len(event := next(self._events)) != 1:
                pass  # the progress of reading the prompt
        except StopIteration as end:
            self.result = end.value or self.result
            raise StopIteration from None
        except CancelledError:
            if self._job:
                raise
        if not self._job:
            raise StopIteration
        return str(event[0])

    def close(self) -> None:
        """Any thread may call it. For one that is reading, the stream then ends."""
        job, self._job = self._job, None
        if job:
            job.cancel()
        with contextlib.suppress(ValueError):  # another thread is inside the generator
            self._events.close()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class LanguageModel(Handle[NativeModel]):
    """Llama, Qwen2, Qwen3 or GPT-2, from a Hugging Face folder or hub name. Threads take turns."""

    def __init__(
        self,
        model: Path,
        device: Device | str = "auto",
        *,
        threads: int | None = None,
        context: int | None = None,
        weights: str | None = None,
        adapter: Path | None = None,
        prefill_device: Device | str | None = None,
        scoring: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Compiles every program. `weights` may be "fp16" or "int8", and `adapter` a PEFT LoRA
        adapter. `scoring` also compiles what makes `score` fast. `progress` hears of the download
        and the opening."""
        chosen = options(
            abi.anekit_llm_options,
            context=positive("context", context),
            weights=weights,
            scoring=convert.flag("scoring", scoring),
        )
        opened = as_device(device, threads)
        devices = [Device._open(opened)]
        if prefill_device is not None:
            devices.append(Device._open(as_device(prefill_device)))
            chosen.prefill_device = devices[1]._as_parameter_
        if adapter is not None:
            chosen.adapter = bytes(fetch(adapter, files="adapter", progress=progress))
        folder = fetch(model, progress=progress)
        native = NativeModel(chosen)
        given = bytes(folder), chosen, native.out
        native.job(lambda job: job(lib.anekit_llm_open, devices[0], *given)).run(progress)
        native.info = record(
            LanguageModelInfo, lib.anekit_llm_describe(native)[0], device=opened.name
        )
        if (folder / "tokenizer.json").exists():
            native.tokenizer = Tokenizer(folder)
        self._adopt(native)

    @property
    def info(self) -> LanguageModelInfo:
        return LanguageModel._open(self).info

    @property
    def tokenizer(self) -> Tokenizer:
        tokenizer = LanguageModel._open(self).tokenizer
        if tokenizer is None:
            raise refusal("no-tokenizer", "the model has no tokenizer.json; give it token ids")
        return Tokenizer._wrap(Tokenizer._open(tokenizer))

    def _encode(self, prompt: Prompt) -> Any:
        if isinstance(prompt, str):
            start = self.info.start_token
            prompt = self.tokenizer.encode(prompt, add_special=True) or [start] * (start >= 0)
        return c_ids("a prompt that is neither text nor messages", prompt)

    def _stops(self, stop: str | Sequence[str]) -> tuple[list[int], list[str]]:
        """Special tokens give no text, so they are told by their ids."""
        ids, texts = [], []
        for each in [stop] if isinstance(stop, str) else convert.sequence("stop", stop):
            tokenizer = Tokenizer._open(self.tokenizer)
            found = tokenizer.find(each)
            if not each:
                raise ArgumentError("a stop text cannot be empty")
            if found is not None and lib.anekit_tokenizer_is_special(tokenizer, found):
                ids.append(found)
            else:
                texts.append(each)
        return ids, texts

    def stream(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = 256,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int = 0,
        stop: str | Sequence[str] = (),
        ignore_eos: bool = False,
        thinking: bool | None = None,
    ) -> Stream:
        """Continues a text or token ids, or answers a list of {"role", "content"} messages.

        Pass the whole conversation each time: what the model already holds is not computed again.
        The temperature is 0 by default, or 1 with `top_k` or `top_p`."""
        native = LanguageModel._open(self)
        stop_ids, stop_texts = self._stops(stop)
        ignores = convert.flag("ignore_eos", ignore_eos)
        is_chat = isinstance(prompt, list | tuple) and any(
            isinstance(m, Mapping) for m in prompt[:1]
        )
        if is_chat:
            prompt = self.tokenizer.encode_chat(prompt, thinking=thinking)  # type: ignore[arg-type]
            if not ignores and (end := Tokenizer._open(self.tokenizer).end_of_turn()) is not None:
                stop_ids.append(end)
        chosen = options(
            abi.anekit_generate_options,
            max_tokens=positive("max_tokens", max_tokens),
            temperature=float(top_k is not None or top_p is not None)
            if temperature is None
            else temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            stop_tokens=c_ids("stop", stop_ids),
            stop_count=len(stop_ids),
            ignore_model_stops=ignores,
        )
        ids, tokenizer = self._encode(prompt), native.tokenizer
        writer = Writer(Tokenizer._open(tokenizer), not is_chat, stop_texts) if tokenizer else None
        return Stream(native.job(lambda job: continue_prompt(job, native, ids, chosen, writer)))

    def generate(self, prompt: Prompt, **settings: Any) -> Generation:
        """All of what `stream` gives, with the same settings."""
        with self.stream(prompt, **settings) as stream:
            for _ in stream:
                pass
        assert stream.result
        return stream.result

    def logits(self, prompt: str | ArrayLike) -> Array:
        """The scores of the token that follows."""
        native, ids = LanguageModel._open(self), self._encode(prompt)
        scores = np.empty(native.info.vocabulary, np.float32)

        def work(job: AnyJob) -> None:
            lib.anekit_llm_truncate(native, 0)
            job(lib.anekit_llm_feed, native, ids, len(ids))
            job(lib.anekit_llm_logits, native, np.ctypeslib.as_ctypes(scores), len(scores))

        native.job(work).run()
        return scores

    def score(self, text: str | ArrayLike) -> Array:
        """The log-probability of each token but the first, given those before it."""
        native, ids = LanguageModel._open(self), self._encode(text)
        scores = (ct.c_float * max(len(ids) - 1, 0))()
        native.job(lambda job: job(lib.anekit_llm_score, native, ids, len(ids), scores)).run()
        return np.array(scores, np.float32)


def continue_prompt(
    job: AnyJob, model: NativeModel, ids: Any, chosen: Any, writer: Writer | None
) -> Generation:
    errors: list[BaseException] = []

    def on_token(_: object, token: int) -> bool:
        try:
            if writer:
                writer.push(job, token)
        except BaseException as error:  # ctypes would only print it
            errors.append(error)
        return not (errors or job.is_cancelled or (writer and writer.has_stopped))

    chosen.on_token = type(chosen.on_token)(on_token)
    pointer = ct.POINTER(abi.anekit_generation)()
    job(lib.anekit_llm_generate, model, ids, len(ids), chosen, ct.byref(pointer))
    if errors:
        raise errors.pop()
    if writer and not writer.has_stopped:
        writer.push(job, None)
    made = pointer.contents
    return Generation(
        text="".join(writer.pieces) if writer else "",
        ids=made.tokens[: made.token_count],
        prompt_ids=list(ids),
        finish="stop" if writer and writer.has_stopped else FINISHES[made.finish],
        device=model.info.device,
        reused_tokens=made.reused_tokens,
        prefill_tok_s=1e3 * made.prefill_tokens / made.prefill_ms if made.prefill_ms else 0.0,
        decode_tok_s=1e3 * made.decode_tokens / made.decode_ms if made.decode_ms else 0.0,
    )


def generate(
    model: Path,
    prompt: Prompt,
    *,
    device: Device | str = "auto",
    threads: int | None = None,
    **settings: Any,
) -> Generation:
    """Opens a LanguageModel for one generation, with the settings of its `stream`."""
    with LanguageModel(model, device, threads=threads) as opened:
        return opened.generate(prompt, **settings)
