"""Arithmetic and layers on quantized tensors. The order of the steps is TVM's, since it decides roundings."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from relay.ir import dtypes
from relay.ir.build import call, const, project, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites import tflite
from relay.ir.composites.fixed_point import multiply_by_ratio
from relay.ir.composites.q31 import shift_right
from relay.ir.composites.quantization import (
    is_zero,
    requantize_to_int32,
    rescale_to_output,
    saturate,
    scales_along,
    subtract_zero_point,
)
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.ops.constraints import require_dtype
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.quantization import QUANTIZED
from relay.ir.tensor import Array


def _binary(
    name: str,
    lhs: Expr,
    rhs: Expr,
    lhs_scale: Array,
    lhs_zero_point: Expr,
    rhs_scale: Array,
    rhs_zero_point: Expr,
    output_scale: Array,
    output_zero_point: Expr,
    *,
    lhs_axis: int,
    rhs_axis: int,
    rounding: str,
) -> Expr:
    require_dtype(tensor_type(lhs).dtype, QUANTIZED, "the inputs")
    left = subtract_zero_point(lhs, lhs_zero_point, "int32", lhs_axis)
    right = subtract_zero_point(rhs, rhs_zero_point, "int32", rhs_axis)
    left_scale, right_scale = scales_along(lhs_scale, lhs, lhs_axis), scales_along(rhs_scale, rhs, rhs_axis)
    if rounding == "TFLITE":
        result = tflite.binary(name, left, right, lhs_scale, rhs_scale, output_scale, tensor_type(lhs).dtype)
        result += output_zero_point
    elif name == "multiply":
        result = rescale_to_output(left * right, left_scale * right_scale, output_scale, output_zero_point)
    else:
        left = rescale_to_output(left, left_scale, output_scale, output_zero_point)
        result = call(name, left, rescale_to_output(right, right_scale, output_scale, const(0, "int32")))
    return saturate(result, tensor_type(lhs).dtype)


for _name, _operation in {"qnn.add": "add", "qnn.subtract": "subtract", "qnn.mul": "multiply"}.items():
    composite(_name, known=(2, 4, 6))(partial(_binary, _operation))


@composite("hardswish")
def hardswish(data: Expr) -> Expr:
    return data * call("clip", data + 3, a_min=0, a_max=6) / 6


def _erf(data: Expr) -> Expr:
    """In float64, so that the result is the nearest float32."""
    return cast_to(call("erf", cast_to(data, "float64")), "float32")


def _by_table(function: Callable[[Expr], Expr], data: Expr, *parameters: Expr) -> Expr:
    """Looks up each byte in a table of `function`, which constant folding works out ahead of time."""
    scale, zero_point, output_scale, output_zero_point = parameters
    dtype = tensor_type(data).dtype
    real = call("qnn.dequantize", const(np.arange(256), dtype), scale, zero_point, out_dtype="float32")
    divisor = call("reshape", output_scale, newshape=[1])  # TVM truly divides here, as it does by any vector.
    table = call("qnn.quantize", function(real), divisor, output_zero_point, out_dtype=dtype)
    return call("take", table, cast_to(data, "uint8"), axis=0)


def _with_rounding(name: str, data: Expr, *parameters: Array, rounding: str) -> Expr:
    if rounding == "TFLITE":
        return tflite.UNARY[name](data, *parameters)
    return _by_table(partial(call, name), data, *map(Constant, parameters))


for _name in ("abs", "exp", "log", "sqrt"):
    composite(f"qnn.{_name}")(partial(_by_table, partial(call, _name)))
for _name in tflite.UNARY:
    composite(f"qnn.{_name}", known=(1, 2, 3, 4))(partial(_with_rounding, _name))
composite("qnn.erf")(partial(_by_table, _erf))


@composite("qnn.leaky_relu", known=(1, 3))
def leaky_relu(
    data: Expr,
    scale: Array,
    zero_point: Expr,
    output_scale: Array,
    output_zero_point: Expr,
    *,
    alpha: float,
    rounding: str,
) -> Expr:
    require(math.isfinite(alpha), f"alpha must be finite, not {alpha}")
    if rounding == "TFLITE":
        result = tflite.leaky_relu(data, scale, zero_point, output_scale, alpha) + output_zero_point
        return saturate(result, tensor_type(data).dtype)
    positive = requantize_to_int32(data, scale, zero_point, output_scale, output_zero_point)
    negative = multiply_by_ratio(positive, alpha) + multiply_by_ratio(output_zero_point, 1 - alpha)
    result = call("where", call("less", cast_to(data, "int32"), zero_point), negative, positive)
    return saturate(result, tensor_type(data).dtype)


@composite("qnn.softmax", known=(1, 3))
def softmax(
    data: Expr,
    scale: Array,
    zero_point: Expr,
    output_scale: Array,
    output_zero_point: Expr,
    *,
    axis: int,
    rounding: str,
) -> Expr:
    """Shiftmax, from I-ViT: e^x is a power of 2, whose whole part is a shift and whose fraction is a straight line."""
    dtype = "int16" if rounding == "TFLITE_INT16" else tensor_type(data).dtype
    if 0 in tensor_type(data).shape:
        return cast_to(data, dtype)
    if rounding != "None":
        return tflite.softmax(data, scale, axis, dtype)
    require(2**-31 < scale <= 1, f"the input's scale must be above 2^-31 and at most 1, not {scale}")
    one = math.floor(float(np.float32(1) / scale) + 0.5)
    steps = cast_to(data, "int32")
    below_max = steps - call("max", steps, axis=[axis], keepdims=True)
    exponent = below_max + shift_right(below_max, 1) - shift_right(below_max, 4)  # Times log2(e), nearly.
    halvings = call("clip", exponent / -one, a_min=0, a_max=20)
    mantissa = shift_right(exponent + halvings * one, 1) + one
    powers = call("left_shift", mantissa, call("max", halvings, axis=[axis], keepdims=True) - halvings)
    shares = shift_right(2**30 / call("sum", powers, axis=[axis], keepdims=True) * powers, 30 - 7)
    return saturate(rescale_to_output(shares, np.array(2.0**-7), output_scale, output_zero_point), "int8")


@composite("qnn.avg_pool2d", known=(1, 3))
def avg_pool2d(
    data: Expr,
    scale: Array,
    zero_point: Expr,
    output_scale: Array,
    output_zero_point: Expr,
    *,
    rounding: str,
    **attrs: Any,
) -> Expr:
    if rounding == "TFLITE":
        return tflite.round_average(data, **attrs)
    wide = requantize_to_int32(data, scale, zero_point, output_scale, output_zero_point)
    return saturate(call("nn.avg_pool2d", wide, **attrs), tensor_type(data).dtype)


@composite("qnn.concatenate", known=(1, 2, 3, 4))
def concatenate(
    data: Expr,
    scales: tuple[Array, ...],
    zero_points: tuple[Array, ...],
    output_scale: Array,
    output_zero_point: Array,
    *,
    axis: int,
) -> Expr:
    parts = []
    for index, (scale, zero_point) in enumerate(zip(scales, zero_points)):
        part: Expr = project(data, index)
        if (scale, zero_point) != (output_scale, output_zero_point):
            require_dtype(tensor_type(part).dtype, QUANTIZED, "data")
            wide = requantize_to_int32(part, scale, Constant(zero_point), output_scale, Constant(output_zero_point))
            part = saturate(wide, tensor_type(part).dtype)
        parts.append(part)
    return call("concatenate", tuple_of(parts), axis=axis)


def _product(
    name: str,
    data: Expr,
    weight: Expr,
    input_zero_point: Expr,
    weight_zero_point: Expr,
    input_scale: Expr,
    weight_scale: Expr,
    **attrs: Any,
) -> Expr:
    """The operator `name` on operands less their zero points, in the narrowest dtype that holds both."""
    operands = {tensor_type(data).dtype, tensor_type(weight).dtype}
    if len(operands) == 1 and is_zero(input_zero_point) and is_zero(weight_zero_point):
        return call(name, data, weight, **attrs)
    dtype = f"int{2 * max(map(dtypes.bits, operands))}"
    axis = 0
    if "kernel_layout" in attrs and tensor_type(weight_zero_point).shape not in ((), (1,)):
        (axis,) = parse_layout(attrs["kernel_layout"]).axes("O")
    data = subtract_zero_point(data, input_zero_point, dtype)
    return call(name, data, subtract_zero_point(weight, weight_zero_point, dtype, axis), **attrs)


for _name in ("batch_matmul", "conv2d", "conv2d_transpose", "dense"):
    composite(f"qnn.{_name}")(partial(_product, f"nn.{_name}"))
