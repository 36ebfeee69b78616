"""Masks, as `where` over positions, and index operators that come down to a gather."""

import numpy as np

from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites.reductions import widen_for_count
from relay.ir.composites.shapes import align_vector, cast_to, fields_of, known_size, reshape_to, stretch_to
from relay.ir.nodes import Expr


def _positions(size: int, axis: int, rank: int, like: Expr) -> Expr:
    """0, 1 and so on along `axis`, in the dtype of `like`."""
    bounds = (const_like(bound, like) for bound in (0, size, 1))
    return align_vector(call("arange", *bounds, dtype=tensor_type(like).dtype), axis % rank, rank)


def _coordinate(data: Expr, axis: int, like: Expr) -> Expr:
    """Each element's index along `axis`."""
    return _positions(known_size(data, axis), axis, tensor_type(data).rank, like)


@composite("one_hot")
def one_hot(indices: Expr, on_value: Expr, off_value: Expr, *, depth: int, axis: int, dtype: str) -> Expr:
    wanted = call("expand_dims", widen_for_count(indices), axis=axis)
    is_on = call("equal", wanted, _positions(depth, axis, tensor_type(wanted).rank, wanted))
    dtype = dtype or tensor_type(on_value).dtype
    return call("where", is_on, cast_to(on_value, dtype), cast_to(off_value, dtype))


@composite("sequence_mask")
def sequence_mask(data: Expr, valid_length: Expr, *, mask_value: float, axis: int) -> Expr:
    ty = tensor_type(data)
    lengths = align_vector(widen_for_count(valid_length), 1 - axis, ty.rank)
    mask = const(mask_value, ty.dtype) if dtypes.is_float(ty.dtype) else cast_to(const(mask_value, "float64"), ty.dtype)
    return call("where", call("less", _coordinate(data, axis, lengths), lengths), data, mask)


@composite("trilu")
def trilu(data: Expr, k: Expr, *, upper: bool) -> Expr:
    k = cast_to(k, "int64")
    diagonal = _coordinate(data, -1, k) - _coordinate(data, -2, k)
    return call("where", call("greater_equal" if upper else "less_equal", diagonal, k), data, const_like(0, data))


@composite("reverse_sequence")
def reverse_sequence(data: Expr, seq_lengths: Expr, *, seq_axis: int, batch_axis: int) -> Expr:
    ty = tensor_type(data)
    lengths = align_vector(cast_to(seq_lengths, "int64"), batch_axis % ty.rank, ty.rank)
    lengths = call("minimum", lengths, const_like(known_size(data, seq_axis), lengths))
    position = _coordinate(data, seq_axis, lengths)
    source = call("where", call("less", position, lengths), lengths - 1 - position, position)
    return call("gather", data, stretch_to(source, ty.shape), axis=seq_axis)


@composite("adv_index")
def adv_index(inputs: Expr) -> Expr:
    data, *indices = fields_of(inputs)
    shape = dims.broadcast(*(tensor_type(index).shape for index in indices))
    coordinates = tuple_of(stretch_to(cast_to(index, "int64"), shape) for index in indices)
    return call("gather_nd", data, call("stack", coordinates))


@composite("matrix_set_diag")
def matrix_set_diag(
    data: Expr, diagonal: Expr, *, k1: int, k2: int, super_diag_right_align: bool, sub_diag_right_align: bool
) -> Expr:
    rows, columns, width = known_size(data, -2), known_size(data, -1), known_size(diagonal, -1)
    row, column = np.indices((rows, columns), sparse=True)
    k = column - row
    padding = width - np.minimum(rows + np.minimum(k, 0), columns - np.maximum(k, 0))
    is_right_aligned = np.where(k >= 0, super_diag_right_align, sub_diag_right_align) & (k1 < k2)
    source = (k2 - k) * width + is_right_aligned * padding + np.minimum(row, column)
    packed = reshape_to(diagonal, (*tensor_type(diagonal).shape[: tensor_type(data).rank - 2], (k2 - k1 + 1) * width))
    replacement = call("take", packed, const(source, "int64"), axis=-1, mode="clip")
    return call("where", const((k1 <= k) & (k <= k2), "bool"), replacement, data)
