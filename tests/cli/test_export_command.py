"""What `export` refuses, and what it leaves behind."""

import json
import resource
import signal

import numpy as np
import pytest
from tiny_models import tiny_config, tiny_weights, write_model, write_safetensors, write_tiny_model


def test_the_same_model_gives_the_same_file_and_replaces_none_unasked(anekit, tmp_path):
    folder, path = write_tiny_model(tmp_path / "m", "gpt2"), tmp_path / "m.gguf"
    command = ("export", "--model", folder, "-o", path, "--type", "Q8_0")
    result = anekit(*command, "--json", check=True)
    first = path.read_bytes()
    assert json.loads(result.stdout)["size_bytes"] == len(first)
    assert "stay f16" in result.stderr
    assert "already exists" in anekit(*command).stderr
    write_tiny_model(folder, "gpt2", shards=3)
    (folder / "model.safetensors").unlink()
    anekit(*command, "--force", check=True)
    assert path.read_bytes() == first


def test_an_adapter_is_merged(anekit, tmp_path):
    config, module = tiny_config("llama"), "model.layers.1.self_attn.q_proj"
    weights, adapter = tiny_weights(config), tmp_path / "adapter"
    adapter.mkdir()
    settings = {"peft_type": "LORA", "r": 1, "lora_alpha": 2, "target_modules": ["q_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    down = (np.arange(64, dtype=np.float32) / 64).reshape(1, 64)
    factors = {"A": down, "B": down.T}
    factors = {f"base_model.model.{module}.lora_{k}.weight": v for k, v in factors.items()}
    write_safetensors(adapter / "adapter_model.safetensors", factors)
    folder = write_model(tmp_path / "m", config, weights)
    anekit("export", "--model", folder, "--adapter", adapter, "-o", tmp_path / "a.gguf", check=True)
    weights[module + ".weight"] += 2 * down.T @ down
    write_model(folder, config, weights)
    anekit("export", "--model", folder, "-o", tmp_path / "b.gguf", check=True)
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


@pytest.mark.parametrize(
    ("changes", "value", "setup", "words"),
    [
        ({}, 1e6, None, "row 3 of output.weight holds 1e+06"),
        ({}, np.nan, None, "holds nan"),
        ({}, 0, limit_file_size, "cannot write"),
        ({"vocab_size": 270, "bos_token_id": 1, "eos_token_id": 1}, 0, None, "has 272 tokens"),
        ({"head_dim": 8}, 0, None, "a head_dim of its own"),
    ],
)
def test_a_failure_leaves_nothing(anekit, tmp_path, changes, value, setup, words):
    config = tiny_config("qwen2", **changes)
    weights = tiny_weights(config)
    weights["lm_head.weight"][3, 5] = value
    folder = write_model(tmp_path / "m", config, weights)
    result = anekit("export", "--model", folder, "-o", tmp_path / "m.gguf", preexec_fn=setup)
    assert result.returncode == 1
    assert words in result.stderr
    assert list(tmp_path.iterdir()) == [folder]
