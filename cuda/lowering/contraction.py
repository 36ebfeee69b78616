"""Builds sums of products. Dense layers, matrix products and convolutions all come down to one form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from relay.cuda.lowering.code import vector_width
from relay.cuda.lowering.fusion import readers_of
from relay.cuda.lowering.indices import Extents, Index, Point, fixed, variable
from relay.cuda.lowering.reduction import MAX_UNROLLED, reduction
from relay.cuda.lowering.scalars import Cast, Value, cast, operate, wide
from relay.cuda.lowering.tensors import (
    Cost,
    Load,
    Map,
    Move,
    Product,
    Reader,
    Repeat,
    Tensor,
    Use,
    constant_of,
    contiguity,
    loads_in,
)
from relay.cuda.lowering.views import constant, converted, copied, padded, pointwise
from relay.ir import dtypes

Gather: TypeAlias = Callable[[Index, Index, Index], tuple[Point, Value]]
"""From `(batch, row, k)` to a point of an input, and whether there is one. Where there is none, the factor is zero."""

_BYTES = {"int8": range(-128, 128), "uint8": range(256)}
_LEAST_TILED = 4
"""With fewer rows, columns or terms than this, a tile would be mostly padding, and nothing much is read twice."""
_LEAST_PART, _ENOUGH_SUMS = 2048, 1 << 17


class Factor(NamedTuple):
    """One side of a product, as a matrix for each batch whose rows run along `k`."""

    source: Tensor
    rows: int
    gather: Gather
    arrange: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Puts `source` in the layout that `gather` indexes."""


@dataclass(frozen=True)
class Result:
    """Where the sums go: `place` takes `(batch, m, n)` to a point of `shape`, and `locate` takes that back."""

    shape: Extents
    place: Move
    locate: Move
    order: tuple[int, ...] = ()
    channel_axis: int | None = None


def is_tiled(*sizes: int) -> bool:
    return min(sizes) >= _LEAST_TILED


def is_large(dtype: str, batches: int, rows: int, columns: int, depth: int) -> bool:
    """Whether a kernel that rearranges an operand costs less than gathering narrow elements one by one in each tile."""
    return dtypes.bits(dtype) < 32 and min(rows, columns) >= 64 and batches * rows * columns * depth >= 1 << 30


def contraction(lhs: Factor, rhs: Factor, batches: int, depth: int, result: Result, dtype: str) -> Tensor:
    """The sums over `k < depth` of `lhs[batch, m, k] * rhs[batch, n, k]`, with both converted to `dtype` first."""
    (left, left_zero), (right, right_zero) = _narrowest(lhs.source, rhs.source, dtype)
    a, b = _matrices(lhs, left, left_zero, batches, depth), _matrices(rhs, right, right_zero, batches, depth)
    sum_dtype = wide(dtype) if dtypes.is_float(dtype) else "int64" if dtypes.bits(dtype) > 32 else "int32"
    sums = _sums(a, b, result, sum_dtype)
    # Tensor cores multiply bytes, so zero points come off afterwards: (a - p)(b - q) = ab - qa - p(b - q).
    if right_zero:
        sums = _less_row_sums(sums, a, 0, right_zero, result, row_axis=1)
    if left_zero:
        sums = _less_row_sums(sums, b, right_zero, left_zero, result, row_axis=2)
    return converted(sums, dtype)


def _narrowest(lhs: Tensor, rhs: Tensor, dtype: str) -> list[tuple[Tensor, int]]:
    """Each input in the narrowest dtype that gives the same sums, with a number yet to be subtracted from it."""
    if dtypes.is_integer(dtype) and dtypes.bits(dtype) <= 32:
        found = [_as_bytes(lhs), _as_bytes(rhs)]
        if all(tensor.dtype in _BYTES for tensor, _ in found):
            return found
    if dtype == "float32" and lhs.dtype == rhs.dtype in ("float16", "bfloat16"):
        dtype = lhs.dtype
    return [(converted(lhs, dtype), 0), (converted(rhs, dtype), 0)]


def _as_bytes(tensor: Tensor) -> tuple[Tensor, int]:
    """Sees through the widening of bytes, and the subtraction of a zero point, that quantized operators expand to."""
    source, zero = tensor, 0
    if source.dtype not in ("int16", "int32"):
        return tensor, 0
    if (values := constant_of(tensor)) is not None and values.size > 1:
        least, greatest = int(values.min(initial=0)), int(values.max(initial=0))
        zero = min(127 - greatest, 0) + max(-128 - least, 0)
        return (constant((values + zero).astype(np.int8)), zero) if greatest - least < 256 else (tensor, 0)
    if isinstance(source, Map) and source.operator == "subtract":
        number = constant_of(source.inputs[1])
        if number is not None and number.size == 1:
            source, zero = source.inputs[0], int(number.item())
    if isinstance(source, Map) and source.operator == "cast" and source.shape == tensor.shape:
        (narrow,) = source.inputs
        if zero in _BYTES.get(narrow.dtype, ()):
            return narrow, zero
    return tensor, 0


def _matrices(factor: Factor, source: Tensor, zero: int, batches: int, depth: int) -> Tensor:
    source = factor.arrange(source)

    def element(read: Reader, point: Point) -> Value:
        origin, exists = factor.gather(*point)
        return read.or_else(zero, exists, source, origin)

    return Map(
        shape=(batches, factor.rows, depth), dtype=source.dtype, uses=[Use(source, Repeat.OFTEN)], element=element
    )


def _sums(lhs: Tensor, rhs: Tensor, result: Result, dtype: str) -> Tensor:
    (batches, rows, depth), columns = lhs.shape, rhs.shape[1]
    if not is_tiled(rows, columns, depth):

        def term(read: Reader, point: Point, k: Point) -> Value:
            batch, m, n = result.locate(point)
            return operate("multiply", cast(read(lhs, (batch, m, *k)), dtype), cast(read(rhs, (batch, n, *k)), dtype))

        if batches > 1 and rhs.fixed and result.order[-1:] == (result.channel_axis,):
            # A depthwise weight gets its channels last, like the data's.
            rhs = _packed(rhs, rhs.shape, order=(2, 0, 1))
        elif depth > MAX_UNROLLED:
            lhs, rhs = _streamable(lhs), _streamable(rhs)
        uses = [Use(lhs), Use(rhs)]
        return reduction("add", term, window=(depth,), shape=result.shape, dtype=dtype, uses=uses, order=result.order)

    parts = min(depth // _LEAST_PART, _ENOUGH_SUMS // max(batches * rows * columns, 1))
    if parts >= 8:
        # Too few tiles for the chip, even with each split among its warps: parts of the sums become batches.
        shape = (batches * parts, rows, columns)
        partial = _sums(_split(lhs, parts), _split(rhs, parts), Result(shape, tuple, tuple), dtype)

        def part(read: Reader, point: Point, number: Point) -> Value:
            batch, m, n = result.locate(point)
            return read(partial, (batch * parts + number[0], m, n))

        uses = [Use(partial)]
        return reduction("add", part, window=(parts,), shape=result.shape, dtype=dtype, uses=uses, order=result.order)

    return Product(
        shape=result.shape,
        dtype=dtype,
        uses=[Use(_streamable(side, is_large(side.dtype, batches, rows, columns, depth))) for side in (lhs, rhs)],
        order=result.order,
        place=result.place,
        channel_axis=result.channel_axis,
    )


def _split(matrices: Tensor, parts: int) -> Tensor:
    batches, rows, depth = matrices.shape
    length = -(-depth // parts // 16) * 16

    def gather(batch: Index, row: Index, k: Index) -> tuple[Point, Value]:
        k += batch % parts * length
        return (batch // parts, row, k), k < depth

    return _matrices(Factor(matrices, rows, gather), matrices, 0, batches * parts, length)


def _streamable(matrices: Tensor, in_each_run: bool = False) -> Tensor:
    """`matrices`, rearranged to load 128 bits at a time along `k`, if that is done once or pays `in_each_run`."""
    batches, rows, depth = matrices.shape
    width, k = vector_width(matrices.dtype), variable("k", depth)
    value = Reader(views_only=True)(matrices, (variable("batch", batches), variable("row", rows), k))
    while isinstance(value, Cast) and not matrices.fixed:  # It joins the kernel before it, or else takes whole vectors.
        (value,) = value.args
    run = contiguity([value], k)
    if (isinstance(value, Load) and run and not run % width) or not (matrices.fixed or in_each_run):
        return matrices
    return _packed(matrices, (batches, rows, -(-depth // width) * width))


def _packed(matrices: Tensor, shape: Extents, order: tuple[int, ...] = (0, 1, 2)) -> Tensor:
    """A copy, unless it would be much larger than what `matrices` are a view of."""
    point = [variable(name, size) for name, size in zip(("batch", "row", "k"), matrices.shape)]
    loads = loads_in(Reader(views_only=True)(matrices, point))
    if 4 * sum(load.detail.size for load in loads) < matrices.size:
        return matrices
    return copied(padded(matrices, shape, (0, 0, 0)), order)


def _less_row_sums(sums: Tensor, matrices: Tensor, zero: int, times: int, result: Result, row_axis: int) -> Tensor:
    """`sums`, less `times` the sum of each row of `matrices - zero`."""
    totals = reduction(
        "add",
        lambda read, point, k: operate("subtract", cast(read(matrices, point + k), "int32"), zero),
        window=matrices.shape[2:],
        shape=matrices.shape[:2],
        dtype="int32",
        uses=[Use(matrices)],
    )

    def element(read: Reader, point: Point) -> Value:
        origin = result.locate(point)
        return operate("multiply", read(totals, (origin[0], origin[row_axis])), times)

    excess = Map(shape=sums.shape, dtype="int32", uses=[Use(totals, Repeat.OFTEN)], element=element, cost=Cost.FREE)
    return pointwise(lambda total, excess: operate("subtract", total, excess), sums, excess)


def fold_scales(tensors: Sequence[Tensor]) -> None:
    """Moves the scale of each batch norm into the weights of the float32 product that only it reads."""
    readers = readers_of(tensors)
    for scaled in tensors:
        if isinstance(scaled, Map) and scaled.operator == "scale":
            product, scale = scaled.inputs
            if isinstance(product, Product) and not product.stored and readers[product] == [scaled]:
                _fold_scale(scaled, product, scale)


def _fold_scale(scaled: Map, product: Product, scale: Tensor) -> None:
    lhs, weights = product.inputs
    is_per_channel = product.channel_axis == product.rank - scale.rank
    if not (is_per_channel and weights.fixed and scale.fixed and weights.dtype == product.dtype == "float32"):
        return
    if isinstance(weights, Map) and weights.operator == "copy":
        (weights,) = weights.inputs

    def element(read: Reader, point: Point) -> Value:
        channel = point[0] * weights.shape[1] + point[1]
        return operate("multiply", read(weights, point), read(scale, (channel, *[fixed(0)] * (scale.rank - 1))))

    uses = [Use(weights), Use(scale, Repeat.SOMETIMES)]
    folded = Map(shape=weights.shape, dtype="float32", uses=uses, element=element, stored=True, call=scaled.call)
    product.uses = [Use(lhs), Use(folded)]
    scaled.uses, scaled.element = scaled.uses[:1], lambda read, point: read(product, point)
