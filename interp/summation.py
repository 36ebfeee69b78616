"""Float sums whose error grows with the logarithm of their length, and not with the length.

NumPy sums pairwise only along the axis that is innermost in memory. Along any other it adds one term after another.
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from relay.interp.kernel import is_float, unpack_int4, widen_float
from relay.ir.tensor import Array

_RUN = 16
"""How many terms are added one after another, as at the leaves of NumPy's own pairwise sum."""


def sum_axes(data: Array, axes: Sequence[int], *, keepdims: bool = False) -> Array:
    """The sum over `axes`, in float32 or wider, whatever the layout of `data`."""
    data, axes = widen_float(data), tuple(axis % data.ndim for axis in axes)
    count = prod(data.shape[axis] for axis in axes)
    if count <= _RUN or not is_float(data):
        return np.add.reduce(data, axes, keepdims=keepdims)  # type: ignore[call-overload]
    rows = np.require(np.moveaxis(data, axes, range(-len(axes), 0)), requirements=("C", "A"))
    sums = np.add.reduce(rows.reshape(*rows.shape[: -len(axes)], count), -1)
    return np.expand_dims(sums, axes) if keepdims else sums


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
