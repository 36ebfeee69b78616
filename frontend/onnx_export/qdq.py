"""Rewrites TVM's quantized operators in the QDQ form: a float operator, dequantized inputs and a quantized result.

What does not fit that form keeps its integer arithmetic.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np

from relay.frontend.onnx_export.rule import dtype_of, rank_of
from relay.frontend.onnx_export.rules.quantization import build_linear
from relay.ir import dtypes
from relay.ir.analysis.calls import match_call, rebuild_call, single_value
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.quantization import is_zero, per_channel
from relay.ir.composites.shapes import cast_to, fields_of, reshape_to
from relay.ir.errors import RelayError, require, require_value
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.ops.quantization import OPERANDS
from relay.ir.passes.layout import ConvertLayout
from relay.ir.passes.normal_forms.graph_normal_form import ToGraphNormalForm
from relay.ir.passes.precision.even_rounding import find_rounded_steps
from relay.ir.passes.rewriter import rewrite_calls

_LAYOUTS = {
    "qnn.conv2d": ["NCHW", "OIHW"],
    "qnn.conv2d_transpose": ["NCHW", "IOHW"],
    "qnn.avg_pool2d": ["NCHW"],
    "nn.avg_pool2d": ["NCHW"],
    "nn.max_pool2d": ["NCHW"],
}
"""ONNX's, since a Transpose within a QDQ group would hide it."""
_WEIGHT_AXES = {"qnn.conv2d": 0, "qnn.conv2d_transpose": 1, "qnn.dense": 0, "qnn.batch_matmul": 0}
"""The axis of each product's weight along which its scale may vary. The channels of the sums are their axis 1."""
_SELECTIONS = (
    *("nn.max_pool2d", "nn.global_max_pool2d", "nn.batch_flatten", "nn.depth_to_space", "nn.space_to_depth"),
    *("layout_transform", "reshape", "squeeze", "expand_dims", "strided_slice", "transpose", "clip", "nn.pad"),
)
_AVERAGES = ("nn.avg_pool2d", "nn.global_avg_pool2d", "nn.adaptive_avg_pool2d")
_ZERO = const(0, "int32")


def rewrite_as_qdq(module: IRModule) -> IRModule:
    return rewrite_calls(ConvertLayout(_LAYOUTS)(ToGraphNormalForm()(module)), _rewrite_call)


def _rewrite_call(node: Call) -> Expr | None:
    try:
        return _FORMS[name](node) if (name := op_name(node)) in _FORMS else None
    except RelayError:
        return None


def _quantize(real: Expr, parameters: Sequence[Expr], dtype: str, axis: int = -1) -> Expr:
    """The parameters are a scale and a zero point."""
    scale, zero_point = parameters
    return require_value(build_linear("qnn.quantize_linear", real, scale, zero_point, dtype, axis), "it does not fit")


def _dequantize(quantized: Sequence[Expr], axis: int = -1) -> Expr:
    """The numbers that integers, a scale and a zero point stand for."""
    data, scale, zero_point = quantized
    if is_zero(zero_point) and (real := _compute_sums(data, scale, axis)):
        return real
    if (mean := match_call(data, "mean")) and (cast := match_call(mean.args[0], "cast")) and not rank_of(scale):
        return rebuild_call(mean, [_dequantize([cast.args[0], scale, zero_point])])
    if dtype_of(data) == "int64" and is_zero(zero_point):  # ONNX has no such bias.
        return (real := cast_to(data, "float32")) * per_channel(scale, real, axis)
    real = build_linear("qnn.dequantize_linear", data, cast_to(scale, "float32"), zero_point, dtype_of(data), axis)
    return require_value(real, "it does not fit")


def _compute_sums(data: Expr, scale: Expr, axis: int) -> Expr | None:
    """The sums of a product, with any bias, as the float product of its dequantized operands."""
    is_single = tensor_type(scale).shape in ((), (1,))
    if not isinstance(data, Call) or not (is_single or (rank_of(data) > 1 and axis % rank_of(data) == 1)):
        return None
    if is_single and match_call(data, "reshape") and op_name(data.args[0]) in _WEIGHT_AXES:
        return rebuild_call(data, [_dequantize([data.args[0], scale, _ZERO])])
    if match_call(data, "nn.bias_add", "add") and op_name(data.args[0]) in _WEIGHT_AXES:
        sums, bias = data.args
        along = data.attrs.axis % rank_of(data) if match_call(data, "nn.bias_add") else rank_of(data) - rank_of(bias)
        shape, channels = tensor_type(bias).shape, tensor_type(sums).shape[1]
        if (*[1] * along, *shape, *[1] * rank_of(sums))[: rank_of(sums)] != (1, channels, *[1] * (rank_of(sums) - 2)):
            return None
        bias = _dequantize([reshape_to(bias, [channels]), scale, _ZERO], 0)
        return call("nn.bias_add", _dequantize([sums, scale, _ZERO], 1), bias, axis=1)
    if (name := op_name(data)) not in _WEIGHT_AXES or not (is_single or rank_of(data) != 3):
        return None
    x, weight, x_zero, weight_zero, x_scale, _ = data.args
    if name == "qnn.conv2d":  # A depthwise weight may have its channels on two axes.
        channels, groups = tensor_type(data).shape[1], data.attrs.groups
        weight = reshape_to(weight, (channels, tensor_type(x).shape[1] // groups, *tensor_type(weight).shape[2:]))
    # The scale that the sums are read with counts, and not the one that the product records.
    weight_scale = cast_to(cast_to(scale, "float64") / cast_to(x_scale, "float64"), "float32")
    operands = _dequantize([x, x_scale, x_zero]), _dequantize([weight, weight_scale, weight_zero], _WEIGHT_AXES[name])
    return call(name.removeprefix("q"), *operands, **{**data.attrs, "out_dtype": ""})


def _convert_quantize(node: Call) -> Expr | None:
    return None if find_rounded_steps(node) else _quantize(node.args[0], node.args[1:], dtype_of(node), node.attrs.axis)


def _convert_dequantize(node: Call) -> Expr:
    return cast_to(_dequantize(node.args, node.attrs.axis), dtype_of(node))


def _convert_requantize(node: Call, dtype: str = "") -> Expr:
    return _quantize(_dequantize(node.args[:3], node.attrs.axis), node.args[3:], dtype or dtype_of(node))


def _convert_binary(name: str, node: Call) -> Expr:
    lhs = _dequantize([node.args[0], *node.args[2:4]], node.attrs.lhs_axis)
    rhs = _dequantize([node.args[1], *node.args[4:6]], node.attrs.rhs_axis)
    return _quantize(call(name, lhs, rhs), node.args[6:], dtype_of(node))


def _convert_unary(name: str, node: Call) -> Expr:
    attrs = {key: value for key, value in node.attrs.items() if key != "rounding"}
    require(not (attrs.get("count_include_pad") and any(attrs["padding"])), "its padding is not the zero point")
    return _quantize(call(name, _dequantize(node.args[:3]), **attrs), node.args[3:], dtype_of(node))


def _convert_concatenate(node: Call) -> Expr:
    parts = tuple_of(map(_dequantize, zip(*map(fields_of, node.args[:3]))))
    return _quantize(call("concatenate", parts, axis=node.attrs.axis), node.args[3:], dtype_of(node))


def _read_parameters(data: Expr) -> tuple[Constant, Constant]:
    """The scale and the zero point of a result that is already in the QDQ form."""
    match match_call(data, "qnn.quantize_linear"):
        case Call(_, [_, Constant() as scale, Constant() as zero_point]) if not rank_of(scale) + rank_of(zero_point):
            require(scale.item() > 0, "the integers are not in the order of their numbers")
            return scale, zero_point
    raise RelayError("it has no one scale")


def _convert_selection(node: Call, data: Expr | None = None) -> Expr:
    """An operator that picks or averages elements keeps the scale of its operand."""
    data, attrs = data or node.args[0], {}
    scale, zero_point = _read_parameters(data)
    if match_call(node, "clip"):
        limits = dtypes.integer_range(dtype_of(data))
        bounds = np.trunc(np.clip([node.attrs.a_min, node.attrs.a_max], *limits))
        if tuple(bounds) == limits:
            return data
        attrs = dict(zip(("a_min", "a_max"), ((bounds - zero_point.item()) * scale.item()).tolist()))
    elif match_call(node, "reshape") and tensor_type(node).is_static and node.checked_type == data.checked_type:
        return data
    fill = [(cast_to(cast_to(each, dtype_of(data)), "float32") - zero_point.item()) * scale for each in node.args[1:]]
    real = rebuild_call(node, [call("qnn.dequantize_linear", data, scale, zero_point), *fill], **attrs)
    return call("qnn.quantize_linear", real, scale, zero_point)


def _convert_cast(node: Call) -> Expr | None:
    """The end of a layer that an importer computes in int32."""
    dtype, (inner,) = dtype_of(node), node.args
    if not (isinstance(inner, Call) and dtype in OPERANDS and dtype_of(inner) == "int32"):
        return None
    if op_name(inner) in _AVERAGES and (cast := match_call(inner.args[0], "cast")) and dtype_of(cast.args[0]) == dtype:
        require(not (inner.attrs.get("count_include_pad") and any(inner.attrs.padding)), "its padding is not real")
        return _convert_selection(inner, cast.args[0])
    low, high = dtypes.integer_range(dtype)
    if not (match_call(inner, "clip") and low <= inner.attrs.a_min <= inner.attrs.a_max <= high):
        return None
    wide = match_call(inner.args[0], "qnn.requantize")
    return _convert_selection(inner, _convert_requantize(wide, dtype) if wide else _convert_mean(inner.args[0], dtype))


def _convert_mean(steps: Expr, dtype: str) -> Expr:
    """TFLite's MEAN is a sum, times a multiplier that holds both the count and the ratio of the scales."""
    zero_point = node.args[1] if (node := match_call(steps, "add")) else _ZERO
    scaled = require_value(match_call(node.args[0] if node else steps, "fixed_point_multiply"), "it is no mean")
    total = require_value(match_call(scaled.args[0], "sum"), "it is no mean")
    centered = match_call(total.args[0], "subtract")
    (data,) = require_value(match_call(centered.args[0] if centered else total.args[0], "cast"), "it is no mean").args
    scale, own_zero_point = _read_parameters(data)
    require(own_zero_point.item() == (single_value(centered.args[1]) if centered else 0), "it is not centered")
    count = prod(tensor_type(data).concrete_shape) // max(prod(tensor_type(total).concrete_shape), 1)
    ratio = scaled.attrs.multiplier * 2.0 ** (scaled.attrs.shift - 31) * count
    require(ratio > 0 and not rank_of(zero_point), "it is no mean")
    mean = call("mean", call("qnn.dequantize_linear", data, scale, own_zero_point), **total.attrs)
    return _quantize(mean, [const(scale.item() / ratio, "float32"), zero_point], dtype)


_UNARY = "abs erf exp hardswish log rsqrt sigmoid sqrt tanh nn.avg_pool2d nn.leaky_relu nn.softmax"
_FORMS: dict[str | None, Callable[[Call], Expr | None]] = {
    "cast": _convert_cast,
    "qnn.concatenate": _convert_concatenate,
    "qnn.dequantize": _convert_dequantize,
    "qnn.quantize": _convert_quantize,
    "qnn.requantize": _convert_requantize,
    **dict.fromkeys(_SELECTIONS, _convert_selection),
    **{f"qnn.{name.removeprefix('nn.')}": partial(_convert_unary, name) for name in _UNARY.split()},
    "qnn.add": partial(_convert_binary, "add"),
    "qnn.mul": partial(_convert_binary, "multiply"),
    "qnn.subtract": partial(_convert_binary, "subtract"),
}
