"""The tensors that rules are most often made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from relay.codegen.indices import Extents, Point, count_points, is_inside, ravel, unravel
from relay.codegen.plan import Buffer
from relay.codegen.scalars import Scalar, cast, literal, select
from relay.codegen.tensors import (
    Cost,
    Element,
    Given,
    Joined,
    LazyTensor,
    Map,
    Move,
    Reader,
    Repeat,
    Use,
    invert_order,
    permute,
    same,
)
from relay.interp.sizes import estimate, surely
from relay.ir import dims, dtypes
from relay.ir.ops.layout import plan_relayout
from relay.ir.tensor import Array
from relay.ir.types import TensorType


def fill(number: Any, shape: Extents, dtype: str) -> LazyTensor:
    value = literal(number, dtype)
    constant = np.asarray(number).astype(dtypes.to_numpy(dtype))
    return Map(shape=shape, dtype=dtype, element=lambda read, point: value, constant=constant)


def read_buffer(buffer: Buffer, **facts: Any) -> Given:
    return Given(shape=buffer.type.concrete_shape, dtype=buffer.type.dtype, buffer=buffer, **facts)


def constant(array: Array) -> LazyTensor:
    """A single number becomes a literal in the source."""
    dtype = dtypes.from_numpy(array.dtype)
    if array.size == 1 and dtype not in dtypes.NIBBLES:
        return fill(array.reshape(()), array.shape, dtype)
    return read_buffer(Buffer(TensorType(array.shape, dtype), np.asarray(array, order="C")))


def read_array(array: Array) -> LazyTensor:
    """Weights that a schedule has laid out, and that must stay as they are."""
    return read_buffer(
        Buffer(TensorType(array.shape, dtypes.from_numpy(array.dtype)), np.ascontiguousarray(array)), operator="packed"
    )


def compress_constant(array: Array) -> LazyTensor:
    """A scalar if all its elements are the same."""
    return constant(array.flat[:1].reshape(()) if array.size and (array == array.flat[0]).all() else array)


def pointwise(
    compute: Callable[..., Scalar],
    *inputs: LazyTensor,
    dtype: str = "",
    shape: Extents | None = None,
    cost: Cost = Cost.LIGHT,
    valid: Callable[..., Scalar] | None = None,
    operator: str = "",
) -> Map:
    """`compute` of the elements of `inputs`, which broadcast. Unless `valid` of them holds, a divisor is 0."""
    shape = _broadcast_shapes(inputs) if shape is None else shape
    dtype = dtype or inputs[0].dtype

    def element(read: Reader, point: Point) -> Scalar:
        args = [read(tensor, point[len(point) - tensor.rank :]) for tensor in inputs]
        result = cast(compute(*args), dtype)
        return read.check(valid(*args), result, "divisor") if valid else result

    orders = (tensor.order for tensor in inputs if is_same_shape(tensor.shape, shape) and not tensor.is_row_major)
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


def _broadcast_shapes(inputs: Sequence[LazyTensor]) -> Extents:
    shape = dims.broadcast(*(tensor.shape for tensor in inputs))
    assert dims.is_static(shape)
    return shape


def _broadcast_use(tensor: LazyTensor, shape: Extents) -> Use:
    if tensor.rank == len(shape) and tensor.shape == shape:
        return Use(tensor, carry=same)
    if (1,) * (len(shape) - tensor.rank) + tensor.shape == shape:
        return Use(tensor, carry=_make_reshape_move(tensor.shape, shape))
    return Use(tensor, Repeat.SOMETIMES)


def convert(data: LazyTensor, dtype: str) -> LazyTensor:
    if dtype == data.dtype:
        return data
    return pointwise(lambda value: value, data, dtype=dtype, cost=Cost.FREE, operator="cast")


def store_copy(data: LazyTensor, order: tuple[int, ...]) -> LazyTensor:
    """`data` in a buffer of its own, with its axes in `order`."""
    copy = pointwise(lambda value: value, data, cost=Cost.FREE, operator="copy")
    copy.stored, copy.order = True, order or tuple(range(data.rank))
    return copy


def broadcast(data: LazyTensor, shape: Extents) -> LazyTensor:
    if isinstance(data, Map) and data.constant is not None:
        return fill(data.constant, shape, data.dtype)
    if surely(data.size == math.prod(shape)):
        return reshape(data, shape)
    return pointwise(lambda value: value, data, shape=shape, cost=Cost.FREE)


def estimate_repeat(data: LazyTensor, shape: Extents) -> Repeat:
    """How often a tensor of `shape` reads each element of `data`, if it reads one for each of its own."""
    return Repeat.SOMETIMES if count_points(shape) > estimate(data.size) else Repeat.ONCE


def view(data: LazyTensor, shape: Extents, source: Move, *, carry: Move | None = None, **facts: Any) -> Map:
    """The tensor whose element at `point` is that of `data` at `source(point)`. `carry` is the inverse, if any."""
    return Map(
        shape=shape,
        dtype=data.dtype,
        uses=[Use(data, estimate_repeat(data, shape), carry=carry)],
        element=lambda read, point: read(data, source(point)),
        **facts,
    )


def _make_reshape_move(old: Extents, new: Extents) -> Move:
    return lambda point: unravel(ravel(point, old), new)


def is_same_shape(lhs: Extents, rhs: Extents) -> bool:
    """Whether they are sure to be."""
    return len(lhs) == len(rhs) and all(surely(left == right) for left, right in zip(lhs, rhs))


def undo_reshape(data: LazyTensor) -> LazyTensor:
    """What `data` is a reshape of, or itself."""
    return data.inputs[0] if isinstance(data, Map) and data.operator == "reshape" else data


def reshape(data: LazyTensor, shape: Sequence[int]) -> LazyTensor:
    shape = tuple(shape)
    data = data if is_same_shape(data.shape, shape) else undo_reshape(data)
    if is_same_shape(data.shape, shape):
        return data
    source, carry = _make_reshape_move(shape, data.shape), _make_reshape_move(data.shape, shape)
    return view(data, shape, source, carry=carry, operator="reshape")


def transpose(data: LazyTensor, axes: Sequence[int]) -> LazyTensor:
    shape, back = permute(data.shape, axes), invert_order(axes)
    if list(axes) == sorted(axes):
        return data
    source, carry = partial(permute, order=back), partial(permute, order=axes)
    return view(data, shape, source, carry=carry, order=permute(back, data.order))


def align_vector(vector: LazyTensor, axis: int, rank: int) -> LazyTensor:
    """A vector, shaped to broadcast along `axis` of a tensor of `rank`."""
    return reshape(vector, (vector.size, *(1,) * (rank - 1 - axis % rank)))


def pad(data: LazyTensor, shape: Extents, before: Sequence[int], filler: LazyTensor | None = None) -> LazyTensor:
    """`data` at the offsets `before` in a tensor of `shape` that is otherwise the scalar `filler`, or zero."""
    if is_same_shape(shape, data.shape) and not any(before):
        return data
    outside = filler or fill(0, (), data.dtype)

    def element(read: Reader, point: Point) -> Scalar:
        source = [index - offset for index, offset in zip(point, before)]
        found = is_inside(source, data.shape)
        return select(found, read.when(found)(data, source), read(outside, ()))

    uses = [Use(data), *([Use(filler, Repeat.SOMETIMES)] if filler else [])]
    return Map(shape=shape, dtype=data.dtype, uses=uses, element=element, order=data.order)


def _is_at_hand(tensor: LazyTensor) -> bool:
    while isinstance(tensor, Map) and tensor.is_view and tensor.uses:
        (tensor,) = tensor.inputs
    return isinstance(tensor, Given)


def place_parts(
    whole: LazyTensor, parts: Sequence[tuple[LazyTensor, Extents]], border: Element | None = None
) -> Joined:
    """`whole` with each of its parts written at its start, by the kernel that computes it where fusion allows."""
    copies = [store_copy(part, whole.order) for part, _ in parts]
    others = [Use(each, Repeat.SOMETIMES) for each in whole.inputs[len(parts) :]]
    # What is at hand already, such as a layer's state, is copied last, so that `whole` takes up memory later.
    uses = [*map(Use, sorted(copies, key=_is_at_hand)), *others]
    joined = Joined(shape=whole.shape, dtype=whole.dtype, uses=uses, order=whole.order, border=border, fixed=False)
    for copy, (_, start) in zip(copies, parts):
        copy.home, copy.fixed = (joined, start), False
    return joined


def relayout(data: LazyTensor, source: str, target: str) -> LazyTensor:
    """`data`, which has the layout `source`, in the layout `target`."""
    if source == target:
        return data
    plan: Any = plan_relayout(data.shape, source, target)
    data = reshape(transpose(data, plan.gather), plan.whole)
    data = pad(data, tuple(map(sum, zip(plan.whole, plan.fill))), (0,) * data.rank)
    return transpose(reshape(data, plan.split), plan.scatter)
