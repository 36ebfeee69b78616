"""Pools, and their gradients."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from relay.codegen.indices import Extents, Point, is_inside, ravel
from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, cast, compare, every, get_identity, get_wide_dtype, literal, operate, select
from relay.codegen.schedule import Reduction, get_schedule
from relay.codegen.tensors import LazyTensor, Reader, Repeat, Use
from relay.codegen.views import align_vector, constant, convert, pointwise
from relay.interp.kernels.pooling import least_value, plan_window_runs
from relay.ir import dtypes
from relay.ir.ops.pooling import plan_adaptive_pool, plan_pool
from relay.ir.types import TensorType


class Windows:
    """The windows of a pool over `data`."""

    def __init__(self, data: LazyTensor, pool: Any) -> None:
        self.data, self.pool = data, pool
        sizes = (axis.size for axis in pool.window) if pool.window else (n.max(initial=0) for n in self.count_taps())
        self.taps: Extents = tuple(map(int, sizes))

    def count_taps(self, with_padding: bool = False) -> list[Any]:
        """Along each axis, how many elements each window holds."""
        return [runs.counts for runs in plan_window_runs(self.data.shape, self.pool, with_padding)]

    def multiply_outer(self, vectors: list[Any], dtype: str) -> LazyTensor:
        """The outer product of a vector for each axis, shaped to broadcast with the result."""
        shortest = (vector[:1] if len(set(vector)) == 1 else vector for vector in vectors)
        along = zip(self.pool.axes, shortest)
        factors = [align_vector(constant(vector.astype(dtype)), axis, self.data.rank) for axis, vector in along]
        return reduce(partial(pointwise, partial(operate, "multiply")), factors)

    def locate_tap(self, point: Point, tap: Point) -> tuple[Point, Scalar]:
        """The point of the data under a tap of the window at `point`, and whether there is one."""
        source, conditions = list(point), []
        for number, (axis, step) in enumerate(zip(self.pool.axes, tap)):
            length, count = self.data.shape[axis], self.pool.shape[axis]
            if self.pool.window:
                window = self.pool.window[number]
                source[axis] = point[axis] * window.stride + step * window.dilation - window.before
                conditions.append(source[axis].within(length))
            else:
                source[axis] = point[axis] * length // count + step
                conditions.append(source[axis] < (point[axis] * length + length + count - 1) // count)
        return tuple(source), every(*conditions)

    def fold(
        self, operator: str, dtype: str, term: Callable[..., Scalar] | None = None, *others: LazyTensor
    ) -> LazyTensor:
        """Combines each window's elements, or `term(element, tap, *elements of others at the window's point)`."""

        def element(read: Reader, point: Point, tap: Point) -> Scalar:
            source, exists = self.locate_tap(point, tap)
            value = read.when(exists)(self.data, source)
            value = term(value, tap, *(read(other, point) for other in others)) if term else value
            return select(exists, cast(value, dtype), get_identity(operator, dtype))

        uses = [Use(self.data, Repeat.SOMETIMES), *map(Use, others)]
        shape, order = self.pool.shape, self.data.order
        return get_schedule().reduce(Reduction(operator, element, self.taps, shape, dtype, uses, order))

    def divide_by_counts(self, sums: LazyTensor, count_include_pad: bool) -> LazyTensor:
        counts = [np.maximum(each, 1) for each in self.count_taps(count_include_pad)]
        return pointwise(partial(operate, "divide"), sums, self.multiply_outer(counts, sums.dtype))

    def spread(self, grad: LazyTensor, winners: LazyTensor | None = None) -> LazyTensor:
        """For each element of the data, the sum of `grad` over the windows that hold it, or in which it wins."""

        def term(read: Reader, point: Point, tap: Point) -> Scalar:
            origin, conditions = list(point), []
            for axis, window, step in zip(self.pool.axes, self.pool.window, tap):
                origin[axis], left = divmod(point[axis] + window.before - step * window.dilation, window.stride)
                conditions.append(left < 1)
            receives = every(*conditions, is_inside(origin, grad.shape))
            read = read.when(receives)
            if winners:
                wins = compare(read(winners, origin), "==", ravel(tap, self.taps).as_element("int32"))
                receives = every(receives, wins)
            return select(receives, read(grad, origin), literal(0, grad.dtype))

        uses = [Use(tensor, Repeat.OFTEN) for tensor in (grad, winners) if tensor]
        shape, order = self.data.shape, self.data.order
        return get_schedule().reduce(Reduction("add", term, self.taps, shape, grad.dtype, uses, order))


def _widen_for_sum(dtype: str) -> str:
    return get_wide_dtype(dtype) if dtypes.is_float(dtype) or dtypes.bits(dtype) == 64 else "int64"


def _pool_maxima(data: LazyTensor, pool: Any, count_include_pad: bool = False) -> LazyTensor:
    windows = Windows(data, pool)
    maxima, counts = convert(windows.fold("maximum", get_wide_dtype(data.dtype)), data.dtype), windows.count_taps()
    if all(vector.all() for vector in counts):
        return maxima
    least = literal(least_value(np.empty(0, dtypes.to_numpy(data.dtype))), data.dtype)
    return pointwise(lambda value, held: select(held, value, least), maxima, windows.multiply_outer(counts, "bool"))


def _pool_averages(data: LazyTensor, pool: Any, count_include_pad: bool = False) -> LazyTensor:
    windows = Windows(data, pool)
    dtype = _widen_for_sum(get_schedule().choose_accumulator(data, pool.axes, math.prod(windows.taps)))
    return convert(windows.divide_by_counts(windows.fold("add", dtype), count_include_pad), data.dtype)


def _plan_modest_pool(data: LazyTensor, attrs: Any) -> Any:
    """None for a window that is nearly all padding. A kernel would visit every tap, where the host skips them."""
    pool: Any = plan_pool(data.shape, **attrs)
    is_modest = all(window.size <= 2 * data.shape[axis] + 16 for axis, window in zip(pool.axes, pool.window))
    return pool if is_modest else None


def _lower_sliding(
    pooling: Callable[..., LazyTensor], result: TensorType, data: LazyTensor, **attrs: Any
) -> LazyTensor | None:
    pool = _plan_modest_pool(data, attrs)
    return pooling(data, pool, attrs.get("count_include_pad", False)) if pool else None


def _lower_adaptive(
    pooling: Callable[..., LazyTensor], rank: int, result: TensorType, data: LazyTensor, **attrs: Any
) -> LazyTensor:
    return pooling(data, plan_adaptive_pool(data.shape, rank, **attrs))


for _kind, _pooling in (("max", _pool_maxima), ("avg", _pool_averages)):
    for _rank in (1, 2, 3):
        rule(f"nn.{_kind}_pool{_rank}d")(partial(_lower_sliding, _pooling))
        rule(f"nn.adaptive_{_kind}_pool{_rank}d")(partial(_lower_adaptive, _pooling, _rank))


@rule("nn.avg_pool2d_grad")
def avg_pool2d_grad(
    result: TensorType, grad: LazyTensor, data: LazyTensor, *, count_include_pad: bool, **attrs: Any
) -> LazyTensor | None:
    if not (pool := _plan_modest_pool(data, attrs)):
        return None
    windows = Windows(data, pool)
    shares = windows.divide_by_counts(convert(grad, _widen_for_sum(grad.dtype)), count_include_pad)
    return convert(windows.spread(shares), result.dtype)


@rule("nn.max_pool2d_grad")
def max_pool2d_grad(result: TensorType, grad: LazyTensor, data: LazyTensor, **attrs: Any) -> LazyTensor | None:
    if not (pool := _plan_modest_pool(data, attrs)):
        return None
    windows = Windows(data, pool)

    def candidate(value: Scalar, tap: Point, peak: Scalar) -> Scalar:
        loses = every(compare(value, "!=", peak), compare(value, "==", value))
        return select(loses, get_identity("minimum", "int32"), ravel(tap, windows.taps).as_element("int32"))

    winners = windows.fold("minimum", "int32", candidate, windows.fold("maximum", get_wide_dtype(data.dtype)))
    return convert(windows.spread(convert(grad, get_wide_dtype(grad.dtype)), winners), result.dtype)
