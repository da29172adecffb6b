"""`anekit diff`: whom it blames, and whom it does not."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sim_programs import Program, halves

CASES = Path(__file__).parent.parent / "cases"
with open(CASES / "EXPECTED.tsv", encoding="utf-8") as table:
    ROWS = {row["file"].removesuffix(".mil"): row for row in csv.DictReader(table, delimiter="\t")}

# Inputs that bring each fault out, its rule, and the worst element's wanted and got values.
FAULTS = {
    "floor-then-scale": ({"x": [[1.5, 2.5, 4.5, 0.5]]}, "round-scale-dropped", 1, 4),
    "logsumexp-over-channels": ({"x": np.full((1, 32, 8, 8), 8)}, "logsumexp-overflow", 11.466, 0),
    "matmul-total-33000": ({"x": np.full((1, 33), 1000)}, "mac-saturation", 33000, "inf"),
    "round-large-values": ({"x": np.full((1, 8), 1025)}, "round-large", 1025, 1026),
    "softplus-unbounded": ({"x": [[1, 2, 3, 12, 0, 0]]}, "softplus-collapse", 12, 0),
    "width-offset-slice-m2": (
        {"x": [[[[0, 1, 2, 5000, 4, 5, 6, 7]]]]},
        "slice-width-saturation",
        5000,
        "inf",
    ),
}


def diff(anekit, model, device, inputs, folder, *flags):
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", np.asarray(array, np.float32))
        flags += ("--input", f"{name}={folder / name}.npy")
    result = anekit("diff", model, "--device", device, "--json", *flags)
    report = json.loads(result.stdout)
    assert "first" in report, result.stderr
    assert result.returncode == (0 if report["ok"] else 1)
    return report


def diff_program(anekit, program, device, *outputs, flags=()):
    return diff(anekit, program.write(*outputs), device, program.inputs, program.folder, *flags)


def test_every_warning_case_is_covered():
    warnings = {name for name, row in ROWS.items() if row["expected"] == "warning"}
    assert warnings - FAULTS.keys() == {"mask-minus-infinity"}


@pytest.mark.parametrize("case", FAULTS)
def test_names_the_line_and_the_rule(anekit, tmp_path, case):
    inputs, rule, wanted, got = FAULTS[case]
    device = f"sim:{ROWS[case]['target']}"
    first = diff(anekit, CASES / f"{case}.mil", device, inputs, tmp_path)["first"]
    assert (first["line"], first["rule"]) == (int(ROWS[case]["line"]), rule)
    assert first["wanted"] == pytest.approx(wanted, rel=1e-4)
    assert first["got"] == got


def test_the_evidence_reads_as_in_check(anekit, tmp_path):
    model, inputs = CASES / "floor-then-scale.mil", FAULTS["floor-then-scale"][0]
    first = diff(anekit, model, "sim:m5", inputs, tmp_path)["first"]
    assert first["evidence"].startswith("measured on M5")


def test_an_infinite_mask_is_blamed_on_its_constant(anekit, tmp_path):
    """Only a row that is masked throughout goes wrong on sim."""
    inputs = {"scores": np.ones((1, 8, 32, 32)), "valid": np.ones((1, 8, 32, 32))}
    inputs["valid"][0, 0, 0] = 0
    first = diff(anekit, CASES / "mask-minus-infinity.mil", "sim:m4", inputs, tmp_path)["first"]
    assert (first["line"], first["rule"]) == (10, "mask-infinite")


@pytest.mark.parametrize("device", ["cpu", "ref"])
@pytest.mark.parametrize("case", FAULTS)
def test_the_same_inputs_pass_off_the_chip(anekit, tmp_path, case, device):
    report = diff(anekit, CASES / f"{case}.mil", device, FAULTS[case][0], tmp_path)
    assert (report["ok"], report["first"]) == (True, None)


def test_text_shows_the_line_and_the_values(anekit, tmp_path):
    np.save(tmp_path / "x.npy", halves(FAULTS["softplus-unbounded"][0]["x"]))
    result = anekit(
        "diff", CASES / "softplus-unbounded.mil", "-d", "sim:m5", "-i", tmp_path / "x.npy"
    )
    assert result.returncode == 1
    for words in (".mil:5:", "[softplus-collapse]", "[0, 3]", "x:        12", "got:      0"):
        assert words in result.stdout


def test_inherited_error_is_not_a_fault(anekit, tmp_path):
    program = Program(tmp_path)
    wrong = program.op("softplus", [2], x=program.input(halves([1, 20])))
    after = program.op("mul", [2], x=wrong, y=wrong)
    report = diff_program(anekit, program, "sim:m5", after)
    assert report["first"]["name"] == wrong
    (row,) = (value for value in report["values"] if value["name"] == after)
    assert row["error"] > 0.9
    assert row["own_error"] < 1e-3


def test_a_fault_that_does_no_harm_is_passed_over(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves([1, 20]))
    hidden = program.op("tanh", [2], x=program.op("exp", [2], x=x))
    report = diff_program(anekit, program, "sim:m5", hidden)
    assert (report["ok"], report["first"]) == (True, None)
    assert report["values"][0]["own_error"] > 1

    wrong = program.op("softplus", [2], x=x)
    total = program.op("add", [2], x=hidden, y=wrong)
    assert diff_program(anekit, program, "sim:m5", total)["first"]["name"] == wrong


def test_amplified_rounding_is_nobodys_fault(anekit, tmp_path):
    program = Program(tmp_path)
    x, large = program.input(halves([0.3, 0.7])), program.input(halves([1000, 1000]))
    y = program.op("sub", [2], x=program.op("add", [2], x=x, y=large), y=large)
    report = diff_program(anekit, program, "sim:m4", y)
    assert (report["ok"], report["first"]) == (False, None)
    assert "rounding" in report["explanation"]
    assert diff_program(anekit, program, "sim:m4", y, flags=("--tolerance", 0.5))["ok"]


def test_an_argmax_is_judged_by_what_it_picks(anekit, tmp_path):
    def report(kind, x, **arguments):
        program = Program(tmp_path)
        scores = program.op(kind, [2, 2], x=program.input(halves(x)), **arguments)
        index = program.op("reduce_argmax", [2], "int32", x=scores, axis=0, keep_dims=False)
        return diff_program(anekit, program, "sim:m5", index)

    tie = report("add", [[0.1, 9], [0.2, 0]], y=halves(1000))
    assert tie["ok"]
    assert tie["error"] == pytest.approx(0.1 / 1009, rel=0.01)
    assert report("softplus", [[1, 1], [2, 20]])["first"]["rule"] == "softplus-collapse"


@pytest.mark.parametrize("device", ["ref", "sim:m1"])
def test_the_limit_of_fp16_holds_on_any_device(anekit, tmp_path, device):
    program = Program(tmp_path)
    large = program.op("exp", [2], x=program.input(halves([1, 12])))
    y = program.op("mul", [2], x=large, y=halves(2**-10))
    first = diff_program(anekit, program, device, y)["first"]
    assert (first["name"], first["rule"], first["got"]) == (large, "exp-overflow", "inf")


def test_small_products_are_lost(anekit, tmp_path):
    rng = np.random.default_rng(0)
    program = Program(tmp_path)
    x = program.input(halves(rng.normal(size=(4, 64)) / 4096))
    y = program.matmul(x, halves(rng.normal(size=(64, 32)) / 8), [4, 32])
    assert diff_program(anekit, program, "sim:m4", y)["first"]["rule"] == "mac-underflow"


def test_a_fault_that_reaches_only_a_state(anekit, tmp_path):
    model = tmp_path / "model.mil"
    model.write_text(
        "program(1.3)\n{\nfunc main<ios18>(fp16 x, state<tensor<fp16, []>> s) {\n"
        "fp16 kept = softplus(x = x);\nwrite_state(input = s, data = kept);\n"
        "fp16 y = relu(x = x);\n} -> (y);\n}"
    )
    report = diff(anekit, model, "sim:m5", {"x": 20}, tmp_path, "--fallback", "cpu")
    assert (report["worst_port"], report["first"]["line"]) == ("s", 4)


def test_samples_may_differ_in_shape(anekit, tmp_path):
    model = tmp_path / "model.mil"
    model.write_text(
        "program(1.3)\n{\nfunc main<ios18>(tensor<fp16, [?]> x) {\n"
        "tensor<fp16, [?]> y = softplus(x = x);\n} -> (y);\n}"
    )
    for name, values in {"a": [1, 2], "b": [1, 2, 30], "c": [1]}.items():
        (tmp_path / "samples" / name).mkdir(parents=True)
        np.save(tmp_path / "samples" / name / "x.npy", halves(values))
    report = diff(anekit, model, "sim:m5", {}, tmp_path, "--samples", tmp_path / "samples")
    assert (report["sample"], report["first"]["index"]) == (1, [2])


def test_random_inputs_are_announced(anekit):
    result = anekit("diff", CASES / "floor-then-offset.mil", "--device", "sim:m5", check=True)
    assert "random" in result.stderr


@pytest.mark.parametrize(("name", "chip"), [("silero_vad_v6", "m1"), ("layout_reranker", "m4")])
def test_healthy_models_pass_through_core_ml(anekit, corpus, tmp_path, name, chip):
    model = corpus / f"mlmodelc/{name}.mlmodelc"
    report = diff(anekit, model, f"sim:{chip}", {}, tmp_path, "--route", "coreml")
    assert (report["ok"], report["first"]) == (True, None)
    assert len(report["values"]) > 20


@pytest.mark.parametrize("flags", [("--route", "coreml"), ("--fallback", "cpu")])
def test_silero_vad_passes_on_speech(anekit, corpus, tmp_path, flags):
    for index, window in enumerate(np.load(corpus / "expected/silero_vad_v6/audio_input.npy")[::4]):
        folder = tmp_path / "samples" / str(index)
        folder.mkdir(parents=True)
        np.save(folder / "audio_input.npy", window.reshape(1, -1))
    states = {name: np.zeros((1, 128)) for name in ("hidden_state", "cell_state")}
    model = corpus / "mlmodelc/silero_vad_v6.mlmodelc"
    flags += ("--samples", tmp_path / "samples")
    report = diff(anekit, model, "sim:m4", states, tmp_path, *flags)
    assert report["ok"]


def test_what_the_chip_refuses_is_an_error(anekit, corpus):
    result = anekit("diff", corpus / "mlmodelc/silero_vad_v6.mlmodelc", "--device", "sim:m4")
    assert result.returncode == 1
    assert "--fallback cpu" in result.stderr


@pytest.mark.parametrize("device", ["sim:m4", "ref"])
def test_a_result_beyond_fp16_has_a_rule(anekit, tmp_path, device):
    program = Program(tmp_path)
    x = program.input(halves([[40000, 1]]))
    total = program.op("add", (1, 2), x=x, y=x)
    y = program.op("mul", (1, 2), x=total, y=halves(0.25))
    first = diff_program(anekit, program, device, y)["first"]
    assert (first["name"], first["rule"], first["got"]) == (total, "fp16-overflow", "inf")
    checked = anekit("check", program.write(y), "--samples", tmp_path, "--json").stdout
    [found] = [f for f in json.loads(checked)["findings"] if f["severity"] == "warning"]
    assert (found["name"], found["rule"], found["count"]) == (total, "fp16-overflow", 1)


def test_zero_times_an_infinite_fill_is_blamed_on_the_fill(anekit, tmp_path):
    program = Program(tmp_path)
    scores, hidden = program.input(halves([[1, 2, 3]])), program.input(halves([[0, 0, 1]]))
    mask = program.op("mul", (1, 3), x=hidden, y=halves(-np.inf))
    y = program.op("softmax", (1, 3), x=program.op("add", (1, 3), x=scores, y=mask), axis=-1)
    first = diff_program(anekit, program, "sim:m4", y)["first"]
    assert (first["op"], first["rule"]) == ("const", "mask-infinite")


@pytest.mark.parametrize(("op", "x", "words"), [("sqrt", -1, "NaN"), ("round", 2.5, "a tie")])
def test_says_what_the_values_show(anekit, tmp_path, op, x, words):
    program = Program(tmp_path)
    y = program.op(op, (1, 2), x=program.input(halves([[x, 4]])))
    assert words in diff_program(anekit, program, "sim:m4", y)["first"]["message"]


def test_warns_when_the_engine_ran_little(anekit, tmp_path):
    program = Program(tmp_path)
    y = program.op("tanh", (1, 2), "fp32", x=program.input(np.ones((1, 2), np.float32)))
    model = program.write(program.op("exp", (1, 2), "fp32", x=y))
    result = anekit("diff", model, "--device", "sim:m4", "--route", "coreml", check=True)
    assert "only 0% of the FLOPs" in result.stderr
    assert result.stderr.count("on the CPU") == 1


@pytest.mark.parametrize("seed", range(6))
def test_its_fp32_products_are_those_of_ref(anekit, tmp_path, seed):
    """They have a kernel of their own, which measures ranges too."""
    random, program = np.random.default_rng(seed), Program(tmp_path)

    def given(*shape):
        return program.input(random.standard_normal(shape).astype(np.float32))

    m, k, n, groups = (int(size) for size in random.integers(1, [11, 20, 20, 4]))
    bias = random.standard_normal(n * groups).astype(np.float32)
    left, right = seed % 2 == 1, seed % 3 == 1
    x = given(2, 1, *((k, m) if left else (m, k)))
    y = given(3, *((n, k) if right else (k, n)))
    weight = random.standard_normal((n * groups, k)).astype(np.float32)
    window = {"strides": [2, 1], "dilations": [1, 2], "pad": [1, 0, 2, 1]}
    outputs = [
        program.op("matmul", (2, 3, m, n), "fp32", x=x, y=y, transpose_x=left, transpose_y=right),
        program.op("linear", (m, n * groups), "fp32", x=given(m, k), weight=weight, bias=bias),
        program.op(
            "conv",
            (2, n * groups, 3, m + 1),
            "fp32",
            x=given(2, k * groups, 6, m),
            weight=given(n * groups, k, 3, 2),
            bias=bias,
            groups=groups,
            pad_type="custom",
            **{name: np.array(value, np.int32) for name, value in window.items()},
        ),
    ]
    assert diff_program(anekit, program, "ref", *outputs)["error"] < 1e-5
