"""transformers loads what `anekit train` writes, and PEFT the adapter, with our perplexity."""

import json
import math

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from tiny_models import ARCHITECTURES, tiny_config, write_tiny_model
from training import CHATML, TEXT, Training, write_records
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

SEQ = 16
# Both sides compute in fp32, and differ only in the order of their sums.
TOLERANCE = 1e-4


@pytest.fixture
def train(anekit, tmp_path):
    return Training(anekit, tmp_path)


def load(folder, **options):
    model, info = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(info.values()), info
    return model


def perplexity(model, ids):
    windows = torch.tensor(ids).unfold(0, SEQ + 1, SEQ)
    with torch.no_grad():
        logits = model.eval()(windows[:, :-1]).logits
    return math.exp(torch.nn.functional.cross_entropy(logits.transpose(1, 2), windows[:, 1:]))


def our_perplexity(train):
    flags = ("--model", train.out, "--file", train.data, "--seq", SEQ, "--json")
    return json.loads(train.anekit("perplexity", *flags, check=True).stdout)["perplexity"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("lora", [0, 4])
def test_the_result_loads_with_our_perplexity(train, architecture, lora):
    write_tiny_model(train.model, architecture, dtype="BF16", torch_dtype="bfloat16")
    flags = ("--steps", 4, "--batch", 4, "--lr", 0.01, "--lora", lora, "--eval-data", train.data)
    lines = train(*flags)
    ours = our_perplexity(train)
    assert ours == pytest.approx(math.exp(lines[-1]["eval_loss"]), rel=TOLERANCE)
    assert ours < 0.9 * math.exp(lines[0]["initial_eval_loss"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(train.out / "tokenizer.json"))
    ids = tokenizer(TEXT).input_ids
    model = load(train.out, dtype="auto")
    assert model.dtype == torch.float32
    assert perplexity(model, ids) == pytest.approx(ours, rel=TOLERANCE)
    if lora:
        adapted = AutoPeftModelForCausalLM.from_pretrained(train.out / "adapter")
        assert perplexity(adapted, ids) == pytest.approx(ours, rel=TOLERANCE)


def test_a_model_from_scratch_comes_with_its_tokenizer(train):
    bare = train.folder / "bare"
    bare.mkdir()
    (bare / "config.json").write_text(json.dumps(tiny_config("llama", architectures=None)))
    train("--model", bare, "--scratch", "--steps", 4, "--out-dtype", "bf16")
    tokenizer = AutoTokenizer.from_pretrained(train.out)
    ids = tokenizer(TEXT).input_ids
    assert ids == list(TEXT.encode()) and tokenizer.decode(ids) == TEXT
    model = load(train.out, dtype="auto")
    assert model.dtype == torch.bfloat16 and model.config.eos_token_id == tokenizer.eos_token_id
    assert perplexity(model.float(), ids) == pytest.approx(our_perplexity(train), rel=TOLERANCE)


def test_conversations_have_the_loss_of_the_assistant_mask(train):
    turns = [("system", "Be brief"), ("user", "Thé?"), ("assistant", "\nthe tea"), ("user", "More")]
    messages = [{"role": r, "content": c} for r, c in (*turns, ("assistant", "None 🍵"))]
    data = write_records(train.folder / "chat.jsonl", [{"messages": messages}])
    template = train.folder / "chatml.jinja"
    template.write_text(CHATML)
    (line,) = train("--data", data, "--chat-template", template, "--seq", 128, "--steps", 1)
    tokenizer = PreTrainedTokenizerFast.from_pretrained(train.out)
    assert tokenizer.chat_template == CHATML
    turn_end = tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert turn_end in load(train.out).generation_config.eos_token_id
    answer = "{{ m.content }}<|im_end|>"
    marked = (
        "{% if m.role == 'assistant' %}{% generation %}@{% endgeneration %}{% else %}@{% endif %}"
    )
    encoded = tokenizer.apply_chat_template(
        messages,
        chat_template=CHATML.replace(answer + "\n", marked.replace("@", answer) + "{{ '\\n' }}"),
        return_dict=True,
        return_assistant_tokens_mask=True,
        return_tensors="pt",
    )
    labels = encoded.input_ids.masked_fill(encoded.assistant_masks == 0, -100)
    assert line["tokens"] == encoded.assistant_masks.sum()
    expected = load(train.model)(encoded.input_ids, labels=labels).loss.item()
    assert line["loss"] == pytest.approx(expected, rel=TOLERANCE)
