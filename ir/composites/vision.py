"""Image operators that are only arithmetic or a rearrangement."""

import numpy as np

from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.shapes import reshape_to
from relay.ir.limits import limits
from relay.ir.nodes import Expr


@composite("image.affine_grid")
def affine_grid(data: Expr, *, target_shape: Ints) -> Expr:
    limits.check("tensor_bytes", 8 * max(target_shape), f"the size of a grid's axis of {max(target_shape)} pixels")
    y, x = (np.linspace(-1, 1, size) if size > 1 else np.zeros(1) for size in target_shape)
    matrices = call("expand_dims", data, axis=-1, num_newaxis=2)
    along_x, along_y, shift = (call("take", matrices, const(column, "int32"), axis=2) for column in range(3))
    return along_x * const_like(x, data) + along_y * const_like(y[:, None], data) + shift


@composite("vision.yolo_reorg")
def yolo_reorg(data: Expr, *, stride: int) -> Expr:
    batch, channels, height, width = tensor_type(data).concrete_shape
    tiles = reshape_to(data, (batch, channels // stride**2, height, stride, width, stride))
    result = (batch, channels * stride**2, height // stride, width // stride)
    return reshape_to(call("transpose", tiles, axes=(0, 3, 5, 1, 2, 4)), result)
