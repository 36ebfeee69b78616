"""The tensors that rules are most often made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from relay.cuda.lowering.indices import Extents, Point, inside, ravel, unravel
from relay.cuda.lowering.scalars import C_TYPES, Value, cast, literal, select
from relay.cuda.lowering.tensors import Cost, Given, Map, Move, Reader, Repeat, Tensor, Use, inverse, permuted, same
from relay.cuda.plan import Buffer
from relay.ir import dtypes
from relay.ir.ops.layout import plan_relayout
from relay.ir.tensor import Array
from relay.ir.types import TensorType


def filled(number: Any, shape: Extents, dtype: str) -> Tensor:
    value = literal(number, dtype)
    constant = np.asarray(number).astype(dtypes.to_numpy(dtype))
    return Map(shape=shape, dtype=dtype, element=lambda read, point: value, constant=constant)


def given(buffer: Buffer, **facts: Any) -> Given:
    return Given(shape=buffer.type.concrete_shape, dtype=buffer.type.dtype, buffer=buffer, **facts)


def constant(array: Array) -> Tensor:
    """A single number becomes a literal in the source."""
    dtype = dtypes.from_numpy(array.dtype)
    if array.size == 1 and dtype in C_TYPES:
        return filled(array.reshape(()), array.shape, dtype)
    return given(Buffer(TensorType(array.shape, dtype), np.asarray(array, order="C")))


def pointwise(
    compute: Callable[..., Value],
    *inputs: Tensor,
    dtype: str = "",
    shape: Extents | None = None,
    cost: Cost = Cost.LIGHT,
    valid: Callable[..., Value] | None = None,
    operator: str = "",
) -> Map:
    """`compute` of the elements of `inputs`, which broadcast. It is a fault if `valid` of them is false."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in inputs)) if shape is None else shape
    dtype = dtype or inputs[0].dtype

    def element(read: Reader, point: Point) -> Value:
        args = [read(tensor, point[len(point) - tensor.rank :]) for tensor in inputs]
        result = cast(compute(*args), dtype)
        return read.checked(valid(*args), result) if valid else result

    orders = (tensor.order for tensor in inputs if tensor.shape == shape and list(tensor.order) != sorted(tensor.order))
    return Map(
        shape=shape,
        dtype=dtype,
        uses=[_broadcast_use(tensor, shape) for tensor in inputs],
        element=element,
        cost=cost,
        operator=operator,
        order=next(orders, ()),
        can_fault=valid is not None,
    )


def _broadcast_use(tensor: Tensor, shape: Extents) -> Use:
    if tensor.shape == shape:
        return Use(tensor, carry=same)
    if (1,) * (len(shape) - tensor.rank) + tensor.shape == shape:
        return Use(tensor, carry=_reshaping(tensor.shape, shape))
    return Use(tensor, Repeat.SOMETIMES)


def converted(data: Tensor, dtype: str) -> Tensor:
    if dtype == data.dtype:
        return data
    return pointwise(lambda value: value, data, dtype=dtype, cost=Cost.FREE, operator="cast")


def copied(data: Tensor, order: tuple[int, ...]) -> Tensor:
    """`data` in a buffer of its own, with its axes in `order`."""
    copy = pointwise(lambda value: value, data, cost=Cost.FREE, operator="copy")
    copy.stored, copy.order = True, order
    return copy


def broadcast(data: Tensor, shape: Extents) -> Tensor:
    if isinstance(data, Map) and data.constant is not None:
        return filled(data.constant, shape, data.dtype)
    if data.size == math.prod(shape):
        return reshaped(data, shape)
    return pointwise(lambda value: value, data, shape=shape, cost=Cost.FREE)


def view(data: Tensor, shape: Extents, source: Move, *, carry: Move | None = None, **facts: Any) -> Map:
    """The tensor whose element at `point` is that of `data` at `source(point)`. `carry` is the inverse, if any."""
    repeat = Repeat.SOMETIMES if math.prod(shape) > data.size else Repeat.ONCE
    return Map(
        shape=shape,
        dtype=data.dtype,
        uses=[Use(data, repeat, carry=carry)],
        element=lambda read, point: read(data, source(point)),
        **facts,
    )


def _reshaping(old: Extents, new: Extents) -> Move:
    return lambda point: unravel(ravel(point, old), new)


def unshaped(data: Tensor) -> Tensor:
    """What `data` is a reshape of, or itself."""
    return data.inputs[0] if isinstance(data, Map) and data.operator == "reshape" else data


def reshaped(data: Tensor, shape: Sequence[int]) -> Tensor:
    shape = tuple(shape)
    data = data if data.shape == shape else unshaped(data)
    if data.shape == shape:
        return data
    return view(data, shape, _reshaping(shape, data.shape), carry=_reshaping(data.shape, shape), operator="reshape")


def transposed(data: Tensor, axes: Sequence[int]) -> Tensor:
    shape, back = permuted(data.shape, axes), inverse(axes)
    if list(axes) == sorted(axes):
        return data
    return view(
        data,
        shape,
        lambda point: permuted(point, back),
        carry=lambda point: permuted(point, axes),
        order=permuted(back, data.order),
    )


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    return reshaped(vector, (vector.size, *(1,) * (rank - 1 - axis % rank)))


def padded(data: Tensor, shape: Extents, before: Sequence[int], filler: Tensor | None = None) -> Tensor:
    """`data` at the offsets `before` in a tensor of `shape` that is otherwise the scalar `filler`, or zero."""
    if shape == data.shape and not any(before):
        return data
    outside = filler or filled(0, (), data.dtype)

    def element(read: Reader, point: Point) -> Value:
        source = [index - offset for index, offset in zip(point, before)]
        found = inside(source, data.shape)
        return select(found, read.when(found)(data, source), read(outside, ()))

    uses = [Use(data), *([Use(filler, Repeat.SOMETIMES)] if filler else [])]
    return Map(shape=shape, dtype=data.dtype, uses=uses, element=element, order=data.order)


def relaid(data: Tensor, source: str, target: str) -> Tensor:
    """`data`, which has the layout `source`, in the layout `target`."""
    if source == target:
        return data
    plan: Any = plan_relayout(data.shape, source, target)
    data = reshaped(transposed(data, plan.gather), plan.whole)
    data = padded(data, tuple(map(sum, zip(plan.whole, plan.fill))), (0,) * data.rank)
    return transposed(reshaped(data, plan.split), plan.scatter)
