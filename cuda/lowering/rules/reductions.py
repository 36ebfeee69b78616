"""Reductions along axes."""

import math
from functools import partial

from relay.cuda.lowering.indices import Point, moved, ravel, without
from relay.cuda.lowering.reduction import reduction
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import Value, compare, every, identity, select, wide, widened
from relay.cuda.lowering.tensors import Element, Fold, Reader, Rows, Tensor, Use, permuted
from relay.cuda.lowering.views import converted, reshaped
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.ops.reductions import reduced_axes
from relay.ir.types import TensorType

_OPERATORS = {"all": "minimum", "any": "maximum", "max": "maximum", "min": "minimum", "prod": "multiply", "sum": "add"}

_LONGEST_STRIDED_SUM, _LONGEST_SUM = 1 << 9, 1 << 17
"""In a longer sum, a thread may have so many terms to add one after another that float32 drifts."""


def _is_strided(data: Tensor, axes: Ints) -> bool:
    """Whether neighbours in memory belong to different reductions over `axes`."""
    return all(axis not in axes for axis in [axis for axis in data.order if data.shape[axis] > 1][-1:])


def accumulator(data: Tensor, axes: Ints, count: int) -> str:
    """The dtype in which to add `count` elements that lie along `axes`."""
    is_long = count > (_LONGEST_STRIDED_SUM if _is_strided(data, axes) else _LONGEST_SUM)
    return "float64" if is_long and dtypes.is_float(data.dtype) else wide(data.dtype)


def _reduce(name: str, result: TensorType, data: Tensor, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Tensor:
    axes = tuple(sorted(reduced_axes(data.rank, axis, exclude), key=data.order.index))
    data = converted(data, "bool") if name in ("all", "any") else data
    window = permuted(data.shape, axes)
    total = reduction(
        _OPERATORS[name],
        lambda read, point, tap: read(data, moved(point, axes, tap)),
        window=window,
        shape=without(data.shape, axes),
        dtype=accumulator(data, axes, math.prod(window)) if name == "sum" else wide(data.dtype),
        uses=[Use(data)],
        order=data.order,
        strided=_is_strided(data, axes),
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
    window = permuted(data.shape, axes)
    preference = "maximum" if select_last_index else "minimum"
    position_dtype = "int32" if math.prod(window) < 2**31 else "int64"

    def row(fold: Fold, point: Point) -> Element:
        best = fold(operator, wide(data.dtype), lambda read, tap: widened(read(data, moved(point, axes, tap))))

        def candidate(read: Reader, tap: Point) -> Value:
            value = widened(read(data, moved(point, axes, tap)))
            loses = every(compare(value, "!=", best), compare(value, "==", value))  # NaN wins.
            return select(loses, identity(preference, position_dtype), ravel(tap, window).number(position_dtype))

        found = fold(preference, position_dtype, candidate)
        return lambda read, tap: found

    if 0 in window:
        return None
    positions = Rows(
        shape=without(data.shape, axes),
        dtype=position_dtype,
        uses=[Use(data)],
        order=data.order,
        window=window,
        row=row,
    )
    return reshaped(converted(positions, result.dtype), result.concrete_shape)


for _name in _OPERATORS:
    rule(_name)(partial(_reduce, _name))
rule("argmax")(partial(_search, "maximum"))
rule("argmin")(partial(_search, "minimum"))
