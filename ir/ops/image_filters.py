"""Relatives of convolution: deformable convolution, greyscale dilation and correlation."""

from typing import Any, Literal

from relay.ir import dims
from relay.ir.attrs import DType, Ints
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import common_dtype, require_length, require_rank, require_shape
from relay.ir.ops.convolution import CONV2D, Convolution, convolution_macs, infer_weight, plan_convolution
from relay.ir.ops.layout import transform_shape
from relay.ir.ops.windows import Window, make_window
from relay.ir.types import TensorType, Type

_WINDOW = {name: CONV2D[name] for name in ("strides", "padding", "dilation")}


def _offset_shape(plan: Convolution, deformable_groups: int) -> Shape:
    batch, channels = plan.data.shape[:2]
    divides = deformable_groups > 0 and dims.may_equal(channels % deformable_groups, 0)
    require(divides, f"{channels} channels do not divide into {deformable_groups} deformable groups")
    offsets = 2 * deformable_groups * dims.product(axis.size for axis in plan.window)
    return transform_shape((batch, offsets, *plan.result.shape[2:]), "NCHW", plan.data.layout)


def _implied_offset_and_weight(data: TensorType, *, deformable_groups: int, **attrs: Any) -> list[TensorType | None]:
    (weight,) = infer_weight(data, rank=2, **attrs)
    if weight is None:
        return [None, None]
    plan = plan_convolution(data.shape, weight.shape, **attrs)
    return [data.with_shape(_offset_shape(plan, deformable_groups)), weight]


def _deformable_macs(result: TensorType, data: Type, offset: Type, weight: TensorType, **attrs: object) -> Dim:
    return convolution_macs(result, data, weight, **attrs)


@operator(
    "nn.deformable_conv2d",
    Fusion.ANCHOR,
    shares={**_WINDOW, "deformable_groups": (int, 1), **CONV2D},
    decides=_implied_offset_and_weight,
    spatial_rank=2,
    macs=_deformable_macs,
)
def deformable_conv2d(data: TensorType, offset: TensorType, weight: TensorType, **attrs: Any) -> Type:
    """`nn.conv2d` in which each tap, at each position, is moved by `offset` and read by bilinear interpolation.

    `offset` has the layout of `data` and the result's height and width. Its channels run over (deformable group of the
    data's channels, tap, y then x). A tap at a negative coordinate reads 0, and so do pixels past the far edges.
    """
    require_length(attrs["strides"], 2, "strides")
    plan = plan_convolution(data.shape, weight.shape, **attrs)
    require_shape(offset, _offset_shape(plan, attrs["deformable_groups"]), "offset")
    return TensorType(plan.result.stored_shape, attrs["out_dtype"] or common_dtype(data, offset))


def dilation_window(size: Shape, strides: Ints, dilations: Ints, padding: Ints) -> Window:
    # TVM's own programs sometimes give these one number for each of the data's four axes.
    strides, dilations = (steps[:2] if len(set(steps)) == 1 else steps for steps in (strides, dilations))
    return make_window(size, strides, dilations, padding)


@operator("image.dilation2d", Fusion.ANCHOR, spatial_rank=2, short_padding=True)
def dilation2d(
    data: TensorType,
    weight: TensorType,
    *,
    strides: Ints = (1, 1),
    padding: Ints = (0, 0),
    dilations: Ints = (1, 1),
    data_layout: str = "NCHW",
    kernel_layout: str = "IHW",
    out_dtype: DType = "",
) -> Type:
    """Greyscale dilation: in each channel, the maximum over a window of the zero-padded `data` plus `weight`."""
    batch, channels, *lengths = transform_shape(data.shape, data_layout, "NCHW")
    filters, *size = transform_shape(weight.shape, kernel_layout, "IHW")
    require(dims.may_equal(channels, filters), f"the data has {channels} channels, but the weight has {filters}")
    window = dilation_window(tuple(size), strides, dilations, padding)
    shape = (batch, filters, *(axis.positions(length) for axis, length in zip(window, lengths)))
    return TensorType(transform_shape(shape, "NCHW", data_layout), out_dtype or data.dtype)


@operator("nn.correlation", Fusion.ANCHOR, spatial_rank=2, short_padding=True)
def correlation(
    data1: TensorType,
    data2: TensorType,
    *,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    padding: Ints = (0, 0),
    is_multiply: bool = True,
    layout: Literal["NCHW"] = "NCHW",
) -> Type:
    """FlowNet's comparison of square patches of two zero-padded images, with a channel for each displacement.

    Patches of `data1` lie `stride1` apart and keep `max_displacement` from the edges. Those of `data2` are displaced
    by the multiples of `stride2` up to `max_displacement`, in row-major order. The result is the mean over a patch and
    its channels of the product, or without `is_multiply`, of the absolute difference.
    """
    require_rank(data1, 4, "data1")
    require_shape(data2, data1.shape, "data2")
    require(kernel_size > 0 and kernel_size % 2, f"kernel_size must be positive and odd, not {kernel_size}")
    require(max_displacement >= 0, f"max_displacement must not be negative, but is {max_displacement}")
    require(stride2 > 0, f"stride2 must be positive, not {stride2}")
    window = make_window((kernel_size + 2 * max_displacement,) * 2, (stride1, stride1), (1, 1), padding)
    lengths = (axis.positions(length) for axis, length in zip(window, data1.shape[2:]))
    displacements = (max_displacement // stride2 * 2 + 1) ** 2
    return TensorType((data1.shape[0], displacements, *lengths), common_dtype(data1, data2))
