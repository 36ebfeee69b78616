"""The tensors that rules are most often made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from relay.cuda.lowering.indices import Extents, Point, ravel, unravel
from relay.cuda.lowering.scalars import Value, cast, literal
from relay.cuda.lowering.tensors import Cost, Map, Move, Reader, Repeat, Tensor, Use, inverse, permuted, same
from relay.ir import dtypes


def filled(number: Any, shape: Extents, dtype: str) -> Tensor:
    value = literal(number, dtype)
    constant = np.asarray(number).astype(dtypes.to_numpy(dtype))
    return Map(shape=shape, dtype=dtype, element=lambda read, point: value, constant=constant)


def pointwise(
    compute: Callable[..., Value],
    *inputs: Tensor,
    dtype: str = "",
    shape: Extents | None = None,
    cost: Cost = Cost.LIGHT,
    valid: Callable[..., Value] | None = None,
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
    return data if dtype in ("", data.dtype) else pointwise(lambda value: value, data, dtype=dtype, cost=Cost.FREE)


def broadcast(data: Tensor, shape: Extents) -> Tensor:
    if data.size == np.prod(shape, dtype=object):
        return reshaped(data, shape)
    return pointwise(lambda value: value, data, shape=shape, cost=Cost.FREE)


def view(data: Tensor, shape: Extents, source: Move, *, carry: Move | None = None, **facts: Any) -> Map:
    """The tensor whose element at `point` is that of `data` at `source(point)`. `carry` is the inverse, if any."""
    repeat = Repeat.SOMETIMES if np.prod(shape, dtype=object) > data.size else Repeat.ONCE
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
    return data.inputs[0] if isinstance(data, Map) and data.reshapes else data


def reshaped(data: Tensor, shape: Sequence[int]) -> Tensor:
    data, shape = unshaped(data), tuple(shape)
    if data.shape == shape:
        return data
    return view(data, shape, _reshaping(shape, data.shape), carry=_reshaping(data.shape, shape), reshapes=True)


def transposed(data: Tensor, axes: Sequence[int]) -> Tensor:
    shape, back = permuted(data.shape, axes), inverse(axes)
    moved = [axis for axis in axes if data.shape[axis] != 1]
    if moved == sorted(moved):
        return reshaped(data, shape)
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


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """`items` with `new` in place of the one at `axis`, which is not negative."""
    return (*items[:axis], *new, *items[axis + 1 :])
