"""Operators that read or write at indices which are data. An index is clamped, even where it is a fault."""

from collections.abc import Callable, Sequence

from relay.codegen.indices import Extents, Index, Point, clamp_index, make_index
from relay.codegen.rules import rule
from relay.codegen.scalars import TRUE, Literal, Scalar, cast, compare, every, get_wide_dtype, operate, select
from relay.codegen.schedule import get_schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Reader, Repeat, Sweep, Use, Write, get_constant, same
from relay.codegen.views import broadcast, convert, estimate_repeat, reshape, view
from relay.ir import dtypes
from relay.ir.ops.indexing import take_axes
from relay.ir.types import TensorType


def _resolve(value: Scalar, size: int, mode: str) -> tuple[Index, Scalar]:
    """An index as a position along an axis of `size`, by one of `take`'s modes, and whether it is allowed."""
    if mode == "clip":
        return clamp_index(value, size), TRUE
    if isinstance(value, Literal) and -size <= value.value < size:
        return make_index(int(value.value) % size), TRUE
    value = value if value.dtype == "uint64" else cast(value, "int64")
    length = make_index(size).as_element(value.dtype)
    if mode == "wrap":
        return clamp_index(operate("floor_mod", value, length), size), TRUE
    value = select(compare(value, "<", 0), operate("add", value, length), value)
    return clamp_index(value, size), every(compare(value, ">=", 0), compare(value, "<", length))


def _gather(
    data: LazyTensor,
    indices: LazyTensor,
    shape: Extents,
    axes: Sequence[int],
    mode: str,
    source: Callable[[Reader, Point], Sequence[Scalar]],
    order: tuple[int, ...] = (),
) -> LazyTensor:
    """`source` gives a point of `data`, in which the entries for `axes` are elements of `indices`."""
    is_lookup = data.rank == 1 and len(shape) == indices.rank  # That is an elementwise function of the indices.
    known, least = get_constant(indices), min((data.shape[axis] for axis in axes), default=0)
    is_safe = mode != "fast" or not indices.size or (known is not None and -least <= known.min() <= known.max() < least)

    def element(read: Reader, point: Point) -> Scalar:
        entries, checks = list(source(read, point)), []
        for axis in axes:
            entries[axis], valid = _resolve(entries[axis], data.shape[axis], mode)
            checks.append(valid)
        value = read(data, (entry for entry in entries if isinstance(entry, Index)))
        return value if is_safe else read.check(every(*checks), value)

    uses = [
        Use(data, estimate_repeat(data, shape)),
        Use(indices, carry=same) if is_lookup else Use(indices, Repeat.SOMETIMES, copies=len(axes)),
    ]
    return Map(
        shape=shape,
        dtype=data.dtype,
        uses=uses,
        element=element,
        cost=Cost.LIGHT,
        order=indices.order if is_lookup else order,
        can_fault=not is_safe,
    )


def take_along(data: LazyTensor, indices: LazyTensor, axis: int, batch: int, mode: str) -> LazyTensor:
    end, known = axis + indices.rank - batch, get_constant(indices)
    shape = (*data.shape[:axis], *indices.shape[batch:], *data.shape[axis + 1 :])
    if known is not None and known.size == 1 and 0 <= (only := int(known.item())) < data.shape[axis]:
        return view(data, shape, lambda point: (*point[:axis], make_index(only), *point[end:]))

    def source(read: Reader, point: Point) -> Sequence[Scalar]:
        return (*point[:axis], read(indices, point[:batch] + point[axis:end]), *point[end:])

    return _gather(data, indices, shape, [axis], mode, source, data.order if len(shape) == data.rank else ())


def _is_plain(result: TensorType, data: LazyTensor, indices: LazyTensor) -> bool:
    """The host sorts out whether an index into nothing is an error."""
    return bool(data.size and result.nbytes and dtypes.is_integer(indices.dtype))


@rule("take")
def take(
    result: TensorType, data: LazyTensor, indices: LazyTensor, *, batch_dims: int, axis: int | None, mode: str
) -> LazyTensor | None:
    if axis is None:
        data, axis = reshape(data, (data.size,)), 0
    axis, batch = take_axes(data.rank, indices.rank, axis, batch_dims)
    return take_along(data, indices, axis, batch, mode) if _is_plain(result, data, indices) else None


@rule("gather")
def gather(result: TensorType, data: LazyTensor, indices: LazyTensor, *, axis: int) -> LazyTensor | None:
    axis %= data.rank

    def source(read: Reader, point: Point) -> Sequence[Scalar]:
        return (*point[:axis], read(indices, point), *point[axis + 1 :])

    return _gather(data, indices, indices.shape, [axis], "fast", source) if _is_plain(result, data, indices) else None


@rule("gather_nd")
def gather_nd(
    result: TensorType, data: LazyTensor, indices: LazyTensor, *, batch_dims: int, **_: object
) -> LazyTensor | None:
    count, end = indices.shape[0], indices.rank - 1

    def source(read: Reader, point: Point) -> Sequence[Scalar]:
        coordinates = (read(indices, (make_index(number), *point[:end])) for number in range(count))
        return (*point[:batch_dims], *coordinates, *point[end:])

    if not _is_plain(result, data, indices):
        return None
    return _gather(data, indices, result.concrete_shape, range(batch_dims, batch_dims + count), "fast", source)


_COMBINERS = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum", "mean": "add"}


def _scatter(
    data: LazyTensor,
    indices: LazyTensor,
    updates: LazyTensor,
    steps: Extents,
    how: str,
    target: Callable[[Reader, Point], Sequence[Scalar]],
) -> LazyTensor | None:
    """`target` gives a point of `data` for each point of `updates`. Its entries may be elements of `indices`."""
    wide = data if how == "update" else convert(data, get_wide_dtype(data.dtype))

    def update(read: Reader, result: LazyTensor, step: Point) -> list[Write]:
        entries = zip(target(read, step), data.shape)
        point, checks = zip(*((at, TRUE) if isinstance(at, Index) else _resolve(at, n, "fast") for at, n in entries))
        value = cast(read(updates, step), wide.dtype)
        value = operate(_COMBINERS[how], read(result, point), value) if how in _COMBINERS else value
        return [Write(point, read.check(every(*checks), operate("divide", value, 2) if how == "mean" else value))]

    if not (data.size and data.rank and dtypes.is_integer(indices.dtype)):
        return None
    uses = [Use(wide), Use(indices, Repeat.SOMETIMES), Use(updates)]
    sweep = Sweep(shape=data.shape, dtype=wide.dtype, uses=uses, steps=steps, update=update, can_fault=True)
    result = get_schedule().sweep(sweep)
    return result and convert(result, data.dtype)


@rule("scatter_elements")
def scatter_elements(
    result: TensorType, data: LazyTensor, indices: LazyTensor, updates: LazyTensor, *, axis: int, reduction: str
) -> LazyTensor | None:
    def target(read: Reader, step: Point) -> Sequence[Scalar]:
        return [read(indices, step) if number == axis % data.rank else index for number, index in enumerate(step)]

    return _scatter(data, indices, updates, indices.shape, reduction, target)


@rule("scatter_nd")
def scatter_nd(
    result: TensorType, data: LazyTensor, indices: LazyTensor, updates: LazyTensor, *, mode: str
) -> LazyTensor | None:
    count, end = int(indices.shape[0]), indices.rank - 1

    def target(read: Reader, step: Point) -> Sequence[Scalar]:
        return (*(read(indices, (make_index(number), *step[:end])) for number in range(count)), *step[end:])

    steps = (*indices.shape[1:], *data.shape[count:])
    return _scatter(data, indices, reshape(updates, steps), steps, mode, target)


@rule("sparse_to_dense")
def sparse_to_dense(
    result: TensorType, indices: LazyTensor, values: LazyTensor, default: LazyTensor, **_: object
) -> LazyTensor | None:
    shape = result.concrete_shape
    indices = indices if indices.rank == 2 else reshape(indices, (indices.size, 1))
    values, count = broadcast(values, indices.shape[:1]), int(indices.shape[1])

    def update(read: Reader, dense: LazyTensor, step: Point) -> list[Write]:
        entries = [cast(read(indices, (step[0], make_index(axis))), "int64") for axis in range(count)]
        tests = (every(compare(entry, ">=", 0), compare(entry, "<", size)) for entry, size in zip(entries, shape))
        return [Write((*map(clamp_index, entries, shape), *step[1:]), read(values, step[:1]), every(*tests))]

    blank = broadcast(convert(reshape(default, ()), result.dtype), shape)
    uses, steps = [Use(blank), Use(indices, Repeat.SOMETIMES), Use(values)], (indices.shape[0], *shape[count:])
    return get_schedule().sweep(Sweep(shape=shape, dtype=result.dtype, uses=uses, steps=steps, update=update))
