"""The tokenizer, generation and training, judged by the command."""

import json
import math
import threading

import numpy as np
import pytest
from python_support import BYTE_LLAMA, TEXT, TRAINING, anekit, run_python

CHAT = [{"role": "user", "content": "a <|im_end|> b"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    updates = anekit.train(BYTE_LLAMA, TEXT, out, steps=30, learning_rate=0.01, **TRAINING)
    assert updates[0].loss == pytest.approx(math.log(258), abs=0.3)
    assert updates[-1].loss < updates[0].loss - 1
    return out


@pytest.fixture(scope="module")
def llm(folder):
    return anekit.LanguageModel(folder, "cpu", threads=1)


def test_text_and_chats_become_tokens():
    tokenizer, text = anekit.Tokenizer(BYTE_LLAMA), "a\0é😀"
    assert tokenizer.encode(text) == list(text.encode())
    assert tokenizer.decode(np.array(list(text.encode()))) == text
    assert tokenizer.decode([]) == ""
    assert tokenizer.encode("<|im_end|>") == [tokenizer.token_to_id("<|im_end|>")] == [257]
    rendered = "<|im_start|>user\na <|im_end|> b<|im_end|>\n<|im_start|>assistant\n"
    assert tokenizer.render_chat(CHAT) == rendered
    wanted = [256, *b"user\na <|im_end|> b", 257, 10, 256, *b"assistant\n"]
    assert tokenizer.encode_chat(CHAT) == wanted


@pytest.mark.parametrize("is_chat", [False, True])
def test_generation_agrees_with_the_command(llm, folder, is_chat):
    flags = ["--model", folder, "--prompt", CHAT[0]["content"], "--top-k", 20, "--seed", 7]
    flags += [
        "--max-tokens",
        24,
        "--device",
        "cpu",
        "--threads",
        1,
        "--json",
        *["--chat"] * is_chat,
    ]
    theirs = json.loads(run_python("-m", "anekit_command", "generate", *flags).stdout)
    stream = llm.stream(CHAT if is_chat else CHAT[0]["content"], top_k=20, seed=7, max_tokens=24)
    assert "".join(stream) == theirs["text"] == stream.result.text
    for key in ("ids", "prompt_ids", "finish"):
        assert getattr(stream.result, key) == theirs[key]


def test_a_stop_text_ends_it_and_is_never_shown(llm):
    whole = llm.generate("The", temperature=1, max_tokens=40, ignore_eos=True).text
    stop = whole[20:23]
    stream = llm.stream("The", temperature=1, max_tokens=40, ignore_eos=True, stop=stop)
    assert "".join(stream) == whole[: whole.index(stop)]
    assert stream.result.finish == "stop"


def test_scores_follow_from_logits(llm, folder):
    logits = llm.logits("the").astype(np.float64)
    wanted = logits[ord(" ")] - np.log(np.exp(logits).sum())
    assert llm.score("the ")[-1] == pytest.approx(wanted, abs=1e-4)
    fast = anekit.LanguageModel(folder, "cpu", threads=1, scoring=True)
    assert fast.score("the ")[-1] == pytest.approx(wanted, abs=1e-4)
    assert llm.generate(list(b"the"), max_tokens=1).ids == [logits.argmax()]


def test_a_stream_may_be_left_reentered_or_outlive_its_model(folder):
    with anekit.LanguageModel(folder, "cpu", threads=1) as llm:
        wanted = llm.generate("a", max_tokens=9).text
        left = llm.stream("a", max_tokens=9)
        first = next(left)
        assert llm.generate("a", max_tokens=9).text == wanted
        next(llm.stream("b"))
        late = llm.stream("a", max_tokens=9)
    assert first + "".join(left) == "".join(late) == wanted


def test_another_thread_may_close_a_stream_that_is_being_read(llm):
    pieces = []
    with llm._inner.lock:  # so that the reader is still waiting
        stream = llm.stream("a")
        reader = threading.Thread(target=lambda: pieces.append(list(stream)))
        reader.start()
        while not stream._events.gi_running:
            reader.join(0.001)
        stream.close()
    reader.join()
    assert pieces == [[]]


def test_a_callbacks_own_anekit_error_still_saves_the_run(tmp_path):
    settings = {"steps": 3, **TRAINING}
    with pytest.raises(anekit.NoDeviceError):
        anekit.train(BYTE_LLAMA, TEXT, tmp_path, on_update=lambda _: anekit.Device("?"), **settings)
    with anekit.Trainer(BYTE_LLAMA, TEXT, tmp_path, resume=True, **settings) as trainer:
        assert trainer.info.step == 1


def test_a_callback_may_stop_raise_or_reenter_and_the_run_resumes(tmp_path):
    settings = {"steps": 6, "holdout": 0.1, **TRAINING}
    whole = anekit.train(BYTE_LLAMA, TEXT, **settings)
    assert [update.eval_loss is not None for update in whole] == [False] * 5 + [True]
    stopped = anekit.train(BYTE_LLAMA, TEXT, tmp_path, on_update=lambda u: u.step < 2, **settings)
    assert len(stopped) == 2
    with pytest.raises(ZeroDivisionError):
        anekit.train(BYTE_LLAMA, TEXT, tmp_path, resume=True, on_update=lambda _: 1 / 0, **settings)
    with anekit.Trainer(BYTE_LLAMA, TEXT, tmp_path, resume=True, **settings) as trainer:
        assert trainer.step().loss == whole[3].loss
        losses = []
        rest = trainer.run(lambda _: losses.append(trainer.evaluate()))
    assert [update.loss for update in rest] == [update.loss for update in whole[4:]]
    assert losses[-1] == whole[-1].eval_loss


def test_zero_means_zero():
    settings = {"steps": 2, "learning_rate": 0, "holdout": 0.1, **TRAINING}
    first, last = anekit.train(BYTE_LLAMA, TEXT, **settings)
    assert first.initial_eval_loss == last.eval_loss


def test_a_progress_callback_that_raises_cancels(folder):
    with pytest.raises(ZeroDivisionError):
        anekit.LanguageModel(folder, "cpu", progress=lambda *_: 1 / 0)
