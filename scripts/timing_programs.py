"""The published timings in data/timings.tsv, and the MIL program that each one timed."""

import csv
from dataclasses import dataclass
from pathlib import Path

TIMINGS = Path(__file__).resolve().parent.parent / "data" / "timings.tsv"


@dataclass(frozen=True)
class Timing:
    chip: str
    family: str
    ms: float
    includes_copies: bool
    program: str


def tensor(dtype: str, shape: list[int]) -> str:
    return f"tensor<{dtype}, {shape}>"


def blob(dtype: str, shape: list[int]) -> str:
    source = 'BLOBFILE(path = string("@model_path/absent.bin"), offset = uint64(64))'
    return f"{tensor(dtype, shape)}({source})"


class Program:
    def __init__(self, dtype: str, shape: list[int]) -> None:
        self.signature = f"{tensor(dtype, shape)} x"
        self.lines: list[str] = []

    def add(self, shape: list[int], call: str, dtype: str = "fp16") -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{tensor(dtype, shape)} {name} = {call};")
        return name

    def weight(self, shape: list[int], storage: str) -> str:
        ones = [1] * len(shape)
        if storage == "int8":
            parts = f"data = {blob('int8', shape)}, scale = {blob('fp16', ones)}"
            return self.add(shape, f"constexpr_blockwise_shift_scale({parts})")
        if storage == "lut6":
            parts = f"indices = {blob('uint6', shape)}, lut = {blob('fp16', [*ones, 64, 1])}"
            return self.add(shape, f"constexpr_lut_to_dense({parts})")
        return self.add(shape, f"const()[val = {blob('fp16', shape)}]")

    def text(self, output: str) -> str:
        body = "\n".join(self.lines)
        return (
            f"program(1.3) {{ func main<ios18>({self.signature}) {{\n{body}\n}} -> ({output}); }}"
        )


def convolutions(row: dict[str, str], size: dict[str, int]) -> str:
    kernel = 3 if "k=3" in row["op"] else 1
    first, shape = ([size["n"], size[c], size["h"], size["w"]] for c in ("cin", "cout"))
    port = "fp32" if row["io"] == "fp32" else "fp16"
    program = Program(port, first)
    value = program.add(first, 'cast(x = x, dtype = string("fp16"))')
    weight = None
    for layer in range(int(row["depth"])):
        if layer > 0 and "quantize" in row["op"]:
            scale = "scale = fp16(1)"
            call = f'quantize(input = {value}, {scale}, output_dtype = string("int8"))'
            value = program.add(shape, call, "int8")
            value = program.add(shape, f"dequantize(input = {value}, {scale})")
        if weight is None or "same-weights" not in row["flags"]:
            weight = program.weight([size["cout"], size["cin"], kernel, kernel], row["weights"])
        call = f'conv(x = {value}, weight = {weight}, pad_type = string("same"))'
        value = program.add(shape, call)
    return program.text(program.add(shape, f'cast(x = {value}, dtype = string("{port}"))', port))


def products(row: dict[str, str], size: dict[str, int]) -> str:
    program = Program("fp16", [size["m"], size["k"]])
    value = "x"
    for _ in range(int(row["depth"])):
        weight = program.weight([size["k"], size["n"]], row["weights"])
        value = program.add([size["m"], size["n"]], f"matmul(x = {value}, y = {weight})")
    return program.text(value)


def over_rows(row: dict[str, str], size: dict[str, int]) -> str:
    shape, column = [size["rows"], size["cols"]], [size["rows"], 1]
    program = Program("fp16", shape)
    last = "axes = tensor<int32, [1]>([-1])"
    op = row["op"].split()[0]
    if op == "reduce_sum":
        return program.text(
            program.add(column, f"reduce_sum(x = x, {last}, keep_dims = bool(true))")
        )
    if op == "layer":
        gamma, beta = (program.weight(shape[1:], "fp16") for _ in range(2))
        call = f"layer_norm(x = x, {last}, gamma = {gamma}, beta = {beta})"
        return program.text(program.add(shape, call))
    if op == "RMS":
        value = program.add(shape, "mul(x = x, y = x)")
        value = program.add(column, f"reduce_mean(x = {value}, {last}, keep_dims = bool(true))")
        value = program.add(column, f"rsqrt(x = {value})")
        return program.text(program.add(shape, f"mul(x = x, y = {value})"))
    return program.text(program.add(shape, f"{op}(x = x)"))


def load_timings() -> list[Timing]:
    """Every row but those flagged as noisy."""
    lines = [line for line in TIMINGS.read_text().splitlines() if not line.startswith("#")]
    timings = []
    for row in csv.DictReader(lines, delimiter="\t"):
        if "noisy" in row["flags"]:
            continue
        size = {key: int(value) for key, value in (x.split("=") for x in row["shape"].split())}
        build = convolutions if "cin" in size else products if "m" in size else over_rows
        chip = row["chip"].lower().replace(" ", "-")
        copies = row["timed"] != "eval"
        timings.append(Timing(chip, row["family"], float(row["ms"]), copies, build(row, size)))
    return timings
