"""Models that coremltools converted: repaired for Core ML, and legalized for the direct route."""

import json

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.optimize import coreml as compress
from test_packages import TARGETS, convert, dense_layer, describe_program, open_package
from torch import nn

FP16 = ct.precision.FLOAT16


def run(anekit, model, device, x, folder, *flags):
    np.save(folder / "x.npy", x)
    inputs = ("--input", f"x={folder / 'x.npy'}", "--output-dir", folder / "out")
    anekit("run", model, "--device", device, *inputs, *flags, check=True)
    return {path.stem: np.load(path) for path in (folder / "out").glob("*.npy")}


def legalize(anekit, model, chip, *flags):
    path = model.with_name("legal.mlpackage")
    arguments = (model, "--legalize", chip, "-o", path, "--force", "--json", *flags)
    return path, json.loads(anekit("convert", *arguments, check=True).stdout)


def faulty_model(target):
    rows = ct.RangeDim(1, 64, default=4)

    @mb.program([mb.TensorSpec((rows.symbol, 8), types.fp32)], opset_version=target)
    def program(x):
        masked = mb.select(cond=mb.greater(x=x, y=-25.0), a=x, b=np.float32(-np.inf))
        large = mb.mul(x=x, y=40.0)
        tail = mb.slice_by_index(x=large, begin=[0, 3], end=[0, 0], end_mask=[True, True])
        return (
            mb.softplus(x=x, name="soft"),
            mb.log(x=mb.softmax(x=x), name="logs"),
            mb.reduce_log_sum_exp(x=x, axes=[1], name="total"),
            mb.softmax(x=masked, name="weights"),
            mb.mul(x=mb.floor(x=x), y=0.5, name="halves"),
            mb.round(x=large, name="rounded"),
            mb.layer_norm(x=large, axes=[1], name="normed"),
            mb.linear(x=x, weight=np.full((2, 8), 1e-4, np.float32), name="small"),
            mb.tanh(x=tail, name="tail"),
        )

    model = convert(program, target, compute_precision=FP16, inputs=[ct.TensorType("x", (rows, 8))])
    model.author, model.user_defined_metadata["purpose"] = "anekit's tests", "faults"
    model.input_description["x"] = "logits"
    return model


@pytest.mark.parametrize("target", TARGETS[:4], ids=lambda target: target.name)
def test_a_repair_keeps_the_interface(anekit, tmp_path, target):
    source = tmp_path / "model.mlpackage"
    faulty_model(target).save(str(source))
    x = (np.random.default_rng(4).integers(-120, 120, (7, 8)) / 4).astype(np.float32)
    np.save(tmp_path / "sample.npy", x)
    sample = ("--input", f"x={tmp_path / 'sample.npy'}")
    path, report = legalize(anekit, source, "m5", "--route", "coreml", *sample)
    assert {change["rule"] for change in report["changes"]} == {
        *("softplus-collapse", "log-of-softmax", "logsumexp-overflow", "mask-infinite"),
        *("round-scale-dropped", "round-large", "square-overflow", "mac-underflow"),
    }
    before, after = (open_package(package).get_spec() for package in (source, path))
    assert after.description == before.description
    assert after.specificationVersion == before.specificationVersion
    assert after.mlProgram.functions["main"].opset == before.mlProgram.functions["main"].opset
    assert describe_program(path)["main"][1] == describe_program(source)["main"][1]

    flags = ("--as-written", "--route", "coreml", "--fallback", "cpu")
    found, exact = run(anekit, path, "sim:m5", x, tmp_path, *flags), torch.tensor(x)
    expected = {
        "soft": nn.functional.softplus(exact),
        "logs": exact.log_softmax(1),
        "total": exact.logsumexp(1),
        "weights": exact.masked_fill(exact <= -25, -torch.inf).softmax(1),
        "halves": exact.floor() / 2,
        "rounded": exact * 40,
        "normed": nn.functional.layer_norm(exact, (8,)),
        "small": exact.sum(1, keepdim=True).expand(7, 2) * 1e-4,
    }
    for name, values in expected.items():
        limit = 2e-3 * values.abs().max().item()
        np.testing.assert_allclose(found[name], values, rtol=0, atol=limit, err_msg=name)


def test_every_function_is_repaired(anekit, tmp_path):
    functions = ct.utils.MultiFunctionDescriptor()
    for name, model in {"a": dense_layer, "b": faulty_model}.items():
        model(ct.target.iOS18).save(str(tmp_path / f"{name}.mlpackage"))
        functions.add_function(str(tmp_path / f"{name}.mlpackage"), "main", name)
    functions.default_function_name = "a"
    ct.utils.save_multifunction(functions, str(source := tmp_path / "both.mlpackage"))
    path, report = legalize(anekit, source, "m5", "--route", "coreml")
    assert {change["function"] for change in report["changes"]} == {"b"}
    assert open_package(path).get_spec().description == open_package(source).get_spec().description
    assert describe_program(path)["a"] == describe_program(source)["a"]


@pytest.mark.parametrize("kind", ["palette", "int8", "int4"])
def test_a_split_weight_stays_compressed(anekit, tmp_path, kind):
    weight = np.random.default_rng(5).normal(0, 0.2, (20000, 32)).astype(np.float32)

    @mb.program([mb.TensorSpec((2, 32))], opset_version=ct.target.iOS18)
    def program(x):
        return mb.linear(x=x, weight=weight, name="y")

    model = convert(program, ct.target.iOS18)
    if kind == "palette":
        config = compress.OpPalettizerConfig(mode="uniform", nbits=4)
        model = compress.palettize_weights(model, compress.OptimizationConfig(config))
    else:
        config = compress.OpLinearQuantizerConfig(
            dtype=kind, granularity="per_block", block_size=16
        )
        model = compress.linear_quantize_weights(model, compress.OptimizationConfig(config))
    model.save(str(source := tmp_path / "model.mlpackage"))
    path, _ = legalize(anekit, source, "m1")
    kinds = [op[0] for op in describe_program(path)["main"][0]]
    assert sum(kind.startswith("constexpr_") for kind in kinds) == kinds.count("linear") == 2
    x = np.random.default_rng(6).normal(0, 1, (2, 32)).astype(np.float32)
    expected = run(anekit, source, "ref", x, tmp_path)["y"]
    np.testing.assert_allclose(run(anekit, source, "sim:m1", x, tmp_path)["y"], expected, atol=0.01)


class WindowAttention(nn.Module):
    """A vision transformer's patches, shifted windows of rank 6, and a wide flattened head."""

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 272, 16, 16)
        self.block = nn.TransformerEncoderLayer(272, 4, 64, batch_first=True, activation="gelu")
        self.head = nn.Linear(272 * 64, 5)

    def forward(self, x):
        x = self.patches(x).permute(0, 2, 3, 1).roll((1, 1), (1, 2))
        x = x.reshape(1, 2, 4, 2, 4, 272).permute(0, 1, 3, 2, 4, 5).reshape(4, 16, 272)
        return self.head(self.block(x).reshape(1, -1)).log_softmax(1)


class Vocoder(nn.Module):
    """Long audio, reflection, wide kernels, a recurrent layer and a snake activation."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv1d(1, 8, 1000, 500)
        self.context = nn.LSTM(8, 4, batch_first=True, bidirectional=True)
        self.mix = nn.Conv1d(8, 8, 31, padding=15, groups=8)
        self.up = nn.ConvTranspose1d(8, 1, 1000, 500, padding=250)

    def forward(self, x):
        x = self.down(nn.functional.pad(x, (250, 250), "reflect"))
        x = self.mix(self.context(x.transpose(1, 2))[0].transpose(1, 2)) * 8
        return self.up(x + x.sin() ** 2).tanh()


@pytest.mark.parametrize("precision", [FP16, ct.precision.FLOAT32])
@pytest.mark.parametrize(
    ("network", "shape"), [(WindowAttention, (1, 3, 128, 128)), (Vocoder, (1, 1, 20000))]
)
def test_torch_models_run_whole_on_each_chip(anekit, tmp_path, network, shape, precision):
    torch.manual_seed(0)
    model, x = network().eval(), torch.randn(shape)
    ports = {"inputs": [ct.TensorType("x", shape)], "outputs": [ct.TensorType("y")]}
    traced = torch.jit.trace(model, x, check_trace=False)
    package = convert(traced, ct.target.iOS18, compute_precision=precision, **ports)
    package.save(str(source := tmp_path / "model.mlpackage"))
    expected = model(x).detach().numpy()
    for chip in ("m1", "m4", "m5"):
        found = run(anekit, source, f"sim:{chip}", x.numpy(), tmp_path)["y"]
        assert np.linalg.norm(found - expected) < 0.005 * np.linalg.norm(expected), chip
