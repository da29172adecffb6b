"""Language models against transformers: logits, greedy tokens and perplexity."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, get_peft_model
from tiny_models import ARCHITECTURES, tiny_config, tiny_weights, write_model, write_tiny_model
from transformers import AutoModelForCausalLM, AutoTokenizer

IDS = np.random.default_rng(0).integers(0, 256, 201).tolist()
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
VARIANTS = {
    **{name: {"architecture": name} for name in ARCHITECTURES},
    "fp16 shards": {"dtype": "F16", "shards": 3},
    "bf16 tied": {"dtype": "BF16", "tie_word_embeddings": True},
    "biases": {"attention_bias": True, "mlp_bias": True, "head_dim": 10},
    "first llama": {"num_key_value_heads": None, "rope_theta": None, "rms_norm_eps": None},
    "one key": {"num_key_value_heads": 1, "rms_norm_eps": 0.1},
    "llama 3": {"rope_scaling": LLAMA3},
    "linear": {"rope_scaling": {"type": "linear", "factor": 3.0}},
    "idle window": {"architecture": "qwen2", "sliding_window": 8, "use_sliding_window": False},
    "qwen3 biases": {"architecture": "qwen3", "attention_bias": True, "dtype": "BF16"},
    "gpt2 by layer": {"architecture": "gpt2", "scale_attn_by_inverse_layer_idx": True},
    "gpt2 unscaled": {"architecture": "gpt2", "scale_attn_weights": False, "n_inner": 70},
    "gpt2 exact": {"architecture": "gpt2", "activation_function": "gelu", "dtype": "F16"},
    "gpt2 untied": {"architecture": "gpt2", "tie_word_embeddings": False},
    "split head": {"vocab_size": 40000},
}
GPT2, SMOL = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
PROSE = Path(__file__).with_name("prose.txt")


def load(folder):
    # The default attention of transformers 4.57 ignores GPT-2's scale_attn_* keys.
    options = {"dtype": torch.float32, "attn_implementation": "eager"}
    return AutoModelForCausalLM.from_pretrained(folder, **options).eval()


@torch.no_grad()
def their_logits(model, ids):
    return model(torch.tensor([ids])).logits[0].numpy()


def their_perplexity(model, ids, window):
    losses = []
    for first in range(0, len(ids) - window, window):
        logits = torch.tensor(their_logits(model, ids[first : first + window]))
        targets = torch.tensor(ids[first + 1 : first + window + 1])
        losses.append(torch.nn.functional.cross_entropy(logits, targets).item())
    return np.exp(np.mean(losses))


def their_tokens(model, ids):
    prompt = torch.tensor([ids])
    mask = torch.ones_like(prompt)
    options = {"max_new_tokens": 64, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    return model.generate(prompt, attention_mask=mask, **options)[0, len(ids) :].tolist()


@pytest.fixture
def generate(anekit, tmp_path):
    """The logits after the prompt, and the greedy tokens."""

    def run(folder, ids, *flags, device="cpu", count=1):
        prompt = ("--prompt-ids", ",".join(map(str, ids)), "--logits", tmp_path / "logits.npy")
        options = ("--device", device, "--max-tokens", count, "--ignore-eos", "--json", *flags)
        result = anekit("generate", "--model", folder, *prompt, *options, check=True, timeout=900)
        return np.load(tmp_path / "logits.npy"), json.loads(result.stdout)["ids"]

    return run


def perplexity(anekit, folder, file, window, *flags):
    options = ("--file", file, "--seq", window, "--json", *flags)
    result = anekit("perplexity", "--model", folder, *options, check=True, timeout=1800)
    return json.loads(result.stdout)["perplexity"]


def assert_close(ours, theirs, share):
    assert np.abs(ours - theirs).max() < share * np.abs(theirs).max()


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits(generate, tmp_path, variant):
    folder = write_tiny_model(tmp_path / "model", **VARIANTS[variant])
    expected = their_logits(load(folder), IDS[:150])[-1]
    assert_close(generate(folder, IDS[:150])[0], expected, 2e-5)
    # Each of some forty ops in a row rounds to 11 bits.
    assert_close(generate(folder, IDS[:150], device="sim:m1")[0], expected, 1e-2)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tokens_and_perplexity(anekit, generate, tmp_path, architecture):
    folder = write_tiny_model(tmp_path / "model", architecture)
    model = load(folder)
    expected = their_tokens(model, IDS[:21])
    for device in ("cpu", "ref"):
        assert generate(folder, IDS[:21], device=device, count=64)[1] == expected
    np.save(tmp_path / "ids.npy", IDS)
    expected = their_perplexity(model, IDS, 90)
    for flags, share in [
        (("--device", "cpu"), 1e-5),
        (("--device", "cpu", "--fp16-cache", "--weights", "fp16"), 1e-3),
        (("--device", "cpu", "--weights", "int8"), 2e-2),
        (("--device", "sim:m4", "--chunk", 32), 1e-3),
        (("--device", "sim:m4", "--weights", "int8"), 2e-2),
    ]:
        ours = perplexity(anekit, folder, tmp_path / "ids.npy", 90, *flags)
        assert ours == pytest.approx(expected, rel=share), flags


@pytest.mark.parametrize("scaling", [{"rope_type": "default"}, LLAMA3])
def test_the_layout_of_transformers_5(generate, tmp_path, scaling):
    old = write_tiny_model(tmp_path / "old", rope_theta=300.0, rope_scaling=scaling)
    group = scaling | {"rope_theta": 300.0}
    new = write_tiny_model(tmp_path / "new", rope_theta=None, rope_parameters=group)
    assert_close(generate(new, IDS)[0], their_logits(load(old), IDS)[-1], 2e-5)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("factor", [1e-3, 1e5])
def test_a_chip_copes_with_any_scale_of_the_stream(generate, tmp_path, architecture, factor):
    """Unscaled, the sums vanish at one end, and at the other fp16 cannot even hold the stream."""
    config = tiny_config(architecture, rms_norm_eps=1e-9, layer_norm_epsilon=1e-9)
    config["tie_word_embeddings"] = False
    weights = tiny_weights(config)
    for name in weights:
        if any(part in name for part in ("embed", "wte", "wpe", "o_proj", "down_proj", "c_proj")):
            weights[name] *= factor
    folder = write_model(tmp_path / "model", config, weights)
    expected = their_logits(load(folder), IDS)[-1]
    assert_close(generate(folder, IDS, device="sim:m1")[0], expected, 1e-2)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {"target_modules": ["q_proj", "down_proj", "lm_head"], "use_rslora": True}),
        ("qwen2", {"target_modules": "all-linear", "bias": "all", "modules_to_save": ["lm_head"]}),
        ("gpt2", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True}),
    ],
)
def test_adapters_of_peft(generate, tmp_path, architecture, options):
    folder = write_tiny_model(tmp_path / "model", architecture)
    torch.manual_seed(0)
    model = get_peft_model(load(folder), LoraConfig(r=3, lora_alpha=5, **options)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path / "adapter")
    ours = generate(folder, IDS, "--adapter", tmp_path / "adapter")[0]
    assert_close(ours, their_logits(model, IDS)[-1], 2e-5)


@cache
def real(name):
    """The folder, the ids of the prose, and transformers' answers."""
    folder = snapshot_download(
        name, allow_patterns=["config.json", "tokenizer*", "model.safetensors"]
    )
    ids = AutoTokenizer.from_pretrained(folder)(PROSE.read_text())["input_ids"]
    model = load(folder)
    logits, tokens = their_logits(model, ids[:40])[-1], their_tokens(model, ids[:40])
    return folder, ids[:40], logits, tokens, their_perplexity(model, ids, 256)


@pytest.mark.parametrize("name", [pytest.param(GPT2, marks=pytest.mark.slow), SMOL])
def test_real_logits_and_tokens(generate, name):
    folder, prompt, logits, tokens, _ = real(name)
    our_logits, our_tokens = generate(folder, prompt, count=64)
    assert_close(our_logits, logits, 2e-5)
    assert our_tokens == tokens


def real_cases():
    for name in (GPT2, SMOL):
        for device in ("cpu", "sim:m1", "sim:m4"):
            for weights in ("stored", "int8"):
                is_quick = (name, weights) == (SMOL, "stored") and device != "sim:m4"
                yield pytest.param(
                    name, device, weights, marks=() if is_quick else pytest.mark.slow
                )


@pytest.mark.parametrize(("name", "device", "weights"), list(real_cases()))
def test_real_perplexity(anekit, name, device, weights):
    folder, *_, expected = real(name)
    flags = ("--device", device, *(("--weights", "int8") if weights == "int8" else ()))
    ours = perplexity(anekit, folder, PROSE, 256, *flags)
    print(f"{name} {device} {weights}: {ours:.4f} against {expected:.4f}")
    share = 2e-2 if weights == "int8" else 1e-3 if device == "cpu" else 1e-2
    assert ours == pytest.approx(expected, rel=share)
