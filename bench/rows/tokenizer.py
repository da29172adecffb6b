"""Tokenizing against the `tokenizers` library, both on one thread"""

import os
import random
import string
from collections.abc import Iterator
from functools import partial
from statistics import median
from timeit import timeit
from typing import Any

from anekit._library import lib
from harness import ROOT
from harness.library import create
from harness.table import Row, UnavailableError, seconds
from harness.timing import compare, median_ratio, settings, wanted
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M"}


def documents() -> str:
    """This project's manual and sources, with a line of random CJK and emoji after each tenth."""
    paths = [*sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/*.c"))]
    lines = "".join(path.read_text() for path in paths).splitlines(keepends=True)
    rng, others = random.Random(0), [*map(chr, [*range(0x4E00, 0x5600), *range(0x1F600, 0x1F640)])]
    parts, size = [], 0
    while size < 10_000_000:
        start = rng.randrange(len(lines))
        parts.append("".join([*lines[start : start + 10], *rng.choices(others, k=12), "\n"]))
        size += len(parts[-1].encode())
    return "".join(parts)


def one_word() -> str:
    return "".join(random.Random(0).choices(string.ascii_lowercase, k=1_000_000))


def encode(tokenizer: Any, text: bytes, keep: bool = False) -> list[int]:
    tokens = create(lib.anekit_tokenizer_encode, tokenizer, text, len(text), None)
    ids: list[int] = tokens[0].ids[: tokens[0].count] if keep else []
    lib.anekit_tokens_destroy(tokens)
    return ids


def load_and_drop(path: str) -> None:
    lib.anekit_tokenizer_destroy(create(lib.anekit_tokenizer_load, os.fsencode(path)))


def time_text(name: str, ours: Any, peer: Any, text: str) -> Row:
    """The peer's quickest call, which works out no offsets."""
    theirs = partial(peer.encode_batch_fast, [text], add_special_tokens=False)
    if encode(ours, text.encode(), keep=True) != theirs()[0].ids:
        raise RuntimeError(f"{name}: the ids differ from the peer's")
    # The peer takes seconds a call, so the check above is the warm-up, and rounds are few.
    sides = (partial(encode, ours, text.encode()), theirs)
    times = [[timeit(side, number=1) for side in sides] for _ in range(min(settings.rounds, 3))]
    our_times, peer_times = zip(*times, strict=True)
    ratio = median_ratio(peer_times, our_times)
    return Row(name, seconds(median(our_times)), seconds(median(peer_times)), ratio, 1.0)


def rows(threads: int) -> Iterator[Row]:
    if threads != 1:
        return
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for model, repository in MODELS.items():
        try:
            path = hf_hub_download(repository, "tokenizer.json")
        except OSError as error:
            raise UnavailableError(f"cannot fetch {repository}: {error}") from error
        ours, peer = create(lib.anekit_tokenizer_load, os.fsencode(path)), Tokenizer.from_file(path)
        for work, make in (("10 MB", documents), ("a 1 MB word", one_word)):
            if wanted(name := f"tokenize {work}, {model}"):
                yield time_text(name, ours, peer, make())
        if wanted(name := f"load the tokenizer, {model}"):
            yield compare(
                name, partial(load_and_drop, path), [partial(Tokenizer.from_file, path)], 1.0
            )
        lib.anekit_tokenizer_destroy(ours)
