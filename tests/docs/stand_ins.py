"""Small stand-ins for the files and hub models that the manual's examples name."""

import json
import shutil

import numpy as np
from pages import ROOT
from test_pictures import PIXELS, png
from test_probe_listings import NEW, OLD
from tiny_models import write_tiny_model

HUB_MODELS = {
    "HuggingFaceTB/SmolLM2-135M": ("llama", {}),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("llama", {}),
    "openai-community/gpt2": ("gpt2", {"n_positions": 512}),
}
COMMIT = "0" * 40
NOTES = "The engine multiplies in half precision, and the host adds up what is left.\n" * 8
MODEL = """program(1.3) { func main<ios18>(tensor<fp16, [8, 4]> x) {
    tensor<fp16, [1, 4]> fc_weight = const()[val = tensor<fp16, [1, 4]>([[3, 2, 2.5, 1.5]])];
    tensor<fp16, [8, 1]> y = linear(weight = fc_weight, x = x);
    fp16 loss = reduce_mean(x = y);
} -> (y, loss); }
"""
PICTURE_MODEL = """program(1.3) { func main<ios18>(tensor<fp32, [1, 3, 8, 8]> x) {
    tensor<fp32, [1, 3, 8, 8]> y = relu(x = x);
} -> (y); }
"""


def write_hub(cache):
    """A cache in huggingface_hub's layout, for use offline."""
    for name, (architecture, changes) in HUB_MODELS.items():
        repository = cache / f"models--{name.replace('/', '--')}"
        folder = write_tiny_model(repository / "snapshots" / COMMIT, architecture, **changes)
        shutil.copy(ROOT / "examples/models/byte-llama/tokenizer_config.json", folder)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(COMMIT)


def text(content):
    return lambda path, _: path.write_text(content)


def package(program):
    def write(path, anekit):
        source = path.with_name("stand-in.mil")
        source.write_text(program)
        anekit("convert", source, "-o", path, check=True)

    return write


def image_package(path, anekit):
    """MIL text cannot declare an image, so this rewrites the input's type in the description."""
    package(PICTURE_MODEL)(path, anekit)
    (file,) = path.rglob("*.mlmodel")
    # FeatureType.multiArrayType of 1x3x8x8 floats, and an 8x8 RGB imageType padded to its length.
    array = bytes.fromhex("2a0a 0a0401030808 10a08004")
    image = bytes.fromhex("220a 08888000 10888000 1814")
    assert array in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(array, image, 1))


def array(path, _):
    np.save(path, np.random.default_rng(0).random((8, 4), np.float32))


def picture(path, _):
    path.write_bytes(png(PIXELS))


def e5_file(path, _):
    shutil.copy(ROOT / "tests" / "e5" / "sample.e5", path)


def saved_bench(chip):
    def write(path, anekit):
        flags = ("--quick", "--device", f"sim:{chip}", "--json")
        path.write_text(anekit("bench", "dispatch", *flags, check=True).stdout)

    return write


def folder_of(write_file, *names):
    def write(path, anekit):
        for name in names:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(path / name, anekit)

    return write


STAND_INS = {
    "model.mil": text(MODEL),
    "model.mlpackage": package(MODEL),
    "Model.mlpackage": package(MODEL),
    "model.mlmodelc": package(MODEL),
    "streaming.mlpackage": package(MODEL),
    "resnet.mlpackage": package(PICTURE_MODEL),
    "classifier.mlpackage": image_package,
    "x.npy": array,
    "samples/": folder_of(array, "1.npy", "2.npy"),
    "chunks/": folder_of(array, "1.npy", "2.npy"),
    "cat.png": picture,
    "photos/": folder_of(picture, "cat.png", "dog.png"),
    "notes.txt": text(NOTES),
    "book.txt": text(NOTES),
    "H16G.bundle": folder_of(e5_file, "H16G.e5"),
    "kept": folder_of(e5_file, "model.bundle/H16G.bundle/H16G.e5"),
    "before.json": text(json.dumps(OLD)),
    "after.json": text(json.dumps(NEW)),
    "old.json": saved_bench("m1"),
    "new.json": saved_bench("m4"),
    "e5rt.json": saved_bench("m4"),
}
