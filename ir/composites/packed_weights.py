"""The rearrangements of weights that TVM's back ends use."""

import math

import numpy as np

from relay.ir.build import call, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.padding import pad_with
from relay.ir.composites.shapes import reshape_to
from relay.ir.nodes import Expr
from relay.ir.ops.constraints import require_float
from relay.ir.ops.packed_weights import winograd_axes
from relay.ir.tensor import Array

_SEVEN_POINTS = (0, -1, 1, 1 / 2, -1 / 2, 2, -2)
_POINTS = {
    3: (0, -1, 1),
    4: (0, -1, 1, 1 / 2),
    5: (0, -1, 1, 1 / 2, -2),
    6: (0, -1, 1, 1 / 2, -2, -1 / 2),
    7: _SEVEN_POINTS,
    8: (*_SEVEN_POINTS, -1 / 4),
    9: (*_SEVEN_POINTS, -1 / 4, 4),
    10: (*_SEVEN_POINTS, -1 / 4, 3 / 4, -4 / 3),
    11: (*_SEVEN_POINTS, -1 / 4, 4, 3 / 4, -4 / 3),
    12: (*_SEVEN_POINTS, -1 / 4, 4, 3 / 4, -4 / 3, 1 / 4),
    13: (*_SEVEN_POINTS, -1 / 4, 4, 1 / 4, -3 / 4, 4 / 3, -4),
}
"""The finite points at which TVM interpolates, by their number. Any would do, but the result depends on them."""


def _winograd_matrix(tile_size: int, side: int) -> Array:
    """Toom and Cook's G: it evaluates a window, as a polynomial, at each point and at infinity."""
    points = np.array(_POINTS[tile_size + side - 2], float)
    scales = (points[:, None] - points + np.eye(len(points))).prod(1)
    scales[0] = abs(scales[0])
    return np.vstack([np.vander(points, side, increasing=True) / scales[:, None], np.eye(side)[-1]])


@composite("nn.contrib_conv2d_winograd_weight_transform", "nn.contrib_conv3d_winograd_weight_transform")
def winograd_weight_transform(weight: Expr, *, tile_size: int) -> Expr:
    require_float(tensor_type(weight), "weight")
    shape = tensor_type(weight).concrete_shape
    rank, count = len(shape), winograd_axes(shape[2:])
    matrix = const_like(_winograd_matrix(tile_size, shape[-1]), weight)
    for _ in range(count):  # Each turn transforms the last axis and moves it to the front.
        weight = call("transpose", call("nn.dense", weight, matrix), axes=[rank - 1, *range(rank - 1)])
    return call("transpose", weight, axes=[*range(count), *range(count + 2, rank), count, count + 1])


@composite("nn.contrib_conv2d_gemm_weight_transform")
def gemm_weight_transform(weights: Expr, *, tile_N: int, tile_K: int) -> Expr:
    ty = tensor_type(weights)
    rows, columns = math.prod(ty.concrete_shape[:3]), ty.concrete_shape[3]
    matrix = pad_with(reshape_to(weights, (rows, columns)), [(0, -rows % (4 * tile_K)), (0, -columns % tile_N)])
    rows, columns = tensor_type(matrix).concrete_shape
    tiles = reshape_to(matrix, (rows // tile_K, tile_K, columns // tile_N, tile_N))
    return call("transpose", tiles, axes=(2, 0, 3, 1) if ty.dtype in ("int8", "uint8") else (2, 0, 1, 3))
