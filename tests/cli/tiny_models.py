"""Seeded Hugging Face folders of every architecture, made with NumPy alone."""

import json
import struct
from pathlib import Path

import numpy as np
from tiny_tokenizer import END_OF_TEXT, VOCAB_SIZE, write_tiny_tokenizer

ARCHITECTURES = ("llama", "qwen2", "qwen3", "gpt2")


def tiny_config(architecture, **changes):
    """A config.json in transformers 4's layout. A change to None removes the key."""
    config = {"model_type": architecture, "vocab_size": VOCAB_SIZE}
    config |= {"bos_token_id": END_OF_TEXT, "eos_token_id": END_OF_TEXT}
    if architecture == "gpt2":
        config |= {"architectures": ["GPT2LMHeadModel"], "n_embd": 48, "n_head": 3, "n_layer": 2}
        config |= {"n_positions": 256, "layer_norm_epsilon": 1e-5}
    else:
        config |= {"architectures": [architecture.capitalize() + "ForCausalLM"]}
        config |= {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
        config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 50000.0}
        config |= {"max_position_embeddings": 256, "rms_norm_eps": 1e-5}
        config |= {"tie_word_embeddings": architecture == "qwen3"}
    if architecture == "qwen3":
        config["head_dim"] = 24
    return {key: value for key, value in (config | changes).items() if value is not None}


def _gpt2_shapes(config):
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    yield "transformer.wte.weight", (config["vocab_size"], width)
    yield "transformer.wpe.weight", (config["n_positions"], width)
    layer = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "attn.c_proj": (width, width)}
    layer |= {"ln_2": (width,), "mlp.c_fc": (width, inner), "mlp.c_proj": (inner, width)}
    modules = {f"h.{i}.{name}": layer[name] for i in range(config["n_layer"]) for name in layer}
    for module, shape in (modules | {"ln_f": (width,)}).items():
        yield f"transformer.{module}.weight", shape
        yield f"transformer.{module}.bias", shape[-1:]
    if not config.get("tie_word_embeddings", True):
        yield "lm_head.weight", (config["vocab_size"], width)


def _llama_shapes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    head = config.get("head_dim", width // heads)
    keys = config.get("num_key_value_heads", heads) * head
    bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    qkv_bias = bias or config["model_type"] == "qwen2"
    layer = [
        ("input_layernorm", (width,), False),
        ("self_attn.q_proj", (heads * head, width), qkv_bias),
        ("self_attn.k_proj", (keys, width), qkv_bias),
        ("self_attn.v_proj", (keys, width), qkv_bias),
        ("self_attn.o_proj", (width, heads * head), bias),
        ("post_attention_layernorm", (width,), False),
        ("mlp.gate_proj", (inner, width), mlp_bias),
        ("mlp.up_proj", (inner, width), mlp_bias),
        ("mlp.down_proj", (width, inner), mlp_bias),
    ]
    if config["model_type"] == "qwen3":
        layer += [("self_attn.q_norm", (head,), False), ("self_attn.k_norm", (head,), False)]
    yield "model.embed_tokens.weight", (config["vocab_size"], width)
    for i in range(config["num_hidden_layers"]):
        for module, shape, has_bias in layer:
            yield f"model.layers.{i}.{module}.weight", shape
            if has_bias:
                yield f"model.layers.{i}.{module}.bias", shape[:1]
    yield "model.norm.weight", (width,)
    if not config.get("tie_word_embeddings", False):
        yield "lm_head.weight", (config["vocab_size"], width)


def tiny_weights(config, seed=0):
    """fp32 arrays by name, large enough that every parameter shows in the logits."""
    rng = np.random.default_rng(seed)
    is_gpt2 = config["model_type"] == "gpt2"
    weights = {}
    for name, shape in (_gpt2_shapes if is_gpt2 else _llama_shapes)(config):
        values = rng.standard_normal(shape, dtype=np.float32)
        if len(shape) == 1:
            values = 0.2 * values + name.endswith("weight")
        else:
            values /= shape[0 if is_gpt2 and ".h." in name else 1] ** 0.5
        weights[name] = values.astype(np.float32)
    return weights


def write_safetensors(path, tensors, dtype="F32"):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, values in tensors.items():
        stored = np.ascontiguousarray(values, "<f2" if dtype == "F16" else "<f4")
        if dtype == "BF16":
            stored = (stored.view("<u4") >> 16).astype("<u2")
        offsets = [len(data), len(data) + stored.nbytes]
        header[name] = {"dtype": dtype, "shape": list(values.shape), "data_offsets": offsets}
        data += stored.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_model(folder, config, weights, dtype="F32", shards=1):
    """Writes the configuration, the weights and the tiny tokenizer, and returns the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    write_tiny_tokenizer(folder)
    if shards == 1:
        write_safetensors(folder / "model.safetensors", weights, dtype)
        return folder
    files = {
        name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors"
        for i, name in enumerate(weights)
    }
    for file in set(files.values()):
        part = {name: values for name, values in weights.items() if files[name] == file}
        write_safetensors(folder / file, part, dtype)
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def write_tiny_model(folder, architecture="llama", seed=0, dtype="F32", shards=1, **changes):
    config = tiny_config(architecture, **changes)
    return write_model(folder, config, tiny_weights(config, seed), dtype, shards)
