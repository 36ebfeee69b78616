"""Direct forms of some composite layers, which round a narrow float only once or are stricter about their inputs."""

from typing import Any

import numpy as np

from relay.interp.kernel import is_float, kernel, widen_float
from relay.interp.kernels.elementwise import to_float
from relay.interp.summation import sum_axes
from relay.ir.errors import require
from relay.ir.tensor import Array


def _along(vector: Array, data: Array, axis: int) -> Array:
    return vector.reshape(len(vector), *[1] * (data.ndim - 1 - axis % data.ndim))


def _floats(data: Array) -> Array:
    require(is_float(data), f"data must hold floats, not {data.dtype}")
    return to_float(data)


@kernel("nn.bias_add")
def bias_add(data: Array, bias: Array, *, axis: int) -> Array:
    return widen_float(data) + _along(widen_float(bias), data, axis)


@kernel("nn.dropout")
def dropout(data: Array, *, rate: float) -> tuple[Array, Array]:
    return data, np.broadcast_to(data.dtype.type(1), data.shape)


@kernel("nn.batch_norm")
def batch_norm(data: Array, gamma: Array, beta: Array, mean: Array, variance: Array, **attrs: Any) -> tuple[Array, ...]:
    factor = 1 / np.sqrt(to_float(variance) + attrs["epsilon"]) * (to_float(gamma) if attrs["scale"] else 1)
    shift = to_float(beta) - to_float(mean) * factor if attrs["center"] else -to_float(mean) * factor
    result = _floats(data) * _along(factor, data, attrs["axis"])
    result += _along(shift, data, attrs["axis"])
    return result, mean, variance


@kernel("nn.layer_norm")
def layer_norm(
    data: Array, gamma: Array, beta: Array, *, axis: int, epsilon: float, center: bool, scale: bool
) -> Array:
    data, length = _floats(data), data.shape[axis]
    result = data - sum_axes(data, [axis], keepdims=True) / length
    variance = sum_axes(np.square(result), [axis], keepdims=True) / length
    result *= 1 / np.sqrt(variance + epsilon)
    if scale:
        result *= _along(to_float(gamma), data, axis)
    if center:
        result += _along(to_float(beta), data, axis)
    return result


def _below_peak(data: Array, axis: int) -> Array:
    data = to_float(data)
    return data - data.max(axis, keepdims=True, initial=-np.inf)


@kernel("nn.softmax", "nn.fast_softmax")
def softmax(data: Array, *, axis: int) -> Array:
    result = _below_peak(data, axis)
    np.exp(result, out=result)
    result /= sum_axes(result, [axis], keepdims=True)
    return result


@kernel("nn.log_softmax")
def log_softmax(data: Array, *, axis: int) -> Array:
    result = _below_peak(data, axis)
    # The 1 that a peak adds to the sum is kept out of it, or it would round away the loss of a confident prediction.
    terms, is_peak = np.exp(result), result == 0
    terms -= is_peak
    ties = is_peak.sum(axis, result.dtype, keepdims=True) - 1
    result -= np.log1p(sum_axes(terms, [axis], keepdims=True) + ties)
    return result


@kernel("nn.nll_loss")
def nll_loss(predictions: Array, targets: Array, weights: Array, *, reduction: str, ignore_index: int) -> Array:
    counts, by_class = targets != ignore_index, np.moveaxis(to_float(predictions), min(1, targets.ndim), -1)
    classes = targets[counts]
    stray = classes[(classes < 0) | (classes >= len(weights))]
    require(not stray.size, f"the targets {stray[:5].tolist()} are not among the {len(weights)} classes")
    losses, used = np.zeros(targets.shape, by_class.dtype), to_float(weights)[classes]
    losses[counts] = -by_class[counts][np.arange(len(classes)), classes] * used
    if reduction == "none":
        return losses
    return sum_axes(losses, range(losses.ndim)) / (sum_axes(used, [0]) if reduction == "mean" else 1)
