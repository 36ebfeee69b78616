"""Fully connected layers and matrix products, and what convolutions share with them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.ir import dims
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composites.shapes import cast_to, reshape_to, stretch_to
from relay.ir.errors import require
from relay.ir.nodes import Expr

_INT32 = 2
"""The schema's code for that dtype."""


def is_hybrid(data: LayerTensor, weight: LayerTensor) -> bool:
    return weight.is_quantized and not data.is_quantized


def round_to_bytes(layer: Layer, data: Expr, axes: Sequence[int], *, is_asymmetric: bool) -> Expr:
    """Floats as LiteRT multiplies them by int8 weights: each slice along `axes` rounded to a byte of its own scale."""
    if layer.follows_tvm:
        return data
    if is_asymmetric:
        low = call("clip", call("min", data, axis=axes, keepdims=True), a_min=-math.inf, a_max=0)
        scale = (call("nn.relu", call("max", data, axis=axes, keepdims=True)) - low) / 255
    else:
        scale = call("max", call("abs", data), axis=axes, keepdims=True) / 127
    scale = call("where", scale > 0, scale, const_like(1, scale))
    steps = call("round", data / scale)
    return (call("minimum", steps, call("round", low / scale) + 255) if is_asymmetric else steps) * scale


def choose_accumulator(layer: Layer, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None) -> str:
    """The dtype in which products are summed. It decides how they are rounded."""
    is_narrow = bias.dtype == "int32" if bias else layer.options["quantized_bias_type"] == _INT32
    return "int64" if data.dtype == "int16" and (weight.dtype == "int16" or not is_narrow) else "int32"


def build_integer_product(
    name: str, lhs: Expr, data: LayerTensor, weight: LayerTensor, rhs: Expr | None = None, **attrs: Any
) -> Expr:
    """The operator `qnn.NAME` on `lhs` and `rhs`, which are rearrangements of `data` and `weight`."""
    (scale, zero_point), (scales, zero_points) = data.quantization, weight.channel_quantization
    return call(f"qnn.{name}", lhs, rhs or weight.expr, zero_point, zero_points, scale, scales, **attrs)


def product_scale(data: LayerTensor, weight: LayerTensor) -> Any:
    """The scale of the sums. In float64 it is exact."""
    return np.float64(data.scale) * (weight.scales if len(weight.scales) > 1 else weight.scale)


def with_bias(sums: Expr, bias: LayerTensor | None, axis: int) -> Expr:
    if not bias:
        return sums
    vector = bias if bias.rank == 1 else bias.reshape(math.prod(bias.sizes()))
    return call("nn.bias_add", sums, cast_to(vector.expr, tensor_type(sums).dtype), axis=axis)


def build_float_dense(layer: Layer, rows: Expr, weight: LayerTensor) -> Expr:
    if weight.is_quantized:
        is_asymmetric = layer.options["asymmetric_quantize_inputs"] or weight.block_size
        rows = round_to_bytes(layer, rows, [-1], is_asymmetric=bool(is_asymmetric))
    return call("nn.dense", rows, weight.hybrid.real, units=weight.sizes(2)[0])


@converter("FULLY_CONNECTED")
def fully_connected(layer: Layer, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None = None) -> Expr:
    require(not layer.options["weights_format"], "shuffled weights are not supported")
    units, depth = weight.sizes(2)
    rows = call("reshape", data.expr, newshape=[-1, depth])
    if data.is_quantized:
        dtype = choose_accumulator(layer, data, weight, bias)
        sums = build_integer_product("dense", rows, data, weight, units=units, out_dtype=dtype)
        sums, scale = with_bias(sums, bias, 1), product_scale(data, weight)
        if layer.is_exact(data) and data.dtype == "uint8":  # Only LiteRT has this kernel, and it rounds once.
            inputs = sums, const(scale, "float64"), const(0, "int32"), *layer.output.quantization
            attrs = {"rounding": "TONEAREST", "compute_dtype": "float64", "out_dtype": layer.output.dtype}
            result = layer.apply_activation(call("qnn.requantize", *inputs, **attrs))
        elif layer.follows_tvm and weight.dtype == "int16":  # TVM's `qnn.requantize` would wrap the sums to int32.
            result = layer.apply_activation(layer.quantize(sums.astype("float32") * const(scale, "float32")))
        else:
            result = layer.apply_activation(layer.requantize(sums, scale))
    else:
        result = layer.apply_activation(with_bias(build_float_dense(layer, rows, weight), bias, 1))
    return layer.reshape(result, (*data.shape[:-1], units)) if layer.options["keep_num_dims"] else result


@converter("BATCH_MATMUL")
def batch_matmul(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    require(min(lhs.rank, rhs.rank) >= 2, "the inputs must have rank 2 or more")
    batch = dims.broadcast(lhs.shape[:-2], rhs.shape[:-2])

    def matrices(operand: LayerTensor, value: Expr, is_transposed: bool) -> Expr:
        """With the axis that is summed over last, as TVM's quantized product needs it."""
        value = stretch_to(value, (*batch, *operand.shape[-2:]))
        value = value if len(batch) == 1 else reshape_to(value, (dims.ANY, *operand.shape[-2:]))
        return call("transpose", value, axes=[0, 2, 1]) if is_transposed else value

    left = matrices(lhs, lhs.expr, layer.options["adj_x"])
    right = matrices(rhs, rhs.expr if lhs.is_quantized else rhs.hybrid.real, not layer.options["adj_y"])
    if lhs.is_quantized:
        require(len(rhs.scales) == 1, f"{rhs} must have one scale, since the runtimes' kernels read only one")
        dtype = choose_accumulator(layer, lhs, rhs, None)
        result = build_integer_product("batch_matmul", left, lhs, rhs, right, transpose_b=True, out_dtype=dtype)
    else:
        if rhs.is_quantized:
            left = round_to_bytes(layer, left, [-1], is_asymmetric=layer.options["asymmetric_quantize_inputs"])
        result = call("nn.batch_matmul", left, right, transpose_b=True)
    result = layer.reshape(result, (*batch, *tensor_type(result).shape[1:]))
    if not lhs.is_quantized or layer.output.dtype == "int32":
        return result
    return layer.requantize(result, product_scale(lhs, rhs))
