"""Scans, sorts and searches."""

from functools import partial

import numpy as np

from relay.codegen.indices import Point, clamp_index, replace_axes
from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, compare, every, get_identity, literal, negate, operate, select
from relay.codegen.schedule import get_schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Reader, Repeat, Sweep, Use, Write
from relay.codegen.views import constant, convert, fill, pad, reshape
from relay.interp.sizes import estimate
from relay.ir import dtypes
from relay.ir.types import TensorType

_LONGEST_SINGLE_SCAN = 1 << 12
"""Past this length, a running sum in float32 drifts."""


def _scan(
    operator: str, result: TensorType, data: LazyTensor, *, axis: int | None, exclusive: bool | None, **_: object
) -> LazyTensor | None:
    data = reshape(convert(data, result.dtype), result.concrete_shape)
    along, schedule = (axis or 0) % data.rank, get_schedule()
    if parallel := schedule.scan(operator, data, along, bool(exclusive)):
        return convert(parallel, result.dtype)
    if dtypes.is_float(data.dtype):
        is_long = estimate(data.shape[along]) > _LONGEST_SINGLE_SCAN
        data = convert(data, "float64" if is_long or data.dtype == "float64" else "float32")
    if exclusive:
        start = fill(get_identity(operator, data.dtype).value, (), data.dtype)
        data = pad(data, data.shape, [number == along for number in range(data.rank)], start)

    def update(read: Reader, totals: LazyTensor, point: Point) -> list[Write]:
        following = replace_axes(point, [along], [point[along] + 1])
        return [Write(following, operate(operator, read(totals, point), read(totals, following)))]

    steps = tuple(max(size - (number == along), 0) for number, size in enumerate(data.shape))
    totals = schedule.sweep(Sweep(shape=data.shape, dtype=data.dtype, uses=[Use(data)], steps=steps, update=update))
    return totals and convert(totals, result.dtype)


rule("cumsum")(partial(_scan, "add"))
rule("cumprod")(partial(_scan, "multiply"))


def precedes(lhs: Scalar, rhs: Scalar, is_earlier: Scalar, is_ascending: bool) -> Scalar:
    """Whether a stable sort puts `lhs` first. NaN is the greatest of all."""

    def is_less(lhs: Scalar, rhs: Scalar) -> Scalar:
        return every(compare(lhs, "==", lhs), negate(compare(lhs, ">=", rhs)))

    lhs, rhs = (lhs, rhs) if is_ascending else (rhs, lhs)
    return select(is_earlier, negate(is_less(rhs, lhs)), is_less(lhs, rhs))


@rule("argsort")
def argsort(result: TensorType, data: LazyTensor, *, axis: int, is_ascend: bool, dtype: str) -> LazyTensor | None:
    """A bitonic network. In each stage, a position meets the one whose number differs by the stage's mask."""
    axis %= data.rank
    if parallel := get_schedule().argsort(data, axis, is_ascend):
        return convert(parallel, result.dtype)
    length = int(data.shape[axis])
    levels = range(1, max(length - 1, 0).bit_length() + 1)
    stages = [mask for level in levels for mask in (2**level - 1, *(2**bit for bit in reversed(range(level - 1))))]
    masks = constant(np.array(stages, np.int32))

    def update(read: Reader, order: LazyTensor, step: Point) -> list[Write]:
        here, position = step[1:], step[1 + axis].as_element("int32")
        partner = operate("bitwise_xor", position, read(masks, step[:1]))
        there = replace_axes(here, [axis], [clamp_index(partner, length)])
        first, second = read(order, here), read(order, there)
        keys = (read(data, replace_axes(here, [axis], [clamp_index(each, length)])) for each in (second, first))
        is_reversed = precedes(next(keys), next(keys), compare(second, "<", first), is_ascend)
        swaps = every(compare(position, "<", partner), compare(partner, "<", length), is_reversed)
        return [Write(here, second, swaps), Write(there, first, swaps)]

    positions = Map(shape=data.shape, dtype="int32", element=lambda read, point: point[axis].as_element("int32"))
    uses, steps = [Use(positions), Use(data, Repeat.OFTEN), Use(masks, Repeat.OFTEN)], (len(stages), *data.shape)
    order = get_schedule().sweep(Sweep(shape=data.shape, dtype="int32", uses=uses, steps=steps, update=update))
    return order and convert(order, result.dtype)


@rule("searchsorted")
def searchsorted(
    result: TensorType, sequence: LazyTensor, values: LazyTensor, *, right: bool, dtype: str
) -> LazyTensor:
    length = int(sequence.shape[-1])

    def element(read: Reader, point: Point) -> Scalar:
        position: Scalar = literal(0, "int32")
        for bit in reversed(range(length.bit_length())):
            further = operate("minimum", operate("add", position, 1 << bit), length)
            entry = read(sequence, (*point[: sequence.rank - 1], clamp_index(operate("subtract", further, 1), length)))
            position = select(compare(entry, "<=" if right else "<", read(values, point)), further, position)
        return position

    uses = [Use(sequence, Repeat.OFTEN, copies=length.bit_length()), Use(values)]
    return convert(Map(shape=values.shape, dtype="int32", uses=uses, element=element, cost=Cost.HEAVY), result.dtype)
