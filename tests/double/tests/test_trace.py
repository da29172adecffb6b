"""The tracer, inside a program that does not use anekit."""

import json
import os
import shutil
import signal
import struct
import subprocess
from collections import Counter

import pytest

LOAD = "loadModel:options:qos:error:"
LIFE = ["compile", "load", "evaluate", "unload"]
MODEL = """program(1.3)
[buildInfo = dict<string, string>({})]
{
    func main<ios18>(tensor<fp16, [1, 8, 1, 32]> x) {
        tensor<fp16, [1, 8, 1, 32]> w = const()[val = tensor<fp16, [1, 8, 1, 32]>(BLOBFILE(
            path = string("@model_path/weights/weight.bin"), offset = uint64(64)))];
        tensor<fp16, [1, 8, 1, 32]> y = add(x = x, y = w);
    } -> (y);
}
"""
WEIGHTS = (
    struct.pack("<II56x", 1, 2) + struct.pack("<IIQQ40x", 0xDEADBEEF, 1, 512, 128) + b"\0\x3c" * 256
)


class Lab:
    def __init__(self, anekit, folder):
        self.anekit, self.folder = anekit, folder
        self.model = folder / 'a "model" é'
        (self.model / "weights").mkdir(parents=True)
        (self.model / "model.mil").write_text(MODEL)
        (self.model / "weights" / "weight.bin").write_bytes(WEIGHTS)
        (folder / "tmp").mkdir()
        build = anekit.binary.parent
        self.client = (build / "tests/double/traced_client", build / "libane_double.so", self.model)

    def variables(self, double=""):
        return {
            "ANEKIT_DOUBLE": f"folder={self.folder / 'mac'},{double}",
            "ANEKIT_CACHE_DIR": str(self.folder / "cache"),
            "TMPDIR": str(self.folder / "tmp"),
        }

    def trace(self, *args, double=""):
        result = self.anekit("trace", *args, env=self.variables(double), cwd=self.folder)
        assert not list(self.folder.glob("tmp/anekit-*")) + list(self.folder.glob("*.part"))
        return result

    def calls(self, *acts, flags=(), command=None, double=""):
        """Adds `calls` and `summary`, from the Perfetto trace on standard output."""
        result = self.trace("--json", *flags, "--", *(command or self.client), *acts, double=double)
        result.trace = json.loads(result.stdout)
        result.summary = result.trace["otherData"]
        result.calls = [event for event in result.trace["traceEvents"] if event["ph"] == "X"]
        return result


@pytest.fixture
def lab(anekit, tmp_path):
    return Lab(anekit, tmp_path)


def test_the_client_has_nothing_of_anekit_and_no_framework_at_first(lab):
    contents = lab.client[0].read_bytes()
    assert b"anekit_" not in contents and b"libane_double" not in contents


def test_both_routes_are_logged_with_their_arguments(lab):
    result = lab.calls("client", "memory", double="compile-slow=1,delay-ms=100")
    assert result.returncode == 0 and result.summary["faults"] == []
    assert [call["name"] for call in result.calls] == LIFE * 2
    args = [call["args"] for call in result.calls]
    assert [a["qos"] for a in args] == [21, 21, 21, 21, 9, 17, 25, 33]
    assert {a["result"] for a in args} == {"ok"}
    assert args[1]["method"] == f"-[_ANEClient {LOAD}]" and args[1]["path"] == str(lab.model)
    assert args[0]["options"]["kANEFModelType"] == "kANEFModelMIL"
    for evaluation in args[2], args[6]:
        assert evaluation["inputs"] == [{"symbol": 0, "bytes": 16384}]
        assert evaluation["outputs"] == [{"symbol": 0, "bytes": 32768}]
    assert result.calls[0]["dur"] >= 100_000
    for call, following in zip(result.calls, result.calls[1:], strict=False):
        assert 0 < call["ts"] < call["ts"] + call["dur"] <= following["ts"]
    assert result.summary["hardware"] is False
    assert "test double" in result.trace["traceEvents"][0]["args"]["name"]


def test_the_other_ways_to_evaluate_pass_their_arguments_on(lab):
    result = lab.calls("shortcuts")
    assert result.returncode == 0, result.stderr
    seen = {
        c["args"]["method"].split()[1].split(":")[0]: c["args"].get("qos") for c in result.calls
    }
    assert (seen["doEvaluateDirectWithModel"], seen["processRequest"]) == (25, 33)
    assert seen["evaluateRealTimeWithModel"] is None


def test_the_tracer_keeps_no_object_alive(lab):
    report = lab.folder / "report"
    lab.calls("client", "memory", flags=("--save-mil", "kept"), double=f"report={report}")
    ledgers = [json.loads(line) for line in report.read_text().splitlines()]
    assert [(r["loads"], r["live"]) for r in ledgers] == [(2, ""), (0, "")]


def test_text(lab):
    result = lab.trace("--", *lab.client, "client")
    lines = result.stderr.splitlines()
    assert result.stdout == "" and "test double, not hardware" in lines[0]
    assert [line.split()[2] for line in lines[2:7]] == ["start", *LIFE]
    assert lines[-1].split()[:2] == ["1", "0"] and "unloadModel" in lines[-1]


def test_the_files_ending_picks_the_format(lab):
    summary = json.loads(lab.trace("--json", "-o", "t.JSON", "--", *lab.client, "client").stdout)
    assert summary["calls"] == 4
    assert json.loads((lab.folder / "t.JSON").read_text())["otherData"]["calls"] == 4
    lab.trace("-o", "t.log", "--", *lab.client, "client")
    assert (lab.folder / "t.log").read_text().startswith("trace on test double")


def test_threads_lose_no_call(lab):
    result = lab.calls("threads")
    per_thread = Counter(call["tid"] for call in result.calls if call["name"] == "evaluate")
    assert list(per_thread.values()) == [50] * 4 and result.summary["faults"] == []


def test_children_are_traced_and_the_exit_code_is_passed_on(lab):
    script = ("sh", "-c", '"$@" client && "$@" fork; exit 7', "sh", *lab.client)
    result = lab.calls(command=script)
    assert result.returncode == result.summary["exit_code"] == 7
    assert list(Counter(call["pid"] for call in result.calls).values()) == [4, 4]


def test_no_shell_reads_the_arguments(lab):
    words = ["$HOME", "a b", "*", "; true", "--json", ""]
    result = lab.trace("--", "printf", "%s\\n", *words)
    assert result.stdout.split("\n")[:-1] == words and result.returncode == 0
    assert "saw no compile, load or evaluate call" in result.stderr


def test_a_failure_reaches_the_program_and_the_trace(lab):
    result = lab.calls("refused", double="compile-fails=1")
    (call,) = result.calls
    assert call["args"]["result"] == "failed" and "ANECCompile() FAILED" in call["args"]["error"]
    assert result.returncode == 0 and "error 1\n" in result.stderr


def test_an_error_is_logged_though_the_program_gave_no_place_for_it(lab):
    load = lab.calls("client", double="load-fails=1").calls[-1]["args"]
    assert load["result"] == "failed" and "com.apple.appleneuralengine, code" in load["error"]


def test_a_crash_names_the_call_that_never_returned(lab):
    result = lab.calls("crash")
    assert result.returncode == 128 + signal.SIGABRT and "ended by signal" in result.stderr
    assert [call["args"]["result"] for call in result.calls] == ["ok", "ok", "never returned"]


def test_being_terminated_ends_the_program_and_completes_the_trace(lab):
    output = lab.folder / "trace.json"
    command = [lab.anekit.binary, "trace", "-o", output, "--", *lab.client, "client", "wait"]
    environment = {**os.environ, **lab.variables()}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert json.loads(output.read_text())["otherData"]["calls"] == 4


def test_a_method_whose_signature_changed_is_left_alone(lab):
    result = lab.calls("client", double=f"changed={LOAD},violations=collect")
    assert [call["name"] for call in result.calls] == ["compile"]
    assert f"the signature of -[_ANEClient {LOAD}] has changed" in result.stderr


def test_saved_programs_are_whole_kept_once_and_fit_for_check(lab):
    result = lab.calls("client", "memory", "fork", flags=("--save-mil", "new/kept"))
    (kept,) = (lab.folder / "new" / "kept").iterdir()
    assert result.summary["saved"] == [str(kept)]
    assert (kept / "model.mil").read_text() == MODEL
    assert (kept / "weights" / "weight.bin").read_bytes() == WEIGHTS
    lab.anekit("check", kept, "--chip", "m4", check=True)

    (lab.model / "weights" / "weight.bin").write_bytes(WEIGHTS[:-1] + b"\x40")
    lab.calls("client", flags=("--save-mil", "new/kept"))
    assert len(list(kept.parent.iterdir())) == 2


def test_a_program_that_does_not_parse_is_saved_too(lab):
    (lab.model / "model.mil").write_text(MODEL[:250])
    (kept,) = lab.calls("refused", flags=("--save-mil", "kept")).summary["saved"]
    assert (lab.folder / kept / "model.mil").read_text() == MODEL[:250]


def test_anekit_can_trace_itself(lab):
    run = (
        lab.anekit.binary,
        "run",
        lab.model / "model.mil",
        "--device",
        "ane",
        "--route",
        "memory",
    )
    result = lab.calls("--random-inputs", 1, command=run)
    assert result.returncode == 0 and {call["name"] for call in result.calls} == set(LIFE)


def test_a_tracer_that_was_not_loaded_is_an_error(lab):
    """A static program stands for one that System Integrity Protection covers."""
    source, program = lab.folder / "static.c", lab.folder / "static"
    source.write_text("int main(int count, char **words) { return count - 1; }")
    subprocess.run([shutil.which("gcc"), "-static", source, "-o", program], check=True)
    result = lab.trace("--", program)
    assert result.returncode == 1 and "never reported in" in result.stderr
    assert "System Integrity Protection" in result.stderr and "hardened runtime" in result.stderr
    assert lab.trace("--", program, 1, 2, 3, 4).returncode == 4


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (("-o", "old", "--", "./absent"), 127, "cannot run './absent'"),
        (("-o", "old", "--", "./old"), 126, "cannot run './old'"),
        (("-o", "absent/t", "--", "touch", "ran"), 1, "absent/t: cannot be written"),
        (("-o", "tmp", "--", "touch", "ran"), 1, "tmp: cannot be written"),
        (("--save-mil", "old", "--", "touch", "ran"), 1, "folder old: a file has that name"),
        (("--format", "xml", "--", "touch", "ran"), 2, "text or perfetto"),
        (("-o", "/dev/full", "--", "true"), 1, "/dev/full: cannot be written"),
    ],
)
def test_what_cannot_work_is_said_and_loses_nothing(lab, args, code, message):
    (lab.folder / "old").write_text("an earlier trace")
    result = lab.trace(*args)
    assert result.returncode == code and message in result.stderr
    assert (lab.folder / "old").read_text() == "an earlier trace"
    assert not (lab.folder / "ran").exists()
