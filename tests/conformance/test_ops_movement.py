"""Ops that reshape, move, make or pick elements, against PyTorch and NumPy. All are exact."""

from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from op_harness import FLOATS, Case, Input, family_tests, normal, random_shape

NUMBERS = (*FLOATS, np.int32)
DTYPES = (*NUMBERS, np.int8, np.uint16, np.bool_)


def moved(op, x, expected, opset=18, **arguments):
    return Case(op, {"x": Input(x), **arguments}, expected, exact=True, opset=opset)


def samples(rng, dtypes=DTYPES, turns=3, least_rank=1):
    """Tensors, each with one of its axes, which may count from the end."""
    for dtype, _ in product(dtypes, range(turns)):
        x = normal(rng, random_shape(rng, rng.integers(least_rank, 6)), dtype, 8)
        yield x, int(rng.integers(-x.ndim, x.ndim))


def coin(rng, count, chance=0.3):
    return rng.random(count) < chance


def reshape_cases(rng):
    for x, axis in samples(rng, turns=2):
        shape = rng.permutation(x.shape)
        yield moved("reshape", x, x.reshape(shape), shape=Input(shape, fixed=True))
        shape = np.where(np.arange(x.ndim) == axis % x.ndim, -1, shape)
        yield moved("reshape", x, x.reshape(shape), shape=shape)
        yield moved("flatten2d", x, x.reshape(np.prod(x.shape[:axis], dtype=int), -1), axis=axis)
        axes = rng.permutation(x.ndim + 2)[:2] - (x.ndim + 2) * rng.integers(2)
        expanded = np.expand_dims(x, tuple(axes))
        yield moved("expand_dims", x, expanded, axes=axes)
        # Whether an axis goes depends on its size, so the sizes must be declared.
        yield Case("squeeze", {"x": Input(expanded, fixed=True), "axes": axes}, x, exact=True)
        yield Case("squeeze", {"x": Input(expanded, fixed=True)}, x.squeeze(), exact=True)
        yield moved("shape", x, np.int32(x.shape))
    x = normal(rng, (2, 3, 4), np.float32)
    yield moved("reshape", x, x.reshape(2, 12, 1), opset=15, shape=[0, -1, 1])
    yield moved("reshape", x, x.reshape(1, 6, 1, 4), shape=[0, -1, 1, 0])
    yield moved("reshape", x, x.reshape(6, 4), shape=np.int16([-1, 0]))
    yield moved("flatten2d", x, x.reshape(2, 12))
    yield moved("flatten2d", x, x.reshape(24, 1), axis=3)
    yield moved("squeeze", x, torch.from_numpy(x).squeeze(1), axes=[1])
    references = (Input(np.zeros((5, 4, 3), np.float32)), Input(np.zeros((7, 1, 2), np.int32)))
    bounds = {"begins": (1, -2), "ends": (3, 0), "end_masks": (False, True)}
    yield moved("reshape_like", x, x.reshape(4, 3, 1, 2), ref_tensors=references, **bounds)


def reorder_cases(rng):
    for x, axis in samples(rng):
        perm = rng.permutation(x.ndim) - x.ndim * coin(rng, x.ndim)
        yield moved("transpose", x, x.transpose(perm), perm=perm)
        axes = perm[: rng.integers(1, x.ndim + 1)]
        yield moved("reverse", x, np.flip(x, tuple(axes)), axes=axes)
        size, stride = int(rng.integers(x.shape[axis])) + 1, int(rng.integers(1, 4))
        windows = torch.from_numpy(x).unfold(axis, size, stride).movedim(-1, axis % x.ndim + 1)
        yield moved("sliding_windows", x, windows, axis=axis, size=size, stride=stride)
    for dtype, shape in product(FLOATS, ((67, 33), (16, 32), (3, 17, 131))):
        x = normal(rng, shape, dtype)
        perm = [*range(x.ndim - 2), -1, -2]
        yield moved("transpose", x, x.transpose(perm), perm=perm)
        yield moved("reverse", x, np.flip(x))
    for x, _ in samples(rng, turns=1, least_rank=2):
        batch, sequence = rng.permutation(x.ndim)[:2]
        lengths = rng.integers(0, x.shape[sequence] + 1, x.shape[batch])
        expected = x.copy()
        for row, length in zip(
            np.moveaxis(expected, (batch, sequence), (0, 1)), lengths, strict=True
        ):
            row[:length] = row[:length][::-1].copy()
        axes = {"batch_axis": batch, "seq_axis": sequence}
        yield moved("reverse_sequence", x, expected, lengths=Input(lengths), **axes)


def block_cases(rng):
    for dtype, block in product(FLOATS, (1, 2, 3)):
        n, c, h, w = random_shape(rng, 4)
        deep = normal(rng, (n, c * block**2, h, w), dtype)
        wide = F.pixel_shuffle(torch.from_numpy(deep), block).numpy()
        yield moved("pixel_shuffle", deep, wide, upscale_factor=block)
        yield moved("pixel_unshuffle", wide, deep, downscale_factor=np.uint32(block))
        # TensorFlow's order, in which the channel varies fastest.
        deep = F.channel_shuffle(torch.from_numpy(deep).float(), c).numpy().astype(dtype)
        yield moved("depth_to_space", deep, wide, block_size=block)
        yield moved("space_to_depth", wide, deep, block_size=block)

        blocks, margins = np.array([block, rng.integers(1, 5)]), rng.integers(0, 5, (2, 2))
        margins[:, 1] += -(margins.sum(1) + np.array([h, w])) % blocks
        space = normal(rng, (n, c, h, w), dtype)
        padded = np.pad(space, [(0, 0), (0, 0), *margins])
        places = product(*map(range, blocks))
        batch = np.concatenate([padded[..., i :: blocks[0], j :: blocks[1]] for i, j in places])
        yield moved("space_to_batch", space, batch, block_shape=blocks, paddings=margins)
        yield moved("batch_to_space", batch, space, block_shape=blocks, crops=margins)


def random_slice(rng, shape):
    """The arguments of slice_by_index, and the NumPy index that means the same."""
    sizes, rank = np.array(shape), len(shape)
    stride = rng.choice([1, 1, 1, 2, 3, -1, -2], rank)
    low, high = rng.integers(0, (sizes + 1) // 2), rng.integers(sizes // 2, sizes + 2)
    begin, end = np.where(stride > 0, (low, high), (high, low))
    masks = {name: coin(rng, rank, 0.2) for name in ("begin_mask", "end_mask", "squeeze_mask")}
    begin = np.where(masks["squeeze_mask"], low, begin) - sizes * coin(rng, rank)
    end -= sizes * (coin(rng, rank) & (end < sizes))
    index = tuple(
        (0 if no_b else b) if squeeze else slice(None if no_b else b, None if no_e else e, s)
        for b, e, s, no_b, no_e, squeeze in zip(begin, end, stride, *masks.values(), strict=True)
    )
    if rng.random() < 0.3:
        begin, end = Input(begin), Input(end)
    return {"begin": begin, "end": end, "stride": stride, **masks}, index


def slice_cases(rng):
    for x, _ in samples(rng, turns=8):
        arguments, index = random_slice(rng, x.shape)
        yield moved("slice_by_index", x, x[index], **arguments)
        expected = x.copy()
        expected[index] = update = normal(rng, x[index].shape, x.dtype)
        yield moved("slice_update", x, expected, update=Input(update), **arguments)
        begin = rng.integers(x.shape)
        size = np.where(coin(rng, x.ndim), -1, rng.integers(x.shape - begin) + 1)
        index = tuple(slice(b, None if s < 0 else b + s) for b, s in zip(begin, size, strict=True))
        begin -= x.shape * coin(rng, x.ndim)
        begin = Input(begin) if rng.random() < 0.3 else begin
        yield moved("slice_by_size", x, x[index], begin=begin, size=size)
    x, most = normal(rng, (5, 9), np.float32), 2**31 - 1
    yield moved("slice_by_index", x, x[1:, :7], opset=15, begin=[1, -most], end=[most, -2])
    yield moved("slice_by_index", x, x[1:2, 8:], begin=[1, most], end=[5, 0], stride=[most, -most])


def join_cases(rng):
    for x, axis in samples(rng):
        cuts = np.sort(rng.integers(0, x.shape[axis] + 1, rng.integers(1, 4)))
        parts = tuple(np.split(x, cuts, axis))
        sizes = [part.shape[axis] for part in parts]
        yield moved("split", x, parts, axis=axis, split_sizes=sizes)
        yield Case("concat", {"values": tuple(map(Input, parts)), "axis": axis}, x, exact=True)
        parts = (x, *(normal(rng, x.shape, x.dtype) for _ in range(rng.integers(3))))
        yield moved("split", np.concatenate(parts, axis), parts, axis=axis, num_splits=len(parts))
        values = {"values": (*map(Input, parts[1:]), x), "axis": axis}
        rotated = (*parts[1:], x)
        yield Case("stack", values, np.stack(rotated, axis), exact=True)
        shape = np.concatenate(parts, axis).shape
        woven = np.stack(rotated, axis % x.ndim + 1).reshape(shape)
        yield Case("concat", values | {"interleave": True}, woven, exact=True)
    yield Case("concat", {"values": (Input(4), 5, Input(6)), "axis": 0}, [4, 5, 6])


def pad_cases(rng):
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
    for (x, _), (mode, numpy_mode) in product(samples(rng, FLOATS, 5), modes.items()):
        limits = np.minimum(x.shape, 6) if mode == "reflect" else np.full(x.ndim, 4)
        amounts = rng.integers(limits, size=(2, x.ndim)).T
        skipped = rng.integers(x.ndim)
        amounts[:skipped] = 0
        value = -1.5 if mode == "constant" else None
        expected = np.pad(x, amounts, numpy_mode, **({"constant_values": value} if value else {}))
        pad = amounts[skipped:].flatten() if skipped else Input(amounts.flatten())
        yield moved("pad", x, expected, pad=pad, mode=mode, constant_val=value)
    x = normal(rng, (2, 5), np.float16)
    yield moved("pad", x, F.pad(torch.from_numpy(x), (1, 2)), pad=[1, 2])
    for x, axis in samples(rng, turns=2, least_rank=2):
        reps = 1 + rng.integers(3, size=x.ndim) * coin(rng, x.ndim, 0.5)
        yield moved("tile", x, np.tile(x, reps), reps=reps if axis else Input(reps))
        lower, upper = rng.integers(-1, 3, 2)
        band = x if lower < 0 else np.triu(x, -lower)
        band = band if upper < 0 else np.tril(band, upper)
        yield moved("band_part", x, band, lower=lower, upper=upper)


def generator_cases(rng):
    for x, axis in samples(rng, (*NUMBERS, np.bool_), 2):
        value, shape = x.dtype.type(3), np.int32(x.shape)
        arguments = {"shape": Input(shape, fixed=True) if axis < 0 else shape, "value": value}
        yield Case("fill", arguments, np.full_like(x, value), exact=True)
        arguments = {"ref_tensor": Input(x > 0), "value": value}
        yield Case("fill_like", arguments, np.full_like(x, value), exact=True)
        sparse = np.where(x > 0, x, x.dtype.type(0))
        yield moved("non_zero", sparse, np.argwhere(sparse))
        indices = rng.integers(-1, 6, x.shape[:2])
        axis = int(rng.integers(-indices.ndim - 1, indices.ndim + 1))
        hot = np.moveaxis(indices[..., None] == np.arange(5), -1, axis)
        arguments = {"indices": Input(indices), "one_hot_vector_size": 5, "axis": axis}
        arguments |= {"on_value": x.dtype.type(0), "off_value": value}
        yield Case("one_hot", arguments, np.where(hot, x.dtype.type(0), value), exact=True)
    yield Case("fill", {"shape": [2, 3]}, np.zeros((2, 3), np.float32), exact=True)
    arguments = {"indices": Input([2, 0]), "one_hot_vector_size": Input(4)}
    yield Case("one_hot", arguments, F.one_hot(torch.tensor([2, 0]), 4))
    ranges = [(np.int32, bounds) for bounds in ((0, 17, 1), (9, -4, -3), (5, 5, 1), (5, 0, 1))]
    for dtype, bounds in ranges + list(product(FLOATS, ((0, 4, 0.25), (2.5, -1, -0.75)))):
        start, end, step = map(dtype, bounds)
        arguments = {"start": start, "end": Input(end), "step": step}
        yield Case("range_1d", arguments, np.arange(*bounds).astype(dtype), exact=True)


def sort_cases(rng):
    for (x, axis), ascending in product(samples(rng, NUMBERS, 4), (False, True)):
        x = x.round()  # with ties
        ordered, order = torch.from_numpy(x).sort(dim=axis, descending=not ascending, stable=True)
        yield moved("argsort", x, order, axis=axis, ascending=ascending)
        k = int(rng.integers(x.shape[axis])) + 1
        values, indices = ordered.narrow(axis, 0, k), order.narrow(axis, 0, k).numpy()
        how = {"k": k, "axis": axis, "ascending": ascending}
        yield moved("topk", x, (values, indices), opset=15, **how)
        yield moved("topk", x, values, return_indices=False, **how)
        yield moved("topk", x, (values, np.uint16(indices)), output_indices_dtype="uint16", **how)
    x = normal(rng, (3, 500), np.float32)
    x[1].sort()
    x[2, 77] = np.nan
    for k in (None, 5):
        yield moved("topk", x, tuple(torch.from_numpy(x).topk(k or 1)), k=k)


def gather_cases(rng):
    for x, axis in samples(rng):
        size, dtype = x.shape[axis], (np.int32, np.int16)[rng.integers(2)]
        indices = np.asarray(rng.integers(-size, size, rng.integers(1, 4, rng.integers(3))), dtype)
        yield moved("gather", x, x.take(indices, axis), opset=16, indices=Input(indices), axis=axis)
        arguments = {"x": x, "indices": Input(np.uint16(indices % size)), "axis": axis}
        yield Case("gather", arguments, x.take(indices, axis), exact=True)
        indices = rng.integers(size, size=np.take(x, range(5), axis, mode="wrap").shape)
        expected = np.take_along_axis(x, indices, axis)
        yield moved("gather_along_axis", x, expected, indices=Input(indices), axis=axis)

        batch_dims = int(rng.integers(axis % x.ndim + 1))
        batch, rest = x.shape[:batch_dims], x.shape[batch_dims:]
        indices = rng.integers(size, size=(*batch, 3))
        picked = [x[at].take(indices[at], axis % x.ndim - batch_dims) for at in np.ndindex(batch)]
        expected = np.reshape(picked, batch + picked[0].shape)
        how = {"batch_dims": batch_dims, "validate_indices": True}
        yield moved("gather", x, expected, indices=Input(indices), axis=axis, **how)
        depth = rng.integers(len(rest)) + 1
        points = rng.integers(rest[:depth], size=(*batch, 2, 3, depth))
        picked = [x[at][tuple(np.moveaxis(points[at], -1, 0))] for at in np.ndindex(batch)]
        expected = np.reshape(picked, batch + picked[0].shape)
        yield moved("gather_nd", x, expected, indices=Input(points, fixed=True), **how)


def scatter_cases(rng):
    modes = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
    modes |= {"max": np.maximum, "min": np.minimum, "update": None, None: np.add}

    def case(op, data, indices, index, mode, **arguments):
        """Small whole numbers and powers of two keep each step exact, repeated indices too."""
        updates = rng.choice([-2, -1, 1, 2], data[index].shape).astype(data.dtype)
        expected = data.copy()
        if modes[mode]:
            modes[mode].at(expected, index, updates)
        else:
            expected[index] = updates
        arguments |= {"indices": Input(indices, fixed=True), "updates": Input(updates)}
        return Case(op, {"data": Input(data), "mode": mode, **arguments}, expected, exact=True)

    for mode in modes:
        for x, axis in samples(rng, FLOATS if mode == "div" else NUMBERS, 1):
            x, size = x.round(), x.shape[axis]
            indices = rng.integers(size, size=3)
            index = (*[slice(None)] * (axis % x.ndim), indices)
            yield case("scatter", x, indices, index, mode, axis=axis)
            index = list(np.indices(x[index].shape))
            index[axis] = rng.integers(size, size=index[0].shape)
            yield case("scatter_along_axis", x, index[axis], tuple(index), mode, axis=axis)
            depth = rng.integers(x.ndim) + 1
            points = rng.integers(x.shape[:depth], size=(2, 2, depth))
            yield case("scatter_nd", x, points, tuple(np.moveaxis(points, -1, 0)), mode)


test_kernels, test_forms = family_tests(
    reshape_cases,
    reorder_cases,
    block_cases,
    slice_cases,
    join_cases,
    pad_cases,
    generator_cases,
    sort_cases,
    gather_cases,
    scatter_cases,
)
