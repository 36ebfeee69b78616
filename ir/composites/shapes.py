"""Rearrangements, in terms of `reshape`, `broadcast_to`, `concatenate` and `strided_slice`."""

from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, const, project, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr, Tuple
from relay.ir.ops import shapes, slices
from relay.ir.ops.creation import INDEX_DTYPE
from relay.ir.types import TensorType

_BEFORE_FIRST = -(2**63) + 1
"""The `end` of a backward slice that includes the first element of an axis of any size."""


def reshape_to(data: Expr, shape: Iterable[Dim]) -> Expr:
    """`data` in `shape`, of which at most one dimension is unknown."""
    shape = tuple(shape)
    sizes = [size if isinstance(size, int) else -1 for size in shape]
    require(sizes.count(-1) <= 1, f"{dims.show(shape)} has more than one dimension that is not known")
    return data if shape == tensor_type(data).shape else call("reshape", data, newshape=sizes, allowzero=0 in sizes)


def stretch_to(data: Expr, shape: Iterable[Dim]) -> Expr:
    """`data` broadcast to `shape`, which is known."""
    target = tensor_type(data).with_shape(shape)
    return data if target is data.checked_type else call("broadcast_to", data, shape=target.concrete_shape)


def transpose_to(data: Expr, axes: Iterable[int]) -> Expr:
    """`data` with its axes in the order `axes`, which are not negative."""
    order = list(axes)
    return data if order == sorted(order) else call("transpose", data, axes=order)


def cast_to(data: Expr, dtype: str) -> Expr:
    """`data` in `dtype`. The empty dtype changes nothing."""
    return data if dtype in ("", tensor_type(data).dtype) else call("cast", data, dtype=dtype)


def align_vector(vector: Expr, axis: int, rank: int) -> Expr:
    """A vector or scalar, shaped to vary along `axis` when it broadcasts with a tensor of `rank`."""
    return reshape_to(vector, shapes.replace_dim((1,) * rank, axis, dims.product(tensor_type(vector).shape)))


def fields_of(tensors: Expr) -> list[Expr]:
    """The fields of any expression whose type is a tuple."""
    if isinstance(tensors, Tuple):
        return list(tensors.fields)
    return [project(tensors, index) for index in range(len(tensors.checked_type.parts))]


def _as_reshape(rule: Callable[..., TensorType]) -> Callable[..., Expr]:
    def define(*inputs: Expr, **attrs: Any) -> Expr:
        return reshape_to(inputs[0], rule(*map(tensor_type, inputs), **attrs).shape)

    return define


composite("contrib_reverse_reshape")(_as_reshape(shapes.reverse_reshape))
composite("expand_dims")(_as_reshape(shapes.expand_dims))
composite("reshape_like")(_as_reshape(shapes.reshape_like))
composite("squeeze")(_as_reshape(shapes.squeeze))


@composite("broadcast_to_like")
def broadcast_to_like(data: Expr, broadcast_type: Expr) -> Expr:
    return stretch_to(data, tensor_type(broadcast_type).concrete_shape)


@composite("tile")
def tile(data: Expr, *, reps: Ints) -> Expr:
    ty = tensor_type(data)
    sizes, counts = shapes.with_rank(ty.shape, len(reps)), shapes.with_rank(reps, ty.rank)
    spaced = reshape_to(data, chain.from_iterable((1, size) for size in sizes))
    return reshape_to(stretch_to(spaced, chain(*zip(counts, sizes))), shapes.tile(ty, reps=reps).shape)


@composite("repeat")
def repeat(data: Expr, *, repeats: int, axis: int | None) -> Expr:
    ty = tensor_type(data)
    after = ty.rank if axis is None else axis % ty.rank + 1
    spaced = reshape_to(data, shapes.insert_dims(ty.shape, after, 1))
    copies = stretch_to(spaced, shapes.insert_dims(ty.shape, after, repeats))
    return reshape_to(copies, shapes.repeat(ty, repeats=repeats, axis=axis).shape)


@composite("stack")
def stack(data: Expr, *, axis: int) -> Expr:
    return call("concatenate", tuple_of(call("expand_dims", field, axis=axis) for field in fields_of(data)), axis=axis)


@composite("meshgrid")
def meshgrid(data: Expr, *, indexing: str) -> Expr:
    vectors = fields_of(data)
    lines = [
        align_vector(vector, axis, len(vectors))
        for vector, axis in zip(vectors, shapes.grid_axes(len(vectors), indexing))
    ]
    grid = dims.broadcast(*(tensor_type(line).shape for line in lines))
    return tuple_of(stretch_to(line, grid) for line in lines)


def cut(data: Expr, axis: int, start: int, stop: int, step: int = 1) -> Expr:
    """`start:stop:step` along one axis."""
    return call("strided_slice", data, begin=[start], end=[stop], strides=[step], axes=[axis])


@composite("slice_like")
def slice_like(data: Expr, shape_like: Expr, *, axes: Ints | None) -> Expr:
    like = tensor_type(shape_like)
    axes = slices.axes_sliced_like(tensor_type(data), like, axes)
    end = like.with_shape(like.shape[axis] for axis in axes).concrete_shape
    return call("strided_slice", data, begin=[0] * len(axes), end=end, strides=[1] * len(axes), axes=axes)


def known_size(data: Expr, axis: int) -> int:
    """The size of an axis, where a definition cannot do without it."""
    ty = tensor_type(data)
    size = ty.shape[axis]
    return size if isinstance(size, int) else ty.concrete_shape[axis]


@composite("split")
def split(data: Expr, *, indices_or_sections: int | Ints, axis: int) -> Expr:
    points = slices.split_points(known_size(data, axis), indices_or_sections)
    assert dims.is_static(points)
    return tuple_of(cut(data, axis, start, stop) for start, stop in pairwise(points))


@composite("reverse")
def reverse(data: Expr, *, axis: int | None) -> Expr:
    for flipped in range(tensor_type(data).rank) if axis is None else [axis]:
        data = cut(data, flipped, -1, _BEFORE_FIRST, -1)
    return data


@composite("sliding_window")
def sliding_window(data: Expr, *, axis: int, window_shape: Ints, strides: Ints) -> Expr:
    first = axis % tensor_type(data).rank
    for index, (width, stride) in enumerate(zip(window_shape, strides)):
        # Each axis becomes two: the position of the window, and the position within it.
        current = first + 2 * index
        starts = np.arange(0, known_size(data, current) - width + 1, stride)
        data = call("take", data, const(starts[:, None] + np.arange(width), "int64"), axis=current)
    rank = tensor_type(data).rank
    return call("transpose", data, axes=[*range(first), *range(first, rank, 2), *range(first + 1, rank, 2)])


@composite("full")
def full(fill_value: Expr, *, shape: Ints, dtype: str) -> Expr:
    return stretch_to(cast_to(fill_value, dtype), shape)


@composite("full_like")
def full_like(data: Expr, fill_value: Expr) -> Expr:
    ty = tensor_type(data)
    return call("full", fill_value, shape=ty.concrete_shape, dtype=ty.dtype)


@composite("zeros")
def zeros(*, shape: Ints, dtype: str) -> Expr:
    return call("full", const(0, dtype), shape=shape)


@composite("ones")
def ones(*, shape: Ints, dtype: str) -> Expr:
    return call("full", const(1, dtype), shape=shape)


@composite("shape_of")
def shape_of(data: Expr, *, dtype: str) -> Expr:
    return const(tensor_type(data).concrete_shape, dtype or INDEX_DTYPE)


@composite("ndarray_size")
def ndarray_size(data: Expr, *, dtype: str) -> Expr:
    return const(dims.product(tensor_type(data).concrete_shape), dtype or INDEX_DTYPE)
