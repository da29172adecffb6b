"""Modules: verified MIL programs with their weights."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _abi as abi
from . import _convert as convert
from ._arrays import Port, Shape, Shapes, c_shapes, port_of, shape_of
from ._calls import AnyJob, perform, perform_here
from ._convert import Path, decode, options, pointed, record
from ._handles import Handle, Native, create
from ._library import lib

MissingWeights = Literal["fail", "allow", "random"]
MISSING_WEIGHTS = {
    "fail": abi.ANEKIT_MISSING_WEIGHTS_FAIL,
    "allow": abi.ANEKIT_MISSING_WEIGHTS_ALLOW,
    "random": abi.ANEKIT_MISSING_WEIGHTS_RANDOM,
}
COLOR_SPACES = {
    abi.ANEKIT_COLOR_GRAY: "gray",
    abi.ANEKIT_COLOR_RGB: "rgb",
    abi.ANEKIT_COLOR_BGR: "bgr",
    abi.ANEKIT_COLOR_GRAY_FP16: "gray-fp16",
}


@dataclass(frozen=True)
class Feature(Port):
    """A port, with what a Core ML model says about it."""

    text: str
    image: str | None  # "rgb", "bgr", "gray" or "gray-fp16"
    default_shape: Shape | None
    ranges: tuple[tuple[int, int | None], ...]  # the least and greatest size of each axis
    enumerated: tuple[Shape, ...]
    is_optional: bool
    default_value: float  # fills an optional input that is left out


@dataclass(frozen=True)
class Description:
    """One function's ports by name, and the model's metadata."""

    inputs: dict[str, Feature]
    states: dict[str, Feature]
    outputs: dict[str, Feature]
    text: str
    author: str
    license: str
    version: str
    user_defined: dict[str, str]
    labels: tuple[str, ...]  # of a classifier: one for each element of `probabilities`
    probabilities: str | None


def feature_of(feature: abi.anekit_feature) -> Feature:
    port = port_of(feature.port.contents)
    axes = range(len(port.shape) if feature.least else 0)
    return Feature(
        **vars(port),
        text=decode(feature.text),
        image=COLOR_SPACES.get(feature.color_space),
        default_shape=shape_of(feature.default_shape.contents) if feature.default_shape else None,
        ranges=tuple(
            (feature.least[i], None if feature.greatest[i] < 0 else feature.greatest[i])
            for i in axes
        ),
        enumerated=tuple(shape_of(feature.enumerated[i]) for i in range(feature.enumerated_count)),
        is_optional=feature.is_optional,
        default_value=feature.default_value,
    )


def description_of(found: abi.anekit_description) -> Description:
    features = [feature_of(feature) for feature in pointed(found.features, found.feature_count)]
    entries = [found.user_defined[i] for i in range(found.user_defined_count)]
    return record(
        Description,
        found,
        inputs={feature.name: feature for feature in features if feature.kind == "input"},
        states={feature.name: feature for feature in features if feature.kind == "state"},
        outputs={feature.name: feature for feature in features if feature.kind == "output"},
        user_defined={decode(entry.key): decode(entry.value) for entry in entries},
        labels=tuple(decode(found.labels[i]) for i in range(found.label_count)),
    )


def load_options(missing_weights: MissingWeights, seed: int) -> abi.anekit_load_options:
    missing = convert.choice("missing_weights", missing_weights, MISSING_WEIGHTS)
    return options(abi.anekit_load_options, missing_weights=missing, seed=seed)


class Module(Handle[Native]):
    """A program with its weights. It never changes, and any number of threads may use it."""

    def __init__(
        self, path: Path, *, missing_weights: MissingWeights = "fail", seed: int = 0
    ) -> None:
        """Reads a .mil file, an .mlmodelc or an .mlpackage. Where a weight file is absent, "allow"
        gives a module that cannot run, and "random" stands in seeded values."""
        given = convert.path("path", path), load_options(missing_weights, seed)
        self._adopt(make_module(lib.anekit_module_load, *given))

    @staticmethod
    def parse(
        text: str,
        *,
        folder: Path | None = None,
        missing_weights: MissingWeights = "fail",
        seed: int = 0,
    ) -> "Module":
        """Reads MIL text. `folder` stands for @model_path."""
        source = convert.utf8("text", text)
        given = convert.optional_path("folder", folder), load_options(missing_weights, seed)
        return Module._wrap(make_module(lib.anekit_module_parse, source, len(source), *given))

    @property
    def functions(self) -> list[str]:
        native = Module._open(self)
        return [decode(f.name) for f in convert.until_null(lib.anekit_module_function, native)]

    def describe(self, function: str | None = None) -> Description:
        native = Module._open(self)
        name = None if function is None else convert.text("function", function)

        def work(job: AnyJob) -> Description:
            destroy = lib.anekit_description_destroy
            found = create(job, lib.anekit_module_describe, destroy, native, name)
            return description_of(found.contents)

        return perform_here(work)

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        """Writes the format that the path's ending names, whole or not at all."""
        chosen = options(abi.anekit_save_options, overwrite=convert.flag("overwrite", overwrite))
        given = Module._open(self), convert.path("path", path), chosen
        perform(lambda job: job(lib.anekit_module_save, *given))


Source = Module | Path


def make_module(function: Any, *arguments: Any) -> Native:
    return perform(lambda job: create(job, function, lib.anekit_module_destroy, *arguments))


def open_module(model: object, missing_weights: MissingWeights = "fail") -> Native:
    """From a Module or a path."""
    if isinstance(model, str | bytes | os.PathLike):
        model = Module(os.fsdecode(model), missing_weights=missing_weights)
    return Module._open(model, "a model that is not a path")


def gradients(
    model: Source,
    *,
    by: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    function: str | None = None,
    shapes: Shapes | None = None,
) -> Module:
    """A module that also gives NAME_grad for each of `by` (by default, each float input). It takes
    NAME_seed for each differentiated output of more than one element."""
    chosen = options(
        abi.anekit_gradient_options,
        function=function,
        by=convert.texts("by", by),
        outputs=convert.texts("outputs", outputs),
        shapes=c_shapes(shapes),
    )
    return Module._wrap(make_module(lib.anekit_module_gradients, open_module(model), chosen))
