"""Operators that cut regular pieces out of a tensor."""

from itertools import pairwise
from typing import Any

from relay.frontend.onnx_export.rule import dtype_of, node, rank_of, rule
from relay.frontend.onnx_export.sizes import scalar, sizes, vector
from relay.frontend.onnx_export.tensors import (
    crop_tensor,
    flatten_tensor,
    make_iota,
    reshape_tensor,
    slide_windows,
    where,
)
from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to, fields_of, transpose_to
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops import slices
from relay.ir.ops.shapes import known_length
from relay.ir.types import TensorType, TupleType, tensors_in

_FAR = 2**62
"""Past the end of any axis, and far from overflow."""


def _slice(ty: TensorType, data: Expr, starts: Expr, stops: Expr, steps: Expr, axes: Ints) -> Expr:
    """Python's slices. Going backwards, Slice takes one from a start before the first, unless it is stopped."""
    lengths = vector(sizes(data)[axis] for axis in axes)
    is_empty = call("logical_and", steps < 0, starts < -lengths)
    stops = where(is_empty, scalar(0), call("minimum", stops, lengths))
    return node("Slice", data, starts, stops, vector(axes), steps, ty=ty)


def _bounds(part: slice) -> list[int]:
    step = part.step or 1
    start, stop = (0, _FAR) if step > 0 else (-1, -_FAR)
    given = (start if part.start is None else part.start, stop if part.stop is None else part.stop, step)
    return [min(max(bound, -_FAR), _FAR) for bound in given]


@rule("strided_slice")
def strided_slice(result: TensorType, data: Expr, **attrs: Any) -> Expr:
    parts = {
        axis: _bounds(part)
        for axis, (size, part) in enumerate(zip(tensor_type(data).shape, slices.axis_slices(result.rank, **attrs)))
        if (range(size)[part] != range(size) if isinstance(size, int) else _bounds(part) != [0, _FAR, 1])
    }
    if not parts:
        return data
    starts, stops, steps = map(vector, zip(*parts.values()))
    if all(step > 0 for _, _, step in parts.values()):
        return node("Slice", data, starts, stops, vector(parts), steps, ty=result)
    return _slice(result, data, starts, stops, steps, tuple(parts))


@rule("dyn.strided_slice")
def dyn_strided_slice(
    result: TensorType, data: Expr, starts: Expr, stops: Expr, steps: Expr, *, slice_mode: str, **overridden: Any
) -> Expr:
    axes = tuple(range(known_length(tensor_type(starts), "starts")))
    starts, stops, steps = (cast_to(each, "int64") for each in (starts, stops, steps))
    if slice_mode == "size":
        ends = starts + call("minimum", stops, scalar(_FAR))
        reaches_end = call("logical_or", stops < 0, call("logical_and", starts < 0, ends >= 0))
        stops, steps = where(reaches_end, scalar(_FAR), ends), vector([1] * len(axes))
    return _slice(result, data, starts, stops, steps, axes) if axes else data


@rule("strided_set")
def strided_set(result: TensorType, data: Expr, v: Expr, begin: Expr, end: Expr, strides: Expr) -> Expr:
    count = known_length(tensor_type(begin), "begin")
    given = known_length(tensor_type(strides), "strides")
    fits = count == known_length(tensor_type(end), "end") and min(given, result.rank) <= count
    require(fits, "the bounds differ in length")
    steps = call("concatenate", tuple_of([cast_to(strides, "int64"), vector([1] * count)]))
    shape = sizes(data)
    places = reshape_tensor(make_iota(dims.product(shape)), shape)
    bounds = cast_to(begin, "int64"), cast_to(end, "int64"), crop_tensor(steps, [count])
    chosen = call("dyn.strided_slice", places, *bounds)
    flat = [flatten_tensor(each) for each in (data, chosen, v)]
    return reshape_tensor(node("ScatterElements", *flat), shape)


@rule("slice_like")
def slice_like(result: TensorType, data: Expr, shape_like: Expr, *, axes: Ints | None) -> Expr:
    chosen = slices.axes_sliced_like(tensor_type(data), tensor_type(shape_like), axes)
    return crop_tensor(data, [sizes(shape_like)[n] if n in chosen else size for n, size in enumerate(sizes(data))])


@rule("split")
def split(result: TupleType, data: Expr, *, indices_or_sections: int | Ints, axis: int) -> Expr:
    if len(result.fields) == 1:
        return tuple_of([data])
    points = slices.split_points(sizes(data)[axis], indices_or_sections)
    lengths = vector(stop - start for start, stop in pairwise(points))
    wide = cast_to(data, "float32") if tensor_type(data).dtype.endswith("float8") else data
    pieces = TupleType(field.with_dtype(dtype_of(wide)) for field in tensors_in(result))
    parts = fields_of(node("Split", wide, lengths, ty=pieces, axis=axis))
    return tuple_of(cast_to(each, dtype_of(data)) for each in parts)


@rule("sliding_window")
def sliding_window(result: TensorType, data: Expr, *, axis: int, window_shape: Ints, strides: Ints) -> Expr:
    first = axis % rank_of(data)
    for index, (size, width, stride) in enumerate(zip(sizes(data)[first:], window_shape, strides)):
        data = slide_windows(data, first + 2 * index, (size - width) // stride + 1, stride, width)
    return transpose_to(data, [*range(first), *range(first, result.rank, 2), *range(first + 1, result.rank, 2)])
