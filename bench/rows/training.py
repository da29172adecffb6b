"""One update at Stories110M's shape, with the optimizer, against PyTorch and transformers"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest import mock

import anekit
import numpy as np
from harness import timing
from harness.fresh import peak_rise, reset_peak
from harness.table import Row, megabytes, seconds

SHAPE = {
    "num_hidden_layers": 12,
    "hidden_size": 768,
    "intermediate_size": 2048,
    "num_attention_heads": 12,
}
VOCABULARY, TOKENS = 32000, 256
RATE, DECAY, CLIP = 1e-4, 0.1, 1.0
SPEED_TARGETS = {"fp32": 1.15, "bf16": 1.3}
MEMORY_LIMIT = 0.8
# Of the loss after one update. bf16 has 8 bits, and the two round in different places.
LOSS_TOLERANCES = {"fp32": 1e-4, "bf16": 1e-2}
# PyTorch is faster when malloc keeps its memory, instead of faulting it in again each step.
PEER_MALLOC = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"

Step = Callable[[], float]  # makes an update, and gives the loss before it


@dataclass(frozen=True)
class Job:
    folder: Path
    precision: str
    threads: int
    updates: int


def write_model_and_data(job: Job) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, tie_word_embeddings=True, **SHAPE)
    transformers.LlamaForCausalLM(config).save_pretrained(job.folder)
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=job.updates * TOKENS + 1)
    np.save(job.folder / "tokens.npy", tokens.astype(np.int32))


def our_step(job: Job) -> Step:
    reset_peak()
    trainer = anekit.Trainer(
        job.folder,
        job.folder / "tokens.npy",
        device="cpu",
        threads=job.threads,
        steps=job.updates,
        seq=TOKENS,
        batch=1,
        learning_rate=RATE,
        schedule="constant",
        weight_decay=DECAY,
        clip=CLIP,
        precision=job.precision,
        shuffle=False,
    )
    return lambda: trainer.step().loss


def peer_step(job: Job) -> Step:
    import torch
    from transformers import LlamaForCausalLM

    torch.set_num_threads(job.threads)
    torch.optim.AdamW([torch.zeros(1)])  # imports the rest of PyTorch, which does not count
    reset_peak()
    model = LlamaForCausalLM.from_pretrained(job.folder, attn_implementation="sdpa").train()
    weights = list(model.parameters())
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": DECAY},
        {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=RATE, betas=(0.9, 0.95), fused=True)
    tokens = torch.from_numpy(np.load(job.folder / "tokens.npy")).long()
    windows = iter(tokens.unfold(0, TOKENS + 1, TOKENS))

    def step() -> float:
        window = next(windows)
        with torch.autocast("cpu", torch.bfloat16, enabled=job.precision == "bf16"):
            logits = model(window[None, :-1], use_cache=False).logits[0]
            loss = torch.nn.functional.cross_entropy(logits, window[1:])
        del logits
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, CLIP, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    return step


# In a side's own process.
steps: list[Step] = []


def prepare(make: Callable[[Job], Step], job: Job) -> None:
    steps.append(make(job))


def timed_step() -> tuple[float, float]:
    start = time.perf_counter()
    loss = steps[0]()
    elapsed = time.perf_counter() - start
    timing.settle()
    return elapsed, loss


class Side:
    """A process of its own, so that its memory is measured alone."""

    def __init__(self, stack: ExitStack, make: Callable[[Job], Step], job: Job) -> None:
        self.process = stack.enter_context(fresh_process())
        self.process.submit(prepare, make, job).result()
        self.times: list[float] = []
        self.losses: list[float] = []

    def step(self) -> None:
        elapsed, loss = self.process.submit(timed_step).result()
        self.times.append(elapsed)
        self.losses.append(loss)


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def has_bf16() -> bool:
    """Whether the CPU has the bf16 instructions that anekit uses."""
    return sys.platform == "linux" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def race(job: Job) -> Iterator[Row]:
    with ExitStack() as stack:
        ours = Side(stack, our_step, job)
        variables = {"GLIBC_TUNABLES": PEER_MALLOC, "OPENBLAS_NUM_THREADS": str(job.threads)}
        with mock.patch.dict(os.environ, variables):
            peer = Side(stack, peer_step, job)
        for update in range(job.updates):
            for side in (ours, peer)[:: -1 if update % 2 else 1]:
                side.step()
        memory = [side.process.submit(peak_rise).result() for side in (ours, peer)]
    if abs(ours.losses[1] / peer.losses[1] - 1) > LOSS_TOLERANCES[job.precision]:
        raise RuntimeError(f"the losses differ: {ours.losses} and the peer's {peer.losses}")
    # The first update also touches each page for the first time.
    times = ours.times[1:], peer.times[1:]
    shown = seconds(median(times[0])), seconds(median(times[1]))
    ratio = timing.median_ratio(times[1], times[0])
    yield Row(f"{job.precision}, time", *shown, ratio, SPEED_TARGETS[job.precision])
    shown = megabytes(memory[0]), megabytes(memory[1])
    yield Row(f"{job.precision}, memory", *shown, memory[0] / memory[1], MEMORY_LIMIT, True)


def rows(threads: int) -> Iterator[Row]:
    for precision in filter(timing.wanted, SPEED_TARGETS):
        if precision == "bf16" and not has_bf16():
            print("bf16: skipped, because this CPU has no bf16 instructions (AVX512-BF16)")
            continue
        with tempfile.TemporaryDirectory(prefix="anekit-bench-") as folder:
            job = Job(Path(folder), precision, threads, timing.settings.rounds + 1)
            with fresh_process() as writer:
                writer.submit(write_model_and_data, job).result()
            yield from race(job)
