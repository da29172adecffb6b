"""Text and tokenizers for comparisons with the `tokenizers` library."""

import json
import random
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

ROOT = Path(__file__).parents[2]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPACES = " " * 8 + "\t\n\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff"
BLOCKS = [
    (0x0, 0x7F), (0x30, 0x39), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x4FF), (0x590, 0x6FF),
    (0x900, 0xEFF), (0x1100, 0x11FF), (0x1E00, 0x2BFF), (0x3040, 0x30FF), (0x4E00, 0x4EFF),
    (0x4E00, 0x9FFF), (0xAC00, 0xD7A3), (0xF900, 0xFFFF), (0x10000, 0x11FFF), (0x1F300, 0x1FAFF),
    (0x2EBF0, 0x323AF),
]  # fmt: skip
PHRASES = [
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "<s>", "</s>", "<unk>", "<think>",
    "[L]", "[R]", "[LR]", "word", "sword", "words", "two words", "caf\xe9", "cafe\u0301", "<0x41>",
    "I'll", "DON'T", "it'\u017f", "\r\n", "\n\n", "1234567", "3.14", "\u2581", "\u2581\u2581a",
    "\U0001f469\u200d\U0001f4bb", "\U0001f1ef\U0001f1f5", "\uac00\u11a7", "\u1100\u1161\u11a8",
    "a\u0323\u0307\u0316", "\U00011935\U00011930", "\U0010ffff", "--", "...", "aaaaaaa",
]  # fmt: skip


@cache
def sources() -> str:
    paths = [*sorted(ROOT.glob("docs/*.md"))[:6], *sorted(ROOT.glob("src/ir/*.c"))]
    return "".join(path.read_text() for path in paths)


@cache
def mixed_text(size_bytes: int, seed: int = 0) -> str:
    """Code, prose, many scripts, emoji, added tokens and odd white space."""
    rng = random.Random(seed)
    parts, size = [], 0
    while size < size_bytes:
        kind = rng.random()
        if kind < 0.15:
            start = rng.randrange(len(sources()))
            part = sources()[start : start + rng.randrange(160)]
        elif kind < 0.45:
            part = "".join(rng.choices(SPACES, k=rng.choice((1, 1, 2, 5))))
        elif kind < 0.75:
            part = rng.choice(PHRASES)
        else:
            low, high = rng.choice(BLOCKS)
            part = "".join(chr(rng.randint(low, high)) for _ in range(rng.randint(1, 9)))
        parts.append(part)
        size += len(part.encode())
    return "".join(parts)


def from_hub(name: str) -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def split_then_bytes(digits: str) -> pre_tokenizers.PreTokenizer:
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORDS.replace("DIGITS", digits)), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


@cache
def trained(byte_level: bool) -> str:
    """Trained on unsplit fragments, so that a wrong split anywhere is likely to change ids."""
    tokenizer = Tokenizer(models.BPE(unk_token=None if byte_level else "<unk>", fuse_unk=True))
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.decoder = decoders.ByteLevel()
        options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "\u2581")
        options = {"limit_alphabet": 400, "special_tokens": ["<unk>", "<s>", "</s>"]}
    text = mixed_text(120_000, seed=1)
    trainer = trainers.BpeTrainer(vocab_size=3000, show_progress=False, **options)
    tokenizer.train_from_iterator((text[i : i + 24] for i in range(0, len(text), 24)), trainer)
    return tokenizer.to_str()


def qwen() -> Tokenizer:
    tokenizer = Tokenizer.from_str(trained(True))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = split_then_bytes(r"\p{N}")
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    return tokenizer


def llama3() -> Tokenizer:
    """Its last merges are gone, so only ignore_merges reaches their tokens."""
    description = json.loads(trained(True))
    description["model"]["ignore_merges"] = True
    del description["model"]["merges"][1500:]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.pre_tokenizer = split_then_bytes(r"\p{N}{1,3}")
    tokenizer.add_special_tokens(["<s>", "</s>"])
    ends = [(name, tokenizer.token_to_id(name)) for name in ("<s>", "</s>")]
    template = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def sentencepiece(fallback_bytes: int = 256, fuse_unk: bool = True) -> Tokenizer:
    """In Llama 2's first layout."""
    description = json.loads(trained(False))
    model = description["model"]
    model.update(byte_fallback=fallback_bytes > 0, fuse_unk=fuse_unk)
    for byte in range(fallback_bytes):
        model["vocab"].setdefault(f"<0x{byte:02X}>", len(model["vocab"]))
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    )
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("\u2581", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return tokenizer


FAMILIES = {
    "gpt2": lambda: from_hub("openai-community/gpt2"),
    "smollm2": lambda: from_hub("HuggingFaceTB/SmolLM2-135M"),
    "qwen": qwen,
    "llama3": llama3,
    "llama2": sentencepiece,
}
