"""Resizing and upsampling of images of one, two or three dimensions."""

import math
from functools import partial
from typing import Any, Literal, TypeAlias

from relay.ir import dims, scalars
from relay.ir.attrs import Attrs, Dims, DType, Floats
from relay.ir.declaration import REQUIRED, AttributeTable, DynamicForm, Fusion, NonZero, Precision
from relay.ir.dims import ANY, Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_length, require_rank, require_shape
from relay.ir.ops.layout import parse_layout, transform_shape
from relay.ir.ops.windows import spatial_axes
from relay.ir.types import TensorType, Type

Method: TypeAlias = Literal["nearest_neighbor", "linear", "bilinear", "trilinear", "cubic", "bicubic"]
CoordinateMode: TypeAlias = Literal[
    "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "asymmetric", "align_corners", "tf_crop_and_resize"
]
PixelRounding: TypeAlias = Literal["", "round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]

_injective = partial(operator, fusion=Fusion.INJECTIVE)

_RESIZE_DOC = """Interpolates the spatial axes to `size`, in float32 or wider, and casts the result to `out_dtype`.

Along an axis that goes from `m` to `n` pixels, pixel `x` of the result is the input at this position, in float32:

| `coordinate_transformation_mode` | Position |
|---|---|
| `half_pixel` | `(x + 0.5) * m / n - 0.5` |
| `pytorch_half_pixel` | the same, but 0 if `n` is 1 |
| `tf_half_pixel_for_nn` | `(x + 0.5) * m / n` |
| `asymmetric` | `x * m / n` |
| `align_corners` | `x * (m - 1) / (n - 1)`, or 0 if `n` is 1 |
| `tf_crop_and_resize` | `n` even steps over `roi`, which lists the starts and then the ends as fractions of `m - 1` |

The edge pixels extend outwards, except that `tf_crop_and_resize` gives `extrapolation_value` outside the image.
`nearest_neighbor` rounds the position by `rounding_method`, where "" is `round` (halves away from zero) for
`align_corners` and otherwise `floor`. `cubic` is Keys' kernel with `cubic_alpha`, and `cubic_exclude` shares out the
weight of the pixels beyond the edge among the others. The prefixes of `bilinear`, `trilinear` and `bicubic` change
nothing.
"""


def spatial_positions(layout: str, rank: int) -> tuple[int, ...]:
    """Where depth, height and width, or the last `rank` of them, are in `layout`."""
    return parse_layout(layout).axes(spatial_axes(rank))


def spatial_shape(data: TensorType, layout: str, rank: int) -> Shape:
    transform_shape(data.shape, layout, "NC" + spatial_axes(rank))
    return tuple(data.shape[axis] for axis in spatial_positions(layout, rank))


def infer_resize(data: TensorType, layout: str, size: Shape) -> TensorType:
    """The type of an image once its spatial axes have `size`."""
    shape = list(data.shape)
    for axis, old, new in zip(spatial_positions(layout, len(size)), spatial_shape(data, layout, len(size)), size):
        require(not isinstance(new, int) or new >= 0, f"the size {dims.show(size)} is negative")
        require(old != 0 or dims.may_equal(new, 0), f"{data} has no pixels to interpolate")
        shape[axis] = new
    return data.with_shape(shape)


def _list_attributes(rank: int) -> AttributeTable:
    return {
        "size": (Dims | None, None),
        "roi": (Floats | None, None),
        "layout": (str, "NC" + spatial_axes(rank)),
        "method": (Method, "linear"),
        "coordinate_transformation_mode": (CoordinateMode, "half_pixel"),
        "rounding_method": (PixelRounding, "round"),
        "cubic_alpha": (float, -0.5),
        "cubic_exclude": (int, 0),
        "extrapolation_value": (float, 0.0),
        "out_dtype": (DType, ""),
    }


def _declare_resize(rank: int, doc: str, precision: Precision) -> None:
    name, shares, whole = f"image.resize{rank}d", _list_attributes(rank), {"roi": (0.0, 0.0) * rank}

    @_injective(name, doc=doc, shares=shares, spatial_rank=rank, instead_of_none=whole, precision=precision)
    def resize(data: TensorType, *, size: Dims | None, roi: Floats | None, layout: str, **attrs: Any) -> Type:
        size = size or ()
        require_length(size, rank, "size")
        if roi is not None or attrs["coordinate_transformation_mode"] == "tf_crop_and_resize":
            require(roi and len(roi) == 2 * rank and math.isfinite(sum(roi)), f"roi must be {2 * rank} finite numbers")
        return infer_resize(data, layout, size).with_dtype(attrs["out_dtype"])


_declare_resize(1, "`image.resize2d` for one spatial axis.", Precision.NEVER)
_declare_resize(2, _RESIZE_DOC, Precision.FOLLOW)
_declare_resize(3, "`image.resize2d` for three spatial axes.", Precision.NEVER)


@_injective(
    "dyn.image.resize2d",
    shares=_list_attributes(2),
    twin=DynamicForm("image.resize2d", ("size", "roi"), ("int64", "float32"), Attrs(size=(), roi=())),
)
def dyn_resize2d(data: TensorType, new_size: NonZero, region: TensorType, *, layout: str, **attrs: Any) -> Type:
    """`image.resize2d` with `size` and `roi` as inputs. The attributes of those names must be empty.

    A size may have a fraction. 2.4 gives 2 pixels, at the positions for `n` = 2.4, as ONNX's Resize by a scale does.
    """
    require(not attrs["size"] and not attrs["roi"], "size and roi are inputs, so the attributes must be empty")
    require_shape(new_size, (2,), "new_size")
    require_shape(region, (4,), "region")
    return infer_resize(data, layout, (ANY, ANY)).with_dtype(attrs["out_dtype"])


def scaled_extent(extent: int, scale: float) -> float:
    """`extent * scale` in float32, whose rounding decides sizes such as 5 * 0.7."""

    def to_float32(value: float) -> float:
        return scalars.unpack(scalars.pack(value, "float32"), "float32")

    return to_float32(extent * to_float32(scale))


def upsampled_size(data: TensorType, layout: str, scales: Floats) -> Shape:
    def upsample(extent: Dim, scale: float) -> Dim:
        require(0 < scale < math.inf, f"a scale must be positive and finite, not {scale}")
        return round(scaled_extent(extent, scale)) if isinstance(extent, int) else ANY

    return tuple(map(upsample, spatial_shape(data, layout, len(scales)), scales))


_UPSAMPLING: AttributeTable = {
    "scale_h": (float, REQUIRED),
    "scale_w": (float, REQUIRED),
    "layout": (str, "NCHW"),
    "method": (Method, "nearest_neighbor"),
    "align_corners": (bool, False),
}
_UPSAMPLING_3D: AttributeTable = {
    **dict.fromkeys(["scale_d", "scale_h", "scale_w"], (float, REQUIRED)),
    "layout": (str, "NCDHW"),
    "method": (Method, "nearest_neighbor"),
    "coordinate_transformation_mode": (CoordinateMode, "half_pixel"),
}


@_injective("nn.upsampling", shares=_UPSAMPLING, precision=Precision.FOLLOW)
def upsampling(data: TensorType, *, scale_h: float, scale_w: float, layout: str, **_: object) -> Type:
    """`image.resize2d` to the scaled size, rounded with halves to even, in `asymmetric` or `align_corners` mode."""
    return infer_resize(data, layout, upsampled_size(data, layout, (scale_h, scale_w)))


@_injective("nn.upsampling3d", shares=_UPSAMPLING_3D)
def upsampling3d(data: TensorType, *, scale_d: float, scale_h: float, scale_w: float, layout: str, **_: object) -> Type:
    """`image.resize3d` to the scaled size, rounded with halves to even."""
    return infer_resize(data, layout, upsampled_size(data, layout, (scale_d, scale_h, scale_w)))


def _upsampled_by_inputs(data: TensorType, layout: str, *scales: TensorType) -> Type:
    for scale in scales:
        require_rank(scale, 0, "a scale")
    return infer_resize(data, layout, (ANY,) * len(scales))


def _with_scales_as_inputs(static: str, *scales: str) -> DynamicForm:
    return DynamicForm(static, scales, ("float64",) * len(scales), Attrs(dict.fromkeys(scales, 0)))


@_injective("dyn.nn.upsampling", shares=_UPSAMPLING, twin=_with_scales_as_inputs("nn.upsampling", "scale_h", "scale_w"))
def dyn_upsampling(data: TensorType, height_scale: NonZero, width_scale: NonZero, *, layout: str, **_: object) -> Type:
    """`nn.upsampling` with the scales as inputs, and halves rounded up. The scale attributes are placeholders."""
    return _upsampled_by_inputs(data, layout, height_scale, width_scale)


@_injective(
    "dyn.nn.upsampling3d",
    shares=_UPSAMPLING_3D,
    twin=_with_scales_as_inputs("nn.upsampling3d", "scale_d", "scale_h", "scale_w"),
)
def dyn_upsampling3d(
    data: TensorType, depth_scale: NonZero, height_scale: NonZero, width_scale: NonZero, *, layout: str, **_: object
) -> Type:
    """`nn.upsampling3d` with the scales as inputs, and halves rounded up. The scale attributes are placeholders."""
    return _upsampled_by_inputs(data, layout, depth_scale, height_scale, width_scale)
