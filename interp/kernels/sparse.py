"""Kernels on sparse tensors."""

import math
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from relay.interp.kernel import kernel, widen_float
from relay.interp.kernels.padding import pad_array
from relay.interp.kernels.shapes import relayout
from relay.interp.summation import make_accumulator
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.tensor import Array


def _entry_rows(indices: Array, indptr: Array, columns: int) -> Array:
    """Checks the structure of a matrix in compressed rows, and gives the row of each entry."""
    lengths: Array = np.diff(indptr.astype(np.int64))
    is_sound = indptr[0] == 0 and indptr[-1] == len(indices) and (lengths >= 0).all()
    require(is_sound, f"indptr must rise from 0 to the number of entries, {len(indices)}")
    require(((indices >= 0) & (indices < columns)).all(), f"a column index is out of range for {columns} columns")
    return np.repeat(np.arange(len(lengths)), lengths)


def _sparse_product(values: Array, indices: Array, indptr: Array, dense: Array) -> Array:
    """A CSR or BSR matrix times `dense`, with one BLAS call for each row of blocks."""
    height, width = (*values.shape[1:], 1, 1)[:2]
    depth, columns = dense.shape
    require(depth % width == 0, f"blocks that are {width} wide do not tile {depth} columns")
    _entry_rows(indices, indptr, depth // width)
    blocks = widen_float(values).reshape(-1, height, width)
    bands = np.ascontiguousarray(widen_float(dense)).reshape(depth // width, width, columns)
    result = np.empty((len(indptr) - 1, height, columns), bands.dtype)
    for row, (start, end) in enumerate(pairwise(indptr.tolist())):
        result[row] = np.tensordot(blocks[start:end], bands[indices[start:end]], axes=((0, 2), (0, 1)))
    return result.reshape(len(result) * height, columns)


@kernel("nn.sparse_dense")
def sparse_dense(dense: Array, values: Array, indices: Array, indptr: Array, *, sparse_lhs: bool) -> Array:
    product = _sparse_product(values, indices, indptr, dense.T)
    return product if sparse_lhs else product.T


@kernel("nn.sparse_conv2d")
def sparse_conv2d(
    data: Array, values: Array, indices: Array, indptr: Array, *, layout: str, kernel_size: Ints
) -> Array:
    images = relayout(data, layout, "CNHW")
    margins = [(size // 2, size // 2) for size in kernel_size]
    limits.check("tensor_bytes", data.nbytes * math.prod(kernel_size), "the size of the image's windows")
    windows = sliding_window_view(pad_array(images, margins), kernel_size, axis=(2, 3))
    patches = relayout(windows, "CNHWYX", "YXCNHW" if layout == "NHWC" else "CYXNHW")
    matrix = patches.reshape(math.prod(patches.shape[:3]), math.prod(images.shape[1:]))
    product = _sparse_product(values, indices, indptr, matrix)
    return relayout(product.reshape(len(product), *images.shape[1:]), "CNHW", layout)


@kernel("nn.sparse_add")
def sparse_add(dense: Array, values: Array, indices: Array, indptr: Array) -> Array:
    result = make_accumulator(dense)
    np.add.at(result, (_entry_rows(indices, indptr, dense.shape[1]), indices), make_accumulator(values))
    return result


@kernel("nn.sparse_transpose")
def sparse_transpose(values: Array, indices: Array, indptr: Array) -> tuple[Array, ...]:
    rows = _entry_rows(indices, indptr, len(indptr) - 1)
    order = np.argsort(indices, kind="stable")
    return values[order], rows[order], np.searchsorted(indices[order], np.arange(len(indptr)))


def _inside(coordinates: Array, shape: Ints) -> Array:
    return np.logical_and.reduce((coordinates >= 0) & (coordinates < np.array(shape, np.int64)), axis=1)


@kernel("sparse_to_dense")
def sparse_to_dense(indices: Array, values: Array, default_value: Array, *, output_shape: Ints) -> Array:
    coordinates = indices if indices.ndim == 2 else indices.reshape(-1, 1)
    addressed = coordinates.shape[1]
    inside = _inside(coordinates, output_shape[:addressed])
    entries = np.broadcast_to(values, len(coordinates))[inside]
    result = np.full(output_shape, default_value.astype(values.dtype))
    result[tuple(coordinates[inside].T)] = np.expand_dims(entries, tuple(range(1, 1 + result.ndim - addressed)))
    return result


def _sizes(shape: Array) -> Ints:
    require((shape >= 0).all(), f"the shape {shape.tolist()} has a negative size")
    return tuple(shape.tolist())


@kernel("sparse_fill_empty_rows")
def sparse_fill_empty_rows(
    indices: Array, values: Array, dense_shape: Array, default_value: Array
) -> tuple[Array, ...]:
    shape = _sizes(dense_shape)
    require(_inside(indices[:, :1], shape[:1]).all(), f"a row index is out of range for {shape[0]} rows")
    limits.check("tensor_bytes", 8 * shape[0] * len(shape), f"the size of the indices of {shape[0]} rows")
    was_empty = np.ones(shape[0], bool)
    was_empty[indices[:, 0]] = False
    added = np.pad(np.argwhere(was_empty), [(0, 0), (0, len(shape) - 1)])
    all_indices = np.concatenate([indices.astype(np.int64), added])
    all_values = np.concatenate([values, np.full(len(added), default_value.reshape(()), values.dtype)])
    order = np.argsort(all_indices[:, 0], kind="stable")
    return all_indices[order], all_values[order], was_empty


def _strides(shape: Ints) -> Array:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], np.int64)


@kernel("sparse_reshape")
def sparse_reshape(indices: Array, prev_shape: Array, new_shape: Array) -> tuple[Array, ...]:
    before, wanted = _sizes(prev_shape), new_shape.tolist()
    total, given = math.prod(before), math.prod(size for size in wanted if size != -1)
    after = tuple(total // given if size == -1 and given else size for size in wanted)
    fits = wanted.count(-1) <= 1 and min(after, default=0) >= 0 and math.prod(after) == total
    require(fits, f"the shape {list(before)} cannot become {wanted}")
    require(total < 2**63, f"the shape {list(before)} has too many elements to number")
    require(max(after, default=0) - 1 <= np.iinfo(indices.dtype).max, f"{list(after)} is too large for {indices.dtype}")
    if after == before:
        return indices, prev_shape
    offsets = indices.astype(np.int64) @ _strides(before)
    require(((offsets >= 0) & (offsets < total)).all(), f"an index is out of range for the shape {list(before)}")
    return offsets[:, None] // _strides(after) % np.array(after, np.int64), np.array(after, new_shape.dtype)
