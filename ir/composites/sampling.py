"""Interpolation at places that are computed, as a weighted sum of `take`s. `interpolation` has its like for constants.

Images have their channels last here, so that a pixel is one read.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.interpolation import Tap
from relay.ir.composites.quantization import round_half_even
from relay.ir.composites.shapes import cast_to, known_size, reshape_to
from relay.ir.limits import limits
from relay.ir.nodes import Expr


def relayout(data: Expr, source: str, target: str) -> Expr:
    return data if source == target else call("layout_transform", data, src_layout=source, dst_layout=target)


def choose_float(*inputs: Expr) -> str:
    """The dtype in which to mix them."""
    return "float64" if any(tensor_type(each).dtype == "float64" for each in inputs) else "float32"


def build_taps(positions: Expr, method: str, alpha: float = -0.5) -> list[Tap]:
    """The terms of a linear or cubic interpolation at each of `positions`."""
    before = call("floor", positions)
    fraction = positions - before
    if method.endswith("linear"):
        return [Tap(before, 1 - fraction), Tap(before + 1, fraction)]
    return [Tap(before + step, _keys_kernel(call("abs", fraction - step), alpha)) for step in range(-1, 3)]


def _keys_kernel(distance: Expr, alpha: float) -> Expr:
    near = ((alpha + 2) * distance - (alpha + 3)) * distance * distance + 1
    return call("where", distance <= 1, near, alpha * (distance - 1) * (distance - 2) * (distance - 2))


def interpolate(images: Expr, axes: Sequence[list[Tap]]) -> Expr:
    """Samples each image, given the taps along each spatial axis, whose first axis is the batch. Outside it is 0.

    The result has the shape of the taps, and then the channels.
    """
    batch, *extents, channels = tensor_type(images).concrete_shape
    pixels = reshape_to(images, (batch, math.prod(extents), channels))

    def read(corner: Sequence[Tap]) -> Expr:
        bounds = [each for tap, extent in zip(corner, extents) for each in (tap.pixel >= 0, tap.pixel <= extent - 1)]
        is_inside = reduce(partial(call, "logical_and"), bounds)
        index: Expr = const(0, "int64")
        for (pixel, _), extent in zip(corner, extents):
            index = index * extent + cast_to(call("where", is_inside, pixel, const_like(0, pixel)), "int64")
        values = call("take", pixels, index, batch_dims=1, axis=1, mode="clip")
        values = call("where", call("expand_dims", is_inside, axis=-1), values, const_like(0, values))
        if not (weights := [tap.weight for tap in corner if tap.weight is not None]):
            return values
        weight = call("expand_dims", reduce(partial(call, "multiply"), weights), axis=-1)
        return cast_to(values, tensor_type(weight).dtype) * weight

    return reduce(partial(call, "add"), map(read, product(*axes)))


def _pad_position(position: Expr, extent: int, padding_mode: str, align_corners: bool) -> Expr:
    """The place inside the image that `position` stands for."""
    if padding_mode == "zeros":
        return position
    if padding_mode == "reflection":
        low, span = (0, max(extent - 1, 1)) if align_corners else (-0.5, extent)
        offset = call("floor_mod", call("abs", position - low), const_like(2 * span, position))
        position = call("minimum", offset, 2 * span - offset) + low
    return call("clip", position, a_min=0, a_max=extent - 1)


@composite("image.grid_sample")
def grid_sample(data: Expr, grid: Expr, *, method: str, layout: str, padding_mode: str, align_corners: bool) -> Expr:
    rank = tensor_type(grid).rank - 2
    working = "NDHWC" if rank == 3 else "NHWC"
    images, grid = relayout(data, layout, working), cast_to(grid, choose_float(data, grid))

    def find_taps(axis: int) -> list[Tap]:
        extent, coordinate = known_size(images, 1 + axis), call("take", grid, const(rank - 1 - axis, "int32"), axis=1)
        position = (coordinate + 1) * (extent - 1) / 2 if align_corners else (coordinate + 1) * extent / 2 - 0.5
        pad = partial(_pad_position, extent=extent, padding_mode=padding_mode, align_corners=align_corners)
        if method == "bicubic":  # It reaches past the edge even from inside, so each of its pixels is padded.
            return [Tap(pad(pixel), weight) for pixel, weight in build_taps(position, method, alpha=-0.75)]
        return [Tap(round_half_even(pad(position)))] if method == "nearest" else build_taps(pad(position), method)

    samples = interpolate(images, [find_taps(axis) for axis in range(rank)])
    return relayout(cast_to(samples, tensor_type(data).dtype), working, layout)


@composite("image.affine_grid")
def affine_grid(data: Expr, *, target_shape: Ints) -> Expr:
    limits.check("tensor_bytes", 8 * max(target_shape), f"the size of a grid's axis of {max(target_shape)} pixels")
    y, x = (np.linspace(-1, 1, size) if size > 1 else np.zeros(1) for size in target_shape)
    matrices = call("expand_dims", data, axis=-1, num_newaxis=2)
    along_x, along_y, shift = (call("take", matrices, const(column, "int32"), axis=2) for column in range(3))
    return along_x * const_like(x, data) + along_y * const_like(y[:, None], data) + shift
