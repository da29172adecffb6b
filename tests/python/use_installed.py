"""What `make test-wheel` runs in each clean environment.

Usage: use_installed.py [--self-contained]
"""

import json
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import anekit
import numpy as np

MODELS = Path(__file__).resolve().parents[2] / "examples" / "models"
PREFIX = Path(sys.prefix).resolve()
CARRIED = ("jansson", "pcre2", "utf8proc")


def use_the_package():
    assert Path(anekit.__file__).resolve().is_relative_to(PREFIX)
    assert (Path(anekit.__file__).parent / "py.typed").exists()
    assert anekit.__version__ == metadata.version("anekit")
    x = np.random.default_rng(0).random((32, 4))
    frames = anekit.load(MODELS / "durations.mil", "cpu").predict({"features": x})["frames"]
    np.testing.assert_allclose(frames[:, 0], np.logaddexp(0, x @ [3, -2, 2.5, 1.5] + 9), rtol=3e-3)
    report = anekit.check(MODELS / "durations.mil", "m5", samples={"features": x})
    assert any(finding.places[0].op == "softplus" for finding in report)
    with tempfile.TemporaryDirectory() as out:
        settings = {"scratch": True, "steps": 1, "seq": 32, "device": "cpu"}
        (update,) = anekit.train(MODELS / "byte-llama", __file__, out, **settings)
        assert 5 < update.loss < 6.5
        assert anekit.generate(out, "import", max_tokens=3, ignore_eos=True, device="cpu").ids


def use_the_command():
    for command in ([PREFIX / "bin" / "anekit"], [sys.executable, "-m", "anekit"]):
        arguments = "run", MODELS / "durations.mil", "--random-inputs", "1", "--device", "cpu"
        assert json.loads(subprocess.check_output([*command, *arguments, "--json"]))["outputs"]


def carries_its_libraries():
    files = metadata.files("anekit")
    binaries = [f.locate() for f in files if f.parts[:2] in (("anekit", "bin"), ("anekit", "lib"))]
    assert len(binaries) >= 2
    licensed = [file.suffix[1:] for file in files if file.stem == "LICENSE" and file.suffix]
    grafted = [file.name for file in files if file.parent.name in ("anekit.libs", ".dylibs")]
    assert len(grafted) >= len(CARRIED)
    for library in grafted:
        assert any(name in library for name in licensed), f"the wheel has no licence of {library}"
    for binary in binaries:
        lister = ["otool", "-L"] if sys.platform == "darwin" else ["ldd"]
        for line in subprocess.check_output([*lister, binary], text=True).splitlines():
            if any(name in line for name in CARRIED):
                assert "anekit.libs/" in line or "@loader_path/" in line, f"{binary}: {line}"


use_the_package()
use_the_command()
if "--self-contained" in sys.argv:
    carries_its_libraries()
