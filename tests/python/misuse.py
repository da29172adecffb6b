"""Scenes that would kill or hang a careless binding. Usage: misuse.py SCENE, in an empty folder."""

import copy
import gc
import os
import pickle
import resource
import signal
import socket
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
from python_support import BYTE_LLAMA, TEXT, TRAINING, anekit, counter, doubler, looper

ENDLESS = {"turns": 4_000_000}
process = anekit._calls.process


def until(condition):
    while not condition():
        time.sleep(0.002)


def in_background(work):
    threading.Thread(target=work, daemon=True).start()


def refused(work, kind=anekit.ArgumentError):
    try:
        work()
    except kind:
        return
    raise AssertionError("it was not refused")


def interrupted(work, is_under_way):
    """The work would take far longer than the test's timeout, and so would what it leaves."""

    def press():
        until(is_under_way)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    in_background(press)
    refused(work, KeyboardInterrupt)
    until(lambda: not process.jobs)


def is_computing():
    """Becomes true once the process has spent a while on the work."""
    start = time.process_time()
    return lambda: process.jobs and time.process_time() > start + 0.05


def ctrl_c_in_a_run():
    for device in ("cpu", "ref"):
        model = anekit.load(looper(512 if device == "cpu" else 128), device, threads=1)
        assert model.predict({"turns": 0})["count"] == 0  # a brief run says nothing of the next
        interrupted(lambda: model.predict(ENDLESS), is_computing())  # noqa: B023
        assert model.predict({"turns": 2})["count"] == 2


def ctrl_c_in_a_compile():
    module, device = looper(512), anekit.Device("sim:m4", threads=1)
    interrupted(lambda: device.compile(module, samples=ENDLESS, fallback="cpu"), is_computing())


def ctrl_c_in_training_and_generation():
    steps = []
    settings = {"steps": 10**9, **TRAINING}
    interrupted(
        lambda: anekit.train(BYTE_LLAMA, TEXT, "out", on_update=steps.append, **settings),
        lambda: len(steps) > 2,
    )
    with anekit.Trainer(BYTE_LLAMA, TEXT, "out", resume=True, **settings) as trainer:
        assert trainer.info.step - len(steps) in (0, 1)
    llm = anekit.LanguageModel("out", "cpu", threads=1)
    wanted = llm.generate("a", max_tokens=8).ids

    def write_for_ever():
        while True:
            llm.generate("a", max_tokens=None, ignore_eos=True)

    interrupted(write_for_ever, is_computing())
    assert llm.generate("a", max_tokens=8).ids == wanted


def ctrl_c_in_a_download():
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        address = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        os.environ.update(HF_ENDPOINT=address, HF_HUB_OFFLINE="0", HF_HOME="home", no_proxy="*")
        os.environ["HF_TOKEN"] = "hf_made_up"
        callers = []
        interrupted(
            lambda: anekit.fetch("owner/tiny", cache_folder="cache"),
            lambda: not callers.append(silent_hub.accept()),
        )


def ctrl_c_at_any_moment():
    """None is lost, and none leaves a lock held, even while its traceback lives as in a REPL."""
    model = anekit.load(doubler(), "cpu", threads=1)
    request = anekit.Request(model.device.compile(model.module))
    x, y = request.buffer("x"), request.buffer("y").view()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    kept = []
    for delay in np.random.default_rng(0).uniform(1e-5, 1e-3, 400).tolist():
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                x.write(model.predict({"x": np.ones((2, 3))})["y"])
                request.run()
                model.module.describe()
        except KeyboardInterrupt as error:
            kept.append(error)
    x.write(np.full((2, 3), 3))
    request.run()
    assert y.sum() == 36


def handles_are_freed():
    def most_megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
            20 if sys.platform == "darwin" else 10
        )

    gc.disable()  # so that a cycle shows too
    before, weights = most_megabytes(), np.ones(1 << 19, np.float32)
    for _ in range(60):
        b = anekit.Builder()
        model = anekit.load(b.finish(y=b.input("x", weights.shape) * weights), "cpu", threads=1)
        model.predict({"x": weights})
        model.device.compile(model.module).buffer("x").view().fill(1)
    assert most_megabytes() - before < 60  # each leak would take 120


def closing_during_a_run():
    device, module = anekit.Device("cpu", threads=2), looper(64)
    program = device.compile(module)
    request = anekit.Request(program)
    turns, count = request.buffer("turns"), request.buffer("count")
    turns.write(2000)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(request.run)
        until(lambda: process.jobs or running.done())
        for handle in (device, module, program, request, turns):
            handle.close()
        running.result()
    assert count.read() == 2000
    for work in (request.run, turns.read, module.describe, lambda: program.buffer("y")):
        refused(work)


def threads_on_one_handle():
    request = anekit.Request(program := anekit.Device("cpu", threads=1).compile(counter()))
    model, b = anekit.load(doubler((None,)), "cpu", threads=1), anekit.Builder()
    request.buffer("x").write([1, 2])
    x = b.input("x", (2,))

    def work(number):
        request.run()
        request.bind("y", program.buffer("y"))
        assert request.buffer("total").view().size == 2
        assert model.predict({"x": [number] * (1 + number % 5)})["y"][0] == 2 * number
        try:
            b.finish(y=x) if number == 100 else b.relu(x + number)
        except anekit.ArgumentError as error:
            assert number != 100
            assert "closed" in str(error) or "finished" in str(error)

    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))
    assert request.buffer("total").read().tolist() == [200, 400]


def in_child(work):
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        work()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0


def forking():
    model = anekit.load(looper(256), "cpu", threads=2)
    model.predict({"turns": 1})

    def use(model):
        assert model.predict({"turns": 3})["count"] == 3

    in_child(lambda: use(model))
    is_busy = is_computing()
    in_background(lambda: refused(lambda: model.predict(ENDLESS), anekit.CancelledError))
    until(is_busy)
    in_child(lambda: (refused(lambda: use(model)), use(anekit.load(looper(), "cpu"))))


def forking_after_opening_ane():
    with mock.patch.object(anekit.Device, "name", "ane"):
        device = anekit.Device("cpu")

    def use():
        refused(lambda: device.compile(doubler()))
        refused(anekit.Device, anekit.NoDeviceError)
        anekit.load(doubler(), "cpu")

    in_child(use)
    device.compile(doubler())


def exiting_with_work_in_flight():
    anekit.train(BYTE_LLAMA, TEXT, "out", steps=1, **TRAINING)
    trainer = anekit.Trainer(BYTE_LLAMA, TEXT, steps=10**9, **TRAINING)
    model = anekit.load(looper(512), "cpu", threads=2)
    global stream
    stream = anekit.LanguageModel("out", "cpu").stream("a", max_tokens=None, ignore_eos=True)
    is_busy = is_computing()
    in_background(lambda: refused(lambda: model.predict(ENDLESS), anekit.CancelledError))
    in_background(lambda: refused(trainer.run, anekit.Error))
    until(is_busy)
    next(stream, None)


def finalizers_use_handles():
    """The collector runs them in any order, and at exit no other thread runs."""

    class Holder:
        def __init__(self, model, trainer):
            self.model, self.trainer, self.cycle = model, trainer, self

        def __del__(self):
            print(self.model.predict({"turns": 2})["count"], self.trainer.step().step)
            self.trainer.close()

    def hold():
        return Holder(anekit.load(looper(8), "cpu"), anekit.Trainer(BYTE_LLAMA, TEXT, **TRAINING))

    hold()
    gc.collect()
    global until_exit
    until_exit = hold()


def copying_handles():
    model, b = anekit.load(counter(), "cpu"), anekit.Builder()
    program = model.device.compile(model.module)
    handles = model, model.module, model.device, model.make_state(), b, b.input("x", ()), program
    for handle in (*handles, program.buffer("x"), anekit.Request(program)):
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
            refused(lambda: duplicate(handle), TypeError)  # noqa: B023
    for kind in (anekit.Module, anekit.Device, anekit.Buffer):
        refused(kind.__new__(kind).__enter__)
    refused(lambda: anekit.Buffer.read(program), TypeError)
    assert np.isfinite(model.predict({"x": [1, 2]}, model.make_state())["y"]).all()


globals()[sys.argv[1]]()
