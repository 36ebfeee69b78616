"""What ONNX Runtime's quantizers write. `QLinearAdd` and its kin are a float operator between QDQ's pair."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from relay.frontend.onnx_import.operators import quantization
from relay.frontend.onnx_import.operators.activations import leaky_relu
from relay.frontend.onnx_import.operators.pooling import average_pool, global_average_pool, max_pool
from relay.frontend.onnx_import.operators.products import dense
from relay.frontend.onnx_import.operators.quantization import dequantize_linear, mat_mul_integer, quantize_linear
from relay.frontend.onnx_import.table import CONVERTERS, converts_runtime
from relay.frontend.onnx_import.tensors import (
    axis_of,
    broadcast_to,
    concatenate,
    cut,
    elementwise,
    move_axis,
    pad,
    reshape,
    round_half_even,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, expect, expect_rank, from_array, op
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call
from relay.ir.errors import require

converts_runtime("QuantizeLinear")(quantize_linear)
converts_runtime("DequantizeLinear")(dequantize_linear)


def _between_qdq(
    function: Callable[..., ShapedExpr], inputs: Sequence[Any], scale: Any, zero_point: OptionalExpr = None
) -> ShapedExpr:
    """`inputs` has each tensor with its scale and its zero point."""
    tensors, scales, zero_points = inputs[::3], inputs[1::3], inputs[2::3]
    expect(tensors and all([*tensors, *scales, scale]), "each input and the result must have a scale")
    expect(len(inputs) % 3 == 0, "each input must come with its scale and its zero point")
    reals = map(dequantize_linear, tensors, scales, zero_points)
    return quantize_linear(function(*reals), scale, zero_point or constant(0, tensors[0].dtype))


def _in_layout(function: Callable[..., Any], x: ShapedExpr, *inputs: Any, channels_last: int = 0, **how: Any) -> Any:
    """`function` takes and gives images with their channels first."""
    result = function(move_axis(x, -1, 1) if channels_last else x, *inputs, **how)
    return move_axis(result, 1, -1) if channels_last else result


def _q_linear(function: Callable[..., ShapedExpr]) -> Callable[..., ShapedExpr]:
    def convert(x: ShapedExpr, *others: OptionalExpr, **how: Any) -> ShapedExpr:
        expect(len(others) in (3, 4), "it takes 5 inputs, of which the last is optional")
        return _between_qdq(partial(function, **how), [x, *others[:2]], *others[2:])

    return convert


def _q_linear_binary(name: str, *inputs: OptionalExpr) -> ShapedExpr:
    filled: list[Any] = [*inputs, *[None] * 8]
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = filled[:8]
    expect(len(inputs) <= 8 and a_scale and b_scale and scale, "it takes two inputs and a result, each with a scale")
    ratios = (a_scale / scale, b_scale / scale) if name == "add" else (a_scale * b_scale / scale, scale / scale)
    if any(each.array is None or (each.array % 2**-8).any() for each in ratios):
        return _between_qdq(partial(elementwise, name), inputs[:6], scale, zero)
    # Many results are exact ties, which ONNX Runtime rounds after it has added the zero point.
    offset = zero.cast("float32") if zero else 0
    steps = [a, ratios[0], a_zero, b, ratios[1], b_zero]
    return _between_qdq(
        lambda x, y: (round_half_even(elementwise(name, x, y) + offset) - offset) * scale, steps, scale, zero
    )


def _mean(data: ShapedExpr, *, axes: Ints, keepdims: int) -> ShapedExpr:
    return CONVERTERS["ReduceMean"](data, axes, keepdims=keepdims)


converts_runtime("QLinearAdd")(partial(_q_linear_binary, "add"))
converts_runtime("QLinearMul")(partial(_q_linear_binary, "multiply"))
converts_runtime("QLinearSigmoid")(_q_linear(partial(op, "sigmoid")))
converts_runtime("QLinearLeakyRelu", "LeakyRelu")(_q_linear(leaky_relu))
converts_runtime("QLinearReduceMean", _mean)(_q_linear(_mean))
converts_runtime("QLinearAveragePool", "AveragePool", _in_layout)(_q_linear(partial(_in_layout, average_pool)))
converts_runtime("QLinearGlobalAveragePool", _in_layout)(_q_linear(partial(_in_layout, global_average_pool)))


@converts_runtime("QLinearSoftmax")
def q_linear_softmax(
    x: ShapedExpr,
    x_scale: ShapedExpr,
    x_zero_point: OptionalExpr,
    y_scale: ShapedExpr,
    y_zero_point: OptionalExpr,
    *,
    opset: int,
    axis: int = -1,
) -> ShapedExpr:
    softmax = partial(CONVERTERS["Softmax"], axis=axis, opset=opset)
    # ONNX Runtime has a whole number of steps from 0 to 1.
    return _between_qdq(softmax, [x, x_scale, x_zero_point], 1 / op("floor", 1 / y_scale), y_zero_point)


@converts_runtime("QLinearConcat")
def q_linear_concat(y_scale: ShapedExpr, y_zero_point: ShapedExpr, *inputs: ShapedExpr, axis: int) -> ShapedExpr:
    return _between_qdq(lambda *parts: concatenate(parts, axis), inputs, y_scale, y_zero_point)


@converts_runtime("QLinearWhere")
def q_linear_where(condition: ShapedExpr, *inputs: OptionalExpr) -> ShapedExpr:
    expect(len(inputs) == 8, "it takes 9 inputs")
    return _between_qdq(partial(where, condition), inputs[:6], *inputs[6:])


@converts_runtime("QLinearConv", "QLinearConv", _in_layout)
def q_linear_conv(x: ShapedExpr, *inputs: OptionalExpr, **how: Any) -> ShapedExpr:
    expect(len(inputs) in (7, 8) and all(inputs[:7]), "it takes 9 inputs, of which the last is optional")
    return _in_layout(quantization.q_linear_conv, x, *inputs, **how)


@converts_runtime("NhwcMaxPool", "MaxPool")
def nhwc_max_pool(x: ShapedExpr, **how: Any) -> ShapedExpr:
    return _in_layout(max_pool, x, channels_last=1, outputs=[True], **how)


@converts_runtime("QGemm")
def q_gemm(
    a: ShapedExpr,
    a_scale: ShapedExpr,
    a_zero_point: OptionalExpr,
    b: ShapedExpr,
    b_scale: ShapedExpr,
    b_zero_point: OptionalExpr,
    c: OptionalExpr,
    y_scale: OptionalExpr,
    y_zero_point: OptionalExpr,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> ShapedExpr:
    a, b = move_axis(a, 0, 1) if transA else a, move_axis(b, 0, 1) if transB else b
    sums = mat_mul_integer(a, b, a_zero_point, b_zero_point)
    real = (sums + c if c else sums).cast("float32") * (a_scale * alpha * b_scale)
    return quantize_linear(real, y_scale, y_zero_point) if y_scale else real


@converts_runtime("MatMulIntegerToFloat")
def mat_mul_integer_to_float(
    a: ShapedExpr,
    b: ShapedExpr,
    a_scale: ShapedExpr,
    b_scale: ShapedExpr,
    a_zero_point: OptionalExpr,
    b_zero_point: OptionalExpr,
    bias: OptionalExpr,
) -> ShapedExpr:
    sums = mat_mul_integer(a, b, a_zero_point, b_zero_point)
    real = sums.cast("float32") * (a_scale.widen_float() * b_scale.widen_float())
    return (real + bias.widen_float() if bias else real).cast(a_scale.dtype)


@converts_runtime("DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(
    a: ShapedExpr, b: ShapedExpr, b_scale: ShapedExpr, b_zero_point: OptionalExpr, bias: OptionalExpr = None
) -> ShapedExpr:
    steps, scale, zero_point = quantization.dynamic_quantize_linear(a)
    return mat_mul_integer_to_float(steps, b, scale, b_scale, zero_point, b_zero_point, bias)


def _unpack_bits(packed: ShapedExpr, bits: int) -> ShapedExpr:
    """The numbers in the bytes of the last axis, from the lowest bits up."""
    require(bits in (2, 4, 8), f"bits must be 2, 4 or 8, not {bits}")
    expect(packed.dtype == "uint8" and packed.rank, f"packed numbers must be bytes, not {packed.type}")
    if bits == 8:
        return packed
    shifted = op("right_shift", unsqueeze(packed, -1), constant(np.arange(0, 8, bits), "uint8"))
    fields = op("bitwise_and", shifted, 2**bits - 1)
    return reshape(fields, [*packed.shape[:-1], packed.shape[-1] * (8 // bits)])


def _make_zero_points(packed: OptionalExpr, scales: ShapedExpr, bits: int) -> ShapedExpr:
    """One for each scale, or by default the middle of the range."""
    if not packed:
        return constant(2 ** (bits - 1), "uint8")
    if dtypes.is_float(packed.dtype):
        return reshape(packed, scales.shape)
    return cut(_unpack_bits(reshape(packed, [*scales.shape[:-1], None]), bits), -1, 0, scales.shape[-1])


@converts_runtime("MatMulNBits", weight_prepacked=0)
def mat_mul_n_bits(
    a: ShapedExpr,
    b: ShapedExpr,
    scales: ShapedExpr,
    zero_points: OptionalExpr,
    g_idx: OptionalExpr,
    bias: OptionalExpr,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> ShapedExpr:
    """`accuracy_level` is the least that will do, so float32 serves for all."""
    expect(block_size > 0, f"block_size must be positive, not {block_size}")
    steps = cut(_unpack_bits(reshape(b, [N, None]), bits), 1, 0, K)
    steps = steps.cast("uint4") if bits < 8 and steps.array is not None else steps
    scales = reshape(scales, [N, -(-K // block_size)]).widen_float()
    zeros = _make_zero_points(zero_points, scales, bits)
    groups = g_idx and cut(g_idx, 0, 0, K)
    if groups and groups.array is not None and np.array_equal(np.sort(groups.array), np.arange(K) // block_size):
        order = from_array(np.argsort(groups.array, kind="stable"))  # In this order, each group is a block.
        a, steps, groups = take(a, order, -1), take(steps, order, 1), None
    if groups or dtypes.is_float(zeros.dtype):
        real = dequantize_linear(steps, constant(1, "float32"))  # A cast would be folded.
        if groups:
            centered = real - take(broadcast_to(zeros, scales.shape).cast("float32"), groups, 1)
            weights = centered * take(scales, groups, 1)
        else:
            blocks = reshape(pad(real, [(0, -K % block_size)]), [*scales.shape, block_size])
            blocks = (blocks - unsqueeze(zeros.cast("float32"), 2)) * unsqueeze(scales, 2)
            weights = cut(reshape(blocks, [N, None]), 1, 0, K)
    else:
        weights = dequantize_linear(steps, scales, zeros.cast(steps.dtype), axis=1, block_size=block_size)
    result = dense(a.widen_float(), weights)
    return (result + bias.widen_float() if bias else result).cast(a.dtype)


@converts_runtime("GatherBlockQuantized")
def gather_block_quantized(
    data: ShapedExpr,
    indices: ShapedExpr,
    scales: ShapedExpr,
    zero_points: OptionalExpr,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> ShapedExpr:
    expect_rank([data.rank], scales=scales)
    gathered, blocked = axis_of(data, gather_axis), axis_of(data, quantize_axis)
    require(
        gathered != blocked and block_size, "a quantize_axis that is gathered, or a block_size of 0, is not supported"
    )

    def gather(table: ShapedExpr) -> ShapedExpr:
        """Only the rows that are read are dequantized. Compiled code cannot index 4-bit numbers."""
        if table.dtype in dtypes.NIBBLES:  # The cast is not folded, so that an export has 4 bits again.
            table = ShapedExpr(call("cast", table.expr, dtype=table.dtype.replace("4", "8")), table.shape)
        return take(table, indices, gathered) if table.rank else table

    steps = gather(data)
    if data.dtype == "uint8":
        steps, zero_points = _unpack_bits(steps, bits), _make_zero_points(zero_points, scales, bits)
    axis = blocked + (indices.rank - 1) * (gathered < blocked)
    parameters = gather(scales), zero_points and gather(zero_points)
    return dequantize_linear(steps, *parameters, axis=axis, block_size=block_size)
