"""Small models, batches, PyTorch's training loop, and a way to call train_driver."""

import copy
import json
import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
import transformers

IGNORE = -100


def llama_like(kind, **changes):
    sizes = {
        "vocab_size": 300,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    }
    return kind(**{**sizes, **changes})


def gpt2(**changes):
    sizes = {"vocab_size": 300, "n_embd": 48, "n_layer": 3, "n_head": 4, "n_positions": 40}
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    tokens = {"bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2Config(**{**sizes, **no_dropout, **tokens, **changes})


# One vocabulary is longer than a piece of the head.
CONFIGS = {
    "llama": llama_like(transformers.LlamaConfig, vocab_size=4200),
    "qwen2": llama_like(transformers.Qwen2Config, tie_word_embeddings=True),
    "qwen3": llama_like(transformers.Qwen3Config, head_dim=16),
    "gpt2": gpt2(scale_attn_by_inverse_layer_idx=True),
}


def seeded_model(config, *, disturbed=True):
    """Disturbing the gains and biases keeps their ones and zeros from hiding a fault."""
    torch.manual_seed(0)
    # GPT-2's other attentions ignore scale_attn_by_inverse_layer_idx.
    model = transformers.AutoModelForCausalLM.from_config(
        copy.deepcopy(config), attn_implementation="eager"
    )
    with torch.no_grad():
        for parameter in model.parameters():
            if disturbed:
                parameter += (0.2 if parameter.dim() == 1 else 0.05) * torch.randn_like(parameter)
    return model


def random_batches(vocabulary, steps, batch, seq):
    """[steps, 2, batch, seq]. Few ids occur, which can be learnt. Prompts are ignored."""
    rng = np.random.default_rng(1)
    ids = rng.choice(np.linspace(0, vocabulary - 1, 40).astype(int), (steps, batch, seq + 1))
    targets = np.where(np.arange(seq) < rng.integers(0, seq // 2, (steps, batch, 1)), IGNORE, 0)
    return np.stack([ids[..., :-1], np.where(targets == IGNORE, IGNORE, ids[..., 1:])], axis=1)


def text_batches(ids, steps, batch, seq):
    starts = np.random.default_rng(2).integers(0, len(ids) - seq - 1, (steps, batch, 1))
    return np.stack([ids[starts + np.arange(seq)], ids[starts + np.arange(seq) + 1]], axis=1)


def real_text():
    """English prose that every Python has."""
    return " ".join(" ".join(topics[name] for name in sorted(topics)).split())


def torch_loss(model, batches):
    """The mean over all the targets that count, in micro-batches of [2, batch, seq]."""
    tokens, targets = torch.from_numpy(np.concatenate(list(batches), axis=1)).long()
    logits = model(input_ids=tokens).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def trained_parameters(model):
    """By the names that transformers and PEFT save them under."""
    named = model.named_parameters()
    return {name.replace(".default", ""): value for name, value in named if value.requires_grad}


def torch_gradients(model, batches):
    model.zero_grad()
    loss = torch_loss(model, batches)
    loss.backward()
    return loss.item(), {name: p.grad.numpy() for name, p in trained_parameters(model).items()}


def torch_train(model, batches, lr, decay, clip):
    parameters = list(trained_parameters(model).values())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": decay},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=lr, betas=(0.9, 0.95), eps=1e-8)
    losses, norms = [], []
    for batch in batches:
        losses.append(torch_gradients(model, [batch])[0])
        norms.append(torch.nn.utils.clip_grad_norm_(parameters, clip).item())
        optimizer.step()
    return losses, norms


def relative_error(ours, theirs):
    return float(np.linalg.norm(ours.ravel() - theirs.ravel()) / np.linalg.norm(theirs))


@dataclass
class Run:
    figures: dict
    folder: Path

    @property
    def losses(self):
        return [step["loss"] for step in self.figures["steps"]]

    def tensor(self, name):
        return np.fromfile(self.folder / name, np.float32)

    def gradient_errors(self, expected):
        return {n: relative_error(self.tensor(f"gradient.{n}"), g) for n, g in expected.items()}


class Driver:
    def __init__(self, anekit, folder):
        self.binary = anekit.binary.parent / "train_driver"
        self.folder, self.serial = folder, count()

    def save(self, model):
        folder = self.folder / f"model-{next(self.serial)}"
        model.save_pretrained(folder)
        return folder

    def __call__(self, model, *, saves=True, **settings):
        """Arrays of batches go in as files, and give the batch's shape."""
        folder = self.folder / f"run-{next(self.serial)}"
        folder.mkdir()
        for key in {"train", "held_out"} & set(settings):
            settings["batch"], settings["seq"] = settings[key].shape[2:]
            settings[key].astype(np.int32).tofile(folder / key)
            settings[key] = folder / key
        if saves:
            settings["save"] = folder
        if settings.pop("merges", False):
            settings["merged"] = folder
        argv = [self.binary, model, *(f"{key}={value}" for key, value in settings.items())]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return Run(json.loads(result.stdout), folder)
