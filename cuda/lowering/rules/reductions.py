"""Reductions along axes."""

import math
from collections.abc import Callable
from functools import partial

from relay.cuda.lowering.indices import Extents, Point, ravel
from relay.cuda.lowering.reduction import reduction
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import Value, compare, every, identity, select, wide, widened
from relay.cuda.lowering.tensors import Element, Fold, Reader, Rows, Tensor, Use, permuted
from relay.cuda.lowering.views import converted, reshaped
from relay.ir.attrs import Ints
from relay.ir.ops.reductions import reduced_axes
from relay.ir.types import TensorType

_OPERATORS = {"all": "minimum", "any": "maximum", "max": "maximum", "min": "minimum", "prod": "multiply", "sum": "add"}


def _reader(data: Tensor, axes: Ints) -> Callable[[Reader, Point, Point], Value]:
    """Reads `data` at a point, with a tap in place of its indices for `axes`."""

    def term(read: Reader, point: Point, tap: Point) -> Value:
        reduced = dict(zip(axes, tap))
        return read(data, (reduced.get(axis, index) for axis, index in enumerate(point)))

    return term


def _kept(data: Tensor, axes: Ints) -> Extents:
    return tuple(1 if axis in axes else size for axis, size in enumerate(data.shape))


def _reduce(name: str, result: TensorType, data: Tensor, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Tensor:
    axes = tuple(sorted(reduced_axes(data.rank, axis, exclude), key=data.order.index))
    data = converted(data, "bool") if name in ("all", "any") else data
    total = reduction(
        _OPERATORS[name],
        _reader(data, axes),
        window=permuted(data.shape, axes),
        shape=_kept(data, axes),
        dtype=wide(data.dtype),
        uses=[Use(data)],
        order=data.order,
        strided=[axis for axis in data.order if data.shape[axis] > 1][-1:] != list(axes[-1:]),
    )
    return reshaped(converted(total, result.dtype), result.concrete_shape)


def _search(
    operator: str,
    result: TensorType,
    data: Tensor,
    *,
    axis: Ints | None,
    select_last_index: bool,
    exclude: bool,
    **_: object,
) -> Tensor | None:
    axes = reduced_axes(data.rank, axis, exclude)
    window, term = permuted(data.shape, axes), _reader(data, axes)
    preference, position_dtype = (
        "maximum" if select_last_index else "minimum",
        "int32" if math.prod(window) < 2**31 else "int64",
    )

    def row(fold: Fold, point: Point) -> Element:
        best = fold(operator, wide(data.dtype), lambda read, tap: widened(term(read, point, tap)))

        def candidate(read: Reader, tap: Point) -> Value:
            value = widened(term(read, point, tap))
            loses = every(compare(value, "!=", best), compare(value, "==", value))  # NaN wins.
            return select(loses, identity(preference, position_dtype), ravel(tap, window).number(position_dtype))

        found = fold(preference, position_dtype, candidate)
        return lambda read, tap: found

    if 0 in window:
        return None
    positions = Rows(
        shape=_kept(data, axes), dtype=position_dtype, uses=[Use(data)], order=data.order, window=window, row=row
    )
    return reshaped(converted(positions, result.dtype), result.concrete_shape)


for _name in _OPERATORS:
    rule(_name)(partial(_reduce, _name))
rule("argmax")(partial(_search, "maximum"))
rule("argmin")(partial(_search, "minimum"))
