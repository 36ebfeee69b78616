"""Sorting and searching kernels."""

import numpy as np

from relay.interp.kernel import kernel, require_few_axes, widen_float
from relay.ir.tensor import Array


@kernel("argsort")
def argsort(data: Array, *, axis: int, is_ascend: bool, dtype: str) -> Array:
    require_few_axes(32, data)
    if is_ascend:
        return np.argsort(widen_float(data), axis, stable=True)
    # Sorting the reversed input leaves equal elements in order, and unlike negating it suits every dtype.
    backwards = np.argsort(np.flip(widen_float(data), axis), axis, stable=True)
    return data.shape[axis] - 1 - np.flip(backwards, axis)


@kernel("searchsorted")
def searchsorted(sorted_sequence: Array, values: Array, *, right: bool, dtype: str) -> Array:
    # NumPy searches one sequence at a time. This finds every position at once, from its highest bit down.
    require_few_axes(63, sorted_sequence)
    size = sorted_sequence.shape[-1]
    rows = values.ravel() if sorted_sequence.ndim == 1 else values
    precedes = np.less_equal if right else np.less
    position = np.zeros(rows.shape, np.intp)
    for bit in reversed(range(size.bit_length())):
        further = np.minimum(position + (1 << bit), size)
        position = np.where(precedes(np.take_along_axis(sorted_sequence, further - 1, -1), rows), further, position)
    return position.reshape(values.shape)


@kernel("unique")
def unique(data: Array, *, sorted: bool, return_counts: bool) -> tuple[Array, ...]:
    values, firsts, inverse, counts = np.unique_all(widen_float(data))
    if not sorted:
        order = np.argsort(firsts)
        values, firsts, inverse, counts = values[order], firsts[order], np.argsort(order)[inverse], counts[order]
    padding = (0, data.size - values.size)
    result = (np.pad(values, padding), np.pad(firsts, padding, constant_values=data.size), inverse)
    return (*result, np.array([values.size]), *([np.pad(counts, padding)] if return_counts else []))
