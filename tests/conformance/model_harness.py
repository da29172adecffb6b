"""Runs a package as a user would, and measures its outputs against PyTorch's."""

import json
import shutil

import numpy as np

# Of the output's norm.
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
SIM = ("--device", "sim:m4", "--fallback", "cpu")


def run(anekit, package, folder, *flags):
    """The JSON report, and the outputs by name."""
    __tracebackhide__ = True
    shutil.rmtree(folder / "out", ignore_errors=True)
    result = anekit("run", package, "--json", "--output-dir", folder / "out", *flags, check=True)
    return json.loads(result.stdout), {f.stem: np.load(f) for f in (folder / "out").glob("*.npy")}


def error(found, expected):
    assert found.size == expected.size and (found.shape == expected.shape or found.size == 1)
    difference = found.astype(np.float64) - expected
    return float(np.linalg.norm(difference.ravel()) / np.linalg.norm(expected.ravel()))


def cosine(found, expected):
    found, expected = (x.astype(np.float64).ravel() for x in (found, expected))
    return float(found @ expected / np.linalg.norm(found) / np.linalg.norm(expected))
