"""Kernels that read and write by index."""

from math import prod

import numpy as np

from relay.interp.kernel import kernel, require_few_axes, widen_float
from relay.interp.kernels.elementwise import divide
from relay.interp.summation import make_accumulator
from relay.ir.attrs import Ints
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.ops.indexing import take_axes
from relay.ir.tensor import Array

_COMBINERS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def _positions(indices: Array, size: int, mode: str = "fast") -> Array:
    """`indices` as positions from the start of an axis of `size`, by one of `take`'s modes."""
    indices = indices if indices.dtype == np.uint64 else indices.astype(np.int64, copy=False)
    if indices.size:
        least, greatest = int(indices.min()), int(indices.max())
        if (mode == "fast" or not size) and not -size <= least <= greatest < size:
            raise RelayError(f"index {least if least < -size else greatest} is out of range for an axis of size {size}")
        if least < 0 or greatest >= size:
            indices = np.clip(indices, 0, size - 1) if mode == "clip" else indices % size
    return indices.astype(np.intp, copy=False)


@kernel("take")
def take(data: Array, indices: Array, *, batch_dims: int, axis: int | None, mode: str) -> Array:
    if axis is None:
        data, axis = data.reshape(-1), 0
    axis, batch = take_axes(data.ndim, indices.ndim, axis, batch_dims)
    positions = _positions(indices, data.shape[axis], mode)
    if not batch:
        return data[(slice(None),) * axis + (positions,)]
    # The axes before `axis` are indexed by grids, which broadcast with the positions.
    require_few_axes(63, data)
    taken = indices.shape[batch:]
    grids = np.indices(data.shape[:axis] + (1,) * len(taken), sparse=True)[:axis]
    return data[*grids, positions.reshape(indices.shape[:batch] + (1,) * (axis - batch) + taken)]


def _element_coordinates(data: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[axis] = _positions(indices, data.shape[axis])
    return tuple(coordinates)


def _slice_coordinates(data: Array, indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    grids = np.indices(indices.shape[1:], sparse=True)[:batch_dims]
    return (*grids, *map(_positions, indices, data.shape[batch_dims:]))


@kernel("gather")
def gather(data: Array, indices: Array, *, axis: int) -> Array:
    require_few_axes(63, data)
    return data[_element_coordinates(data, indices, axis)]


@kernel("gather_nd")
def gather_nd(data: Array, indices: Array, *, batch_dims: int, index_rank: int | None) -> Array:
    require_few_axes(62, data, indices)
    # The extra axis gives the result the shape of the indices, however few coordinates they have.
    return data[np.newaxis][np.zeros(indices.shape[1:], np.intp), *_slice_coordinates(data, indices, batch_dims)]


def _scatter(data: Array, coordinates: tuple[Array, ...], shape: Ints, updates: Array, how: str) -> Array:
    """Combines `updates` into the slices at `coordinates`, which broadcast to `shape`."""
    rows, width = np.zeros(shape, np.intp), prod(data.shape[len(coordinates) :])
    for coordinate, size in zip(coordinates, data.shape):
        rows = rows * size + coordinate
    # On flat arrays NumPy is fastest, and surely applies repeated indices in order.
    positions = (rows.reshape(-1, 1) * width + np.arange(width)).ravel()
    result = make_accumulator(data).ravel() if how == "add" else widen_float(data).flatten()
    updates = updates.astype(result.dtype, copy=False).ravel()
    if how == "update":
        result[positions] = updates
    elif how == "mean":
        two = result.dtype.type(2)
        for position, update in zip(positions, updates):
            result[position] = divide(result[position] + update, two)
    else:
        _COMBINERS[how].at(result, positions, updates)
    return result.reshape(data.shape)


@kernel("scatter_elements")
def scatter_elements(data: Array, indices: Array, updates: Array, *, axis: int, reduction: str) -> Array:
    used = updates[tuple(map(slice, indices.shape))]
    return _scatter(data, _element_coordinates(data, indices, axis), indices.shape, used, reduction)


@kernel("scatter_nd")
def scatter_nd(data: Array, indices: Array, updates: Array, *, mode: str) -> Array:
    return _scatter(data, _slice_coordinates(data, indices), indices.shape[1:], updates, mode)


@kernel("argwhere")
def argwhere(condition: Array) -> Array:
    count = int(np.count_nonzero(widen_float(condition)))
    limits.check("tensor_bytes", 4 * count * condition.ndim, f"a list of {count:,} coordinates")
    return np.argwhere(widen_float(condition))


@kernel("unravel_index")
def unravel_index(indices: Array, shape: Array) -> Array:
    require((shape.astype(np.int64) > 0).all(), f"the sizes in shape must be positive int64s, but are {shape.tolist()}")
    result, rest = np.empty(shape.shape + indices.shape, np.int64), indices.astype(np.int64)
    for axis, size in reversed(list(enumerate(shape.tolist()))):
        rest, result[axis] = np.divmod(rest, size)
    return result


@kernel("invert_permutation")
def invert_permutation(data: Array) -> Array:
    inverse = np.full(data.size, -1)
    inverse[_positions(data, data.size)] = np.arange(data.size)
    require((inverse >= 0).all(), f"data is not a permutation: it lacks {inverse.argmin() if data.size else 0}")
    return inverse
