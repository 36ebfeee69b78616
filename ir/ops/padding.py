"""Operators that put new elements around or between those of a tensor."""

from typing import Literal, TypeAlias

from relay.ir import dims
from relay.ir.attrs import Attrs, Ints
from relay.ir.declaration import DynamicForm, Fusion, Precision
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_integer, require_length, require_one_value, require_shape, require_sizes
from relay.ir.types import TensorType, Type

Widths: TypeAlias = tuple[Ints, ...]
"""A pair for each axis: how much goes before it, and how much after."""
PadMode: TypeAlias = Literal["constant", "edge", "reflect"]


def padded_shape(shape: Shape, widths: Widths, name: str, *, may_be_negative: bool = False) -> Shape:
    require_length(widths, len(shape), name)
    for pair in widths:
        require_length(pair, 2, f"each pair in {name}")
        require(may_be_negative or min(pair) >= 0, f"{name} must not be negative, but has {list(pair)}")
    result = tuple(dim + sum(pair) for dim, pair in zip(shape, widths))
    require(all(dim >= 0 for dim in result if isinstance(dim, int)), f"{name} cuts more than {dims.show(shape)} has")
    return result


def _require_source(data: TensorType, shape: Shape) -> None:
    require(all(old != 0 or new == 0 for old, new in zip(data.shape, shape)), f"{data} has no elements to repeat")


@operator("nn.pad", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def pad(data: TensorType, pad_value: TensorType, *, pad_width: Widths, pad_mode: PadMode = "constant") -> Type:
    """Extends each axis by its pair in `pad_width`, before and after. A negative width cuts.

    The new elements are `pad_value`, converted to the dtype of `data`; or the nearest "edge"; or they "reflect" the
    data about its edge, which is not repeated.
    """
    require_one_value(pad_value, "pad_value")
    shape = padded_shape(data.shape, pad_width, "pad_width", may_be_negative=True)
    if pad_mode != "constant":
        _require_source(data, shape)
    return data.with_shape(shape)


@operator(
    "dyn.nn.pad",
    Fusion.INJECTIVE,
    twin=DynamicForm("nn.pad", ("pad_width",), left=Attrs(pad_width=())),
    precision=Precision.FOLLOW,
)
def dyn_pad(
    data: TensorType,
    widths: TensorType,
    pad_value: TensorType,
    *,
    pad_width: Widths | None = None,
    pad_mode: PadMode = "constant",
) -> Type:
    """`nn.pad`, with the widths in a tensor of shape (rank, 2). The attribute `pad_width` must be empty."""
    require(not pad_width, "the attribute pad_width must be empty, since the second input gives the widths")
    require_integer(widths, "widths")
    require_shape(widths, (data.rank, 2), "widths")
    require_one_value(pad_value, "pad_value")
    return data.with_shape([dims.ANY] * data.rank)


@operator("nn.mirror_pad", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def mirror_pad(data: TensorType, *, mode: Literal["SYMMETRIC", "REFLECT"] = "SYMMETRIC", pad_width: Widths) -> Type:
    """Extends each axis with its mirror image. "SYMMETRIC" repeats the edge, and "REFLECT" does not."""
    shape = padded_shape(data.shape, pad_width, "pad_width")
    _require_source(data, shape)
    return data.with_shape(shape)


def dilated_length(length: Dim, stride: int) -> Dim:
    return 0 if length == 0 else (length - 1) * stride + 1


@operator("nn.dilate", Fusion.INJECTIVE)
def dilate(x: TensorType, *, strides: Ints = (1, 1), dilation_value: float = 0.0) -> Type:
    """Moves neighbours `strides` apart, one stride for each axis, and fills the gaps with `dilation_value`."""
    require_sizes(strides, x.rank, "strides")
    return x.with_shape(map(dilated_length, x.shape, strides))
