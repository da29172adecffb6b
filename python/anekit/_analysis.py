"""What a chip would make of a model: check, estimate, legalize and diff."""

import ctypes as ct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from . import _abi as abi
from . import _convert as convert
from ._arrays import Port, Samples, Shape, Shapes, c_samples, c_shapes, dtype_of, port_of, shape_of
from ._calls import AnyJob, Job, perform
from ._convert import decode, options, pointed, record, until_null
from ._device import Device, as_device
from ._handles import Native, create
from ._library import lib
from ._module import Module, Source, open_module


@dataclass(frozen=True)
class Place:
    function: str | None
    name: str | None  # of the op's result, or of the port
    op: str | None
    layer: str | None
    line: int
    column: int
    excerpt: str | None


@dataclass(frozen=True)
class Finding:
    """One cause, with every place where it occurs."""

    rule: str
    severity: str  # "note", "warning", "error" or "invalid"
    chips: tuple[str, ...]
    file: str | None
    message: str
    fix: str
    evidence: str
    places: tuple[Place, ...]

    def __str__(self) -> str:
        place = self.places[0]
        where = f"{self.file}:{place.line}" if self.file and place.line else place.name
        head = f"{self.severity} [{self.rule}] on {', '.join(self.chips)}"
        return f"{where or self.file or 'model'}: {head}: {self.message}\n  fix: {self.fix}"


@dataclass(frozen=True)
class Report:
    """The findings, the gravest first. Iterating gives them too."""

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        """Every chip that was checked will compile it. Warnings may still mean wrong values."""
        return not any(finding.severity in ("error", "invalid") for finding in self.findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)) or "no findings"


def finding_of(finding: abi.anekit_finding) -> Finding:
    return record(
        Finding,
        finding,
        severity=decode(lib.anekit_finding_severity_name(finding.severity)),
        chips=tuple(decode(finding.chips[i]) for i in range(finding.chip_count)),
        places=tuple(record(Place, p) for p in pointed(finding.places, finding.place_count)),
    )


def check(
    model: Source,
    chip: str = "all",
    *,
    route: str | None = None,
    function: str | None = None,
    shapes: Shapes | None = None,
    samples: Samples | None = None,
    ignore: str | Sequence[str] = (),
) -> Report:
    """What the chip is known to refuse, get wrong or run slowly. Only `samples` need weights."""
    chosen = options(
        abi.anekit_check_options,
        chip=chip,
        route=route,
        function=function,
        shapes=c_shapes(shapes),
        samples=c_samples(samples),
        ignore=convert.texts("ignore", ignore),
    )
    given = lib.anekit_module_check, lib.anekit_report_destroy, open_module(model, "allow"), chosen
    report = perform(lambda job: create(job, *given))
    return Report(tuple(map(finding_of, until_null(lib.anekit_report_at, report))))


@dataclass(frozen=True)
class OpEstimate:
    name: str
    op: str
    line: int
    ms: float
    bound: str  # "compute", "vector", "weights", "activations" or "none"
    flops: float


@dataclass(frozen=True)
class Estimate:
    """Predictions of the cost model, never measurements."""

    chip: str
    calibrated_on: str
    device_ms: float  # one run on resident buffers
    dispatch_ms: float
    copy_ms: float  # the extra for copying all ports from and to ordinary memory
    flops: float
    median_error: float
    p90_error: float
    has_loops: bool
    ops: tuple[OpEstimate, ...]


def estimate(
    model: Source, chip: str, *, function: str | None = None, shapes: Shapes | None = None
) -> Estimate:
    """Predicts the time of one run on a chip. It needs no weights."""
    chosen = options(abi.anekit_estimate_options, function=function, shapes=c_shapes(shapes))
    given = open_module(model, "allow"), convert.text("chip", chip), chosen
    destroy = lib.anekit_estimate_destroy
    native = perform(lambda job: create(job, lib.anekit_module_estimate, destroy, *given))
    found = native.contents
    return record(
        Estimate,
        found,
        chip=decode(found.chip[0].name),
        calibrated_on=decode(found.calibrated_on[0].name),
        ops=tuple(record(OpEstimate, op) for op in pointed(found.ops, found.op_count)),
    )


@dataclass(frozen=True)
class Change:
    rule: str
    function: str
    name: str
    op: str
    what: str
    line: int


@dataclass(frozen=True)
class PortPiece:
    name: str
    dtype: str
    shape: Shape
    offset: int


@dataclass(frozen=True)
class PortChange:
    """The original tensor, reshaped to `view`, is cut along `axis` into the pieces."""

    function: str
    original: Port
    kind: str  # of the pieces: "input" or "output"
    view: Shape
    axis: int
    pieces: tuple[PortPiece, ...]


@dataclass(frozen=True)
class Legalized:
    module: Module
    changes: tuple[Change, ...]
    ports: tuple[PortChange, ...]


def port_change_of(change: abi.anekit_port_change) -> PortChange:
    return record(
        PortChange,
        change,
        original=port_of(change.original[0]),
        kind="output" if change.kind == abi.ANEKIT_PORT_OUTPUT else "input",
        view=shape_of(change.view),
        pieces=tuple(
            record(PortPiece, piece, dtype=dtype_of(piece.type), shape=shape_of(piece.type))
            for piece in pointed(change.pieces, change.piece_count)
        ),
    )


def legalize(
    model: Source,
    chip: str,
    *,
    route: str | None = None,
    function: str | None = None,
    shapes: Shapes | None = None,
    samples: Samples | None = None,
) -> Legalized:
    """Rewrites a model for a chip, to keep or ship; `sim` and `ane` do so themselves. With the
    route "coreml" its ports stay as they are. What no rewrite can save stays, so check it."""
    chosen = options(
        abi.anekit_legalize_options,
        route=route,
        function=function,
        shapes=c_shapes(shapes),
        samples=c_samples(samples),
    )
    given = open_module(model), convert.text("chip", chip), chosen
    module = Native(lib.anekit_module_destroy)
    destroy = lib.anekit_changes_destroy
    made = perform(lambda job: create(job, lib.anekit_module_legalize, destroy, *given, module.out))
    return Legalized(
        Module._wrap(module),
        tuple(record(Change, change) for change in until_null(lib.anekit_changes_at, made)),
        tuple(map(port_change_of, until_null(lib.anekit_changes_port_at, made))),
    )


@dataclass(frozen=True)
class DiffValue:
    name: str
    op: str
    line: int
    is_output: bool
    error: float  # against the whole program in fp32
    own_error: float  # against this op alone in fp32, on the device's own inputs


@dataclass(frozen=True)
class Fault:
    """The first op that goes wrong, and its worst element."""

    place: Place
    message: str
    rule: str | None
    fix: str | None
    evidence: str | None
    own_error: float
    index: tuple[int, ...]
    wanted: float
    got: float


@dataclass(frozen=True)
class Diff:
    ok: bool
    tolerance: float
    sample: int
    error: float
    worst_port: str | None
    first: Fault | None
    explanation: str | None  # where it fails with no op at fault
    values: tuple[DiffValue, ...]


def fault_of(fault: abi.anekit_diff_fault) -> Fault:
    index = tuple(fault.index[axis] for axis in range(fault.rank))
    return record(Fault, fault, place=record(Place, fault.place[0]), index=index)


def diff(
    model: Source,
    device: Device | str,
    samples: Samples,
    *,
    tolerance: float | None = None,
    function: str | None = None,
    route: str | None = None,
    fallback: str | None = None,
) -> Diff:
    """Runs the model as written on the device and in fp32, and finds the first op at fault."""
    compiling = options(
        abi.anekit_compile_options, function=function, route=route, fallback=fallback
    )
    chosen = options(abi.anekit_diff_options, compile=ct.pointer(compiling), tolerance=tolerance)
    inputs = c_samples(samples)
    given = Device._open(as_device(device)), open_module(model), inputs, len(inputs), chosen

    def work(job: AnyJob) -> Native:
        compiling.progress = type(compiling.progress)(lambda *_: not job.is_cancelled)
        return create(job, lib.anekit_device_diff, lib.anekit_diff_result_destroy, *given)

    native = Job(work, calls_back=True).run()
    found = native.contents
    return record(
        Diff,
        found,
        first=fault_of(found.first[0]) if found.first else None,
        values=tuple(record(DiffValue, v) for v in pointed(found.values, found.value_count)),
    )


def chips() -> list[str]:
    """The names that `check`, `estimate`, `legalize` and "sim:CHIP" take."""
    found = until_null(lambda _, index: lib.anekit_chip_at(index), None)
    return [decode(chip.name) for chip in found]
