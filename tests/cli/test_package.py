""".mlpackage folders, without coremltools."""

import json
import shutil

import pytest

MODEL = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"


@pytest.fixture
def package(corpus, tmp_path):
    copy = tmp_path / "My Model.mlpackage"
    shutil.copytree(
        corpus / "mlpackage/silero_vad_stft.mlpackage", copy, copy_function=shutil.copyfile
    )
    for folder in [copy, *copy.rglob("*")]:
        folder.chmod(0o755)
    return copy


def without_build_info(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("[buildInfo")]


@pytest.mark.parametrize("name", ["silero_vad_log_int8", "silero_vad_palette6"])
def test_a_package_prints_as_apples_compiler_printed_it(anekit, corpus, tmp_path, name):
    ours = tmp_path / "ours.mlmodelc"
    anekit("convert", corpus / "mlpackage" / f"{name}.mlpackage", "-o", ours, check=True)
    theirs = corpus / "mlmodelc" / f"{name}.mlmodelc"
    assert without_build_info(ours / "model.mil") == without_build_info(theirs / "model.mil")


def test_a_manifest_with_a_bom_and_a_bare_model(anekit, package):
    def functions(path):
        return json.loads(anekit("inspect", path, "--json", check=True).stdout)["functions"]

    expected = functions(package)
    manifest = package / "Manifest.json"
    manifest.write_bytes(b"\xef\xbb\xbf" + manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert functions(f"{package}/") == functions(package / MODEL) == expected


DAMAGE = {
    "no-manifest": ("Manifest.json", None, "Manifest.json"),
    "cut-manifest": ("Manifest.json", lambda data: data[:100], "not valid JSON"),
    "no-root": ("Manifest.json", lambda data: b"[]", "rootModelIdentifier"),
    "escape": (
        "Manifest.json",
        lambda data: data.replace(b"com.apple.CoreML/", b"../../"),
        "leaves",
    ),
    "no-model": (MODEL, None, "model.mlmodel"),
    "empty-model": (MODEL, lambda data: b"", "no ML program"),
    "cut-model": (MODEL, lambda data: data[:-9], "truncated"),
    "pointer": (MODEL, lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "unknown-op": (MODEL, lambda data: data.replace(b"\n\x04conv", b"\n\x04cozy"), "op 'cozy'"),
    "opset": (MODEL, lambda data: data.replace(b"CoreML5", b"CoreML2"), "CoreML2"),
    "weight-path": (MODEL, lambda data: data.replace(b"/weights/", b"/../../x/"), "leaves"),
    "no-weights": (WEIGHTS, None, "weight.bin"),
    "cut-weights": (WEIGHTS, lambda data: data[:1000], "weight.bin"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named(anekit, package, name):
    relative, change, cause = DAMAGE[name]
    file = package / relative
    if change:
        file.write_bytes(change(file.read_bytes()))
    else:
        file.unlink()
    result = anekit("run", package, "--random-inputs", 1)
    assert result.returncode == 1
    assert package.name in result.stderr and cause in result.stderr


def test_a_refused_package_leaves_nothing(anekit, tmp_path):
    model = tmp_path / "mask.mil"
    body = "tensor<bool, [2]> y = less(x = x, y = x);"
    model.write_text(
        f"program(1.3) {{ func main<ios18>(tensor<fp32, [2]> x) {{ {body} }} -> (y); }}"
    )
    result = anekit("convert", model, "-o", tmp_path / "mask.mlpackage")
    assert result.returncode == 1
    assert "'y' is bool" in result.stderr
    assert list(tmp_path.iterdir()) == [model]
