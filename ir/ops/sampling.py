"""Operators that read an image at places which another input gives: grids, crops and regions of interest."""

from typing import Literal

from relay.ir.attrs import DType, Ints
from relay.ir.dims import ANY, Dim
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import require_float, require_integer, require_shape, require_sizes
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.resize import Method, infer_resize
from relay.ir.types import TensorType, Type


def _height_and_width(size: Ints | None, name: str) -> Ints:
    size = size or ()
    require_sizes(size, 2, name)
    return size


def _patches(data: TensorType, layout: str, count: Dim, size: Ints) -> TensorType:
    """The type of `count` images of `size` that have the channels and the layout of `data`."""
    shape = list(infer_resize(data, layout, size).shape)
    shape[parse_layout(layout).axes("N")[0]] = count
    return data.with_shape(shape)


@operator("image.affine_grid", Fusion.INJECTIVE)
def affine_grid(data: TensorType, *, target_shape: Ints) -> Type:
    """A `(batch, 2, height, width)` grid for `image.grid_sample`: each `(2, 3)` matrix of `data` times `(x, y, 1)`.

    `x` and `y` run from -1 to 1 over `target_shape`, and are 0 along an axis of one pixel.
    """
    require_shape(data, (ANY, 2, 3), "data")
    require_float(data, "data")
    return data.with_shape((data.shape[0], 2, *_height_and_width(target_shape, "target_shape")))


@operator("image.grid_sample", Fusion.INJECTIVE)
def grid_sample(
    data: TensorType,
    grid: TensorType,
    *,
    method: Literal["nearest", "bilinear", "bicubic"] = "bilinear",
    layout: str = "NCHW",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> Type:
    """Interpolates a 2-D or 3-D image at the points of `grid`, which is `(batch, 2 or 3, *size)` and has x first.

    -1 and 1 are the centres of the outermost pixels with `align_corners`, and otherwise their outer edges. `nearest`
    rounds halves to even, and `bicubic` is Keys' kernel with -0.75.
    """
    rank = 3 if "D" in layout else 2
    require_float(grid, "grid")
    require_shape(grid, (ANY, rank, *(ANY,) * rank), "grid")
    result = infer_resize(data, layout, grid.shape[2:])
    require_shape(grid, (parse_layout(layout).sizes(data.shape)["N"], *grid.shape[1:]), "grid")
    return result


@operator("image.crop_and_resize", Fusion.INJECTIVE)
def crop_and_resize(
    data: TensorType,
    boxes: TensorType,
    box_indices: TensorType,
    *,
    crop_size: Ints | None = None,
    layout: str = "NCHW",
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    out_dtype: DType = "",
) -> Type:
    """Resizes box `i` of image `box_indices[i]` to `crop_size`, as `image.resize2d` does in `tf_crop_and_resize` mode.

    A box is (top, left, bottom, right), where 0 and 1 are the centres of the outermost pixels.
    """
    require_shape(boxes, (ANY, 4), "boxes")
    require_integer(box_indices, "box_indices")
    require_shape(box_indices, boxes.shape[:1], "box_indices")
    return _patches(data, layout, boxes.shape[0], _height_and_width(crop_size, "crop_size")).with_dtype(out_dtype)


@operator("vision.roi_pool", Fusion.ANCHOR)
def roi_pool(
    data: TensorType, rois: TensorType, *, pooled_size: Ints, spatial_scale: float, layout: str = "NCHW"
) -> Type:
    """Divides each region into `pooled_size` bins of whole pixels, and takes the maximum of each, or 0 if it is empty.

    A region is (image, left, top, right, bottom). Its corners are multiplied by `spatial_scale`, rounded, and included.
    """
    require_shape(rois, (ANY, 5), "rois")
    return _patches(data, layout, rois.shape[0], _height_and_width(pooled_size, "pooled_size"))


@operator("vision.roi_align", Fusion.ANCHOR)
def roi_align(
    data: TensorType,
    rois: TensorType,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "NCHW",
    mode: Literal["avg", "max"] = "avg",
) -> Type:
    """`vision.roi_pool` without rounding: each bin is the mean or maximum of an even grid of bilinear samples.

    A bin has `sample_ratio` samples along each axis, or if that is not positive, its size in pixels, rounded up. A
    region is at least one pixel wide and high. A sample more than a pixel outside the image is 0.
    """
    return roi_pool(data, rois, pooled_size=pooled_size, spatial_scale=spatial_scale, layout=layout)
