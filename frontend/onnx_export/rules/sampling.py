"""Operators that interpolate an image at given places."""

from itertools import product

from relay.frontend.onnx_export.rule import dtype_of, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.rules.indexing import bring_in_range
from relay.frontend.onnx_export.sizes import make_type_like, scalar, sizes
from relay.frontend.onnx_export.tensors import as_float, gather_elements, make_iota, where
from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tuple_of
from relay.ir.composites.interpolation import compute_taps
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.sampling import relayout
from relay.ir.composites.shapes import align_vector, cast_to, cut, transpose_to
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops.windows import spatial_axes
from relay.ir.types import TensorType

_GRID_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}


@rule("image.grid_sample")
def grid_sample(
    result: TensorType, data: Expr, grid: Expr, *, method: str, layout: str, padding_mode: str, align_corners: bool
) -> Expr:
    require(holds_floats(data), "GridSample interpolates only floats")
    rank = rank_of(grid) - 2
    plain = "NC" + spatial_axes(rank)
    images = widen_for_sum(relayout(data, layout, plain))
    places = transpose_to(cast_to(grid, dtype_of(images)), [0, *range(2, rank + 2), 1])
    if (method, padding_mode) == ("nearest", "reflection"):
        # ONNX Runtime rounds before it reflects, which takes the other pixel where two are as near.
        reflected = 1 - call("abs", call("floor_mod", places + 1, const_like(4, places)) - 2)
        places, padding_mode = where(call("abs", places) <= 1, places, reflected), "border"
    ty = make_type_like(images, sizes(images)[:2] + sizes(grid)[2:])
    attrs = {"mode": _GRID_MODES[method], "padding_mode": padding_mode, "align_corners": int(align_corners)}
    return relayout(cast_to(node("GridSample", images, places, ty=ty, **attrs), result.dtype), plain, layout)


@rule("vision.roi_align")
def roi_align(
    result: TensorType,
    data: Expr,
    rois: Expr,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int,
    layout: str,
    mode: str,
) -> Expr:
    require(mode == "avg", "RoiAlign takes the maximum before it interpolates, and Relay after")
    images = as_float(relayout(data, layout, "NCHW"))
    pooled = node(
        "RoiAlign",
        images,
        cast_to(cut(rois, 1, 1, 5), dtype_of(images)),
        cast_to(gather_elements(rois, scalar(0), axis=1), "int64"),
        ty=make_type_like(images, (sizes(rois)[0], sizes(images)[1], *pooled_size)),
        coordinate_transformation_mode="output_half_pixel",
        output_height=pooled_size[0],
        output_width=pooled_size[1],
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=float(spatial_scale),
    )
    return relayout(cast_to(pooled, result.dtype), "NCHW", layout)


def _crop_positions(extent: Dim, size: int, start: Expr, end: Expr) -> Expr:
    """`interpolation.crop_positions`, from two columns."""
    last = cast_to(scalar(extent - 1), dtype_of(start))
    if size == 1:
        return (start + end) / 2 * last
    positions = start * last + cast_to(make_iota(size), dtype_of(start)) * ((end - start) * last / (size - 1))
    return where(make_iota(size) < size - 1, positions, end * last)


@rule("image.crop_and_resize")
def crop_and_resize(
    result: TensorType,
    data: Expr,
    boxes: Expr,
    box_indices: Expr,
    *,
    crop_size: Ints,
    layout: str,
    method: str,
    extrapolation_value: float,
    out_dtype: str,
) -> Expr:
    images = relayout(data, layout, "NHWC")
    corners = [cut(as_float(boxes), 1, n, n + 1) for n in range(4)]
    axes = []
    is_inside: Expr = const(True, "bool")
    for index, (extent, size) in enumerate(zip(sizes(images)[1:3], crop_size)):
        places = call("expand_dims", _crop_positions(extent, size, *corners[index::2]), axis=2 - index)
        last = cast_to(scalar(extent - 1), dtype_of(places))
        is_inside = call("logical_and", is_inside, call("logical_and", places >= 0, places <= last))
        taps = compute_taps(places, method, apply=call)
        axes.append([(bring_in_range(at, extent, "clip"), weight) for at, weight in taps])
    parts, batches = [], align_vector(cast_to(box_indices, "int64"), 0, 3)
    for (row, row_weight), (column, column_weight) in product(*axes):
        pixels: Expr = call("adv_index", tuple_of([images, batches, row, column]))
        if not method.startswith("nearest"):
            pixels = as_float(pixels)
            pixels = pixels * call("expand_dims", cast_to(row_weight * column_weight, dtype_of(pixels)), axis=3)
        parts.append(pixels)
    crops = cast_to(sum(parts[1:], parts[0]), result.dtype)
    outside = cast_to(const(float(extrapolation_value), "float64"), result.dtype)
    return relayout(where(call("expand_dims", is_inside, axis=3), crops, outside), "NHWC", layout)
