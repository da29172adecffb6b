"""A byte-level tokenizer.json for tests: 256 bytes, a few merges and ChatML's special tokens.

Byte B has id B, the merges follow, and the special tokens come last.
"""

import json
from pathlib import Path

MERGES = [
    "Ġ t",
    "h e",
    "Ġt he",
    "i n",
    "Ġ a",
    "e r",
    "o n",
    "r e",
    "Ġ s",
    "a t",
    "e n",
    "in g",
    "Ġ w",
]
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
VOCAB_SIZE = 256 + len(MERGES) + len(SPECIAL)
END_OF_TEXT, IM_START, IM_END = range(VOCAB_SIZE - len(SPECIAL), VOCAB_SIZE)


def byte_alphabet() -> list[str]:
    """Printable bytes stand for themselves, and the others take the code points from 256 up."""
    spare = iter(range(256, 512))
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


def added_token(index: int, content: str, **flags: bool) -> dict:
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": index, "content": content, **plain, "special": True, **flags}


def tiny_tokenizer() -> dict:
    tokens = byte_alphabet() + [merge.replace(" ", "") for merge in MERGES]
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    }
    return {
        "version": "1.0",
        "added_tokens": [added_token(END_OF_TEXT + i, name) for i, name in enumerate(SPECIAL)],
        "normalizer": None,
        "pre_tokenizer": dict(byte_level),
        "post_processor": None,
        "decoder": dict(byte_level),
        "model": {
            "type": "BPE",
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": list(MERGES),
        },
    }


def write_tiny_tokenizer(folder: Path) -> Path:
    path = Path(folder) / "tokenizer.json"
    path.write_text(json.dumps(tiny_tokenizer(), ensure_ascii=False), encoding="utf-8")
    return path
