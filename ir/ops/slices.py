"""Operators that cut regular pieces out of a tensor."""

from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import Literal, NamedTuple, TypeAlias

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.declaration import Fusion, NonZero, Precision
from relay.ir.dims import ANY, Dim
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_integer, require_rank
from relay.ir.ops.shapes import fits_within, replace_dim
from relay.ir.types import TensorType, TupleType, Type

SliceBounds: TypeAlias = tuple[int | None, ...]
SliceMode: TypeAlias = Literal["end", "size"]

_WHOLE = slice(None)


@lru_cache(maxsize=4096)
def axis_slices(
    rank: int, *, begin: SliceBounds, end: SliceBounds, strides: Ints | None, slice_mode: str, axes: Ints | None
) -> tuple[slice, ...]:
    """The attributes of `strided_slice` as a Python slice for each axis."""
    chosen = range(rank) if axes is None else dims.normalize_axes(axes, rank)
    if axes is None:
        require(max(len(begin), len(end)) <= rank, f"begin and end have more entries than the rank, {rank}")
    else:
        require(len(begin) == len(end) == len(axes), "begin, end and axes must have one length")
    steps = strides or ()
    require(set(steps[len(chosen) :]) <= {1}, f"strides {list(steps)} has more entries than there are axes to slice")
    result = [_WHOLE] * rank
    for axis, start, stop, step in zip_longest(chosen, begin, end, steps[: len(chosen)]):
        result[axis] = _sized_slice(start or 0, stop) if slice_mode == "size" else _strided_slice(start, stop, step)
    return tuple(result)


def _strided_slice(start: int | None, stop: int | None, step: int | None) -> slice:
    require(step != 0, "a stride must not be zero")
    # Going backwards with no end, TVM stops short of the first element.
    return slice(start, 0 if stop is None and step and step < 0 else stop, step)


def _sized_slice(start: int, size: int | None) -> slice:
    reaches_end = size is None or size < 0 or start < 0 <= start + size
    return slice(start, None if reaches_end else start + (size or 0))


class Stretch(NamedTuple):
    """The indices that a slice reads along one axis."""

    start: int
    step: int
    length: int


def resolve_slice(size: int, part: slice) -> Stretch:
    """As `range(size)[part]`, in arithmetic that also takes sizes that vary."""
    step = part.step or 1
    least, greatest = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        default if bound is None else max(bound + size, least) if bound < 0 else min(bound, greatest)
        for bound, default in zip((part.start, part.stop), (least, greatest)[:: 1 if step > 0 else -1])
    )
    return Stretch(start, step, max(-((start - stop) // step), 0))


def _sliced_size(size: Dim, part: slice) -> Dim:
    if isinstance(size, int):
        return resolve_slice(size, part).length
    return size if not part.start and part.stop is None and part.step in (None, 1) else ANY


@operator("strided_slice", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def strided_slice(
    data: TensorType,
    *,
    begin: SliceBounds,
    end: SliceBounds,
    strides: Ints | None = None,
    slice_mode: SliceMode = "end",
    axes: Ints | None = None,
) -> Type:
    """Python's `begin:end:stride` along each of `axes`, or along the first axes if that is None.

    A stride is not zero, and one left out is 1. With a negative stride, an `end` left out is 0. In the mode "size",
    `end` holds lengths, a negative one meaning all that is left, and strides do not apply.
    """
    parts = axis_slices(data.rank, begin=begin, end=end, strides=strides, slice_mode=slice_mode, axes=axes)
    return data.with_shape(map(_sliced_size, data.shape, parts))


@operator("strided_set", Fusion.INJECTIVE)
def strided_set(data: TensorType, v: TensorType, begin: TensorType, end: TensorType, strides: NonZero) -> Type:
    """`data` with `v` in place of Python's `begin:end:stride` along the first axes. `v` has the shape of that slice."""
    common_dtype(data, v)
    require_rank(v, data.rank, "v")
    for name, vector in (("begin", begin), ("end", end), ("strides", strides)):
        require_rank(vector, 1, name)
        require_integer(vector, name)
    return data


def axes_sliced_like(data: TensorType, shape_like: TensorType, axes: Ints | None) -> Ints:
    return tuple(range(min(data.rank, shape_like.rank))) if axes is None else dims.normalize_axes(axes, data.rank)


@operator("slice_like", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def slice_like(data: TensorType, shape_like: TensorType, *, axes: Ints | None = None) -> TensorType:
    """The start of `data`, cut to the sizes of `shape_like` along `axes`. None means every axis that both have."""
    shape = list(data.shape)
    for axis in axes_sliced_like(data, shape_like, axes):
        require(axis < shape_like.rank, f"{shape_like} has no axis {axis}")
        shape[axis] = shape_like.shape[axis]
    require(fits_within(tuple(shape), data.shape), f"{shape_like} is longer than {data} along a sliced axis")
    return data.with_shape(shape)


def split_points(size: Dim, indices_or_sections: int | Ints) -> tuple[Dim, ...]:
    """Where the pieces of `split` start along an axis of `size`, and then where the last one ends."""
    if isinstance(indices_or_sections, int):
        count = indices_or_sections
        require(count > 0 and dims.may_equal(size % count, 0), f"a size of {size} does not make {count} equal sections")
        limits.check("type_size", count, "the number of sections")
        return (0, *(size // count * index for index in range(1, count)), size)
    points = (0, *indices_or_sections, size)
    known = [point for point in points if isinstance(point, int)]
    require(known == sorted(known), f"the indices {list(indices_or_sections)} must ascend from 0 to {size}")
    return points


@operator("split", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def split(data: TensorType, *, indices_or_sections: int | Ints, axis: int = 0) -> Type:
    """A tuple of pieces along `axis`: a number of equal sections, or those between ascending indices."""
    axis = dims.normalize_axis(axis, data.rank)
    pieces = pairwise(split_points(data.shape[axis], indices_or_sections))
    return TupleType(data.with_shape(replace_dim(data.shape, axis, stop - start)) for start, stop in pieces)


@operator("reverse", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def reverse(data: TensorType, *, axis: int | None = None) -> Type:
    """Reverses the order along `axis`. None reverses every axis."""
    if axis is not None:
        dims.normalize_axis(axis, data.rank)
    return data


@operator("sliding_window")
def sliding_window(data: TensorType, *, axis: int, window_shape: Ints, strides: Ints) -> TensorType:
    """Every window over the axes from `axis` on, for each of which `window_shape` and `strides` have a positive entry.

    The result has the axes before `axis`, then the positions of the window, then `window_shape`.
    """
    axis = dims.normalize_axis(axis, data.rank)
    sizes = data.shape[axis:]
    require(len(window_shape) == len(strides) == len(sizes), f"window_shape and strides must have length {len(sizes)}")
    require(min(window_shape + strides) > 0, "window_shape and strides must be positive")
    require(fits_within(window_shape, sizes), f"a window of {dims.show(window_shape)} does not fit in {data}")
    counts = [(size - width) // stride + 1 for size, width, stride in zip(sizes, window_shape, strides)]
    return data.with_shape((*data.shape[:axis], *counts, *window_shape))
