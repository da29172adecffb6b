"""`doctor`, `reduce` and the demo, where the double stands in for the Neural Engine."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
EDGES = ROOT / "examples/models/edges.mil"
ROUTES = {"route-client", "route-memory", "route-e5rt"}
STUCK = "compile-slow=always,delay-ms=60000"


@pytest.fixture
def machine(tmp_path):
    """The environment of a fresh Mac with these faults."""

    def environment(faults=""):
        return {
            "ANEKIT_DOUBLE": f"folder={tmp_path / 'system'},{faults}",
            "ANEKIT_CACHE_DIR": str(tmp_path / "cache"),
            "ANEKIT_ANE_PAUSE_MS": "0",
        }

    return environment


@pytest.fixture
def doctor(anekit, machine):
    def run(faults, *names, flags=()):
        only = [f"--only={name}" for name in names]
        result = anekit("doctor", "--json", "--no-report", *only, *flags, env=machine(faults))
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["ok"] else 1)
        return {check["name"]: check for check in report["checks"]}

    return run


@contextmanager
def started(anekit, environment, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([anekit.binary, *arguments], env=os.environ | environment, **pipes) as p:
        try:
            yield p
        finally:
            p.kill()


def having(status, checks):
    return {name for name, check in checks.items() if check["status"] == status}


def test_a_sound_machine_passes_and_is_called_the_double(anekit, machine, tmp_path):
    report_path = tmp_path / "report.json"
    shown = anekit("doctor", "--report", report_path, env=machine("chip=m1"), check=True).stdout
    report = json.loads(report_path.read_text())
    checks = {check["name"]: check for check in report["checks"]}
    assert {name for name in having("skip", checks) if not name.startswith("cpu-")} == {"refusals"}
    assert (report["ok"], report["engine"], report["machine"]["chip"]) == (True, "double", "m1")
    assert "test double, not hardware" in checks["machine"]["detail"]
    assert "on the test double, not on hardware" in shown
    assert "64, 128, 8192 bytes" in checks["strides"]["detail"]


def test_compiles_fail_only_when_asked(doctor, tmp_path):
    checks = doctor("chip=m5", "refusals")
    outcomes = {step["name"]: step.get("detail") for step in checks["refusals"]["steps"]}
    assert checks["refusals"]["status"] == "pass"
    assert outcomes["reduce-sum-times-zero"] == "refused, as `check` expects"
    assert (tmp_path / "cache/compile-failed").exists()


def test_a_mac_without_an_engine_is_no_failure(doctor):
    checks = doctor("has-ane=0", "route-client", "queue")
    assert having("skip", checks) == set(checks)
    assert "no Neural Engine" in checks["machine"]["detail"]


@pytest.mark.parametrize(
    ("faults", "name", "step", "words"),
    [
        ("missing=_ANEClient", "route-client", "interfaces", "_ANEClient"),
        ("changed=loadWithQoS:options:error:", "route-memory", "interfaces", "loadWithQoS"),
        ("descriptor-nil=always", "route-memory", "prepare", "modelWithMILText"),
        ("compile-fails=always", "route-client", "compile", "ANECCompile() FAILED"),
        ("compile-fails=always", "route-e5rt", "compile", "CompilationFailure"),
        ("compile-silent=always", "route-client", "compile", "compileModel"),
        ("disk-full=always", "route-client", "compile", "No space left on device"),
        ("load-fails=always", "route-memory", "load", "com.apple.appleneuralengine"),
        ("load-silent=always", "route-client", "load", "loadModel"),
        ("attributes-nil=always", "route-client", "ports", ""),
        ("strides-missing=always", "strides", "width 1: ports", "Stride"),
        ("strides-text=always", "strides", "width 1: ports", "Stride"),
        ("interleaved=always", "strides", "width 1: ports", "nterleave"),
        ("surface-fails=always", "route-client", "surfaces", "IOSurface"),
        ("lock-fails=always", "route-client", "surfaces", "IOSurface"),
        ("evaluate-fails=always", "route-client", "evaluate", "status=0x1d"),
        ("evaluate-silent=always", "route-client", "evaluate", "evaluateWithModel"),
        ("unload-fails=always", "route-client", "unload", "unloadModel"),
        ("compute=0", "route-client", "values", "instead of"),
        ("compute=0", "port-order", "output y2", "instead of"),
        ("compute=0", "fingerprints", "matmul, baked weights", "differ from sim:m4"),
        ("evaluate-fails=always@1", "chaining", "evaluate on an output's surface", "0x1d"),
        ("missing=setCompletionHandler:", "queue", "interfaces", "setCompletionHandler:"),
        ("callback-fails=1@200", "queue", "wait", "com.apple.appleneuralengine"),
        ("callback-absent=1@200", "queue", "wait", ""),
        ("has-metal=0", "metal", "share", "no GPU"),
        ("missing=_ANESharedEvents", "events", "interfaces", "_ANESharedEvents"),
        ("chip=m5,brand=Apple M4", "vectors", "round of large values", "1025 instead of 1024"),
        ("chip=m3,brand=Apple M4", "vectors", "slice of large values", "inf instead of 4096"),
        ("chip=m4,brand=Apple M3", "refusals", "packed-width-17920", "it compiles"),
    ],
)
def test_each_fault_fails_its_step(doctor, faults, name, step, words):
    patience = "4" if "callback-absent" in faults else "60"
    check = doctor(faults, name, flags=("--route", "client", "--timeout", patience))[name]
    assert (check["status"], check.get("failed_step")) == ("fail", step), check
    assert f"step '{step}'" in check["detail"]
    assert words in check["detail"]
    assert check["advice"]


def test_a_fault_that_check_does_not_know_fails_the_rules(doctor):
    check = doctor("chip=m5,brand=Apple M1", "rules")["rules"]
    assert "floor-then-scale" in {s["name"] for s in check["steps"] if s["status"] == "fail"}


def test_a_cache_that_keeps_nothing_fails(doctor):
    check = doctor("load-fails=2", "cache", flags=("--route", "client"))["cache"]
    assert check["failed_step"] == "the same in a second process"
    assert "compiled again" in check["detail"]


def test_later_checks_take_the_route_that_works(doctor):
    checks = doctor("missing=_ANEClient", *ROUTES, "device", "queue", "cache")
    assert having("fail", checks) == {"route-client"}
    assert "memory" in checks["device"]["detail"]
    assert (checks["queue"]["status"], checks["cache"]["status"]) == ("pass", "skip")


def test_without_a_route_the_rest_is_skipped(doctor):
    checks = doctor("compile-fails=always", *ROUTES, "device", "vectors", "sim")
    assert having("fail", checks) == ROUTES | {"device"}
    assert (checks["vectors"]["status"], checks["sim"]["status"]) == ("skip", "pass")


@pytest.mark.parametrize(
    "faults", ["callback-early=always", "callback-races=always", "load-busy=2"]
)
def test_what_the_device_recovers_from_passes(doctor, faults):
    assert not having("fail", doctor(faults, "route-client", "queue"))


def test_a_hang_names_its_step(doctor):
    checks = doctor(STUCK, "route-client", "cpu-scalar", flags=("--timeout", "2"))
    assert checks["route-client"]["detail"] == "step 'compile': timed out after 2 s"
    assert checks["cpu-scalar"]["status"] == "pass"


def test_a_crash_names_its_signal_and_step(anekit, machine, tmp_path):
    arguments = ("doctor", "--only=route-client", "--json", "--no-report")
    with started(anekit, machine(STUCK), *arguments) as process:
        deadline = time.monotonic() + 30
        while not any(tmp_path.glob("cache/**/model.mil")) and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(0.3)
        (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGUSR1)
        check = json.loads(process.communicate(timeout=30)[0])["checks"][-1]
    assert process.returncode == 1
    assert check["detail"].startswith(f"step 'compile': crashed with signal {signal.SIGUSR1:d}")


def test_paths_in_errors_and_logs_stay_out_of_the_report(anekit, machine, tmp_path):
    home, report = tmp_path / "Jo Doe", tmp_path / "report.json"
    home.write_text("a file, so that no folder can be made in it")
    person = {"HOME": str(home), "ANEKIT_CACHE_DIR": str(home / "secret plans/cache")}
    environment = machine(f"folder={home}/secret plans/system") | person
    anekit("doctor", "--only=route-client", "--only=route-memory", "-o", report, env=environment)
    text = report.read_text()
    _, client, memory = json.loads(text)["checks"]
    assert "<cache>" in client["detail"]
    assert "crashed with signal" in memory["detail"]
    assert "<home>" in memory["log"]
    for secret in ("Doe", "secret", "plans", tmp_path.name, os.uname().nodename):
        assert secret not in text


def test_reduce_finds_the_op_that_the_compiler_refuses(anekit, machine, tmp_path):
    small, environment = tmp_path / "small.mil", machine("refuse=reduce_sum(")
    refused = anekit("run", EDGES, "-d", "ane", "--random-inputs", 1, env=environment)
    assert "anekit reduce" in refused.stderr
    result = anekit("reduce", EDGES, "-o", small, "--json", env=environment, check=True)
    report = json.loads(result.stdout)
    (op,) = report["ops"]
    assert "= reduce_sum(" in EDGES.read_text().splitlines()[op["line"] - 1]
    assert (report["code"], report["failed_compiles"]) == ("ane-compile-failed", 2)
    assert "ANECCompile() FAILED" in report["message"]
    assert "not hardware" in report["device_detail"]
    assert "pause of 15 s" in result.stderr
    again = anekit("run", small, "-d", "ane", "--as-written", "--random-inputs", 1, env=environment)
    assert "ANECCompile() FAILED" in again.stderr


def test_reduce_finds_an_op_that_only_the_rewritten_program_has(anekit, machine, tmp_path):
    case, environment = ROOT / "tests/cases/softplus-unbounded.mil", machine("chip=m5,refuse=relu(")
    arguments = ("reduce", case, "-o", tmp_path / "small.mil", "--json")
    assert "nothing to reduce" in anekit(*arguments, "--as-written", env=environment).stderr
    ops = json.loads(anekit(*arguments, env=environment, check=True).stdout)["ops"]
    assert [(op["op"], op["line"]) for op in ops] == [("relu", 5)]


def test_reduce_blames_no_op_for_a_broken_compiler(anekit, machine, tmp_path):
    small = tmp_path / "small.mil"
    result = anekit("reduce", EDGES, "-o", small, env=machine("compile-fails=always"))
    assert (result.returncode, small.exists()) == (1, False)
    assert "anekit doctor" in result.stderr


def test_an_interrupted_reduce_keeps_its_best(anekit, machine, tmp_path):
    small = tmp_path / "small.mil"
    environment = machine("refuse=max_pool(") | {"ANEKIT_ANE_PAUSE_MS": "60000"}
    with started(anekit, environment, "reduce", EDGES, "-o", small, "--json") as process:
        assert "Ctrl-C" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=30)[0])
    assert (process.returncode, report["complete"]) == (0, False)
    assert "max_pool" in small.read_text()


@pytest.fixture
def demo(anekit, machine, tmp_path):
    """Runs a copy, since doctor leaves a report. It does less work, as the double is slow."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    model = tmp_path / "examples/models/feed-forward.mil"
    model.write_text(model.read_text().replace(", 1024]", ", 8]"))
    (tmp_path / "scripts").mkdir()
    shutil.copy(ROOT / "LICENSE", tmp_path)
    script = shutil.copy(ROOT / "scripts/demo.sh", tmp_path / "scripts")

    def run(faults):
        environment = os.environ | machine(faults) | {"ANEKIT_BIN": str(anekit.binary)}
        return subprocess.run(
            [script, "2"], env=environment, capture_output=True, text=True, check=False
        )

    return run


def test_the_demo_shows_the_engine_beside_the_cpu(demo):
    result = demo("")
    assert result.returncode == 0, result.stderr
    on_cpu, on_engine = (part for part in result.stdout.split("$ ") if "feed-forward.mil" in part)
    assert "device   cpu" in on_cpu
    assert "device   ane" in on_engine
    assert "test double, not hardware" in on_engine
    assert "tokens on ane" in result.stderr


def test_a_failing_demo_ends_with_the_diagnosis(demo):
    result = demo("evaluate-fails=always")
    assert result.returncode == 1
    assert "FAIL  route-client  step 'evaluate'" in result.stdout
