"""`anekit tokenize` and the streaming calls against the `tokenizers` library."""

import ctypes
import json
import random
import sys
from ctypes import POINTER, byref, c_bool, c_int32, c_size_t, c_void_p

import pytest
from tokenizer_cases import FAMILIES, llama3, mixed_text, qwen, sentencepiece, trained
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre

BEHAVIORS = ("removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous")
SHORT_TEXTS = ["", " ", "a", "  a", "\u2581a", "<s>a b", " <s> a</s>", "a\n", "[R]  ", "-a--"]


class Result(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("count", c_size_t))


class Streams:
    """The encoder and the decoder, fed a few items at a time."""

    def __init__(self, anekit, tokenizer):
        ending = "dylib" if sys.platform == "darwin" else "so"
        self.api = ctypes.CDLL(str(anekit.binary.parent / f"libanekit.{ending}"))
        self.handle = c_void_p()
        data = tokenizer.to_str().encode()
        size = c_size_t(len(data))
        assert self.api.anekit_tokenizer_parse(data, size, byref(self.handle), None) == 0

    def run(self, kind, data, item_size, result_size, flags):
        stream, result, rng, out = c_void_p(), POINTER(Result)(), random.Random(2), []
        options = (ctypes.c_uint32 * 4)(16, 0, *flags)
        create, push = (getattr(self.api, f"anekit_{kind}_{verb}") for verb in ("create", "push"))
        assert create(self.handle, options, byref(stream), None) == 0
        at, last = 0, False
        while not last:
            piece = data[at : (at := at + item_size * rng.choice((0, 1, 1, 2, 3, 7, 60)))]
            last = at > len(data)
            count = c_size_t(len(piece) // item_size)
            assert push(stream, piece, count, c_bool(last), byref(result), None) == 0
            out.append(ctypes.string_at(result[0].data, result[0].count * result_size))
        getattr(self.api, f"anekit_{kind}_destroy")(stream)
        return out

    def encode(self, text, *flags):
        return memoryview(b"".join(self.run("encoder", text.encode(), 1, 4, flags))).cast("i")

    def decode(self, ids, *flags):
        pieces = self.run("decoder", bytes((c_int32 * len(ids))(*ids)), 4, 1, flags)
        return "".join(piece.decode() for piece in pieces)


@pytest.fixture
def compare(anekit, tmp_path):
    """Both ways through the command, which reads 64 KB at a time."""

    def check(tokenizer, text, decodes=True):
        tokenizer.save(str(tmp_path / "tokenizer.json"), pretty=False)
        (tmp_path / "text").write_bytes(text.encode())
        command = ("tokenize", "--model", tmp_path, "--json")
        output = anekit(*command, "--file", tmp_path / "text", check=True).stdout
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        require_equal(json.loads(output)["ids"], ids, tokenizer.id_to_token)
        if decodes:
            decoded = json.loads(anekit(*command, "--decode", input=output, check=True).stdout)
            require_equal(decoded["text"], tokenizer.decode(ids, skip_special_tokens=False))

    return check


@pytest.fixture
def compare_closely(anekit, compare):
    """Also in tiny pieces, with each option, at a text's ends, and decoding ids at random."""

    def check(tokenizer):
        text = mixed_text(12_000)
        compare(tokenizer, text)
        streams = Streams(anekit, tokenizer)
        for as_text in (False, True):
            tokenizer.encode_special_tokens = as_text
            for sample in (text[:4000], *SHORT_TEXTS):
                ids = tokenizer.encode(sample).ids
                require_equal(list(streams.encode(sample, 1, as_text)), ids, tokenizer.id_to_token)
        rng, size = random.Random(3), tokenizer.get_vocab_size()
        for count in (1, 1, 2, 2, 3, 5, 500):
            ids = [rng.randrange(rng.choice((0, size - 260)), size + 2) for _ in range(count)]
            for skip in (False, True):
                require_equal(streams.decode(ids, skip), tokenizer.decode(ids, skip))
        streams.api.anekit_tokenizer_destroy(streams.handle)

    return check


def require_equal(ours, theirs, show=str):
    """pytest's own report would take minutes over a megabyte."""
    if ours != theirs:
        at = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
        at = min(len(ours), len(theirs)) if at is None else at
        near = [[show(item) for item in side[max(at - 3, 0) : at + 4]] for side in (ours, theirs)]
        pytest.fail(f"at {at}, anekit has {near[0]!a} and the library {near[1]!a}")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_megabyte_of_mixed_text(compare, family):
    compare(FAMILIES[family](), mixed_text(1_000_000))


@pytest.mark.parametrize("family", FAMILIES)
def test_streams_and_options(compare_closely, family):
    compare_closely(FAMILIES[family]())


@pytest.mark.parametrize("make", [qwen, llama3, sentencepiece])
def test_long_runs(compare, make):
    runs = ("a", " ", "\n", " \n", "7", "\u4e00", "\u0301\u0323", "<|im_")
    compare(make(), "x".join(run * (70_000 // len(run.encode())) for run in runs))


def test_a_hub_name(anekit):
    output = anekit("tokenize", "--model", "openai-community/gpt2", "--text", "Hello world")
    assert output.stdout == "15496 995\n"


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(compare_closely, scheme, split):
    tokenizer = sentencepiece()
    tokenizer.normalizer = normalizers.Sequence([])
    tokenizer.pre_tokenizer = pre.Sequence(
        [pre.Split("-", "removed")] * split + [pre.Metaspace(prepend_scheme=scheme, split=split)]
    )
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    compare_closely(tokenizer)


@pytest.mark.parametrize("fuse_unk", [False, True])
@pytest.mark.parametrize("fallback_bytes", [0, 0xE4])
def test_unknown_characters(compare_closely, fallback_bytes, fuse_unk):
    compare_closely(sentencepiece(fallback_bytes, fuse_unk))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("make", [qwen, sentencepiece])
def test_added_tokens(compare_closely, make, normalized):
    tokenizer = make()
    flags = {
        "[L]": {"lstrip": True},
        "[R]": {"rstrip": True},
        "[LR]": {"lstrip": True, "rstrip": True, "special": True},
        "word": {"single_word": True},
        "two words": {},
        "cafe\u0301": {},
        "<|im_": {},
        "..": {},
    }
    tokenizer.add_tokens([AddedToken(k, normalized=normalized, **v) for k, v in flags.items()])
    compare_closely(tokenizer)


PRE_TOKENIZERS = {
    **{
        f"{behavior}-{invert}-{pattern}": pre.Split(Regex(pattern), behavior, invert)
        for behavior in BEHAVIORS
        for invert in (False, True)
        for pattern in (r"\s|e", r"[a-m]*")
    },
    "literal": pre.Split(".", "merged_with_next"),
    "anchors": pre.Split(Regex(r"^\s+|\w$|(?<=in)\S|\A.|\d\z|[\S]{9}|\P{L}\u0061"), "isolated"),
    "scripts": pre.Split(Regex(r"\p{Han}+|[\p{Lu}\p{M}]\W"), "isolated"),
    "digits": pre.Digits(),
    "punctuation": pre.Punctuation("contiguous"),
    "whitespace": pre.Whitespace(),
    "whitespace-split": pre.WhitespaceSplit(),
}


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_pre_tokenizers(compare_closely, name):
    tokenizer = Tokenizer.from_str(trained(True))
    marks_pieces = pre.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer.pre_tokenizer = pre.Sequence([PRE_TOKENIZERS[name], marks_pieces])
    compare_closely(tokenizer)


@pytest.mark.parametrize("form", ["NFD", "NFKC", "NFKD"])
def test_normalizers_and_splitting_after_byte_level(compare_closely, form):
    tokenizer = Tokenizer.from_str(trained(True))
    squeeze = normalizers.Replace(Regex(" {2,}"), " ")
    tokenizer.normalizer = normalizers.Sequence([getattr(normalizers, form)(), squeeze])
    tokenizer.pre_tokenizer = pre.Sequence([pre.ByteLevel(), pre.Digits()])
    compare_closely(tokenizer)


def test_without_a_decoder(compare_closely):
    compare_closely(Tokenizer.from_str(trained(False)))


EVERY_CHARACTER = {
    **{
        pattern: pre.Split(Regex(pattern), "removed")
        for pattern in (r"\p{L}", r"\p{N}", r"\s", r"[\S]", r"\w", r"[\p{P}\p{S}\p{M}\p{Lu}]")
    },
    "scripts": pre.Split(Regex(r"[\p{Han}\p{Hiragana}\p{Katakana}]"), "removed"),
    "digits": pre.Digits(individual_digits=True),
    "punctuation": pre.Punctuation("removed"),
    "whitespace": pre.Whitespace(),
    "nfc": normalizers.NFC(),
    "nfkd": normalizers.NFKD(),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_CHARACTER)
def test_every_character(compare, name):
    """The system's PCRE2 and utf8proc follow other versions of Unicode than the library."""
    alphabet = {symbol: index for index, symbol in enumerate(pre.ByteLevel.alphabet())}
    tokenizer = Tokenizer(models.BPE(alphabet, []))
    codes = [*range(0xD800), *range(0xF900, 0x33500), *range(0xE0000, 0xE0200)]
    part, marks_pieces = EVERY_CHARACTER[name], pre.ByteLevel(use_regex=False)
    if isinstance(part, normalizers.Normalizer):
        tokenizer.normalizer, tokenizer.pre_tokenizer = part, marks_pieces
        text = "".join(f"a\u0345{chr(code)}\u0334 \uac00{chr(code)}" for code in codes)
    else:
        tokenizer.pre_tokenizer = pre.Sequence([part, marks_pieces])
        text = "a".join(map(chr, codes))
    compare(tokenizer, text, decodes=False)
