"""`anekit train`: schedules, results, checkpoints and the output folder."""

import json
import math
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from tiny_models import tiny_config, tiny_weights, write_model, write_tiny_model
from training import SMALL, Training, contents, json_lines, read_tensors, saved_state

VERSION_1 = Path(__file__).parent.parent / "checkpoints" / "version-1"
TUNED_1 = VERSION_1.with_name("version-1-lora")


@pytest.fixture
def train(anekit, tmp_path):
    return Training(anekit, tmp_path)


def start(train, *flags):
    argv = [train.anekit.binary, *train.args(*flags)]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_defaults_give_a_model_that_generates(train):
    flags = ("--model", train.model, "--data", train.data, "--out", train.out)
    result = train.anekit("train", *flags, check=True)
    assert result.stdout == "" and "tokens/s" in result.stderr and " left" in result.stderr
    train.anekit(
        "generate", "--model", train.out, "--prompt", "Line", "--max-tokens", 2, check=True
    )
    config = json.loads((train.out / "config.json").read_text())
    assert config["dtype"] == config["torch_dtype"] == "float32"


def test_lines_schedule_log_and_plot(train):
    flags = ("--steps", 10, "--warmup", 2, "--lr", 0.01, "--eval-data", train.data)
    lines = train(*flags, "--eval-every", 4, "--batch", 8)
    assert [line["step"] for line in lines] == list(range(1, 11))
    assert all(line["ms"] > 0 and line["dispatches"] > 0 and not line["compiles"] for line in lines)
    cosine = [0.001 + 0.009 * (1 + math.cos(math.pi * i / 8)) / 2 for i in range(8)]
    assert [line["lr"] for line in lines] == pytest.approx([0.005, 0.01, *cosine])
    assert [line["step"] for line in lines if "eval_loss" in line] == [4, 8, 10]
    assert lines[-1]["eval_loss"] < 0.9 * lines[0]["initial_eval_loss"]
    log = json_lines((train.out / "train_log.jsonl").read_text())
    assert [line["loss"] for line in log] == pytest.approx([line["loss"] for line in lines])
    curves = ElementTree.parse(train.out / "loss.svg").findall("{*}polyline")
    assert [len(curve.get("points").split()) for curve in curves] == [10, 4]


def test_accumulation_equals_a_larger_batch(train):
    whole = train("--steps", 4, "--lr", 0.01, "--batch", 4)
    parts = train("--steps", 4, "--lr", 0.01, "--batch", 2, "--accumulate", 2, "--force")
    assert [line["loss"] for line in parts] == pytest.approx([x["loss"] for x in whole], rel=1e-5)


def test_scratch_needs_only_a_config(train):
    shutil.rmtree(train.model)
    train.model.mkdir()
    (train.model / "config.json").write_text(json.dumps(tiny_config("llama", **SMALL)))
    assert "safetensors" in train.refusal()
    train("--scratch", "--steps", 1)
    assert json.loads((train.out / "config.json").read_text())["eos_token_id"] == 256
    result = train.anekit("tokenize", "--model", train.out, "--file", train.data, "--json")
    assert json.loads(result.stdout)["ids"] == list(train.data.read_bytes())
    small = tiny_config("llama", **SMALL, vocab_size=99, bos_token_id=0, eos_token_id=0)
    (train.model / "config.json").write_text(json.dumps(small))
    assert "too small for a byte-level" in train.refusal("--scratch", "--force")


def test_lora_writes_the_merged_model_and_an_adapter(train):
    train("--lora", 2, "--steps", 5, "--lr", 0.02)
    assert not (train.out / "adapter_config.json").exists()

    def perplexity(*flags):
        flags += ("--file", train.data, "--seq", 16, "--json")
        return json.loads(train.anekit("perplexity", *flags, check=True).stdout)["perplexity"]

    merged = perplexity("--model", train.out)
    assert merged < 0.95 * perplexity("--model", train.model)
    for adapter in (train.out, train.out / "adapter"):
        assert perplexity("--model", train.model, "--adapter", adapter) == pytest.approx(
            merged, 1e-4
        )
    moved = shutil.copytree(train.out / "adapter", train.folder / "moved")
    for adapter in (train.out, moved):
        assert perplexity("--model", train.out, "--adapter", adapter) == merged
    flags = ("--model", train.out, "--adapter", moved, "-o", train.folder / "out.gguf")
    assert "merged in already" in train.anekit("export", *flags, check=True).stderr
    train("--lora", 2, "--steps", 1, "--force")
    assert perplexity("--model", train.out, "--adapter", moved) < perplexity("--model", train.out)
    train("--steps", 1, "--force")
    assert not (train.out / "adapter").exists()


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
def test_lora_saves_the_frozen_weights_as_they_were(train, dtype):
    config = tiny_config("llama", **SMALL)
    weights = {name: (32 * values).round() / 32 for name, values in tiny_weights(config).items()}
    write_model(train.model, config, weights, dtype)
    train("--lora", 2, "--lora-targets", "v_proj", "--steps", 1)
    saved = read_tensors(train.out / "model.safetensors")
    changed = [name for name in weights if (saved[name] != weights[name].ravel()).any()]
    assert changed == ["model.layers.0.self_attn.v_proj.weight"]


@pytest.mark.parametrize("kind", [(), ("--lora", 2), ("--device", "sim:m4")], ids=str)
def test_a_run_killed_at_random_moments_ends_with_the_same_bytes(train, kind):
    flags = ("--steps", 12, "--save-every", 2, "--lr", 0.01, "--resume", *kind)
    train(*flags, "--out", train.folder / "unbroken")
    chance = random.Random(0)
    for _ in range(6):
        with start(train, *flags) as process:
            for _ in range(chance.randrange(4)):
                process.stdout.readline()
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
    train(*flags)
    assert contents(train.out) == contents(train.folder / "unbroken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(train, number):
    with start(train, "--steps", 10**6, "--schedule", "constant") as process:
        first = process.stdout.readline()
        assert "another run" in train.refusal("--resume", "--force")
        process.send_signal(number)
        step = json_lines(first + process.stdout.read())[-1]["step"]
        assert "--resume" in process.stderr.read()
    assert process.returncode == 128 + number
    assert saved_state(train.out)["step"] == step
    assert [line["step"] for line in train("--resume", "--steps", step + 1)] == [step + 1]
    train("--steps", step + 1, "--schedule", "constant", "--out", train.folder / "unbroken")
    assert contents(train.out) == contents(train.folder / "unbroken")


def test_resume_names_what_differs(train):
    train("--steps", 2, "--lr", 0.01)
    before = contents(train.out)
    other_data = train.folder / "other.txt"
    other_data.write_bytes(train.data.read_bytes().replace(b"7", b"8"))
    deeper = write_tiny_model(train.folder / "deeper", **SMALL | {"num_hidden_layers": 2})
    for flags, words in (
        (("--model", deeper), "another model: num_hidden_layers was 1, and is now 2"),
        (("--model", write_tiny_model(train.folder / "b", seed=1, **SMALL)), "another model"),
        (("--scratch",), "scratch was false"),
        (("--data", other_data), "other data"),
        (("--lr", 0.02), "--lr was 0.01, and is now 0.02"),
        (("--seq", 8), "--seq was 16"),
        (("--batch", 3), "--batch times"),
        (("--lora", 2), "--lora was 0"),
        (("--seed", 1), "--seed"),
        (("--no-shuffle",), "--no-shuffle"),
        (("--device", "sim:m4"), "a run on cpu or ref, and cannot move to sim:m4"),
    ):
        assert words in train.refusal("--resume", "--steps", 4, *flags)
    assert train("--resume") == []
    assert contents(train.out) == before


def test_a_damaged_or_newer_checkpoint_is_refused(train):
    train("--steps", 1)
    state, path = saved_state(train.out), train.out / "checkpoint/state.json"
    for change, words in (
        ({"version": 2}, "format version 2"),
        ({"step": -1}, '"step" is missing or wrong'),
        ({"tensors": "../model.safetensors"}, '"tensors" is missing or wrong'),
    ):
        path.write_text(json.dumps(state | change))
        assert words in train.refusal("--resume")
    path.write_text(json.dumps(state))
    tensors = path.with_name(state["tensors"])
    data = tensors.read_bytes()
    tensors.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    assert "checksum" in train.refusal("--resume")
    tensors.write_bytes(data[:-9])
    assert tensors.name in train.refusal("--resume")


def test_a_version_1_checkpoint_still_resumes(train):
    """Never write this fixture again: it stands for the checkpoints that users have."""
    shutil.copytree(VERSION_1 / "checkpoint", train.out / "checkpoint")
    flags = ("--model", VERSION_1, "--data", VERSION_1 / "ids.bin", "--scratch", "--seq", 8)
    losses = [line["loss"] for line in train(*flags, "--resume", "--steps", 12)]
    expected = json.loads((VERSION_1 / "later_losses.json").read_text())
    assert losses == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("flags", [(), ("--recompute",)], ids=str)
def test_a_version_1_checkpoint_of_lora_on_a_chip_still_resumes(train, flags):
    """Never write this one again either. With recomputation, its scales fit other programs."""
    shutil.copytree(TUNED_1 / "checkpoint", train.out / "checkpoint")
    flags += ("--model", TUNED_1 / "base", "--data", TUNED_1 / "data.jsonl", "--lora", 2)
    lines = train(*flags, "--seed", 7, "--device", "sim:m4", "--resume", "--steps", 10)
    expected = json.loads((TUNED_1 / "expected.json").read_text())["later_losses"]
    assert [line["loss"] for line in lines] == pytest.approx(expected, rel=2e-3)  # a few fp16 steps


def test_a_version_1_adapter_still_loads_and_a_newer_one_is_refused(train):
    adapter = shutil.copytree(TUNED_1 / "adapter", train.folder / "adapter")
    args = ("perplexity", "--model", TUNED_1 / "base", "--adapter", adapter, "--seq", 16)
    args += ("--file", TUNED_1 / "data.jsonl", "--device", "cpu", "--json")
    expected = json.loads((TUNED_1 / "expected.json").read_text())["perplexity_by_peft"]
    result = train.anekit(*args, check=True)
    assert json.loads(result.stdout)["perplexity"] == pytest.approx(expected, rel=1e-4)
    path = adapter / "adapter_model.safetensors"
    path.write_bytes(path.read_bytes().replace(b'-version":"1"', b'-version":"2"'))
    result = train.anekit(*args)
    assert result.returncode == 1 and "format version 2" in result.stderr


def test_a_forced_run_that_fails_leaves_the_earlier_one(train):
    train("--steps", 3)
    before = contents(train.out)
    assert "nothing was saved" in train.refusal("--force", "--lr", 1e30, "--steps", 9)
    assert contents(train.out) == before
    train("--force", "--steps", 2, "--lr", 0.01)
    train("--out", train.folder / "fresh", "--steps", 2, "--lr", 0.01)
    assert contents(train.out) == contents(train.folder / "fresh")


def test_other_work_is_never_overwritten_unasked(train):
    train.out.mkdir()
    (train.out / "model.safetensors").write_text("precious")
    for flags in ((), ("--resume",)):
        assert "other work, such as model.safetensors" in train.refusal(*flags)
    assert [path.name for path in train.out.iterdir()] == ["model.safetensors"]
    (train.out / "thesis.tex").write_text("precious")
    train("--steps", 1, "--force")
    before = contents(train.out)
    assert before["thesis.tex"] == b"precious"
    assert "--resume" in train.refusal()
    assert "model's own folder" in train.refusal("--model", f"{train.out}/.", "--force")
    assert "data's own folder" in train.refusal("--data", train.out, "--force")
    assert "is not a folder" in train.refusal("--out", train.data, "--force")
    assert "cannot read" in train.refusal("--data", train.folder / "typo.txt", "--force")
    assert contents(train.out) == before


def test_a_full_disk_leaves_the_last_checkpoint(train):
    train("--steps", 2)
    before = contents(train.out / "checkpoint")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    message = train.refusal("--resume", "--steps", 4, preexec_fn=limit_files)
    assert "cannot write: File too large" in message and "of step 2, is whole" in message
    assert contents(train.out / "checkpoint") == before
    assert [line["step"] for line in train("--resume", "--steps", 4)] == [3, 4]


@pytest.mark.parametrize(("rate", "steps"), [(1e30, 40), (30, 40), (1000, 1)])
def test_a_diverging_loss_is_never_saved(train, rate, steps):
    flags = ("--lr", rate, "--steps", steps, "--warmup", 0, "--save-every", 1)
    assert "the loss diverged" in train.refusal(*flags)
    assert not (train.out / "model.safetensors").exists()


def test_a_model_that_collapses_in_fp16_has_diverged(train):
    flags = ("--device", "sim:m1", "--no-scaling", "--lr", 10, "--steps", 20)
    assert "the loss diverged" in train.refusal(*flags)


@pytest.mark.parametrize(("dtype", "value"), [("F32", "nan"), ("F16", "-inf"), ("BF16", "inf")])
def test_a_damaged_weight_is_named(train, dtype, value):
    config = json.loads((train.model / "config.json").read_text())
    weights = tiny_weights(config)
    weights["model.norm.weight"][-1] = float(value)
    write_model(train.model, config, weights, dtype)
    assert "model.norm.weight holds a NaN" in train.refusal("--device", "sim:m4")


def test_a_late_divergence_leaves_a_good_checkpoint(train):
    message = train.refusal(
        "--lr", 10, "--warmup", 100, "--steps", 100, "--clip", 0, "--save-every", 1
    )
    step = saved_state(train.out)["step"]
    assert "the loss diverged" in message and f"of step {step}, is whole" in message
    weights = read_tensors(train.out / "model.safetensors")
    assert all(abs(values).max() < 100 for values in weights.values())


def test_a_dry_run_predicts_and_writes_nothing(train):
    plan = train.plan("--steps", 50)
    weights = read_tensors(train.model / "model.safetensors")
    assert plan["parameters"] == sum(values.size for values in weights.values())
    assert plan["fits"] and plan["memory_bytes"] > 12 * plan["parameters"]
    assert plan["seconds"] == pytest.approx(plan["update_ms"] * 50 / 1000)
    chip = train.plan("--device", "sim:m4")
    assert chip["device_ms"] > 0 and chip["host_bytes"] > 0 and not chip["measured"]
    assert not train.out.exists()
    assert chip["dispatches"] <= train("--device", "sim:m4", "--steps", 1)[0]["dispatches"]


def test_a_run_that_would_not_fit_suggests_lora(train):
    sizes = {"hidden_size": 8192, "intermediate_size": 32768, "num_attention_heads": 64}
    huge = tiny_config("llama", **sizes, num_hidden_layers=500)
    (train.model / "config.json").write_text(json.dumps(huge))
    plan = train.plan("--scratch", "--device", "sim:m4")
    assert not plan["fits"] and "--lora" in plan["advice"]
    assert plan["lora_memory_bytes"] < plan["memory_bytes"] / 2
    assert "--lora" in train.refusal("--scratch")
    assert not train.out.exists()


def test_a_dry_run_takes_a_sequence_whose_mask_would_not_fit(train):
    config = tiny_config("llama", **SMALL, max_position_embeddings=2**16)
    (train.model / "config.json").write_text(json.dumps(config))
    flags = ("--model", train.model, "--seq", 2**16, "--batch", 1, "--device", "cpu", "--json")
    plan = json.loads(train.anekit("train", "--dry-run", *flags, check=True).stdout)
    mask_bytes = 2 * 2**32 * 4
    assert plan["memory_bytes"] > 2 * mask_bytes
    # One layer's scores are nearly all of it, and LoRA saves none of those.
    assert plan["lora_memory_bytes"] >= plan["memory_bytes"] and "LoRA" not in str(plan["advice"])


def test_flags_that_waste_a_run_are_pointed_out(train):
    flags = ("--steps", 1, "--warmup", 2, "--scratch", "--lora", 1, "--data", train.data)
    message = train.anekit(*train.args(*flags), check=True).stderr
    assert all(words in message for words in ("never reaches", "stay random", "the last --data"))


def test_wrong_options(train):
    for flags in (("--schedule", "linear"), ("--precision", "fp8"), ("--lr", -1), ("--steps", 0)):
        train.refusal(*flags, code=2)
    assert "256 positions" in train.refusal("--seq", 257)
    assert train.anekit("train", "--model", train.model, "--data", train.data).returncode == 2
