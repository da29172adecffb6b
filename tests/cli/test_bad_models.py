"""Damaged models get exit code 1 and a message; untidy ones give the same result as clean ones."""

import json
import os
import random
import re
import resource
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

WEIGHTS = np.arange(12, dtype=np.float16).reshape(3, 4)
TEXT = """program(1.3)
[buildInfo = dict<string, string>({{"coremlc-version", "3505.4.1"}})]
{
    func main<ios18>(tensor<fp16, [1, 4]> x) {
            tensor<fp16, [3, 4]> w = const()[val = tensor<fp16, [3, 4]>(BLOBFILE(path = \
string("@model_path/weights/weight.bin"), offset = uint64(64)))];
            tensor<fp16, [1, 3]> y = linear(weight = w, x = x)[name = string("y")];
        } -> (y);
}"""


def blob(version=2, sentinel=0xDEADBEEF, dtype=1, size=WEIGHTS.nbytes, data_offset=128):
    header = struct.pack("<II56x", 1, version)
    return header + struct.pack("<IIQQ40x", sentinel, dtype, size, data_offset) + WEIGHTS.tobytes()


def make_bundle(folder, text=TEXT, weights=None):
    (folder / "weights").mkdir(parents=True)
    (folder / "model.mil").write_bytes(text.encode())
    (folder / "weights/weight.bin").write_bytes(blob() if weights is None else weights)
    return folder


@pytest.fixture
def bundle(tmp_path):
    return make_bundle(tmp_path / "my model.mlmodelc")


def assert_refused(anekit, model, *expected, flags=(), **options):
    result = anekit("run", model, "--random-inputs", 1, *flags, timeout=30, **options)
    assert result.returncode == 1, result.stderr
    for part in expected:
        assert str(part) in result.stderr


def assert_computes(anekit, model, folder):
    np.save(folder / "x.npy", np.ones((1, 4), np.float16))
    anekit("run", model, "--input", f"x={folder}/x.npy", "--output-dir", folder / "out", check=True)
    assert np.load(folder / "out/y.npy").tolist() == [[6, 22, 38]]


@pytest.fixture
def capped(anekit):
    """Options that give the command 1 GB of address space."""
    if anekit.sanitized or sys.platform != "linux":
        return {}
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("    ", "\t"),
        "\n" + TEXT.replace("\n", " \n\n") + "\n\n",
        TEXT.replace(";\n", "; // done\n").replace("x = x", "x = /* input */ x"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "blank-lines", "comments"],
)
def test_untidy_text(anekit, tmp_path, text):
    assert_computes(anekit, make_bundle(tmp_path / "m.mlmodelc", text), tmp_path)


@pytest.mark.parametrize("ending", ["", "/", "//", " ", "/ ", "/model.mil", "/."])
def test_untidy_path(anekit, bundle, tmp_path, ending):
    assert_computes(anekit, f"{bundle}{ending}", tmp_path)


@pytest.mark.parametrize("name", ["M.MLMODELC", "no ending", "mislabelled.mlpackage"])
def test_contents_decide_the_format(anekit, tmp_path, name):
    assert_computes(anekit, make_bundle(tmp_path / name), tmp_path)


def test_hugging_face_snapshot(anekit, tmp_path):
    repository = tmp_path / "models--someone--model"
    bundle = make_bundle(repository / "snapshots/0123abc/m.mlmodelc")
    (repository / "blobs").mkdir()
    for index, file in enumerate([bundle / "model.mil", bundle / "weights/weight.bin"]):
        target = file.rename(repository / "blobs" / str(index))
        file.symlink_to(os.path.relpath(target, file.parent))
    assert_computes(anekit, bundle, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "place", "cause"),
    [
        ("[1, 3]> y", "[1, 5]> y", "6:13", "[1, 3]"),
        ("[1, 4]> x", "[1, 7]> x", "6:13", "7"),
        ("linear", "frobnicate", "6:13", "frobnicate"),
        ("x = x", "x = z", "6:61", "'z' is not defined"),
        ("(y);", "(q);", "7:15", "'q' is not defined"),
        ("uint64(64)", "uint64(4096)", "5:73", "out of range"),
        ("uint64(64)", "uint64(18446744073709551615)", "5:73", "out of range"),
        ("uint64(64)", "uint64(72)", "5:73", "no blob record at offset 72"),
        ("weight.bin", "other.bin", "5:73", "other.bin is missing"),
        ("weights/weight.bin", "../outside.bin", "5:73", "leaves the model's folder"),
        ("@model_path/weights", "/weights", "5:73", "leaves the model's folder"),
    ],
)
def test_wrong_text(anekit, tmp_path, old, new, place, cause):
    (tmp_path / "outside.bin").write_bytes(blob())
    bundle = make_bundle(tmp_path / "m.mlmodelc", TEXT.replace(old, new))
    assert_refused(anekit, bundle, f"{bundle}/model.mil:{place}:", cause)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (b"", "truncated"),
        (blob()[:100], "truncated"),
        (blob()[:-1], "truncated"),
        (blob(version=7), "version is 7"),
        (blob(sentinel=0), "no blob record"),
        (blob(dtype=2), "holds fp32, not fp16"),
        (blob(dtype=99), "unknown type"),
        (blob(size=22), "has 22 bytes"),
        (blob(data_offset=2**64 - 8), "runs past"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64, "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_weights(anekit, tmp_path, weights, cause):
    bundle = make_bundle(tmp_path / "m.mlmodelc", weights=weights)
    for flags in ([], ["--random-weights", 1]):
        assert_refused(anekit, bundle, "model.mil:5:73:", "weights/weight.bin", cause, flags=flags)


def test_link_out_of_the_folder(anekit, bundle, tmp_path):
    outside = (bundle / "weights").rename(tmp_path / "my model.mlmodelc-other")
    (bundle / "weights").symlink_to(outside)
    assert_refused(anekit, bundle, "model.mil:5:73:", "leaves the model's folder")


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
@pytest.mark.parametrize("name", ["model.mil", "weights/weight.bin"])
def test_not_a_regular_file(anekit, bundle, name, make):
    (bundle / name).unlink()
    make(bundle / name)
    assert_refused(anekit, bundle, bundle / name)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("model.espresso.net", "old neural network"),
        ("model0/model.mil", "pipeline"),
        ("notes.txt", "model.mil"),
    ],
)
def test_other_bundles(anekit, tmp_path, file, cause):
    bundle = tmp_path / "m.mlmodelc"
    (bundle / file).parent.mkdir(parents=True)
    (bundle / file).write_text("{}")
    assert_refused(anekit, bundle, bundle, cause)


def test_absent_model(anekit, tmp_path):
    assert_refused(anekit, tmp_path / "absent.mil", tmp_path / "absent.mil")


def test_truncations(anekit, bundle):
    for length in range(0, len(TEXT), 7):
        (bundle / "model.mil").write_text(TEXT[:length])
        result = anekit("inspect", bundle)
        assert result.returncode == 1
        assert re.search(r"model\.mil:\d+:\d+: ", result.stderr)


@pytest.mark.parametrize("name", ["model.mil", "weights/weight.bin"])
def test_mutations(anekit, bundle, capped, name):
    generator = random.Random(1)
    clean = (bundle / name).read_bytes()
    codes = set()
    for _ in range(100):
        damaged = bytearray(clean)
        damaged[generator.randrange(len(clean))] = generator.choice(b'0199?-,()[]<>{}"\0\xff')
        (bundle / name).write_bytes(damaged)
        result = anekit("run", bundle, "--random-inputs", 1, timeout=30, **capped)
        codes.add(result.returncode)
        assert result.returncode == 0 or "model.mil" in result.stderr
    assert codes == {0, 1}


def program(inputs="fp32 x", ops="", attributes=""):
    return f"program(1.3) {attributes} {{ func main<ios18>({inputs}) {{ {ops} }} -> (x); }}"


DEEP = 200_000
HUGE = "tensor<fp32, [100000, 100000]>"
BEYOND_LIMITS = {
    "blocks": program("bool x", "bool y = cond(pred = x) () { " * DEEP),
    "types": program(attributes="[a = " + "tuple<" * DEEP),
    "rows": program(ops="fp32 y = const()[val = fp32(" + "[" * DEEP),
    "rank": program(f"tensor<fp32, [{', '.join('1' * 17)}]> x"),
    "bytes": program("tensor<fp32, [1000000, 1000000]> x"),
    "overflow": program("tensor<fp32, [4294967296, 4294967296, 0]> x"),
}


@pytest.mark.parametrize("name", BEYOND_LIMITS)
def test_limits(anekit, tmp_path, capped, name):
    (tmp_path / "m.mil").write_text(BEYOND_LIMITS[name])
    assert_refused(anekit, tmp_path / "m.mil", "m.mil:1:", "limit", **capped)


def test_a_declared_shape_allocates_nothing(anekit, tmp_path, capped):
    (tmp_path / "m.mil").write_text(program(ops=f"{HUGE} y = const()[val = {HUGE}([[0]])];"))
    assert_refused(anekit, tmp_path / "m.mil", "m.mil:1:", "has the shape [1, 1]", **capped)


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize("part", ["weight", "input", "result"])
def test_more_memory_than_there_is(anekit, tmp_path, capped, part, device):
    if not capped:
        pytest.skip("the address space cannot be capped here")
    weight = f'{HUGE}(BLOBFILE(path = string("w.bin"), offset = uint64(64)))'
    text = {
        "weight": program("", f"{HUGE} x = const()[val = {weight}];"),
        "input": program(f"{HUGE} a", f"{HUGE} x = relu(x = a);"),
        "result": program(
            "tensor<fp32, [100000, 1]> a, tensor<fp32, [100000]> b",
            f"{HUGE} x = add(x = a, y = b);",
        ),
    }[part]
    (tmp_path / "m.mil").write_text(text)
    flags = ["--random-weights", 1, "--device", device]
    assert_refused(anekit, tmp_path / "m.mil", "memory", "m.mil", flags=flags, **capped)


def test_convert_leaves_other_weights_alone(anekit, bundle, tmp_path):
    other = make_bundle(tmp_path / "other", weights=blob()[:128] + bytes(24))
    before = (other / "weights/weight.bin").read_bytes()
    result = anekit("convert", bundle, "-o", other / "new.mil", check=True)
    assert "weights/weight-2.bin" in result.stderr
    assert (other / "weights/weight.bin").read_bytes() == before
    assert_computes(anekit, other / "new.mil", tmp_path)


def test_convert_beside_the_source_shares_its_weights(anekit, bundle):
    anekit("convert", bundle, "-o", bundle / "copy.mil", check=True)
    assert (bundle / "copy.mil").read_text() == TEXT
    assert os.listdir(bundle / "weights") == ["weight.bin"]


def test_convert_creates_only_weight_files(anekit, tmp_path):
    bundle = make_bundle(tmp_path / "m.mlmodelc", TEXT.replace("weights/weight.bin", ".profile"))
    (bundle / ".profile").write_bytes(blob())
    anekit("convert", bundle, "-o", tmp_path / "out.mil", check=True)
    assert not (tmp_path / ".profile").exists()
    assert_computes(anekit, tmp_path / "out.mil", tmp_path)


def test_failed_convert_leaves_nothing(anekit, bundle, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/weights").write_text("in the way")
    result = anekit("convert", bundle, "-o", tmp_path / "out/new.mil")
    assert result.returncode == 1
    assert "weights" in result.stderr
    assert os.listdir(tmp_path / "out") == ["weights"]


def test_many_threads_fit_under_a_memory_cap(anekit, capped):
    model = Path(__file__).parents[2] / "examples/models/edges.mil"
    anekit("run", model, "--random-inputs", 1, "--threads", 256, check=True, **capped)


def test_a_write_that_fails_midway_leaves_nothing(anekit, bundle, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    result = anekit("convert", bundle, "-o", tmp_path / "new.mlmodelc", preexec_fn=limit)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert list(tmp_path.iterdir()) == [bundle]


def test_a_zipped_bundle_is_named_as_such(anekit, bundle, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "model"), "zip", bundle)
    assert_refused(anekit, archive, archive, "zip archive")


def test_a_binary_file_is_not_quoted(anekit, tmp_path):
    np.save(tmp_path / "x.npy", WEIGHTS)
    assert "NUMPY" not in anekit("run", tmp_path / "x.npy").stderr


def test_millions_of_empty_ports_are_refused_at_once(anekit, tmp_path, capped):
    # A version, an empty program, then a description of 2**23 bytes.
    start = b"\x08\x09" + b"\xb2\x1f\x00" + b"\x12\x80\x80\x80\x04"
    (tmp_path / "m.mlmodel").write_bytes(start + b"\x0a\x00" * 2**22)
    assert_refused(anekit, tmp_path / "m.mlmodel", "m.mlmodel", "more items", **capped)


@pytest.mark.parametrize("flags", [["--bogus"], ["--route", "nowhere"]])
def test_wrong_usage_is_json_too(anekit, bundle, flags):
    result = anekit("run", bundle, *flags, "--random-inputs", 1, "--json")
    assert (result.returncode, json.loads(result.stdout)["error"]["code"]) == (2, "usage")


def test_a_huge_dilation_needs_no_huge_padding(anekit, tmp_path, capped):
    image = "tensor<fp32, [1, 4, 2, 2]>"
    settings = 'dilations = tensor<int32, [2]>([100000, 100000]), pad_type = string("same")'
    body = f"{image} x = conv(x = a, weight = w, {settings});"
    (tmp_path / "m.mil").write_text(program(f"{image} a, tensor<fp32, [4, 4, 3, 3]> w", body))
    np.save(tmp_path / "a.npy", np.ones((1, 4, 2, 2)))
    np.save(tmp_path / "w.npy", np.ones((4, 4, 3, 3)))
    flags = ["--input", "a=a.npy", "--input", "w=w.npy", "--device", "cpu", "--output-dir", "."]
    anekit("run", "m.mil", *flags, check=True, cwd=tmp_path, **capped)
    assert (np.load(tmp_path / "x.npy") == 4).all()  # only the middle taps meet the image


def test_a_product_over_nothing_is_zero(engine, tmp_path):
    inputs = "tensor<fp16, [1, 0]> a, tensor<fp16, [0, 2]> b"
    body = "tensor<fp16, [1, 2]> x = matmul(x = a, y = b);"
    (tmp_path / "m.mil").write_text(program(inputs, body))
    engine("run", tmp_path / "m.mil", "--random-inputs", 1, "--output-dir", tmp_path, check=True)
    assert np.load(tmp_path / "x.npy").tolist() == [[0, 0]]
