"""Resizing.

Resize is used where rounding error cannot change which pixels it reads. Otherwise the definition's gathers are, or,
if a size is not known, the same gathers with indices and weights that the model computes.
"""

from functools import partial, reduce
from typing import Any

from relay.frontend.onnx_export.graph import ABSENT
from relay.frontend.onnx_export.rule import dtype_of, node, rule
from relay.frontend.onnx_export.sizes import Extent, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import equal, make_iota, where
from relay.ir import dims
from relay.ir.attrs import Dims
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composites.interpolation import compute_taps, exclude_outside
from relay.ir.composites.shapes import align_vector, cast_to
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops.resize import spatial_positions
from relay.ir.ops.windows import spatial_axes
from relay.ir.types import TensorType

_ONNX_MODES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")


def _real(size: Dim) -> Expr:
    return cast_to(scalar(size), "float64")


def _positions(extent: Dim, size: Expr, mode: str, is_nearest: bool) -> Expr:
    """`interpolation.resize_positions`, for a `size` in float64."""

    def step(span: Expr, count: Expr) -> Expr:
        return cast_to(span / call("maximum", count, const_like(1, count)), "float32")

    length, samples = _real(extent), cast_to(make_iota(Extent(cast_to(size, "int64"))), "float32")
    if mode == "align_corners":
        return samples * step(length - 1, size - 1)
    if mode == "asymmetric":
        scaled = samples * step(length, size)
        is_multiple = equal(call("mod", size, length), 0)
        return where(is_multiple, samples / step(size, length), scaled) if is_nearest else scaled
    centres = (samples + 0.5) * step(length, size) - (0 if mode == "tf_half_pixel_for_nn" else 0.5)
    return where(equal(size, 1), samples, centres) if mode == "pytorch_half_pixel" else centres


def _resample_axes(
    result: TensorType,
    data: Expr,
    new_sizes: list[Expr],
    *,
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: int = 0,
    **cropping: Any,
) -> Expr:
    mode, is_nearest = coordinate_transformation_mode, method.startswith("nearest")
    require(mode != "tf_crop_and_resize", "to crop, the sizes and the region must be known")
    rounding, shape = rounding_method or ("round" if mode == "align_corners" else "floor"), sizes(data)
    if not is_nearest and dtype_of(data) != "float64":
        data = cast_to(data, "float32")
    for axis, size in reversed(list(zip(spatial_positions(layout, len(new_sizes)), new_sizes))):
        positions = _positions(shape[axis], size, mode, is_nearest)
        taps = compute_taps(positions, method, rounding=rounding, alpha=cubic_alpha, apply=call)
        if cubic_exclude and method.endswith("cubic"):
            taps = exclude_outside(taps, cast_to(scalar(shape[axis] - 1), "float32"), call)
        parts = []
        for pixels, weight in taps:
            taken = call("take", data, cast_to(pixels, "int64"), axis=axis)
            weight = align_vector(cast_to(weight, dtype_of(data)), axis, result.rank)
            parts.append(taken if is_nearest else taken * weight)
        data = reduce(partial(call, "add"), parts)
    return cast_to(data, result.dtype)


def _onnx_resize(result: TensorType, data: Expr, size: Dims, attrs: dict[str, Any]) -> Expr | None:
    method, mode, rank = attrs["method"], attrs["coordinate_transformation_mode"], len(size)
    if not (dtype_of(data) == result.dtype == "float32" and attrs["layout"] == "NC" + spatial_axes(rank) and all(size)):
        return None
    is_floored = (method, mode, attrs["rounding_method"] or "floor") == ("nearest_neighbor", "asymmetric", "floor")
    pairs = zip(tensor_type(data).shape[2:], size)
    if method.endswith("linear") and mode in _ONNX_MODES and rank > 1:
        options = {"mode": "linear"}
    elif is_floored and all(new % old == 0 and (new // old) in (1, 2, 4, 8, 16, 32) for old, new in pairs):
        options = {"mode": "nearest", "nearest_mode": "floor"}
    else:
        return None
    shape = vector((*sizes(data)[:2], *size))
    return node("Resize", data, ABSENT, ABSENT, shape, ty=result, coordinate_transformation_mode=mode, **options)


@rule("image.resize1d", "image.resize2d", "image.resize3d")
def resize(result: TensorType, data: Expr, *, size: Dims, **attrs: Any) -> Expr | None:
    extents = tuple(sizes(data)[axis] for axis in spatial_positions(attrs["layout"], len(size)))
    if not dims.is_static(size):
        return None
    native = _onnx_resize(result, data, size, attrs)
    if native or dims.is_static(extents):
        return native
    return _resample_axes(result, data, list(map(_real, size)), **attrs)


@rule("dyn.image.resize2d")
def dyn_resize2d(result: TensorType, data: Expr, new_size: Expr, region: Expr, **attrs: Any) -> Expr:
    wide = cast_to(new_size, "float64")
    return _resample_axes(result, data, [call("take", wide, scalar(n)) for n in range(2)], **attrs)


def _export_upsampling(
    result: TensorType, data: Expr, *given: Expr, layout: str, method: str, **attrs: Any
) -> Expr | None:
    """The static forms round a size that ends in a half to even, and the dynamic ones round it up."""
    scales = given or [const(float(attrs[key]), "float32") for key in ("scale_d", "scale_h", "scale_w") if key in attrs]
    extents = tuple(sizes(data)[axis] for axis in spatial_positions(layout, len(scales)))
    if not given and dims.is_static(extents):
        return None
    exact = (cast_to(scalar(extent), "float32") * cast_to(scale, "float32") for extent, scale in zip(extents, scales))
    new_sizes = [cast_to(call("round", size) if given else node("Round", size), "float64") for size in exact]
    mode = attrs.get("coordinate_transformation_mode") or ("align_corners" if attrs["align_corners"] else "asymmetric")
    return _resample_axes(result, data, new_sizes, layout=layout, method=method, coordinate_transformation_mode=mode)


rule("nn.upsampling", "nn.upsampling3d", "dyn.nn.upsampling", "dyn.nn.upsampling3d")(_export_upsampling)
