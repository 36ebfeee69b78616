"""Operators that read at indices which are data. An index is always clamped, even where it is reported as a fault."""

import math
from collections.abc import Callable, Sequence

from relay.cuda.lowering.indices import Extents, Index, Point, clamped, fixed
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import TRUE, Literal, Value, cast, compare, every, operate, select
from relay.cuda.lowering.tensors import Cost, Map, Reader, Repeat, Tensor, Use, constant_of
from relay.cuda.lowering.views import reshaped, view
from relay.ir import dtypes
from relay.ir.ops.indexing import take_axes
from relay.ir.types import TensorType


def _position(value: Value, size: int, mode: str) -> tuple[Index, Value]:
    """An index as a position along an axis of `size`, by one of `take`'s modes, and whether it is allowed."""
    if mode == "clip":
        return clamped(value, size), TRUE
    if isinstance(value, Literal) and -size <= value.detail < size:
        return fixed(int(value.detail) % size), TRUE
    value = value if value.dtype == "uint64" else cast(value, "int64")
    if mode == "wrap":
        return clamped(operate("floor_mod", value, size), size), TRUE
    value = select(compare(value, "<", 0), operate("add", value, size), value)
    return clamped(value, size), every(compare(value, ">=", 0), compare(value, "<", size))


def _gathered(
    data: Tensor,
    indices: Tensor,
    shape: Extents,
    axes: Sequence[int],
    mode: str,
    source: Callable[[Reader, Point], Sequence[Value]],
    order: tuple[int, ...] = (),
) -> Tensor:
    """`source` gives a point of `data`, in which the entries for `axes` are elements of `indices`."""
    known, least = constant_of(indices), min((data.shape[axis] for axis in axes), default=0)
    is_safe = mode != "fast" or not indices.size or (known is not None and -least <= known.min() <= known.max() < least)

    def element(read: Reader, point: Point) -> Value:
        entries, checks = list(source(read, point)), []
        for axis in axes:
            entries[axis], valid = _position(entries[axis], data.shape[axis], mode)
            checks.append(valid)
        value = read(data, (entry for entry in entries if isinstance(entry, Index)))
        return value if is_safe else read.checked(every(*checks), value)

    uses = [
        Use(data, Repeat.SOMETIMES if math.prod(shape) > data.size else Repeat.ONCE),
        Use(indices, Repeat.SOMETIMES, copies=len(axes)),
    ]
    return Map(
        shape=shape, dtype=data.dtype, uses=uses, element=element, cost=Cost.LIGHT, order=order, can_fault=not is_safe
    )


def taken(data: Tensor, indices: Tensor, axis: int, batch: int, mode: str) -> Tensor:
    end, known = axis + indices.rank - batch, constant_of(indices)
    shape = (*data.shape[:axis], *indices.shape[batch:], *data.shape[axis + 1 :])
    if known is not None and known.size == 1 and 0 <= (only := int(known.item())) < data.shape[axis]:
        return view(data, shape, lambda point: (*point[:axis], fixed(only), *point[end:]))

    def source(read: Reader, point: Point) -> Sequence[Value]:
        return (*point[:axis], read(indices, point[:batch] + point[axis:end]), *point[end:])

    return _gathered(data, indices, shape, [axis], mode, source, data.order if len(shape) == data.rank else ())


def _is_plain(result: TensorType, data: Tensor, indices: Tensor) -> bool:
    """The host sorts out whether an index into nothing is an error."""
    return bool(data.size and result.nbytes and dtypes.is_integer(indices.dtype))


@rule("take")
def take(
    result: TensorType, data: Tensor, indices: Tensor, *, batch_dims: int, axis: int | None, mode: str
) -> Tensor | None:
    if axis is None:
        data, axis = reshaped(data, (data.size,)), 0
    axis, batch = take_axes(data.rank, indices.rank, axis, batch_dims)
    return taken(data, indices, axis, batch, mode) if _is_plain(result, data, indices) else None


@rule("gather")
def gather(result: TensorType, data: Tensor, indices: Tensor, *, axis: int) -> Tensor | None:
    axis %= data.rank

    def source(read: Reader, point: Point) -> Sequence[Value]:
        return (*point[:axis], read(indices, point), *point[axis + 1 :])

    return _gathered(data, indices, indices.shape, [axis], "fast", source) if _is_plain(result, data, indices) else None


@rule("gather_nd")
def gather_nd(result: TensorType, data: Tensor, indices: Tensor, *, batch_dims: int, **_: object) -> Tensor | None:
    count, end = indices.shape[0], indices.rank - 1

    def source(read: Reader, point: Point) -> Sequence[Value]:
        coordinates = (read(indices, (fixed(number), *point[:end])) for number in range(count))
        return (*point[:batch_dims], *coordinates, *point[end:])

    if not _is_plain(result, data, indices):
        return None
    return _gathered(data, indices, result.concrete_shape, range(batch_dims, batch_dims + count), "fast", source)
