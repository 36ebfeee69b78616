"""Making and rearranging values. Each helper uses Relay's static operator wherever the sizes allow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from relay.frontend.onnx_import.sizes import Size, broadcast_sizes, divide_exactly, is_natural, max_size, total
from relay.frontend.onnx_import.values import ShapedExpr, constant, op, scalar, vector
from relay.ir import dims, dtypes
from relay.ir.errors import RelayTypeError

END = 2**63 - 1
"""The end of a slice that reaches past any axis. Its negation does so backwards."""
_COPY, _INFER, _MERGE, _SPLIT = 0, -1, -3, -4


def is_static(items: Sequence[Size]) -> bool:
    return all(isinstance(item, int) for item in items)


def axis_of(data: ShapedExpr, axis: int) -> int:
    if not -data.rank <= axis < data.rank:
        raise RelayTypeError(f"axis {axis} is out of range for {data.type}")
    return axis % data.rank


def replace_axis(shape: Sequence[Any], axis: int, *items: Any) -> list[Any]:
    return [*shape[:axis], *items, *shape[axis + 1 :]]


def _reshape_codes(old: Sequence[Size], new: Sequence[Size | None]) -> list[int] | None:
    """The `newshape` that gives `new`, in which None is whatever size is left, if there is one."""
    codes: list[int] = []
    unread, wanted = list(old), list(new)
    while wanted:
        size, following = wanted.pop(0), next(iter(wanted), None)
        source = unread.pop(0) if unread else None
        if size is None or source is None:
            codes.append(size if isinstance(size, int) else _INFER)
        elif size == source:
            codes.append(size if isinstance(size, int) else _COPY)
        elif following and isinstance(size, int) != isinstance(following, int) and size * following == source:
            codes += [_SPLIT, *(each if isinstance(each, int) else _INFER for each in (size, wanted.pop(0)))]
        elif isinstance(size, int):
            codes.append(size)
        elif unread and size == source * unread[0]:
            codes.append(_MERGE)
            unread.pop(0)
        else:
            codes.append(_INFER)
    return codes if codes.count(_INFER) - codes.count(_SPLIT) <= 1 else None


def reshape(data: ShapedExpr, shape: Sequence[Size | None]) -> ShapedExpr:
    """`data` in `shape`, where 0 is a size and one None is whatever size is left."""
    if None in shape:
        old, new = Counter(data.shape), Counter(size for size in shape if size is not None)
        left = divide_exactly(total((old - new).elements()), total((new - old).elements()))
        shape = [left if size is None else size for size in shape]
    if tuple(shape) == data.shape:
        return data
    if all(isinstance(size, int) for size in shape):
        return op("reshape", data, newshape=shape, allowzero=0 in shape)
    if 0 not in shape and (codes := _reshape_codes(data.shape, shape)):
        return op("reshape", data, newshape=codes, sizes=shape)
    wanted = vector([_INFER if size is None else size for size in shape])
    return op("dyn.reshape", data, wanted, allowzero=True, sizes=shape)


def flatten_tensor(data: ShapedExpr) -> ShapedExpr:
    return reshape(data, [total(data.shape)])


def unsqueeze(data: ShapedExpr, *axes: int) -> ShapedExpr:
    """`data` with a size of 1 at each of `axes`, which are those of the result."""
    for axis in sorted(dims.normalize_axes(axes, data.rank + len(axes))):
        data = op("expand_dims", data, axis=axis)
    return data


def squeeze(data: ShapedExpr, *axes: int) -> ShapedExpr:
    return op("squeeze", data, axis=axes) if axes else data


def align_to_axis(data: ShapedExpr, axis: int, rank: int) -> ShapedExpr:
    """`data` with trailing sizes of 1, so that its first axis broadcasts along `axis` of a tensor of `rank`."""
    added = rank - axis - data.rank
    return op("expand_dims", data, axis=data.rank, num_newaxis=added) if added and data.rank else data


def transpose(data: ShapedExpr, axes: Sequence[int]) -> ShapedExpr:
    return data if list(axes) == list(range(data.rank)) else op("transpose", data, axes=axes)


def move_axis(data: ShapedExpr, source: int, destination: int) -> ShapedExpr:
    axes = replace_axis(range(data.rank), axis_of(data, source))
    axes.insert(axis_of(data, destination), source % data.rank)
    return transpose(data, axes)


def _columns(shapes: Sequence[Sequence[Size]]) -> list[tuple[Size, ...]]:
    rank = len(dims.broadcast(*map(tuple, shapes)))
    return list(zip(*([*[1] * (rank - len(each)), *each] for each in shapes)))


def broadcast_shape(*shapes: Sequence[Size]) -> list[Size]:
    return list(map(broadcast_sizes, _columns(shapes)))


def elementwise(name: str, *inputs: ShapedExpr) -> ShapedExpr:
    """An operator that broadcasts. A mask that one layer was stretched over needs no stretching in the next."""
    result = op(name, *inputs)
    if len({each.shape for each in inputs if not each.type.is_static}) <= 1:
        return result
    return ShapedExpr(result.expr, list(map(broadcast_sizes, _columns([each.shape for each in inputs]), result.shape)))


def broadcast_to(data: ShapedExpr, shape: Sequence[Size]) -> ShapedExpr:
    if tuple(shape) == data.shape:
        return data
    if is_static(shape):
        return op("broadcast_to", data, shape=shape)
    return op("dyn.broadcast_to", data, vector(shape), dtype=data.dtype, sizes=shape)


def full(shape: Sequence[Size], fill: ShapedExpr | float, dtype: str = "") -> ShapedExpr:
    fill = fill if isinstance(fill, ShapedExpr) else constant(fill, dtype)
    if is_static(shape):
        return op("full", fill, shape=shape, dtype=fill.dtype)
    return op("dyn.full", fill, vector(shape), dtype=fill.dtype, sizes=shape)


def iota(count: Size, dtype: str = "int64") -> ShapedExpr:
    """0, 1 and so on."""
    return op("arange", 0, scalar(count), 1, dtype="int64", sizes=[max_size(count, 0)]).cast(dtype)


def take(data: ShapedExpr, indices: ShapedExpr | int, axis: int = 0) -> ShapedExpr:
    """A negative index counts from the end, and one out of range is an error."""
    return op("take", data, indices if isinstance(indices, ShapedExpr) else scalar(indices), axis=axis, mode="fast")


def concatenate(parts: Sequence[ShapedExpr], axis: int) -> ShapedExpr:
    return parts[0] if len(parts) == 1 else op("concatenate", list(parts), axis=axis)


def stack(parts: Sequence[ShapedExpr], axis: int) -> ShapedExpr:
    return op("stack", list(parts), axis=axis)


def _slice_length(*size_and_bounds: Size) -> int | None:
    if not dims.is_static(size_and_bounds):
        return None
    size, start, stop, step = size_and_bounds
    return len(range(size)[start:stop:step]) if step else None


def slice_axes(data: ShapedExpr, parts: Mapping[int, tuple[Size, Size, Size]]) -> ShapedExpr:
    """Python's `start:stop:step` along some axes, which count from the front."""
    shape: list[Size | None] = list(data.shape)
    bounds = {}
    for axis, (start, stop, step) in sorted(parts.items()):
        size = data.shape[axis]
        if isinstance(step, int) and step > 0 and is_natural(stop - size):
            stop = size if isinstance(size, int) else END
        if (start, step) != (0, 1) or stop not in (size, END):
            bounds[axis] = start, stop, step
            shape[axis] = _slice_length(size, start, stop, step)
    if not bounds:
        return data
    if all(map(is_static, bounds.values())):
        begin, end, strides = zip(*bounds.values())
        return op("strided_slice", data, begin=begin, end=end, strides=strides, axes=list(bounds))
    columns = zip(*(bounds.get(axis, (0, END, 1)) for axis in range(max(bounds) + 1)))
    return op("dyn.strided_slice", data, *map(vector, columns), sizes=shape)


def cut(data: ShapedExpr, axis: int, start: Size, stop: Size) -> ShapedExpr:
    """The part from `start` to `stop`, which the caller knows to lie within the axis."""
    axis = axis_of(data, axis)
    part = slice_axes(data, {axis: (start, stop, 1)})
    return part if part.type.is_static else ShapedExpr(part.expr, replace_axis(part.shape, axis, stop - start))


def pad(
    data: ShapedExpr, widths: Sequence[tuple[Size, Size]], fill: ShapedExpr | float = 0, mode: str = "constant"
) -> ShapedExpr:
    """`widths` go before and after the last axes. A negative one cuts."""
    widths = [*[(0, 0)] * (data.rank - len(widths)), *widths]
    if all(pair == (0, 0) for pair in widths):
        return data
    fill = fill if isinstance(fill, ShapedExpr) else constant(fill, data.dtype)
    if all(map(is_static, widths)):
        return op("nn.pad", data, fill, pad_width=widths, pad_mode=mode)
    table = reshape(vector([width for pair in widths for width in pair]), [data.rank, 2])
    shape = [size + before + after for size, (before, after) in zip(data.shape, widths)]
    return op("dyn.nn.pad", data, table, fill, pad_mode=mode, sizes=shape)


def where(condition: ShapedExpr, x: ShapedExpr | float, y: ShapedExpr | float) -> ShapedExpr:
    return op("where", condition, x, y)


def equal(lhs: ShapedExpr, rhs: ShapedExpr | Size | float) -> ShapedExpr:
    return op("equal", lhs, rhs)


def clamp(data: ShapedExpr, low: ShapedExpr | Size | float, high: ShapedExpr | Size | float) -> ShapedExpr:
    return op("minimum", op("maximum", data, low), high)


def lowest(dtype: str) -> float:
    return -np.inf if dtypes.is_float(dtype) else dtypes.integer_range(dtype)[0]


def round_half_even(data: ShapedExpr) -> ShapedExpr:
    """ONNX's rounding. Relay's `round` takes halves away from zero."""
    is_half = equal(op("abs", data - op("trunc", data)), 0.5)
    return where(is_half, op("round", data * 0.5) * 2, op("round", data))
