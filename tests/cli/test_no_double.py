"""The test double stays out of everything that is shipped."""

import sys
from pathlib import Path

import pytest

MODEL = Path(__file__).resolve().parents[2] / "examples" / "models" / "edges.mil"
TRACES = (b"ane_double", b"ANEKIT_DOUBLE", b"gnustep", b"objc_msg_lookup")


def test_no_product_names_the_double(anekit):
    folder = anekit.binary.parent
    products = [anekit.binary, *folder.glob("libanekit.*"), *folder.glob("examples/*")]
    for product in products:
        if product.is_file() and product.suffix != ".cmake":
            contents = product.read_bytes()
            assert not [trace for trace in TRACES if trace in contents], product


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac may have a Neural Engine")
def test_ane_is_absent_whatever_the_environment_says(anekit, tmp_path):
    report = tmp_path / "report"
    variables = {"ANEKIT_DOUBLE": f"report={report}"}
    result = anekit("run", MODEL, "--device", "ane", "--random-inputs", 1, env=variables)
    assert result.returncode == 3 and "sim" in result.stderr
    assert not report.exists()
