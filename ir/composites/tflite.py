"""What `rounding="TFLITE"` makes of the `qnn` operators: the arithmetic of TFLite Micro's reference kernels.

It matters whether a ratio of scales is taken in float32 or in float64. A scale here is a NumPy float32, so
`float(scale)` marks where TFLite widens it.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from relay.ir import dtypes, hooks
from relay.ir.build import call, const, tensor_type
from relay.ir.composites import q31
from relay.ir.composites.fixed_point import multiply_as_tflite, tflite_multiplier
from relay.ir.composites.interpolation import round_position
from relay.ir.composites.quantization import saturate, subtract_zero_point
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.tensor import Array


def _times(data: Expr, ratio: Any) -> Expr:
    return multiply_as_tflite(data, *tflite_multiplier(ratio))


def _divisor(scale: Array | float) -> float:
    require(scale != 0, "a scale must not be 0")
    return float(scale)


def _positive(scale: Array) -> float:
    require(0 < scale < math.inf, f"the input's scale must be positive and finite, not {scale}")
    return float(scale)


def _dtype(data: Expr) -> str:
    return tensor_type(data).dtype


def round_half_away(values: Array) -> Array:
    return round_position(values).astype(values.dtype)


def binary(
    name: str,
    left: Expr,
    right: Expr,
    left_scale: Array,
    right_scale: Array,
    output_scale: Array,
    dtype: str,
) -> Expr:
    """`add`, `subtract` or `multiply` of int32s that are centered on 0, in the scale of the output."""
    if name == "multiply":
        return _times(left * right, float(left_scale) * float(right_scale) / _divisor(output_scale))
    headroom = 2 ** (20 if dtypes.bits(dtype) <= 8 else 15)
    common = 2 * _divisor(max(float(left_scale), float(right_scale)))
    left = _times(left * headroom, float(left_scale) / common)
    right = _times(right * headroom, float(right_scale) / common)
    return _times(call(name, left, right), common / (headroom * _divisor(output_scale)))


def leaky_relu(data: Expr, scale: Array, zero_point: Expr, output_scale: Array, alpha: float) -> Expr:
    steps, before, after = subtract_zero_point(data, zero_point, "int32"), float(scale), _divisor(output_scale)
    negative = _times(steps, before * float(np.float32(abs(alpha))) / after)
    return call("where", steps < 0, negative if alpha >= 0 else -negative, _times(steps, before / after))


def round_average(data: Expr, **attrs: Any) -> Expr:
    doubled = call("nn.avg_pool2d", data.astype("int32") * 2, **attrs)
    return ((doubled + call("sign", doubled)) / 2).astype(_dtype(data))


def look_up(table: Array, data: Expr) -> Expr:
    """The entry for each element of `data`, where entry `n` is for the element whose bits are those of `n`."""
    return call("take", Constant(table), data.astype(f"uint{dtypes.bits(_dtype(data))}"), axis=0)


def _tabulate(function: Callable[[Expr], Expr], data: Expr, zero_point: Array) -> Expr:
    """Looks up each element in a table of `function`, which is given every value less `zero_point`, as int64."""
    steps = np.arange(2 ** dtypes.bits(_dtype(data))).astype(_dtype(data)).astype(np.int64) - zero_point
    return look_up(hooks.evaluate_constant(saturate(function(Constant(steps)), _dtype(data))), data)


def _in_fixed_point(steps: Expr, ratio: float, integer_bits: int) -> tuple[Expr, int]:
    """`steps * ratio` with so many integer bits, and the number of steps up to which that cannot overflow."""
    multiplier, shift = map(int, tflite_multiplier(min(ratio * 2 ** (31 - integer_bits), q31.ONE)))
    require(shift >= 0, f"a scale of {ratio} is too small")
    radius = ((2**integer_bits - 1) << (31 - integer_bits)) >> shift
    shifted = q31.shift_left(call("clip", steps, a_min=-radius, a_max=radius), shift)
    return q31.multiply_high(shifted, multiplier), radius


@cache
def _sigmoid_table() -> Array:
    """The sigmoid in 16 bits at steps of 1/24, raised so that straight lines between entries err evenly."""
    before, at, after = (65536 / (1 + np.exp(-(np.arange(255) + offset) / 24)) for offset in (-0.5, 0, 0.5))
    return np.append(np.round(at + (at - (before + after) / 2) / 2), 65535).astype(np.int64)


def _interpolate(table: Array, position: Expr, bits: int) -> Expr:
    """`2 ** bits` times the straight line between entries, where the lowest `bits` of `position` are a fraction."""
    index = q31.shift_right(position, bits)
    entries = const(table, "int16" if table.min() < 0 else "uint16")
    low, high = (call("take", entries, each, axis=0).astype(_dtype(position)) for each in (index, index + 1))
    return q31.shift_left(low, bits) + (high - low) * q31.low_bits(position, bits)


def _sigmoid_of_int16(data: Expr, scale: Array, is_tanh: bool) -> Expr:
    exponent = math.log2(_positive(scale))
    is_native = round(exponent) in (-12, -12 + is_tanh) and abs(exponent - round(exponent)) < 1e-3
    multiplier, shift = 3 * 4096 * (2.0 ** round(exponent) if is_native else float(scale)), 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    dtype = "int32" if 2**15 * int(multiplier) + 2**shift < 2**31 else "int64"
    position = q31.shift_right(data.astype(dtype) * int(multiplier) + (2**shift >> 1), shift)
    size, bits = call("abs", position), 8 if is_tanh else 9  # tanh(x) is 2 * sigmoid(2 * x) - 1.
    upper = q31.choose(size < 255 << bits, _interpolate(_sigmoid_table(), size, bits), (65535 - (not is_tanh)) << bits)
    if is_tanh:
        return q31.shift_right(q31.choose(position < 0, 2**23 + 127 - upper, upper - (2**23 - 128)), 8).astype("int16")
    return q31.shift_right(q31.choose(position < 0, 2**25 + 511 - upper, upper + 512), 10).astype("int16")


def _squash(is_tanh: bool, data: Expr, scale: Array, zero_point: Array, *output: Array) -> Expr:
    """`tanh` or `sigmoid`. The scale and the zero point of the `output` are fixed, and go unused."""
    if _dtype(data) == "int16":
        return _sigmoid_of_int16(data, scale, is_tanh)

    def of_steps(steps: Expr) -> Expr:
        value, radius = _in_fixed_point(steps, float(scale), 4)
        if is_tanh:
            inner = q31.shift_right_rounding(q31.tanh(value), 24)
        else:
            inner = q31.shift_right_rounding(q31.sigmoid(value), 23) - 128
        return q31.choose(steps <= -radius, -128, q31.choose(steps >= radius, 127, inner))

    return _tabulate(of_steps, data, zero_point)


def _short_multiplier(ratio: Any) -> tuple[int, int]:
    multiplier, shift = map(int, tflite_multiplier(ratio))
    return min((multiplier + 2**15) >> 16, 2**15 - 1), shift


def hardswish(data: Expr, scale: Array, zero_point: Array, output_scale: Array, output_zero_point: Array) -> Expr:
    """In 16-bit fixed point, with the input in steps 128 times finer."""
    to_output, output_shift = _short_multiplier(scale / 128 / output_scale)
    to_gate, gate_shift = _short_multiplier(scale / 128 / np.float32(3 / 32768))
    require(output_shift <= 0, f"the output scale, {output_scale}, is too small beside the input's, {scale}")

    def of_steps(steps: Expr) -> Expr:
        fine = steps * 128
        gate = q31.multiply_high(q31.shift_left_saturating(fine, max(gate_shift - 1, 0), 16), to_gate << 16)
        gate = q31.shift_left_saturating(gate, 1, 16) if gate_shift > 0 else q31.shift_right_rounding(gate, -gate_shift)
        product = q31.shift_right(gate + 2**15, 1) * q31.multiply_high(fine, to_output << 16) / 2**15
        return q31.shift_right_rounding(product, -output_shift) + int(output_zero_point)

    return _tabulate(of_steps, data, zero_point)


def rsqrt(data: Expr, scale: Array, zero_point: Array, output_scale: Array, output_zero_point: Array) -> Expr:
    def of_steps(steps: Expr) -> Expr:
        multiplier, shift = q31.inverse_square_root(call("abs", steps))
        root = q31.apply_multiplier(const(1, "int64"), multiplier, shift + 20)
        ratio = 1 / (math.sqrt(_positive(scale)) * _divisor(output_scale))
        multiplier, shift = (const(part, "int64") for part in tflite_multiplier(ratio))
        return q31.choose(steps > 0, q31.apply_multiplier(root, multiplier, shift - 20) + int(output_zero_point), 2**15)

    if _dtype(data) == "int16":  # Its table would fill a microcontroller's flash.
        return saturate(of_steps(data.astype("int64") - int(zero_point)), "int16")
    return _tabulate(of_steps, data, zero_point)


UNARY: dict[str, Callable[..., Expr]] = {
    "hardswish": hardswish,
    "rsqrt": rsqrt,
    "sigmoid": partial(_squash, False),
    "tanh": partial(_squash, True),
}


def _below_greatest(data: Expr, axis: int) -> Expr:
    steps = data.astype("int32")
    return call("max", steps, axis=[axis], keepdims=True) - steps


def _exponentials(below: Expr, scale: float, axis: int) -> tuple[Expr, Expr]:
    """`exp(-below * scale)` in Q0, or 0 where Q5 cannot hold the exponent, and their sums in Q12."""
    steps = const(-np.arange(256), "int64")
    exponent, radius = _in_fixed_point(steps, scale, 5)
    powers = q31.choose(steps < -radius, 0, q31.exp_of_negative(exponent, 5))
    coarse = Constant(hooks.evaluate_constant(q31.shift_right_rounding(powers, 12).astype("int32")))
    sums = call("sum", call("take", coarse, below, axis=0).astype("int64"), axis=[axis], keepdims=True)
    fine = Constant(hooks.evaluate_constant(powers))
    return call("take", fine, below, axis=0), q31.choose(sums < q31.ONE, sums, q31.ONE)


def softmax(data: Expr, scale: Array, axis: int, dtype: str) -> Expr:
    below = _below_greatest(data, axis)
    if _dtype(data) == "int16":
        return _softmax_of_int16(below, float(scale), axis)
    powers, sums = _exponentials(below, float(scale), axis)
    inverse, bits = q31.reciprocal(sums)
    shares = q31.shift_right_rounding(q31.multiply_high(inverse, powers), bits + (12 - dtypes.bits(dtype)))
    return saturate(shares + dtypes.integer_range(dtype)[0], dtype)


def log_softmax(data: Expr, scale: float) -> Expr:
    """Along the last axis of bytes, to steps of 1/16 below the greatest byte."""
    below, (least, greatest) = _below_greatest(data, -1), dtypes.integer_range(_dtype(data))
    logarithm = q31.logarithm(_exponentials(below, scale, -1)[1])
    steps = -below.astype("int64")
    exponent, radius = _in_fixed_point(steps, scale, 5)
    multiplier, shift = map(int, tflite_multiplier(min(scale * 2**26, q31.ONE)))
    back = (const(part, "int64") for part in tflite_multiplier(2 ** (31 - shift) / multiplier))
    is_in_range = call("logical_and", steps >= -radius, steps > q31.apply_multiplier(logarithm - 2**31, *back))
    result = q31.choose(is_in_range, q31.shift_right_rounding(exponent - logarithm, 22) + greatest, least)
    return saturate(result, _dtype(data))


def int16_table(function: Callable[[Array], Array], inputs: Array, outputs: Array) -> Array:
    """513 values of `function`, between which `look_up_int16` draws lines. Each range is a pair of float32s."""
    step = (inputs[1] - inputs[0]) / 512
    points, gain = inputs[0] + np.arange(513, dtype=np.float32) * step, 65536 / (outputs[1] - outputs[0])
    values, middles = function(np.append(points[:-1], inputs[1])) * gain, function(points[:-1] + step / 2) * gain
    samples = round_half_away(values)
    errors = round_half_away((function(points[1:]) * gain + samples[:-1]) / 2) - round_half_away(middles)
    return np.clip(samples - np.append(round_half_away(errors / 2), 0), -32768, 32767).astype(np.int64)


def look_up_int16(table: Array, steps: Expr) -> Expr:
    """For wider `steps`, which first saturate to int16."""
    position = call("clip", steps, a_min=-32768, a_max=32767).astype("int32") + 32768
    return q31.shift_right(_interpolate(table, position, 7) + 64, 7)


@cache
def _softmax_tables() -> tuple[Array, Array]:
    """`exp(x)` from -10 to 0 and `1 / (1 + x)` from 0 to 1, to steps of about `2 ** -15`."""

    def span(width: float, first: int) -> Array:
        return np.float32(width) / 65535 * np.array([first, first + 65535], np.float32)

    def exp(values: Array) -> Array:
        return np.exp(values, dtype=np.float64).astype(np.float32)

    outputs = span(2, -32768)
    return int16_table(exp, span(10, -65535), outputs), int16_table(lambda x: 1 / (1 + x), span(1, 0), outputs)


def _softmax_of_int16(below: Expr, scale: float, axis: int) -> Expr:
    exponentials, inverses = _softmax_tables()
    powers = look_up_int16(exponentials, _times(-below, scale / (10 / 65535)) + 32767).astype("int16")
    sums = call("sum", powers.astype("int64"), axis=[axis], keepdims=True)
    length = q31.bit_length(sums)
    inverse = look_up_int16(inverses, q31.shift_right(q31.shift_left(sums, 31 - length) + 2**13, 14) - 3 * 2**15)
    products = (powers.astype("int32") * inverse).astype("int64")
    shares = q31.shift_right(products + q31.shift_left(1, length - 2), length - 1)
    return call("clip", shares, a_min=0, a_max=32767).astype("int16")
