"""Single fp32 convolutions with bias, NCHW in and out, against ONNX Runtime"""

from collections.abc import Iterator
from typing import NamedTuple

from harness.library import Floats, Model
from harness.onnx_peer import Session
from harness.programs import integers, program, random_floats, tensor
from harness.table import Row
from harness.timing import compare, require_close, wanted
from onnx import TensorProto, helper, numpy_helper


class Layer(NamedTuple):
    kernel: int
    inputs: int
    outputs: int
    size: int
    stride: int = 1
    groups: int = 1

    def __str__(self) -> str:
        kind = f"{'depthwise ' if self.groups > 1 else ''}{self.kernel}x{self.kernel}"
        stride = f", stride {self.stride}" if self.stride > 1 else ""
        return f"{kind} {self.inputs}->{self.outputs} at {self.size}{stride}"


RESNET = [
    Layer(7, 3, 64, 224, 2),
    Layer(1, 64, 256, 56),
    Layer(1, 256, 64, 56),
    Layer(1, 512, 128, 28),
    Layer(1, 512, 1024, 28, 2),
    Layer(1, 256, 1024, 14),
    Layer(1, 2048, 512, 7),
    Layer(1, 512, 2048, 7),
    Layer(3, 64, 64, 56),
    Layer(3, 128, 128, 56, 2),
    Layer(3, 128, 128, 28),
    Layer(3, 256, 256, 14),
    Layer(3, 512, 512, 7),
]
MOBILENET = [
    Layer(3, 3, 32, 224, 2),
    Layer(1, 16, 96, 112),
    Layer(1, 144, 24, 56),
    Layer(1, 384, 64, 14),
    Layer(1, 160, 960, 7),
    Layer(3, 32, 32, 112, 1, 32),
    Layer(3, 96, 96, 112, 2, 96),
    Layer(3, 144, 144, 56, 1, 144),
    Layer(3, 384, 384, 14, 1, 384),
    Layer(3, 576, 576, 14, 2, 576),
    Layer(3, 960, 960, 7, 1, 960),
    Layer(5, 120, 120, 28, 1, 120),
]


def onnx_model(layer: Layer, x: Floats, weights: dict[str, Floats]) -> bytes:
    pads, strides = [layer.kernel // 2] * 4, [layer.stride] * 2
    node = helper.make_node(
        "Conv", ["x", *weights], ["y"], pads=pads, strides=strides, group=layer.groups
    )
    graph = helper.make_graph(
        [node],
        "conv",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def convolution(layer: Layer, threads: int) -> Row:
    x = random_floats(1, 1, layer.inputs, layer.size, layer.size)
    shape = (layer.outputs, layer.inputs // layer.groups, layer.kernel, layer.kernel)
    weights = {"w": random_floats(2, *shape), "b": random_floats(3, layer.outputs)}
    peer = Session(onnx_model(layer, x, weights), {"x": x}, threads)
    expected = peer.outputs[0]
    op = (
        f"{tensor(expected.shape)} y = conv(bias = b, dilations = {integers([1, 1])}, "
        f"groups = int32({layer.groups}), pad = {integers([layer.kernel // 2] * 4)}, "
        f'pad_type = string("custom"), strides = {integers([layer.stride] * 2)}, '
        "weight = w, x = x);"
    )
    with program([f"{tensor(x.shape)} x"], [op], weights) as path, Model(path, threads) as model:
        model.write("x", x)
        row = compare(str(layer), model.run, [peer.run], 0.9)
        require_close(str(layer), model.read("y", expected.size), expected)
    return row


def rows(threads: int) -> Iterator[Row]:
    for layer in RESNET + MOBILENET:
        if wanted(str(layer)):
            yield convolution(layer, threads)
