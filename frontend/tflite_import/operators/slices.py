"""Slices, whose bounds may be constant or computed."""

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import Operand
from relay.ir import dims
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to, cut, reshape_to, stretch_to
from relay.ir.errors import require
from relay.ir.nodes import Expr

_FAR = 2**31 - 1
"""A bound past either end of any axis."""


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
        first = _element(begin, axis)
        if length >= 0:
            positions = _count(length) + first
        else:
            given = _element(size, axis)
            stop = call("where", given < 0, _size(data.expr, axis), first + given)
            positions = call("arange", first, stop, const(1, "int32"), dtype="int32")
        result = call("take", result, positions, axis=axis, mode="fast")
    return result


def _bound(vector: Operand, entry: int, size: Expr, step: int) -> Expr:
    """A computed bound of a slice, counted from the start and kept within the axis as Python does."""
    given = _element(vector, entry)
    position = call("where", given < 0, given + size, given)
    return call("maximum", call("minimum", position, size - (step < 0)), const(-(step < 0), "int32"))


class _Subscript:
    """Python's subscript. Masks say which of its entries are open at an end, `...`, `None` or a single index."""

    def __init__(self, layer: Layer, rank: int, begin: Operand, end: Operand, steps: list[int]) -> None:
        require(begin.shape == end.shape == (len(steps),), "begin, end and strides must have one length")
        require(all(steps), "a stride must not be zero")
        self.layer, self.begin, self.end, self.steps = layer, begin, end, steps
        self.open_begin, self.open_end, ellipses, new, self.single = (
            {entry for entry in range(len(steps)) if layer.options[f"{name}_mask"] >> entry & 1}
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        )
        spare = rank - len(steps) + len(ellipses | new)
        require(len(ellipses) <= 1 and spare >= 0, f"the subscript does not fit rank {rank}")
        entries = [each for entry in range(len(steps)) for each in ([None] * spare if entry in ellipses else [entry])]
        self.added = [axis for axis, entry in enumerate(entries) if entry in new]
        self.sliced = {axis: entry for axis, entry in enumerate(entries) if entry is not None and entry not in new}
        """The entry that applies to each axis of the data, once the new axes are put in."""
        self.dropped = [axis for axis, entry in self.sliced.items() if entry in self.single]

    def with_constant_bounds(self, data: Expr) -> Expr:
        bounds = [(0, _FAR, 1)] * (max(self.sliced, default=-1) + 1)
        for axis, entry in self.sliced.items():
            step, start, stop = self.steps[entry], self.begin.integers[entry], self.end.integers[entry]
            stop += start * self.layer.options["offset"]
            start = (0 if step > 0 else _FAR) if entry in self.open_begin else start
            stop = (_FAR if step > 0 else -_FAR) if entry in self.open_end else stop
            if entry in self.single:
                stop, step = start + 1 or _FAR, 1
            size = tensor_type(data).shape[axis]
            bounds[axis] = (min(start, size), min(stop, size), step) if isinstance(size, int) else (start, stop, step)
        return call("strided_slice", data, **dict(zip(("begin", "end", "strides"), zip(*bounds)))) if bounds else data

    def with_computed_bounds(self, data: Expr) -> Expr:
        require(not self.layer.options["offset"], "computed bounds cannot be offsets")
        stated = self.layer.output
        is_stated = not stated.is_resizable and len(stated.shape) == tensor_type(data).rank - len(self.dropped)
        for axis, entry in self.sliced.items():
            step, size = self.steps[entry], _size(data, axis)
            if entry in self.open_begin & self.open_end and step == 1 and entry not in self.single:
                continue
            first, last = (const(0, "int32"), size) if step > 0 else (size - 1, const(-1, "int32"))
            start = first if entry in self.open_begin else _bound(self.begin, entry, size, step)
            if entry in self.single or is_stated:
                place = axis - sum(each < axis for each in self.dropped)
                positions = _count(1 if entry in self.single else self.layer.stated_shape[place]) * step + start
            else:
                stop = last if entry in self.open_end else _bound(self.end, entry, size, step)
                positions = call("arange", start, stop, const(step, "int32"), dtype="int32")
            data = call("take", data, positions, axis=axis, mode="fast")
        return data


@converter("STRIDED_SLICE", only_moves=True)
def strided_slice(layer: Layer, data: Operand, begin: Operand, end: Operand, strides: Operand) -> Expr:
    subscript, result = _Subscript(layer, data.rank, begin, end, strides.integers), data.expr
    for axis in subscript.added:
        result = call("expand_dims", result, axis=axis)
    is_constant = begin.is_constant and end.is_constant
    result = subscript.with_constant_bounds(result) if is_constant else subscript.with_computed_bounds(result)
    return call("squeeze", result, axis=subscript.dropped) if subscript.dropped else result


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
