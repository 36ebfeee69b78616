"""Quantized tensors and their products. ONNX rounds halves to even, and `qnn.*` does not, so it gets whole numbers.

`onnx_export/idioms.py` recognises what is built here.
"""

from collections.abc import Callable
from typing import Any, Unpack

from relay.frontend.onnx_import.operators.convolution import make_weight_attrs, spatial_rank
from relay.frontend.onnx_import.operators.products import dense, multiply_batches
from relay.frontend.onnx_import.operators.windows import WindowAttrs, apply_padding, plan_window
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import align_to_axis, axis_of, move_axis, reshape, squeeze, unsqueeze
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, op
from relay.frontend.onnx_types import to_dtype
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.passes.precision.even_rounding import NO_FRACTION, quantize_dynamically

_Finish = Callable[[ShapedExpr], ShapedExpr]
"""What is done to the sums of a product before they are reshaped, so that a pattern finds the two together."""


def _keep_sums(sums: ShapedExpr) -> ShapedExpr:
    return sums


def _parameter(given: ShapedExpr) -> ShapedExpr:
    """A scale or a zero point, as a scalar if it has one element."""
    return reshape(given, []) if total(given.shape) == 1 else given


def _zero_point(given: OptionalExpr) -> ShapedExpr:
    return _parameter(given).cast("int32") if given else constant(0, "int32")


def _linear(
    name: str, x: ShapedExpr, scale: ShapedExpr, zero_point: ShapedExpr, axis: int, block_size: int, **attrs: Any
) -> ShapedExpr:
    """What TVM's two operators cannot say: blocks, 8-bit floats, and scales other than float32."""
    scale, zero_point = _parameter(scale), _parameter(zero_point)
    attrs |= {"axis": axis if x.rank > 1 else 0, "block_size": block_size if scale.rank or zero_point.rank else 0}
    return op(name, x, scale, zero_point, **attrs)


def _quantize_steps(
    steps: ShapedExpr, scale: ShapedExpr, zero_point: OptionalExpr, dtype: str, axis: int = -1
) -> ShapedExpr:
    """`qnn.quantize` of what is `steps` times `scale`. It is exact, as anything past 16 bits saturates."""
    whole = (steps.cast("float32") + NO_FRACTION) - NO_FRACTION
    scale = _parameter(scale).cast("float32")
    real = whole * _spread(scale, steps, axis)
    return op("qnn.quantize", real, scale, _zero_point(zero_point), out_dtype=dtype, axis=axis)


def _spread(scale: ShapedExpr, data: ShapedExpr, axis: int) -> ShapedExpr:
    return align_to_axis(scale, axis_of(data, axis), data.rank) if scale.rank else scale


@converts("QuantizeLinear")
def quantize_linear(
    x: ShapedExpr,
    y_scale: ShapedExpr,
    y_zero_point: OptionalExpr = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> ShapedExpr:
    dtype = y_zero_point.dtype if y_zero_point else to_dtype(output_dtype) if output_dtype else "uint8"
    working = to_dtype(precision) if precision else y_scale.dtype if dtypes.is_float(y_scale.dtype) else "float64"
    x, scale = x.cast(working), _parameter(y_scale).cast(working)
    if block_size or dtypes.is_float(dtype) or working != "float32":
        zero_point = y_zero_point or constant(0, dtype)
        return _linear("qnn.quantize_linear", x, scale, zero_point, axis, block_size, saturate=bool(saturate))
    axis = axis if scale.rank and x.rank > 1 else -1
    return _quantize_steps(x / _spread(scale, x, axis), scale, y_zero_point, dtype, axis)


@converts("DequantizeLinear")
def dequantize_linear(
    x: ShapedExpr,
    x_scale: ShapedExpr,
    x_zero_point: OptionalExpr = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> ShapedExpr:
    dtype = to_dtype(output_dtype) if output_dtype else x_scale.dtype
    scale = _parameter(x_scale).cast(dtype if dtype == x_scale.dtype else "float32")
    if block_size or dtypes.is_float(x.dtype) or scale.dtype != "float32":
        zero_point = x_zero_point or constant(0, x.dtype)
        return _linear("qnn.dequantize_linear", x, scale, zero_point, axis, block_size).cast(dtype)
    axis = axis if scale.rank and x.rank > 1 else -1
    return op("qnn.dequantize", x, scale, _zero_point(x_zero_point), out_dtype="float32", axis=axis).cast(dtype)


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: ShapedExpr) -> tuple[ShapedExpr, ShapedExpr, ShapedExpr]:
    y, scale, zero_point = quantize_dynamically(x.expr)
    return ShapedExpr(y, x.shape), ShapedExpr(scale), ShapedExpr(zero_point)


def _qnn_product(
    name: str, zero_points: list[ShapedExpr], scales: list[ShapedExpr] | None, finish: _Finish
) -> Callable[..., ShapedExpr]:
    scales = [_parameter(each).cast("float32") for each in scales] if scales else [constant(1, "float32")] * 2
    return lambda a, b, **attrs: finish(op(name, a, b, *zero_points, *scales, out_dtype="int32", **attrs))


def _by_row(parameter: ShapedExpr) -> ShapedExpr:
    return unsqueeze(parameter, 1) if parameter.rank == 1 else parameter


def _matrix_product(
    a: ShapedExpr,
    b: ShapedExpr,
    a_zero: ShapedExpr,
    b_zero: ShapedExpr,
    scales: list[ShapedExpr] | None = None,
    finish: _Finish = _keep_sums,
) -> ShapedExpr:
    is_plain = not (a_zero.rank or (scales and (_parameter(scales[0]).rank or scales[1].rank > 1)))
    if b.rank == 2 and is_plain and b_zero.rank <= 1:
        return dense(a, move_axis(b, 0, 1), _qnn_product("qnn.dense", [a_zero, b_zero], scales, finish))
    if is_plain and not (b_zero.rank or (scales and _parameter(scales[1]).rank)):
        return multiply_batches(a, b, _qnn_product("qnn.batch_matmul", [a_zero, b_zero], scales, finish))
    return finish(multiply_batches(a.cast("int32") - _by_row(a_zero), b.cast("int32") - b_zero))


@converts("MatMulInteger")
def mat_mul_integer(
    a: ShapedExpr, b: ShapedExpr, a_zero_point: OptionalExpr = None, b_zero_point: OptionalExpr = None
) -> ShapedExpr:
    return _matrix_product(a, b, _zero_point(a_zero_point), _zero_point(b_zero_point))


@converts("QLinearMatMul")
def q_linear_mat_mul(
    a: ShapedExpr,
    a_scale: ShapedExpr,
    a_zero_point: ShapedExpr,
    b: ShapedExpr,
    b_scale: ShapedExpr,
    b_zero_point: ShapedExpr,
    y_scale: ShapedExpr,
    y_zero_point: ShapedExpr,
) -> ShapedExpr:
    require(not any(dtypes.is_float(each.dtype) for each in (a, b, y_zero_point)), "8-bit floats are not supported")
    rows, columns, result = (_parameter(each).widen_float() for each in (a_scale, b_scale, y_scale))

    def requantize(sums: ShapedExpr) -> ShapedExpr:
        steps = sums.cast("float32") * (_by_row(rows) * columns / _by_row(result))
        return _quantize_steps(steps, y_scale, y_zero_point, y_zero_point.dtype, -2 if result.rank else -1)

    operands = a, b, _zero_point(a_zero_point), _zero_point(b_zero_point), [a_scale, b_scale]
    # A scale for each row has to wait until the rows have their own axis again.
    return requantize(_matrix_product(*operands)) if result.rank else _matrix_product(*operands, requantize)


def _convolution(
    x: ShapedExpr,
    w: ShapedExpr,
    zero_points: list[ShapedExpr],
    scales: list[ShapedExpr] | None = None,
    finish: _Finish = _keep_sums,
    *,
    group: int,
    kernel_shape: Ints | None = None,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr:
    rank, (x_zero, w_zero) = spatial_rank(x), zero_points
    axes = plan_window(x.shape[2:], w.shape[2:], **window)
    if rank == 1:  # There is no `qnn.conv1d`, so it is an image of one row.
        x, w, axes = unsqueeze(x, 2), unsqueeze(w, 2), [*plan_window((1,), (1,)), *axes]
        kernel_shape = kernel_shape and (1, *kernel_shape)
    x, attrs = apply_padding(x, axes, x_zero.cast(x.dtype))
    attrs |= make_weight_attrs(w, w.shape[0], group, kernel_shape)
    if rank == 3:
        return finish(op("nn.conv3d", x.cast("int32") - x_zero, w.cast("int32") - align_to_axis(w_zero, 0, 5), **attrs))
    result = _qnn_product("qnn.conv2d", zero_points, scales, finish)(x, w, **attrs)
    return squeeze(result, 2) if rank == 1 else result


@converts("ConvInteger")
def conv_integer(
    x: ShapedExpr, w: ShapedExpr, x_zero_point: OptionalExpr = None, w_zero_point: OptionalExpr = None, **geometry: Any
) -> ShapedExpr:
    return _convolution(x, w, [_zero_point(x_zero_point), _zero_point(w_zero_point)], **geometry)


@converts("QLinearConv")
def q_linear_conv(
    x: ShapedExpr,
    x_scale: ShapedExpr,
    x_zero_point: ShapedExpr,
    w: ShapedExpr,
    w_scale: ShapedExpr,
    w_zero_point: ShapedExpr,
    y_scale: ShapedExpr,
    y_zero_point: ShapedExpr,
    b: OptionalExpr = None,
    **geometry: Any,
) -> ShapedExpr:
    def requantize(sums: ShapedExpr) -> ShapedExpr:
        ratio = _parameter(x_scale) * align_to_axis(_parameter(w_scale), 1, sums.rank) / _parameter(y_scale)
        steps = (op("nn.bias_add", sums, b) if b else sums).cast("float32") * ratio
        return _quantize_steps(steps, y_scale, y_zero_point, y_zero_point.dtype)

    zero_points = [_zero_point(x_zero_point), _zero_point(w_zero_point)]
    return _convolution(x, w, zero_points, [x_scale, w_scale], requantize, **geometry)
