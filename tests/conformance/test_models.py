"""Real models, converted by coremltools, against PyTorch. docs/conformance.md has the figures."""

import json

import model_zoo
import pytest
from model_harness import SIM, TOLERANCES, cosine, error, run

QUICK = ("resnet18", "minilm")
TEXT_MODELS = ("minilm", "distilbert")
EVERY_FORM = (*model_zoo.MODELS, *model_zoo.COMPRESSED)


def case(name, *rest):
    return pytest.param(name, *rest, marks=() if name in QUICK else pytest.mark.slow)


def samples(name):
    return "--samples", model_zoo.input_files(name)


@pytest.mark.parametrize(
    ("name", "precision"),
    [*(case(name, "fp32") for name in model_zoo.MODELS), *(case(n, "fp16") for n in EVERY_FORM)],
)
def test_cpu_matches_pytorch(anekit, tmp_path, name, precision):
    package = model_zoo.package(name, precision)
    _, found = run(anekit, package, tmp_path, *samples(name), "--device", "cpu")
    for output, expected in model_zoo.expected(name).items():
        print(f"{name} {precision} on cpu: error {error(found[output], expected):.1e}")
        assert error(found[output], expected) <= TOLERANCES[precision]


@pytest.mark.parametrize("name", [case(name) for name in EVERY_FORM])
def test_the_simulated_engine_runs_it(anekit, tmp_path, name):
    report, found = run(anekit, model_zoo.package(name), tmp_path, *samples(name), *SIM)
    assert report["engine_flops_share"] >= 0.95
    for output, expected in model_zoo.expected(name).items():
        print(f"{name} on sim:m4: cosine {cosine(found[output], expected):.6f}")
        assert cosine(found[output], expected) >= 0.99


@pytest.mark.parametrize("name", [case(name) for name in EVERY_FORM])
def test_check_warns_only_of_what_is_there(anekit, name):
    """The converter turns the text models' mask, the least fp32 number, into an infinity."""
    result = anekit("check", model_zoo.package(name), "--route", "coreml", "--json", check=True)
    findings = json.loads(result.stdout)["findings"]
    warnings = {finding["rule"] for finding in findings if finding["severity"] != "note"}
    assert warnings == ({"mask-infinite"} if model_zoo.base_of(name) in TEXT_MODELS else set())


@pytest.mark.parametrize("name", [case("minilm")])
def test_findings_name_the_package_and_the_layer(anekit, name):
    package = model_zoo.package(name)
    findings = json.loads(anekit("check", package, "--json").stdout)["findings"]
    assert {finding["file"] for finding in findings} == {str(package)}
    (scores,) = (finding for finding in findings if finding["name"] == "matmul_0_cast_fp16")
    assert scores["layer"] == "model_encoder_layer_0_attention_self"


@pytest.mark.slow
@pytest.mark.parametrize("name", model_zoo.COMPRESSED)
def test_the_judge_has_the_compressed_weights(name):
    """Otherwise the tolerance would be spent on the compression itself."""
    plain = model_zoo.expected(model_zoo.base_of(name))
    for output, expected in model_zoo.expected(name).items():
        assert error(expected, plain[output]) > 2e-3
