"""A language model on the double, which must give the simulation's tokens."""

import json

import pytest
from tiny_models import write_tiny_model


@pytest.mark.parametrize(
    ("architecture", "flags"), [("qwen3", ()), ("gpt2", ()), ("llama", ("--weights", "int8"))]
)
def test_ane_gives_the_tokens_of_sim(anekit, tmp_path, architecture, flags):
    model = write_tiny_model(tmp_path / "model", architecture)
    report = tmp_path / "report"
    variables = {
        "ANEKIT_DOUBLE": f"folder={tmp_path / 'mac'},report={report}",
        "ANEKIT_CACHE_DIR": str(tmp_path / "cache"),
    }

    def generate(device, prompt):
        options = ("--device", device, "--prompt", prompt, "--chunk", 16, "--context", 100, *flags)
        sampling = ("--temperature", 1, "--max-tokens", 24, "--ignore-eos", "--json")
        result = anekit(
            "generate", "--model", model, *options, *sampling, env=variables, check=True
        )
        return json.loads(result.stdout)

    prompt = "a prompt that takes more than two chunks to read, and some padding"
    on_ane = generate("ane", prompt)
    assert json.loads(report.read_text().splitlines()[-1])["live"] == ""
    assert (on_ane["device"], on_ane["dispatches_per_token"], on_ane["programs"]) == ("ane", 2, 3)
    assert on_ane["ids"] == generate("sim:m4", prompt)["ids"]
