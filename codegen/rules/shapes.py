"""Operators that only move elements. Each is a map of indices, which its readers fuse."""

from itertools import accumulate
from typing import Any

import numpy as np

from relay.codegen.indices import Point, replace_axes
from relay.codegen.rules import rule
from relay.codegen.rules.indexing import take_along
from relay.codegen.scalars import Scalar, cast, operate, select
from relay.codegen.schedule import get_schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Reader, Repeat, Use
from relay.codegen.views import broadcast, constant, convert, is_same_shape, pad, relayout, reshape, transpose, view
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.composites.padding import source_indices
from relay.ir.ops.padding import Widths
from relay.ir.ops.slices import axis_slices, resolve_slice
from relay.ir.types import TensorType

_MAX_JOINED = 16
"""More inputs than this are joined in groups, since each element tests all of a group."""


@rule("reshape")
def lower_reshape(result: TensorType, data: LazyTensor, **_: object) -> LazyTensor:
    return reshape(data, result.concrete_shape)


@rule("transpose")
def lower_transpose(result: TensorType, data: LazyTensor, *, axes: Ints | None) -> LazyTensor:
    return transpose(data, range(data.rank)[::-1] if axes is None else [axis % data.rank for axis in axes])


@rule("broadcast_to")
def broadcast_to(result: TensorType, data: LazyTensor, **_: object) -> LazyTensor:
    return broadcast(data, result.concrete_shape)


@rule("full")
def full(result: TensorType, fill_value: LazyTensor, **_: object) -> LazyTensor:
    return broadcast(convert(fill_value, result.dtype), result.concrete_shape)


@rule("arange")
def arange(result: TensorType, start: LazyTensor, stop: LazyTensor, step: LazyTensor, *, dtype: str) -> LazyTensor:
    wide = "float64" if dtypes.is_float(dtype) else "int64"

    def element(read: Reader, point: Point) -> Scalar:
        first, stride = (cast(read(bound, ()), wide) for bound in (start, step))
        return cast(operate("add", first, operate("multiply", point[0].as_element(wide), stride)), dtype)

    uses = [Use(bound, Repeat.SOMETIMES) for bound in (start, step)]
    return Map(shape=result.concrete_shape, dtype=dtype, uses=uses, element=element, cost=Cost.LIGHT)


@rule("layout_transform")
def layout_transform(result: TensorType, data: LazyTensor, *, src_layout: str, dst_layout: str) -> LazyTensor:
    return relayout(data, src_layout, dst_layout)


@rule("strided_slice")
def strided_slice(result: TensorType, data: LazyTensor, **attrs: Any) -> LazyTensor:
    ranges = list(map(resolve_slice, data.shape, axis_slices(data.rank, **attrs)))
    if is_same_shape(result.concrete_shape, data.shape) and all(part.step == 1 for part in ranges):
        return data

    def source(point: Point) -> Point:
        return tuple(index * part.step + part.start for index, part in zip(point, ranges))

    return view(data, result.concrete_shape, source, order=data.order)


@rule("concatenate")
def concatenate(result: TensorType, data: tuple[LazyTensor, ...], *, axis: int) -> LazyTensor:
    axis %= result.rank
    parts = [part for part in data if part.shape[axis]] or [data[0]]
    while len(parts) > _MAX_JOINED:
        parts = [_join_parts(parts[start : start + _MAX_JOINED], axis) for start in range(0, len(parts), _MAX_JOINED)]
        for part in parts:
            part.stored = True
    return _join_parts(parts, axis)


def _join_parts(parts: list[LazyTensor], axis: int) -> LazyTensor:
    first, length = parts[0], sum(part.shape[axis] for part in parts)
    if len(parts) == 1:
        return first

    def element(read: Reader, point: Point) -> Scalar:
        index, value = point[axis], None
        for part in parts:
            found = index.within(part.shape[axis])
            mine = read.when(found)(part, replace_axes(point, [axis], [index]))
            value = mine if value is None else select(found, mine, value)
            index -= part.shape[axis]
        assert value is not None
        return value

    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    joined = Map(shape=shape, dtype=first.dtype, uses=[Use(part) for part in parts], element=element, order=first.order)
    starts = accumulate((part.shape[axis] for part in parts[:-1]), initial=0)
    corners = [tuple(start * (each == axis) for each in range(first.rank)) for start in starts]
    return get_schedule().join(joined, corners)


@rule("nn.pad")
def lower_pad(
    result: TensorType, data: LazyTensor, pad_value: LazyTensor, *, pad_width: Widths, pad_mode: str
) -> LazyTensor:
    if pad_mode == "constant":
        filler = convert(reshape(pad_value, ()), data.dtype)
        whole = pad(data, result.concrete_shape, start := tuple(before for before, _ in pad_width), filler)
        is_around = isinstance(whole, Map) and whole is not data and min(map(min, pad_width)) >= 0
        return get_schedule().join(whole, [start]) if is_around else whole  # type: ignore[arg-type]
    for axis, widths in enumerate(pad_width):
        if any(widths):
            sources = constant(np.asarray(source_indices(data.shape[axis], widths, pad_mode)))
            data = take_along(data, sources, axis, 0, "clip")
    return data
