"""Packages that coremltools writes must run, and it must read ours as it reads its own."""

import json
import re
import shutil

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.frontend.milproto.load import load as load_program
from coremltools.converters.mil.mil import get_new_symbol, types
from coremltools.optimize import coreml as compress

TARGETS = [ct.target.iOS15, ct.target.iOS16, ct.target.iOS17, ct.target.iOS18, ct.target.iOS26]
CORPUS_PACKAGES = [
    "basic_pitch",
    "dtln_aec_128_part1",
    "silero_vad_decoder",
    "silero_vad_log_int8",
    "silero_vad_palette6",
    "silero_vad_stft",
]
RANDOM = np.random.default_rng(7)
WEIGHT = RANDOM.normal(0, 0.2, (32, 64)).astype(np.float32)
BIAS = RANDOM.normal(0, 0.2, 32).astype(np.float32)
X = RANDOM.normal(0, 1, (3, 64)).astype(np.float32)


def convert(program, target=ct.target.iOS17, **options):
    options.setdefault("compute_precision", ct.precision.FLOAT32)
    return ct.convert(program, minimum_deployment_target=target, skip_model_load=True, **options)


def dense_layer(target=ct.target.iOS17, rows=3, weight=WEIGHT, **options):
    @mb.program(input_specs=[mb.TensorSpec((rows, 64))], opset_version=target)
    def program(x):
        return mb.relu(x=mb.linear(x=x, weight=weight, bias=BIAS), name="y")

    return convert(program, target, **options)


def dense_values(x, weight=WEIGHT):
    return np.maximum(x @ weight.T + BIAS, 0)


def open_package(path):
    return ct.models.MLModel(str(path), skip_model_load=True)


def plain(var):
    """Where two blocks use one name, anekit numbers the later one."""
    return re.sub(r"__\d+$", "", var.name)


def describe_block(block):
    """The ops with their wiring, types and constants' bytes, as coremltools understands them."""

    def operand(var):
        if isinstance(var, list | tuple):
            return [operand(item) for item in var]
        if var.op is not None and var.op.op_type == "const":
            value = np.asarray(getattr(var.val, "ls", var.val))
            return str(var.sym_type), value.shape, value.tobytes()
        return plain(var)

    def result(var):
        return plain(var), re.sub(r"\bis\d+", "?", var.type_str() + var.shape_str())

    ops = [
        (
            op.op_type,
            {name: operand(var) for name, var in op.inputs.items()},
            [result(var) for var in op.outputs],
            [describe_block(inner) for inner in op.blocks],
        )
        for op in block.operations
        if op.op_type != "const"
    ]
    return ops, [plain(var) for var in block.outputs]


def describe_program(path):
    model = open_package(path)
    spec = model.get_spec()
    program = load_program(spec, spec.specificationVersion, model.weights_dir)
    return {name: describe_block(function) for name, function in program.functions.items()}


def declarations(path):
    def typed(values):
        return [(plain(value), value.type) for value in values]

    def of_block(block):
        ops = [(op.type, typed(op.outputs), [*map(of_block, op.blocks)]) for op in block.operations]
        return typed(block.inputs), ops

    return {
        name: (f.opset, list(f.inputs), of_block(f.block_specializations[f.opset]))
        for name, f in open_package(path).get_spec().mlProgram.functions.items()
    }


class Workshop:
    def __init__(self, anekit, folder):
        self.anekit, self.folder = anekit, folder

    def save(self, model, name="model"):
        path = self.folder / f"{name}.mlpackage"
        model.save(str(path))
        return path

    def inspect(self, path):
        return json.loads(self.anekit("inspect", path, "--json", check=True).stdout)["functions"][0]

    def convert(self, path, name):
        self.anekit("convert", path, "-o", self.folder / name, check=True)
        return self.folder / name

    def run(self, path, inputs, *flags):
        for number, (name, value) in enumerate(inputs.items()):
            np.save(self.folder / f"{number}.npy", value)
            flags += ("--input", f"{name}={self.folder}/{number}.npy")
        outputs = self.folder / "outputs"
        shutil.rmtree(outputs, ignore_errors=True)
        self.anekit("run", path, "--device", "ref", "--output-dir", outputs, *flags, check=True)
        return {file.stem: np.load(file) for file in outputs.glob("*.npy")}

    def check_copy(self, path):
        copy = self.convert(path, "copy.mlpackage")
        theirs, ours = open_package(path).get_spec(), open_package(copy).get_spec()
        assert ours.specificationVersion == theirs.specificationVersion
        assert ours.description == theirs.description
        assert declarations(copy) == declarations(path)
        assert describe_program(copy) == describe_program(path)
        return copy


@pytest.fixture
def shop(anekit, tmp_path):
    return Workshop(anekit, tmp_path)


@pytest.mark.parametrize("name", CORPUS_PACKAGES)
def test_real_packages_survive_a_copy(shop, corpus, name):
    shop.check_copy(corpus / "mlpackage" / f"{name}.mlpackage")


@pytest.mark.parametrize("name", ["silero_vad_log_int8", "silero_vad_palette6"])
def test_a_compiled_model_becomes_its_package_again(shop, corpus, name):
    ours = shop.convert(corpus / "mlmodelc" / f"{name}.mlmodelc", "ours.mlpackage")
    theirs = corpus / "mlpackage" / f"{name}.mlpackage"
    assert describe_program(ours) == describe_program(theirs)
    descriptions = [open_package(path).get_spec().description for path in (ours, theirs)]
    for description in descriptions:
        # The two forms were published from separate conversions, with other dates and credits.
        del description.metadata.userDefined["com.github.apple.coremltools.conversion_date"]
        description.metadata.author = description.metadata.author.rpartition(" + ")[2]
    assert descriptions[0] == descriptions[1]


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("precision", [ct.precision.FLOAT32, ct.precision.FLOAT16])
def test_each_deployment_target(shop, target, precision):
    model = dense_layer(target, compute_precision=precision)
    model.author, model.short_description = "Zoë", 'a "layer"\nof two lines'
    model.user_defined_metadata["kéy"] = "value"
    model.input_description["x"] = "features"
    copy = shop.check_copy(shop.save(model))
    # fp16 has 11 bits, and the outputs reach about 4.
    tolerance = 1e-5 if precision == ct.precision.FLOAT32 else 1e-2
    np.testing.assert_allclose(shop.run(copy, {"x": X})["y"], dense_values(X), atol=tolerance)


def palettize(bits, **options):
    config = compress.OpPalettizerConfig("uniform", nbits=bits, weight_threshold=100, **options)
    return compress.palettize_weights, config


def quantize(dtype, **options):
    config = compress.OpLinearQuantizerConfig(dtype=dtype, weight_threshold=100, **options)
    return compress.linear_quantize_weights, config


PRUNE = compress.prune_weights, compress.OpMagnitudePrunerConfig(0.6, weight_threshold=100)
COMPRESSIONS = {
    "palette4-ios16": (ct.target.iOS16, palettize(4)),
    "int8-ios16": (ct.target.iOS16, quantize("int8")),
    "sparse-ios16": (ct.target.iOS16, PRUNE),
    "palette3-ios18": (ct.target.iOS18, palettize(3, granularity="per_grouped_channel")),
    "int4-ios18": (ct.target.iOS18, quantize("int4", granularity="per_block", block_size=16)),
    "sparse-ios18": (ct.target.iOS18, PRUNE),
}


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_compressed_weights(shop, name):
    target, (apply, config) = COMPRESSIONS[name]
    model = apply(dense_layer(target), compress.OptimizationConfig(global_config=config))
    copy = shop.check_copy(shop.save(model))
    assert any(op[0].startswith("constexpr_") for op in describe_program(copy)["main"][0])
    dense = compress.get_weights_metadata(compress.decompress_weights(model), 100)
    (weight,) = (entry.val for entry in dense.values())
    np.testing.assert_allclose(shop.run(copy, {"x": X})["y"], dense_values(X, weight), atol=1e-5)


@pytest.mark.parametrize(
    "shape",
    [
        ct.Shape((ct.RangeDim(1, 9, default=2), 64)),
        ct.EnumeratedShapes([(2, 64), (3, 64), (8, 64)], default=(2, 64)),
    ],
    ids=["range", "enumerated"],
)
def test_flexible_shapes(shop, shape):
    path = shop.save(dense_layer(rows=get_new_symbol(), inputs=[ct.TensorType("x", shape)]))
    shop.check_copy(path)
    np.testing.assert_allclose(shop.run(path, {"x": X})["y"], dense_values(X), atol=1e-5)
    assert shop.run(path, {}, "--random-inputs", 1)["y"].shape == (2, 32)

    # Text has no description, so this one is made from the program alone.
    ours = open_package(shop.convert(shop.convert(path, "text.mil"), "text.mlpackage")).get_spec()
    theirs = open_package(path).get_spec()
    assert ours.description.input == theirs.description.input
    assert ours.description.output == theirs.description.output


def test_states(shop):
    specs = [mb.TensorSpec((4,), types.fp16), mb.StateTensorSpec((4,), types.fp16)]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x, total):
        updated = mb.coreml_update_state(
            state=total, value=mb.add(x=mb.read_state(input=total), y=x)
        )
        return mb.mul(x=updated, y=np.float16(2), name="y")

    path = shop.save(convert(program, ct.target.iOS18, compute_precision=ct.precision.FLOAT16))
    copy = shop.check_copy(path)
    assert shop.run(copy, {"x": np.arange(4, dtype=np.float16)})["y"].tolist() == [0, 2, 4, 6]
    ours = open_package(shop.convert(shop.convert(path, "text.mil"), "text.mlpackage")).get_spec()
    assert ours.description.state == open_package(path).get_spec().description.state


def test_several_functions(shop):
    parts = ct.utils.MultiFunctionDescriptor()
    for name, weight in (("plus", WEIGHT), ("minus", -WEIGHT), ("main", WEIGHT)):
        parts.add_function(
            str(shop.save(dense_layer(ct.target.iOS18, weight=weight), name)), "main", name
        )
    parts.default_function_name = "minus"
    path = shop.folder / "all.mlpackage"
    ct.utils.save_multifunction(parts, str(path))
    copy = shop.check_copy(path)
    np.testing.assert_allclose(shop.run(copy, {"x": X})["y"], dense_values(X, -WEIGHT), atol=1e-5)
    compiled = shop.run(shop.convert(path, "all.mlmodelc"), {"x": X})
    np.testing.assert_allclose(compiled["y"], dense_values(X, -WEIGHT), atol=1e-5)
    chosen = shop.run(copy, {"x": X}, "--function", "plus")
    np.testing.assert_allclose(chosen["y"], dense_values(X), atol=1e-5)
    weights = copy / "Data/com.apple.CoreML/weights/weight.bin"
    assert weights.stat().st_size < 2.5 * WEIGHT.nbytes, "a shared weight is stored once"


def test_nested_blocks(shop):
    @mb.program(input_specs=[mb.TensorSpec((1,))], opset_version=ct.target.iOS17)
    def program(x):
        big = mb.while_loop(
            _cond=lambda v: mb.less(x=v, y=100.0),
            _body=lambda v: mb.mul(x=v, y=3.0),
            loop_vars=(x,),
        )
        return mb.add(x=big, y=x, name="y")

    copy = shop.check_copy(shop.save(convert(program)))
    assert shop.run(copy, {"x": np.float32([2])})["y"].tolist() == [164]


def test_an_image_input_is_its_tensor(shop):
    @mb.program(input_specs=[mb.TensorSpec((1, 3, get_new_symbol(), get_new_symbol()))])
    def program(picture):
        return mb.relu(x=picture, name="y")

    shape = ct.Shape((1, 3, ct.RangeDim(2, 8, default=4), ct.RangeDim(2, 9, default=6)))
    image = ct.ImageType("picture", shape, scale=0.5, color_layout=ct.colorlayout.BGR)
    copy = shop.check_copy(shop.save(convert(program, inputs=[image])))
    assert shop.run(copy, {}, "--random-inputs", 1)["y"].shape == (1, 3, 4, 6)
    assert shop.inspect(copy)["inputs"][0]["image"] == "BGR"
    pixels = np.arange(30, dtype=np.uint8).reshape(1, 3, 2, 5)
    np.testing.assert_array_equal(shop.run(copy, {"picture": pixels})["y"], pixels / 2)


@pytest.mark.parametrize("labels", [[f"kind «{i}»" for i in range(32)], list(range(100, 132))])
def test_classifiers(shop, labels):
    path = shop.save(dense_layer(rows=1, classifier_config=ct.ClassifierConfig(labels)))
    copy = shop.check_copy(path)
    assert shop.inspect(path)["label_count"] == len(labels)
    through_text = shop.convert(shop.convert(path, "text.mil"), "text.mlpackage")
    ours, theirs = (open_package(p).get_spec().description for p in (through_text, path))
    assert ours.output == theirs.output
    assert ours.predictedFeatureName == theirs.predictedFeatureName
    assert ours.predictedProbabilitiesName == theirs.predictedProbabilitiesName
    outputs, expected = shop.run(copy, {"x": X[:1]}), dense_values(X[0])
    np.testing.assert_allclose(outputs["classLabel_probs"], expected, atol=1e-5)
    assert outputs["classLabel"].item() == labels[expected.argmax()]


def test_pipelines(shop):
    @mb.program(input_specs=[mb.TensorSpec((3, 32)), mb.TensorSpec((3, 1))])
    def second(y, gain):
        return mb.mul(x=mb.linear(x=y, weight=WEIGHT.T), y=gain, name="z")

    stages = [dense_layer(), convert(second)]
    path = shop.save(ct.utils.make_pipeline(*stages))
    bundle = shop.folder / "pipeline.mlmodelc"
    bundle.mkdir()
    for number, stage in enumerate(stages):
        shop.convert(shop.save(stage, f"stage{number}"), "stage.mlmodelc").rename(
            bundle / f"model{number}"
        )
    joined = shop.convert(path, "joined.mlpackage")
    assert [op[0] for op in describe_program(joined)["main"][0]] == [
        "linear",
        "relu",
        "linear",
        "mul",
    ]
    inputs = {"x": X, "gain": np.float32([[1], [2], [3]])}
    for model in (path, bundle, joined):
        outputs = shop.run(model, inputs)
        assert list(outputs) == ["z"]
        np.testing.assert_allclose(
            outputs["z"], dense_values(X) @ WEIGHT * inputs["gain"], atol=1e-4
        )


def test_names_that_are_not_identifiers(shop):
    shape = ct.Shape((ct.RangeDim(1, 9, default=2), 64))
    path = shop.save(dense_layer(rows=get_new_symbol(), inputs=[ct.TensorType("x", shape)]))
    file = path / "Data/com.apple.CoreML/model.mlmodel"
    spec = ct.utils.load_spec(str(file))
    main = spec.mlProgram.functions["main"]
    block = main.block_specializations[main.opset]
    spec.description.input[0].name = main.inputs[0].name = "input.1"
    block.operations[-2].inputs["x"].arguments[0].name = "input.1"
    spec.description.output[0].name = block.outputs[0] = block.operations[-1].outputs[0].name = "42"
    file.write_bytes(spec.SerializeToString())

    copy = shop.check_copy(path)
    np.testing.assert_allclose(shop.run(copy, {"input.1": X})["42"], dense_values(X), atol=1e-5)
    text = shop.convert(path, "text.mil")
    (function,) = json.loads(shop.anekit("inspect", text, "--json", check=True).stdout)["functions"]
    assert function["inputs"][0]["name"].startswith("input_1")
    (output,) = shop.run(text, {}, "--random-inputs", 1).values()
    assert output.shape == (2, 32)


def test_a_neural_network_is_named_as_such(shop):
    @mb.program(input_specs=[mb.TensorSpec((3, 64))])
    def program(x):
        return mb.relu(x=x)

    path = shop.folder / "old.mlmodel"
    ct.convert(program, convert_to="neuralnetwork", skip_model_load=True).save(str(path))
    result = shop.anekit("inspect", path)
    assert result.returncode == 1
    assert "old.mlmodel" in result.stderr and "neural-network" in result.stderr
