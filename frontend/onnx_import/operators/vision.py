"""Sampling at given places, and choosing among boxes."""

from functools import partial, reduce
from itertools import product

import numpy as np

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    clamp,
    concatenate,
    cut,
    iota,
    move_axis,
    reshape,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, expect, op, scalar
from relay.ir.attrs import Ints
from relay.ir.errors import require

_METHODS = {"linear": "bilinear", "cubic": "bicubic"}


@converts("GridSample")
def grid_sample(x: ShapedExpr, grid: ShapedExpr, *, mode: str, padding_mode: str, align_corners: int) -> ShapedExpr:
    require(x.rank in (4, 5), f"Relay samples images of two or three dimensions, not {x.type}")
    attrs = {"method": _METHODS.get(mode, mode), "layout": "NCHW" if x.rank == 4 else "NCDHW"}
    points = move_axis(grid, -1, 1)
    return op("image.grid_sample", x, points, padding_mode=padding_mode, align_corners=bool(align_corners), **attrs)


@converts("MaxRoiPool")
def max_roi_pool(x: ShapedExpr, rois: ShapedExpr, *, pooled_shape: Ints, spatial_scale: float) -> ShapedExpr:
    return op("vision.roi_pool", x, rois, pooled_size=pooled_shape, spatial_scale=spatial_scale)


def _bin_taps(
    start: ShapedExpr, length: ShapedExpr, bins: int, ratio: int, extent: Size, *, repeats_last: bool
) -> tuple[list[tuple[ShapedExpr, ShapedExpr]], ShapedExpr]:
    """Along one axis: the pixels and weights of both neighbours, as (regions, bins, samples), and their count.

    A region with fewer samples than another is filled up with weights of 0, or for a maximum with its last sample.
    """
    start, step = align_to_axis(start, 0, 3), align_to_axis(length / bins, 0, 3)
    count = scalar(ratio, step.dtype) if ratio > 0 else op("ceil", step)
    most = ratio if ratio > 0 else op("maximum", op("max", count), 1).item()
    sample, divisor = iota(most, step.dtype), op("maximum", count, 1)
    if repeats_last:
        sample = op("minimum", sample, divisor - 1)
    position = start + unsqueeze(iota(bins, step.dtype), 1) * step + (sample + 0.5) * step / divisor
    is_used = (sample < count) & (position >= -1) & (position <= extent)
    position = clamp(position, 0, extent - 1)
    low = op("floor", position)
    pairs = (low, 1 - (position - low)), (op("minimum", low + 1, extent - 1), position - low)
    return [(pixel.cast("int64"), where(is_used, weight, 0)) for pixel, weight in pairs], divisor


@converts("RoiAlign")
def roi_align(
    x: ShapedExpr,
    rois: ShapedExpr,
    batch_indices: ShapedExpr,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> ShapedExpr:
    expect(x.rank == 4 and mode in ("avg", "max"), f"it cannot pool {x.type} in the mode {mode!r}")
    is_centred, boxes = coordinate_transformation_mode == "half_pixel", rois.widen_float()
    if mode == "avg" and not is_centred:
        regions = concatenate([unsqueeze(batch_indices.cast(boxes.dtype), 1), boxes], 1)
        attrs = {"spatial_scale": spatial_scale, "sample_ratio": sampling_ratio if sampling_ratio > 0 else -1}
        return op("vision.roi_align", x, regions, pooled_size=(output_height, output_width), **attrs)

    # Relay's operator makes a region at least a pixel wide, and its maximum is over samples, not their terms.
    def taps(column: int, bins: int, extent: Size) -> tuple[list[tuple[ShapedExpr, ShapedExpr]], ShapedExpr]:
        start, end = (take(boxes, column + offset, 1) * spatial_scale for offset in (0, 2))
        length = end - start if is_centred else op("maximum", end - start, 1)
        return _bin_taps(start - 0.5 * is_centred, length, bins, sampling_ratio, extent, repeats_last=mode == "max")

    batch, channels, height, width = x.shape
    (rows, row_count), (columns, column_count) = taps(1, output_height, height), taps(0, output_width, width)
    pixels, terms = reshape(move_axis(x.widen_float(), 1, 3), [batch * height * width, channels]), []
    for (row, row_weight), (column, column_weight) in product(rows, columns):
        place = align_to_axis(align_to_axis(batch_indices, 0, 3) * height + row, 0, 5) * width + unsqueeze(column, 1, 2)
        weight = align_to_axis(row_weight, 0, 5) * unsqueeze(column_weight, 1, 2)
        terms.append(take(pixels, place) * unsqueeze(weight, 5))
    if mode == "avg":
        sums = op("sum", reduce(ShapedExpr.__add__, terms), axis=[2, 4])
        pooled = sums / align_to_axis(row_count * column_count, 0, 4)
    else:
        pooled = op("max", reduce(partial(op, "maximum"), terms), axis=[2, 4])
    return move_axis(pooled, 3, 1).cast(x.dtype)


@converts("NonMaxSuppression")
def non_max_suppression(
    boxes: ShapedExpr,
    scores: ShapedExpr,
    max_output_boxes_per_class: OptionalExpr = None,
    iou_threshold: OptionalExpr = None,
    score_threshold: OptionalExpr = None,
    *,
    center_point_box: int,
) -> ShapedExpr:
    def number(given: OptionalExpr, default: float, dtype: str) -> ShapedExpr:
        return reshape(given, []) if given and given.shape != (0,) else constant(default, dtype)

    if center_point_box:
        centres, halves = cut(boxes, 2, 0, 2), cut(boxes, 2, 2, 4) / 2
        boxes = concatenate([centres - halves, centres + halves], 2)
    most, least_score = number(max_output_boxes_per_class, 0, "int64"), number(score_threshold, -np.inf, "float32")
    # ONNX suppresses above the threshold, and Relay from it on, so Relay gets the next float. Its 0 sets no limit.
    bits = op("reinterpret", op("maximum", number(iou_threshold, 0, "float32"), 1e-30), dtype="int32")
    overlap = op("reinterpret", bits + 1, dtype="float32")
    rows, count = op("vision.all_class_non_max_suppression", boxes, scores, most, overlap, least_score)
    return cut(rows, 0, 0, where(most > 0, count, 0).item())
