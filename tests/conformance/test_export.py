"""GGUF files, read back by the gguf package and run by llama.cpp."""

import json
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from tokenizer_cases import FAMILIES

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests" / "cli"))
from tiny_models import tiny_config, tiny_weights, write_model  # noqa: E402

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3["original_max_position_embeddings"] = 32
MODELS = {
    "llama": ("llama", {}),
    "llama3": ("llama", {"rope_scaling": LLAMA3, "tie_word_embeddings": True, "head_dim": 32}),
    "biased": ("llama", {"attention_bias": True, "mlp_bias": True, "vocab_size": 300}),
    "linear": ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    "gpt2": ("gpt2", {}),
    "gpt2-scaled": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
}
# Runs in llama.cpp's environment. Its KV cache is fp32, as ours is on cpu.
JUDGE = """
import json, sys, llama_cpp
job = json.load(sys.stdin)
model = llama_cpp.Llama(job["path"], n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False,
                        type_k=0, type_v=0, logits_all=True)
ids = model.tokenize(job["text"].encode(), add_bos=True, special=True)
new = []
for _ in range(job["count"]):
    model.eval(new[-1:] or ids)
    new.append(int(model.scores[model.n_tokens - 1].argmax()))
logits = model.scores[: len(ids)].tolist() if 0 < job["count"] and model.n_vocab() < 999 else []
json.dump({"ids": ids, "new": new, "logits": logits}, sys.stdout)
"""


def export(anekit, folder, path, *flags):
    anekit("export", "--model", folder, "-o", path, *flags, check=True)
    return gguf.GGUFReader(path)


def make(folder, name, **more):
    architecture, changes = MODELS[name]
    config = tiny_config(architecture, **changes, **more)
    weights = tiny_weights(config)
    return write_model(folder / "model", config, weights), config, weights


@pytest.mark.parametrize("kind", ["f16", "q8_0"])
@pytest.mark.parametrize("name", ["biased", "qwen2", "qwen3", "gpt2"])
def test_tensors_have_ggufs_names_and_bytes(anekit, tmp_path, name, kind):
    folder, config, weights = make(tmp_path, name)
    reader = export(anekit, folder, tmp_path / "m.gguf", "--type", kind)
    family = config["model_type"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], 2)
    stored = {tensor.name: tensor for tensor in reader.tensors}
    assert len(stored) == len(weights)
    for key, original in weights.items():
        tensor = stored[names.get_name(key, try_suffixes=(".weight", ".bias"))]
        values = original.T if family == "gpt2" and ".h." in key else original
        if family == "llama" and ("q_proj" in key or "k_proj" in key):
            values = values.reshape(-1, 2, 8, *values.shape[1:]).swapaxes(1, 2)
            values = values.reshape(original.shape)
        wanted = "F16" if values.shape[-1] % 32 else kind.upper()
        assert tensor.tensor_type.name == ("F32" if values.ndim == 1 or "wpe" in key else wanted)
        assert tuple(tensor.shape) == values.shape[::-1]
        expected = gguf.quantize(np.ascontiguousarray(values), tensor.tensor_type)
        assert tensor.data.tobytes() == expected.tobytes(), key


def test_the_template_and_stop_tokens_are_kept(anekit, tmp_path):
    folder, _, _ = make(tmp_path, "biased")
    (folder / "chat_template.jinja").write_text("{{ messages }} é", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"eos_token": {"content": "<|im_end|>"}}')
    fields = export(anekit, folder, tmp_path / "m.gguf").fields
    tokens = fields["tokenizer.ggml.tokens"].contents()
    assert fields["tokenizer.chat_template"].contents() == "{{ messages }} é"
    assert tokens[fields["tokenizer.ggml.eos_token_id"].contents()] == "<|im_end|>"
    assert tokens[fields["tokenizer.ggml.eot_token_id"].contents()] == "<|endoftext|>"
    assert len(set(tokens)) == 300
    assert fields["tokenizer.ggml.token_type"].contents()[-1] == gguf.TokenType.UNUSED
    assert fields["tokenizer.ggml.pre"].contents() == "gpt-2"
    assert fields["llama.attention.head_count_kv"].contents() == 2


@pytest.fixture(scope="module")
def llama_cpp():
    script = ROOT / "scripts" / "python-env.sh"
    python = subprocess.check_output([script, "llama"], text=True).strip()

    def run(path, text, count):
        job = json.dumps({"path": str(path), "text": text, "count": count})
        return json.loads(subprocess.check_output([python, "-c", JUDGE], input=job, text=True))

    return run


def require_our_tokens(anekit, folder, prompt, theirs):
    flags = ("--prompt", prompt, "--max-tokens", len(theirs), "--temperature", 0, "--json")
    result = anekit("generate", "--model", folder, "--device", "cpu", *flags, check=True)
    ours = json.loads(result.stdout)["ids"]
    assert len(ours) >= 8
    assert ours == theirs[: len(ours)]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_runs_tiny_models(anekit, llama_cpp, tmp_path, name):
    import torch
    from transformers import AutoModelForCausalLM

    folder, _, _ = make(tmp_path, name)
    export(anekit, folder, tmp_path / "m.gguf")
    prompt = "The rain in the north is wetter than ever, and then some."
    theirs = llama_cpp(tmp_path / "m.gguf", prompt, 16)
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    logits = model(torch.tensor([theirs["ids"]])).logits[0].detach().numpy()
    # Logits are near 1 in size, and both weights and activations are rounded to fp16.
    assert np.abs(logits - theirs["logits"]).max() < 0.02
    require_our_tokens(anekit, folder, prompt, theirs["new"])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_llama_cpp_gives_our_ids(anekit, llama_cpp, tmp_path, family):
    tokenizer = FAMILIES[family]()
    folder, _, _ = make(tmp_path, "llama", vocab_size=tokenizer.get_vocab_size() + 5)
    tokenizer.save(str(folder / "tokenizer.json"))
    anekit("export", "--model", folder, "-o", tmp_path / "m.gguf", check=True)
    text = (ROOT / "docs" / "architecture.md").read_text() + " 天空 🙂 12345 don't\n\n\tend"
    flags = ("--text", text, "--add-special", "--json")
    ours = json.loads(anekit("tokenize", "--model", folder, *flags, check=True).stdout)["ids"]
    assert llama_cpp(tmp_path / "m.gguf", text, 0)["ids"] == ours


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_llama_cpp_runs_real_models(anekit, llama_cpp, tmp_path, name):
    anekit("export", "--model", name, "-o", tmp_path / "m.gguf", check=True)
    prompt = "The sky is blue because"
    require_our_tokens(anekit, name, prompt, llama_cpp(tmp_path / "m.gguf", prompt, 32)["new"])
