"""Resizing of images."""

from functools import partial, reduce
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.interp.operation import evaluate_constant
from relay.ir import dtypes
from relay.ir.build import call, const
from relay.ir.composites import q31
from relay.ir.composites.tflite import round_half_away
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.tensor import Array

_LONGEST_SIDE = 1 << 20
_FRACTION = 1 << 10
"""The integer kernel's positions are in such parts of a pixel."""


class _Resize:
    def __init__(self, layer: Layer, data: LayerTensor, size: LayerTensor) -> None:
        self.corners, self.centers = bool(layer.options["align_corners"]), bool(layer.options["half_pixel_centers"])
        self.size = layer.image_size_from(size, 4)
        self.sides = list(zip(data.sizes(4)[1:3], self.size))
        """The old length and the new, of the height and of the width."""
        is_sound = len(self.size) == 2 and all(0 < length <= _LONGEST_SIDE for side in self.sides for length in side)
        require(is_sound, f"{list(data.shape[1:3])} cannot be resized to {list(self.size)}")

    def call(self, data: Expr, size: Any, method: str, centered_mode: str, rounding: str = "") -> Expr:
        mode = "align_corners" if self.corners else centered_mode if self.centers else "asymmetric"
        attrs = {"method": method, "coordinate_transformation_mode": mode, "rounding_method": rounding}
        return call("image.resize2d", data, size=size, roi=[0.0] * 4, layout="NHWC", **attrs)

    def spans(self, old: int, new: int) -> tuple[int, int]:
        return (old - 1, new - 1) if self.corners and new > 1 else (old, new)

    def positions(self, old: int, new: int) -> Array:
        source, target = self.spans(old, new)
        return (np.arange(new, dtype=np.float32) + self.centers / 2) * (np.float32(source) / np.float32(target))

    def nearest(self, old: int, new: int) -> Array:
        positions = self.positions(old, new)
        return np.minimum(round_half_away(positions) if self.corners else positions, old - 1).astype(np.int32)

    def float_taps(self, old: int, new: int) -> list[tuple[Array, Array]]:
        """The pixels on either side of each position, with their weights."""
        positions = self.positions(old, new) - self.centers / 2
        lower = np.floor(positions).clip(0, old - 1)
        return [(lower, 1 - (positions - lower)), (np.ceil(positions).clip(0, old - 1), positions - lower)]

    def integer_taps(self, old: int, new: int) -> list[tuple[Array, Array]]:
        source, target = self.spans(old, new)
        step = (_FRACTION * source + target // 2) // target
        positions = np.arange(new) * step + (step // 2 - _FRACTION // 2) * self.centers
        lower, upper = (positions // _FRACTION).clip(0, old - 1), (-(-positions // _FRACTION)).clip(0, old - 1)
        beyond = positions - lower * _FRACTION
        return [(lower, _FRACTION - beyond), (upper, beyond)]


def _pixels(data: Expr, indices: Array, axis: int) -> Expr:
    return call("take", data, const(indices, "int32"), axis=axis)


@converter("RESIZE_NEAREST_NEIGHBOR")
def nearest_neighbor(layer: Layer, data: LayerTensor, size: LayerTensor) -> Expr:
    resize = _Resize(layer, data, size)
    if layer.follows_tvm and not (resize.corners and resize.centers):
        rounding = "round_prefer_ceil" if resize.centers else ""
        return resize.call(data.expr, resize.size, "nearest_neighbor", "half_pixel", rounding)
    rounding = "round_prefer_ceil" if resize.corners else "floor"
    resized = partial(resize.call, method="nearest_neighbor", centered_mode="tf_half_pixel_for_nn", rounding=rounding)

    def agrees(old: int, new: int) -> bool:
        """`image.resize2d` may round a position that is very near the edge of a pixel the other way."""
        line = const(np.arange(old).reshape(1, old, 1, 1), "int32")
        return np.array_equal(evaluate_constant(resized(line, [new, 1])).reshape(-1), resize.nearest(old, new))

    if all(agrees(*side) for side in resize.sides):
        return resized(data.expr, resize.size)
    rows, columns = (resize.nearest(*side) for side in resize.sides)
    return _pixels(_pixels(data.expr, rows, 1), columns, 2)


@converter("RESIZE_BILINEAR")
def bilinear(layer: Layer, data: LayerTensor, size: LayerTensor) -> Expr:
    resize = _Resize(layer, data, size)
    require(not (resize.corners and resize.centers), "align_corners and half_pixel_centers exclude each other")
    if layer.follows_tvm or not dtypes.is_integer(data.dtype):
        return layer.quantize(resize.call(data.real, resize.size, "linear", "half_pixel"))
    taps, dtype = (resize.float_taps, "float32") if data.dtype == "uint8" else (resize.integer_taps, "int64")
    rows, columns = (taps(*side) for side in resize.sides)
    corners = (
        _pixels(_pixels(data.expr, y, 1), x, 2).astype(dtype)
        * const(down[:, None, None], dtype)
        * const(across[:, None], dtype)
        for x, across in columns
        for y, down in rows
    )
    total = reduce(partial(call, "add"), corners)
    return (total + 0.5 if dtype == "float32" else q31.shift_right_rounding(total, 20)).astype(data.dtype)
