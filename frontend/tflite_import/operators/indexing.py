"""Slices, gathers and scatters."""

from functools import partial

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import Operand
from relay.ir import dims
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to, cut, reshape_to, stretch_to
from relay.ir.errors import require
from relay.ir.nodes import Expr

_FAR = 2**31 - 1
"""A bound past either end of any axis."""
_GREATEST_FLOAT = float(np.finfo(np.float32).max)


def _element(vector: Operand, index: int) -> Expr:
    return cast_to(call("take", vector.expr, const(index, "int32"), axis=0), "int32")


def _count(length: int) -> Expr:
    return call("arange", *(const(bound, "int32") for bound in (0, length, 1)), dtype="int32")


def _size(data: Expr, axis: int) -> Expr:
    size = tensor_type(data).shape[axis]
    return const(size, "int32") if isinstance(size, int) else call("take", call("shape_of", data), const(axis, "int32"))


@converter("SLICE", only_moves=True)
def slice_(layer: Layer, data: Operand, begin: Operand, size: Operand) -> Expr:
    require(begin.shape == size.shape == (data.rank,), f"begin and size must have {data.rank} elements")
    if begin.is_constant and size.is_constant:
        starts, sizes = begin.integers, size.integers
        for start, length, whole in zip(starts, sizes, data.shape):
            fits = start >= 0 and length >= -1 and not (isinstance(whole, int) and start + max(length, 0) > whole)
            require(fits, f"{sizes} from {starts} does not lie within {dims.show(data.shape)}")
        ends = [_FAR if length == -1 else start + length for start, length in zip(starts, sizes)]
        return call("strided_slice", data.expr, begin=starts, end=ends, strides=[1] * data.rank)
    result, stated = data.expr, layer.output
    is_stated = not stated.is_resizable and len(stated.shape) == data.rank
    lengths = size.integers if size.is_constant else layer.stated_shape if is_stated else [-1] * data.rank
    for axis, length in enumerate(lengths):
        if length == data.shape[axis]:
            continue
        start = _element(begin, axis)
        if length >= 0:
            positions = _count(length) + start
        else:
            given = _element(size, axis)
            stop = call("where", given < 0, _size(data.expr, axis), start + given)
            positions = call("arange", start, stop, const(1, "int32"), dtype="int32")
        result = call("take", result, positions, axis=axis, mode="fast")
    return result


def _bound(vector: Operand, entry: int, size: Expr, step: int) -> Expr:
    """A computed bound of a slice, counted from the start and kept within the axis as Python does."""
    given = _element(vector, entry)
    position = call("where", given < 0, given + size, given)
    return call("maximum", call("minimum", position, size - (step < 0)), const(-(step < 0), "int32"))


@converter("STRIDED_SLICE", only_moves=True)
def strided_slice(layer: Layer, data: Operand, begin: Operand, end: Operand, strides: Operand) -> Expr:
    """Python's subscript. Masks say which of its entries are open at an end, `...`, `None` or a single index."""
    steps, options = strides.integers, layer.options
    require(begin.shape == end.shape == (len(steps),), "begin, end and strides must have one length")
    require(all(steps), "a stride must not be zero")
    open_begin, open_end, ellipses, new, single = (
        {entry for entry in range(len(steps)) if options[f"{name}_mask"] >> entry & 1}
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    spare = data.rank - len(steps) + len(ellipses | new)
    require(len(ellipses) <= 1 and spare >= 0, f"the subscript does not fit rank {data.rank}")
    entries: list[int | None] = []  # For each axis of the data with the new ones put in, the entry that applies to it.
    for entry in range(len(steps)):
        entries += [None] * spare if entry in ellipses else [entry]
    result = data.expr
    for axis in (axis for axis, entry in enumerate(entries) if entry in new):
        result = call("expand_dims", result, axis=axis)
    sliced = {axis: entry for axis, entry in enumerate(entries) if entry is not None and entry not in new}
    dropped = [axis for axis, entry in sliced.items() if entry in single]

    if begin.is_constant and end.is_constant:
        bounds = [(0, _FAR, 1)] * len(entries)
        for axis, entry in sliced.items():
            step, start, stop = steps[entry], begin.integers[entry], end.integers[entry]
            stop += start * options["offset"]
            start = (0 if step > 0 else _FAR) if entry in open_begin else start
            stop = (_FAR if step > 0 else -_FAR) if entry in open_end else stop
            bounds[axis] = (start, start + 1 or _FAR, 1) if entry in single else (start, stop, step)
        for axis, size in enumerate(tensor_type(result).shape[: len(bounds)]):
            start, stop, step = bounds[axis]
            bounds[axis] = (min(start, size), min(stop, size), step) if isinstance(size, int) else bounds[axis]
        if bounds:
            result = call("strided_slice", result, **dict(zip(("begin", "end", "strides"), zip(*bounds))))
    else:
        require(not options["offset"], "computed bounds cannot be offsets")
        stated = layer.output
        is_stated = not stated.is_resizable and len(stated.shape) == tensor_type(result).rank - len(dropped)
        for axis, entry in sliced.items():
            step, size = steps[entry], _size(result, axis)
            if entry in open_begin & open_end and step == 1 and entry not in single:
                continue
            first, last = (const(0, "int32"), size) if step > 0 else (size - 1, const(-1, "int32"))
            start = first if entry in open_begin else _bound(begin, entry, size, step)
            if entry in single or is_stated:
                length = 1 if entry in single else layer.stated_shape[axis - sum(each < axis for each in dropped)]
                positions = _count(length) * step + start
            else:
                stop = last if entry in open_end else _bound(end, entry, size, step)
                positions = call("arange", start, stop, const(step, "int32"), dtype="int32")
            result = call("take", result, positions, axis=axis, mode="fast")
    return call("squeeze", result, axis=dropped) if dropped else result


@converter("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(layer: Layer, data: Operand, update: Operand, begin: Operand) -> Expr:
    """The start is moved, if need be, so that the whole update fits."""
    whole, part = data.sizes(), update.sizes(data.rank)
    require(begin.shape == (data.rank,) and all(map(int.__le__, part, whole)), "the update does not fit the data")
    if part == whole:
        return call("copy", update.expr)
    limit = const([size - length for size, length in zip(whole, part)], "int32")
    starts = call("minimum", cast_to(call("clip", begin.expr, a_min=0, a_max=_FAR), "int32"), limit)
    count = max(axis for axis in range(data.rank) if part[axis] != whole[axis]) + 1
    lines = (_count(length) + cut(starts, 0, axis, axis + 1) for axis, length in enumerate(part[:count]))
    grids = (
        stretch_to(reshape_to(line, (part[axis], *[1] * (count - axis - 1))), part[:count])
        for axis, line in enumerate(lines)
    )
    return call("scatter_nd", data.expr, call("stack", tuple_of(grids), axis=0), update.expr)


@converter("GATHER", only_moves=True)
def gather(layer: Layer, data: Operand, indices: Operand) -> Expr:
    batch = layer.options["batch_dims"]
    batch += indices.rank * (batch < 0)
    return call("take", data.expr, indices.expr, axis=layer.options["axis"], batch_dims=batch, mode="fast")


@converter("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, indices: Operand, table: Operand) -> Expr:
    rows = partial(call, "take", axis=0, mode="fast")
    result = rows(table.expr, indices.expr)
    if table.dtype == layer.output.dtype:
        return result
    scale, zero_point = table.channel_quantization
    require(len(table.scales) == 1 or table.axis == 0, "the table must have one scale, or one for each row")
    scale, zero_point = (rows(each, indices.expr) if each.known_type.rank else each for each in (scale, zero_point))  # type: ignore[assignment]
    return call("qnn.dequantize", result, scale, zero_point, out_dtype="float32", axis=0)


def _coordinates(indices: Operand) -> Expr:
    """TFLite has them along the last axis, and Relay along the first."""
    require(indices.rank, "the indices cannot be a scalar")
    return call("transpose", indices.expr, axes=[indices.rank - 1, *range(indices.rank - 1)])


@converter("GATHER_ND")
def gather_nd(layer: Layer, data: Operand, indices: Operand) -> Expr:
    return call("gather_nd", data.expr, _coordinates(indices))


@converter("SCATTER_ND")
def scatter_nd(layer: Layer, indices: Operand, updates: Operand, shape: Operand) -> Expr:
    zeros = call("zeros", shape=layer.sizes_from(shape), dtype=updates.dtype)
    return call("scatter_nd", zeros, _coordinates(indices), updates.expr, mode="add")


@converter("SEGMENT_SUM")
def segment_sum(layer: Layer, data: Operand, segments: Operand) -> Expr:
    count = int(segments.array.max(initial=-1)) + 1 if segments.is_constant else layer.sizes_from(segments)[0]
    zeros = call("zeros", shape=(count, *data.sizes()[1:]), dtype=data.dtype)
    return call("scatter_nd", zeros, call("expand_dims", segments.expr, axis=0), data.expr, mode="add")


def _unsorted_segments(mode: str, layer: Layer, data: Operand, segments: Operand, count: Operand) -> Expr:
    """Rows with a negative segment go to a spare one."""
    least, greatest = (-_GREATEST_FLOAT, _GREATEST_FLOAT) if data.dtype == "float32" else (-_FAR - 1, _FAR)
    neutral = const({"add": 0, "mul": 1, "min": greatest, "max": least}[mode], data.dtype)
    start = call("full", neutral, shape=(count.integer + 1, *data.sizes()[segments.rank :]), dtype=data.dtype)
    rows = call("where", segments.expr < 0, const(count.integer, segments.dtype), segments.expr)
    return cut(call("scatter_nd", start, call("expand_dims", rows, axis=0), data.expr, mode=mode), 0, 0, count.integer)


for _name, _mode in {"MAX": "max", "MIN": "min", "PROD": "mul", "SUM": "add"}.items():
    converter(f"UNSORTED_SEGMENT_{_name}")(partial(_unsorted_segments, _mode))


@converter("SPARSE_TO_DENSE")
def sparse_to_dense(layer: Layer, indices: Operand, shape: Operand, values: Operand, default: Operand) -> Expr:
    inputs = indices.expr, values.expr, reshape_to(default.expr, ())
    return call("sparse_to_dense", *inputs, output_shape=layer.sizes_from(shape))


@converter("ONE_HOT")
def one_hot(layer: Layer, indices: Operand, depth: Operand, on: Operand, off: Operand) -> Expr:
    inputs = indices.expr, reshape_to(on.expr, ()), reshape_to(off.expr, ())
    return call("one_hot", *inputs, depth=depth.integer, axis=layer.options["axis"], dtype=on.dtype)


@converter("WHERE")
def where(layer: Layer, condition: Operand) -> Expr:
    return cast_to(call("argwhere", condition.expr), layer.output.dtype)


@converter("MATRIX_SET_DIAG")
def matrix_set_diag(layer: Layer, data: Operand, diagonal: Operand) -> Expr:
    return call("matrix_set_diag", data.expr, diagonal.expr)


@converter("MATRIX_DIAG")
def matrix_diag(layer: Layer, diagonal: Operand) -> Expr:
    shape = (*diagonal.sizes(), diagonal.sizes()[-1])
    return call("matrix_set_diag", stretch_to(const_like(0, diagonal.expr), shape), diagonal.expr)
