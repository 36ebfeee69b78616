"""Operators that move blocks of the spatial axes into the channels or the batch, and back."""

from typing import Literal

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.declaration import Fusion, Precision
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_sizes
from relay.ir.ops.layout import transform_shape
from relay.ir.ops.padding import Widths, padded_shape
from relay.ir.types import TensorType, Type


def _image_shape(data: TensorType, block_size: int, layout: str) -> dims.Shape:
    require(block_size > 0, f"block_size must be positive, not {block_size}")
    return transform_shape(data.shape, layout, "NCHW")


@operator("nn.depth_to_space", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def depth_to_space(
    data: TensorType, *, block_size: int = 1, layout: str = "NCHW", mode: Literal["DCR", "CRD", "CDR"] = "DCR"
) -> Type:
    """Spreads channels into squares of side `block_size`. Channels that fill no square are dropped.

    The channels are ordered by (row, column, new channel) in "DCR", and by (new channel, row, column) in "CRD", which
    is also spelt "CDR".
    """
    batch, channels, height, width = _image_shape(data, block_size, layout)
    shape = (batch, channels // block_size**2, height * block_size, width * block_size)
    return data.with_shape(transform_shape(shape, "NCHW", layout))


@operator("nn.space_to_depth", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def space_to_depth(
    data: TensorType, *, block_size: int = 1, layout: str = "NCHW", mode: Literal["DCR", ""] = "DCR"
) -> Type:
    """The inverse of `nn.depth_to_space` in the mode "DCR". Rows and columns that fill no square are dropped."""
    batch, channels, height, width = _image_shape(data, block_size, layout)
    shape = (batch, channels * block_size**2, height // block_size, width // block_size)
    return data.with_shape(transform_shape(shape, "NCHW", layout))


def _blocked_axes(data: TensorType, block_shape: Ints) -> dims.Shape:
    require_sizes(block_shape, len(block_shape), "block_shape")
    require(data.rank > len(block_shape), f"{data} needs a batch axis and one for each of {list(block_shape)}")
    return data.shape[1 : 1 + len(block_shape)]


@operator("nn.space_to_batch_nd", Fusion.INJECTIVE)
def space_to_batch_nd(
    data: TensorType, *, block_shape: Ints = (1, 1), paddings: Widths, pad_value: float = 0.0
) -> Type:
    """Pads the axes after the first, cuts them into whole blocks, and makes a batch of each position in a block."""
    padded = padded_shape(_blocked_axes(data, block_shape), paddings, "paddings")
    divides = all(dims.may_equal(dim % block, 0) for dim, block in zip(padded, block_shape))
    require(divides, f"the padded sizes {dims.show(padded)} do not divide into blocks of {list(block_shape)}")
    counts = (dim // block for dim, block in zip(padded, block_shape))
    return data.with_shape((data.shape[0] * dims.product(block_shape), *counts, *data.shape[1 + len(padded) :]))


@operator("nn.batch_to_space_nd", Fusion.INJECTIVE)
def batch_to_space_nd(data: TensorType, *, block_shape: Ints = (1, 1), crops: Widths) -> Type:
    """The inverse of `nn.space_to_batch_nd`, with `crops` for its `paddings`."""
    spread = tuple(dim * block for dim, block in zip(_blocked_axes(data, block_shape), block_shape))
    require(all(width >= 0 for pair in crops for width in pair), "crops must not be negative")
    cropped = padded_shape(spread, negate_widths(crops), "crops", may_be_negative=True)
    batch, positions = data.shape[0], dims.product(block_shape)
    require(dims.may_equal(batch % positions, 0), f"the batch of {batch} does not divide into blocks of {positions}")
    return data.with_shape((batch // positions, *cropped, *data.shape[1 + len(cropped) :]))


def negate_widths(widths: Widths) -> Widths:
    return tuple(tuple(-width for width in pair) for pair in widths)
