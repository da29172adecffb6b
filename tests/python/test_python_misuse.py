"""No call crashes or hangs the interpreter, and Ctrl-C interrupts long work."""

from pathlib import Path

import pytest
from python_support import run_python

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "scene",
    [
        "ctrl_c_in_a_run",
        "ctrl_c_in_a_compile",
        "ctrl_c_in_training_and_generation",
        "ctrl_c_in_a_download",
        "ctrl_c_at_any_moment",
        "handles_are_freed",
        "closing_during_a_run",
        "threads_on_one_handle",
        "forking",
        "forking_after_opening_ane",
        "exiting_with_work_in_flight",
        "copying_handles",
    ],
)
def test_scene(scene, tmp_path):
    result = run_python(HERE / "misuse.py", scene, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_a_finalizer_may_use_handles(tmp_path):
    result = run_python(HERE / "misuse.py", "finalizers_use_handles", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "2 1\n" * 2, "")


def test_wrong_arguments_raise(tmp_path):
    """A tenth of the sweep. `sweep.py SEED 1` is all of it."""
    result = run_python(HERE / "sweep.py", 1, 0.1, cwd=tmp_path)
    last_call = result.stdout.splitlines()[-1:]
    assert (result.returncode, result.stderr) == (0, ""), last_call
    assert int(last_call[0]) > 1500
