"""What `inspect` counts in a MIL model."""

import json
import re

import pytest

BLOB = 'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64({}))'
LAYERS = f"""program(1.3) {{
    func main<ios18>(tensor<fp32, [?, 40]> x) {{
        tensor<fp16, [?, 40]> h = cast(x = x, dtype = string("fp16"));
        tensor<fp16, [40, 40]> w = const()[val = tensor<fp16, [40, 40]>({BLOB.format(64)})];
        tensor<fp16, [40, 40]> tied = const()[val = tensor<fp16, [40, 40]>({BLOB.format(64)})];
        tensor<fp16, [10, 40]> v = constexpr_blockwise_shift_scale(
            data = tensor<int4, [10, 40]>({BLOB.format(4096)}),
            scale = tensor<fp16, [10, 1]>({BLOB.format(8192)}));
        tensor<fp16, [?, 40]> a = linear(x = h, weight = w);
        tensor<fp16, [?, 40]> b = linear(x = a, weight = tied);
        tensor<fp16, [?, 10]> y = linear(x = b, weight = v);
    }} -> (y);
}}"""


def functions_of(anekit, path, *flags):
    return json.loads(anekit("inspect", path, "--json", *flags, check=True).stdout)["functions"]


@pytest.fixture
def layers(tmp_path):
    (tmp_path / "layers.mil").write_text(LAYERS)
    return tmp_path / "layers.mil"


def test_counts_need_no_weight_file(anekit, layers):
    (main,) = functions_of(anekit, layers, "--shape", "x=3x40")
    flops = 2 * 3 * 40 * (40 + 40 + 10)
    assert main["ops"][:2] == [
        {"op": "linear", "count": 3, "flops": flops},
        {"op": "const", "count": 2, "flops": 0},
    ]
    assert (main["flops"], main["flops_approximate"]) == (flops, False)
    assert main["weights"] == [
        {"dtype": "fp16", "tensors": 2, "elements": 1610, "bytes": 3220},
        {"dtype": "int4", "tensors": 1, "elements": 400, "bytes": 200},
    ]
    assert main["weight_bytes"] == 3420
    assert main["outputs"][0]["layout"]["strides"] == [192, 192, 192, 64, 2]
    text = anekit("inspect", layers, "--shape", "x=3x40", check=True).stdout
    assert re.search(r"x +fp16 +1 +1 +1 +3 +40 +384, 384, 384, 128, 2 +1 +384", text)
    assert "21.6 kFLOP per run" in text and "3.42 kB" in text


def test_an_open_shape_leaves_only_flops_and_layouts_unknown(anekit, layers):
    (main,) = functions_of(anekit, layers)
    assert main["flops"] is None and "'x'" in main["shape_problem"]
    assert main["inputs"][0]["layout"] is None and main["weight_bytes"] == 3420
    assert "unknown without --shape" in anekit("inspect", layers, check=True).stdout
    result = anekit("inspect", layers, "--shape", "x=3x41")
    assert result.returncode == 1 and "[3, 41]" in result.stderr


@pytest.mark.parametrize(
    ("dtype", "shape", "axes", "strides"),
    [
        ("fp16", [1, 1, 1, 77], [1, 1, 1, 1, 77], [192, 192, 192, 192, 2]),  # as in h13_relu.hwx
        ("fp16", [1, 512, 1, 1], [1, 512, 1, 1, 1], [32768, 64, 64, 64, 2]),  # h13_gemm.hwx
        ("fp32", [3, 5, 33], [1, 3, 1, 5, 33], [1920, 640, 640, 128, 2]),
        ("fp16", [2, 3, 4, 5, 6], [2, 3, 4, 5, 6], [3840, 1280, 320, 64, 2]),
        ("fp16", [], [1, 1, 1, 1, 1], [64, 64, 64, 64, 2]),
        ("fp16", [1, 1, 1, 2, 2, 2], None, "more than 5 axes"),
        ("int32", [4], None, "lacks its type"),
    ],
)
def test_layouts(anekit, tmp_path, dtype, shape, axes, strides):
    kind = f"tensor<{dtype}, {shape}>"
    text = f"program(1.3) {{ func main<ios18>({kind} x) {{ {kind} y = abs(x = x); }} -> (y); }}"
    (tmp_path / "a.mil").write_text(text)
    port = functions_of(anekit, tmp_path / "a.mil")[0]["inputs"][0]
    if axes is None:
        assert port["layout"] is None and strides in port["layout_problem"]
    else:
        sizes = {"strides": strides, "interleave": 1, "bytes": axes[0] * strides[0]}
        assert port["layout"] == {"dtype": "fp16", **dict(zip("ncdhw", axes, strict=True)), **sizes}


def test_op_counts_equal_those_of_apples_compiler(anekit, corpus):
    listings = sorted(corpus.glob("mlmodelc/*/metadata.json"))
    assert len(listings) > 10
    for listing in listings:
        histogram = json.loads(listing.read_text())[0]["mlProgramOperationTypeHistogram"]
        wanted = {}
        for key, count in histogram.items():
            name = key.split(".")[-1].lower()
            wanted[name] = wanted.get(name, 0) + count
        ops = functions_of(anekit, listing.parent)[0]["ops"]
        found = {op["op"].replace("_", ""): op["count"] for op in ops if op["op"] != "const"}
        assert found == wanted, listing


@pytest.mark.parametrize(
    ("args", "words"),
    [((), "needs a PATH"), (("--e5-cache", "--shape", "x=1"), "for a MIL model")],
)
def test_usage(anekit, args, words):
    result = anekit("inspect", *args)
    assert result.returncode == 2 and words in result.stderr
