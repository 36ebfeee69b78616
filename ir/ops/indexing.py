"""Operators that read, write or mask elements by their position.

Except where `take` says otherwise, a negative index counts from the end and one out of range is an error.
"""

from typing import Literal

from relay.ir import dims
from relay.ir.attrs import DType
from relay.ir.declaration import Fusion, Precision, Tensors
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_integer, require_rank, require_shape
from relay.ir.ops.creation import INDEX_DTYPE
from relay.ir.ops.shapes import fits_within, insert_dims, known_length, replace_dim
from relay.ir.types import TensorType, Type


def take_axes(data_rank: int, indices_rank: int, axis: int, batch_dims: int) -> tuple[int, int]:
    """`take`'s `axis` and `batch_dims`, counted from the front."""
    axis = dims.normalize_axis(axis, data_rank)
    batch = batch_dims + indices_rank if batch_dims < 0 else batch_dims
    require(0 <= batch <= min(axis, indices_rank), f"batch_dims {batch_dims} is past axis or the rank of indices")
    return axis, batch


@operator("take", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def take(
    data: TensorType,
    indices: TensorType,
    *,
    batch_dims: int = 0,
    axis: int | None = None,
    mode: Literal["clip", "wrap", "fast"] = "clip",
) -> Type:
    """The slices of `data` at `indices` along `axis`, or the elements of the flattened input if that is None.

    The first `batch_dims` axes are common to both inputs. An index is clipped to the axis, or taken modulo its size. In
    the mode "fast" a negative one counts from the end, and one out of range is an error.
    """
    require_integer(indices, "indices")
    if axis is None:
        require(batch_dims == 0, "batch_dims needs an axis")
        return data.with_shape(indices.shape)
    axis, batch = take_axes(data.rank, indices.rank, axis, batch_dims)
    require_shape(indices, data.shape[:batch] + indices.shape[batch:], "indices")
    return data.with_shape(replace_dim(data.shape, axis, *indices.shape[batch:]))


@operator("gather", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def gather(data: TensorType, indices: TensorType, *, axis: int) -> Type:
    """For each element of `indices`, the element of `data` at the same place but for that index along `axis`.

    The shapes differ only along `axis`. A negative index counts from the end, and one out of range is an error.
    """
    require_integer(indices, "indices")
    require_rank(indices, data.rank, "indices")
    axis = dims.normalize_axis(axis, data.rank)
    require_shape(indices, replace_dim(data.shape, axis, indices.shape[axis]), "indices")
    return data.with_shape(indices.shape)


@operator("gather_nd", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def gather_nd(
    data: TensorType, indices: TensorType, *, batch_dims: int = 0, index_rank: int | None = None
) -> TensorType:
    """The slices of `data` at the coordinates that run along the first axis of `indices`, of size `index_rank`.

    The first `batch_dims` axes of `data` pair with the next axes of `indices`. Indices are read as by `gather`,
    once floats are rounded towards zero.
    """
    count = known_length(indices, "indices")
    require(index_rank in (None, count), f"index_rank is {index_rank}, but indices is {indices}")
    require(0 <= batch_dims < indices.rank, f"batch_dims {batch_dims} is out of range for indices of {indices}")
    require(batch_dims + count <= data.rank, f"{data} has too few axes for {count} coordinates")
    require_shape(indices, (count, *data.shape[:batch_dims], *indices.shape[1 + batch_dims :]), "indices")
    return data.with_shape(indices.shape[1:] + data.shape[batch_dims + count :])


@operator("adv_index", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def adv_index(inputs: Tensors) -> Type:
    """NumPy's `data[i, j, ...]` for the tuple `(data, i, j, ...)`, whose indices broadcast together.

    A bool index is not a mask: False is 0 and True is 1.
    """
    require(len(inputs) > 1, "the tuple must hold a tensor and at least one index")
    data, *indices = inputs
    require(len(indices) <= data.rank, f"{data} has too few axes for {len(indices)} indices")
    for index in indices:
        if index.dtype != "bool":
            require_integer(index, "an index")
    return data.with_shape(dims.broadcast(*(index.shape for index in indices)) + data.shape[len(indices) :])


@operator("scatter_elements", precision=Precision.FOLLOW)
def scatter_elements(
    data: TensorType,
    indices: TensorType,
    updates: TensorType,
    *,
    axis: int = 0,
    reduction: Literal["update", "add", "mul", "mean", "min", "max"] = "update",
) -> Type:
    """`data` with each of `updates` combined, in row-major order, into the element that `gather` would read for it.

    `indices` is no longer than `data` along the other axes, and no longer than `updates`, of which the rest is unused.
    "mean" averages the element with one update at a time.
    """
    common_dtype(data, updates)
    require_integer(indices, "indices")
    require_rank(indices, data.rank, "indices")
    require(fits_within(indices.shape, updates.shape), f"updates, {updates}, must cover indices, {indices}")
    axis = dims.normalize_axis(axis, data.rank)
    fits = fits_within(replace_dim(indices.shape, axis), replace_dim(data.shape, axis))
    require(fits, f"indices, {indices}, may be longer than {data} only along axis {axis}")
    return data


@operator("scatter")
def scatter(data: TensorType, indices: TensorType, updates: TensorType, *, axis: int = 0) -> Type:
    """The old name of `scatter_elements`, as which the parser reads it."""
    return scatter_elements(data, indices, updates, axis=axis)


@operator("scatter_nd", precision=Precision.FOLLOW)
def scatter_nd(
    data: TensorType,
    indices: TensorType,
    updates: TensorType,
    *,
    mode: Literal["update", "add", "mul", "min", "max"] = "update",
) -> Type:
    """`data` with `updates` combined, in row-major order, into the slices that `gather_nd` would read."""
    common_dtype(data, updates)
    require_integer(indices, "indices")
    require_shape(updates, gather_nd(data, indices).shape, "updates")
    return data


@operator("one_hot", Fusion.ANCHOR)
def one_hot(
    indices: TensorType,
    on_value: TensorType,
    off_value: TensorType,
    *,
    depth: int = 1,
    axis: int = -1,
    dtype: DType = "",
) -> TensorType:
    """Adds an axis of size `depth` that has the scalar `on_value` at each index, and `off_value` elsewhere.

    An index out of range, or negative, gives all off. The dtype is `dtype`, or else that of `on_value`.
    """
    require(depth >= 0, f"depth must not be negative, but is {depth}")
    require_rank(on_value, 0, "on_value")
    require_rank(off_value, 0, "off_value")
    return TensorType(insert_dims(indices.shape, axis, depth), dtype or on_value.dtype)


@operator("reverse_sequence", Fusion.INJECTIVE)
def reverse_sequence(data: TensorType, seq_lengths: TensorType, *, seq_axis: int = 1, batch_axis: int = 0) -> Type:
    """Reverses the first `seq_lengths[b]` elements along `seq_axis`, or all if fewer, for each b along `batch_axis`."""
    _, batch_axis = dims.normalize_axes((seq_axis, batch_axis), data.rank)
    require_integer(seq_lengths, "seq_lengths")
    require_shape(seq_lengths, (data.shape[batch_axis],), "seq_lengths")
    return data


@operator("sequence_mask", Fusion.INJECTIVE)
def sequence_mask(data: TensorType, valid_length: TensorType, *, mask_value: float = 0.0, axis: int = 0) -> Type:
    """Puts `mask_value` from `valid_length[b]` on along `axis`, 0 or 1, for each b along the other of those axes."""
    require(axis in (0, 1), f"axis must be 0 or 1, not {axis}")
    _require_matrices(data)
    require_shape(valid_length, (data.shape[1 - axis],), "valid_length")
    return data


def _require_matrices(data: TensorType) -> None:
    require(data.rank >= 2, f"data must have at least two axes, but is {data}")


@operator("trilu", Fusion.ELEMENTWISE)
def trilu(data: TensorType, k: TensorType, *, upper: bool = True) -> Type:
    """Zeroes each matrix of the last two axes below its diagonal `k`, or above it if not `upper`.

    The scalar `k` is 0 for the main diagonal and positive above it.
    """
    _require_matrices(data)
    require_rank(k, 0, "k")
    require_integer(k, "k")
    return data


@operator("matrix_set_diag", Fusion.INJECTIVE)
def matrix_set_diag(
    data: TensorType,
    diagonal: TensorType,
    *,
    k1: int = 0,
    k2: int = 0,
    super_diag_right_align: bool = True,
    sub_diag_right_align: bool = False,
) -> Type:
    """Replaces the diagonals from `k2` down to `k1` of each matrix of the last two axes.

    `diagonal` has the batch axes, an axis of diagonals unless `k1 == k2`, and one that holds the longest of them. A
    shorter diagonal stands at the left of its row, or at the right if the flag for its side says so.
    """
    common_dtype(data, diagonal)
    _require_matrices(data)
    require(k1 <= k2, f"k1, {k1}, must not be greater than k2, {k2}")
    require_shape(diagonal, (*data.shape[:-2], *([k2 - k1 + 1] if k1 < k2 else []), dims.ANY), "diagonal")
    (rows, columns), length = data.shape[-2:], diagonal.shape[-1]
    if isinstance(rows, int) and isinstance(columns, int) and isinstance(length, int):
        require(-max(rows, 1) < k1 and k2 < max(columns, 1), f"{data} lacks some of the diagonals from {k1} to {k2}")
        longest = min(rows + min(k2, 0), columns - max(k1, 0))
        require(length >= longest, f"diagonal is {diagonal}, but the longest diagonal has {longest} elements")
    return data


@operator("argwhere", precision=Precision.FOLLOW)
def argwhere(condition: TensorType) -> Type:
    """A row of int32 coordinates for each element that is not zero, in row-major order."""
    return TensorType((dims.ANY, condition.rank), INDEX_DTYPE)


@operator("unravel_index", Fusion.INJECTIVE)
def unravel_index(indices: TensorType, shape: TensorType) -> Type:
    """The coordinates, along a new first axis, of row-major positions in `shape`. Positions wrap around."""
    require_integer(indices, "indices")
    require_integer(shape, "shape")
    require_rank(shape, 1, "shape")
    return indices.with_shape(shape.shape + indices.shape)


@operator("invert_permutation", Fusion.INJECTIVE)
def invert_permutation(data: TensorType) -> Type:
    """The vector `y` with `y[data[i]] = i`. `data` holds each position once."""
    require_integer(data, "data")
    require_rank(data, 1, "data")
    return data
