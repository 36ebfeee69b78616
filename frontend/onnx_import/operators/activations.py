"""Activations. Those left out come from their ONNX definitions."""

from collections.abc import Callable
from functools import partial

from relay.frontend.onnx_import.operators.elementwise import expm1, log1p
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import along, axis_of, equal, flat, iota, reshape, where
from relay.frontend.onnx_import.values import Value, op


@converts("LeakyRelu")
def leaky_relu(x: Value, *, alpha: float) -> Value:
    return op("nn.leaky_relu", x, alpha=alpha)


@converts("PRelu")
def prelu(x: Value, slope: Value) -> Value:
    axes = [axis for axis, size in enumerate(slope.shape, x.rank - slope.rank) if size != 1]
    if len(axes) == 1 and axes[0] >= 0 and total(slope.shape) == x.shape[axes[0]]:
        return op("nn.prelu", x, flat(slope), axis=axes[0])
    return where(x > 0, x, x * slope)


def _exponential_unit(x: Value, below: Callable[[Value], Value], gamma: float = 1) -> Value:
    # `below` never sees a positive number, for which it could overflow, and then give a gradient of 0 * inf.
    is_positive = (wide := x.widened()) > 0
    result = where(is_positive, wide, below(where(is_positive, 0, wide)))
    return (result if gamma == 1 else result * gamma).cast(x.dtype)


@converts("Elu", "Selu")
def elu(x: Value, *, alpha: float, gamma: float = 1) -> Value:
    return _exponential_unit(x, lambda negative: expm1(negative) * alpha, gamma)


@converts("Celu")
def celu(x: Value, *, alpha: float) -> Value:
    return _exponential_unit(x, lambda negative: expm1(negative / alpha) * alpha)


@converts("HardSigmoid")
def hard_sigmoid(x: Value, *, alpha: float, beta: float) -> Value:
    return op("clip", x * alpha + beta, a_min=0.0, a_max=1.0)


@converts("Softplus")
def softplus(x: Value) -> Value:
    # The definition, `log(exp(x) + 1)`, overflows.
    wide = x.widened()
    return (op("nn.relu", wide) + log1p(op("exp", -op("abs", wide)))).cast(x.dtype)


def _hardmax(data: Value, *, axis: int) -> Value:
    first = op("argmax", data, axis=[axis], keepdims=True).cast("int64")
    return equal(first, along(iota(data.shape[axis]), axis, data.rank)).cast(data.dtype)


def _over_axis(function: Callable[..., Value]) -> Callable[..., Value]:
    def convert(input: Value, *, axis: int, opset: int) -> Value:
        axis = axis_of(input, axis)
        if opset >= 13 or axis == input.rank - 1:
            return function(input, axis=axis)
        rows = reshape(input, [*input.shape[:axis], total(input.shape[axis:])])
        return reshape(function(rows, axis=axis), input.shape)

    return convert


converts("Softmax")(_over_axis(partial(op, "nn.softmax")))
converts("LogSoftmax")(_over_axis(partial(op, "nn.log_softmax")))
converts("Hardmax")(_over_axis(_hardmax))
