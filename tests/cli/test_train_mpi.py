"""`anekit train` under mpirun, with two ranks on this machine."""

import dataclasses
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from conftest import missing
from training import Training, contents, read_tensors, saved_state, write_records

MPIRUN = (
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader"),
    *("--mca", "btl_vader_single_copy_mechanism", "none", "--mca", "plm", "isolated", "-n", "2"),
)
# Open MPI never frees some of its memory.
VARIABLES = {"LSAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture
def alone(anekit, tmp_path):
    return Training(anekit, tmp_path)


@pytest.fixture
def pair(anekit, tmp_path):
    if not shutil.which("mpirun") or not anekit.binary.with_name("libanekit_mpi.so").exists():
        missing("needs Open MPI, and a build that found it")
    return Training(dataclasses.replace(anekit, launcher=MPIRUN, variables=VARIABLES), tmp_path)


def test_two_ranks_match_twice_the_batch(alone, pair):
    # Answers of unequal length, so that a mean of the ranks' means would be wrong.
    records = [{"prompt": f"{i}:", "completion": "ab" * (i % 5 + 1)} for i in range(21)]
    data = write_records(alone.folder / "data.jsonl", records)
    flags = ("--data", data, "--eval-data", data, "--steps", 6, "--accumulate", 2, "--lr", 0.01)
    two = pair(*flags, "--batch", 2)
    one = alone(*flags, "--batch", 4, "--out", alone.folder / "one")
    for key in ("step", "tokens", "loss", "gradient_norm"):
        assert [line[key] for line in two] == pytest.approx([line[key] for line in one], rel=1e-4)
    assert two[-1]["eval_loss"] == pytest.approx(one[-1]["eval_loss"], rel=1e-4)
    expected = read_tensors(alone.folder / "one/model.safetensors")
    for name, values in read_tensors(pair.out / "model.safetensors").items():
        np.testing.assert_allclose(values, expected[name], atol=1e-4)
    assert [line["step"] for line in alone(*flags, "--batch", 4, "--resume", "--steps", 7)] == [7]


def test_losing_a_rank_ends_the_job_with_a_checkpoint(pair):
    record_pid = f'echo $$ > "{pair.folder}/rank$OMPI_COMM_WORLD_RANK"; exec "$@"'
    flags = ("--schedule", "constant", "--save-every", 2, "--lr", 0.001)
    argv = [*MPIRUN, "sh", "-c", record_pid, "sh", pair.anekit.binary]
    argv += pair.args(*flags, "--steps", 10**6)
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=os.environ | VARIABLES) as job:
        for _ in range(3):
            assert job.stdout.readline()
        os.kill(int((pair.folder / "rank1").read_text()), signal.SIGKILL)
        job.communicate(timeout=60)
    assert job.returncode != 0
    steps = saved_state(pair.out)["step"] + 2
    assert [line["step"] for line in pair("--resume", "--steps", steps)] == [steps - 1, steps]
    pair(*flags, "--steps", steps, "--out", pair.folder / "unbroken")
    assert contents(pair.out) == contents(pair.folder / "unbroken")


def test_a_build_without_mpi_refuses_several_ranks(alone):
    binary = shutil.copy(alone.anekit.binary, alone.folder / "anekit")
    alone.anekit = dataclasses.replace(alone.anekit, binary=binary)
    assert "built without MPI" in alone.refusal(env={"OMPI_COMM_WORLD_SIZE": "2"})
    assert not alone.out.exists()
    assert len(alone("--steps", 1, env={"OMPI_COMM_WORLD_SIZE": "1"})) == 1
