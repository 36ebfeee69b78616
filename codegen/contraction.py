"""The pieces from which a schedule builds the sums of a contraction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from relay.codegen.fusion import find_readers
from relay.codegen.indices import Index, Point, fixed, unravel
from relay.codegen.scalars import Scalar, cast, get_wide_dtype, operate
from relay.codegen.schedule import Contraction, Factor, Placement, Reduction, get_schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Product, Reader, Repeat, Use, get_constant
from relay.codegen.views import constant, convert, pointwise
from relay.ir import dtypes

BYTES = {"int8": range(-128, 128), "uint8": range(256)}


class Operand(NamedTuple):
    """The elements of a factor are those of `tensor`, less `zero`."""

    tensor: LazyTensor
    zero: int = 0


def get_sum_dtype(dtype: str) -> str:
    return get_wide_dtype(dtype) if dtypes.is_float(dtype) else "int64" if dtypes.bits(dtype) > 32 else "int32"


def narrow_operands(contraction: Contraction) -> list[Operand]:
    """Each input, arranged, in the narrowest dtype that gives the same sums."""
    factors, dtype = (contraction.lhs, contraction.rhs), contraction.dtype
    lhs, rhs = (factor.source for factor in factors)
    found = [_find_bytes(lhs), _find_bytes(rhs)] if dtypes.is_integer(dtype) and dtypes.bits(dtype) <= 32 else []
    if not found or any(tensor.dtype not in BYTES for tensor, _ in found):
        if dtype == "float32" and lhs.dtype == rhs.dtype in ("float16", "bfloat16"):
            dtype = lhs.dtype
        found = [(convert(lhs, dtype), 0), (convert(rhs, dtype), 0)]
    return [Operand(factor.arrange(tensor), zero) for factor, (tensor, zero) in zip(factors, found)]


def _find_bytes(tensor: LazyTensor) -> tuple[LazyTensor, int]:
    """Sees through the widening of bytes, and the subtraction of a zero point, that quantized operators expand to."""
    source, zero = tensor, 0
    if source.dtype not in ("int16", "int32"):
        return tensor, 0
    if (values := get_constant(tensor)) is not None and values.size > 1:
        least, greatest = int(values.min(initial=0)), int(values.max(initial=0))
        zero = min(127 - greatest, 0) + max(-128 - least, 0)
        return (constant((values + zero).astype(np.int8)), zero) if greatest - least < 256 else (tensor, 0)
    if isinstance(source, Map) and source.operator == "subtract":
        number = get_constant(source.inputs[1])
        if number is not None and number.size == 1:
            source, zero = source.inputs[0], int(number.item())
    if isinstance(source, Map) and source.operator == "cast" and source.shape == tensor.shape:
        (narrow,) = source.inputs
        if zero in BYTES.get(narrow.dtype, ()):
            return narrow, zero
    return tensor, 0


def gather_matrices(contraction: Contraction, factor: Factor, operand: Operand, *, taps_first: bool = True) -> Map:
    """The operand as a tensor of `(batch, row, term)`. With `taps_first`, the terms of one tap are neighbours."""
    depth, taps = contraction.depth, contraction.taps

    def split_term(term: Index) -> tuple[Index, Point]:
        point = unravel(term, (*taps, depth) if taps_first else (depth, *taps))
        return (point[-1], point[:-1]) if taps_first else (point[0], point[1:])

    shape = (contraction.batches, factor.rows, contraction.terms)
    return gather_elements(operand, shape, lambda batch, row, term: factor.gather(batch, row, *split_term(term)))


def gather_elements(operand: Operand, shape: tuple[int, ...], locate: Callable[..., tuple[Point, Scalar]]) -> Map:
    source, zero = operand

    def element(read: Reader, point: Point) -> Scalar:
        origin, exists = locate(*point)
        return read.or_else(zero, exists, source, origin)

    return Map(shape=shape, dtype=source.dtype, uses=[Use(source, Repeat.OFTEN)], element=element)


def reduce_products(
    lhs: LazyTensor, rhs: LazyTensor, result: Placement, dtype: str, order: tuple[int, ...]
) -> Reduction:
    """The sums for two tensors of matrices, each computed by itself."""

    def term(read: Reader, point: Point, k: Point) -> Scalar:
        batch, m, n = result.locate(point)
        return operate("multiply", cast(read(lhs, (batch, m, *k)), dtype), cast(read(rhs, (batch, n, *k)), dtype))

    return Reduction("add", term, lhs.shape[2:], result.shape, dtype, [Use(lhs), Use(rhs)], order)


def subtract_zero_points(sums: LazyTensor, lhs: Operand, rhs: Operand, result: Placement) -> LazyTensor:
    """Processors multiply bytes, so zero points come off afterwards: (a - p)(b - q) = ab - qa - p(b - q)."""
    if rhs.zero:
        sums = _subtract_row_sums(sums, Operand(lhs.tensor), rhs.zero, result, row_axis=1)
    return _subtract_row_sums(sums, rhs, lhs.zero, result, row_axis=2) if lhs.zero else sums


def _subtract_row_sums(sums: LazyTensor, operand: Operand, times: int, result: Placement, row_axis: int) -> LazyTensor:
    matrices, zero = operand

    def term(read: Reader, point: Point, k: Point) -> Scalar:
        return operate("subtract", cast(read(matrices, point + k), "int32"), zero)

    reduction = Reduction("add", term, matrices.shape[2:], matrices.shape[:2], "int32", [Use(matrices)])
    totals = get_schedule().reduce(reduction)

    def element(read: Reader, point: Point) -> Scalar:
        origin = result.locate(point)
        return operate("multiply", read(totals, (origin[0], origin[row_axis])), times)

    excess = Map(shape=sums.shape, dtype="int32", uses=[Use(totals, Repeat.OFTEN)], element=element, cost=Cost.FREE)
    return pointwise(lambda total, excess: operate("subtract", total, excess), sums, excess)


def fold_scales(tensors: Sequence[LazyTensor]) -> None:
    """Moves the scale of each batch norm into the weights of the float32 product that only it reads."""
    readers = find_readers(tensors)
    for scaled in tensors:
        if isinstance(scaled, Map) and scaled.operator == "scale":
            product, scale = scaled.inputs
            if isinstance(product, Product) and not product.stored and readers[product] == [scaled]:
                _fold_scale(scaled, product, scale)


def _fold_scale(scaled: Map, product: Product, scale: LazyTensor) -> None:
    lhs, weights = product.inputs
    is_per_channel = product.channel_axis == product.rank - scale.rank
    if not (is_per_channel and weights.fixed and scale.fixed and weights.dtype == product.dtype == "float32"):
        return
    if isinstance(weights, Map) and weights.operator == "copy":
        (weights,) = weights.inputs

    def element(read: Reader, point: Point) -> Scalar:
        channel = point[0] * weights.shape[1] + point[1]
        return operate("multiply", read(weights, point), read(scale, (channel, *[fixed(0)] * (scale.rank - 1))))

    uses = [Use(weights), Use(scale, Repeat.SOMETIMES)]
    folded = Map(shape=weights.shape, dtype="float32", uses=uses, element=element, stored=True, call=scaled.call)
    product.uses = [Use(lhs), Use(folded)]
    scaled.uses, scaled.element = scaled.uses[:1], lambda read, point: read(product, point)
