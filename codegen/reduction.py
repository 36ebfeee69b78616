"""The two forms that a schedule can give a reduction."""

import math

from relay.codegen.indices import Point, make_index, unravel
from relay.codegen.scalars import Scalar, cast, combine, get_identity
from relay.codegen.schedule import Reduction
from relay.codegen.tensors import Cost, Element, Fold, Map, Reader, Rows


def unroll_reduction(reduction: Reduction) -> Map:
    """Writes out the window, so that the result fuses and vectorises like any elementwise operator."""
    operator, term, window, shape, dtype, uses, order, _ = reduction
    count = math.prod(window)

    def element(read: Reader, point: Point) -> Scalar:
        terms = [cast(term(read, point, unravel(make_index(tap), window)), dtype) for tap in range(count)]
        return combine(operator, terms or [get_identity(operator, dtype)])

    copied = [use._replace(copies=use.copies * count) for use in uses]
    return Map(shape=shape, dtype=dtype, uses=copied, order=order, element=element, cost=Cost.HEAVY)


def fold_rows(reduction: Reduction) -> Rows:
    operator, term, window, shape, dtype, uses, order, _ = reduction

    def row(fold: Fold, point: Point) -> Element:
        total = fold(operator, dtype, lambda read, tap: cast(term(read, point, tap), dtype))
        return lambda read, tap: total

    return Rows(shape=shape, dtype=dtype, uses=uses, order=order, window=window, row=row)
