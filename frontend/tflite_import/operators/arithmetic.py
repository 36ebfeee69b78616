"""Elementwise operators with two or more inputs, which broadcast."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.interp.operation import evaluate_constant
from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like
from relay.ir.composites import q31
from relay.ir.composites.fixed_point import tflite_multiplier
from relay.ir.composites.quantization import saturate, subtract_zero_point
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.composites.tflite import look_up
from relay.ir.errors import require
from relay.ir.nodes import Expr


def center_tensor(data: LayerTensor, dtype: str = "int32") -> Expr:
    """A quantized tensor less its zero point."""
    return subtract_zero_point(data.expr, const(data.zero_point, "int32"), dtype)


def apply_multiplier(data: Expr, multiplier: Any, shift: Any) -> Expr:
    return call("fixed_point_multiply", data, multiplier=int(multiplier), shift=int(shift), rounding="TFLITE")


def _times(data: Expr, ratio: float) -> Expr:
    return apply_multiplier(data, *tflite_multiplier(ratio))


def as_output(layer: Layer, centered_steps: Expr) -> Expr:
    return saturate(centered_steps + layer.output.zero_point, layer.output.dtype)


def root_of_squares(total: Expr) -> Expr:
    """The last step of a norm. Its gradient is 0 at 0, where that of `sqrt` would make it NaN."""
    is_zero = call("equal", total, const_like(0, total))
    return call("where", is_zero, total, call("sqrt", call("where", is_zero, const_like(1, total), total)))


def _with_activation(name: str, quantized_name: str, layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    if not lhs.is_quantized:
        result: Expr = call(name, lhs.expr, rhs.expr)
    elif lhs.dtype != layer.output.dtype and name == "multiply":
        result = layer.requantize(center_tensor(lhs) * center_tensor(rhs), float(lhs.scale) * float(rhs.scale))
    else:
        parameters = *lhs.quantization, *rhs.quantization, *layer.output.quantization
        result = call(quantized_name, lhs.expr, rhs.expr, *parameters, rounding=layer.rounding)
    return layer.apply_activation(result)


converter("ADD")(partial(_with_activation, "add", "qnn.add"))
converter("SUB")(partial(_with_activation, "subtract", "qnn.subtract"))
converter("MUL")(partial(_with_activation, "multiply", "qnn.mul"))


@converter("DIV")
def divide(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    if not layer.is_exact(lhs):
        return layer.apply_activation(layer.quantize(lhs.real / rhs.real))
    divisor = center_tensor(rhs)
    sign = divisor / call("abs", divisor)  # A division by zero is an error, here as on the device.
    dividend = (center_tensor(lhs) * sign).astype("int64")
    if rhs.dtype == "int16":
        inverse, bits = q31.reciprocal(call("abs", divisor).astype("int64"))
    else:
        sizes = const(abs(np.arange(256).astype(rhs.dtype).astype(int) - rhs.zero_point).clip(1), "int64")
        tables = (evaluate_constant(each).astype(np.int32) for each in q31.reciprocal(sizes))
        inverse, bits = (look_up(table, rhs.expr).astype("int64") for table in tables)
    headroom = 31 - q31.bit_length(q31.choose(dividend < 0, -1 - dividend, dividend))
    multiplier, shift = map(int, tflite_multiplier(float(lhs.scale) / (float(rhs.scale) * float(layer.output.scale))))
    shifts = call("clip", shift - bits - headroom, a_min=-62, a_max=0)
    quotient = q31.multiply_high(q31.shift_left(dividend, headroom), inverse)
    return layer.apply_activation(as_output(layer, q31.apply_multiplier(quotient, multiplier, shifts)))


@converter("SQUARED_DIFFERENCE")
def squared_difference(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    if not layer.is_exact(lhs):
        difference = lhs.real - rhs.real
        return layer.quantize(difference * difference) if lhs.is_quantized else layer.square(difference)
    headroom, common = 1 if lhs.dtype == "int16" else 2**7, 2 * float(max(lhs.scale, rhs.scale))
    left, right = (_times(center_tensor(each) * headroom, float(each.scale) / common) for each in (lhs, rhs))
    difference = left - right
    return layer.requantize(difference * difference, (common / headroom) ** 2)


def sum_as_tflite(layer: Layer, data: LayerTensor, sums: Expr) -> Expr:
    """The kernels of ADD_N and CUMSUM start from minus the zero point, and so count it once too often."""
    return layer.requantize((sums - data.zero_point) * 2**19, float(data.scale) / 2**19)


@converter("ADD_N")
def add_n(layer: Layer, first: LayerTensor, *others: LayerTensor) -> Expr:
    require(all(others), "an input is left out")
    add = partial(call, "add")
    if layer.is_exact(first) and first.dtype == "int8":
        return sum_as_tflite(layer, first, reduce(add, map(center_tensor, (first, *others))))
    return layer.quantize(reduce(add, [each.real for each in (first, *others)]))


@converter("PRELU")
def prelu(layer: Layer, data: LayerTensor, alpha: LayerTensor) -> Expr:
    if layer.is_exact(data):
        value, ratio = center_tensor(data), float(data.scale) / float(layer.output.scale)
        sloped = float(data.scale) * float(alpha.scale) / float(layer.output.scale)
        negative = _times(value * center_tensor(alpha), sloped)
        return as_output(layer, call("where", value < 0, negative, _times(value, ratio)))
    if layer.follows_tvm and not data.is_quantized and dims.is_static(data.shape):
        slopes = call("broadcast_to", alpha.real, shape=data.shape)
        vectors = (call("reshape", each, newshape=[-1]) for each in (data.expr, slopes))
        return call("reshape", call("nn.prelu", *vectors, axis=0), newshape=data.shape)
    channels = data.shape[-1:]
    if channels and alpha.rank <= data.rank and alpha.shape[-1:] == channels == (math.prod(alpha.sizes()),):
        vector = reshape_to(alpha.real, channels) if alpha.is_quantized else alpha.reshape(alpha.sizes()[-1]).expr
        return layer.quantize(call("nn.prelu", data.real, vector, axis=data.rank - 1))
    return layer.quantize(call("where", data.real > 0, data.real, data.real * alpha.real))


def _comparison(name: str, layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    if layer.is_exact(lhs) and (lhs.dtype != "int16" or name in ("equal", "not_equal")):
        return call(name, *(_times(center_tensor(each) * 2**8, float(each.scale)) for each in (lhs, rhs)))
    if layer.is_exact(lhs) or lhs.is_quantized_like(rhs):  # LiteRT orders int16 as it is stored.
        return call(name, lhs.expr, rhs.expr)
    return call(name, lhs.real, rhs.real)


for _name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"):
    converter(_name.upper())(partial(_comparison, _name))


def _on_stored(name: str, layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    """The kernel takes no notice of scales."""
    return call(name, lhs.expr, rhs.expr)


for _name in ("bitwise_xor", "floor_mod", "logical_and", "logical_or", "maximum", "minimum"):
    converter(_name.upper())(partial(_on_stored, _name))
converter("FLOOR_DIV")(partial(_on_stored, "floor_divide"))


@converter("POW")
def power(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    return layer.quantize(call("power", lhs.real, rhs.real))


@converter("RIGHT_SHIFT")
def right_shift(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    return call("right_shift", lhs.expr, call("clip", rhs.expr, a_min=0, a_max=dtypes.bits(lhs.dtype) - 1))


@converter("ATAN2")
def atan2(layer: Layer, y: LayerTensor, x: LayerTensor) -> Expr:
    def is_negative(value: Expr) -> Expr:
        return call("logical_or", value < 0, 1 / value < 0)  # So is -0.

    def toward_y(angle: float) -> Expr:
        return call("where", is_negative(y.expr), const_like(-angle, y.expr), const_like(angle, y.expr))

    # The lesser coordinate is divided by the greater, so that the quotient and its gradient stay finite.
    is_steep = call("abs", y.expr) > call("abs", x.expr)
    lesser, greater = call("where", is_steep, -x.expr, y.expr), call("where", is_steep, y.expr, x.expr)
    greater = call("where", call("equal", greater, const_like(0, greater)), const_like(math.inf, greater), greater)
    angle = call("atan", lesser / greater)
    level = call("where", is_negative(x.expr), angle + toward_y(math.pi), angle)
    return call("where", is_steep, angle + toward_y(math.pi / 2), level)


@converter("SELECT_V2")
def select_v2(layer: Layer, condition: LayerTensor, chosen: LayerTensor, other: LayerTensor) -> Expr:
    return call("where", cast_to(condition.expr, "bool"), chosen.expr, other.expr)


@converter("SELECT")
def select(layer: Layer, condition: LayerTensor, chosen: LayerTensor, other: LayerTensor) -> Expr:
    """A vector of conditions chooses along the first axis."""
    if condition.rank == 1 < chosen.rank:
        condition = condition.reshape(*condition.sizes(), *[1] * (chosen.rank - 1))
    return select_v2(layer, condition, chosen, other)
