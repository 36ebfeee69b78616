"""Scans and sorts along short axes, as reductions over all pairs. That costs less than a trip to the host."""

from functools import partial

from relay.cuda.lowering.indices import Point, moved
from relay.cuda.lowering.reduction import reduction
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.rules.reductions import accumulator
from relay.cuda.lowering.scalars import Value, cast, compare, every, identity, literal, negated, select
from relay.cuda.lowering.tensors import Reader, Repeat, Tensor, Use
from relay.cuda.lowering.views import converted, reshaped
from relay.ir.types import TensorType

MAX_PAIRS = 1 << 26


def _scan(
    operator: str, result: TensorType, data: Tensor, *, axis: int | None, exclusive: bool | None, **_: object
) -> Tensor | None:
    data = reshaped(converted(data, result.dtype), result.concrete_shape)
    along = (axis or 0) % data.rank
    dtype = accumulator(data, (along,), data.shape[along])

    def term(read: Reader, point: Point, tap: Point) -> Value:
        counts = tap[0] < point[along] + (0 if exclusive else 1)
        return select(counts, cast(read(data, moved(point, [along], tap)), dtype), identity(operator, dtype))

    if data.size * data.shape[along] > MAX_PAIRS:
        return None
    uses, window = [Use(data, Repeat.OFTEN)], (data.shape[along],)
    return converted(reduction(operator, term, window=window, shape=data.shape, dtype=dtype, uses=uses), result.dtype)


rule("cumsum")(partial(_scan, "add"))
rule("cumprod")(partial(_scan, "multiply"))


def _is_less(lhs: Value, rhs: Value) -> Value:
    """NaN is the greatest of all."""
    return every(compare(lhs, "==", lhs), negated(compare(lhs, ">=", rhs)))


@rule("argsort")
def argsort(result: TensorType, data: Tensor, *, axis: int, is_ascend: bool, dtype: str) -> Tensor | None:
    axis %= data.rank

    def precedes(read: Reader, point: Point, tap: Point) -> Value:
        other, mine = read(data, moved(point, [axis], tap)), read(data, point)
        lhs, rhs = (other, mine) if is_ascend else (mine, other)
        return select(tap[0] < point[axis], negated(_is_less(rhs, lhs)), _is_less(lhs, rhs))

    def claim(read: Reader, point: Point, tap: Point) -> Value:
        belongs = compare(read(ranks, moved(point, [axis], tap)), "==", point[axis].number("int32"))
        return select(belongs, tap[0].number("int32"), literal(0, "int32"))

    if data.size * data.shape[axis] > MAX_PAIRS:
        return None
    summed = partial(reduction, "add", window=(data.shape[axis],), shape=data.shape, dtype="int32")
    ranks = summed(precedes, uses=[Use(data, Repeat.OFTEN, copies=2)])
    return converted(summed(claim, uses=[Use(ranks, Repeat.OFTEN)]), result.dtype)
