"""Arithmetic and layers on quantized tensors. Each has the shape of the ordinary operator that it is named after."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from relay.ir import dims
from relay.ir.attrs import DType
from relay.ir.declaration import Fusion, NonZero, NonZeros, Tensors
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops import products, shapes
from relay.ir.ops.constraints import common_dtype, require_dtype, require_float, require_length
from relay.ir.ops.convolution import CONV2D, CONV2D_TRANSPOSE, convolution_macs, plan_convolution, transposed_macs
from relay.ir.ops.fixed_point import Rounding
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.pooling import infer_pool, list_pool_attributes
from relay.ir.ops.quantization import (
    BYTES,
    OPERANDS,
    as_float32_scale,
    require_parameter,
    require_per_channel,
    require_per_tensor,
)
from relay.ir.types import TensorType, Type

_POOL = list_pool_attributes("avg", 2)
_ACCUMULATORS = ("int16", "int32", "int64")
_TFLITE_ACTIVATIONS = (*BYTES, "int16")


def _binary(
    lhs: TensorType,
    rhs: TensorType,
    lhs_scale: NonZero,
    lhs_zero_point: TensorType,
    rhs_scale: NonZero,
    rhs_zero_point: TensorType,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    lhs_axis: int = -1,
    rhs_axis: int = -1,
    rounding: Rounding = "None",
) -> Type:
    if rounding == "TFLITE":
        require_dtype(lhs.dtype, _TFLITE_ACTIVATIONS, "lhs")
        require_per_tensor(lhs_scale, lhs_zero_point, "lhs")
        require_per_tensor(rhs_scale, rhs_zero_point, "rhs")
    # A vector has only one axis to mean, and TVM does not look at the attribute.
    require_per_channel(lhs, lhs_scale, lhs_zero_point, lhs_axis if lhs.rank > 1 else 0, "lhs")
    require_per_channel(rhs, rhs_scale, rhs_zero_point, rhs_axis if rhs.rank > 1 else 0, "rhs")
    require_per_tensor(output_scale, output_zero_point, "output")
    return TensorType(dims.broadcast(lhs.shape, rhs.shape), common_dtype(lhs, rhs))


_BINARY = (
    "They broadcast, and the result saturates. Any dtype checks, but only those of `qnn.quantize` run.\n\n"
    '`rounding="TFLITE"` takes bytes or int16 with scalar scales, and requantizes with that rounding.'
)

for _name, (_doc, _tflite) in {
    "add": (
        "The sum of the inputs, each first requantized to the output's scale.",
        "Each input less its zero point is multiplied by `2 ** 20` (`2 ** 15` for int16) and requantized to twice the"
        " larger scale. Their sum is requantized to the output's.",
    ),
    "subtract": (
        "The difference of the inputs, each first requantized to the output's scale.",
        "The inputs and their difference are requantized as in `qnn.add`.",
    ),
    "mul": (
        "The int32 product of the inputs less their zero points, requantized to the output's scale.",
        "The product's scale is taken in float64.",
    ),
}.items():
    operator(f"qnn.{_name}", Fusion.BROADCAST, doc=f"{_doc} {_BINARY} {_tflite}", is_quantized=True)(_binary)


def _unary(
    data: TensorType, scale: NonZero, zero_point: TensorType, output_scale: NonZero, output_zero_point: TensorType
) -> TensorType:
    return _require_unary((data, scale, zero_point, output_scale, output_zero_point), "None")


def _require_unary(inputs: Tensors, rounding: str, tflite_dtypes: Sequence[str] = _TFLITE_ACTIVATIONS) -> TensorType:
    data, scale, zero_point, output_scale, output_zero_point = inputs
    require_dtype(data.dtype, tflite_dtypes if rounding == "TFLITE" else BYTES, "data")
    require_per_tensor(scale, zero_point, "input")
    require_per_tensor(output_scale, output_zero_point, "output")
    return data


def _unary_with_rounding(tflite_dtypes: Sequence[str]) -> Callable[..., Type]:
    def rule(
        data: TensorType,
        scale: NonZero,
        zero_point: TensorType,
        output_scale: NonZero,
        output_zero_point: TensorType,
        *,
        rounding: Rounding = "None",
    ) -> Type:
        return _require_unary((data, scale, zero_point, output_scale, output_zero_point), rounding, tflite_dtypes)

    return rule


_SQUASHING = (
    "For int8 it is gemmlowp's `{}` of a number with 4 integer bits, to steps of {}. For int16, with no zero point, it"
    " interpolates a table of the sigmoid at steps of 1/24, to steps of `2 ** -15`. The output's parameters go unused."
)
_TFLITE_UNARY = {
    "hardswish": (BYTES, "It is worked out in 16-bit fixed point, on the input times 128."),
    "rsqrt": (
        _TFLITE_ACTIVATIONS,
        "It takes five of Newton's steps in fixed point, and is greatest from the zero point down.",
    ),
    "sigmoid": (("int8", "int16"), _SQUASHING.format("logistic", "1/256 from -128")),
    "tanh": (("int8", "int16"), _SQUASHING.format("tanh", "1/128")),
}
"""The dtypes for which TFLite has integer arithmetic, and what that is."""

for _name in ("abs", "erf", "exp", "hardswish", "log", "rsqrt", "sigmoid", "sqrt", "tanh"):
    _doc = f"`qnn.dequantize`, `{_name}` and `qnn.quantize` on int8 or uint8. Scales and zero points are scalars."
    _dtypes, _tflite = _TFLITE_UNARY.get(_name, ((), ""))
    operator(
        f"qnn.{_name}",
        Fusion.ELEMENTWISE if _name == "tanh" else Fusion.OPAQUE,
        doc=f'{_doc}\n\n`rounding="TFLITE"` gives the integers of TFLite Micro. {_tflite}' if _tflite else _doc,
        is_quantized=True,
    )(_unary_with_rounding(_dtypes) if _tflite else _unary)


@operator("hardswish")
def hardswish(data: TensorType) -> Type:
    """`data * clip(data + 3, 0, 6) / 6`, on floats. TVM lists the name, but defines only `qnn.hardswish`."""
    require_float(data, "data")
    return data


@operator("qnn.leaky_relu", is_quantized=True)
def leaky_relu(
    data: TensorType,
    input_scale: NonZero,
    input_zero_point: TensorType,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    alpha: float = 0.25,
    rounding: Rounding = "None",
) -> Type:
    """Requantizes int8 or uint8, and then applies `alpha` in fixed point to what lay below the zero point.

    `rounding="TFLITE"` also takes int16. It requantizes once with that rounding, by the ratio of the scales or, below
    the zero point, by `input_scale * alpha / output_scale`. Both are taken in float64.
    """
    return _require_unary((data, input_scale, input_zero_point, output_scale, output_zero_point), rounding)


@operator("qnn.softmax", is_quantized=True)
def softmax(
    data: TensorType,
    scale: NonZero,
    zero_point: TensorType,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    axis: int = -1,
    rounding: Literal["None", "TFLITE", "TFLITE_INT16"] = "None",
) -> Type:
    """TVM's approximation of the softmax of int8, in integers, to steps of 1/128. `scale` is at most 1.

    `rounding="TFLITE"` gives the integers of TFLite Micro, and does not use the zero points or the output's scale.
    `scale` may be float64. For bytes, gemmlowp's exponential of the distance below the greatest, with 5 integer bits,
    is multiplied by the reciprocal of the sum, with 12; the result is in steps of 1/256 from the least byte.
    `"TFLITE_INT16"` gives that in int16, in steps of 1/65536 from -32768. For an input of int16, `exp` and the
    reciprocal are interpolated in tables of 513 entries, and the result is in steps of 1/32768.
    """
    dims.normalize_axis(axis, data.rank)
    if rounding != "TFLITE":
        require_dtype(data.dtype, ["int8"], "data")
    whose = rounding.removesuffix("_INT16")
    scale = as_float32_scale(scale, whose == "TFLITE")
    _require_unary((data, scale, zero_point, output_scale, output_zero_point), whose)
    return data.with_dtype("int16") if rounding == "TFLITE_INT16" else data


@operator("qnn.avg_pool2d", Fusion.ANCHOR, shares=_POOL, spatial_rank=2, short_padding=True, is_quantized=True)
def avg_pool2d(
    data: TensorType,
    input_scale: NonZero,
    input_zero_point: TensorType,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    rounding: Rounding = "None",
    **attrs: Any,
) -> Type:
    """`nn.avg_pool2d` of int8 or uint8 requantized to int32, saturated. Padding is 0, not the zero point.

    `rounding="TFLITE"` also takes int16. It averages the integers as they are, with halves away from zero, so input and
    output should have the same scale and zero point.
    """
    _require_unary((data, input_scale, input_zero_point, output_scale, output_zero_point), rounding)
    return infer_pool(2, data, attrs)


@operator("qnn.concatenate", Fusion.INJECTIVE, is_quantized=True)
def concatenate(
    data: Tensors,
    input_scales: NonZeros,
    input_zero_points: Tensors,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    axis: int = 0,
) -> Type:
    """Requantizes each tensor, which has its own scalar scale and zero point, and joins them along `axis`."""
    counts = len(data), len(input_scales), len(input_zero_points)
    require(len(set(counts)) == 1, "there are {} tensors, {} scales and {} zero points".format(*counts))
    for scale, zero_point in zip(input_scales, input_zero_points):
        require_per_tensor(scale, zero_point, "input")
    require_per_tensor(output_scale, output_zero_point, "output")
    return shapes.concatenate(data, axis=axis)


def _require_product(
    inputs: Tensors, out_dtype: str, zero_point_lengths: Shape = (), scale_lengths: Shape = ()
) -> None:
    """Checks the dtypes of a product's six inputs, and the lengths that the weight's parameters may have."""
    data, weight, input_zero_point, weight_zero_point, input_scale, weight_scale = inputs
    require_dtype(data.dtype, OPERANDS, "the first input")
    require_dtype(weight.dtype, OPERANDS, "the second input")
    require_dtype(out_dtype, _ACCUMULATORS, "out_dtype")
    require_parameter(input_zero_point, "int32", "the first zero point")
    require_parameter(weight_zero_point, "int32", "the second zero point", *zero_point_lengths)
    require_parameter(input_scale, "float32", "the first scale")
    require_parameter(weight_scale, "float32", "the second scale", *scale_lengths)


@operator("qnn.conv2d", Fusion.ANCHOR, shares=CONV2D, spatial_rank=2, macs=convolution_macs, is_quantized=True)
@operator(
    "qnn.conv2d_transpose",
    doc="`nn.conv2d_transpose` of integers less their zero points, with the inputs and dtypes of `qnn.conv2d`.",
    shares=CONV2D_TRANSPOSE,
    spatial_rank=2,
    macs=transposed_macs,
    is_quantized=True,
)
def convolution(
    data: TensorType,
    weight: TensorType,
    input_zero_point: TensorType,
    weight_zero_point: TensorType,
    input_scale: NonZero,
    weight_scale: NonZero,
    **attrs: Any,
) -> Type:
    """`nn.conv2d` of 8-bit or 16-bit integers less their zero points, in `out_dtype`: int16, int32 or int64.

    The weight's zero point may be a vector along its axis O. Zero points are subtracted in twice the width of the wider
    input. The scales do not change the result: they record that its scale is their product.
    """
    require_length(attrs["strides"], 2, "strides")
    plan = plan_convolution(data.shape, weight.shape, **attrs)
    sizes = parse_layout(plan.weight.layout).sizes(weight.shape)
    scale_lengths = (plan.result.shape[1], sizes["O"] * sizes["I"] if plan.groups > 1 else 1)
    inputs = (data, weight, input_zero_point, weight_zero_point, input_scale, weight_scale)
    _require_product(inputs, attrs["out_dtype"], (sizes["O"],), scale_lengths)
    return TensorType(plan.result.stored_shape, attrs["out_dtype"])


@operator("qnn.dense", Fusion.ANCHOR, macs=products.product_macs, is_quantized=True)
def dense(
    data: TensorType,
    weight: TensorType,
    input_zero_point: TensorType,
    weight_zero_point: TensorType,
    input_scale: NonZero,
    weight_scale: NonZero,
    *,
    units: Dim | None = None,
    out_dtype: DType = "",
) -> Type:
    """`nn.dense` of integers less their zero points, as in `qnn.conv2d`. Each unit may have its own zero point."""
    inputs = (data, weight, input_zero_point, weight_zero_point, input_scale, weight_scale)
    _require_product(inputs, out_dtype, weight.shape[:1], weight.shape[:1])
    return products.dense(data, weight, units=units, out_dtype=out_dtype)


@operator("qnn.batch_matmul", Fusion.ANCHOR, macs=products.product_macs, is_quantized=True)
def batch_matmul(
    x: TensorType,
    y: TensorType,
    x_zero_point: TensorType,
    y_zero_point: TensorType,
    x_scale: NonZero,
    y_scale: NonZero,
    *,
    out_dtype: DType = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Type:
    """`nn.batch_matmul` of integers less their zero points, as in `qnn.conv2d`. Each input has one zero point."""
    _require_product((x, y, x_zero_point, y_zero_point, x_scale, y_scale), out_dtype)
    return products.batch_matmul(x, y, out_dtype=out_dtype, transpose_a=transpose_a, transpose_b=transpose_b)
