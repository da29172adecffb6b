"""The peers of the language-model benchmarks. Each runs this file in its own environment.

The argument is a JSON object of the peer's settings. Each line of input is a request, as JSON: keep
the first `keep` tokens, then feed each list of `passes` and find the likeliest token after it. The
answer is a line with the seconds that this took, and the last logits are left in the file `logits`.
"""

import ctypes
import json
import platform
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class LlamaCpp:
    """Through its C calls, of which a pass takes three."""

    def __init__(self, path: str, threads: int, context: int, flash: bool) -> None:
        import llama_cpp as c

        self.c = c
        features = c.llama_print_system_info().decode()
        if platform.machine() == "x86_64" and "AVX2 = 1" not in features:
            sys.exit(f"llama.cpp was built without AVX2, so it is no fair peer: {features}")
        self.silence = c.llama_log_callback(lambda *_: None)
        c.llama_log_set(self.silence, None)
        c.llama_backend_init()
        loading = c.llama_model_default_params()
        loading.n_gpu_layers = 0
        model = c.llama_model_load_from_file(path.encode(), loading)
        if not model:
            sys.exit(f"llama.cpp cannot load {path}")
        options = c.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = context, threads, threads
        options.flash_attn_type, options.no_perf, options.op_offload = int(flash), True, False
        self.context = c.llama_init_from_model(model, options)
        self.vocabulary = c.llama_vocab_n_tokens(c.llama_model_get_vocab(model))

    def truncate(self, length: int) -> None:
        self.c.llama_memory_seq_rm(self.c.llama_get_memory(self.context), 0, length, -1)

    def feed(self, tokens: list[int]) -> NDArray[np.float32]:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        if self.c.llama_decode(self.context, self.c.llama_batch_get_one(ids, len(tokens))):
            sys.exit("llama_decode failed")
        logits = self.c.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,))


class Transformers:
    """Prefill only: each pass starts afresh."""

    def __init__(self, path: str, threads: int, dtype: str) -> None:
        import torch
        from transformers import AutoModelForCausalLM

        self.torch = torch
        torch.set_num_threads(threads)
        self.model = AutoModelForCausalLM.from_pretrained(
            path, dtype=getattr(torch, dtype), attn_implementation="sdpa"
        )

    def truncate(self, length: int) -> None:
        if length:
            sys.exit("this peer keeps no tokens")

    def feed(self, tokens: list[int]) -> Any:
        with self.torch.inference_mode():
            output = self.model(self.torch.tensor([tokens]), logits_to_keep=1)
        return output.logits[0, -1].float().numpy()


def serve(name: str, logits: str, **settings: Any) -> None:
    peer = LlamaCpp(**settings) if name == "llama.cpp" else Transformers(**settings)
    for line in sys.stdin:
        request = json.loads(line)
        peer.truncate(request["keep"])
        start = time.perf_counter()
        for tokens in request["passes"]:
            scores = peer.feed(tokens)
            scores.argmax()
        elapsed = time.perf_counter() - start
        Path(logits).write_bytes(scores.tobytes())
        time.sleep(0.03)  # until its threads stop spinning
        print(elapsed, flush=True)


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
