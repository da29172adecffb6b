"""Training with a chip's arithmetic, against fp32."""

import re

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from train_harness import (
    CONFIGS,
    Driver,
    llama_like,
    random_batches,
    real_text,
    relative_error,
    seeded_model,
    text_batches,
    torch_gradients,
    torch_loss,
    torch_train,
)

SMOL = "HuggingFaceTB/SmolLM2-135M"
STORIES_110M = {
    "vocab_size": 32000,
    "hidden_size": 768,
    "intermediate_size": 2048,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "num_key_value_heads": 12,
    "tie_word_embeddings": True,
}


@pytest.fixture
def driver(anekit, tmp_path):
    return Driver(anekit, tmp_path)


def split_batches(ids, steps, held_out_steps, batch, seq):
    cut = len(ids) * 9 // 10
    train = text_batches(ids[:cut], steps, batch, seq)
    return train, text_batches(ids[cut:], held_out_steps, batch, seq)


def word_ids(vocabulary):
    """Real text with an id for each word, spread over the vocabulary."""
    _, ids = np.unique(real_text().split(), return_inverse=True)
    return np.random.default_rng(3).permutation(vocabulary)[ids]


def test_stories_110m_meets_its_budget(driver, tmp_path):
    transformers.LlamaConfig(**STORIES_110M).save_pretrained(tmp_path)
    run = driver(tmp_path, saves=False, scratch=1, plan=1, seq=256, device="sim:m4")
    assert run.figures["plan"]["dispatches"] <= 40
    assert 10 < run.figures["plan"]["device_ms"] <= 45


def test_the_loop_compiles_nothing_and_does_what_was_planned(driver):
    model = seeded_model(CONFIGS["llama"])
    batches = random_batches(model.config.vocab_size, 1, 1, 32).repeat(3, axis=0)
    run = driver(driver.save(model), train=batches, plan=1, device="sim:m4", lr=1e-4)
    plan, (first, before, after) = run.figures["plan"], run.figures["steps"]
    step = {key: after[key] - before[key] for key in after}
    assert first["redone"] > 0
    assert first["compiles"] == after["compiles"] == 4
    assert (step["dispatches"], step["redone"]) == (plan["dispatches"], 0)
    planned = plan["host_bytes_per_batch"] + plan["host_bytes_per_update"]
    assert step["host_bytes"] == pytest.approx(planned, rel=0.01)


def with_outliers(model, size):
    """As in pretrained models, one channel of the residual stream dwarfs the others."""
    mlp = model.model.layers[1].mlp
    peaks = []
    hook = mlp.register_forward_hook(lambda _, __, out: peaks.append(out[..., 5].abs().max()))
    batches = random_batches(model.config.vocab_size, 1, 2, 16)
    with torch.no_grad():
        torch_loss(model, batches)
        mlp.down_proj.weight[5] *= size / peaks[0] / 30
        mlp.up_proj.weight *= 30
    hook.remove()
    return batches


@pytest.mark.parametrize(("device", "size"), [("sim:m1", 3e3), ("sim:m4", 5e4)])
def test_outliers_cost_no_more_than_in_pytorchs_fp16(driver, device, size):
    """The outlier's own gradient is a small difference of large terms, which fp16 cannot hold."""
    model = seeded_model(CONFIGS["qwen2"])
    batches = with_outliers(model, size)
    loss, expected = torch_gradients(model, batches)
    run = driver(driver.save(model), train=batches, device=device)
    assert run.losses == pytest.approx([loss], rel=1e-3)
    model.zero_grad()
    (1024 * torch_loss(model.half(), batches).float()).backward()
    errors = run.gradient_errors(expected)
    for name, value in model.named_parameters():
        if value.dim() > 1:
            theirs = relative_error(value.grad.float().numpy() / 1024, expected[name])
            assert errors[name] < max(2 * theirs, 0.01), name


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_a_stream_beyond_fp16_is_held_smaller(driver, family):
    model = seeded_model(CONFIGS[family])
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    model.config.tie_word_embeddings = False
    with torch.no_grad():
        for name, value in model.named_parameters():
            if re.search("embed_tokens|wte|wpe|o_proj|down_proj|c_proj", name):
                value *= 2e5
    batches = random_batches(model.config.vocab_size, 1, 2, 16)
    loss, expected = torch_gradients(model, batches)
    run = driver(driver.save(model), train=batches, held_out=batches, device="sim:m4", moments=1)
    assert np.fromfile(run.folder / "scale_exponents", np.int32)[0] < 0
    assert [*run.losses, run.figures["held_out"]] == pytest.approx([loss, loss], rel=1e-3)
    assert max(run.gradient_errors(expected).values()) < 0.01


def test_logits_far_from_zero_lose_nothing(driver):
    model = seeded_model(CONFIGS["gpt2"])
    with torch.no_grad():
        model.transformer.ln_f.bias[7] = -200
        model.lm_head.weight[:, 7] = 1 + model.lm_head.weight[:, 7] / 20
    batches = random_batches(model.config.vocab_size, 1, 2, 16)
    _, expected = torch_gradients(model, batches)
    run = driver(driver.save(model), train=batches, device="sim:m4")
    assert max(run.gradient_errors(expected).values()) < 0.01


def test_lora_on_the_chip_follows_fp32(driver):
    model = seeded_model(CONFIGS["qwen3"]).to(torch.bfloat16)
    settings = {"train": random_batches(300, 8, 1, 16), "rank": 4, "lr": 3e-3}
    folder = driver.save(model)
    exact, chip = (driver(folder, device=device, **settings) for device in ("cpu", "sim:m1"))
    assert chip.losses == pytest.approx(exact.losses, rel=2e-3)


@pytest.mark.slow
def test_a_small_llama_needs_scaling_and_then_matches_fp32(driver):
    config = llama_like(
        transformers.LlamaConfig, vocab_size=256, hidden_size=64, intermediate_size=160,
        num_hidden_layers=2, num_attention_heads=2,
    )  # fmt: skip
    model = seeded_model(config, disturbed=False)
    train, held_out = split_batches(np.frombuffer(real_text().encode(), np.uint8), 300, 16, 8, 64)
    folder, optimizer = driver.save(model), {"lr": 2e-3, "decay": 0.1, "clip": 1}
    torch_train(model, train, **optimizer)
    fp32 = torch_loss(model, held_out).item()

    def ratio(**settings):
        run = driver(folder, train=train, held_out=held_out, **optimizer, **settings)
        print(settings, fp32, run.figures["held_out"], run.figures["steps"][-1])
        return run.figures["held_out"] / fp32

    assert ratio(device="sim:m4") == pytest.approx(1, abs=0.03)
    assert ratio(device="sim:m4", scaling=0) > 1.1
    assert ratio(device="sim:m1") == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_each_gradient_at_a_real_width_and_vocabulary(driver):
    config = transformers.LlamaConfig(**{**STORIES_110M, "num_hidden_layers": 2})
    model = seeded_model(config, disturbed=False)
    train, held_out = split_batches(word_ids(32000), 100, 1, 1, 256)
    trained = driver(driver.save(model), train=train, lr=6e-4, clip=1)
    assert np.mean(trained.losses[-10:]) < 0.7 * trained.losses[0]
    with torch.no_grad():
        for name, value in model.named_parameters():
            value.copy_(torch.from_numpy(trained.tensor(name)).view_as(value))
    _, expected = torch_gradients(model, held_out)
    errors = driver(driver.save(model), train=held_out, device="sim:m4").gradient_errors(expected)
    print(errors)
    assert max(errors.values()) < 0.01


@pytest.mark.slow
def test_a_pretrained_model_improves(driver):
    folder = snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"])
    ids = transformers.AutoTokenizer.from_pretrained(folder)(real_text()[:100_000]).input_ids
    train, held_out = split_batches(np.array(ids), 8, 4, 1, 64)
    settings = {"held_out": held_out, "saves": False}
    before = driver(folder, device="sim:m4", **settings).figures["held_out"]
    exact, chip = (
        driver(folder, device=device, train=train, lr=5e-5, clip=1, **settings)
        for device in ("cpu", "sim:m4")
    )
    print(before, exact.figures, chip.figures)
    gain = before - chip.figures["held_out"]
    assert gain > 0.01 * before
    assert gain == pytest.approx(before - exact.figures["held_out"], rel=0.1)
    assert chip.losses == pytest.approx(exact.losses, rel=0.01)
