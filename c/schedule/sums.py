"""What the schedules of products share."""

from __future__ import annotations

import math

from relay.c.schedule.loops import Channelwise
from relay.c.vectors import VectorPrinter
from relay.codegen.bounds import Bounds, get_range
from relay.codegen.contraction import Operand, get_sum_dtype, reduce_products, subtract_zero_points
from relay.codegen.indices import Extents, Point, is_inside, make_counter, make_point, ravel
from relay.codegen.reduction import fold_rows
from relay.codegen.scalars import Scalar
from relay.codegen.schedule import Contraction
from relay.codegen.tensors import LazyTensor, Product
from relay.codegen.views import convert
from relay.interp.sizes import surely, upper_bound
from relay.ir import dtypes


def finish_sums(contraction: Contraction, sums: LazyTensor, lhs: Operand, rhs: Operand) -> LazyTensor:
    return convert(subtract_zero_points(sums, lhs, rhs, contraction.result), contraction.dtype)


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
    ends = [
        size
        if surely(index.high < size)
        else max(index.high + 1, size)
        if surely(index.high + 1 >= size) or type(size) is int
        else size + _bound_excess(index.high + 1 - size)
        for index, size in zip(point, source.shape)
    ]
    return tuple(start + end for start, end in zip(before, ends)), tuple(before)


def _bound_excess(excess: int) -> int:
    """A fixed number that a size is sure not to pass. The guard that says so always holds, as windows stay near."""
    bound = estimate_excess = max(getattr(excess, "hint", excess), 0) + 8
    return bound if excess <= estimate_excess else int(excess)


def shift_windows(contraction: Contraction, start: Extents) -> Contraction:
    """For a left operand that has been padded, so that every tap exists."""
    from relay.codegen.scalars import TRUE

    def gather(*args: object) -> tuple[Point, Scalar]:
        point, _ = contraction.lhs.gather(*args)  # type: ignore[arg-type]
        return tuple(index + offset for index, offset in zip(point, start)), TRUE

    return contraction._replace(lhs=contraction.lhs._replace(gather=gather))


def make_sum(code: VectorPrinter, product: Product, name: str) -> Scalar:
    """A variable for one of the product's sums, with the bounds that the dtypes of its factors give."""
    if dtypes.is_float(product.dtype):
        return code.make_variable(name, product.dtype)
    factors = [get_range(side.dtype).magnitude for side in product.inputs[:2]]
    reach = math.prod(factors) * upper_bound(math.prod(product.term_shape))
    return code.make_variable(name, product.dtype, Bounds(-reach, reach))
