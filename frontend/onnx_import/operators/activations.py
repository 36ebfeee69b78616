"""Activations. Those left out come from their ONNX definitions."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from relay.frontend.onnx_import.operators.elementwise import expm1, log1p
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import align_to_axis, axis_of, equal, flatten_tensor, iota, reshape, where
from relay.frontend.onnx_import.values import ShapedExpr, op
from relay.ir.errors import require


@converts("LeakyRelu")
def leaky_relu(x: ShapedExpr, *, alpha: float) -> ShapedExpr:
    return op("nn.leaky_relu", x, alpha=alpha)


@converts("PRelu")
def prelu(x: ShapedExpr, slope: ShapedExpr) -> ShapedExpr:
    axes = [axis for axis, size in enumerate(slope.shape, x.rank - slope.rank) if size != 1]
    if len(axes) == 1 and axes[0] >= 0 and total(slope.shape) == x.shape[axes[0]]:
        return op("nn.prelu", x, flatten_tensor(slope), axis=axes[0])
    return where(x > 0, x, x * slope)


def _exponential_unit(x: ShapedExpr, below: Callable[[ShapedExpr], ShapedExpr], gamma: float = 1) -> ShapedExpr:
    # `below` never sees a positive number, for which it could overflow, and then give a gradient of 0 * inf.
    is_positive = (wide := x.widen_float()) > 0
    result = where(is_positive, wide, below(where(is_positive, 0, wide)))
    return (result if gamma == 1 else result * gamma).cast(x.dtype)


@converts("Elu", "Selu")
def elu(x: ShapedExpr, *, alpha: float, gamma: float = 1) -> ShapedExpr:
    return _exponential_unit(x, lambda negative: expm1(negative) * alpha, gamma)


@converts("Celu")
def celu(x: ShapedExpr, *, alpha: float) -> ShapedExpr:
    return _exponential_unit(x, lambda negative: expm1(negative / alpha) * alpha)


@converts("HardSigmoid")
def hard_sigmoid(x: ShapedExpr, *, alpha: float, beta: float) -> ShapedExpr:
    return op("clip", x * alpha + beta, a_min=0.0, a_max=1.0)


@converts("Softplus")
def softplus(x: ShapedExpr) -> ShapedExpr:
    # The definition, `log(exp(x) + 1)`, overflows.
    wide = x.widen_float()
    return (op("nn.relu", wide) + log1p(op("exp", -op("abs", wide)))).cast(x.dtype)


_ACTIVATIONS: dict[str, tuple[Callable[..., ShapedExpr], dict[str, float]]] = {
    "relu": (partial(op, "nn.relu"), {}),
    "tanh": (partial(op, "tanh"), {}),
    "sigmoid": (partial(op, "sigmoid"), {}),
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1.0, "beta": 0.0}),
    "leakyrelu": (leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (lambda x, alpha: where(x > alpha, x, 0), {"alpha": 1.0}),
    "scaledtanh": (lambda x, alpha, beta: op("tanh", x * beta) * alpha, {"alpha": 1.0, "beta": 1.0}),
    "hardsigmoid": (hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "elu": (elu, {"alpha": 1.0}),
    "clip": (lambda x, alpha, beta: op("clip", x, a_min=alpha, a_max=beta), {"alpha": -inf, "beta": inf}),
    "hardswish": (lambda x: x * hard_sigmoid(x, alpha=1 / 6, beta=0.5), {}),
    "softsign": (lambda x: x / (op("abs", x) + 1), {}),
    "softplus": (softplus, {}),
}


def make_activation(name: str, alphas: Iterator[float], betas: Iterator[float]) -> Callable[[ShapedExpr], ShapedExpr]:
    """One that an attribute names. It takes the next alpha, and the next beta, if it has a use for them."""
    require(name.lower() in _ACTIVATIONS, f"the activation {name!r} is not supported")
    (function, defaults), given = _ACTIVATIONS[name.lower()], {"alpha": alphas, "beta": betas}
    return partial(function, **{key: next(given[key], default) for key, default in defaults.items()})


def _hardmax(data: ShapedExpr, *, axis: int) -> ShapedExpr:
    first = op("argmax", data, axis=[axis], keepdims=True).cast("int64")
    return equal(first, align_to_axis(iota(data.shape[axis]), axis, data.rank)).cast(data.dtype)


def _over_axis(function: Callable[..., ShapedExpr], input: ShapedExpr, *, axis: int, opset: int) -> ShapedExpr:
    axis = axis_of(input, axis)
    if opset >= 13 or axis == input.rank - 1:
        return function(input, axis=axis)
    rows = reshape(input, [*input.shape[:axis], total(input.shape[axis:])])
    return reshape(function(rows, axis=axis), input.shape)


converts("Softmax")(partial(_over_axis, partial(op, "nn.softmax")))
converts("LogSoftmax")(partial(_over_axis, partial(op, "nn.log_softmax")))
converts("Hardmax")(partial(_over_axis, _hardmax))
