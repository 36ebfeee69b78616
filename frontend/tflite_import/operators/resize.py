"""Resizing of images. Positions are expressions, since sizes may be computed, and are folded where they are not."""

from functools import partial, reduce
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.slices import make_range, measure_axis, take_element
from relay.interp.operation import evaluate_constant
from relay.ir import dims, dtypes
from relay.ir.build import along_axis, call, const
from relay.ir.composites import q31
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr

_LONGEST_SIDE = 1 << 20
_FRACTION = 1 << 10
"""The integer kernel's positions are in such parts of a pixel."""


class _Side:
    """The height or the width, with its old length and its new."""

    def __init__(self, layer: Layer, old: Expr, new: Expr) -> None:
        self.corners, self.centers = bool(layer.options["align_corners"]), bool(layer.options["half_pixel_centers"])
        self.old, self.new = old, new
        self.is_known = isinstance(old, Constant) and isinstance(new, Constant)
        lost = (new > 1).astype("int32") * self.corners
        self.source, self.target = old - lost, new - lost

    def fold(self, values: Expr) -> Expr:
        return Constant(evaluate_constant(values)) if self.is_known else values

    def clamp(self, positions: Expr) -> Expr:
        return self.fold(call("minimum", call("nn.relu", cast_to(positions, "int32")), self.old - 1))

    def locate_pixels(self) -> Expr:
        ratio = self.source.astype("float32") / self.target.astype("float32")
        return (make_range(0, self.new).astype("float32") + self.centers / 2) * ratio

    def find_nearest(self) -> Expr:
        return self.clamp(call("round" if self.corners else "floor", self.locate_pixels()))

    def find_float_taps(self) -> list[tuple[Expr, Expr]]:
        """The pixels on either side of each position, with their weights."""
        positions = self.locate_pixels() - self.centers / 2
        lower, upper = (self.clamp(call(name, positions)) for name in ("floor", "ceil"))
        beyond = self.fold(positions - lower.astype("float32"))
        return [(lower, self.fold(1 - beyond)), (upper, beyond)]

    def find_integer_taps(self) -> list[tuple[Expr, Expr]]:
        step = (self.source * _FRACTION + self.target / 2) / self.target
        positions = make_range(0, self.new) * step + (step / 2 - _FRACTION // 2) * self.centers
        lower, upper = (self.clamp((positions + offset) / _FRACTION) for offset in (0, _FRACTION - 1))
        beyond = self.fold(positions - lower * _FRACTION)
        return [(lower, self.fold(_FRACTION - beyond)), (upper, beyond)]


def _find_sides(layer: Layer, data: LayerTensor, size: LayerTensor) -> tuple[list[_Side], Any]:
    """Also the new size, as an attribute."""
    wanted = layer.image_size_from(size, 4)
    lengths = (length for length in (*data.shape[1:3], *wanted) if isinstance(length, int))
    is_sound = (data.rank, len(wanted)) == (4, 2) and all(0 < length <= _LONGEST_SIDE for length in lengths)
    require(is_sound, f"{dims.show(data.shape)} cannot be resized to {dims.show(wanted)}")
    new = (const(n, "int32") if isinstance(n, int) else take_element(size, at) for at, n in enumerate(wanted))
    sides = [_Side(layer, measure_axis(data.expr, axis), length) for axis, length in enumerate(new, 1)]
    return sides, wanted if dims.is_static(wanted) else size.expr


def _resize(side: _Side, data: Expr, size: Any, method: str, centered_mode: str, rounding: str = "") -> Expr:
    mode = "align_corners" if side.corners else centered_mode if side.centers else "asymmetric"
    attrs = {"method": method, "coordinate_transformation_mode": mode, "rounding_method": rounding}
    return call("image.resize2d", data, size=size, roi=[0.0] * 4, layout="NHWC", **attrs)


def _take_pixels(data: Expr, rows: Expr, columns: Expr) -> Expr:
    return call("take", call("take", data, rows, axis=1), columns, axis=2)


@converter("RESIZE_NEAREST_NEIGHBOR")
def nearest_neighbor(layer: Layer, data: LayerTensor, size: LayerTensor) -> Expr:
    (height, width), wanted = _find_sides(layer, data, size)
    if layer.follows_tvm and not (height.corners and height.centers):
        rounding = "round_prefer_ceil" if height.centers else ""
        return _resize(height, data.expr, wanted, "nearest_neighbor", "half_pixel", rounding)
    rounding = "round_prefer_ceil" if height.corners else "floor"
    resize = partial(
        _resize, height, method="nearest_neighbor", centered_mode="tf_half_pixel_for_nn", rounding=rounding
    )
    nearest: list[Any] = [height.find_nearest(), width.find_nearest()]

    def agrees(old: Any, pixels: Constant) -> bool:
        """`image.resize2d` may round a position that is very near the edge of a pixel the other way."""
        line = const(np.arange(old).reshape(1, old, 1, 1), "int32")
        return np.array_equal(evaluate_constant(resize(line, [pixels.array.size, 1])).reshape(-1), pixels.array)

    if height.is_known and width.is_known and all(map(agrees, data.shape[1:3], nearest)):
        return resize(data.expr, wanted)
    return _take_pixels(data.expr, *nearest)


@converter("RESIZE_BILINEAR")
def bilinear(layer: Layer, data: LayerTensor, size: LayerTensor) -> Expr:
    (height, width), wanted = _find_sides(layer, data, size)
    require(not (height.corners and height.centers), "align_corners and half_pixel_centers exclude each other")
    if layer.follows_tvm or not dtypes.is_integer(data.dtype):
        return layer.quantize(_resize(height, data.real, wanted, "linear", "half_pixel"))
    dtype = {"uint8": "float32", "int8": "int32"}.get(data.dtype, "int64")
    rows, columns = map(_Side.find_float_taps if dtype == "float32" else _Side.find_integer_taps, (height, width))
    corners = (
        _take_pixels(data.expr, y, x).astype(dtype)
        * cast_to(along_axis(down, 1, 4), dtype)
        * cast_to(along_axis(across, 2, 4), dtype)
        for x, across in columns
        for y, down in rows
    )
    total = reduce(partial(call, "add"), corners)
    return (total + 0.5 if dtype == "float32" else q31.shift_right_rounding(total, 20)).astype(data.dtype)
