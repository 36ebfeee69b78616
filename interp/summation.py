"""Float sums whose error grows with the logarithm of their length, and not with the length.

NumPy sums pairwise only along the axis that is innermost in memory. Along any other it adds one term after another.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from relay.interp.kernel import is_float, unpack_int4, widen_float
from relay.ir.attrs import Ints
from relay.ir.tensor import Array

_RUN = 16
"""How many terms are added one after another, as at the leaves of NumPy's own pairwise sum."""
_SHORT_ROW = 512
"""`einsum` adds sixteen terms at a time, so it is as accurate on such a row as `add.reduce`, and twice as fast."""


def sum_axes(data: Array, axes: Sequence[int], *, keepdims: bool = False) -> Array:
    """The sum over `axes`, in float32 or wider, whatever the layout of `data`."""
    data, axes = widen_float(data), tuple(axis % data.ndim for axis in axes)
    is_by_rows = axes == (data.ndim - 1,) and data.flags.c_contiguous and data.flags.aligned
    if is_by_rows and is_float(data) and data.shape[-1] <= _SHORT_ROW:
        sums = np.einsum("...i->...", data)
        return sums[..., None] if keepdims else sums
    if is_by_rows or not is_float(data) or prod(data.shape[axis] for axis in axes) <= _RUN:
        return np.add.reduce(data, axes, keepdims=keepdims)  # type: ignore[call-overload]
    by_stride = sorted(range(data.ndim), key=lambda axis: (abs(data.strides[axis]), axis in axes))
    row = _innermost_row(data, [axis for axis in by_stride if data.shape[axis] > 1], axes)
    if prod(data.shape[axis] for axis in row) > _RUN and data.flags.aligned:
        data = np.add.reduce(data, row, keepdims=True)
    for axis in reversed(by_stride):
        while axis in axes and data.shape[axis] > 1:
            data = _add_slabs(data.swapaxes(0, axis)).swapaxes(0, axis)
    return data if keepdims else data.squeeze(axes)


def _innermost_row(data: Array, by_stride: list[int], axes: Ints) -> Ints:
    """Those of `axes` that NumPy takes as one innermost loop, since they go through memory in even steps."""
    step = data.strides[by_stride[0]]
    if any(abs(data.strides[axis]) == step for axis in by_stride[1:]):
        return ()  # Windows overlap, and NumPy may take either axis first.
    for count, axis in enumerate(by_stride):
        if axis not in axes or not 0 < data.strides[axis] == step:
            return tuple(by_stride[:count])
        step *= data.shape[axis]
    return tuple(by_stride)


def _add_slabs(terms: Array) -> Array:
    """Shortens the first axis by cutting it into slabs and adding those, which keeps NumPy's inner loops long."""
    slabs = min(len(terms), _RUN)
    length, spare = divmod(len(terms), slabs)
    sums = np.add.reduce(terms[spare:].reshape(slabs, length, *terms.shape[1:]))
    if spare:
        sums[0] += np.add.reduce(terms[:spare])
    return sums


def combine_pairwise(combine: np.ufunc, term: Callable[[int], Array], numbers: range) -> Array:
    """Combines a term for each of `numbers` as a balanced tree. Each term is a new array, which may be overwritten."""
    if len(numbers) == 1:
        return term(numbers[0])
    middle = len(numbers) // 2
    first = combine_pairwise(combine, term, numbers[:middle])
    return combine(first, combine_pairwise(combine, term, numbers[middle:]), out=first)


def make_accumulator(data: Array) -> Array:
    """A row-major copy of `data` in which to add terms that must come one after another. Floats become float64."""
    return data.astype(np.float64, order="C") if is_float(data) else unpack_int4(data).copy()
