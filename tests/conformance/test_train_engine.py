"""The training engine on cpu and ref, against PyTorch and PEFT."""

import sys

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import save_file
from train_harness import (
    CONFIGS,
    IGNORE,
    Driver,
    random_batches,
    relative_error,
    seeded_model,
    torch_gradients,
    torch_loss,
    torch_train,
    trained_parameters,
)

# fp32 sums in another order differ by about 1e-6.
FP32_ERROR = 1e-4
OPTIMIZER = {"lr": 3e-3, "decay": 0.5, "clip": 1.5}


@pytest.fixture
def driver(anekit, tmp_path):
    return Driver(anekit, tmp_path)


@pytest.mark.parametrize("family", CONFIGS)
@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, FP32_ERROR),
        ({"recompute": 1, "threads": 3}, FP32_ERROR),
        ({"device": "ref"}, FP32_ERROR),
        ({"precision": "bf16"}, 0.04),  # 8 bits of precision, in weights and activations
        ({"device": "sim:m1"}, 0.01),
        ({"device": "sim:m4", "recompute": 1}, 0.01),
    ],
    ids=str,
)
def test_each_gradient_of_two_micro_batches(driver, family, settings, limit):
    model = seeded_model(CONFIGS[family])
    batches = random_batches(model.config.vocab_size, 2, 2, 13)
    loss, expected = torch_gradients(model, batches)
    run = driver(driver.save(model), train=batches, held_out=batches, accumulate=2, **settings)
    assert run.losses == pytest.approx([loss], rel=limit / 10)
    assert run.figures["held_out"] == pytest.approx(loss, rel=limit / 10)
    assert {n: e for n, e in run.gradient_errors(expected).items() if not e < limit} == {}


def test_the_head_takes_chunks_and_a_batch_may_have_no_target(driver):
    config = transformers.LlamaConfig(
        vocab_size=33000, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2, tie_word_embeddings=True,
    )  # fmt: skip
    model = seeded_model(config)
    batches = random_batches(config.vocab_size, 2, 15, 21)
    batches[0, 1] = IGNORE
    loss, expected = torch_gradients(model, batches[1:])
    run = driver(driver.save(model), train=batches, accumulate=2)
    assert run.figures["steps"][0]["dispatches"] == 4
    assert run.losses == pytest.approx([loss], rel=1e-5)
    assert max(run.gradient_errors(expected).values()) < FP32_ERROR


@pytest.mark.parametrize("is_tied", [False, True])
def test_looking_up_the_padding_token_gives_it_no_gradient(driver, is_tied):
    config = transformers.LlamaConfig(
        vocab_size=5, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2, tie_word_embeddings=is_tied, pad_token_id=3,
    )  # fmt: skip
    model = seeded_model(config)
    batches = random_batches(config.vocab_size, 1, 2, 13)
    _, expected = torch_gradients(model, batches)
    run = driver(driver.save(model), train=batches)
    assert max(run.gradient_errors(expected).values()) < FP32_ERROR


def assert_follows(run, model, batches):
    losses, norms = torch_train(model, batches, **OPTIMIZER)
    assert torch_loss(model, batches[:1]) < 0.99 * losses[0]
    assert run.losses == pytest.approx(losses, rel=1e-3)
    assert [step["norm"] for step in run.figures["steps"]] == pytest.approx(norms, rel=1e-2)


@pytest.mark.parametrize("family", CONFIGS)
def test_twenty_steps_follow_pytorch(driver, family):
    model = seeded_model(CONFIGS[family])
    batches = random_batches(model.config.vocab_size, 20, 2, 16)
    run = driver(driver.save(model), train=batches, **OPTIMIZER)
    assert_follows(run, model, batches)
    for name, value in trained_parameters(model).items():
        # A bias of the keys has next to no gradient, so Adam moves it by rounding errors.
        if not name.endswith(("k_proj.bias", "c_attn.bias")):
            assert relative_error(run.tensor(name), value.detach().numpy()) < 1e-3, name


@pytest.mark.parametrize(
    ("family", "targets", "stored"),
    [
        ("llama", "q_proj, v_proj,down_proj", torch.float32),
        ("qwen2", "all-linear", torch.float16),
        ("qwen3", "all-linear", torch.bfloat16),
        ("gpt2", "c_attn,mlp.c_proj", torch.float32),
    ],
)
def test_lora_follows_peft(driver, family, targets, stored):
    base = seeded_model(CONFIGS[family])
    with torch.no_grad():
        for parameter in base.parameters():
            parameter.copy_(parameter.to(stored))
    narrow = seeded_model(CONFIGS[family]).to(stored)
    folder = driver.save(narrow)
    lora = {"rank": 4, "alpha": 12, "targets": targets}
    modules = targets if targets == "all-linear" else targets.replace(" ", "").split(",")
    config = peft.LoraConfig(
        r=4, lora_alpha=12, target_modules=modules, fan_in_fan_out=family == "gpt2"
    )
    model = peft.get_peft_model(base, config)
    start = driver(folder, seq=16, **lora)
    adapters = trained_parameters(model)
    assert {path.name for path in start.folder.glob("base_model.*")} == set(adapters)
    with torch.no_grad():
        for name, value in adapters.items():
            ours = torch.from_numpy(start.tensor(name)).view_as(value)
            assert ours.std() == pytest.approx(value.std(), rel=0.25)
            value.copy_(ours)
    batches = random_batches(base.config.vocab_size, 20, 2, 16)
    run = driver(folder, train=batches, held_out=batches[:2], merges=True, **lora, **OPTIMIZER)
    assert_follows(run, model, batches)
    assert run.figures["held_out"] == pytest.approx(torch_loss(model, batches[:2]).item(), rel=1e-3)
    for name, value in model.merge_and_unload().named_parameters():
        assert relative_error(run.tensor(f"merged.{name}"), value.numpy()) < 1e-3, name


@pytest.mark.parametrize("family", CONFIGS)
def test_scratch_weights_are_drawn_as_transformers_draws_them(driver, family):
    model = seeded_model(CONFIGS[family], disturbed=False)
    run = driver(driver.save(model), scratch=1, seq=8)
    for name, value in trained_parameters(model).items():
        ours, theirs = run.tensor(name), value.detach().numpy()
        assert ours.std() == pytest.approx(theirs.std(), rel=0.1), name
        assert ours.mean() == pytest.approx(theirs.mean(), abs=0.003), name
        assert np.mean(ours**4) == pytest.approx(np.mean(theirs**4), rel=0.4), name


@pytest.mark.slow
def test_lora_at_qwen3_0_6b_stays_under_6_gb(driver, tmp_path):
    config = transformers.Qwen3Config(
        vocab_size=151936, hidden_size=1024, intermediate_size=3072, num_hidden_layers=28,
        num_attention_heads=16, num_key_value_heads=8, head_dim=128, tie_word_embeddings=True,
    )  # fmt: skip
    with torch.device("meta"):
        shapes = transformers.AutoModelForCausalLM.from_config(config).named_parameters()
    block = (0.02 * torch.randn(999_983)).bfloat16()
    weights = {
        name: block.repeat(p.numel() // len(block) + 1)[: p.numel()].view(p.shape) + (p.dim() == 1)
        for name, p in shapes
    }
    config.save_pretrained(tmp_path)
    save_file(weights, tmp_path / "model.safetensors")
    del weights
    batches = random_batches(config.vocab_size, 1, 1, 1024)
    run = driver(tmp_path, train=batches, rank=16, lr=1e-4, plan=1, saves=False)
    (tmp_path / "model.safetensors").unlink()
    peak = run.figures["max_rss"] * (1 if sys.platform == "darwin" else 1024)
    print(run.figures)
    assert 11 < run.losses[0] < 13
    assert peak < 6e9
    assert run.figures["plan"]["memory_bytes"] == pytest.approx(peak, rel=0.15)
