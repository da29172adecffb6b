"""Models that predict on dicts, as coremltools' do."""

import functools
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _convert as convert
from ._arrays import Array, Samples, as_array, numpy_dtype, sample_arrays
from ._buffer import Buffer
from ._device import CompileOptions, Device, Program, as_device, check_names
from ._errors import refusal
from ._handles import Handle, Uncopyable
from ._module import Description, Feature, MissingWeights, Module, Source, open_module

# The Neural Engine holds only about 120 programs for the whole process.
MOST_PROGRAMS = 16
ShapeKey = tuple[tuple[str, tuple[int, ...]], ...]


def is_image(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def pixels_of(image: Any, feature: Feature) -> Array:
    if not feature.image:
        raise TypeError(f"input '{feature.name}' is not an image; give it an array")
    if feature.image.startswith("gray"):
        return np.asarray(image.convert("L" if feature.image == "gray" else "F"))[None, None]
    planes = np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    return planes[None, :: -1 if feature.image == "bgr" else 1]


def image_of(array: Array, feature: Feature) -> Any:
    planes = array.reshape(array.shape[-3:]).astype(np.float32)
    if feature.image != "gray-fp16":
        planes = np.nan_to_num(planes).clip(0, 255).round().astype(np.uint8)
    pixels = planes[:: -1 if feature.image == "bgr" else 1].transpose(1, 2, 0)
    return sys.modules["PIL.Image"].fromarray(pixels[..., 0] if len(planes) == 1 else pixels)


def input_array(value: object, feature: Feature) -> Array:
    if is_image(value):
        value = pixels_of(value, feature)
    array = as_array(f"input '{feature.name}'", value)
    if array.ndim == 0 and all(size == 1 for size in feature.shape):
        return array.reshape((1,) * len(feature.shape))
    return array


def default_inputs(description: Description) -> dict[str, Array]:
    return {
        name: np.broadcast_to(feature.default_value, [size or 0 for size in feature.default_shape])
        for name, feature in description.inputs.items()
        if feature.is_optional and feature.default_shape is not None
    }


def name_classes(outputs: dict[str, Any], description: Description) -> None:
    """Core ML gives a classifier's label as a str or an int, and its probabilities by label."""
    labels: Iterable[object] = description.labels
    for name, feature in description.outputs.items():
        if feature.dtype in ("string", "int64") and outputs[name].size == 1:
            outputs[name] = outputs[name].item()
            if feature.dtype == "int64":
                labels = map(int, description.labels)
    if description.probabilities in outputs:
        scores = outputs[description.probabilities].ravel().tolist()
        if len(scores) == len(description.labels):
            outputs[description.probabilities] = dict(zip(labels, scores, strict=True))


class State(Uncopyable):
    """A model's states, from `Model.make_state`. They start as zeros, and stay on the device."""

    def __init__(self, model: "Model") -> None:
        self._features = Model._open(model, "model").description.states
        self._buffers: dict[str, Buffer] = {}
        # A buffer comes from a program, and a flexible model has none before its first input.
        self._pending: dict[str, Array] = {}

    def _shape(self, name: str) -> tuple[int, ...]:
        convert.text("name", name)
        if name not in self._features:
            names = ", ".join(self._features) or "none"
            raise refusal("no-such-port", f"there is no state '{name}'; the states are: {names}")
        feature = self._features[name]
        return tuple(size or 0 for size in feature.default_shape or feature.shape)

    def read_state(self, name: str) -> Array:
        shape = self._shape(name)
        if name in self._buffers:
            return self._buffers[name].read()
        if name in self._pending:
            return self._pending[name].copy()
        return np.zeros(shape, numpy_dtype(self._features[name].dtype))

    def write_state(self, name: str, value: ArrayLike) -> None:
        shape, array = self._shape(name), as_array("value", value)
        if array.shape != shape:
            raise refusal("shape-mismatch", f"'{name}' has the shape {shape}, not {array.shape}")
        if name in self._buffers:
            self._buffers[name].write(array)
        else:
            self._pending[name] = array.astype(numpy_dtype(self._features[name].dtype))

    def _bind(self, program: Program) -> dict[str, Buffer]:
        for name in self._features:
            if name not in self._buffers:
                buffer = program.buffer(name)
                if (pending := self._pending.get(name)) is not None:
                    buffer.write(pending)
                self._buffers.setdefault(name, buffer)
                self._pending.pop(name, None)
        return self._buffers


class Loaded:
    """What an open Model holds."""

    def __init__(
        self, module: Module, device: Device, chosen: CompileOptions, samples: Samples | None
    ) -> None:
        self.module, self.device = module, device
        self.description = module.describe(chosen["function"])
        self.flexible = [name for name, f in self.description.inputs.items() if None in f.shape]
        kept = [{name: a.copy() for name, a in each.items()} for each in sample_arrays(samples)]
        self.defaults = default_inputs(self.description)
        keyed = [(self.key(self.defaults | sample), self.defaults | sample) for sample in kept]

        def compile_for(key: ShapeKey) -> Program:
            fitting = [sample for shapes, sample in keyed if shapes == key]
            return device.compile(module, shapes=dict(key), samples=fitting, **chosen)

        self.program = functools.lru_cache(MOST_PROGRAMS)(compile_for)

    def key(self, arrays: Mapping[str, Array]) -> ShapeKey:
        return tuple((name, arrays[name].shape) for name in self.flexible if name in arrays)


class Model(Handle[Loaded]):
    """A model on a device, from `anekit.load`. Threads may share it."""

    def __init__(self) -> None:
        raise TypeError("a Model comes from anekit.load")

    @property
    def description(self) -> Description:
        return Model._open(self).description

    @property
    def device(self) -> Device:
        return Device._wrap(Device._open(Model._open(self).device))

    @property
    def module(self) -> Module:
        return Module._wrap(Module._open(Model._open(self).module))

    def make_state(self) -> State:
        return State(self)

    @overload
    def predict(self, data: Mapping[str, Any], state: State | None = None) -> dict[str, Any]: ...

    @overload
    def predict(
        self, data: Sequence[Mapping[str, Any]], state: State | None = None
    ) -> list[dict[str, Any]]: ...

    def predict(self, data: Any, state: State | None = None) -> Any:
        """Outputs by name for inputs by name, or a list of them for a list. An image input takes a
        PIL image too, and then image outputs are PIL images."""
        loaded = Model._open(self)
        if state is not None and not isinstance(state, State):
            raise TypeError("state must come from make_state()")
        if (state._features if state else {}) != loaded.description.states:
            raise refusal("unbound-input", "pass state=, from this model's make_state()")
        if isinstance(data, list | tuple):
            return [predict(loaded, each, state) for each in data]
        return predict(loaded, data, state)

    def __repr__(self) -> str:
        if not (loaded := self._inner):
            return "<anekit.Model closed>"
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype} {port.shape}" for port in ports.values())
            for ports in (loaded.description.inputs, loaded.description.outputs)
        )
        return f"<anekit.Model {inputs} -> {outputs}>"


def predict(loaded: Loaded, data: object, state: State | None) -> dict[str, Any]:
    description = loaded.description
    given: dict[str, Any] = loaded.defaults | convert.mapping("data", data)
    check_names(description.inputs, given)
    arrays = {name: input_array(value, description.inputs[name]) for name, value in given.items()}
    program = loaded.program(loaded.key(arrays))
    outputs: dict[str, Any] = program.run({**arrays, **(state._bind(program) if state else {})})
    if description.labels:
        name_classes(outputs, description)
    if any(map(is_image, given.values())):
        for name, feature in description.outputs.items():
            if feature.image and math.prod(outputs[name].shape[:-3]) == 1:
                outputs[name] = image_of(outputs[name], feature)
    return outputs


def load(
    model: Source,
    device: Device | str = "auto",
    *,
    function: str | None = None,
    threads: int | None = None,
    samples: Samples | None = None,
    route: str | None = None,
    fallback: str | None = None,
    as_written: bool = False,
    no_check: bool = False,
    missing_weights: MissingWeights = "fail",
) -> Model:
    """Opens a .mil file, an .mlmodelc, an .mlpackage or a Module, with `Device.compile`'s options.
    A model of fixed shapes is compiled now, and a flexible one for each new set of shapes."""
    chosen = CompileOptions(
        function=function, route=route, fallback=fallback, as_written=as_written, no_check=no_check
    )
    # Handles of its own, so that the caller may close theirs.
    opened = Device._wrap(Device._open(as_device(device, threads)))
    loaded = Loaded(Module._wrap(open_module(model, missing_weights)), opened, chosen, samples)
    if not loaded.flexible:
        loaded.program(())
    return Model._wrap(loaded)
