"""The command against the double: what takes a process of its own, or two."""

import csv
import io
import json
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
ROUTES = ("client", "memory", "e5rt")
CHANNELS, WIDTH = 24, 45
ACTIVATION = f"tensor<fp16, [1, {CHANNELS}, 1, {WIDTH}]>"
WEIGHT = f"tensor<fp16, [{CHANNELS}, {CHANNELS}, 1, 1]>"
MODEL = f"""program(1.3)
{{
    func main<ios18>({ACTIVATION} x, {ACTIVATION} skip, {ACTIVATION} gain) {{
        {WEIGHT} w = const()[val = {WEIGHT}(
            BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64)))];
        {ACTIVATION} mixed = conv(x = x, weight = w);
        {ACTIVATION} sum = add(x = mixed, y = skip);
        {ACTIVATION} y = softmax(x = sum, axis = int32(1));
        {ACTIVATION} bent = tanh(x = mixed);
        {ACTIVATION} a = mul(x = bent, y = gain);
        tensor<fp16, [1, {CHANNELS}, 1, 1]> means = reduce_mean(
            x = sum, axes = tensor<int32, [1]>([3]), keep_dims = bool(true));
    }} -> (y, means, a);
    func ranks<ios18>(tensor<fp16, [70]> v, tensor<fp32, [3, 33]> m, tensor<fp16, [2, 3, 5]> t,
                      tensor<fp16, [2, 3, 4, 5, 7]> f) {{
        tensor<fp16, [70]> v2 = sigmoid(x = v);
        tensor<fp32, [3, 33]> m2 = mul(x = m, y = m);
        tensor<fp16, [2, 3, 3]> t2 = matmul(x = t, y = t, transpose_y = bool(true));
        tensor<fp16, [2, 3, 4, 5, 7]> f2 = relu(x = f);
    }} -> (v2, m2, t2, f2);
}}
"""


class Mac:
    """A pretended Mac, whose caches last from one command to the next."""

    def __init__(self, anekit, folder):
        self.anekit, self.folder, self.serial = anekit, folder, iter(range(1000))
        self.cache = folder / "cache"

    def __call__(self, *args, double="", **options):
        """The result's `counts` has the double's counters, summed over the processes."""
        report = self.folder / f"report-{next(self.serial)}"
        variables = {
            "ANEKIT_DOUBLE": f"folder={self.folder / 'mac'},report={report},{double}",
            "ANEKIT_CACHE_DIR": str(self.cache),
            "ANEKIT_ANE_PAUSE_MS": "0",
        }
        result = self.anekit(*args, env=variables, **options)
        lines = report.read_text().splitlines() if report.exists() else []
        reports = [json.loads(line) for line in lines]
        assert all(r.pop("live") == "" and r["blocks"] == 0 for r in reports), lines
        result.counts = {key: sum(r[key] for r in reports) for r in reports for key in r}
        return result

    def run(self, model, *flags, device="ane", check=True, **options):
        """Adds `outputs`, the bytes of each output's file, and `route`."""
        out = self.folder / f"out-{next(self.serial)}"
        flags += ("--device", device, "--random-inputs", 1, "--output-dir", out, "--json")
        result = self("run", model, *flags, check=check, **options)
        result.outputs = {path.name: path.read_bytes() for path in out.glob("*.npy")}
        result.route = json.loads(result.stdout).get("route") if result.returncode == 0 else None
        return result

    def agrees(self, model, *flags, chip="m4", double=""):
        """Runs on ane, and requires the very bits that sim gives."""
        result = self.run(model, *flags, double=f"chip={chip},{double}")
        assert result.outputs, result.stderr
        assert result.outputs == self.run(model, *flags, device=f"sim:{chip}").outputs
        assert result.counts[f"{result.route}_evaluations"] > 0
        return result


@pytest.fixture
def mac(anekit, tmp_path):
    return Mac(anekit, tmp_path)


@pytest.fixture
def model(tmp_path):
    weights = np.random.default_rng(1).normal(0, 0.3, CHANNELS**2).astype("<f2").tobytes()
    header = struct.pack("<II56xIIQQ40x", 1, 2, 0xDEADBEEF, 1, len(weights), 128)
    folder = tmp_path / "a model"
    (folder / "weights").mkdir(parents=True)
    (folder / "weights" / "weight.bin").write_bytes(header + weights)
    (folder / "model.mil").write_text(MODEL)
    return folder / "model.mil"


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x08
    path.write_bytes(data)


@pytest.mark.parametrize("chip", ["m1", "m4", "m5"])
@pytest.mark.parametrize("function", ["main", "ranks"])
@pytest.mark.parametrize("route", ROUTES)
def test_equals_sim_bit_for_bit(mac, model, route, function, chip):
    assert mac.agrees(model, "--route", route, "--function", function, chip=chip).route == route


@pytest.mark.parametrize("route", ROUTES)
def test_a_real_model_equals_sim(mac, corpus, route):
    mac.agrees(
        corpus / "mlmodelc" / "silero_vad_v6.mlmodelc", "--route", route, "--fallback", "cpu"
    )


def test_outputs_whose_shapes_only_folding_fixes(mac, corpus):
    result = mac.agrees(corpus / "mlpackage" / "dtln_aec_128_part1.mlpackage")
    assert np.load(io.BytesIO(result.outputs["Identity.npy"])).shape == (1, 1, 257)


def test_auto_is_the_engine_where_there_is_one(mac, model):
    assert mac.run(model, device="auto").route == "client"
    assert mac.run(model, device="auto", double="has-ane=0").route is None
    refused = mac.run(model, double="has-ane=0", check=False)
    assert refused.returncode == 3 and "sim" in refused.stderr


def test_an_unknown_chip_gets_a_warning(mac, model):
    result = mac.agrees(model, chip="m5", double="brand=Apple M9 Max")
    assert "warning" in result.stderr and "M9" in result.stderr


def test_a_second_process_compiles_nothing(mac, model):
    first, second = mac.agrees(model), mac.agrees(model)
    assert (first.counts["compiles"], second.counts["compiles"]) == (2, 0)  # with the trial
    assert second.counts["loads"] == 1


def test_one_changed_weight_byte_compiles(mac, model):
    for route in ("client", "memory"):
        before = mac.agrees(model, "--route", route)
        flip_byte(model.parent / "weights" / "weight.bin", -1)
        after = mac.agrees(model, "--route", route)
        assert after.counts["compiles"] == 1 and after.outputs != before.outputs


def test_an_os_update_compiles_and_tries_the_route_again(mac, model):
    mac.agrees(model)
    assert mac.agrees(model, double="os-build=26A1,os-version=27.0").counts["compiles"] == 2


@pytest.mark.parametrize("route", ROUTES)
def test_processes_share_a_cache(mac, model, route):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: mac.agrees(model, "--route", route), range(12)))


def damage_weights(entry):
    flip_byte(next(entry.rglob("weight.bin")), -1)


DAMAGES = {
    "a flipped weight": damage_weights,
    "a flipped letter": lambda entry: flip_byte(next(entry.rglob("model.mil")), -40),
    "no weights": lambda entry: next(entry.rglob("weight.bin")).unlink(),
    "all emptied": lambda entry: [f.write_bytes(b"") for f in entry.rglob("*") if f.is_file()],
}


@pytest.mark.parametrize("daemon_forgets", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_cache_entry(mac, model, damage, daemon_forgets):
    mac.agrees(model, "--route", "client")
    (entry,) = json.loads(mac("cache", "list", "--json", check=True).stdout)["entries"]
    DAMAGES[damage](Path(entry["path"]))
    if daemon_forgets:
        (mac.folder / "mac" / "aned").rename(mac.folder / "forgotten")
    mac.agrees(model, "--route", "client")


@pytest.mark.parametrize("route", ["client", "memory"])
def test_a_damaged_compiled_program_is_purged(mac, model, route):
    mac.agrees(model, "--route", route)
    next((mac.folder / "mac" / "aned").rglob("model.mil")).write_text("rubbish")
    counts = mac.agrees(model, "--route", route).counts
    assert (counts["purges"], counts["compiles"]) == (1, 1)


@pytest.mark.parametrize("fault", ["compile-fails=1", "load-fails=3", "evaluate-fails=1"])
def test_a_route_that_fails_its_trial_is_skipped_and_remembered(mac, model, fault):
    first = mac.agrees(model, double=fault)
    assert first.route == "memory" and "client" in first.stderr
    second = mac.agrees(model)
    assert (second.route, second.counts["client_evaluations"]) == ("memory", 0)


def test_a_trial_that_ends_the_process_is_not_repeated(mac, model):
    assert mac.run(model, double="compile-throws=1", check=False).returncode == 134
    second = mac.agrees(model)
    assert second.route == "memory" and "crashed or was stopped" in second.stderr
    assert mac.agrees(model).counts["client_evaluations"] == 0


def test_first_runs_at_once_do_not_take_each_other_for_crashes(mac, model):
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda _: mac.run(model, double="compile-slow=1"), range(4))
        assert {run.route for run in runs} == {"client"}


@pytest.mark.parametrize(
    ("fault", "route", "cause"),
    [
        ("compile-fails=1", "memory", "ANECCompile() FAILED"),
        ("compile-fails=always", None, "ANECCompile() FAILED"),
        ("missing=NSError", None, "NSError is missing"),
    ],
)
def test_auto_says_why_it_falls_back(mac, model, fault, route, cause):
    result = mac.run(model, device="auto", double=fault)
    assert result.route == route and "warning" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("function", ["main", "ranks"])  # with weights, and without
@pytest.mark.parametrize("route", ["client", "memory"])
def test_clearing_the_cache_purges_the_daemons(mac, model, route, function):
    daemon = mac.folder / "mac" / "aned"
    mac.run(model, "--route", route, "--function", function)
    assert list(daemon.iterdir())
    mac("cache", "clear", check=True)
    assert not list(daemon.iterdir())


def test_a_function_without_inputs_never_reaches_the_compiler(mac, tmp_path):
    (tmp_path / "none.mil").write_text(
        """program(1.3) { func main<ios18>() {
            tensor<fp16, [2]> y = const()[val = tensor<fp16, [2]>([1, 2])];
        } -> (y); }"""
    )
    result = mac.run(tmp_path / "none.mil", check=False)
    assert "has no inputs" in result.stderr and result.counts["compiles"] == 0


def test_no_variable_of_the_trial_is_called_const(mac, model):
    mac.run(model)
    texts = [path.read_text() for path in mac.cache.rglob("model.mil")]
    assert len(texts) == 2 and not any(" const = " in text for text in texts)


def test_no_route_works(mac, model):
    result = mac.run(model, double="compile-fails=always", check=False)
    assert result.returncode == 3 and "doctor" in result.stderr
    assert "ANECCompile() FAILED" in result.stderr
    mac.agrees(model)


@pytest.mark.parametrize("name", ["_ANEClient", "_ANEModel"])
def test_a_missing_class_disables_its_route(mac, model, name):
    result = mac.agrees(model, double=f"missing={name}")
    assert result.route == "memory" and name in result.stderr
    refused = mac.run(model, "--route", "client", double=f"missing={name}", check=False)
    assert refused.returncode == 3 and name in refused.stderr


def published_names(column):
    """Of the private classes, those that the backend's table of messages mentions."""
    table = (ROOT / "src" / "backend" / "ane" / "messages.inc").read_text()
    used = set(re.findall(r'"([^"]+)"', re.sub(r"MESSAGE\(PROBE,.*", "", table)))
    with (ROOT / "tests" / "apple" / "selectors.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return sorted({row[column] for row in rows if row["class"].startswith("_ANE")} & used)


@pytest.mark.parametrize(
    "fault",
    [f"missing={name}" for name in published_names("class") + published_names("selector")]
    + [f"changed={name}" for name in published_names("selector")],
)
def test_whatever_is_missing_or_changed_is_never_called(mac, model, fault):
    """The double ends the process if it is."""
    expected = mac.run(model, device="sim:m4").outputs
    for route in ("client", "memory"):
        result = mac.run(model, "--route", route, double=fault, check=False)
        if result.returncode == 0:
            assert result.outputs == expected
        else:
            assert result.returncode == 3 and fault.split("=")[1] in result.stderr


def test_the_folder_for_a_kept_bundle_outlives_the_program(mac, model, tmp_path):
    """The double writes no bundle, so a file stands in for an earlier one."""
    kept = tmp_path / "new/kept"
    mac.run(model, "--route", "e5rt", "--keep-bundle", kept)
    (kept / "H16G.e5").touch()
    mac.run(model, "--route", "e5rt", "--keep-bundle", kept)
    assert (kept / "H16G.e5").exists()
    result = mac.run(model, "--route", "e5rt", "--keep-bundle", kept / "H16G.e5", check=False)
    assert result.returncode == 1 and "cannot create the folder" in result.stderr
