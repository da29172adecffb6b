"""Models, buffers and the questions about chips, judged by NumPy and by the command."""

import gc
import json
import os
import pickle
import signal
import subprocess

import numpy as np
import pytest
from python_support import DURATIONS, ROOT, anekit, counter, doubler, run_python

X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEATURES = {"features": np.random.default_rng(0).random((32, 4))}
UNALIGNED = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(2, 3)
DEVICES = ("cpu", "ref", "sim:m4")


@pytest.mark.parametrize("device", DEVICES)
def test_any_array_goes_in(device):
    model = anekit.load(doubler(), device)
    kinds = [X.astype(kind) for kind in (">f4", ">i2", "f2", "u8", "bool", np.longdouble)]
    layouts = [np.asfortranarray(X), X[::-1, ::-1], np.broadcast_to(X[0], (2, 3)), UNALIGNED]
    for x in (*kinds, *layouts, X.tolist()):
        y = model.predict({"x": x})["y"]
        assert y.dtype == np.float32
        np.testing.assert_array_equal(y, 2 * np.asarray(x, np.float32))


def test_mistakes_name_the_input():
    model = anekit.load(doubler(dtype="int32"), "cpu")
    for data, code, words in [
        ({"x": X.T}, "shape-mismatch", "input 'x'.*3, 2"),
        ({"x": X / 2}, None, "input 'x'.*0.5"),
        ({}, "unbound-input", "'x' is missing"),
        ({"x": X, "z": X}, "no-such-port", "no input 'z'; the inputs are: x"),
    ]:
        with pytest.raises(anekit.ArgumentError, match=words) as caught:
            model.predict(data)
        assert code in (None, caught.value.code)
    for x in (None, "text", X.astype(complex), [[object()] * 3] * 2):
        with pytest.raises(TypeError, match="input 'x'"):
            model.predict({"x": x})
    np.testing.assert_array_equal(model.predict([{"x": X}] * 2)[1]["y"], 2 * X)


def test_errors_carry_their_diagnostics(tmp_path):
    (tmp_path / "bad.mil").write_text(DURATIONS.read_text().replace("softplus(", "softminus("))
    with pytest.raises(anekit.Error, match=r"bad\.mil:11") as caught:
        anekit.load(tmp_path / "bad.mil")
    (diagnostic,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (diagnostic.line, diagnostic.code) == (11, caught.value.code)
    assert "softminus" in diagnostic.excerpt
    with pytest.raises(OSError, match=r"absent\.mil"):
        anekit.load(tmp_path / "absent.mil")
    with pytest.raises(anekit.NoDeviceError):
        anekit.Device("gpu")


def test_flexible_shapes_are_compiled_once_each(monkeypatch):
    compile, shapes = anekit.Device.compile, []

    def counted(*arguments, **options):
        shapes.append(options["shapes"]["x"][0])
        return compile(*arguments, **options)

    monkeypatch.setattr(anekit.Device, "compile", counted)
    model = anekit.load(doubler((None, 3)), "cpu")
    for rows in (1, 2, 1, 2, *range(3, 19), 18, 1):
        assert model.predict({"x": np.ones((rows, 3))})["y"].sum() == 6 * rows
    assert shapes == [*range(1, 19), 1]


@pytest.mark.parametrize("device", DEVICES)
def test_states_last_and_are_apart(device):
    model = anekit.load(counter(), device)
    first, second = model.make_state(), model.make_state()
    second.write_state("total", [10, 20])
    for _ in range(3):
        model.predict({"x": [1, 2]}, state=first)
    assert model.predict({"x": [1, 1]}, second)["y"].tolist() == [11, 21]
    assert first.read_state("total").tolist() == [3, 6]
    with pytest.raises(anekit.ArgumentError, match="make_state"):
        model.predict({"x": [1, 2]})


@pytest.mark.parametrize("device", DEVICES)
def test_views_see_runs_and_outlive_their_handles(device):
    with anekit.Device(device) as opened, opened.compile(doubler(dtype="fp16")) as program:
        request, x = anekit.Request(program), program.buffer("x")
        request.bind("x", x)
        x.view()[...] = X
        y = request.buffer("y").view()
        request.run()
        np.testing.assert_array_equal(y, 2 * X)
        np.testing.assert_array_equal(program.run({"x": x})["y"], 2 * X)
        assert x.read(np.int8).tolist() == np.asarray(x).tolist() == X.tolist()
        x.write(x.view()[::-1, ::-1])
        np.testing.assert_array_equal(x.read(), X[::-1, ::-1])
    request.close()
    x.close()
    del request, x, program, opened
    gc.collect()
    y += 1
    np.testing.assert_array_equal(y, 2 * X + 1)


def test_an_output_whose_size_varies_is_read_but_not_viewed():
    b = anekit.Builder()
    program = anekit.Device("cpu").compile(b.finish(y=b.non_zero(b.input("x", (2, 3)))))
    for x in (X, 0 * X, X + 1):
        np.testing.assert_array_equal(program.run({"x": x})["y"], np.argwhere(x))
    with pytest.raises(anekit.ArgumentError, match="read"):
        program.buffer("y").view()


def test_modules_are_saved_and_described(tmp_path):
    anekit.Module(DURATIONS).save(tmp_path / "m.mlpackage")
    with pytest.raises(anekit.Error, match=r"m\.mlpackage"):
        doubler().save(tmp_path / "m.mlpackage")
    feature = anekit.Module(tmp_path / "m.mlpackage").describe().inputs["features"]
    assert (feature.dtype, feature.shape, feature.image) == ("fp16", (32, 4), None)
    shown = "<anekit.Model features: fp16 (32, 4) -> frames: fp16 (32, 1)>"
    assert repr(anekit.load(tmp_path / "m.mlpackage", "cpu")) == shown
    assert anekit.Module.parse(DURATIONS.read_text()).functions == ["main"]


def command(*arguments):
    return json.loads(run_python("-m", "anekit_command", *arguments, "--json").stdout)


def test_check_and_estimate_agree_with_the_command():
    model = ROOT / "examples" / "models" / "feed-forward.mil"
    theirs = command("estimate", model, "--chip", "m4")
    assert anekit.estimate(model, "M4").device_ms == pytest.approx(theirs["device_ms"], rel=1e-3)
    found = [(f.rule, f.severity, list(f.chips)) for f in anekit.check(DURATIONS)]
    theirs = command("check", DURATIONS)["findings"]
    assert found == [(f["rule"], f["severity"], f["chips"]) for f in theirs] != []
    assert not list(anekit.check(DURATIONS, ignore=[rule for rule, *_ in found]))


def test_a_fault_is_found_and_repaired():
    fault = anekit.diff(DURATIONS, "sim:m5", FEATURES).first
    assert (fault.place.op, fault.place.line, fault.got) == ("softplus", 11, 0)
    repaired = anekit.legalize(DURATIONS, "m5", route="coreml", samples=FEATURES)
    assert [change.rule for change in repaired.changes] == [fault.rule]
    assert anekit.diff(repaired.module, "sim:m5", [FEATURES]).ok
    assert {port.original.name for port in anekit.legalize(doubler(), "m1").ports} == {"x", "y"}


@pytest.mark.parametrize("device", ["cpu", "sim:m4"])
def test_numpy_is_compared(device, capsys, monkeypatch):
    from anekit import numpy_bench

    monkeypatch.setattr(numpy_bench, "SETTLE_SECONDS", 0)
    assert numpy_bench.main(["--device", device, "--size", "32", "--threads", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["measured"] == (device == "cpu")
    least, most = (0, 1e-5) if device == "cpu" else (1e-5, 1e-2)  # fp32's rounding, and fp16's
    assert [row for row in report["rows"] if not least < row["error"] < most] == []
    assert len(report["rows"]) > 8
    assert all(row["speedup"] > 0 for row in report["rows"])


def test_the_command_is_inside():
    assert "anekit numpy" in run_python("-m", "anekit", "--help").stdout
    assert run_python("-m", "anekit_command", "no-such-command").returncode == 2
    assert run_python("-m", "anekit_command", "numpy", "--device", "gpu").returncode == 3
    bare = subprocess.run([ROOT / "build" / "anekit", "numpy"], capture_output=True, text=True)
    assert (bare.returncode, "Python package" in bare.stderr) == (2, True)


def test_numpy_ends_quietly_when_its_reader_has_gone():
    def close_the_pipe():
        os.dup2(os.pipe()[1], 1)  # the other end closes on exec

    result = run_python("-m", "anekit", "numpy", "--size", 32, preexec_fn=close_the_pipe)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")
