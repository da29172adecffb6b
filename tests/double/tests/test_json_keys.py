"""The JSON keys of the commands that need a Mac; see tests/cli/test_interface.py."""

from pathlib import Path

import interface
import pytest

EDGES = Path(__file__).parents[3] / "examples/models/edges.mil"
RUN = ("run", EDGES, "--random-inputs", 1, "--device", "ane")
COMMANDS = {
    "cache-list": ("cache", "list"),
    "doctor": ("doctor", "--only", "machine", "--only", "route-client", "--no-report"),
    "probe-classes": ("probe", "classes"),
    "probe-device": ("probe", "device"),
    "probe-power": ("probe", "power", "--seconds", 0.05),
    "run-ane": RUN,
    "trace": ("trace",),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_json_keys(anekit, tmp_path, name):
    mac = {
        "ANEKIT_DOUBLE": f"folder={tmp_path / 'mac'}",
        "ANEKIT_CACHE_DIR": str(tmp_path / "cache"),
        "ANEKIT_ANE_PAUSE_MS": "0",
    }
    anekit(*RUN, env=mac, check=True)
    traced = ("--", anekit.binary, *RUN) if name == "trace" else ()
    output = anekit(*COMMANDS[name], "--json", *traced, env=mac, check=True).stdout
    assert interface.complaints(f"json/{name}", interface.output_keys(output)) == []
