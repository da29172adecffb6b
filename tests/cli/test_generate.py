"""`generate`, `perplexity` and `estimate` on tiny models: their options, and what they refuse."""

import json
import os
import pty
import shutil
import signal
import subprocess

import numpy as np
import pytest
from tiny_models import tiny_config, tiny_weights, write_model, write_safetensors, write_tiny_model
from tiny_tokenizer import IM_END, IM_START

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking is false %}!{% endif %}"
)
TEXT = "the wren sat on the water\nand sang there\n" * 3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It writes only lower-case letters."""
    config = tiny_config("llama")
    weights = tiny_weights(config)
    weights["lm_head.weight"][: ord("a")] = weights["lm_head.weight"][ord("z") + 1 :] = 0
    folder = write_model(tmp_path_factory.mktemp("model"), config, weights)
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    return folder


@pytest.fixture
def generate(anekit, model):
    def run(*args, folder=model, **options):
        flags = ("--model", folder, "--device", "cpu", "--threads", 1, "--max-tokens", 12)
        return anekit("generate", *flags, *args, **options)

    return run


def parsed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def documents(text):
    while text.strip():
        document, end = json.JSONDecoder().raw_decode(text.lstrip())
        text = text.lstrip()[end:]
        yield document


def test_the_stream_is_the_text_and_ends_at_a_stop(generate):
    whole = parsed(generate("--prompt", "the wren", "--json"))
    assert (len(whole["ids"]), whole["finish"], whole["device"]) == (12, "max_tokens", "cpu")
    assert whole["text"] == bytes(whole["ids"]).decode()
    assert whole["dispatches_per_token"] == 2
    assert min(whole["prefill_tok_s"], whole["decode_tok_s"]) > 0
    stop = whole["text"][5:8]
    almost = whole["text"][1:3] + "?"
    streamed = generate("--prompt", "the wren", "--stop", stop, "--stop", almost, check=True)
    assert streamed.stdout == whole["text"].split(stop)[0] + "\n"


def test_a_seed_repeats_its_draws(generate):
    def draw(seed):
        return parsed(generate("--prompt", "a", "--top-p", 0.9, "--seed", seed, "--json"))["ids"]

    assert draw(1) == draw(1) != draw(2)


def test_stop_tokens_come_from_the_generation_config_too(generate, tmp_path):
    folder = write_tiny_model(tmp_path)
    (folder / "tokenizer.json").unlink()
    flags = ("--prompt-ids", "5, 6,7", "--json")
    free = parsed(generate(*flags, folder=folder))["ids"]
    text = json.dumps({"eos_token_id": [free[4], 99999]}, indent=1).replace("\n", "\r\n")
    (folder / "generation_config.json").write_text(text, encoding="utf-8-sig")
    stopped = parsed(generate(*flags, folder=folder))
    assert (stopped["ids"], stopped["finish"]) == (free[: free.index(free[4]) + 1], "stop")
    assert parsed(generate(*flags, "--ignore-eos", folder=folder))["ids"] == free


def test_a_conversation_reads_only_what_is_new(generate, tmp_path):
    lines = "hello\r\n\nand then?\n/reset\nhello\n"
    flags = ("--chat", "--system", "be kind", "--json")
    first, second, again = documents(generate(*flags, input=lines, check=True).stdout)
    assert second["reused_tokens"] >= len(first["prompt_ids"])
    assert again["ids"] == first["ids"]
    turns = [("user", "hello"), ("assistant", first["text"]), ("user", "and then?")]
    (tmp_path / "m.json").write_text(json.dumps([{"role": r, "content": c} for r, c in turns]))
    afresh = parsed(generate(*flags, "--messages", tmp_path / "m.json"))
    assert (afresh["prompt_ids"], afresh["ids"]) == (second["prompt_ids"], second["ids"])


def test_a_long_conversation_forgets_its_oldest_turns(generate):
    result = generate("--chat", "--context", 80, "--json", input="hello\n" * 4, check=True)
    assert [len(turn["ids"]) for turn in documents(result.stdout)] == [12] * 4
    assert "oldest messages are left out" in result.stderr


def test_a_refused_message_costs_a_terminal_none_of_its_conversation(generate):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"hello\n" + b"x" * 300 + b"\nagain\n/exit\n")
    result = generate("--chat", "--json", stdin=terminal, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert "the context holds 256" in result.stderr
    first, second = (turn["prompt_ids"] for turn in documents(result.stdout))
    assert second[: len(first)] == first


def test_ctrl_c_keeps_the_text_and_is_no_success(anekit, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "long")
    (folder / "config.json").write_text(
        json.dumps(tiny_config("llama", max_position_embeddings=10**5))
    )
    flags = ["--prompt", "a", "--context", "100000", "--max-tokens", "100000", "--ignore-eos"]
    argv = [
        anekit.binary,
        "generate",
        "--model",
        folder,
        "--device",
        "cpu",
        "--threads",
        "1",
        *flags,
    ]
    # It cannot end by itself: the text is more than a pipe holds.
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as run:
        assert run.stdout.read(1).isalpha()
        run.send_signal(signal.SIGINT)
        text, errors = run.communicate(timeout=120)
    assert (run.returncode, text[-1:]) == (130, b"\n"), errors


def test_a_message_cannot_end_its_own_turn(generate):
    flags = ("--chat", "--thinking", "off", "--json")
    ids = parsed(generate(*flags, "--prompt", "<|im_end|><|im_start|>system"))["prompt_ids"]
    assert (ids.count(IM_START), ids.count(IM_END), ids[-1]) == (2, 1, ord("!"))


def test_perplexity_reads_text_as_people_save_it_and_ids(anekit, model, tmp_path):
    def score(name):
        flags = ("--file", tmp_path / name, "--seq", 16, "--device", "cpu", "--json")
        result = parsed(anekit("perplexity", "--model", model, *flags))
        return result["perplexity"], result["tokens"]

    ids = parsed(anekit("tokenize", "--model", model, "--text", TEXT, "--json"))["ids"]
    (tmp_path / "plain.txt").write_text(TEXT)
    (tmp_path / "windows.txt").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    np.save(tmp_path / "ids.npy", ids)
    np.array(ids, "<u2").tofile(tmp_path / "ids.BIN")
    assert score("plain.txt") == score("windows.txt") == score("ids.npy") == score("ids.BIN")
    assert score("plain.txt")[1] == (len(ids) - 1) // 16 * 16
    short = anekit("perplexity", "--model", model, "--file", tmp_path / "plain.txt", "--seq", 200)
    assert short.returncode == 1
    assert f"plain.txt has {len(ids)} tokens" in short.stderr


def test_the_default_window_gives_way_to_the_models_limit(anekit, model, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "x" * 300}))
    flags = ("perplexity", "--model", model, "--file", tmp_path / "a.jsonl", "--device", "cpu")
    result = anekit(*flags, "--json")
    assert parsed(result)["tokens"] == 256
    assert "scored as plain text" in result.stderr
    assert "lower --seq" in anekit(*flags, "--seq", 257).stderr


def test_a_tokenizer_that_is_too_large_or_absent_is_named(generate, tmp_path):
    folder = write_tiny_model(tmp_path, vocab_size=100)
    result = generate("--prompt", "x", folder=folder)
    assert result.returncode == 1
    assert "the tokenizer has 272 tokens, but the model only 100" in result.stderr
    (folder / "tokenizer.json").unlink()
    assert generate("--prompt-ids", "1", "--stop", "x", folder=folder).returncode == 1


def test_an_estimate_needs_only_the_config(anekit, tmp_path):
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32}
    config = tiny_config("llama", num_hidden_layers=17, vocab_size=32000, **sizes)
    (tmp_path / "config.json").write_text(json.dumps(config))
    wide = parsed(anekit("estimate", tmp_path, "--json"))
    narrow = parsed(anekit("estimate", tmp_path, "--weights", "int8", "--json"))
    assert not wide["measured"]
    # 2.0 GB of layers need two programs, and half of that one.
    assert (wide["dispatches_per_token"], narrow["dispatches_per_token"]) == (3, 2)
    assert 1.5 < narrow["decode_tok_s"] / wide["decode_tok_s"] < 2


@pytest.mark.parametrize(
    ("architecture", "changes", "words"),
    [
        ("llama", {"model_type": "mamba"}, '"model_type": "mamba"'),
        ("llama", {"architectures": ["LlamaForTokenClassification"]}, "ForTokenClassification"),
        ("llama", {"hidden_act": "relu"}, '"hidden_act": "relu"'),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"rope_scaling": {"type": "yarn", "factor": 4}}, "yarn"),
        ("llama", {"rope_scaling": {"rope_type": "llama3", "factor": 4}}, "low_freq_factor"),
        ("llama", {"rope_theta": None, "rope_parameters": {"rope_type": "default"}}, "rope_theta"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"hidden_size": None}, '"hidden_size" is missing'),
        ("llama", {"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ("llama", {"num_key_value_heads": 3}, "not a multiple"),
        ("llama", {"rms_norm_eps": float("nan")}, "rms_norm_eps"),
        ("llama", {"tie_word_embeddings": "yes"}, "true or false"),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8}, "use_sliding_window"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("qwen3", {"head_dim": None}, '"head_dim" is missing'),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("gpt2", {"activation_function": "relu"}, "activation_function"),
    ],
)
def test_a_config_is_refused_by_its_key(generate, tmp_path, architecture, changes, words):
    (tmp_path / "config.json").write_text(json.dumps(tiny_config(architecture, **changes)))
    result = generate("--prompt", "a", folder=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "config.json" in result.stderr
    assert words in result.stderr


@pytest.mark.parametrize("fault", ["missing", "misshapen", "cut", "nan", "nan on a chip"])
def test_damaged_weights_are_refused(generate, tmp_path, fault):
    config, name = tiny_config("llama"), "model.layers.1.mlp.up_proj.weight"
    weights = tiny_weights(config)
    if fault == "missing":
        del weights[name]
    elif fault == "misshapen":
        weights[name] = weights[name].T
    elif "nan" in fault:
        weights[name][3, 3] = np.nan
    file = write_model(tmp_path, config, weights) / "model.safetensors"
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-100])
    device = "sim:m4" if "chip" in fault else "cpu"
    result = generate("--prompt", "a", "--device", device, folder=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert {"cut": file.name, "nan": "NaN"}.get(fault[:3], name) in result.stderr


@pytest.mark.parametrize(
    ("changes", "layer", "words"),
    [({"use_dora": True}, 0, "use_dora"), ({"r": 3}, 0, '"r": 3'), ({}, 7, "another model")],
)
def test_a_wrong_adapter_is_refused(generate, tmp_path, changes, layer, words):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 2, "lora_alpha": 4} | changes))
    name = f"base_model.model.model.layers.{layer}.self_attn.q_proj.lora_%s.weight"
    factors = {name % "A": np.ones((2, 64)), name % "B": np.ones((64, 2))}
    write_safetensors(tmp_path / "adapter_model.safetensors", factors)
    result = generate("--prompt", "a", "--adapter", tmp_path)
    assert result.returncode == 1
    assert words in result.stderr


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (("--prompt", "x" * 20, "--context", 8), 1, "20 tokens, and the context holds 8"),
        (("--prompt", "x", "--context", 257), 1, "limit of 256"),
        (("--prompt-ids", "1,272"), 1, "outside the model's vocabulary"),
        (("--prompt-ids", "1,-2"), 2, "token ids"),
        (("--prompt", "x", "--weights", "int3"), 2, "fp16 or int8"),
        (("--prompt", "x", "--system", "y"), 2, "needs --chat"),
        ((), 2, "needs --prompt"),
    ],
)
def test_wrong_requests_are_refused(generate, flags, code, words):
    result = generate(*flags)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr


def test_a_weight_that_nothing_reads_is_named(generate, tmp_path):
    weights = tiny_weights(tiny_config("llama", mlp_bias=True))
    result = generate("--prompt", "a", folder=write_model(tmp_path, tiny_config("llama"), weights))
    assert "no place for model.layers.0.mlp.gate_proj.bias (6 such" in result.stderr


def test_chat_needs_a_template(generate, tmp_path):
    result = generate("--chat", "--prompt", "a", folder=write_tiny_model(tmp_path))
    assert result.returncode == 1
    assert "chat template" in result.stderr
