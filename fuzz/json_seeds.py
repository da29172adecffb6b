"""First inputs for the targets that read JSON or templates. Each function yields one target's."""

import importlib
import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS / "cli"))
tiny_models: Any = importlib.import_module("tiny_models")
tiny_tokenizer: Any = importlib.import_module("tiny_tokenizer")

TEXT = (
    "<s> I'll  eat the 12 caf\xe9s,\r\ncafe\u0301 \u1100\u1161 \ufb01\U0001f642 [L] at</s>\u2581a "
)
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": " \xc9l <|endoftext|>\n"},
    {"role": "assistant", "content": None, "tool_calls": [{"name": "f", "arguments": {"a": 1}}]},
    {"role": "tool", "content": "4"},
    {"role": "assistant", "content": "<think>\nso</think>\nYes"},
]


def dump(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def safetensors() -> Iterator[bytes]:
    for dtype, size in {"F32": 4, "BF16": 2, "BOOL": 1, "I64": 8, "F8_E4M3": 1, "U16": 2}.items():
        header = dump(
            {
                "__metadata__": {"format": "pt"},
                "a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
                "b": {"dtype": dtype, "shape": [2, 3], "data_offsets": [1, 1 + 6 * size]},
                "c": {"dtype": dtype, "shape": [0, 3], "data_offsets": [1, 1]},
            }
        )
        yield struct.pack("<Q", len(header)) + header + bytes(range(1 + 6 * size))


def shards() -> Iterator[bytes]:
    for numbers in ({"a": 1, "b": 1, "c": 2, "d": 2}, {"a": 3, "b": 1, "e": 3}):
        files = {name: f"{number}.safetensors" for name, number in numbers.items()}
        yield dump({"metadata": {"total_size": 10}, "weight_map": files})


def part(kind: str, **fields: object) -> dict[str, object]:
    return {"type": kind, **fields}


def tokenizer() -> Iterator[bytes]:
    byte_level = part("ByteLevel", add_prefix_space=True, use_regex=True)
    metaspace = part("Metaspace", replacement="\u2581", prepend_scheme="first", split=True)
    replace = part("Replace", pattern={"String": " "}, content="\u2581")
    strip = part("Strip", content=" ", start=1, stop=1)
    words = r"(?i:'ll|'s)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    split = part("Split", pattern={"Regex": words}, behavior="Isolated", invert=False)
    punctuation = part("Punctuation", behavior="MergedWithNext")
    pieces = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
    template = part("TemplateProcessing", single=pieces, special_tokens={"<s>": {"ids": [1]}})
    pipelines = [
        ([], [byte_level], [byte_level]),
        ([part("NFC")], [split, byte_level | {"use_regex": False}], [byte_level]),
        (
            [part("Prepend", prepend="\u2581"), replace],
            [],
            [part("ByteFallback"), part("Fuse"), strip],
        ),
        ([part("NFKD")], [metaspace], [metaspace]),
        ([], [part("Digits", individual_digits=True), punctuation, part("Whitespace")], [replace]),
        ([replace | {"pattern": {"Regex": " +"}}], [part("WhitespaceSplit")], []),
    ]
    merges = ["t h", "th e", "a t", "\u0120 the", "\u2581 a"]
    tokens = ["<unk>", "<s>", "</s>", "[L]", *"theac1 \u0120\u2581\xc3\xa9", "<0xC3>", "<0xA9>"]
    tokens += [merge.replace(" ", "") for merge in merges]
    model = part("BPE", vocab={token: i for i, token in enumerate(tokens)}, merges=merges)
    model |= {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True, "ignore_merges": False}
    added = [tiny_tokenizer.added_token(i, tokens[i], lstrip=i == 3) for i in range(1, 4)]
    for normalizers, splitters, decoders in pipelines:
        description = {
            "added_tokens": added,
            "normalizer": part("Sequence", normalizers=normalizers),
            "pre_tokenizer": part("Sequence", pretokenizers=splitters),
            "post_processor": part("Sequence", processors=[template]),
            "decoder": part("Sequence", decoders=decoders),
            "model": model,
        }
        yield dump(description) + b"\0" + TEXT.encode()
    yield dump(tiny_tokenizer.tiny_tokenizer()) + b"\0" + TEXT.encode()


def config() -> Iterator[bytes]:
    small = {"vocab_size": 16, "bos_token_id": 1, "eos_token_id": [2, 3]}
    yield dump(tiny_models.tiny_config("gpt2", **small, n_embd=6, n_layer=1, n_positions=16))
    small |= {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 2}
    bands = {"low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8}
    for family, more in (
        (
            "llama",
            {"rope_scaling": {"rope_type": "llama3", "factor": 8, **bands}, "mlp_bias": True},
        ),
        ("qwen2", {"rope_parameters": {"rope_type": "linear", "factor": 2}, "sliding_window": 4}),
        ("qwen3", {"layer_types": ["full_attention"], "initializer_range": 0.02}),
    ):
        yield dump(tiny_models.tiny_config(family, **small, **more))


def settings() -> Iterator[bytes]:
    template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    keys = {
        "peft_type": "LORA",
        "r": 2,
        "lora_alpha": 4,
        "eos_token_id": [256],
        "messages": MESSAGES,
    }
    keys |= {"bos_token": {"content": "a"}, "eos_token": "<|endoftext|>"}
    yield dump(keys | {"chat_template": template})
    yield dump(keys | {"chat_template": [{"name": "default", "template": template}]})


def chat() -> Iterator[bytes]:
    folder = TESTS / "conformance" / "chat_templates"
    values = {"s": " \xc9l a\n'c' ", "d": {"b": [1, 2.0, None], "a": {"x": True}}}
    variables = values | {"p": [{"n": "b", "v": 2}, {"n": "A", "v": 1}], "tools": [values]}
    given = {"variables": variables, "tokens": {"bos_token": "<s>", "eos_token": "</s>"}}
    for path in folder.glob("*.jinja"):
        for messages in (MESSAGES, MESSAGES[1::3]):
            yield path.read_bytes() + b"\0" + dump(given | {"messages": messages})
    for line in (folder / "constructs.txt").read_text().splitlines():
        template = line.replace("\u23ce", "\n").replace("\u240d", "\r")
        yield template.encode() + b"\0" + dump(given | {"messages": MESSAGES[1:2]})


def records() -> Iterator[bytes]:
    lines = [{"text": TEXT}, {"prompt": "a", "completion": "b" * 20}, {"messages": MESSAGES[3:]}]
    yield from map(dump, [*lines, {"messages": MESSAGES, "tools": []}])
    yield b"\xef\xbb\xbf" + b"\r\n\r\n".join(map(dump, lines))


def checkpoint() -> Iterator[bytes]:
    yield (TESTS / "checkpoints/version-1/checkpoint/state.json").read_bytes()


def any_json() -> Iterator[bytes]:
    yield json.dumps([TEXT, -0.0, 1e-300, 2**63 - 1, 0.1, MESSAGES], indent=1).encode()
    yield from records()


MAKERS = {"json": any_json} | {
    make.__name__: make
    for make in (safetensors, shards, tokenizer, config, settings, chat, records, checkpoint)
}
