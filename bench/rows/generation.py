"""SmolLM2-135M against llama.cpp and transformers, in tokens per second"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from ctypes import c_int32
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
from anekit import _abi as abi
from anekit._convert import options
from anekit._library import lib
from harness import ROOT, timing
from harness.library import Floats, check, create, diags, floats, open_device
from harness.table import Row, UnavailableError, megabytes
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from rows.matvec import SIZE_BYTES, memory_readers
from rows.training import PEER_MALLOC, has_bf16

MODEL = "HuggingFaceTB/SmolLM2-135M"
PARAMETERS, VOCABULARY, CACHE_BYTES_PER_TOKEN = 134_515_008, 49_152, 30 * 2 * 192 * 4
CONTEXT, PROMPT, DECODE_FROM, DECODED = 2048, 512, 128, 8
PREFILL_ROUNDS = 3  # at most, since a turn takes seconds
COMMAND = ROOT / "build" / "anekit"
# anekit's name for a width, GGUF's, and the bytes of a weight with its share of a scale.
WIDTHS = {"16-bit": (None, "f16", 2.0), "8-bit": ("int8", "q8_0", 34 / 32)}
# Of the logits' norm, after their mean is taken off. The two sides quantize in different blocks.
TOLERANCES = {"16-bit": 0.02, "8-bit": 0.15}
# A child's peak starts from its parent's size, so a small process stands between.
PEAK_OF_CHILD = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

Passes = Sequence[Sequence[int]]
Turn = Callable[[], float]  # gives its own seconds


@cache
def model_folder() -> str:
    try:
        return str(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))
    except OSError as error:
        raise UnavailableError(f"cannot fetch {MODEL}: {error}") from error


@cache
def tokenizer() -> Tokenizer:
    return Tokenizer.from_file(f"{model_folder()}/tokenizer.json")


@cache
def prompt() -> list[int]:
    return list(tokenizer().encode((ROOT / "docs" / "cpu.md").read_text()).ids[:PROMPT])


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="anekit-bench-")


@cache
def exported(kind: str) -> str:
    path = f"{scratch().name}/{kind}.gguf"
    command = [str(COMMAND), "export", "--model", model_folder(), "--type", kind, "-o", path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return path


@cache
def llama_python() -> str:
    made = subprocess.run([ROOT / "scripts/python-env.sh", "llama"], stdout=subprocess.PIPE)
    if made.returncode:
        raise UnavailableError("cannot build llama.cpp")
    return made.stdout.decode().strip()


class Ours:
    def __init__(self, stack: ExitStack, weights: str | None, threads: int) -> None:
        device = open_device("cpu", threads)
        chosen = options(abi.anekit_llm_options, context=CONTEXT, weights=weights)
        self.llm = create(lib.anekit_llm_open, device, os.fsencode(model_folder()), chosen)
        lib.anekit_device_destroy(device)
        stack.callback(lib.anekit_llm_destroy, self.llm)
        self.logits = np.empty(VOCABULARY, np.float32)

    def run(self, keep: int, passes: Passes) -> float:
        lib.anekit_llm_truncate(self.llm, keep)
        logits = floats(self.logits), VOCABULARY
        start = time.perf_counter()
        for tokens in passes:
            ids = (c_int32 * len(tokens))(*tokens)
            check(lib.anekit_llm_feed(self.llm, ids, len(tokens), diags()))
            check(lib.anekit_llm_logits(self.llm, *logits, diags()))
            self.logits.argmax()
        elapsed = time.perf_counter() - start
        timing.settle()
        return elapsed


class Peer:
    """One set-up of a peer, in a process that runs harness/llm_peers.py."""

    def __init__(self, stack: ExitStack, name: str, threads: int, **settings: object) -> None:
        self.name, self.file = name, Path(scratch().name) / f"logits-{id(self)}"
        settings |= {"name": name, "threads": threads, "logits": str(self.file)}
        python = llama_python() if name == "llama.cpp" else sys.executable
        command = [python, str(ROOT / "bench/harness/llm_peers.py"), json.dumps(settings)]
        variables = {"GLIBC_TUNABLES": PEER_MALLOC, "OPENBLAS_NUM_THREADS": str(threads)}
        pipe = subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | variables)
        )

    def run(self, keep: int, passes: Passes) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps({"keep": keep, "passes": passes}).encode() + b"\n")
        self.process.stdin.flush()
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"{self.name} has stopped")
        return float(answer)

    @property
    def logits(self) -> Floats:
        return np.fromfile(self.file, np.float32)


def take_turns(turns: Sequence[Turn], rounds: int) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in turns]
    for index in range(rounds):
        for turn, record in list(zip(turns, times, strict=True))[:: -1 if index % 2 else 1]:
            record.append(turn())
    return times


def require_agreement(width: str, ours: Ours, peer: Peer) -> None:
    mine, theirs = (side.logits - side.logits.mean() for side in (ours, peer))
    timing.require_close(f"{width}, {peer.name}", mine, theirs, TOLERANCES[width])


def speed_row(name: str, work: float, ours: list[float], peer: list[float], target: float) -> Row:
    shown = (f"{work / median(times):.1f}" for times in (ours, peer))
    return Row(name, next(shown), next(shown), timing.median_ratio(peer, ours), target)


def weight_bytes(width: str) -> float:
    return PARAMETERS * WIDTHS[width][2]


def decode_rows(width: str, ours: Ours, peers: list[Peer], threads: int) -> Iterator[Row]:
    sides: list[Ours | Peer] = [ours, *peers]
    passes = [[token] for token in prompt()[DECODE_FROM : DECODE_FROM + DECODED]]
    for side in sides:
        side.run(0, [prompt()[:DECODE_FROM], *passes])
    turns: list[Turn] = [partial(side.run, DECODE_FROM, passes) for side in sides]
    turns += [partial(timing.turn, reader) for reader in memory_readers(threads)]
    our_times, *others = take_turns(turns, timing.settings.rounds)
    for peer in peers:
        require_agreement(width, ours, peer)
    fastest = min(others[: len(peers)], key=median)
    yield speed_row(f"decode, {width}", DECODED, our_times, fastest, 1.0)
    read_bytes = DECODED * (weight_bytes(width) + DECODE_FROM * CACHE_BYTES_PER_TOKEN)
    plain = [read_bytes / SIZE_BYTES * t for t in min(others[len(peers) :], key=median)]
    yield speed_row(
        f"decode, {width}, GB/s over bandwidth", read_bytes / 1e9, our_times, plain, 0.8
    )


def prefill_row(width: str, ours: Ours, peers: list[Peer]) -> Row:
    """A trial picks the peer's set-up, and warms both sides up."""
    ours.run(0, [prompt()])
    for peer in peers:
        peer.run(0, [prompt()[:8]])  # reads the weights in
    peer = min(peers, key=lambda peer: peer.run(0, [prompt()]))
    turns = [partial(ours.run, 0, [prompt()]), partial(peer.run, 0, [prompt()])]
    our_times, peer_times = take_turns(turns, min(timing.settings.rounds, PREFILL_ROUNDS))
    require_agreement(width, ours, peer)
    return speed_row(f"prefill, {width} ({peer.name})", PROMPT, our_times, peer_times, 1.0)


def memory_row(name: str, width: str, weights: str | None, threads: int) -> Row:
    """The whole command, with its tokenizer. Only the filled part of the cache counts."""
    tokens = prompt()[:DECODE_FROM]
    command = [str(COMMAND), "generate", "--model", model_folder(), "--device", "cpu"]
    command += ["--threads", str(threads), "--max-tokens", "32", "--ignore-eos"]
    command += [f"--prompt={tokenizer().decode(tokens)}"]
    command += ["--weights", weights] if weights else []
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_OF_CHILD, *command]))
    peak *= 1 if sys.platform == "darwin" else 1024
    needed = weight_bytes(width) + (len(tokens) + 32) * CACHE_BYTES_PER_TOKEN
    return Row(name, megabytes(peak), megabytes(needed), peak / needed, 1.3, True)


def race(width: str, threads: int) -> Iterator[Row]:
    weights, kind, _ = WIDTHS[width]
    with ExitStack() as stack:
        llama = partial(Peer, stack, "llama.cpp", threads, path=exported(kind), context=CONTEXT)
        peers = [llama(flash=flash) for flash in (False, True)]
        ours = Ours(stack, weights, threads)
        if timing.wanted(f"decode, {width}"):
            yield from decode_rows(width, ours, peers, threads)
        if timing.wanted(f"prefill, {width}"):
            if width == "16-bit":
                dtype = "bfloat16" if has_bf16() else "float32"
                peers.append(Peer(stack, "transformers", threads, path=model_folder(), dtype=dtype))
            yield prefill_row(width, ours, peers)


def rows(threads: int) -> Iterator[Row]:
    for width in WIDTHS:
        if timing.wanted(f"decode, {width}") or timing.wanted(f"prefill, {width}"):
            yield from race(width, threads)
    for width, weights in (("16-bit", None), ("16-bit", "fp16"), ("8-bit", "int8")):
        if timing.wanted(name := f"peak memory, {weights or 'as stored'}"):
            yield memory_row(name, width, weights, threads)
