"""Convolution in any number of dimensions, as matrix products of the weights and the data's windows."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from relay.interp.kernel import kernel
from relay.interp.kernels.padding import pad_array
from relay.interp.kernels.products import prepare_factors, prepare_for_blas, result_dtype, round_sums
from relay.interp.kernels.shapes import relayout
from relay.interp.summation import make_accumulator, sum_axes
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.ops.convolution import Convolution, ConvolutionTensor, plan_backward_weight, plan_convolution
from relay.ir.ops.layout import ceil_divide
from relay.ir.tensor import Array

_PIECE_BYTES = 1 << 20
"""How much of the windows is copied out for one product, so that it is still in the cache when BLAS reads it."""
_LEAST_POSITIONS = 1024
"""BLAS repacks the weights for each product, which pays only over this many positions."""


def _plain(array: Array, arranged: ConvolutionTensor) -> Array:
    return relayout(array, arranged.layout, arranged.plain)


def _store_result(array: Array, arranged: ConvolutionTensor, dtype: str) -> Array:
    return relayout(round_sums(array, dtype).reshape(_static(arranged.shape)), arranged.plain, arranged.layout)


def _static(shape: Any) -> tuple[int, ...]:
    """At run time every dimension is known, unless an attribute says `?`."""
    sizes = tuple(shape)
    require(all(isinstance(size, int) for size in sizes), "the size of the window must be known")
    return sizes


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


def _split_into_boxes(shape: tuple[int, ...], most: int) -> Iterator[tuple[slice, ...]]:
    """Cuts an index space into boxes of at most `most` elements, each of which is one run in row-major order."""
    cut = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    step = ceil_divide(shape[cut], ceil_divide(shape[cut], most // math.prod(shape[cut + 1 :])))
    for outer in np.ndindex(shape[:cut]):
        for start in range(0, shape[cut], step):
            box = [*(slice(index, index + 1) for index in outer), slice(start, start + step)]
            yield (*box, *[slice(None)] * (len(shape) - len(box)))


def _columns(data: Array, plan: Convolution) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """The windows of (N, C, ...) data, piece by piece, as (N, groups, C * taps, positions).

    Each comes with the index of its part of the grouped result.
    """
    positions, taps = _static(plan.result.shape[2:]), _taps(plan)
    if 0 in (*data.shape[:2], *positions):
        return
    data = pad_array(data, [(axis.before, axis.after) for axis in plan.window])
    windows = _windows(_split_groups(data, plan.groups), plan, positions)
    height = windows.shape[2] * math.prod(taps)
    most = max(_LEAST_POSITIONS, _PIECE_BYTES // (height * data.itemsize))
    for samples, groups, *box in _split_into_boxes((len(data), plan.groups, *positions), most):
        piece = windows[samples, groups, *[slice(None)] * (1 + len(taps)), *box]
        yield (samples, groups, slice(None), *box), prepare_for_blas(piece.reshape(*piece.shape[:2], height, -1))


_planned = lru_cache(maxsize=1024)(plan_convolution)


@kernel("nn.conv1d", "nn.conv2d", "nn.conv3d")
def convolve(data: Array, weight: Array, *, out_dtype: str, **attrs: Any) -> Array:
    plan, dtype = _planned(data.shape, weight.shape, **attrs), result_dtype(data, out_dtype)
    data, shape = _plain(data, plan.data), _static(plan.result.shape)
    terms = data.shape[1] // plan.groups * math.prod(_taps(plan))
    data, weight = prepare_factors(data, _plain(weight, plan.weight), terms, dtype)
    weight = prepare_for_blas(weight.reshape(plan.groups, shape[1] // plan.groups, terms))
    result = _split_groups(np.zeros(shape, data.dtype), plan.groups)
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
