"""Resizing, resampling and box suppression against PyTorch and torchvision."""

from itertools import product

import numpy as np
import pytest
import torch
import torchvision
from op_harness import FLOATS, Case, Input, check, check_refused, normal
from torch.nn import functional

# Up to 35 pixels: a coordinate in fp32 is off by that many epsilons, and so is its weight.
SLACK = 128
RESIZES = [((5, 7), (10, 14)), ((4, 9), (7, 35)), ((17, 16), (5, 33)), ((1, 6), (3, 1))]


def wide(array):
    return torch.from_numpy(np.asarray(array, np.float64))


def interpolated(x, size, mode, **options):
    return functional.interpolate(wide(x), size, mode=mode, **options)


def documented_grid(mode, size, count):
    """The two modes that PyTorch lacks, as coremltools' documentation defines them."""
    if mode == "DEFAULT":
        return np.arange(count) * size / count
    return (np.arange(count) + 0.5) * max(1, size - 1) / count


def resized(x, size, mode):
    if mode in ("DEFAULT", "OFFSET_CORNERS", "ALIGN_CORNERS"):
        for axis, count in zip((2, 3), size, strict=True):
            pixels = np.arange(x.shape[axis])
            grid = documented_grid(mode, len(pixels), count)
            if mode == "ALIGN_CORNERS":
                grid = np.linspace(0, pixels[-1], count) if count > 1 else [pixels.mean()]
            x = np.apply_along_axis(lambda row, g=grid, p=pixels: np.interp(g, p, row), axis, x)
        return x
    return interpolated(x, size, "bilinear", align_corners=mode == "STRICT_ALIGN_CORNERS")


def resize_cases(dtype):
    rng = np.random.default_rng(1)
    modes = (
        "DEFAULT",
        "OFFSET_CORNERS",
        "ALIGN_CORNERS",
        "STRICT_ALIGN_CORNERS",
        "UNALIGN_CORNERS",
    )
    for old, new in RESIZES:
        x = normal(rng, (2, 3, *old), dtype)
        options = {"slack": SLACK, "scale": np.abs(x).max()}
        target = {"x": Input(x), "target_size_height": new[0], "target_size_width": new[1]}
        general = {"x": Input(x), "shape": [9, *new], "resized_dims": np.uint32(2)}
        for mode in modes:
            y = resized(x, new, mode)
            yield Case("resize_bilinear", target | {"sampling_mode": mode}, y, **options)
            yield Case("resize", general | {"sampling_mode": mode}, y, **options)
        y = interpolated(x, new, "nearest")
        yield Case("resize_nearest_neighbor", target, y, exact=True)
        yield Case("resize", general | {"interpolation_mode": "NEAREST_NEIGHBOR"}, y, exact=True)

        for factors in ((2, 2), (1, 3), (np.float32(1.5), np.float32(0.75))):
            size = [int(length * factor) for length, factor in zip(old, factors, strict=True)]
            args = {"x": Input(x), "scale_factor_height": factors[0]}
            args["scale_factor_width"] = factors[1]
            yield Case("upsample_nearest_neighbor", args, interpolated(x, size, "nearest"), True)
            for mode, settings in {
                "STRICT_ALIGN_CORNERS": {},
                "UNALIGN_CORNERS": {"align_corners": False},
                "DEFAULT": {"align_corners": False, "half_pixel_centers": False},
            }.items():
                yield Case("upsample_bilinear", args | settings, resized(x, size, mode), **options)
        cuts = {"crop_height": [0, old[0] // 2], "crop_width": [2, 1]}
        yield Case("crop", {"x": Input(x)} | cuts, x[..., : old[0] - old[0] // 2, 2:-1], True)

    x = normal(rng, (1, 1, 10, 10), dtype)
    args = {"x": Input(x), "scale_factor_width": np.float32(0.7)}
    yield Case("upsample_nearest_neighbor", args, interpolated(x, (10, 7), "nearest"), True)

    x = normal(rng, (1, 2, 3, 4, 5), dtype)
    args = {"x": Input(x), "shape": [7, 0, 2], "resized_dims": np.uint32(3)}
    y = interpolated(x, (7, 4, 2), "trilinear")
    yield Case("resize", args | {"sampling_mode": "UNALIGN_CORNERS"}, y, slack=SLACK)


def resample_cases(dtype):
    rng = np.random.default_rng(2)
    x = normal(rng, (2, 3, 5, 9), dtype)
    options = {"slack": SLACK, "scale": np.abs(x).max()}
    forms = product(("bilinear", "nearest"), ("zeros", "border", "reflection"), (False, True))
    for sampling, padding, aligns in forms:
        # Odd multiples of 1/128 are exact in each coordinate mode and never halfway between pixels.
        grid = (2 * rng.integers(-200, 200, (2, 4, 17, 2)) + 1) / 128
        fill = 1.5 if padding == "zeros" else 0.0
        y = fill + functional.grid_sample(wide(x) - fill, wide(grid), sampling, padding, aligns)
        names = {"zeros": "constant", "reflection": "reflection" if aligns else "symmetric"}
        args = {"x": Input(x), "sampling_mode": sampling, "align_corners": aligns}
        args |= {"padding_mode": names.get(padding, padding), "padding_value": fill}
        unit, size = (grid + 1) / 2, np.array([9, 5])
        for mode, places in {
            "normalized_minus_one_to_one": grid,
            "normalized_zero_to_one": unit,
            "unnormalized": np.float32(unit * (size - 1) if aligns else unit * size - 0.5),
        }.items():
            settings = {"coordinates": Input(places), "coordinates_mode": mode}
            yield Case("resample", args | settings, y, **options)

    for count, aligns in product((1, 2), (False, True)):
        matrix = normal(rng, (count, 6), dtype)
        theta = wide(matrix).reshape(-1, 2, 3).expand(2, 2, 3)
        grid = functional.affine_grid(theta, (2, 3, 6, 17), aligns)
        args = {"x": Input(x), "transform_matrix": Input(matrix), "align_corners": aligns}
        args |= {"output_height": 6, "output_width": 17, "sampling_mode": "bilinear"}
        args |= {"padding_mode": "constant", "padding_value": 0.0}
        args["coordinates_mode"] = "normalized_minus_one_to_one"
        y = functional.grid_sample(wide(x), grid, align_corners=aligns)
        yield Case("affine", args, y, **options)


def crop_resize_cases(dtype):
    """With OFFSET_CORNERS this is RoIAlign at one sample per bin."""
    x = normal(np.random.default_rng(3), (2, 3, 9, 17), dtype)
    corners, images = np.array([[1, 2, 9.5, 7], [0, 0, 16, 8], [3.25, 4, 6, 6.5]]), [1, 0, 1]

    def aligned(images):
        return torchvision.ops.roi_align(wide(x), wide(np.c_[images, corners]), (3, 5), 1, 1)

    centred = np.c_[(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]
    args = {"x": Input(x), "target_height": 3, "target_width": 5}
    args["sampling_mode"] = "OFFSET_CORNERS"
    options = {"slack": SLACK, "scale": np.abs(x).max()}
    for mode, boxes, settings in [
        ("CORNERS_WIDTH_FIRST", corners, {}),
        ("CORNERS_WIDTH_FIRST", corners / [16, 8, 16, 8], {"normalized_coordinates": True}),
        ("CORNERS_HEIGHT_FIRST", 4 * corners[:, [1, 0, 3, 2]], {"spatial_scale": np.float32(0.25)}),
        ("CENTER_SIZE_WIDTH_FIRST", centred, {}),
        ("CENTER_SIZE_HEIGHT_FIRST", centred[:, [1, 0, 3, 2]], {}),
    ]:
        given = args | settings | {"box_coordinate_mode": mode}
        listed = {"boxes": Input(boxes), "box_indices": Input(images)}
        yield Case("crop_resize", given | listed, aligned(images), **options)
        first = aligned([0, 1, 0])[:2]
        yield Case("crop_resize", given | {"boxes": Input(boxes[:2])}, first, **options)
        each = torch.stack([aligned([image] * 3) for image in (0, 1)], 1)
        for roi, y in ((np.c_[images, boxes], aligned(images)[:, None]), (boxes, each)):
            region = {"roi": Input(roi[:, None, :, None, None])}
            yield Case("crop_resize", given | region, y, opset=15, **options)


@pytest.mark.parametrize(
    ("dtype", "form"), [*product(FLOATS, ["inputs"]), (np.float32, "flexible")]
)
def test_sampling(engine, tmp_path, dtype, form):
    cases = [*resize_cases(dtype), *resample_cases(dtype), *crop_resize_cases(dtype)]
    check(engine, tmp_path, cases, form)


def test_boxes_that_run_backwards_or_leave_the_image(engine, tmp_path):
    """On a ramp, a sample's value tells where it was taken."""
    x = np.float32(10 * np.arange(4)[:, None] + np.arange(4))[None, None]
    boxes = [[2, 3, 1, 0], [1, 2, 4, 3], [-1, 0.5, 0, 3.5], [np.nan, 0, 1, np.inf]]
    y = [[[23, 20], [13, 10]], [[12, 13], [7, 7]], [[7, 7], [0.5, 7]], [[7, 7], [7, 7]]]
    args = {"x": Input(x), "boxes": Input(boxes), "box_indices": [0] * 4, "pad_value": 7.0}
    args |= {"target_height": 2, "target_width": 2, "sampling_mode": "ALIGN_CORNERS"}
    check(engine, tmp_path, [Case("crop_resize", args, np.array(y)[:, None])])


def suppression_case(rng, dtype, most, per_class, least):
    boxes = rng.uniform(4, 20, (2, 40, 4)).astype(dtype)
    scores = (rng.permutation(240).reshape(2, 40, 3) / 256).astype(dtype)
    indices = np.full((2, most), -1)
    for image in range(2):
        corners = torchvision.ops.box_convert(wide(boxes[image]), "cxcywh", "xyxy")
        best, classes = wide(scores[image]).max(-1)
        kept = torchvision.ops.batched_nms(corners, best, classes * per_class, 0.25)
        kept = kept[best[kept] >= (least or 0)][:most]
        indices[image, : len(kept)] = kept.numpy()
    picks = indices[..., None]
    chosen = [np.take_along_axis(values, picks, 1) * (picks >= 0) for values in (boxes, scores)]
    args = {"iou_threshold": 0.25, "max_boxes": most, "per_class_suppression": per_class}
    if least is None:
        args |= {"boxes": Input(boxes.swapaxes(1, 2)), "scores": Input(scores.swapaxes(1, 2))}
        results, opset = (*(values.swapaxes(1, 2) for values in chosen), indices), 17
    else:
        args |= {"boxes": Input(boxes), "scores": Input(scores), "score_threshold": least}
        results, opset = (*chosen, indices, (indices >= 0).sum(1)), 15
    return Case("non_maximum_suppression", args, results, exact=True, opset=opset)


@pytest.mark.parametrize(("dtype", "form"), [(np.float32, "flexible"), (np.float16, "inputs")])
def test_non_maximum_suppression(engine, tmp_path, dtype, form):
    rng = np.random.default_rng(4)
    forms = product((3, 45), (False, True), (None, 0.75))
    check(engine, tmp_path, [suppression_case(rng, dtype, *settings) for settings in forms], form)


IMAGE = np.zeros((1, 1, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        ("crop", {"crop_height": [3, 2], "crop_width": [0, 0]}, "crop_height is [3, 2]"),
        ("crop", {"crop_height": [0, 0], "crop_width": [-1, 0]}, "crop_width is [-1, 0]"),
        ("upsample_nearest_neighbor", {"scale_factor_width": 0.1}, "no pixel"),
        ("upsample_nearest_neighbor", {"scale_factor_width": 1e30}, "too many"),
        ("upsample_bilinear", {"half_pixel_centers": True}, "cannot both"),
        ("resize_bilinear", {"target_size_height": -1}, "at least 1"),
        ("resize_bilinear", {"sampling_mode": "cubic"}, "UNALIGN_CORNERS"),
        ("resize", {"shape": [4], "resized_dims": np.uint32(2)}, "resized_dims (2)"),
        ("resize", {"shape": [-4], "resized_dims": np.uint32(1)}, "negative"),
        ("crop_resize", {"boxes": np.zeros((1, 5))}, "4]"),
    ],
)
def test_refusals(anekit, tmp_path, op, args, words):
    check_refused(anekit, tmp_path, Case(op, {"x": Input(IMAGE)} | args, IMAGE), words)


def test_a_box_for_a_missing_image_fails_the_run(engine, tmp_path):
    args = {"x": Input(IMAGE), "boxes": np.zeros((1, 4)), "box_indices": Input([1])}
    check_refused(engine, tmp_path, Case("crop_resize", args, IMAGE[..., :1, :1]), "image 1")
