"""Images, classifiers and optional inputs in Python, on packages that coremltools wrote."""

import json

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from PIL import Image
from python_support import anekit

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


def load(program, folder, edit=None, **options):
    options |= {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    package = ct.convert(program, minimum_deployment_target=ct.target.iOS17, **options)
    if edit:
        edit(spec := package.get_spec())
        package = ct.models.MLModel(spec, weights_dir=package.weights_dir, skip_model_load=True)
    package.save(str(folder / "m.mlpackage"))
    return anekit.load(folder / "m.mlpackage", "cpu")


@pytest.mark.parametrize("layout", ["RGB", "BGR", "G"])
def test_images_go_in_and_come_out(layout, tmp_path):
    shape = (1, len(layout), 4, 6)

    @mb.program(input_specs=[mb.TensorSpec(shape)], opset_version=ct.target.iOS17)
    def program(image):
        return mb.relu(x=image, name="same"), mb.abs(x=image, name="planes")

    def make_image_output(spec):
        spec.description.output[0].type.CopyFrom(spec.description.input[0].type)

    inputs = [ct.ImageType("image", shape, color_layout=layout)]
    model = load(program, tmp_path, make_image_output, inputs=inputs)
    image = Image.fromarray(PIXELS).convert("L" if layout == "G" else "RGB")
    result = model.predict({"image": image})
    np.testing.assert_array_equal(result["same"], image)
    first = image if layout == "G" else image.getchannel(layout[0])
    np.testing.assert_array_equal(result["planes"][0, 0], first)
    with pytest.raises(anekit.ArgumentError, match="input 'image'"):
        model.predict({"image": image.resize((5, 5))})


@pytest.mark.parametrize("labels", [["cat", "naïve", "7"], [30, -1, 7]])
def test_a_classifier_gives_labels(labels, tmp_path):
    @mb.program(input_specs=[mb.TensorSpec((1, 3))], opset_version=ct.target.iOS17)
    def program(x):
        return mb.softmax(x=x)

    model = load(program, tmp_path, classifier_config=ct.ClassifierConfig(labels))
    result = model.predict({"x": np.log([[0.2, 0.5, 0.3]])})
    assert result["classLabel"] == labels[1]
    wanted = dict(zip(labels, [0.2, 0.5, 0.3], strict=True))
    assert result["classLabel_probs"] == pytest.approx(wanted)


@pytest.mark.parametrize(("field", "value"), [(None, 2.5), ("int", -3), ("double", 0.75)])
def test_an_optional_input_may_be_left_out(field, value, tmp_path, request):
    @mb.program(
        input_specs=[mb.TensorSpec((2,)), mb.TensorSpec((2,))], opset_version=ct.target.iOS17
    )
    def program(x, bias):
        return mb.add(x=x, y=bias, name="y")

    def set_default(spec):
        setattr(spec.description.input[1].type.multiArrayType, f"{field}DefaultValue", value)

    default = np.full(2, 2.5, np.float32)
    inputs = [ct.TensorType("x", (2,)), ct.TensorType("bias", (2,), default_value=default)]
    model = load(program, tmp_path, field and set_default, inputs=inputs)
    model.module.save(tmp_path / "copy.mlmodelc")
    (listing,) = json.loads((tmp_path / "copy.mlmodelc" / "metadata.json").read_text())
    assert [port["isOptional"] for port in listing["inputSchema"]] == ["0", "1"]
    x = {"x": [1, 2]}
    for each in (model, anekit.load(tmp_path / "copy.mlmodelc", "sim:m4", samples=x)):
        assert each.predict(x)["y"].tolist() == [1 + value, 2 + value]
        assert each.predict(x | {"bias": [0, 1]})["y"].tolist() == [1, 3]
        with pytest.raises(anekit.ArgumentError, match="'x' is missing"):
            each.predict({})

    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    flags = ("--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path)
    request.getfixturevalue("anekit")("run", tmp_path / "copy.mlmodelc", *flags, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [1 + value, 2 + value]
