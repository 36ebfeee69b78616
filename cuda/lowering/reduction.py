"""Builds a reduction in the form that suits its size."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from relay.cuda.lowering.indices import Extents, Point, fixed, unravel
from relay.cuda.lowering.scalars import Value, cast, combined, identity, select
from relay.cuda.lowering.tensors import Cost, Element, Fold, Map, Reader, Rows, Tensor, Use

Term: TypeAlias = Callable[[Reader, Point, Point], Value]

MAX_UNROLLED = 49
"""A window of at most so many elements is written out, and then vectorises like any elementwise operator."""


def reduction(
    operator: str,
    term: Term,
    *,
    window: Extents,
    shape: Extents,
    dtype: str,
    uses: Sequence[Use],
    order: tuple[int, ...] = (),
    strided: bool = False,
) -> Tensor:
    """The tensor whose element at `point` combines `term(read, point, tap)`, in `dtype`, for each tap of `window`.

    `strided` says that neighbours in memory belong to different windows, so that few threads can share one.
    """
    count, rows = math.prod(window), math.prod(shape)
    if count <= MAX_UNROLLED:

        def element(read: Reader, point: Point) -> Value:
            terms = [cast(term(read, point, unravel(fixed(tap), window)), dtype) for tap in range(count)]
            return combined(operator, terms or [identity(operator, dtype)])

        copied = [use._replace(copies=use.copies * count) for use in uses]
        return Map(shape=shape, dtype=dtype, uses=copied, order=order, element=element, cost=Cost.HEAVY)

    least_part, enough_rows = (256, 1 << 15) if strided else (4096, 2048)
    parts = min(count // least_part, enough_rows // max(rows, 1), 1024)
    if parts < 8:
        return _rows(operator, term, window, shape, dtype, uses, order)

    # A few long rows would leave most of the chip idle, so a first kernel reduces parts of them.
    length = -(-count // parts // 16) * 16

    def part_term(read: Reader, point: Point, tap: Point) -> Value:
        position = point[0] * length + tap[0]
        value = cast(term(read.when(position < count), point[1:], unravel(position, window)), dtype)
        return select(position < count, value, identity(operator, dtype))

    part_order = (0, *(axis + 1 for axis in order)) if order else ()
    partial = _rows(operator, part_term, (length,), (parts, *shape), dtype, uses, part_order)
    total: Term = lambda read, point, tap: read(partial, tap + point)  # noqa: E731
    return _rows(operator, total, (parts,), shape, dtype, [Use(partial)], order)


def _rows(
    operator: str, term: Term, window: Extents, shape: Extents, dtype: str, uses: Sequence[Use], order: tuple[int, ...]
) -> Rows:
    def row(fold: Fold, point: Point) -> Element:
        total = fold(operator, dtype, lambda read, tap: cast(term(read, point, tap), dtype))
        return lambda read, tap: total

    return Rows(shape=shape, dtype=dtype, uses=uses, order=order, window=window, row=row)
