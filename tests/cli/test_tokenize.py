"""anekit tokenize. tests/conformance/test_tokenizer.py compares the ids with the library's."""

import json

import pytest
from tiny_tokenizer import IM_END, MERGES, VOCAB_SIZE, tiny_tokenizer, write_tiny_tokenizer

THE = 256 + MERGES.index("Ġt he")


@pytest.fixture
def tokenize(anekit, tmp_path):
    write_tiny_tokenizer(tmp_path)
    return lambda *args, **options: anekit("tokenize", "--model", tmp_path, *args, **options)


def test_each_input_and_output(tokenize, tmp_path):
    text, ids = "x the<|im_end|>", [ord("x"), THE, IM_END]
    (tmp_path / "text").write_text(text)
    assert json.loads(tokenize("--file", tmp_path / "text", "--json").stdout)["ids"] == ids
    assert tokenize(input=text).stdout == f"120 {THE} {IM_END}\n"
    assert tokenize("--text", text, "--count").stdout == "3\n"
    assert f"{THE}  Ġthe" in tokenize("--text", text, "--table").stdout
    assert str(IM_END) not in tokenize("--text", text, "--special-as-text").stdout
    assert json.loads(tokenize("--json", input="").stdout) == {"count": 0, "ids": []}
    assert tokenize("--decode", "--text", ids).stdout == text
    assert tokenize("--decode", "--skip-special", "--text", ids).stdout == "x the"


def test_text_is_data(tokenize):
    data = "\ufeffx\r\n\0\u4e00".encode()
    result = tokenize("--json", input=data, text=False)
    assert json.loads(result.stdout)["ids"] == list(data)
    assert b"byte order mark" in result.stderr
    assert tokenize("--decode", input=result.stdout, text=False).stdout == data


@pytest.mark.parametrize(
    ("flags", "data", "message"),
    [
        ((), b"x" * 70_000 + b"caf\xe9 ", "byte 0xE9 at offset 70003"),
        ((), b"x\xe4\xb8", "byte 0xE4 at offset 1"),
        ((), "x".encode("utf-16"), "UTF-16"),
        (("--decode",), b"1 -2", "item 2, '-2'"),
        (("--decode",), b"1\x002", "item 2"),
        (("--decode",), b"4294967297", "item 1"),
        (("--decode",), b"%d" % VOCAB_SIZE, f"below {VOCAB_SIZE}"),
        (("--file", "."), b"", "cannot read ."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(tokenize, flags, data, message):
    result = tokenize(*flags, input=data, text=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


def test_the_file_as_editors_save_it(tokenize, tmp_path):
    description = tiny_tokenizer()
    description["model"]["merges"] = [merge.split(" ") for merge in MERGES]
    text = json.dumps(description, indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_bytes(text.encode("utf-8-sig"))
    assert tokenize("--text", " the").stdout == f"{THE}\n"


def split(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


SWELL = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 60}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("type", "Unigram", "'Unigram' is not supported"),
        ("dropout", 0.1, "dropout"),
        ("end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("merges", ["q z"], "needs 'qz'"),
        ("merges", ["a b c"], "one space"),
        ("vocab", {"a": 2**31}, "expected an id"),
        ("vocab", {"a": 0, "b": 0}, "two tokens have the id 0"),
        ("normalizer", {"type": "Precompiled"}, "normalizer: the type 'Precompiled'"),
        ("normalizer", {"type": "Sequence", "normalizers": [SWELL] * 9}, "times as long"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "'UnicodeScripts'"),
        ("pre_tokenizer", split("[a-z&&b]"), "from '&&b]' on"),
        ("pre_tokenizer", split("(a"), "cannot compile"),
        ("post_processor", {"type": "BertProcessing"}, "'BertProcessing'"),
        ("decoder", {"type": "CTC"}, "'CTC'"),
        ("added_tokens", [{"content": 1}], "added_tokens[0]: 'content' must be a string"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tokenize, tmp_path, key, value, message):
    description = tiny_tokenizer()
    (description if key in description else description["model"])[key] = value
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    result = tokenize("--text", "a")
    assert result.returncode == 1
    assert "tokenizer.json" in result.stderr
    assert message in result.stderr


def test_a_syntax_error_after_the_vocabulary_has_its_line(tokenize, tmp_path):
    text = json.dumps({**tiny_tokenizer(), "last": None, "more": "?"}, indent=1).replace(
        '"?"\n', "?\n"
    )
    (tmp_path / "tokenizer.json").write_text(text)
    assert f"tokenizer.json:{len(text.splitlines()) - 1}:" in tokenize("--text", "a").stderr


def test_runaway_backtracking_is_an_error(tokenize, tmp_path):
    description = {**tiny_tokenizer(), "pre_tokenizer": split(r"(a+)+\d")}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    assert "backtracks" in tokenize("--text", "a" * 60 + "!").stderr


def test_a_folder_without_a_tokenizer(anekit, tmp_path):
    assert "no tokenizer.json" in anekit("tokenize", "--model", tmp_path, "--text", "a").stderr
