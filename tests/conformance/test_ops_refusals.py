"""Ill-formed uses of the core ops get exit code 1 and a message that names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from op_harness import Case, Input, check_refused

MOST = 2**31 - 1


def tensor(*shape, dtype=np.float32):
    return Input(np.ones(shape, dtype))


X = tensor(2, 3)
IMAGE = tensor(1, 3, 4, 4)


def use(words, op, shape=(2, 3), opset=18, **arguments):
    """`shape` is that of the result that the program declares."""
    case = Case(op, arguments, np.zeros(shape, np.float32), opset=opset)
    return pytest.param(case, words, id=f"{op}-{words}")


def use_reshape(words, target, opset=18):
    case = Case("reshape", {"x": X, "shape": target}, np.zeros((3, 2), np.float32), opset=opset)
    return pytest.param(case, words, id=f"reshape-{words}")


ILL_FORMED = [
    use("do not broadcast", "add", x=X, y=tensor(2)),
    use("cast one of them", "mul", x=X, y=tensor(2, 3, dtype=np.float16)),
    use("must be one of", "sigmoid", x=tensor(2, 3, dtype=np.int32)),
    use("is declared as", "relu", (3, 2), x=X),
    use("below 'beta'", "clip", x=X, alpha=2.0, beta=1.0),
    use("must be a constant", "leaky_relu", x=X, alpha=tensor()),
    use('"TANH_APPROXIMATION"', "gelu", x=X, mode="fast"),
    use('"fp16"', "cast", x=X, dtype="string"),
    use("must have the shape [3]", "prelu", x=IMAGE, alpha=[1.0]),
    use("axis 2 is out of range", "softmax", x=X, axis=2),
    use("axis 1 twice", "reduce_sum", x=X, axes=[1, -1]),
    use("is empty", "reduce_argmax", x=tensor(2, 0)),
    use("uint16 cannot index", "reduce_argmin", x=tensor(65537), output_dtype="uint16"),
    use(
        "no parameter 'output_dtype' in ios16", "reduce_argmax", opset=16, x=X, output_dtype="int32"
    ),
    use_reshape("do not fill the shape [4, 2]", [4, 2]),
    use_reshape("do not fill the shape [4, ?]", [4, -1]),
    use_reshape("one -1", [-1, -1]),
    use_reshape("6 elements do not fill", [MOST] * 4),
    use_reshape("before ios17", [0, 3, 1], opset=16),
    use_reshape("fixed length of 16 or less", [1] * 17),
    use("rank 1 or less", "expand_dims", x=X, axes=list(range(15))),
    use(
        "one for each of 1",
        "reshape_like",
        x=X,
        ref_tensors=X,
        begins=(0, 0),
        ends=2,
        end_masks=True,
    ),
    use("axis 0 twice", "transpose", x=X, perm=[0, 0]),
    use("must have 2", "transpose", x=X, perm=[0]),
    use("must be positive", "sliding_windows", x=X, axis=1, size=2, stride=0),
    use("has only 3", "sliding_windows", x=X, axis=1, size=4),
    use("multiple of 4", "pixel_shuffle", x=IMAGE, upscale_factor=2),
    use("multiple of", "depth_to_space", x=IMAGE, block_size=MOST),
    use("must have rank 4", "space_to_depth", x=X, block_size=1),
    use("multiple of 3", "space_to_batch", x=IMAGE, block_shape=[3, 1], paddings=[[0, 0], [0, 0]]),
    use("'crops' takes 5", "batch_to_space", x=IMAGE, block_shape=[1, 1], crops=[[2, 3], [0, 0]]),
    use("must differ", "reverse_sequence", x=X, lengths=[1, 1]),
    use("'stride' is 0", "slice_by_index", x=X, begin=[0, 0], end=[2, 3], stride=[1, 0]),
    use("must have the shape [2]", "slice_by_index", x=X, begin=[0], end=[2, 3]),
    use(
        "out of range", "slice_by_index", x=X, begin=[2, 0], end=[3, 3], squeeze_mask=[True, False]
    ),
    use("out of range on axis 1", "slice_by_size", x=X, begin=[0, 1], size=[2, 3]),
    use("-1 for the rest", "slice_by_size", x=X, begin=[0, 0], size=[2, -2]),
    use("must have the shape [1, 3]", "slice_update", x=X, update=X, begin=[0, 0], end=[1, 3]),
    use("needs ios18", "slice_update", opset=17, x=X, update=X, begin=[0, 0], end=[2, 3]),
    use("must not be negative", "pad", x=X, pad=[-1, 0]),
    use("at most 2 can be reflected", "pad", x=X, pad=[3, 0], mode="reflect"),
    use("only a constant", "pad", x=tensor(2, 0), pad=[1, 0], mode="replicate"),
    use("has 6 values", "pad", x=X, pad=[0] * 6),
    use("larger than the limit", "pad", x=X, pad=[MOST] * 4),
    use("must be positive", "tile", x=X, reps=[1, 0]),
    use("larger than the limit", "tile", x=IMAGE, reps=[MOST] * 4),
    use("rank 2 or more", "band_part", x=tensor(3)),
    use("on every axis but 'axis'", "concat", values=(X, tensor(3, 3)), axis=1),
    use("must match [2, 3]", "concat", values=(X, tensor(2, 4)), axis=1, interleave=True),
    use("value 2 has the shape [3]", "stack", values=(X, tensor(3)), axis=0),
    use("needs 'num_splits' or 'split_sizes'", "split", x=X, axis=0),
    use("2 equal parts", "split", x=X, axis=1, num_splits=2),
    use("adds up to 4", "split", x=X, axis=1, split_sizes=[2, 2]),
    use("is negative", "split", x=X, axis=1, split_sizes=[4, -1]),
    use(f"{MOST} results", "split", x=tensor(0), axis=0, num_splits=MOST),
    use("'step' not 0", "range_1d", start=0, end=4, step=0),
    use("larger than the limit", "range_1d", start=0.0, end=1e30, step=1e-5),
    use("must not be negative", "one_hot", indices=[0], one_hot_vector_size=-1),
    use("'k' is 4", "topk", x=X, k=4),
    use("from 0 to 0", "gather", x=X, indices=[0, 0], axis=0, batch_dims=1),
    use("share their first 1", "gather", x=X, indices=[0, 0, 0], axis=1, batch_dims=1),
    use("must have the shape [2, ?]", "gather_along_axis", x=X, indices=[[0]], axis=1),
    use("2 or less", "gather_nd", x=X, indices=[[0, 0, 0]]),
    use("must have the shape [1, 3]", "scatter", data=X, indices=[0], updates=X),
    use("cannot be a tensor", "list_read", ls=X, index=0),
    use("cannot be a tensor", "read_state", input=X),
]

BAD_DATA = [
    use("index 2 is out of range", "gather", x=X, indices=Input([0, 2])),
    use("index -3 is out of range", "gather", x=X, indices=Input([0, -3])),
    use("index -1 is out of range", "gather", x=X, indices=Input([0, -1]), validate_indices=True),
    use("index 7 is out of range", "gather", x=X, indices=[0, 7]),
    use("index 3 is out of range", "gather_along_axis", x=X, indices=Input([[3] * 3] * 2), axis=1),
    use("index 3 is out of range", "gather_nd", (1,), x=X, indices=Input([[1, 3]])),
    use(f"index {MOST} is out of range", "scatter", data=X, indices=Input([0, MOST]), updates=X),
    use("index 2 is out of range", "scatter_nd", data=X, indices=Input([[0], [2]]), updates=X),
    use("out of range on axis 0", "slice_by_size", x=X, begin=Input([1, 0]), size=[2, 3]),
    use("[1, 3]", "slice_update", x=X, update=X, begin=Input([1, 0]), end=[2, 3]),
    use("can be reflected", "pad", x=X, pad=Input([0, 0, 3, 3]), mode="reflect"),
    use("larger than the limit", "tile", x=X, reps=Input([MOST, MOST])),
    use("length 4 is out of range", "reverse_sequence", x=X, lengths=Input([1, 4]), seq_axis=1),
    use_reshape("do not fill the shape [6, 2]", Input([6, 2])),
]


@pytest.mark.parametrize(("case", "words"), ILL_FORMED)
def test_ill_formed_op(anekit, tmp_path, case, words):
    check_refused(anekit, tmp_path, case, words)


@pytest.mark.parametrize("device", ["ref", "cpu"])
@pytest.mark.parametrize(("case", "words"), BAD_DATA)
def test_data_that_leaves_the_tensor(anekit, tmp_path, case, words, device):
    check_refused(replace(anekit, flags=("--device", device)), tmp_path, case, words)
