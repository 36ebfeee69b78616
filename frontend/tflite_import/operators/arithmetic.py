"""Elementwise operators with two or more inputs, which broadcast."""

import math
from functools import partial, reduce
from typing import Any

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import Operand
from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like
from relay.ir.composites import q31
from relay.ir.composites.fixed_point import tflite_multiplier
from relay.ir.composites.quantization import centered, saturate
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Expr


def steps(data: Operand, dtype: str = "int32") -> Expr:
    """A quantized tensor less its zero point."""
    return centered(data.expr, const(data.zero_point, "int32"), dtype)


def multiplied(data: Expr, multiplier: Any, shift: Any) -> Expr:
    return call("fixed_point_multiply", data, multiplier=int(multiplier), shift=int(shift), rounding="TFLITE")


def _times(data: Expr, ratio: float) -> Expr:
    return multiplied(data, *tflite_multiplier(ratio))


def as_output(layer: Layer, centered_steps: Expr) -> Expr:
    return saturate(centered_steps + layer.output.zero_point, layer.output.dtype)


def root_of_squares(total: Expr) -> Expr:
    """The last step of a norm. Its gradient is 0 at 0, where that of `sqrt` would make it NaN."""
    is_zero = call("equal", total, const_like(0, total))
    return call("where", is_zero, total, call("sqrt", call("where", is_zero, const_like(1, total), total)))


def _with_activation(name: str, quantized_name: str, layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    if not lhs.is_quantized:
        return layer.activated(call(name, lhs.expr, rhs.expr))
    parameters = *lhs.quantization, *rhs.quantization, *layer.output.quantization
    if lhs.dtype != layer.output.dtype and name == "multiply":
        return layer.activated(layer.requantized(steps(lhs) * steps(rhs), float(lhs.scale) * float(rhs.scale)))
    return layer.activated(call(quantized_name, lhs.expr, rhs.expr, *parameters, rounding=layer.rounding))


converter("ADD")(partial(_with_activation, "add", "qnn.add"))
converter("SUB")(partial(_with_activation, "subtract", "qnn.subtract"))
converter("MUL")(partial(_with_activation, "multiply", "qnn.mul"))


@converter("DIV")
def divide(layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    if not layer.is_exact(lhs):
        return layer.activated(layer.quantized(lhs.real / rhs.real))
    divisor = steps(rhs, "int64")
    sign = divisor / call("abs", divisor)  # A division by zero is an error, here as on the device.
    dividend, (inverse, bits) = steps(lhs, "int64") * sign, q31.reciprocal(divisor * sign)
    headroom = 31 - q31.bit_length(q31.choose(dividend < 0, -1 - dividend, dividend))
    multiplier, shift = map(int, tflite_multiplier(float(lhs.scale) / (float(rhs.scale) * float(layer.output.scale))))
    shifts = call("clip", shift - bits - headroom, a_min=-62, a_max=0)
    return layer.activated(
        as_output(layer, q31.scaled(q31.times(q31.up(dividend, headroom), inverse), multiplier, shifts))
    )


@converter("SQUARED_DIFFERENCE")
def squared_difference(layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    if not layer.is_exact(lhs):
        difference = lhs.real - rhs.real
        return layer.quantized(difference * difference) if lhs.is_quantized else layer.square(difference)
    headroom, common = 1 if lhs.dtype == "int16" else 2**7, 2 * float(max(lhs.scale, rhs.scale))
    left, right = (_times(steps(each) * headroom, float(each.scale) / common) for each in (lhs, rhs))
    difference = left - right
    return layer.requantized(difference * difference, (common / headroom) ** 2)


def summed_as_tflite(layer: Layer, data: Operand, sums: Expr) -> Expr:
    """The kernels of ADD_N and CUMSUM start from minus the zero point, and so count it once too often."""
    return layer.requantized((sums - data.zero_point) * 2**19, float(data.scale) / 2**19)


@converter("ADD_N")
def add_n(layer: Layer, first: Operand, *others: Operand) -> Expr:
    require(all(others), "an input is left out")
    add = partial(call, "add")
    if layer.is_exact(first) and first.dtype == "int8":
        return summed_as_tflite(layer, first, reduce(add, map(steps, (first, *others))))
    return layer.quantized(reduce(add, [each.real for each in (first, *others)]))


@converter("PRELU")
def prelu(layer: Layer, data: Operand, alpha: Operand) -> Expr:
    if layer.is_exact(data):
        value, ratio = steps(data), float(data.scale) / float(layer.output.scale)
        negative = _times(value * steps(alpha), float(data.scale) * float(alpha.scale) / float(layer.output.scale))
        return as_output(layer, call("where", value < 0, negative, _times(value, ratio)))
    if layer.follows_tvm and not data.is_quantized and dims.is_static(data.shape):
        slopes = call("broadcast_to", alpha.real, shape=data.shape)
        vectors = (call("reshape", each, newshape=[-1]) for each in (data.expr, slopes))
        return call("reshape", call("nn.prelu", *vectors, axis=0), newshape=data.shape)
    channels = data.shape[-1:]
    if channels and alpha.rank <= data.rank and alpha.shape[-1:] == channels == (math.prod(alpha.sizes()),):
        vector = reshape_to(alpha.real, channels) if alpha.is_quantized else alpha.reshaped(alpha.sizes()[-1]).expr
        return layer.quantized(call("nn.prelu", data.real, vector, axis=data.rank - 1))
    return layer.quantized(call("where", data.real > 0, data.real, data.real * alpha.real))


def _comparison(name: str, layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    if layer.is_exact(lhs) and (lhs.dtype != "int16" or name in ("equal", "not_equal")):
        return call(name, *(_times(steps(each) * 2**8, float(each.scale)) for each in (lhs, rhs)))
    if layer.is_exact(lhs) or lhs.is_quantized_like(rhs):  # LiteRT orders int16 as it is stored.
        return call(name, lhs.expr, rhs.expr)
    return call(name, lhs.real, rhs.real)


for _name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"):
    converter(_name.upper())(partial(_comparison, _name))


def _on_stored(name: str, layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    """The kernel takes no notice of scales."""
    return call(name, lhs.expr, rhs.expr)


for _operator, _name in {
    "BITWISE_XOR": "bitwise_xor",
    "FLOOR_DIV": "floor_divide",
    "FLOOR_MOD": "floor_mod",
    "LOGICAL_AND": "logical_and",
    "LOGICAL_OR": "logical_or",
    "MAXIMUM": "maximum",
    "MINIMUM": "minimum",
}.items():
    converter(_operator)(partial(_on_stored, _name))


@converter("POW")
def power(layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    return layer.quantized(call("power", lhs.real, rhs.real))


@converter("RIGHT_SHIFT")
def right_shift(layer: Layer, lhs: Operand, rhs: Operand) -> Expr:
    return call("right_shift", lhs.expr, call("clip", rhs.expr, a_min=0, a_max=dtypes.bits(lhs.dtype) - 1))


@converter("ATAN2")
def atan2(layer: Layer, y: Operand, x: Operand) -> Expr:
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
def select_v2(layer: Layer, condition: Operand, chosen: Operand, other: Operand) -> Expr:
    return call("where", cast_to(condition.expr, "bool"), chosen.expr, other.expr)


@converter("SELECT")
def select(layer: Layer, condition: Operand, chosen: Operand, other: Operand) -> Expr:
    """A vector of conditions chooses along the first axis."""
    if condition.rank == 1 < chosen.rank:
        condition = condition.reshaped(*condition.sizes(), *[1] * (chosen.rank - 1))
    return select_v2(layer, condition, chosen, other)
