"""ONNX Runtime at its best: all graph optimizations, and inputs and outputs bound in advance."""

from collections.abc import Mapping
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from harness.library import Floats


class Session:
    def __init__(
        self, model: bytes | str, inputs: Mapping[str, NDArray[Any]], threads: int
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.inputs = dict(inputs)
        self.outputs: list[Floats] = self.session.run(None, self.inputs)
        self.binding = self.session.io_binding()
        for name, array in self.inputs.items():
            self.binding.bind_cpu_input(name, array)
        for port, array in zip(self.session.get_outputs(), self.outputs, strict=True):
            self.binding.bind_output(
                port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data
            )

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)
