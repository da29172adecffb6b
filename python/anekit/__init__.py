"""Run, check and train models on the Apple Neural Engine, on a simulation of it, or on the CPU.

model = anekit.load("model.mlpackage")
outputs = model.predict({"x": x})
"""

from ._analysis import (
    Change,
    Diff,
    DiffValue,
    Estimate,
    Fault,
    Finding,
    Legalized,
    OpEstimate,
    Place,
    PortChange,
    PortPiece,
    Report,
    check,
    chips,
    diff,
    estimate,
    legalize,
)
from ._arrays import Port
from ._buffer import Buffer
from ._builder import Builder
from ._device import Device, Fallback, Program, Request
from ._errors import (
    AnekitWarning,
    ArgumentError,
    CancelledError,
    Diagnostic,
    Error,
    FileError,
    InvalidError,
    NoDeviceError,
    OutOfMemoryError,
    RunError,
    UnsupportedError,
)
from ._hub import fetch
from ._library import VERSION
from ._llm import Generation, LanguageModel, LanguageModelInfo, Stream, generate
from ._model import Model, State, load
from ._module import Description, Feature, Module, gradients
from ._tokenizer import Tokenizer
from ._train import Trainer, TrainInfo, Update, train
from ._value import Value

__version__: str = VERSION
__all__ = [
    "AnekitWarning",
    "ArgumentError",
    "Buffer",
    "Builder",
    "CancelledError",
    "Change",
    "Description",
    "Device",
    "Diagnostic",
    "Diff",
    "DiffValue",
    "Error",
    "Estimate",
    "Fallback",
    "Fault",
    "Feature",
    "FileError",
    "Finding",
    "Generation",
    "InvalidError",
    "LanguageModel",
    "LanguageModelInfo",
    "Legalized",
    "Model",
    "Module",
    "NoDeviceError",
    "OpEstimate",
    "OutOfMemoryError",
    "Place",
    "Port",
    "PortChange",
    "PortPiece",
    "Program",
    "Report",
    "Request",
    "RunError",
    "State",
    "Stream",
    "Tokenizer",
    "TrainInfo",
    "Trainer",
    "UnsupportedError",
    "Update",
    "Value",
    "check",
    "chips",
    "diff",
    "estimate",
    "fetch",
    "generate",
    "gradients",
    "legalize",
    "load",
    "train",
]

# Tracebacks, help() and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
