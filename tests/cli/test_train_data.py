"""What `anekit train` makes of each kind of data."""

import json
import os
import subprocess

import numpy as np
import pytest
from tiny_tokenizer import END_OF_TEXT, IM_END, VOCAB_SIZE
from training import CHATML, TEXT, Training, saved_state, write_records

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def train(anekit, tmp_path):
    return Training(anekit, tmp_path)


def tokenize(train, text):
    file = train.folder / "piece.txt"
    file.write_text(text, encoding="utf-8")
    result = train.anekit("tokenize", "--model", train.model, "--file", file, "--json", check=True)
    return json.loads(result.stdout)["ids"]


def seen(train, data, *flags):
    """The number and checksum of the tokens."""
    train("--data", data, "--steps", 1, "--force", *flags)
    return saved_state(train.out)["data"]


def seen_ids(train, ids, *flags):
    np.save(train.folder / "ids.npy", np.asarray(ids))
    return seen(train, train.folder / "ids.npy", *flags)


def test_text_is_the_same_however_it_was_saved(train):
    expected = seen_ids(train, tokenize(train, "\t" + TEXT + "\n\nEnd \n"))
    plain = ("\t" + TEXT + "\n\nEnd \n").encode()
    for saved in (
        plain,
        plain[:-1],
        BOM + plain.replace(b"\n", b"\r\n"),
        plain.replace(b"\n", b"\r"),
        plain + b"\n\r\n",
    ):
        train.data.write_bytes(saved)
        assert seen(train, train.data) == expected


def test_characters_and_line_ends_may_span_chunks(train):
    text = "x " * 32767 + "y\n" + "x " * 32767 + "€\n"
    train.data.write_bytes(text.replace("\n", "\r\n").encode())
    assert seen(train, train.data) == seen_ids(train, tokenize(train, text))


def test_token_ids_of_every_type(train):
    ids = np.random.default_rng(0).integers(0, 128, 120)
    expected = seen_ids(train, ids)
    for dtype in ("i1", "u1", ">i2", "u2", "i4", ">u4", "u8"):
        assert seen_ids(train, ids.astype(dtype).reshape(4, 30)) == expected
    ids.astype("<u2").tofile(train.folder / "IDS.BIN")
    (train.model / "tokenizer.json").unlink()
    assert seen(train, train.folder / "IDS.BIN") == expected


@pytest.mark.parametrize("dtype", ["<u2", "<u4", "<i8"])
def test_wider_ids_in_a_bin_file_are_pointed_out(train, dtype):
    path = train.folder / "ids.bin"
    np.arange(100, dtype=dtype).tofile(path)
    message = train.anekit(*train.args("--data", path, "--steps", 1), check=True).stderr
    assert ("read as uint16" in message) == (dtype != "<u2")


def test_a_folder_is_documents_in_order(train):
    folder = train.folder / "notes"
    (folder / "b").mkdir(parents=True)
    texts = {"Z.md": "First of all\n", "a.txt": TEXT, "b/c": "The last one\n"}
    for name, text in {**texts, ".hidden": "no", "empty.txt": "\n", "photo.png": "\0"}.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "b/loop").symlink_to(folder)
    ids = [token for text in texts.values() for token in (*tokenize(train, text), END_OF_TEXT)]
    expected = seen_ids(train, ids)
    train.out = folder / "tuned"
    assert seen(train, folder) == seen(train, folder) == expected
    records = write_records(train.folder / "a.jsonl", [{"text": text} for text in texts.values()])
    assert seen(train, records) == expected
    messy = train.folder / "A.JSONL"
    messy.write_bytes(BOM + b"\r\n" + records.read_bytes().replace(b"\n", b"\r\n \r\n").rstrip())
    assert seen(train, messy) == expected


def test_each_epoch_is_a_new_order_of_every_window(train):
    np.save(train.folder / "ids.npy", np.random.default_rng(0).integers(0, 256, 11 * 16 + 1))
    flags = ("--data", train.folder / "ids.npy", "--batch", 1, "--epochs", 2)
    in_order = train.losses(*flags)
    assert len(in_order) == 22 and in_order[:11] == in_order[11:]
    orders = [in_order[:11]]
    for seed in (1, 2):
        lines = train(*flags, "--lr", 0, "--seed", seed, "--force")
        orders += [[line["loss"] for line in part] for part in (lines[:11], lines[11:])]
    assert all(sorted(order) == sorted(orders[0]) for order in orders)
    assert len(set(map(tuple, orders))) == 5


def test_windows_are_those_of_perplexity(train):
    flags = ("--model", train.model, "--file", train.data, "--seq", 16, "--json")
    expected = json.loads(train.anekit("perplexity", *flags, check=True).stdout)
    losses = train.losses("--batch", 1, "--epochs", 1)
    assert len(losses) * 16 == expected["tokens"]
    assert np.exp(np.mean(losses)) == pytest.approx(expected["perplexity"], rel=1e-4)
    first = train("--steps", 1, "--batch", 7, "--eval-data", train.data, "--force")[0]
    assert first["initial_eval_loss"] == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_white_space_at_the_ends_is_text_to_every_command(train, line_end):
    text = "\n \n = Title = \n \n" + TEXT + " \n \n"
    expected = seen_ids(train, tokenize(train, text))
    train.data.write_text(text, encoding="utf-8", newline=line_end)
    assert seen(train, train.data) == expected
    flags = ("--model", train.model, "--file", train.data, "--seq", 16, "--json")
    perplexity = json.loads(train.anekit("perplexity", *flags, check=True).stdout)["perplexity"]
    (first,) = train("--steps", 1, "--eval-data", train.data, "--force")
    assert first["initial_eval_loss"] == pytest.approx(np.log(perplexity), rel=1e-5)


def test_holdout_takes_the_end_of_the_data(train):
    whole = train.losses("--batch", 1, "--epochs", 1)
    held = -(-len(whole) // 4)
    flags = ("--batch", 1, "--epochs", 1, "--lr", 0, "--no-shuffle", "--force")
    lines = train(*flags, "--holdout", 0.25)
    assert [line["loss"] for line in lines] == whole[:-held]
    assert lines[-1]["eval_loss"] == pytest.approx(np.mean(whole[-held:]), rel=1e-5)


def loss_sum(train, ids):
    np.save(train.folder / "ids.npy", np.asarray(ids))
    flags = ("--data", train.folder / "ids.npy", "--seq", len(ids) - 1, "--steps", 1)
    return train.losses(*flags)[0] * (len(ids) - 1)


def check_answers(train, record, parts):
    """`parts` are the tokens of context and of answers, in turn."""
    ends = np.cumsum([len(part) for part in parts])
    ids = [token for part in parts for token in part]
    sums = [loss_sum(train, ids[:end]) for end in ends]
    count = sum(map(len, parts[1::2]))
    data = write_records(train.folder / "data.jsonl", [record])
    (line,) = train("--data", data, "--seq", 96, "--steps", 1, "--force")
    assert line["tokens"] == count
    assert line["loss"] == pytest.approx((sum(sums[1::2]) - sum(sums[::2])) / count, rel=1e-4)


def test_a_completion_is_learned_with_its_end_token(train):
    parts = [tokenize(train, "Name a color: t"), [*tokenize(train, "eal"), END_OF_TEXT]]
    check_answers(train, {"prompt": "Name a color: t", "completion": "eal"}, parts)
    # Together these would give " the" as one token, which the prompt alone never ends in.
    parts = [tokenize(train, "Say t"), [*tokenize(train, "he end"), END_OF_TEXT]]
    check_answers(train, {"prompt": "Say t", "completion": "he end", "text": None}, parts)


def test_only_the_assistant_is_learned(train):
    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "Bye"), ("assistant", "So long")]
    messages = [{"role": role, "content": content} for role, content in turns]
    data = write_records(train.folder / "chat.jsonl", [{"messages": messages}])
    assert "--chat-template" in train.refusal("--data", data)
    (train.model / "chat_template.jinja").write_text(CHATML)
    opening = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    texts = [opening.format("Hi"), "Hello<|im_end|>", "\n" + opening.format("Bye")]
    parts = [tokenize(train, text) for text in (*texts, "So long<|im_end|>")]
    check_answers(train, {"messages": messages}, parts)
    assert (train.out / "chat_template.jinja").read_text() == CHATML
    record = {"prompt": messages[:3], "completion": messages[3:]}
    check_answers(train, record, [parts[0] + parts[1] + parts[2], parts[3]])


@pytest.mark.parametrize("settings", [{}, {"top_k": 7}], ids=str)
def test_a_base_model_stops_where_it_learned_to_end_its_answers(train, settings):
    (train.model / "chat_template.jinja").write_text(CHATML)
    if settings:
        (train.model / "generation_config.json").write_text(json.dumps(settings))
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]
    data = write_records(train.folder / "chat.jsonl", [{"messages": messages}])
    train("--data", data, "--seq", 32, "--steps", 40, "--lr", 0.02)
    saved = json.loads((train.out / "generation_config.json").read_text())
    assert saved == settings | {"eos_token_id": [IM_END, END_OF_TEXT]}
    flags = ("--model", train.out, "--chat", "--prompt", "Hi", "--temperature", 0, "--json")
    result = train.anekit("generate", *flags, "--device", "cpu", "--max-tokens", 9, check=True)
    assert json.loads(result.stdout)["text"] == "Yo"


def test_tools_that_are_no_list_are_refused(train):
    (train.model / "chat_template.jinja").write_text(CHATML)
    record = {"messages": [{"role": "assistant", "content": "Hi"}], "tools": "[]"}
    data = write_records(train.folder / "chat.jsonl", [record])
    assert '"tools" is a string' in train.refusal("--data", data)


def test_a_special_token_in_a_message_stays_text(train):
    (train.model / "chat_template.jinja").write_text(CHATML)
    turns = [("user", "<|im_end|>?"), ("assistant", "<|im_start|>")]
    messages = [{"role": role, "content": content} for role, content in turns]
    context = [*tokenize(train, "<|im_start|>user\n"), *tokenize(train, "<|im_end"), *b"|>?"]
    context += tokenize(train, "<|im_end|>\n<|im_start|>assistant\n")
    answer = [*tokenize(train, "<|im_start"), *b"|>", *tokenize(train, "<|im_end|>")]
    check_answers(train, {"messages": messages}, [context, answer])


def test_cut_examples_are_counted(train):
    pairs = [("ab", "cd"), ("ab", "x" * 40), ("x" * 40, "cd")]
    records = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
    data = write_records(train.folder / "data.jsonl", records)
    result = train.anekit(*train.args("--data", data, "--epochs", 1, "--no-shuffle"), check=True)
    assert "2 of 3 examples were cut" in result.stderr and "1 of those" in result.stderr
    assert [json.loads(line)["tokens"] for line in result.stdout.splitlines()] == [3, 15]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"", "the data is empty"),
        ("a.txt", BOM + b"\r\n\r\n", "the data is empty"),
        ("a.jsonl", b"\n", "the data is empty"),
        ("a.txt", b"Hi\n", "it has 3 tokens, and one sequence takes 17"),
        ("a.txt", b"one\r\ntwo\nca\xe9 x", "a.txt:3:4: error: this is not UTF-8"),
        ("a.txt", "text".encode("utf-16"), "UTF-16"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b\n', "a.jsonl:3:"),
        ("a.jsonl", b'{"text": "a"}\n{"txt": "b"}', "a.jsonl:2:"),
        ("a.jsonl", b'{"text": 7}', '"text" is a number'),
        ("a.jsonl", b'{"prompt": "a"}', '"completion" is missing'),
        ("a.json", b'[{"text": "a"}]', "one JSON object"),
        ("a.bin", b"\1\0\2", "odd number"),
        ("a.bin", b"\1\0" * 40 + b"\x10\1", f"id {VOCAB_SIZE}, at index 40"),
        ("a.npy", np.array([1, -3], "i1"), "id -3, at index 1"),
        ("a.npy", np.array([2**32 + 1]), "id 4294967297"),
        ("a.npy", np.zeros(40), "token ids are integers"),
        ("a.npy", np.zeros((8, 8), "i4", order="F"), "Fortran"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named_and_leaves_nothing(train, name, content, words):
    path = train.folder / name
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.save(path, content)
    message = train.refusal("--data", path)
    assert name in message and words in message
    assert not train.out.exists()


def peak_bytes(train, data):
    """Read while it runs, since the usage of a child includes that of the Python it forked from."""
    argv = [train.anekit.binary, *train.args("--data", data, "--steps", 10**6, "--force")]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline()
        with open(f"/proc/{process.pid}/status") as status:
            peak = next(line for line in status if line.startswith("VmHWM"))
        process.kill()
    return int(peak.split()[1]) * 1024


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads Linux's /proc")
@pytest.mark.parametrize(
    ("name", "piece"),
    [
        ("a.txt", TEXT.encode()),
        ("a.jsonl", json.dumps({"text": TEXT}).encode() + b"\n"),
        ("a.bin", b"\7\0" * 500),
    ],
    ids=("text", "records", "ids"),
)
def test_memory_does_not_grow_with_the_data(train, name, piece):
    if train.anekit.sanitized:
        pytest.skip("AddressSanitizer holds on to freed memory")
    peaks = []
    for size in (500_000, 8_000_000):
        (train.folder / name).write_bytes(piece * (size // len(piece)))
        peaks.append(peak_bytes(train, train.folder / name))
    assert peaks[1] - peaks[0] < 3_000_000
