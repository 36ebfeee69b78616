"""The forms that reductions and contractions take on a GPU, by their sizes."""

import math

from relay.codegen.contraction import (
    Operand,
    gather_elements,
    gather_matrices,
    get_sum_dtype,
    narrow_operands,
    reduce_products,
    subtract_zero_points,
)
from relay.codegen.indices import Extents, Index, Point, count_points, make_point, unravel
from relay.codegen.reduction import fold_rows, unroll_reduction
from relay.codegen.scalars import Scalar, cast, get_identity, select
from relay.codegen.schedule import Contraction, Placement, Reduction
from relay.codegen.tensors import LazyTensor, Load, Product, Reader, Use, find_loads, measure_contiguity
from relay.codegen.views import convert, pad, store_copy
from relay.cuda.printer import get_vector_width
from relay.interp.sizes import estimate, is_fixed, surely
from relay.ir import dtypes

MAX_UNROLLED = 49
_LEAST_TILED = 4
"""With fewer rows, columns or terms than this, a tile would be mostly padding, and nothing much is read twice."""
_LEAST_PART, _ENOUGH_SUMS = 2048, 1 << 17


def reduce(reduction: Reduction) -> LazyTensor:
    operator, term, window, shape, dtype, _, order, is_strided = reduction
    count = math.prod(window)
    if is_fixed(count) and count <= MAX_UNROLLED:
        return unroll_reduction(reduction)
    least_part, enough_rows = (256, 1 << 15) if is_strided else (4096, 2048)
    parts = min(estimate(count) // least_part, enough_rows // max(count_points(shape), 1), 1024)
    if parts < 8 or not is_fixed(count):
        return fold_rows(reduction)

    # A few long rows would leave most of the chip idle, so a first kernel reduces parts of them.
    length = -(-count // parts // 16) * 16

    def part_term(read: Reader, point: Point, tap: Point) -> Scalar:
        position = point[0] * length + tap[0]
        value = cast(term(read.when(position < count), point[1:], unravel(position, window)), dtype)
        return select(position < count, value, get_identity(operator, dtype))

    part_order = (0, *(axis + 1 for axis in order)) if order else ()
    partial = fold_rows(reduction._replace(term=part_term, window=(length,), shape=(parts, *shape), order=part_order))
    total = reduction._replace(term=lambda read, point, tap: read(partial, tap + point), window=(parts,))
    return fold_rows(total._replace(uses=[Use(partial)]))


def _is_tiled(*sizes: int) -> bool:
    return not any(surely(size < _LEAST_TILED) for size in sizes)


def is_large(dtype: str, *sizes: int) -> bool:
    """Whether a kernel that rearranges an operand costs less than gathering narrow elements one by one in each tile."""
    _, rows, columns, _ = map(estimate, sizes)
    return dtypes.bits(dtype) < 32 and min(rows, columns) >= 64 and count_points(sizes) >= 1 << 30


def contract(contraction: Contraction) -> LazyTensor:
    sizes = (contraction.batches, contraction.lhs.rows, contraction.rhs.rows, contraction.terms)
    result, is_last = contraction.result, contraction.has_channels_last
    left, right = narrow_operands(contraction)
    taps_first = is_last or surely(contraction.depth % 16 == 0)
    if contraction.taps and taps_first and not is_last and is_large(left.tensor.dtype, *sizes):
        left = left._replace(tensor=store_copy(left.tensor, (0, *range(2, left.tensor.rank), 1)))
    lhs = gather_matrices(contraction, contraction.lhs, left, taps_first=taps_first)
    rhs = gather_matrices(contraction, contraction.rhs, right, taps_first=taps_first)
    # A tiled result keeps its channels last in memory, whatever its layout, so that the next can load vectors.
    order = result.channels_last if is_last or _is_tiled(*sizes[1:]) else ()
    sums = _sum_products(lhs, rhs, result, get_sum_dtype(contraction.dtype), order)
    sums = subtract_zero_points(sums, Operand(lhs, left.zero), Operand(rhs, right.zero), result)
    return convert(sums, contraction.dtype)


def _sum_products(
    lhs: LazyTensor, rhs: LazyTensor, result: Placement, dtype: str, order: tuple[int, ...]
) -> LazyTensor:
    (batches, rows, depth), columns = lhs.shape, rhs.shape[1]
    if not _is_tiled(rows, columns, depth):
        if estimate(batches) > 1 and rhs.fixed and order[-1:] == (result.channel_axis,):
            rhs = _pack(rhs, rhs.shape, order=(2, 0, 1))  # A depthwise weight gets its channels last, like the data's.
        elif estimate(depth) > MAX_UNROLLED:
            lhs, rhs = _make_streamable(lhs), _make_streamable(rhs)
        return reduce(reduce_products(lhs, rhs, result, dtype, order))

    parts = min(estimate(depth) // _LEAST_PART, _ENOUGH_SUMS // max(count_points((batches, rows, columns)), 1))
    if parts >= 8 and is_fixed(depth):
        # Too few tiles for the chip, even with each split among its warps: parts of the sums become batches.
        shape = (batches * parts, rows, columns)
        partial = _sum_products(_split(lhs, parts), _split(rhs, parts), Placement(shape, tuple, tuple), dtype, ())

        def part(read: Reader, point: Point, number: Point) -> Scalar:
            batch, m, n = result.locate(point)
            return read(partial, (batch * parts + number[0], m, n))

        return reduce(Reduction("add", part, (parts,), result.shape, dtype, [Use(partial)], order))

    uses = [Use(_make_streamable(side, is_large(side.dtype, batches, rows, columns, depth))) for side in (lhs, rhs)]
    return Product(
        shape=result.shape, dtype=dtype, uses=uses, order=order, place=result.place, channel_axis=result.channel_axis
    )


def _split(matrices: LazyTensor, parts: int) -> LazyTensor:
    batches, rows, depth = matrices.shape
    length = -(-depth // parts // 16) * 16

    def locate(batch: Index, row: Index, k: Index) -> tuple[Point, Scalar]:
        k += batch % parts * length
        return (batch // parts, row, k), k < depth

    return gather_elements(Operand(matrices), (batches * parts, rows, length), locate)


def _make_streamable(matrices: LazyTensor, in_each_run: bool = False) -> LazyTensor:
    """`matrices`, rearranged to load 128 bits at a time along `k`, if that is done once or pays `in_each_run`."""
    batches, rows, depth = matrices.shape
    width, point = get_vector_width(matrices.dtype), make_point(matrices.shape)
    value = Reader(views_only=True)(matrices, point)
    while value.opcode == "cast" and not matrices.fixed:  # It joins the kernel before it, or else takes whole vectors.
        (value,) = value.args
    run = measure_contiguity([value], point[2])
    if (isinstance(value, Load) and run and not run % width) or not (matrices.fixed or in_each_run):
        return matrices
    return _pack(matrices, (batches, rows, -(-depth // width) * width))


def _pack(matrices: LazyTensor, shape: Extents, order: tuple[int, ...] = (0, 1, 2)) -> LazyTensor:
    """A copy, unless it would be much larger than what `matrices` are a view of."""
    loads = find_loads(Reader(views_only=True)(matrices, make_point(matrices.shape)))
    if 4 * sum(estimate(load.detail.size) for load in loads) < estimate(matrices.size):
        return matrices
    return store_copy(pad(matrices, shape, (0, 0, 0)), order)
