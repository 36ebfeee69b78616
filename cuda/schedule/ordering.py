"""Scans and sorts along short axes, as reductions over all pairs. That costs less than a trip to the host."""

from relay.codegen.indices import Point, replace_axes
from relay.codegen.rules.ordering import precedes
from relay.codegen.scalars import Scalar, cast, compare, get_identity, literal, select
from relay.codegen.schedule import Reduction, get_schedule
from relay.codegen.tensors import LazyTensor, Reader, Repeat, Use

MAX_PAIRS = 1 << 26


def scan_pairs(operator: str, data: LazyTensor, axis: int, is_exclusive: bool) -> LazyTensor | None:
    window, schedule = (data.shape[axis],), get_schedule()
    dtype = schedule.choose_accumulator(data, (axis,), *window)

    def term(read: Reader, point: Point, tap: Point) -> Scalar:
        value = cast(read(data, replace_axes(point, [axis], tap)), dtype)
        return select(tap[0] < point[axis] + (0 if is_exclusive else 1), value, get_identity(operator, dtype))

    if data.size * data.shape[axis] > MAX_PAIRS:
        return None
    return schedule.reduce(Reduction(operator, term, window, data.shape, dtype, [Use(data, Repeat.OFTEN)]))


def argsort_pairs(data: LazyTensor, axis: int, is_ascending: bool) -> LazyTensor | None:
    def is_before(read: Reader, point: Point, tap: Point) -> Scalar:
        other, mine = read(data, replace_axes(point, [axis], tap)), read(data, point)
        return precedes(other, mine, tap[0] < point[axis], is_ascending)

    def claim(read: Reader, point: Point, tap: Point) -> Scalar:
        belongs = compare(read(ranks, replace_axes(point, [axis], tap)), "==", point[axis].as_element("int32"))
        return select(belongs, tap[0].as_element("int32"), literal(0, "int32"))

    if data.size * data.shape[axis] > MAX_PAIRS:
        return None
    window, reduce = (data.shape[axis],), get_schedule().reduce
    ranks = reduce(Reduction("add", is_before, window, data.shape, "int32", [Use(data, Repeat.OFTEN, copies=2)]))
    return reduce(Reduction("add", claim, window, data.shape, "int32", [Use(ranks, Repeat.OFTEN)]))
