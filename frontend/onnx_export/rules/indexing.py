"""Operators that read, write or mask elements by their position."""

import numpy as np

from relay.frontend.onnx_export.rule import dtype_of, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.sizes import read_sizes, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import (
    broadcast_tensor,
    crop_tensor,
    flatten_tensor,
    gather_elements,
    make_coordinates,
    make_iota,
    repeat_step,
    reshape_tensor,
    where,
)
from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composites.reductions import widen_for_count, widen_for_sum
from relay.ir.composites.shapes import align_vector, cast_to, cut, fields_of, known_size, transpose_to
from relay.ir.dims import ANY, Dim, Shape
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.ops.indexing import take_axes
from relay.ir.ops.shapes import known_length
from relay.ir.types import TensorType


def bring_in_range(indices: Expr, size: Dim, mode: str) -> Expr:
    dtype = "uint64" if dtype_of(indices) == "uint64" else "int64"
    indices, length = cast_to(indices, dtype), cast_to(scalar(size), dtype)
    if mode == "wrap":
        indices = call("floor_mod", indices, length)
    elif mode == "clip" and isinstance(size, int):
        indices = call("clip", indices, a_min=0, a_max=size - 1)
    elif mode == "clip":
        indices = call("maximum", call("minimum", indices, length - 1), const(0, dtype))
    return cast_to(indices, "int64")


@rule("take")
def take(result: TensorType, data: Expr, indices: Expr, *, batch_dims: int, axis: int | None, mode: str) -> Expr:
    if axis is None:
        data, axis = flatten_tensor(data), 0
    axis, batch = take_axes(rank_of(data), rank_of(indices), axis, batch_dims)
    positions = bring_in_range(indices, sizes(data)[axis], mode)
    if not batch:
        return node("Gather", data, positions, ty=result, axis=axis)
    # GatherND indexes the axis that follows the batch, so those in between move behind it and back.
    data = transpose_to(data, [*range(batch), axis, *range(batch, axis), *range(axis + 1, rank_of(data))])
    taken = call("gather_nd", data, call("expand_dims", positions, axis=0), batch_dims=batch)
    first, stop = rank_of(indices), rank_of(indices) + axis - batch
    return transpose_to(taken, [*range(batch), *range(first, stop), *range(batch, first), *range(stop, result.rank)])


@rule("gather")
def gather(result: TensorType, data: Expr, indices: Expr, *, axis: int) -> Expr:
    return node("GatherElements", data, cast_to(indices, "int64"), ty=result, axis=axis)


def _coordinates_last(indices: Expr) -> Expr:
    require(tensor_type(indices).shape[0] != 0, "indices has no coordinates")
    return transpose_to(cast_to(indices, "int64"), [*range(1, rank_of(indices)), 0])


@rule("gather_nd")
def gather_nd(result: TensorType, data: Expr, indices: Expr, *, batch_dims: int, index_rank: int | None) -> Expr:
    return node("GatherND", data, _coordinates_last(indices), ty=result, batch_dims=batch_dims)


@rule("adv_index")
def adv_index(result: TensorType, inputs: Expr) -> Expr:
    data, *indices = fields_of(inputs)
    indices = [cast_to(index, "int64") for index in indices]
    shape = sizes(sum(indices[1:], indices[0]))
    return call("gather_nd", data, call("stack", tuple_of(broadcast_tensor(index, shape) for index in indices)))


@rule("scatter_elements")
def scatter_elements(
    result: TensorType, data: Expr, indices: Expr, updates: Expr, *, axis: int, reduction: str
) -> Expr:
    shape, indices = sizes(indices), cast_to(indices, "int64")
    data, updates = widen_for_sum(data), widen_for_sum(crop_tensor(updates, shape))
    if reduction == "mean":
        return cast_to(_averaged(data, _flat_places(data, indices, axis), flatten_tensor(updates)), result.dtype)
    if reduction != "update":
        scattered = node("ScatterElements", data, indices, updates, axis=axis, reduction=reduction)
        if reduction in ("min", "max") and holds_floats(data):
            nans = where(call("isnan", updates), updates, const_like(0, updates))
            scattered = node("ScatterElements", scattered, indices, nans, axis=axis, reduction="add")
            scattered = where(call("isnan", data), data, scattered)
        return cast_to(scattered, result.dtype)
    if not _is_distinct(indices, sizes(data)[axis], axis):
        # ONNX leaves open which of several updates of one element wins. This makes them all the last.
        order = broadcast_tensor(make_coordinates(indices, axis), shape)
        zeros = broadcast_tensor(scalar(0), sizes(data))
        latest = node("ScatterElements", zeros, indices, order, axis=axis, reduction="max")
        winners = node("GatherElements", latest, indices, ty=indices.checked_type, axis=axis)
        updates = call("gather", updates, winners, axis=axis)
    return cast_to(node("ScatterElements", data, indices, updates, axis=axis), result.dtype)


def _is_distinct(indices: Expr, size: Dim, axis: int) -> bool:
    if not (isinstance(indices, Constant) and isinstance(size, int) and size):
        return tensor_type(indices).shape[axis] == 1
    return bool(np.diff(np.sort(indices.array % size, axis), axis=axis).all())


def _offsets(coordinates: list[Expr], shape: Shape) -> Expr:
    """Row-major positions. Looking each coordinate up counts a negative one from the end, and checks its range."""
    first, *others = (gather_elements(make_iota(size), each) for each, size in zip(coordinates, shape))
    for each, size in zip(others, shape[1:]):
        first = first * scalar(size) + each
    return flatten_tensor(first)


def _flat_places(data: Expr, indices: Expr, axis: int) -> Expr:
    rank = rank_of(data)
    return _offsets([indices if n == axis % rank else make_coordinates(indices, n) for n in range(rank)], sizes(data))


def _averaged(data: Expr, places: Expr, updates: Expr) -> Expr:
    def step(turn: Dim, flat: Expr, places: Expr, updates: Expr) -> list[Expr]:
        place, update = gather_elements(places, vector([turn])), gather_elements(updates, vector([turn]))
        return [node("ScatterElements", flat, place, (gather_elements(flat, place) + update) / 2), places, updates]

    return reshape_tensor(repeat_step(sizes(places)[0], step, flatten_tensor(data), places, updates)[0], sizes(data))


def _scatter_rows(data: Expr, rows: Expr, depth: int, updates: Expr, reduction: str) -> Expr:
    """Combines `updates` into the slices that have the row-major positions `rows` among the first `depth` axes."""
    shape = sizes(data)
    grid = (sizes(rows)[0], dims.product(shape[depth:]))
    table = reshape_tensor(data, (dims.product(shape[:depth]), grid[1]))
    indices = broadcast_tensor(call("expand_dims", rows, axis=1), grid)
    scattered = call("scatter_elements", table, indices, reshape_tensor(updates, grid), reduction=reduction)
    return reshape_tensor(scattered, shape)


@rule("scatter_nd")
def scatter_nd(result: TensorType, data: Expr, indices: Expr, updates: Expr, *, mode: str) -> Expr:
    depth = known_length(tensor_type(indices), "indices")
    last = _coordinates_last(indices)
    if mode == "update" and isinstance(indices, Constant) and (indices.array >= 0).all():
        places = indices.array.reshape(depth, -1)
        if np.unique(places, axis=1).shape == places.shape:
            return node("ScatterND", data, last, updates)
    coordinates = [gather_elements(cast_to(indices, "int64"), scalar(n)) for n in range(depth)]
    return _scatter_rows(data, _offsets(coordinates, sizes(data)), depth, updates, mode)


@rule("sparse_to_dense", "dyn.sparse_to_dense")
def sparse_to_dense(
    result: TensorType, indices: Expr, values: Expr, default_value: Expr, *computed: Expr, output_shape: Ints = ()
) -> Expr:
    shape = read_sizes(*computed) if computed else output_shape
    depth = known_size(indices, 1) if rank_of(indices) == 2 else 1
    count = sizes(indices)[0] if rank_of(indices) else 1
    places = reshape_tensor(cast_to(indices, "int64"), (count, depth))
    is_inside = call("all", call("logical_and", places >= 0, places < vector(shape[:depth])), axis=[1])
    strides = vector(dims.product(shape[axis + 1 : depth]) for axis in range(depth))
    # An entry that is out of range goes to one more row, which is dropped.
    height, width = dims.product(shape[:depth]), dims.product(shape[depth:])
    rows = where(is_inside, call("sum", places * strides, axis=[1]), scalar(height))
    blank = broadcast_tensor(cast_to(default_value, dtype_of(values)), (height + 1, width))
    updates = broadcast_tensor(call("reshape", values, newshape=[-1, 1]), (count, width))
    return reshape_tensor(crop_tensor(_scatter_rows(blank, rows, 1, updates, "update"), (height, width)), shape)


@rule("argwhere")
def argwhere(result: TensorType, condition: Expr) -> Expr:
    mask = cast_to(condition if rank_of(condition) else flatten_tensor(condition), "bool")
    rows = call("transpose", node("NonZero", mask, ty=TensorType((rank_of(mask), ANY), "int64")))
    return cast_to(rows if rank_of(condition) else cut(rows, 1, 0, 0), result.dtype)


@rule("unravel_index")
def unravel_index(result: TensorType, indices: Expr, shape: Expr) -> Expr:
    lengths = cast_to(shape, "int64")
    strides = call("reverse", call("cumprod", call("reverse", lengths), exclusive=True))
    quotients = call("floor_divide", cast_to(indices, "int64"), align_vector(strides, 0, result.rank))
    return cast_to(call("floor_mod", quotients, align_vector(lengths, 0, result.rank)), result.dtype)


@rule("invert_permutation")
def invert_permutation(result: TensorType, data: Expr) -> Expr:
    places = make_iota(sizes(data)[0])
    return cast_to(node("ScatterElements", places, cast_to(data, "int64"), places), result.dtype)


@rule("dyn.one_hot")
def dyn_one_hot(
    result: TensorType, indices: Expr, on_value: Expr, off_value: Expr, size: Expr, *, depth: int, axis: int, dtype: str
) -> Expr:
    wanted = call("expand_dims", widen_for_count(indices), axis=axis)
    places = align_vector(cast_to(make_iota(read_sizes(size)[0]), dtype_of(wanted)), axis % result.rank, result.rank)
    return where(call("equal", wanted, places), cast_to(on_value, result.dtype), cast_to(off_value, result.dtype))


@rule("trilu")
def trilu(result: TensorType, data: Expr, k: Expr, *, upper: bool) -> Expr:
    return node("Trilu", data, cast_to(k, "int64"), upper=int(upper))


@rule("sequence_mask")
def sequence_mask(result: TensorType, data: Expr, valid_length: Expr, *, mask_value: float, axis: int) -> Expr:
    lengths = align_vector(widen_for_count(valid_length), 1 - axis, result.rank)
    is_valid = cast_to(make_coordinates(data, axis), dtype_of(lengths)) < lengths
    return where(is_valid, data, cast_to(const(mask_value, "float64"), result.dtype))


@rule("reverse_sequence")
def reverse_sequence(result: TensorType, data: Expr, seq_lengths: Expr, *, seq_axis: int, batch_axis: int) -> Expr:
    lengths = align_vector(cast_to(seq_lengths, "int64"), batch_axis % result.rank, result.rank)
    lengths, place = call("minimum", lengths, scalar(sizes(data)[seq_axis])), make_coordinates(data, seq_axis)
    source = where(place < lengths, lengths - 1 - place, place)
    return call("gather", data, broadcast_tensor(source, sizes(data)), axis=seq_axis)
