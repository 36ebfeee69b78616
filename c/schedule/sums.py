"""What the schedules of products share."""

from __future__ import annotations

import math

from relay.c.schedule.loops import Channelwise, depends_on, list_values
from relay.c.vectors import VectorPrinter
from relay.codegen.bounds import Bounds, get_range
from relay.codegen.contraction import Operand, get_sum_dtype, reduce_products, subtract_zero_points
from relay.codegen.indices import Extents, Index, Point, is_inside, make_counter, make_point, ravel
from relay.codegen.reduction import fold_rows
from relay.codegen.scalars import TRUE, Scalar
from relay.codegen.schedule import Contraction
from relay.codegen.tensors import LazyTensor, Load, Product, find_loads
from relay.codegen.views import convert
from relay.interp.sizes import estimate, is_fixed, surely, upper_bound
from relay.ir import dtypes

_LONGEST_STRIDE = 8


def finish_sums(
    contraction: Contraction, sums: LazyTensor, left: Operand, right: Operand, lhs: LazyTensor, rhs: LazyTensor
) -> LazyTensor:
    """`lhs` and `rhs` are the matrices of the two operands."""
    exact = subtract_zero_points(sums, Operand(lhs, left.zero), Operand(rhs, right.zero), contraction.result)
    return convert(exact, contraction.dtype)


def list_column_loads(value: Scalar, row: Index, total: Scalar) -> list[Load]:
    """What an epilogue reads that is the same for all the sums of a column, such as its bias."""
    return [load for load in find_loads(value) if not depends_on(load, row) and total not in list_values(load)]


def reduce_terms(contraction: Contraction, lhs: LazyTensor, rhs: LazyTensor, order: tuple[int, ...]) -> LazyTensor:
    """Each sum by itself, in a loop for each axis of the window."""
    window = (*contraction.taps, contraction.depth)
    flat = reduce_products(lhs, rhs, contraction.result, get_sum_dtype(contraction.dtype), order)
    return fold_rows(
        flat._replace(window=window, term=lambda read, point, tap: flat.term(read, point, (ravel(tap, window),)))
    )


def make_channelwise(contraction: Contraction, lhs: LazyTensor, rhs: LazyTensor) -> Channelwise:
    rows = reduce_terms(contraction, lhs, rhs, contraction.result.channels_last)
    assert contraction.result.channel_axis is not None
    return Channelwise(**vars(rows), channel_axis=contraction.result.channel_axis)


def is_depthwise(contraction: Contraction) -> bool:
    is_convolution = bool(contraction.taps) and contraction.result.channel_axis is not None
    return is_convolution and surely(contraction.depth == 1) and not surely(contraction.batches == 1)


def find_window_box(contraction: Contraction, source: LazyTensor) -> tuple[Extents, Extents] | None:
    """The shape that the windows cover, and where `source` starts in it. None if more than padding is missing."""
    batch, k = make_counter("batch", contraction.batches), make_counter("k", contraction.depth)
    row = ravel(make_point(contraction.lhs.row_shape, "row"), contraction.lhs.row_shape)
    point, exists = contraction.lhs.gather(batch, row, k, make_point(contraction.taps, "tap"))
    if not contraction.taps or exists is not is_inside(point[2:], source.shape[2:]):
        return None
    before = [0 if surely(index.low >= 0) else -index.low for index in point]
    after = (_bound_excess(index.high + 1 - size) for index, size in zip(point, source.shape))
    return tuple(map(sum, zip(before, source.shape, after))), tuple(before)


def _bound_excess(excess: int) -> int:
    """With a stride and a size that varies, it depends on a remainder. A guard that always holds then bounds it."""
    if is_fixed(excess) or surely(excess <= 0):
        return max(upper_bound(excess), 0)
    room = max(estimate(excess), 0) + _LONGEST_STRIDE
    return room if excess <= room else int(excess)


def shift_windows(contraction: Contraction, start: Extents) -> Contraction:
    """For a left operand that has been padded, so that every tap exists."""

    def gather(batch: Index, row: Index, k: Index, tap: Point) -> tuple[Point, Scalar]:
        point, _ = contraction.lhs.gather(batch, row, k, tap)
        return tuple(index + offset for index, offset in zip(point, start)), TRUE

    return contraction._replace(lhs=contraction.lhs._replace(gather=gather))


def make_sum(code: VectorPrinter, product: Product, name: str) -> Scalar:
    """A variable for one of the product's sums, with the bounds that the dtypes of its factors give."""
    if dtypes.is_float(product.dtype):
        return code.make_variable(name, product.dtype)
    factors = [get_range(side.dtype).magnitude for side in product.inputs[:2]]
    reach = math.prod(factors) * upper_bound(math.prod(product.term_shape))
    return code.make_variable(name, product.dtype, Bounds(-reach, reach))
