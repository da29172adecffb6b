"""Pictures, labels, flexible shapes and states, in packages that coremltools made. Pillow is the
judge of decoding and resizing."""

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from model_harness import SIM, run
from PIL import Image, ImageOps

RGB, BGR, GREY = ct.colorlayout.RGB, ct.colorlayout.BGR, ct.colorlayout.GRAYSCALE
NOISE = np.random.default_rng(0).integers(0, 256, (37, 52, 4), np.uint8)
PHOTO = Image.fromarray(NOISE[..., :3])
ORIENTATION = 0x112


def save(program, path, target=ct.target.iOS17, **options):
    options.setdefault("compute_precision", ct.precision.FLOAT32)
    ct.convert(program, minimum_deployment_target=target, skip_model_load=True, **options).save(
        str(path)
    )
    return path


def mirror(path, shape, layout=RGB):
    """A model that shows what its image input got."""
    traced = torch.jit.trace(
        torch.nn.ReLU().eval(), torch.zeros(1, 1 if layout == GREY else 3, 4, 4)
    )
    inputs = [ct.ImageType("image", shape, color_layout=layout)]
    return save(traced, path, inputs=inputs, outputs=[ct.ImageType("seen", color_layout=layout)])


def ranged(channels=3, least=1, most=200):
    return ct.Shape((1, channels, *(ct.RangeDim(least, most, least) for _ in range(2))))


@pytest.fixture(scope="module")
def any_size(tmp_path_factory):
    return mirror(tmp_path_factory.mktemp("mirror") / "any.mlpackage", ranged())


def seen(anekit, package, file, *flags):
    _, outputs = run(anekit, package, file.parent, "--input", file, *flags)
    return outputs["seen"][0].transpose(1, 2, 0)


def written(image, path, **options):
    image.save(path, **options)
    return path


FILES = {
    "rgb.png": (PHOTO, {}),
    "alpha.png": (Image.fromarray(NOISE), {}),
    "grey.png": (PHOTO.convert("L"), {}),
    "grey-alpha.png": (Image.fromarray(NOISE).convert("LA"), {}),
    "one-bit.png": (PHOTO.convert("1"), {}),
    "palette.png": (PHOTO.quantize(13), {"transparency": 2}),
    "plain.jpg": (PHOTO, {}),
    "full-colour.JPEG": (PHOTO, {"subsampling": 0, "quality": 95}),
    "progressive.jpg": (PHOTO, {"progressive": True}),
    "grey.jpg": (PHOTO.convert("L"), {}),
    "inks.jpg": (Image.frombytes("CMYK", PHOTO.size, NOISE.tobytes()), {}),
    "misnamed=1.png": (PHOTO, {"format": "JPEG"}),
}


@pytest.mark.parametrize("name", FILES)
def test_decoding(anekit, any_size, tmp_path, name):
    image, options = FILES[name]
    file = written(image, tmp_path / name, **options)
    with Image.open(file) as judged:
        # The JPEG standard lets decoders differ by one level.
        levels = 1 if judged.format == "JPEG" else 0
        np.testing.assert_allclose(seen(anekit, any_size, file), judged.convert("RGB"), atol=levels)


@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(anekit, any_size, tmp_path, ending, orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x10F], exif[ORIENTATION] = "a camera", orientation
    file = written(PHOTO, tmp_path / f"turned.{ending}", exif=exif)
    with Image.open(file) as judged:
        np.testing.assert_allclose(
            seen(anekit, any_size, file), ImageOps.exif_transpose(judged), atol=1
        )


@pytest.mark.parametrize("size", [(16, 24), (90, 41)])
def test_resizing(anekit, any_size, tmp_path, size):
    """Pillow rounds between its two passes, which costs a level."""
    file, shape = written(PHOTO, tmp_path / "a.png"), f"image=1x3x{size[1]}x{size[0]}"
    stretched = PHOTO.resize(size, Image.BILINEAR)
    np.testing.assert_allclose(seen(anekit, any_size, file, "--shape", shape), stretched, atol=1)
    cropped = seen(anekit, any_size, file, "--shape", shape, "--resize", "crop")
    np.testing.assert_allclose(cropped, ImageOps.fit(PHOTO, size, Image.BILINEAR), atol=1)
    said = anekit("run", any_size, "--input", file, "--shape", shape, check=True).stderr
    assert f"52 x 37 pixels, and is resized to {size[0]} x {size[1]}" in said


def test_colour_layouts_and_arrays(anekit, any_size, tmp_path):
    file, pixels = written(PHOTO, tmp_path / "a.png"), np.asarray(PHOTO)
    blue_first = mirror(tmp_path / "bgr.mlpackage", ranged(), BGR)
    np.testing.assert_array_equal(seen(anekit, blue_first, file), pixels[..., ::-1])
    with Image.open(tmp_path / "out" / "seen.png") as copy:
        np.testing.assert_array_equal(copy, pixels)
    grey = mirror(tmp_path / "grey.mlpackage", ranged(1), GREY)
    np.testing.assert_allclose(seen(anekit, grey, file)[..., 0], PHOTO.convert("L"), atol=1)

    planes = pixels.transpose(2, 0, 1)
    for array in (pixels, pixels[None], NOISE, pixels.astype(float), planes, planes[None]):
        np.save(tmp_path / "a.npy", array)
        np.testing.assert_array_equal(seen(anekit, any_size, tmp_path / "a.npy"), pixels)


def test_pixels_that_are_scaled_already_get_a_note(anekit, any_size, tmp_path):
    for divisor in (1, 255):
        np.save(tmp_path / "a.npy", np.asarray(PHOTO) / divisor)
        said = anekit("run", any_size, "--input", tmp_path / "a.npy", check=True).stderr
        assert ("takes pixels from 0 to 255" in said) == (divisor == 255)


def test_a_picture_picks_its_shape(anekit, any_size, tmp_path):
    listed = ct.EnumeratedShapes([(1, 3, 16, 16), (1, 3, 32, 48), (1, 3, 48, 32)])
    package = mirror(tmp_path / "listed.mlpackage", listed)
    assert seen(anekit, package, written(PHOTO, tmp_path / "wide.png")).shape == (32, 48, 3)
    large = written(PHOTO.resize((300, 600)), tmp_path / "large.png")
    assert seen(anekit, package, large).shape == (48, 32, 3)
    assert seen(anekit, any_size, large).shape == (200, 100, 3)

    for model, shape, accepted in [(package, (20, 20), "48"), (any_size, (201, 8), "200")]:
        np.save(tmp_path / "a.npy", np.zeros((1, 3, *shape), np.float32))
        result = anekit("run", model, "--input", tmp_path / "a.npy")
        assert result.returncode == 1 and "'image'" in result.stderr and accepted in result.stderr


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "Premature end"),
        (lambda data: data[:900] + b"\xff\xd9" + data[900:], "premature end"),
        (lambda data: data.replace(b"\x08\x00\x25\x00\x34", b"\x08\xf0\x00\xf0\x00"), "limit"),
    ],
)
def test_a_damaged_jpeg_is_refused(anekit, any_size, tmp_path, damage, words):
    file = written(PHOTO, tmp_path / "a.jpg")
    file.write_bytes(damage(file.read_bytes()))
    result = anekit("run", any_size, "--input", file)
    assert result.returncode == 1 and "a.jpg" in result.stderr and words in result.stderr


def test_check_passes_over_what_the_converter_adds(anekit, tmp_path):
    @mb.program(input_specs=[mb.TensorSpec((1, 3, 8, 8))])
    def program(image):
        return mb.softmax(x=mb.reduce_mean(x=mb.relu(x=image), axes=[2, 3]))

    package = save(
        program,
        tmp_path / "a.mlpackage",
        inputs=[ct.ImageType("image", (1, 3, 8, 8), 1 / 255, [-1, -2, -3])],
        classifier_config=ct.ClassifierConfig(["r", "g", "b"]),
        compute_precision=ct.precision.FLOAT16,
    )
    assert anekit("check", package, "--route", "coreml", check=True).stdout.startswith(
        "No findings"
    )


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_a_pipeline_labels_a_folder_of_pictures(anekit, tmp_path, device):
    flags = ("--device", device)
    labels = ["red", "green", "blue", "grün & <b>", "e", "f", "g"]
    weight = np.vstack([4 * np.eye(3), np.random.default_rng(0).normal(size=(4, 3))]).astype("f")

    @mb.program(input_specs=[mb.TensorSpec((1, 3, 8, 8))])
    def features(image):
        return mb.reduce_mean(x=image, axes=[2, 3], name="colour")

    @mb.program(input_specs=[mb.TensorSpec((1, 3))])
    def head(colour):
        return mb.softmax(x=mb.linear(x=colour, weight=weight))

    stages = [
        save(
            features,
            tmp_path / "a.mlpackage",
            inputs=[ct.ImageType("image", (1, 3, 8, 8), 1 / 255)],
        ),
        save(head, tmp_path / "b.mlpackage", classifier_config=ct.ClassifierConfig(labels)),
    ]
    package = tmp_path / "both.mlpackage"
    models = (ct.models.MLModel(str(path), skip_model_load=True) for path in stages)
    ct.utils.make_pipeline(*models).save(str(package))
    (photos := tmp_path / "photos").mkdir()
    (photos / "notes.txt").write_text("not a picture")
    colours = {"2.png": (250, 10, 90), "10.PNG": (0, 40, 200)}
    for name, colour in colours.items():
        Image.new("RGB", (30, 20), colour).save(photos / name)

    report, _ = run(anekit, package, tmp_path, "--samples", photos, "--each", *flags)
    on_cpu = [op["op"] for op in report.get("fallback", []) if op["rule"]]
    assert on_cpu == ([] if device == "cpu" else ["classify"])
    assert [sample["name"] for sample in report["samples"]] == list(colours)
    for sample, colour in zip(report["samples"], colours.values(), strict=True):
        odds = np.exp(weight @ colour / 255)
        best = np.argsort(-odds)[:5]
        assert [item["label"] for item in sample["top"]] == [labels[i] for i in best]
        scores = [item["score"] for item in sample["top"]]
        np.testing.assert_allclose(scores, odds[best] / odds.sum(), rtol=1e-2)
    shown = anekit("run", package, "--input", photos / "2.png", "--top", 2, *flags, check=True)
    heading, first, _ = shown.stdout.splitlines()[-3:]
    assert "probability" in heading and first.split()[::2] == ["1", "red"]


@pytest.mark.parametrize("flags", [("--device", "cpu"), SIM], ids=["cpu", "sim"])
def test_a_state_lasts_through_a_sequence(anekit, tmp_path, flags):
    specs = [mb.TensorSpec((4,), types.fp16), mb.StateTensorSpec((4,), types.fp16)]

    @mb.program(input_specs=specs, opset_version=ct.target.iOS18)
    def program(x, total):
        summed = mb.coreml_update_state(
            state=total, value=mb.add(x=mb.read_state(input=total), y=x)
        )
        return mb.mul(x=summed, y=np.float16(2), name="y")

    package = save(program, tmp_path / "a.mlpackage", ct.target.iOS18, compute_precision=None)
    steps = np.arange(48.0).reshape(12, 4)
    (tmp_path / "steps").mkdir()
    for number, step in enumerate(steps):
        np.save(tmp_path / "steps" / f"step{number}.npy", step)
    np.save(tmp_path / "start.npy", np.full(4, 100.0))
    start = ("--input", f"total={tmp_path}/start.npy")
    run(anekit, package, tmp_path, "--samples", tmp_path / "steps", "--each", *start, *flags)
    for number, total in enumerate(100 + steps.cumsum(0)):
        folder = tmp_path / "out" / f"step{number}_npy"
        np.testing.assert_array_equal(np.load(folder / "y.npy"), 2 * total)
        np.testing.assert_array_equal(np.load(folder / "states" / "total.npy"), total)
