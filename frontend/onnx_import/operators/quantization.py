"""Quantized tensors and their products. ONNX rounds halves to even, and `qnn.*` does not, so it gets whole numbers."""

from collections.abc import Callable
from typing import Any

from relay.frontend.onnx_import.operators.convolution import spatial_rank, weight_attributes
from relay.frontend.onnx_import.operators.elementwise import converted
from relay.frontend.onnx_import.operators.products import batched, dense
from relay.frontend.onnx_import.operators.windows import relay_window, window
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import (
    along,
    axis_of,
    equal,
    iota,
    move_axis,
    reshape,
    round_half_even,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import Value, constant, op
from relay.frontend.onnx_types import to_dtype
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.passes.precision.even_rounding import NO_FRACTION


def _parameter(given: Value) -> Value:
    """A scale or a zero point, as a scalar if it has one element."""
    return reshape(given, []) if total(given.shape) == 1 else given


def _zero_point(given: Value | None) -> Value:
    return _parameter(given).cast("int32") if given else constant(0, "int32")


def _spread(parameter: Value, data: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point that broadcasts over `data`."""
    if not (parameter := _parameter(parameter)).rank:
        return parameter
    axis = axis_of(data, axis) if data.rank > 1 else 0
    if block_size:
        return take(parameter, iota(data.shape[axis]) // block_size, axis)
    return along(parameter, axis, data.rank)


def _quantized(steps: Value, scale: Value, zero_point: Value | None, dtype: str, axis: int = -1) -> Value:
    """`qnn.quantize` of what is `steps` times `scale`. It is exact, as anything past 16 bits saturates."""
    whole = (steps.cast("float32") + NO_FRACTION) - NO_FRACTION
    scale = _parameter(scale).cast("float32")
    real = whole * _spread(scale, steps, axis, 0)
    return op("qnn.quantize", real, scale, _zero_point(zero_point), out_dtype=dtype, axis=axis)


@converts("QuantizeLinear")
def quantize_linear(
    x: Value,
    y_scale: Value,
    y_zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = y_zero_point.dtype if y_zero_point else to_dtype(output_dtype) if output_dtype else "uint8"
    working = to_dtype(precision) if precision else y_scale.dtype if dtypes.is_float(y_scale.dtype) else "float64"
    steps = x.cast(working) / _spread(y_scale, x, axis, block_size).cast(working)
    if not (block_size or dtypes.is_float(dtype) or working == "float64"):
        return _quantized(steps, y_scale, y_zero_point, dtype, axis if _parameter(y_scale).rank and x.rank > 1 else -1)
    steps = steps.widened() if dtypes.is_float(dtype) else round_half_even(steps.widened())
    if y_zero_point:
        steps += _spread(y_zero_point, x, axis, block_size).cast(steps.dtype)
    if dtypes.is_float(dtype):
        return converted(steps, dtype, saturate)
    low, high = dtypes.integer_range(dtype)
    return op("clip", steps, a_min=low, a_max=high).cast(dtype)


@converts("DequantizeLinear")
def dequantize_linear(
    x: Value,
    x_scale: Value,
    x_zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = to_dtype(output_dtype) if output_dtype else x_scale.dtype
    if not (block_size or dtypes.is_float(x.dtype)):
        scale = _parameter(x_scale).cast("float32")
        axis = axis if scale.rank and x.rank > 1 else -1
        return op("qnn.dequantize", x, scale, _zero_point(x_zero_point), out_dtype="float32", axis=axis).cast(dtype)
    steps = x.cast("float32")
    if x_zero_point:
        steps -= _spread(x_zero_point, x, axis, block_size).cast("float32")
    return (steps * _spread(x_scale, x, axis, block_size).cast("float32")).cast(dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> tuple[Value, Value, Value]:
    low, high = op("minimum", op("min", x), 0), op("maximum", op("max", x), 0)
    scale = where(equal(low, high), 1, (high - low) / 255)
    zero_point = (op("clip", -low / scale, a_min=0, a_max=255) + NO_FRACTION) - NO_FRACTION
    # It runs before every product of such a model, so it takes the fewest passes, and not `qnn.quantize`.
    steps = (x / scale + NO_FRACTION) - (NO_FRACTION - zero_point)
    return op("clip", steps, a_min=0, a_max=255).cast("uint8"), scale, zero_point.cast("uint8")


def _qnn_product(name: str, zero_points: list[Value], scales: list[Value] | None) -> Callable[..., Value]:
    scales = [_parameter(each).cast("float32") for each in scales] if scales else [constant(1, "float32")] * 2
    return lambda a, b, **attrs: op(name, a, b, *zero_points, *scales, out_dtype="int32", **attrs)


def _by_row(parameter: Value) -> Value:
    return unsqueeze(parameter, 1) if parameter.rank == 1 else parameter


def _matrix_product(a: Value, b: Value, a_zero: Value, b_zero: Value, scales: list[Value] | None = None) -> Value:
    is_plain = not (a_zero.rank or (scales and (_parameter(scales[0]).rank or scales[1].rank > 1)))
    if b.rank == 2 and is_plain and b_zero.rank <= 1:
        return dense(a, move_axis(b, 0, 1), _qnn_product("qnn.dense", [a_zero, b_zero], scales))
    if is_plain and not (b_zero.rank or (scales and _parameter(scales[1]).rank)):
        return batched(a, b, _qnn_product("qnn.batch_matmul", [a_zero, b_zero], scales))
    return batched(a.cast("int32") - _by_row(a_zero), b.cast("int32") - b_zero)


@converts("MatMulInteger")
def mat_mul_integer(a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None) -> Value:
    return _matrix_product(a, b, _zero_point(a_zero_point), _zero_point(b_zero_point))


@converts("QLinearMatMul")
def q_linear_mat_mul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    require(not any(dtypes.is_float(each.dtype) for each in (a, b, y_zero_point)), "8-bit floats are not supported")
    sums = _matrix_product(a, b, _zero_point(a_zero_point), _zero_point(b_zero_point), [a_scale, b_scale])
    rows, columns, result = (_parameter(each).widened() for each in (a_scale, b_scale, y_scale))
    steps = sums.cast("float32") * (_by_row(rows) * columns / _by_row(result))
    return _quantized(steps, y_scale, y_zero_point, y_zero_point.dtype, -2 if result.rank else -1)


def _convolution(
    x: Value,
    w: Value,
    zero_points: list[Value],
    scales: list[Value] | None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints | None = None,
    strides: Ints | None = None,
    dilations: Ints | None = None,
    pads: Ints | None = None,
) -> Value:
    rank, (x_zero, w_zero) = spatial_rank(x), zero_points
    axes = window(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    x, attrs = relay_window(x, axes, x_zero.cast(x.dtype))
    attrs |= weight_attributes(w, w.shape[0], group, kernel_shape)
    if rank == 2:
        return _qnn_product("qnn.conv2d", zero_points, scales)(x, w, **attrs)
    return op(f"nn.conv{rank}d", x.cast("int32") - x_zero, w.cast("int32") - along(w_zero, 0, w.rank), **attrs)


@converts("ConvInteger")
def conv_integer(
    x: Value, w: Value, x_zero_point: Value | None = None, w_zero_point: Value | None = None, **geometry: Any
) -> Value:
    return _convolution(x, w, [_zero_point(x_zero_point), _zero_point(w_zero_point)], None, **geometry)


@converts("QLinearConv")
def q_linear_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    b: Value | None = None,
    **geometry: Any,
) -> Value:
    sums = _convolution(x, w, [_zero_point(x_zero_point), _zero_point(w_zero_point)], [x_scale, w_scale], **geometry)
    ratio = _parameter(x_scale) * along(_parameter(w_scale), 1, x.rank) / _parameter(y_scale)
    steps = (op("nn.bias_add", sums, b) if b else sums).cast("float32") * ratio
    return _quantized(steps, y_scale, y_zero_point, y_zero_point.dtype)
