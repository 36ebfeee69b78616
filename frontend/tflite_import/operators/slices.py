"""Slices, whose bounds may be constant or computed."""

from collections.abc import Sequence
from typing import Any

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.ir import dims
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.builders import as_expr
from relay.ir.composites.shapes import cast_to, cut, reshape_to, stretch_to
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr

_MOST_ENTRIES = 32
"""A mask has a bit for each."""
_FAR = 2**31 - 1
"""A bound past either end of any axis."""


def _end(size: Dim) -> int:
    return size if isinstance(size, int) else _FAR


def take_element(vector: LayerTensor, index: int) -> Expr:
    return cast_to(call("take", vector.expr, const(index, "int32"), axis=0), "int32")


def make_range(start: int | Expr, stop: int | Expr, step: int | Expr = 1) -> Expr:
    return call("arange", *(as_expr(bound, "int32") for bound in (start, stop, step)), dtype="int32")


def take_first(data: Expr, count: int | Expr, axis: int) -> Expr:
    if isinstance(count, Expr):
        return call("take", data, make_range(0, count), axis=axis, mode="fast")
    require(count >= 0, f"a count cannot be {count}")
    return cut(data, axis, 0, count)


def measure_axis(data: Expr, axis: int) -> Expr:
    size = tensor_type(data).shape[axis]
    return const(size, "int32") if isinstance(size, int) else call("take", call("shape_of", data), const(axis, "int32"))


@converter("SLICE", only_moves=True)
def slice_(layer: Layer, data: LayerTensor, begin: LayerTensor, size: LayerTensor) -> Expr:
    require(begin.shape == size.shape == (data.rank,), f"begin and size must have {data.rank} elements")
    if begin.is_constant and size.is_constant:
        starts, sizes = begin.integers, size.integers
        for start, length, whole in zip(starts, sizes, data.shape):
            fits = start >= 0 and length >= -1 and not (isinstance(whole, int) and start + max(length, 0) > whole)
            require(fits, f"{sizes} from {starts} does not lie within {dims.show(data.shape)}")
        axes = zip(starts, sizes, data.shape)
        ends = [_end(whole) if length == -1 else start + length for start, length, whole in axes]
        return call("strided_slice", data.expr, begin=starts, end=ends, strides=[1])
    result = data.expr
    lengths: Sequence[Dim] = size.integers if size.is_constant else layer.stated_shape(data.rank)
    for axis, count in enumerate(lengths):
        if isinstance(count, int) and count == data.shape[axis]:
            continue
        first = take_element(begin, axis)
        if isinstance(count, int) and count >= 0:
            positions = make_range(0, count) + first
        else:
            given = take_element(size, axis)
            stop = call("where", given < 0, measure_axis(data.expr, axis), first + given)
            positions = make_range(first, stop)
        result = call("take", result, positions, axis=axis, mode="fast")
    if begin.is_constant and not any(begin.integers) and result is not data.expr:
        layer.importer.heads[result] = data.expr, take_element(size, 0)
    elif size.is_constant and set(size.integers) == {-1}:
        layer.importer.tails[result] = data.expr
    return result


def find_replaced_rows(layer: Layer, parts: Sequence[LayerTensor]) -> Expr | None:
    """The converter writes to a tensor list by joining the list's head, a row and its tail. That is one scatter."""
    heads, tails = layer.importer.heads, layer.importer.tails
    if len(parts) != 3 or layer.options["axis"] or parts[0].expr not in heads:
        return None
    (whole, position), row = heads[parts[0].expr], parts[1].expr
    shape = tensor_type(whole).shape
    fits = dims.is_static(shape) and (parts[1].shape, layer.stated_shape(len(shape))) == ((1, *shape[1:]), shape)
    if not fits or tails.get(parts[2].expr) is not whole or not all(map(layer.output.is_quantized_like, parts)):
        return None
    return call("scatter_nd", whole, reshape_to(position, (1, 1)), row)


def _clamp(position: Expr, ends: Sequence[Expr]) -> Expr:
    return call("maximum", call("minimum", position, ends[1]), ends[0])


def _clamp_bound(vector: LayerTensor, entry: int, size: Expr, ends: Sequence[Expr]) -> Expr:
    """A computed bound of a slice, counted from the start and kept within the axis as Python does."""
    given = take_element(vector, entry)
    return _clamp(call("where", given < 0, given + size, given), ends)


class _Subscript:
    """Python's subscript. Masks say which of its entries are open at an end, `...`, `None` or a single index.

    With the option `offset`, an end counts from where the slice starts.
    """

    def __init__(self, layer: Layer, rank: int, begin: LayerTensor, end: LayerTensor, steps: list[Any]) -> None:
        require(all(steps), "a stride must not be zero")
        self.layer, self.begin, self.end, self.steps = layer, begin, end, steps
        self.is_offset = bool(layer.options["offset"])
        self.open_begin, self.open_end, ellipses, new, self.single = (
            {entry for entry in range(len(steps)) if layer.options[f"{name}_mask"] >> entry & 1}
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        )
        spare = rank - len(steps) + len(ellipses | new)
        require(len(ellipses) <= 1 and spare >= 0, f"the subscript does not fit rank {rank}")
        entries = [each for entry in range(len(steps)) for each in ([None] * spare if entry in ellipses else [entry])]
        entries += [] if ellipses else [None] * spare
        self.entries = [entry for entry in entries if entry not in new]
        """The entry for each axis of the data, or None where all of it is taken."""
        self.results = [entry for entry in entries if entry in new or entry not in self.single]
        """The same for each axis of the result."""
        self.dropped = [axis for axis, entry in enumerate(self.entries) if entry in self.single]
        self.added = [axis for axis, entry in enumerate(self.results) if entry in new]

    def constant_bounds(self, entry: int | None, size: Dim) -> tuple[int, int, int]:
        if entry is None:
            return 0, _end(size), 1
        step, start, stop = self.steps[entry], self.begin.integers[entry], self.end.integers[entry]
        start = (0 if step > 0 else _end(size)) if entry in self.open_begin else start
        if entry in self.single:
            start += _end(size) if start < 0 and isinstance(size, int) else 0
            start -= entry in self.open_begin and step < 0
            return start, start + 1 or _FAR, 1
        if self.is_offset:
            start = slice(start, None, step).indices(_end(size))[0]
            start, stop = (each if each >= 0 else -_FAR for each in (start, start + stop))
        return start, (_end(size) if step > 0 else -_FAR) if entry in self.open_end else stop, step

    def with_constant_bounds(self, data: Expr) -> Expr:
        bounds = list(map(self.constant_bounds, self.entries, tensor_type(data).shape))
        return call("strided_slice", data, **dict(zip(("begin", "end", "strides"), zip(*bounds)))) if bounds else data

    def find_length(self, entry: int) -> Dim:
        """How many elements an entry takes, as far as that is known although its bounds are computed."""
        if entry in self.single:
            return 1
        is_counted = self.is_offset and self.end.is_constant and isinstance(self.steps[entry], int)
        if is_counted and not self.begin.is_constant and entry not in self.open_end:
            return len(range(0, self.end.integers[entry], self.steps[entry]))
        return self.layer.stated_shape(len(self.results))[self.results.index(entry)]

    def with_computed_bounds(self, data: Expr) -> Expr:
        for axis, entry in enumerate(self.entries):
            if entry is None or (entry in (self.open_begin & self.open_end) - self.single and self.steps[entry] == 1):
                continue
            step, size = self.steps[entry], measure_axis(data, axis)
            if isinstance(step, int):
                ends = (const(0, "int32"), size) if step > 0 else (const(-1, "int32"), size - 1)
                first, stop = ends if step > 0 else ends[::-1]
            else:
                ends = (low := -(step < 0).astype("int32"), size + low)
                first, stop = call("where", step > 0, *ends), call("where", step > 0, *ends[::-1])
            start = first if entry in self.open_begin else _clamp_bound(self.begin, entry, size, ends)
            if isinstance(length := self.find_length(entry), int):
                positions = make_range(0, length) * step + start
            else:
                if entry not in self.open_end and self.is_offset:
                    stop = _clamp(start + take_element(self.end, entry), ends)
                elif entry not in self.open_end:
                    stop = _clamp_bound(self.end, entry, size, ends)
                positions = make_range(start, stop, step)
            data = call("take", data, positions, axis=axis, mode="fast")
        return data


@converter("STRIDED_SLICE", only_moves=True)
def strided_slice(layer: Layer, data: LayerTensor, begin: LayerTensor, end: LayerTensor, strides: LayerTensor) -> Expr:
    require(begin.sizes(1) == end.shape == strides.shape, "begin, end and strides must have one length")
    require(begin.sizes()[0] <= _MOST_ENTRIES, "the subscript has too many entries")
    steps = strides.integers if strides.is_constant else [take_element(strides, at) for at in range(begin.sizes()[0])]
    subscript = _Subscript(layer, data.rank, begin, end, steps)
    is_constant = all(each.is_constant for each in (begin, end, strides))
    is_constant &= dims.is_static(data.shape) or not subscript.is_offset
    part = (subscript.with_constant_bounds if is_constant else subscript.with_computed_bounds)(data.expr)
    result = call("squeeze", part, axis=subscript.dropped) if subscript.dropped else part
    for axis in subscript.added:
        result = call("expand_dims", result, axis=axis)
    shape = tensor_type(result).shape
    return layer.reshape(part, shape) if layer.follows_tvm and shape and dims.is_static(shape) else result


@converter("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(layer: Layer, data: LayerTensor, update: LayerTensor, begin: LayerTensor) -> Expr:
    """The start is moved, if need be, so that the whole update fits."""
    whole, part = data.sizes(), update.sizes(data.rank)
    require(begin.shape == (data.rank,) and all(map(int.__le__, part, whole)), "the update does not fit the data")
    if part == whole:
        return call("copy", update.expr)
    limit = const([size - length for size, length in zip(whole, part)], "int32")
    starts = call("minimum", cast_to(call("clip", begin.expr, a_min=0, a_max=_FAR), "int32"), limit)
    count = max(axis for axis in range(data.rank) if part[axis] != whole[axis]) + 1
    lines = (make_range(0, length) + cut(starts, 0, axis, axis + 1) for axis, length in enumerate(part[:count]))
    grids = (
        stretch_to(reshape_to(line, (part[axis], *[1] * (count - axis - 1))), part[:count])
        for axis, line in enumerate(lines)
    )
    return call("scatter_nd", data.expr, call("stack", tuple_of(grids), axis=0), update.expr)
