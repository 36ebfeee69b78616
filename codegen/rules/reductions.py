"""Reductions along axes."""

import math
from functools import partial

from relay.codegen.indices import Point, collapse_axes, get_index_dtype, ravel, replace_axes
from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, compare, every, get_identity, get_wide_dtype, select, widen
from relay.codegen.schedule import Reduction, get_schedule
from relay.codegen.tensors import Element, Fold, LazyTensor, Reader, Rows, Use, permute
from relay.codegen.views import convert, reshape
from relay.ir.attrs import Ints
from relay.ir.ops.reductions import reduced_axes
from relay.ir.types import TensorType

_OPERATORS = {"all": "minimum", "any": "maximum", "max": "maximum", "min": "minimum", "prod": "multiply", "sum": "add"}


def _reduce(
    name: str, result: TensorType, data: LazyTensor, *, axis: Ints | None, keepdims: bool, exclude: bool
) -> LazyTensor:
    axes = tuple(sorted(reduced_axes(data.rank, axis, exclude), key=data.order.index))
    data = convert(data, "bool") if name in ("all", "any") else data
    window = permute(data.shape, axes)
    schedule = get_schedule()
    dtype = schedule.choose_accumulator(data, axes, math.prod(window)) if name == "sum" else get_wide_dtype(data.dtype)
    reduction = Reduction(
        _OPERATORS[name],
        lambda read, point, tap: read(data, replace_axes(point, axes, tap)),
        window=window,
        shape=collapse_axes(data.shape, axes),
        dtype=dtype,
        uses=[Use(data)],
        order=data.order,
        is_strided=data.is_strided(axes),
    )
    return reshape(convert(schedule.reduce(reduction), result.dtype), result.concrete_shape)


def _search(
    operator: str,
    result: TensorType,
    data: LazyTensor,
    *,
    axis: Ints | None,
    select_last_index: bool,
    exclude: bool,
    **_: object,
) -> LazyTensor | None:
    axes = reduced_axes(data.rank, axis, exclude)
    window = permute(data.shape, axes)
    preference = "maximum" if select_last_index else "minimum"
    position_dtype = get_index_dtype(math.prod(window))

    def row(fold: Fold, point: Point) -> Element:
        def element(read: Reader, tap: Point) -> Scalar:
            return widen(read(data, replace_axes(point, axes, tap)))

        best = fold(operator, get_wide_dtype(data.dtype), element)

        def candidate(read: Reader, tap: Point) -> Scalar:
            value = element(read, tap)
            loses = every(compare(value, "!=", best), compare(value, "==", value))  # NaN wins.
            return select(
                loses, get_identity(preference, position_dtype), ravel(tap, window).as_element(position_dtype)
            )

        found = fold(preference, position_dtype, candidate)
        return lambda read, tap: found

    if 0 in window:
        return None
    positions = Rows(
        shape=collapse_axes(data.shape, axes),
        dtype=position_dtype,
        uses=[Use(data)],
        order=data.order,
        window=window,
        row=row,
    )
    return reshape(convert(positions, result.dtype), result.concrete_shape)


for _name in _OPERATORS:
    rule(_name)(partial(_reduce, _name))
rule("argmax")(partial(_search, "maximum"))
rule("argmin")(partial(_search, "minimum"))
