"""Convolution in any number of dimensions, as matrix products of the weights and the data's windows."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from relay.interp.blocks import split_into_boxes
from relay.interp.kernel import kernel
from relay.interp.kernels import three_by_three
from relay.interp.kernels.layout import relayout
from relay.interp.kernels.padding import pad_array
from relay.interp.kernels.products import prepare_factors, prepare_for_blas, result_dtype, round_sums
from relay.interp.summation import make_accumulator, sum_axes
from relay.interp.weights import cache_per_weight
from relay.ir.limits import limits
from relay.ir.ops.convolution import Convolution, ConvolutionTensor, plan_backward_weight, plan_convolution
from relay.ir.tensor import Array

_PIECE_BYTES = 1 << 20
"""How much of the windows is copied out for one product, so that it is still in the cache when BLAS reads it."""
_LEAST_POSITIONS = 1024
"""BLAS repacks the weights for each product, which pays only over this many positions."""
_LONG_LOOP = 256
"""NumPy runs an inner loop of so many elements at nearly its full speed."""


def _plain(array: Array, arranged: ConvolutionTensor) -> Array:
    return relayout(array, arranged.layout, arranged.plain)


def _store_result(array: Array, arranged: ConvolutionTensor, dtype: str) -> Array:
    return relayout(round_sums(array, dtype).reshape(_static(arranged.shape)), arranged.plain, arranged.layout)


def _static(shape: Any) -> tuple[int, ...]:
    """At run time every dimension is known."""
    return tuple(shape)


def _split_groups(data: Array, groups: int) -> Array:
    """(N, C, ...) as (N, groups, C / groups, ...)."""
    return data.reshape(len(data), groups, data.shape[1] // groups, *data.shape[2:])


def _taps(plan: Convolution) -> tuple[int, ...]:
    return _static(axis.size for axis in plan.window)


def _windows(data: Array, plan: Convolution, positions: tuple[int, ...]) -> Array:
    """A view of padded (N, groups, C, ...) data with the axes (N, groups, C, *taps, *positions)."""
    steps = data.strides[3:]
    # Along an axis of size 1 the step is never taken, and may be too large to state.
    between_taps = [step * axis.dilation * (axis.size != 1) for step, axis in zip(steps, plan.window)]
    between_positions = [step * axis.stride * (n > 1) for step, axis, n in zip(steps, plan.window, positions)]
    shape = (*data.shape[:3], *_taps(plan), *positions)
    return as_strided(data, shape, (*data.strides[:3], *between_taps, *between_positions))


def _copy_windows(windows: Array) -> Array:
    """A copy of overlapping windows. NumPy copies short rows twice as fast when it takes each for one element."""
    if windows.strides[-1] != windows.itemsize:
        return windows.copy()
    return windows.view(f"V{windows.shape[-1] * windows.itemsize}").copy().view(windows.dtype)


def _columns(data: Array, plan: Convolution) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """The windows of (N, C, ...) data, piece by piece, as (N, groups, C * taps, positions).

    Each comes with the index of its part of the grouped result.
    """
    positions, taps = _static(plan.result.shape[2:]), _taps(plan)
    if wraps := plan.window == three_by_three.WINDOW and data.size and data.shape[-1] <= _LEAST_POSITIONS:
        windows = three_by_three.view_wrapping_windows(_split_groups(data, plan.groups))
    else:
        data = pad_array(data, [(axis.before, axis.after) for axis in plan.window])
        windows = _windows(_split_groups(data, plan.groups), plan, positions)
    if not windows.size:
        return
    height = windows.shape[2] * math.prod(taps)
    most = max(_LEAST_POSITIONS, _PIECE_BYTES // (height * data.itemsize))
    for samples, groups, *box in split_into_boxes((len(data), plan.groups, *positions), most):
        piece = windows[samples, groups, *[slice(None)] * (1 + len(taps)), *box]
        if wraps:
            piece = _copy_windows(piece.reshape(*piece.shape[:-2], -1)).reshape(piece.shape)
            three_by_three.clear_sides(piece)
        elif math.prod(taps) > 1:
            piece = _copy_windows(piece)
        yield (samples, groups, slice(None), *box), prepare_for_blas(piece.reshape(*piece.shape[:2], height, -1))


def _matrices(weight: Array, arranged: ConvolutionTensor, shape: tuple[int, int, int]) -> Array:
    return prepare_for_blas(_plain(weight, arranged).reshape(shape))


def _by_tap(weight: Array, arranged: ConvolutionTensor, terms: int) -> Array:
    """A row for each tap and input channel of a group, and a column for each output channel."""
    plain = _plain(weight, arranged)
    return prepare_for_blas(plain.transpose(*range(2, plain.ndim), 1, 0).reshape(terms, len(plain)))


def _each_channel(windows: Array, weight: Array, rank: int) -> Array:
    """The depthwise sums of (N, *positions, *taps, C) windows. These would be tiny products for BLAS."""
    width, channels, taps = windows.shape[rank], windows.shape[-1], list(range(rank))
    weight = weight.reshape(windows.shape[rank + 1 :])
    if channels < _LONG_LOOP and windows.strides[rank] == channels * windows.itemsize:
        rows = np.moveaxis(windows, rank, -2)  # A whole row of the image can be the inner loop.
        windows, weight = rows.reshape(*rows.shape[:-2], width * channels), np.tile(weight, width)
    return np.einsum(windows, [..., *taps, rank], weight, [*taps, rank], [..., rank])


def _channels_last(data: Array, weight: Array, plan: Convolution) -> Array:
    """(N, *positions, O) from (N, ..., C) data, with one group or a group for each channel. The weight is `_by_tap`."""
    data = pad_array(np.ascontiguousarray(data), [*((axis.before, axis.after) for axis in plan.window), (0, 0)])
    batch, channels, *positions = _static(plan.result.shape)
    rank, inputs = len(positions), data.shape[-1]
    if all(axis.size == axis.stride == 1 for axis in plan.window) and plan.groups == 1:
        return (data.reshape(-1, inputs) @ weight).reshape(batch, *positions, channels)
    windows = _windows(data.transpose(0, -1, *range(1, rank + 1))[:, None], plan, tuple(positions))[:, 0]
    windows = windows.transpose(0, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank), 1)
    if plan.groups > 1:
        return _each_channel(windows, weight, rank).reshape(batch, *positions, channels)
    result = np.empty((batch, *positions, channels), data.dtype)
    for box in split_into_boxes(
        result.shape[:-1], max(_LEAST_POSITIONS, _PIECE_BYTES // (len(weight) * data.itemsize))
    ):
        np.matmul(_copy_windows(windows[box]).reshape(-1, len(weight)), weight, out=result[box].reshape(-1, channels))
    return result


_planned = lru_cache(maxsize=1024)(plan_convolution)


@kernel("nn.conv1d", "nn.conv2d", "nn.conv3d", fresh=True)
def convolve(data: Array, weight: Array, *, out_dtype: str, **attrs: Any) -> Array:
    plan, dtype = _planned(data.shape, weight.shape, **attrs), result_dtype(data, out_dtype)
    data, shape = _plain(data, plan.data), _static(plan.result.shape)
    terms = data.shape[1] // plan.groups * math.prod(_taps(plan))
    is_depthwise = plan.groups == data.shape[1] == shape[1]
    if plan.data.layout.endswith("C") and (plan.groups == 1 or is_depthwise) and data.size and math.prod(shape):
        data = data.transpose(0, *range(2, data.ndim), 1)
        result = _channels_last(
            *prepare_factors(data, cache_per_weight(_by_tap, weight, plan.weight, terms), terms, dtype, 0), plan
        )
        return _store_result(result.transpose(0, -1, *range(1, data.ndim - 1)), plan.result, dtype)
    weight = cache_per_weight(_matrices, weight, plan.weight, (plan.groups, shape[1] // plan.groups, terms))
    data, weight = prepare_factors(data, weight, terms, dtype, -1)
    is_usual = plan.window == three_by_three.WINDOW and plan.groups == 1 and data.size
    if is_usual and three_by_three.gains_by_rows(data, shape[1]):
        return _store_result(three_by_three.convolve_by_rows(data, weight[0]), plan.result, dtype)
    result = _split_groups((np.empty if terms else np.zeros)(shape, data.dtype), plan.groups)
    for index, columns in _columns(data, plan):
        part = result[index]
        np.matmul(weight[index[1]], columns, out=part.reshape(*part.shape[:3], columns.shape[-1]))
    return _store_result(result, plan.result, dtype)


@kernel("nn.conv2d_backward_weight")
def backward_weight(grad: Array, data: Array, *, out_dtype: str, **attrs: Any) -> Array:
    plan, dtype = plan_backward_weight(grad.shape, data.shape, **attrs), result_dtype(grad, out_dtype)
    grad = _plain(grad, plan.result)
    grad, data = prepare_factors(grad, _plain(data, plan.data), len(grad) * math.prod(grad.shape[2:]), dtype)
    grad = _split_groups(grad, plan.groups)
    result = make_accumulator(np.zeros((*grad.shape[1:3], math.prod(_static(plan.weight.shape[1:]))), grad.dtype))
    for index, columns in _columns(data, plan):
        part = grad[index]
        by_sample = np.matmul(prepare_for_blas(part.reshape(*part.shape[:3], columns.shape[-1])), columns.mT)
        result[index[1]] += sum_axes(by_sample, [0])
    return _store_result(result, plan.weight, dtype)


@kernel("nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def convolve_transposed(data: Array, weight: Array, *, out_dtype: str, **attrs: Any) -> Array:
    plan, dtype = plan_convolution(data.shape, weight.shape, **attrs), result_dtype(data, out_dtype)
    data, taps = _split_groups(_plain(data, plan.data), plan.groups), _taps(plan)
    (batch, groups, inputs), positions = data.shape[:3], data.shape[3:]
    _, channels, *lengths = _static(plan.result.shape)
    data, weight = prepare_factors(data, _plain(weight, plan.weight), inputs * math.prod(taps), dtype)
    weight = weight.reshape(groups, inputs, channels // groups, *taps)
    rows = prepare_for_blas(data.reshape(batch, groups, inputs, math.prod(positions)))

    reach = _static(max(n - 1, 0) * axis.stride + axis.extent for axis, n in zip(plan.window, positions))
    shape = (batch, groups, channels // groups, *reach)
    limits.check("tensor_bytes", math.prod(shape) * data.itemsize, "the size of the result before padding is cut")
    result = np.zeros(shape, data.dtype)
    windows = _windows(result, plan, positions)
    for tap in np.ndindex(taps) if weight.size else ():  # Windows overlap, but the places of one tap do not.
        part = windows[(slice(None),) * 3 + tap]
        part += np.matmul(prepare_for_blas(weight[(..., *tap)].mT), rows).reshape(part.shape)
    cuts = [(-axis.before, length + axis.before - full) for axis, length, full in zip(plan.window, lengths, reach)]
    return _store_result(pad_array(result, cuts), plan.result, dtype)
