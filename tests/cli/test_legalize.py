"""`convert --legalize`: what it writes must be right on the chip as written."""

import json

import numpy as np
import pytest
from sim_programs import Program, halves, ints, run_file
from test_sim import CASES, FAULTS, cases

SILERO = "mlmodelc/silero_vad_v6.mlmodelc"


def legalize(anekit, model, chip, folder, *flags):
    path = folder / "legal.mlmodelc"
    arguments = (model, "--legalize", chip, "-o", path, "--force", "--json", *flags)
    return path, json.loads(anekit("convert", *arguments, check=True).stdout)


def inputs_of(anekit, model):
    ports = json.loads(anekit("inspect", model, "--json", check=True).stdout)["functions"][0]
    random = np.random.default_rng(3)
    return {p["name"]: halves(random.random(p["shape"], np.float32)) for p in ports["inputs"]}


def rules(report):
    return {change["rule"] for change in report["changes"]}


@cases("warning")
@pytest.mark.parametrize("route", ["client", "coreml"])
def test_repairs_each_wrong_value(anekit, tmp_path, case, route):
    model, chip = CASES / case["file"], case["target"]
    path, report = legalize(anekit, model, chip, tmp_path, "--route", route)
    assert report["changes"] and not report["remaining"] and not report["ports"]
    if fault := FAULTS.get(model.stem):
        inputs, right = {"x": halves(fault[0])}, halves(fault[2])
    else:
        inputs = inputs_of(anekit, model)
        right = run_file(anekit, model, "ref", inputs, tmp_path)["y"]
    repaired = run_file(anekit, path, f"sim:{chip}", inputs, tmp_path, "--as-written")["y"]
    np.testing.assert_allclose(repaired, np.broadcast_to(right, repaired.shape), rtol=2**-10)
    compiled = run_file(anekit, model, f"sim:{chip}", inputs, tmp_path)["y"]
    np.testing.assert_array_equal(compiled, repaired)


@cases("error")
def test_removes_each_error(anekit, tmp_path, case):
    model, chip = CASES / case["file"], case["target"]
    path, _ = legalize(anekit, model, chip, tmp_path)
    anekit("check", path, "--chip", chip, "--strict", check=True)
    inputs = inputs_of(anekit, model)
    expected = run_file(anekit, model, "ref", inputs, tmp_path)
    for name, found in run_file(anekit, model, f"sim:{chip}", inputs, tmp_path).items():
        np.testing.assert_array_equal(found, expected[name])


@cases("clean")
def test_leaves_a_healthy_model_alone(anekit, tmp_path, case):
    _, report = legalize(
        anekit, CASES / case["file"], case["target"], tmp_path, "--route", "coreml"
    )
    assert report["changes"] == report["ports"] == []


def test_lists_changes_by_line(anekit, tmp_path):
    model = CASES / "softplus-unbounded.mil"
    [change] = legalize(anekit, model, "m5", tmp_path)[1]["changes"]
    assert (change["rule"], change["op"], change["line"]) == ("softplus-collapse", "softplus", 5)
    text = anekit("convert", model, "--legalize", "m5", "-o", tmp_path / "a.mil", check=True).stdout
    assert "softplus-collapse" in text and "y (line 5)" in text


def test_says_how_to_feed_the_new_ports(anekit, tmp_path):
    program = Program(tmp_path)
    x = np.random.default_rng(1).integers(-99, 99, (2, 20000)).astype(np.float32)
    y = program.op("relu", x.shape, "fp32", x=program.input(x))
    path, report = legalize(anekit, program.write(y), "m1", tmp_path)
    source, result = report["ports"]
    assert (source["name"], source["axis"], result["becomes"]) == ("x0", 1, "output")
    pieces = {p["name"]: x[:, p["offset"] :][:, : p["shape"][1]] for p in source["pieces"]}
    assert len(pieces) == 2
    outputs = run_file(anekit, path, "sim:m1", pieces, tmp_path, "--as-written")
    joined = np.concatenate([outputs[p["name"]] for p in result["pieces"]], axis=1)
    np.testing.assert_array_equal(joined, np.maximum(x, 0))


def test_samples_set_the_scale(anekit, tmp_path):
    random = np.random.default_rng(2)
    x, weight = (halves(random.normal(0, 0.002, (16, 512))) for _ in range(2))
    program = Program(tmp_path)
    model = program.write(y := program.matmul(program.input(x), weight, (16, 16), transpose_y=True))
    exact = x.astype(float) @ weight.astype(float).T

    def error(path):
        found = run_file(anekit, path, "sim:m4", {"x0": x}, tmp_path, "--as-written")[y]
        return np.linalg.norm(found - exact) / np.linalg.norm(exact)

    assert error(model) > 0.1
    assert legalize(anekit, model, "m4", tmp_path)[1]["changes"] == []
    path, report = legalize(anekit, model, "m4", tmp_path, "--input", f"x0={tmp_path}/in-x0.npy")
    assert rules(report) == {"mac-underflow"}
    assert error(path) < 1e-3


@pytest.mark.parametrize("form", ["pair", "axis"])
def test_the_log_of_a_faint_spectrum(anekit, tmp_path, form):
    """The powers run from 1e-10 to 1e5, which is more than fp16 spans."""
    parts = np.float32(np.float16([np.geomspace(1e-5, 300, 64), np.geomspace(-3e-6, -100, 64)]))
    program = Program(tmp_path)
    if form == "pair":
        real, imaginary = (program.op("square", [64], "fp32", x=program.input(x)) for x in parts)
        power = program.op("add", [64], "fp32", x=real, y=imaginary)
    else:
        squares = program.op("square", [2, 64], "fp32", x=program.input(parts))
        summed = program.op("reduce_sum", [64], "fp32", x=squares, axes=ints(0))
        power = program.op("square", [64], "fp32", x=program.op("sqrt", [64], "fp32", x=summed))
    guarded = program.op("add", [64], "fp32", x=power, y=np.float32(1e-10))
    model = program.write(y := program.op("log", [64], "fp32", x=guarded))
    inputs = {f"x{i}": x for i, x in enumerate(parts if form == "pair" else [parts])}
    found = run_file(anekit, model, "sim:m4", inputs, tmp_path)[y]
    # The logarithms reach -22, where fp16 numbers are 1/64 apart.
    np.testing.assert_allclose(found, np.log((parts.astype(float) ** 2).sum(0) + 1e-10), atol=0.03)


def test_names_what_no_rewrite_can_save(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves(np.ones((4, 4))))
    y = program.op(
        "scatter_nd", (4, 4), data=x, indices=ints([1], [0], [3], [0]), updates=x, mode="mul"
    )
    [left] = legalize(anekit, program.write(y), "m1", tmp_path)[1]["remaining"]
    assert (left["rule"], left["severity"], left["name"]) == ("op-unsupported", "error", y)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--legalize", "m9"], "m9"),
        (["--legalize", "m1", "--route", "metal"], "metal"),
        (["--route", "coreml"], "needs --legalize"),
    ],
)
def test_bad_flags_write_nothing(anekit, tmp_path, flags, message):
    result = anekit("convert", CASES / "softplus-unbounded.mil", "-o", tmp_path / "a.mil", *flags)
    assert result.returncode in (1, 2) and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_an_empty_slice_keeps_its_shape(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves(np.ones((2, 2, 2))))
    cut = program.op("slice_by_index", [0, 1, 0], x=x, begin=ints(2, 1, 1), end=ints(2, 2, 1))
    legal = tmp_path / "legal.mil"
    anekit("convert", program.write(cut), "--legalize", "m1", "-o", legal, check=True)
    assert [y.shape for y in run_file(anekit, legal, "ref", {}, tmp_path).values()] == [(0, 1, 0)]


def test_an_absurd_extent_is_refused(anekit, tmp_path):
    kind = "tensor<fp16, [16, 2000000011]>"
    (model := tmp_path / "huge.mil").write_text(
        f"program(1.3) {{ func main<ios18>({kind} x) {{ {kind} y = relu(x = x); }} -> (y); }}"
    )
    result = anekit("convert", model, "--legalize", "m1", "-o", tmp_path / "a.mil")
    assert result.returncode == 1 and "huge.mil:1:" in result.stderr and "250000" in result.stderr


@pytest.mark.parametrize("chip", ["m1", "m4"])
def test_silero_runs_whole_on_the_chip(anekit, corpus, tmp_path, chip):
    path, report = legalize(anekit, corpus / SILERO, chip, tmp_path)
    assert not report["remaining"]
    expected = corpus / "expected/silero_vad_v6"
    states = {name: halves(np.zeros((1, 128))) for name in ("hidden_state", "cell_state")}
    found = []
    # test_fallback.py takes the same rewrites through all 96 windows.
    wanted = np.load(expected / "vad_output.npy").ravel()[:24]
    assert wanted.min() < 0.5 < wanted.max()
    for window in np.load(expected / "audio_input.npy")[: len(wanted)]:
        inputs = {**states, "audio_input": window.reshape(1, -1)}
        outputs = run_file(anekit, path, f"sim:{chip}", inputs, tmp_path, "--as-written")
        states = {name: outputs[f"new_{name}"] for name in states}
        found.append(outputs["vad_output"].item())
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_compressed_weights_stay_compressed(anekit, corpus, tmp_path):
    path, _ = legalize(anekit, corpus / "mlmodelc/silero_vad_palette4.mlmodelc", "m4", tmp_path)
    assert "constexpr_lut_to_dense" in (path / "model.mil").read_text()


@pytest.mark.parametrize("chip", ["m1", "m5"])
def test_the_corpus_is_left_with_integer_errors_only(anekit, corpus, tmp_path, chip):
    models = [*corpus.glob("mlmodelc/*"), *corpus.glob("mlpackage/*"), *corpus.glob("mil/*/*.mil")]
    assert len(models) > 40
    for model in models:
        flags = ["--shape", "audio_signal=1x32000"] if "preprocessor" in model.name else []
        for left in legalize(anekit, model, chip, tmp_path, *flags)[1]["remaining"]:
            if left["severity"] == "error":
                assert "int32" in left["message"] or "topk" in left["message"], (model.name, left)


@pytest.mark.parametrize("form", ["reduce_sum", "reduce_log_sum", "floored softmax"])
def test_repairs_logarithms_that_are_written_out(anekit, tmp_path, form):
    program = Program(tmp_path)
    x = halves([[10, 10, 10, 10, -20]])
    wanted = np.log(np.exp(x.astype(float)).sum(keepdims=True))
    if form == "floored softmax":
        wanted = x - wanted
        y = program.op("softmax", x.shape, x=program.input(x), axis=-1)
        y = program.op("add", x.shape, x=halves(1e-9), y=y)
    else:
        y = program.op("exp", x.shape, x=program.input(x))
        y = program.op(form, (1, 1), x=y, axes=np.array([1], np.int32), keep_dims=True)
    if form != "reduce_log_sum":
        y = program.op("log", wanted.shape, x=y, epsilon=halves(0))
    found = run_file(anekit, program.write(y), "sim:m4", program.inputs, tmp_path)[y]
    np.testing.assert_allclose(found, wanted, rtol=2e-3)


def test_one_model_is_repaired_for_every_chip(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves([[1, 5000, 20, 3]]))
    begin, size = np.array([0, 1], np.int32), np.array([1, 3], np.int32)
    y = program.op("slice_by_size", (1, 3), x=x, begin=begin, size=size)
    model = program.write(program.op("softplus", (1, 3), x=y))
    path, report = legalize(anekit, model, "all", tmp_path, "--route", "coreml")
    found = sorted(change["rule"] for change in report["changes"])
    assert found == ["slice-width-saturation", "softplus-collapse"]
    for chip in ("m1", "m5"):
        outputs = run_file(anekit, path, f"sim:{chip}", program.inputs, tmp_path, "--as-written")
        np.testing.assert_allclose(*outputs.values(), [[5000, 20, 3.0486]], rtol=1e-3)
    for chip, code in (("all", 1), ("m9", 2)):
        result = anekit("convert", model, "--legalize", chip, "-o", tmp_path / "b.mil")
        assert result.returncode == code


def test_lists_a_fault_that_only_the_samples_show(anekit, tmp_path):
    program = Program(tmp_path)
    x = program.input(halves([[40000, 1]]))
    np.save(tmp_path / "x.npy", program.inputs[x])
    model = program.write(program.op("add", (1, 2), x=x, y=x))
    flags = ("--route", "coreml", "--input", f"{x}={tmp_path / 'x.npy'}")
    [left] = legalize(anekit, model, "m4", tmp_path, *flags)[1]["remaining"]
    assert left["rule"] == "fp16-overflow"
