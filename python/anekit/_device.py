"""Devices, and the programs and requests that run on them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict, TypeVar

from numpy.typing import ArrayLike

from . import _abi as abi
from . import _convert as convert
from ._arrays import Array, Port, Samples, Shapes, as_array, c_samples, c_shapes, port_of
from ._buffer import Buffer, NativeBuffer, using
from ._calls import AnyJob, Job, perform, perform_here, process
from ._convert import Path, decode, flag, options, pointed, record
from ._errors import Diagnostic, Error, NoDeviceError, refusal
from ._handles import Handle, Native, create
from ._library import lib
from ._module import Source, open_module

T = TypeVar("T")
# A run that is known to take less stays on the caller's thread, and saves the hand-over.
BRIEF_RUN_SECONDS = 0.05


@dataclass(frozen=True)
class Fallback:
    """An op that `sim` or `ane` leaves to the CPU."""

    name: str
    op: str
    rule: str | None
    reason: str
    line: int


class CompileOptions(TypedDict):
    function: str | None
    route: str | None
    fallback: str | None
    as_written: bool
    no_check: bool


class Device(Handle[Native]):
    """Where programs run: "auto", "ane", "cpu", "ref" or "sim:CHIP". Threads may share it."""

    def __init__(
        self, name: str = "auto", *, threads: int | None = None, cache_folder: Path | None = None
    ) -> None:
        chosen = options(
            abi.anekit_device_options,
            threads=convert.positive("threads", threads),
            cache_folder=convert.optional_path("cache_folder", cache_folder),
        )
        given = (
            lib.anekit_device_open,
            lib.anekit_device_destroy,
            convert.text("name", name),
            chosen,
        )
        if process.has_lost_ane and name.lower() in ("auto", "ane"):
            message = 'the Neural Engine does not survive fork(); start processes with "spawn"'
            raise NoDeviceError(message, [Diagnostic("error", "forked", message)])
        self._adopt(perform(lambda job: create(job, *given)))
        if self.name == "ane":
            process.has_opened_ane = True

    @property
    def name(self) -> str:
        """The device that computes, so never "auto"."""
        return decode(lib.anekit_device_name(Device._open(self)))

    @property
    def detail(self) -> str:
        """For people, such as "avx2, 8 threads"."""
        return decode(lib.anekit_device_detail(Device._open(self)))

    def compile(
        self,
        model: Source,
        *,
        function: str | None = None,
        shapes: Shapes | None = None,
        samples: Samples | None = None,
        route: str | None = None,
        fallback: str | None = None,
        as_written: bool = False,
        no_check: bool = False,
    ) -> "Program":
        """Compiles one function for one set of shapes. The other options are for `sim` and `ane`,
        as in `anekit run`: `samples` are typical inputs, which the scales come from."""
        device = Device._open(self)
        chosen = options(
            abi.anekit_compile_options,
            function=function,
            shapes=c_shapes(shapes),
            samples=c_samples(samples),
            route=route,
            fallback=fallback,
            as_written=flag("as_written", as_written),
            no_check=flag("no_check", no_check),
        )
        module = open_module(model)

        def work(job: AnyJob) -> NativeProgram:
            if job.calls_back:
                chosen.progress = type(chosen.progress)(lambda *_: not job.is_cancelled)
            return NativeProgram(job, device, module, chosen)

        # Only Apple's compiler reports progress.
        return Program._wrap(Job(work, calls_back=self.name == "ane").run())

    def __repr__(self) -> str:
        return f"<anekit.Device {'closed' if self.closed else f'{self.name}: {self.detail}'}>"


def as_device(device: Device | str, threads: int | None = None) -> Device:
    if isinstance(device, str):
        return Device(device, threads=threads)
    Device._open(device, "a device that is not a name")
    if threads is not None:
        raise refusal("bad-argument", "an open Device has its threads already")
    return device


class NativeProgram(Native):
    def __init__(
        self, job: AnyJob, device: Native, module: Native, chosen: abi.anekit_compile_options
    ) -> None:
        super().__init__(lib.anekit_program_destroy)
        job(lib.anekit_device_compile, device, module, chosen, self.out)
        self.ports = [port_of(port) for port in convert.until_null(lib.anekit_program_port, self)]
        self.inputs = {port.name: port for port in self.ports if port.kind != "output"}
        self.outputs = {port.name: port for port in self.ports if port.kind == "output"}
        self.has_steady_cost = has_steady_cost(module, chosen)
        self.is_brief = False

    def find(self, name: str) -> Port:
        convert.text("a port's name", name)
        if port := self.inputs.get(name) or self.outputs.get(name):
            return port
        names = ", ".join(self.inputs | self.outputs)
        raise refusal("no-such-port", f"there is no port '{name}'; the program has: {names}")

    def perform(self, work: Callable[[AnyJob], T]) -> T:
        """For work that includes one run."""

        def timed(job: AnyJob) -> T:
            start = time.perf_counter()
            result = work(job)
            self.is_brief = self.has_steady_cost and time.perf_counter() - start < BRIEF_RUN_SECONDS
            return result

        return perform_here(timed) if self.is_brief else perform(timed)


def has_steady_cost(module: Native, chosen: abi.anekit_compile_options) -> bool:
    """False where a loop, a branch or a size depends on the data."""
    asked = options(abi.anekit_summary_options, function=chosen.function)
    asked.shapes, asked.shape_count = chosen.shapes, chosen.shape_count
    summary = Native(lib.anekit_summary_destroy)
    if lib.anekit_module_summarize(module, asked, summary.out, None):
        return False
    return not (summary.contents.is_approximate or summary.contents.shape_problem)


class NativeRequest(Native):
    """Its methods are for a job that holds its lock, or has it to itself."""

    def __init__(self, job: AnyJob, program: NativeProgram) -> None:
        super().__init__(lib.anekit_request_destroy)
        job(lib.anekit_request_create, program, self.out)
        self.program = program
        self.bound: dict[str, NativeBuffer] = {}

    def bind(self, job: AnyJob, name: str, buffer: NativeBuffer) -> None:
        if self.bound.get(name) is not buffer:
            job(lib.anekit_request_bind, self, name.encode(), buffer)
            self.bound[name] = buffer

    def buffer(self, job: AnyJob, name: str) -> NativeBuffer:
        if name not in self.bound:
            self.bind(job, name, NativeBuffer(job, self.program, self.program.find(name)))
        return self.bound[name]

    def run(self, job: AnyJob) -> None:
        for port in self.program.ports:
            if port.kind == "state" or port.name not in self.program.inputs:
                self.buffer(job, port.name)
        using(job, self.bound.values(), lambda: job(lib.anekit_request_run, self))


class Runner:
    """A request for `Program.run`, with buffers that nobody else sees."""

    def __init__(self, job: AnyJob, program: NativeProgram) -> None:
        self.request = NativeRequest(job, program)
        self.own: dict[str, NativeBuffer] = {}

    def run(self, job: AnyJob, inputs: dict[str, Array | NativeBuffer]) -> dict[str, Array]:
        request, program = self.request, self.request.program
        shared = []
        for name, value in inputs.items():
            if isinstance(value, NativeBuffer):
                shared.append(value)
                request.bind(job, name, value)
                continue
            if name not in self.own:
                self.own[name] = NativeBuffer(job, program, program.inputs[name])
            request.bind(job, name, self.own[name])
            try:
                self.own[name].write(job, value)
            except Error as error:
                where = f"input '{name}': "
                named = [replace(d, message=where + d.message) for d in error.diagnostics]
                raise type(error)(f"{where}{error}", named) from None
        outputs = {name: request.buffer(job, name) for name in program.outputs}

        def compute() -> dict[str, Array]:
            job(lib.anekit_request_run, request)
            return {name: buffer.read(job) for name, buffer in outputs.items()}

        return using(job, shared, compute) if shared else compute()


def check_names(wanted: Mapping[str, object], given: Mapping[str, object]) -> None:
    for name in given:
        if name not in wanted:
            names = ", ".join(wanted) or "none"
            raise refusal("no-such-port", f"there is no input '{name}'; the inputs are: {names}")
    for name in wanted:
        if name not in given:
            raise refusal("unbound-input", f"input '{name}' is missing")


class Program(Handle[NativeProgram]):
    """One function, compiled for one device and one set of shapes. Threads may share it."""

    _idle: list[Runner]

    def __init__(self) -> None:
        raise TypeError("a Program comes from Device.compile")

    def _adopt(self, inner: Any) -> "Program":
        self._idle = []
        return super()._adopt(inner)

    def close(self) -> None:
        super().close()
        self._idle = []

    @property
    def ports(self) -> list[Port]:
        """Inputs and states in declared order, then outputs."""
        return list(Program._open(self).ports)

    @property
    def dispatches(self) -> int:
        """How many times one run hands work to a device."""
        return int(lib.anekit_program_dispatch_count(Program._open(self)))

    @property
    def fallbacks(self) -> list[Fallback]:
        native = Program._open(self)
        placement = lib.anekit_program_placement(native)
        ops = pointed(placement[0].fallbacks, placement[0].fallback_count) if placement else []
        return [record(Fallback, op) for op in ops]

    def buffer(self, port: str) -> Buffer:
        """A zeroed buffer in the layout of that port. It fits any port of the same type."""
        native = Program._open(self)
        return Buffer._wrap(perform_here(lambda job: NativeBuffer(job, native, native.find(port))))

    def run(self, inputs: Mapping[str, ArrayLike | Buffer]) -> dict[str, Array]:
        """Runs once, and returns copies of the outputs. A state must be given as a Buffer."""
        native, idle = Program._open(self), self._idle
        given = convert.mapping("inputs", inputs)
        check_names(native.inputs, given)
        for name, value in given.items():
            if isinstance(value, Buffer) or native.inputs[name].kind == "state":
                given[name] = Buffer._open(value, f"state '{name}'")
            else:
                given[name] = as_array(f"input '{name}'", value)

        def work(job: AnyJob) -> dict[str, Array]:
            try:
                runner = idle.pop()
            except IndexError:
                runner = Runner(job, native)
            outputs = runner.run(job, given)
            idle.append(runner)
            return outputs

        return native.perform(work)


class Request(Handle[NativeRequest]):
    """A program with a buffer bound to each port, to run without copies. Threads take turns."""

    def __init__(self, program: Program) -> None:
        native = Program._open(program, "program")
        self._adopt(perform_here(lambda job: NativeRequest(job, native)))

    def bind(self, port: str, buffer: Buffer) -> None:
        """One buffer may be bound to an input and an output, to carry a value from run to run."""
        native, bound = Request._open(self), Buffer._open(buffer, "buffer")
        name = native.program.find(port).name

        def work(job: AnyJob) -> None:
            with native.lock, bound.lock:
                native.bind(job, name, bound)

        perform_here(work)

    def buffer(self, port: str) -> Buffer:
        """The buffer that is bound to a port. If there is none, a zeroed one is bound."""
        native = Request._open(self)
        name = native.program.find(port).name

        def work(job: AnyJob) -> NativeBuffer:
            with native.lock:
                return native.buffer(job, name)

        return Buffer._wrap(perform_here(work))

    def run(self) -> None:
        """After a failure or an interrupt, outputs and states hold unspecified values."""
        native = Request._open(self)

        def work(job: AnyJob) -> None:
            with native.lock:
                native.run(job)

        native.program.perform(work)
