"""Reduction and scan kernels."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from relay.interp.kernel import is_float, kernel, widen_float
from relay.interp.kernels.elementwise import cast
from relay.interp.summation import make_accumulator, sum_axes
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.ops.reductions import reduced_axes, reduced_shape
from relay.ir.tensor import Array


def _extremes(data: Array) -> tuple[float, float]:
    if is_float(data):
        return -np.inf, np.inf
    return (False, True) if data.dtype.kind == "b" else dtypes.integer_range(data.dtype.name)


def _reduction(ufunc: np.ufunc) -> Callable[..., Array]:
    def reduce(data: Array, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Array:
        data = widen_float(data)
        axes = reduced_axes(data.ndim, axis, exclude)
        if ufunc.identity is None and not data.size:
            return ufunc.reduce(data, axes, keepdims=keepdims, initial=_extremes(data)[ufunc is np.minimum])
        return ufunc.reduce(data, axes, keepdims=keepdims)

    return reduce


kernel("all")(_reduction(np.logical_and))
kernel("any")(_reduction(np.logical_or))
kernel("max")(_reduction(np.maximum))
kernel("min")(_reduction(np.minimum))
kernel("prod")(_reduction(np.multiply))


@kernel("sum")
def total(data: Array, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Array:
    return sum_axes(data, reduced_axes(data.ndim, axis, exclude), keepdims=keepdims)


def _position(find: Callable[..., Array]) -> Callable[..., Array]:
    def search(
        data: Array, *, axis: Ints | None, keepdims: bool, select_last_index: bool, exclude: bool, dtype: str
    ) -> Array:
        axes = reduced_axes(data.ndim, axis, exclude)
        count = prod(data.shape[index] for index in axes)
        require(count, "the axes to search are empty")
        rows = np.moveaxis(widen_float(data), axes, range(-len(axes), 0)).reshape(-1, count)
        found = count - 1 - find(rows[:, ::-1], axis=1) if select_last_index else find(rows, axis=1)
        shape: Any = reduced_shape(data.shape, axes, keepdims)
        return found.reshape(shape)

    return search


kernel("argmax")(_position(np.argmax))
kernel("argmin")(_position(np.argmin))


def _scan(ufunc: np.ufunc) -> Callable[..., Array]:
    def scan(data: Array, *, axis: int | None, dtype: str, exclusive: bool | None) -> Array:
        data = make_accumulator(cast(data, dtype=dtype) if dtype else data)
        if axis is None:
            data, axis = data.ravel(), 0
        if exclusive:
            data = np.roll(data, 1, axis)
            np.moveaxis(data, axis, 0)[:1] = ufunc.identity
        return ufunc.accumulate(data, axis, data.dtype, out=data)

    return scan


kernel("cumprod")(_scan(np.multiply))
kernel("cumsum")(_scan(np.add))
