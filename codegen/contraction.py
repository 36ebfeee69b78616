"""The pieces from which a schedule builds the sums of a contraction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from relay.codegen.evaluation import evaluate_tensor, is_computable
from relay.codegen.fusion import find_readers
from relay.codegen.indices import Index, Point, make_index, make_point, unravel
from relay.codegen.scalars import TRUE, Scalar, cast, get_wide_dtype, operate, select
from relay.codegen.schedule import Contraction, Factor, Placement, Reduction, get_schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Product, Reader, Repeat, Use, get_constant
from relay.codegen.views import broadcast, constant, convert, fill, pointwise, reshape, view
from relay.ir import dtypes

BYTES = {"int8": range(-128, 128), "uint8": range(256)}


class Operand(NamedTuple):
    """The elements of a factor are those of `tensor`, less its zero point: a scalar, or one for each batch and row."""

    tensor: LazyTensor
    zero: LazyTensor | None = None


def get_sum_dtype(dtype: str) -> str:
    return get_wide_dtype(dtype) if dtypes.is_float(dtype) else "int64" if dtypes.bits(dtype) > 32 else "int32"


def narrow_operands(contraction: Contraction) -> list[Operand]:
    """Each input, arranged, in the narrowest dtype that gives the same sums."""
    factors, dtype = (contraction.lhs, contraction.rhs), contraction.dtype
    if dtypes.is_integer(dtype) and dtypes.bits(dtype) <= 32:
        lhs, rhs = (_find_bytes(contraction, factor) for factor in factors)
        if lhs and rhs:
            return [lhs, rhs]
    if dtype == "float32" and factors[0].source.dtype == factors[1].source.dtype in ("float16", "bfloat16"):
        dtype = factors[0].source.dtype
    return [Operand(factor.arrange(convert(factor.source, dtype))) for factor in factors]


def find_halves(contraction: Contraction) -> list[Operand] | None:
    """The operands of a product of int16s and int8s, as they were before they were widened."""
    source = contraction.lhs.source
    if source.operator == "cast" and source.dtype in ("int32", "int64"):
        (source,) = source.inputs
    if (
        source.dtype != "int16"
        or contraction.dtype not in ("int32", "int64")
        or _find_bytes(contraction, contraction.lhs)
    ):
        return None
    right = _find_bytes(contraction, contraction.rhs)
    is_plain = right and not right.zero and right.tensor.dtype == "int8"
    return [Operand(contraction.lhs.arrange(source)), right] if right and is_plain else None


def fits_int32(contraction: Contraction) -> bool:
    """Whether no sum of a product of int16s and int8s can leave int32."""
    if not (halves := find_halves(contraction)):
        return False
    weights = gather_matrices(contraction, contraction.rhs, halves[1])
    if not (weights.fixed and is_computable(weights)):
        return contraction.terms * 2**7 < 2**16
    return bool(np.abs(evaluate_tensor(weights).astype(np.int32)).sum(-1).max(initial=0) < 2**16)


def _find_bytes(contraction: Contraction, factor: Factor) -> Operand | None:
    """Sees through the widening of bytes, and the subtraction of a zero point, that quantized operators expand to."""
    source, zero = factor.source, None
    if source.dtype not in ("int16", "int32"):
        return Operand(factor.arrange(source)) if source.dtype in BYTES else None
    if (values := get_constant(source)) is not None and values.size > 1:
        least, greatest = int(values.min(initial=0)), int(values.max(initial=0))
        shift = min(127 - greatest, 0) + max(-128 - least, 0)
        operand = Operand(
            factor.arrange(constant((values + shift).astype(np.int8))), fill(shift, (), "int8") if shift else None
        )
        return operand if greatest - least < 256 else None
    if source.operator == "subtract":
        source, zero = source.inputs
    if source.operator != "cast" or source.inputs[0].dtype not in BYTES or source.shape != factor.source.shape:
        return None
    (narrow,) = source.inputs
    if zero is None or not _fits(zero, narrow.dtype):
        return None if zero else Operand(factor.arrange(narrow))
    if (values := get_constant(zero)) is not None and (values == values.flat[0]).all():
        return Operand(factor.arrange(narrow), fill(values.flat[0], (), narrow.dtype) if values.flat[0] else None)
    if zero.size == 1:
        return Operand(factor.arrange(narrow), reshape(convert(zero, narrow.dtype), ()))
    spread = broadcast(convert(zero, narrow.dtype), narrow.shape)
    zeros = gather_matrices(contraction, factor, Operand(factor.arrange(spread)))
    point = make_point(zeros.shape)
    if Reader()(zeros, point) is not Reader()(zeros, (*point[:2], make_index(0))):
        return None
    return Operand(factor.arrange(narrow), view(zeros, zeros.shape[:2], lambda point: (*point, make_index(0))))


def _fits(zero: LazyTensor, dtype: str) -> bool:
    while zero.operator in ("cast", "reshape") and zero.dtype in ("int16", "int32"):
        (zero,) = zero.inputs
    values = evaluate_tensor(zero) if zero.fixed and is_computable(zero) else None
    return zero.dtype == dtype or (values is not None and {values.min(), values.max()} <= {*BYTES[dtype]})


def flip_sign_bit(operand: Operand) -> Operand:
    """The same factor from the other dtype of a byte: int8 for uint8, or uint8 for int8."""
    dtype = "int8" if operand.tensor.dtype == "uint8" else "uint8"

    def flip(tensor: LazyTensor) -> LazyTensor:
        shift = 128 if dtype == "uint8" else -128
        if (number := get_constant(tensor)) is not None and number.size == 1:
            return fill(int(number.item()) + shift, tensor.shape, dtype)
        return pointwise(lambda byte: operate("add", cast(byte, "int32"), shift), tensor, dtype=dtype)

    zero = flip(operand.zero or fill(0, (), operand.tensor.dtype))
    return Operand(flip(operand.tensor), None if get_constant(zero) == 0 else zero)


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
        if zero is None or exists is TRUE:
            return read.or_else(0, exists, source, origin)
        return select(exists, read.when(exists)(source, origin), read(zero, point[: zero.rank]))

    uses = [Use(source, Repeat.OFTEN), *([Use(zero, Repeat.SOMETIMES)] if zero else [])]
    return Map(shape=shape, dtype=source.dtype, uses=uses, element=element)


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


def _subtract_row_sums(
    sums: LazyTensor, operand: Operand, times: LazyTensor, result: Placement, row_axis: int
) -> LazyTensor:
    matrices, zero = operand

    def term(read: Reader, point: Point, k: Point) -> Scalar:
        value = cast(read(matrices, point + k), "int32")
        return operate("subtract", value, cast(read(zero, point[: zero.rank]), "int32")) if zero else value

    uses = [Use(matrices), *([Use(zero, Repeat.SOMETIMES)] if zero else [])]
    totals = get_schedule().reduce(Reduction("add", term, matrices.shape[2:], matrices.shape[:2], "int32", uses))

    def element(read: Reader, point: Point) -> Scalar:
        batch, *rows = result.locate(point)
        factor = cast(read(times, (batch, rows[2 - row_axis])[: times.rank]), "int32")
        return operate("multiply", read(totals, (batch, rows[row_axis - 1])), factor)

    # As a vector of channels, it can be added to the bias ahead of time.
    is_per_channel = row_axis == 2 and not times.rank and result.channel_axis is not None
    shape = tuple(n if axis == result.channel_axis or not is_per_channel else 1 for axis, n in enumerate(sums.shape))
    uses = [Use(totals, Repeat.OFTEN), Use(times, Repeat.SOMETIMES)]
    excess = Map(shape=shape, dtype="int32", uses=uses, element=element, cost=Cost.FREE)
    return pointwise(partial(operate, "subtract"), sums, excess, operator="subtract")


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
        return operate("multiply", read(weights, point), read(scale, (channel, *[make_index(0)] * (scale.rank - 1))))

    uses = [Use(weights), Use(scale, Repeat.SOMETIMES)]
    folded = Map(shape=weights.shape, dtype="float32", uses=uses, element=element, stored=True, call=scaled.call)
    product.uses = [Use(lhs), Use(folded)]
    scaled.uses, scaled.element = scaled.uses[:1], lambda read, point: read(product, point)
