"""The forms of padding that `nn.pad` and `take` can express."""

from collections.abc import Sequence

import numpy as np

from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.shapes import known_size, reshape_to
from relay.ir.limits import limits
from relay.ir.nodes import Expr
from relay.ir.ops.padding import Widths
from relay.ir.tensor import Array


def source_indices(length: int, width: Sequence[int], mode: str) -> Array:
    """The index that each element of a padded axis repeats, in the mode "edge", "reflect" or "symmetric"."""
    before, after = width
    limits.check("tensor_bytes", 8 * (before + length + after), "the size of the indices of a padded axis")
    indices = np.arange(-before, length + after)
    if mode == "edge" or length <= 1:
        return indices.clip(0, length - 1)
    repeats_edge = mode == "symmetric"
    period = 2 * length if repeats_edge else 2 * length - 2
    indices %= period
    return np.minimum(indices, period - repeats_edge - indices)


def pad_with(data: Expr, widths: Sequence[Sequence[int]], value: float = 0) -> Expr:
    """`nn.pad`, unless there is nothing to add or cut."""
    return call("nn.pad", data, const_like(value, data), pad_width=widths) if any(map(any, widths)) else data


@composite("nn.mirror_pad")
def mirror_pad(data: Expr, *, mode: str, pad_width: Widths) -> Expr:
    for axis, width in enumerate(pad_width):
        if any(width):
            indices = source_indices(known_size(data, axis), width, mode.lower())
            data = call("take", data, const(indices, "int64"), axis=axis)
    return data


@composite("nn.dilate")
def dilate(x: Expr, *, strides: Sequence[int], dilation_value: float) -> Expr:
    shape = tensor_type(x).shape
    gaps = [0 if length in (0, 1) else stride - 1 for length, stride in zip(shape, strides)]
    alone = reshape_to(x, [dim for length in shape for dim in (length, 1)])
    followed = pad_with(alone, [width for gap in gaps for width in ((0, 0), (0, gap))], dilation_value)
    joined = reshape_to(followed, [length * (gap + 1) for length, gap in zip(shape, gaps)])
    return pad_with(joined, [(0, -gap) for gap in gaps])
