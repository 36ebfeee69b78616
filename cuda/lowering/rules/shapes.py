"""Operators that only move elements. Each is a map of indices, which its readers fuse."""

from typing import Any

import numpy as np

from relay.cuda.lowering.indices import Point, moved
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.rules.indexing import taken
from relay.cuda.lowering.scalars import Value, select
from relay.cuda.lowering.tensors import Map, Reader, Tensor, Use
from relay.cuda.lowering.views import broadcast, constant, converted, padded, relaid, reshaped, transposed, view
from relay.ir.attrs import Ints
from relay.ir.composites.padding import source_indices
from relay.ir.ops.padding import Widths
from relay.ir.ops.slices import slice_ranges
from relay.ir.types import TensorType

_MAX_JOINED = 16
"""More inputs than this are joined in groups, since each element tests all of a group."""


@rule("reshape")
def reshape(result: TensorType, data: Tensor, **_: object) -> Tensor:
    return reshaped(data, result.concrete_shape)


@rule("transpose")
def transpose(result: TensorType, data: Tensor, *, axes: Ints | None) -> Tensor:
    return transposed(data, range(data.rank)[::-1] if axes is None else [axis % data.rank for axis in axes])


@rule("broadcast_to")
def broadcast_to(result: TensorType, data: Tensor, **_: object) -> Tensor:
    return broadcast(data, result.concrete_shape)


@rule("full")
def full(result: TensorType, fill_value: Tensor, **_: object) -> Tensor:
    return broadcast(converted(fill_value, result.dtype), result.concrete_shape)


@rule("layout_transform")
def layout_transform(result: TensorType, data: Tensor, *, src_layout: str, dst_layout: str) -> Tensor:
    return relaid(data, src_layout, dst_layout)


@rule("strided_slice")
def strided_slice(result: TensorType, data: Tensor, **attrs: Any) -> Tensor:
    ranges = slice_ranges(data.shape, **attrs)
    if ranges == tuple(map(range, data.shape)):
        return data

    def source(point: Point) -> Point:
        return tuple(index * part.step + part.start for index, part in zip(point, ranges))

    return view(data, result.concrete_shape, source, order=data.order)


@rule("concatenate")
def concatenate(result: TensorType, data: tuple[Tensor, ...], *, axis: int) -> Tensor:
    axis %= result.rank
    parts = [part for part in data if part.shape[axis]] or [data[0]]
    while len(parts) > _MAX_JOINED:
        parts = [_joined(parts[start : start + _MAX_JOINED], axis) for start in range(0, len(parts), _MAX_JOINED)]
        for part in parts:
            part.stored = True
    return _joined(parts, axis)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    first, length = parts[0], sum(part.shape[axis] for part in parts)
    if len(parts) == 1:
        return first

    def element(read: Reader, point: Point) -> Value:
        index, value = point[axis], None
        for part in parts:
            found = index.within(part.shape[axis])
            mine = read.when(found)(part, moved(point, [axis], [index]))
            value = mine if value is None else select(found, mine, value)
            index -= part.shape[axis]
        assert value is not None
        return value

    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return Map(shape=shape, dtype=first.dtype, uses=[Use(part) for part in parts], element=element, order=first.order)


@rule("nn.pad")
def pad(result: TensorType, data: Tensor, pad_value: Tensor, *, pad_width: Widths, pad_mode: str) -> Tensor:
    if pad_mode == "constant":
        filler = converted(reshaped(pad_value, ()), data.dtype)
        return padded(data, result.concrete_shape, [before for before, _ in pad_width], filler)
    for axis, widths in enumerate(pad_width):
        if any(widths):
            data = taken(
                data, constant(np.asarray(source_indices(data.shape[axis], widths, pad_mode))), axis, 0, "clip"
            )
    return data
