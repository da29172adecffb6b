"""What the tests of `anekit train` share."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from conftest import Command
from tiny_models import write_tiny_model

SMALL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT = "".join(f"Line {i} says the café is {i * i % 17} steps on.\n" for i in range(40))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_tensors(path):
    data = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[start:][slice(*entry["data_offsets"])], "<f4")
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def saved_state(folder):
    return json.loads((folder / "checkpoint/state.json").read_text())


@dataclass
class Training:
    """A small model and text in a folder. Later flags replace the earlier ones."""

    anekit: Command
    folder: Path

    def __post_init__(self):
        self.model = write_tiny_model(self.folder / "model", **SMALL)
        self.data = self.folder / "notes.txt"
        self.data.write_text(TEXT, encoding="utf-8")
        self.out = self.folder / "out"

    def args(self, *flags):
        usual = ["--model", self.model, "--data", self.data, "--out", self.out, "--seq", 16]
        return ["train", *map(str, [*usual, "--device", "cpu", "--threads", 1, "--json", *flags])]

    def __call__(self, *flags, **options):
        return json_lines(self.anekit(*self.args(*flags), check=True, **options).stdout)

    def plan(self, *flags):
        return json.loads(self.anekit(*self.args("--dry-run", *flags), check=True).stdout)

    def losses(self, *flags):
        """Of the model as it is, on the data in order."""
        lines = self("--lr", 0, "--no-shuffle", "--force", *flags)
        return [line["loss"] for line in lines]

    def refusal(self, *flags, code=1, **options):
        result = self.anekit(*self.args(*flags), **options)
        assert result.returncode == code, result.stderr
        return result.stderr
