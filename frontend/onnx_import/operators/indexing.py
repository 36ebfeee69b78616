"""Operators that read, write and find elements by position."""

from collections.abc import Callable

from relay.frontend.onnx_import.sizes import Size, total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    axis_of,
    broadcast_to,
    cut,
    flatten_tensor,
    full,
    iota,
    move_axis,
    replace_axis,
    reshape,
    slice_axes,
    take,
    transpose,
    where,
)
from relay.frontend.onnx_import.values import FIX_SHAPES, OptionalExpr, ShapedExpr, expect, expect_rank, op
from relay.ir import dtypes
from relay.ir.errors import RelayError, require

_MOST_COLUMNS = 1024


@converts("Gather")
def gather(data: ShapedExpr, indices: ShapedExpr, *, axis: int) -> ShapedExpr:
    axis = axis_of(data, axis)
    if indices.array is not None and isinstance(size := data.shape[axis], int):
        indices = where(indices < 0, indices + size, indices) if (indices.array < 0).any() else indices
    return take(data, indices, axis)


@converts("GatherElements")
def gather_elements(data: ShapedExpr, indices: ShapedExpr, *, axis: int) -> ShapedExpr:
    axis = axis_of(data, axis)
    expect(data.rank == indices.rank, f"{data.type} and its indices, {indices.type}, differ in rank")
    others = {other: (0, size, 1) for other, size in enumerate(indices.shape) if other != axis}
    return op("gather", slice_axes(data, others), indices, axis=axis)


def _coordinates(indices: ShapedExpr) -> ShapedExpr:
    is_known = indices.rank and isinstance(indices.shape[-1], int)
    require(is_known, f"Relay must know the last size of {indices.type}; {FIX_SHAPES}")
    return move_axis(indices, -1, 0)


@converts("GatherND")
def gather_nd(data: ShapedExpr, indices: ShapedExpr, *, batch_dims: int = 0) -> ShapedExpr:
    return op("gather_nd", data, _coordinates(indices), batch_dims=batch_dims, index_rank=indices.shape[-1])


def _scatter_updates(
    scatter: Callable[[ShapedExpr, ShapedExpr, str], ShapedExpr], data: ShapedExpr, updates: ShapedExpr, reduction: str
) -> ShapedExpr:
    if reduction != "mean":
        return scatter(data, updates, "update" if reduction == "none" else reduction)
    is_float = dtypes.is_float(data.dtype)
    wide = "float64" if is_float else "uint64" if data.dtype == "uint64" else "int64"
    sums = scatter(data.cast(wide), updates.cast(wide), "add")
    counts = scatter(full(data.shape, 1, wide), full(updates.shape, 1, wide), "add")
    return (sums / counts if is_float else sums // counts).cast(data.dtype)


@converts("Scatter", "ScatterElements")
def scatter_elements(
    data: ShapedExpr, indices: ShapedExpr, updates: ShapedExpr, *, axis: int, reduction: str = "none"
) -> ShapedExpr:
    def scatter(data: ShapedExpr, updates: ShapedExpr, how: str) -> ShapedExpr:
        return op("scatter_elements", data, indices, updates, axis=axis, reduction=how)

    return _scatter_updates(scatter, data, updates, reduction)


@converts("ScatterND")
def scatter_nd(data: ShapedExpr, indices: ShapedExpr, updates: ShapedExpr, *, reduction: str = "none") -> ShapedExpr:
    def scatter(data: ShapedExpr, updates: ShapedExpr, how: str) -> ShapedExpr:
        return op("scatter_nd", data, _coordinates(indices), updates, mode=how)

    return _scatter_updates(scatter, data, updates, reduction)


@converts("TensorScatter")
def tensor_scatter(
    past_cache: ShapedExpr, update: ShapedExpr, write_indices: OptionalExpr = None, *, axis: int, mode: str
) -> ShapedExpr:
    expect(mode in ("linear", "circular"), f"mode must be linear or circular, not {mode!r}")
    expect_rank([past_cache.rank], update=update)
    axis = axis_of(past_cache, axis)
    positions = align_to_axis(iota(update.shape[axis]), axis, update.rank)
    if write_indices:
        positions += align_to_axis(write_indices, 0, update.rank)
    if mode == "circular":
        positions %= past_cache.shape[axis]
    return op("scatter_elements", past_cache, broadcast_to(positions, update.shape), update, axis=axis)


@converts("NonZero")
def non_zero(x: ShapedExpr) -> ShapedExpr:
    return transpose(op("argwhere", x if x.rank else flatten_tensor(x)), [1, 0]).cast("int64")


@converts("Compress")
def compress(input: ShapedExpr, condition: ShapedExpr, *, axis: int | None = None) -> ShapedExpr:
    return take(flatten_tensor(input) if axis is None else input, flatten_tensor(op("argwhere", condition)), axis or 0)


@converts("TopK")
def top_k(x: ShapedExpr, k: Size, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[ShapedExpr, ...]:
    is_counted = isinstance(k, int) and k > 0  # To Relay, a `k` of 0 means all.
    results = op("topk", x, k=k if is_counted else 0, axis=axis_of(x, axis), is_ascend=not largest, dtype="int64")
    return results if is_counted else tuple(cut(each, axis, 0, k) for each in results)


def _ranks(column: ShapedExpr) -> ShapedExpr:
    return op("unique", column)[2].cast("int64")


@converts("Unique")
def unique(x: ShapedExpr, *, sorted: int, axis: int | None = None) -> tuple[ShapedExpr, ...]:
    if axis is None:
        x, axis = flatten_tensor(x), 0
    axis = axis_of(x, axis)
    keys, width = x, total(replace_axis(x.shape, axis))
    if x.rank > 1:
        if not (isinstance(width, int) and width <= _MOST_COLUMNS):
            raise RelayError(f"its slices must have a known size of at most {_MOST_COLUMNS}; {FIX_SHAPES}")
        rows = reshape(move_axis(x, axis, 0), [x.shape[axis], width])
        keys = full(x.shape[axis : axis + 1], 0, "int64")
        for column in range(width):
            keys = _ranks(keys * x.shape[axis] + _ranks(take(rows, column, 1)))
    _, firsts, inverse, found, counts = op("unique", keys, sorted=bool(sorted), return_counts=True)
    firsts, counts = (cut(each, 0, 0, found.sizes()[0]).cast("int64") for each in (firsts, counts))
    return take(x, firsts, axis), firsts, inverse.cast("int64"), counts
