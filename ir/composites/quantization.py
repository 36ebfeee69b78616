"""Conversions to, from and between quantized tensors. The order of the steps is TVM's, since it decides roundings."""

import numpy as np

from relay.ir import dtypes
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.fixed_point import multiply_as_tflite, multiply_by_ratio, tflite_multiplier
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.ops.quantization import GREATEST_FLOAT8
from relay.ir.tensor import Array

_SIMULATED_DTYPES = ("", "int8", "uint8", "int32")


def is_zero(zero_point: Expr) -> bool:
    return isinstance(zero_point, Constant) and not zero_point.array.any()


def _channel_shape(length: Dim, data: Expr, axis: int) -> tuple[int, ...]:
    """The shape in which a vector broadcasts along `axis` of `data`."""
    rank = tensor_type(data).rank
    return () if length == 1 or not rank else (-1, *(1,) * (rank - 1 - axis % rank))


def per_channel(parameter: Expr, data: Expr, axis: int) -> Expr:
    """A scale or a zero point, in the dtype of `data`, and shaped to broadcast along its `axis`."""
    for length in tensor_type(parameter).shape:
        parameter = call("reshape", parameter, newshape=_channel_shape(length, data, axis))
    return cast_to(parameter, tensor_type(data).dtype)


def scales_along(scale: Array, data: Expr, axis: int) -> Array:
    """`per_channel` for a scale whose value is known."""
    return scale.reshape(_channel_shape(scale.size, data, axis))


def subtract_zero_point(data: Expr, zero_point: Expr, dtype: str, axis: int = -1) -> Expr:
    """`data - zero_point` in `dtype`."""
    data = cast_to(data, dtype)
    return data if is_zero(zero_point) else data - per_channel(zero_point, data, axis)


def saturate(data: Expr, dtype: str) -> Expr:
    """Whole numbers in the integer `dtype`, with its least or greatest value for those that do not fit."""
    if tensor_type(data).dtype == dtype:
        return data
    low, high = dtypes.integer_range(dtype)
    if not dtypes.is_float(tensor_type(data).dtype):
        return cast_to(call("clip", data, a_min=low, a_max=high), dtype)
    if dtype == "int32":
        data = cast_to(data, "float64")  # In float32 the greatest int32 rounds up, out of range.
    return cast_to(_clamp(data, const_like(low, data), const_like(high, data)), dtype)


def round_half_even(data: Expr) -> Expr:
    """IEEE's rounding, and ONNX's. `round` takes halves away from zero."""
    is_half = call("equal", call("abs", data - call("trunc", data)), const_like(0.5, data))
    return call("where", is_half, call("round", data * 0.5) * 2, call("round", data))


def _clamp(data: Expr, low: Expr, high: Expr) -> Expr:
    """`clip`, except that NaN becomes `high`."""
    return call("maximum", call("where", call("less", data, high), data, high), low)


def _ratio(scale: Array, output_scale: Array) -> Array:
    require(np.isfinite(scale).all(), "the input's scale must be finite")
    require(np.isfinite(output_scale) and output_scale, f"the output scale must be finite and not 0: {output_scale}")
    return scale.astype(np.float64) / np.float64(output_scale)


def rescale_to_output(
    data: Expr, scale: Array, output_scale: Array, zero_point: Expr, *, halves_away: bool = False
) -> Expr:
    """int32s that are centered on 0, in the scale and zero point of the output."""
    ratio = _ratio(scale, output_scale)
    if (ratio != 1).any():
        data = multiply_by_ratio(data, ratio, halves_away=halves_away)
    return data if is_zero(zero_point) else data + zero_point


def requantize_to_int32(
    data: Expr, scale: Array, zero_point: Expr, output_scale: Array, output_zero_point: Expr
) -> Expr:
    """What `qnn.requantize` to int32 gives by default."""
    data = subtract_zero_point(data, zero_point, "int32")
    return rescale_to_output(data, scales_along(scale, data, -1), output_scale, output_zero_point)


@composite("qnn.requantize", known=(1, 3))
def requantize(
    data: Expr,
    input_scale: Array,
    input_zero_point: Expr,
    output_scale: Array,
    output_zero_point: Expr,
    *,
    axis: int,
    rounding: str,
    compute_dtype: str,
    out_dtype: str,
) -> Expr:
    scale, halves_away = scales_along(input_scale, data, axis), rounding == "TONEAREST"
    is_wide = rounding == "TFLITE" and tensor_type(data).dtype == "int64"
    dtype = compute_dtype if dtypes.is_float(compute_dtype) else "int64" if is_wide else "int32"
    data = subtract_zero_point(data, input_zero_point, dtype, axis)
    if rounding == "TFLITE":
        data = multiply_as_tflite(data, *tflite_multiplier(_ratio(scale, output_scale)))
        return saturate(data + output_zero_point, out_dtype)
    if not dtypes.is_float(compute_dtype):
        data = rescale_to_output(data, scale, output_scale, output_zero_point, halves_away=halves_away)
        return saturate(data, out_dtype)
    data *= const(_ratio(scale, output_scale), compute_dtype)
    data += cast_to(output_zero_point, compute_dtype)
    if halves_away:  # Not `round`: the sum rounds too, which can move a result by one.
        return saturate(call("trunc", data + call("sign", data) * 0.5), out_dtype)
    return saturate(call("floor", data + 0.5), out_dtype)


def _round_and_shift(steps: Expr, zero_point: Expr, axis: int) -> Expr:
    return call("round", steps) + per_channel(zero_point, steps, axis)


@composite("qnn.quantize")
def quantize(data: Expr, output_scale: Expr, output_zero_point: Expr, *, out_dtype: str, axis: int) -> Expr:
    steps = data / per_channel(output_scale, data, axis)
    return saturate(_round_and_shift(steps, output_zero_point, axis), out_dtype)


@composite("qnn.dequantize")
def dequantize(data: Expr, input_scale: Expr, input_zero_point: Expr, *, out_dtype: str, axis: int) -> Expr:
    steps = cast_to(subtract_zero_point(data, input_zero_point, "int32", axis), "float32")
    real = steps * per_channel(input_scale, steps, axis)
    if out_dtype == "float32":
        return real
    greatest = float(np.finfo(out_dtype).max)
    return cast_to(call("clip", real, a_min=-greatest, a_max=greatest), out_dtype)


def _spread(parameter: Expr, data: Expr, axis: int, block_size: int) -> Expr:
    """A scale or a zero point of ONNX's, in the dtype of `data`, and shaped to broadcast over it."""
    if not (block_size and tensor_type(parameter).rank):
        return per_channel(parameter, data, axis)
    axis %= tensor_type(data).rank
    size = tensor_type(data).shape[axis]
    repeats = max(min(block_size, size), 1) if isinstance(size, int) else block_size
    repeated = call("repeat", cast_to(parameter, tensor_type(data).dtype), repeats=repeats, axis=axis)
    return repeated if isinstance(size, int) and not size % repeats else call("slice_like", repeated, data, axes=[axis])


@composite("qnn.quantize_linear")
def quantize_linear(data: Expr, scale: Expr, zero_point: Expr, *, axis: int, block_size: int, **attrs: bool) -> Expr:
    dtype, steps = tensor_type(zero_point).dtype, widen_for_sum(data / _spread(scale, data, axis, block_size))
    if not dtypes.is_float(dtype):
        return saturate(round_half_even(steps) + _spread(zero_point, steps, axis, block_size), dtype)
    steps, greatest = steps + _spread(zero_point, steps, axis, block_size), GREATEST_FLOAT8[dtype]
    return cast_to(call("clip", steps, a_min=-greatest, a_max=greatest) if attrs["saturate"] else steps, dtype)


@composite("qnn.dequantize_linear")
def dequantize_linear(data: Expr, scale: Expr, zero_point: Expr, *, axis: int, block_size: int) -> Expr:
    steps = cast_to(data, "float32")
    if not is_zero(zero_point):
        steps -= _spread(zero_point, steps, axis, block_size)
    return cast_to(steps * _spread(scale, steps, axis, block_size), tensor_type(scale).dtype)


def _simulated_dtype(code: Array) -> str:
    require(code.item() in range(len(_SIMULATED_DTYPES)), f"the dtype's code must be from 0 to 3, not {code.item()}")
    return _SIMULATED_DTYPES[int(code.item())]


@composite("qnn.simulated_quantize", known=(1,))
def simulated_quantize(data: Expr, out_dtype: Array, output_scale: Expr, output_zero_point: Expr, *, axis: int) -> Expr:
    dtype = _simulated_dtype(out_dtype)
    if not dtype:
        return data
    low, high = dtypes.integer_range(dtype)
    steps = data / per_channel(output_scale, data, axis)
    return call("clip", _round_and_shift(steps, output_zero_point, axis), a_min=low, a_max=high)


@composite("qnn.simulated_dequantize", known=(1,))
def simulated_dequantize(
    data: Expr, in_dtype: Array, input_scale: Expr, input_zero_point: Expr, *, out_dtype: str, axis: int
) -> Expr:
    if not _simulated_dtype(in_dtype):
        return data
    return (data - per_channel(input_zero_point, data, axis)) * per_channel(input_scale, data, axis)


@composite("relay.op.annotation.simulated_quantize")
def calibrated_quantize(
    data: Expr, dom_scale: Expr, clip_min: Expr, clip_max: Expr, *, kind: int, sign: bool, rounding: str
) -> Expr:
    return call("round", _clamp(data / dom_scale, clip_min, clip_max)) * dom_scale if kind else data
