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
        sizes = (axis.size for axis in pool.window) if pool.window else (n.max(initial=0) for n in self.counts())
        self.taps: Extents = tuple(map(int, sizes))

    def counts(self, with_padding: bool = False) -> list[Any]:
        """Along each axis, how many elements each window holds."""
        return [runs.counts for runs in plan_window_runs(self.data.shape, self.pool, with_padding)]

    def per_window(self, vectors: list[Any], dtype: str) -> LazyTensor:
        """The outer product of a vector for each axis, shaped to broadcast with the result."""
        factors = [
            align_vector(
                constant((vector[:1] if len(set(vector)) == 1 else vector).astype(dtype)), axis, self.data.rank
            )
            for axis, vector in zip(self.pool.axes, vectors)
        ]
        return reduce(partial(pointwise, partial(operate, "multiply")), factors)

    def source(self, point: Point, tap: Point) -> tuple[Point, Scalar]:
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

    def folded(
        self, operator: str, dtype: str, term: Callable[..., Scalar] | None = None, *others: LazyTensor
    ) -> LazyTensor:
        """Combines each window's elements, or `term(element, tap, *elements of others at the window's point)`."""

        def element(read: Reader, point: Point, tap: Point) -> Scalar:
            source, exists = self.source(point, tap)
            value = read.when(exists)(self.data, source)
            value = term(value, tap, *(read(other, point) for other in others)) if term else value
            return select(exists, cast(value, dtype), get_identity(operator, dtype))

        uses = [Use(self.data, Repeat.SOMETIMES), *map(Use, others)]
        shape, order = self.pool.shape, self.data.order
        return get_schedule().reduce(Reduction(operator, element, self.taps, shape, dtype, uses, order))

    def divided(self, sums: LazyTensor, count_include_pad: bool) -> LazyTensor:
        sizes = self.per_window([np.maximum(counts, 1) for counts in self.counts(count_include_pad)], sums.dtype)
        return pointwise(partial(operate, "divide"), sums, sizes)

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
                receives = every(
                    receives, compare(read(winners, origin), "==", ravel(tap, self.taps).as_element("int32"))
                )
            return select(receives, read(grad, origin), literal(0, grad.dtype))

        uses = [Use(tensor, Repeat.OFTEN) for tensor in (grad, winners) if tensor]
        shape, order = self.data.shape, self.data.order
        return get_schedule().reduce(Reduction("add", term, self.taps, shape, grad.dtype, uses, order))


def _sum_dtype(dtype: str) -> str:
    return get_wide_dtype(dtype) if dtypes.is_float(dtype) or dtypes.bits(dtype) == 64 else "int64"


def _maximum(data: LazyTensor, pool: Any, count_include_pad: bool = False) -> LazyTensor:
    windows = Windows(data, pool)
    maxima, counts = convert(windows.folded("maximum", get_wide_dtype(data.dtype)), data.dtype), windows.counts()
    if all(vector.all() for vector in counts):
        return maxima
    least = literal(least_value(np.empty(0, dtypes.to_numpy(data.dtype))), data.dtype)
    return pointwise(lambda value, held: select(held, value, least), maxima, windows.per_window(counts, "bool"))


def _average(data: LazyTensor, pool: Any, count_include_pad: bool = False) -> LazyTensor:
    windows = Windows(data, pool)
    dtype = _sum_dtype(get_schedule().choose_accumulator(data, pool.axes, math.prod(windows.taps)))
    return convert(windows.divided(windows.folded("add", dtype), count_include_pad), data.dtype)


def _planned(data: LazyTensor, attrs: Any) -> Any:
    """None for a window that is nearly all padding. A kernel would visit every tap, where the host skips them."""
    pool: Any = plan_pool(data.shape, **attrs)
    is_modest = all(window.size <= 2 * data.shape[axis] + 16 for axis, window in zip(pool.axes, pool.window))
    return pool if is_modest else None


def _sliding(
    pooling: Callable[..., LazyTensor], result: TensorType, data: LazyTensor, **attrs: Any
) -> LazyTensor | None:
    pool = _planned(data, attrs)
    return pooling(data, pool, attrs.get("count_include_pad", False)) if pool else None


def _adaptive(
    pooling: Callable[..., LazyTensor], rank: int, result: TensorType, data: LazyTensor, **attrs: Any
) -> LazyTensor:
    return pooling(data, plan_adaptive_pool(data.shape, rank, **attrs))


for _kind, _pooling in (("max", _maximum), ("avg", _average)):
    for _rank in (1, 2, 3):
        rule(f"nn.{_kind}_pool{_rank}d")(partial(_sliding, _pooling))
        rule(f"nn.adaptive_{_kind}_pool{_rank}d")(partial(_adaptive, _pooling, _rank))


@rule("nn.avg_pool2d_grad")
def avg_pool2d_grad(
    result: TensorType, grad: LazyTensor, data: LazyTensor, *, count_include_pad: bool, **attrs: Any
) -> LazyTensor | None:
    if not (pool := _planned(data, attrs)):
        return None
    windows = Windows(data, pool)
    return convert(
        windows.spread(windows.divided(convert(grad, _sum_dtype(grad.dtype)), count_include_pad)), result.dtype
    )


@rule("nn.max_pool2d_grad")
def max_pool2d_grad(result: TensorType, grad: LazyTensor, data: LazyTensor, **attrs: Any) -> LazyTensor | None:
    if not (pool := _planned(data, attrs)):
        return None
    windows = Windows(data, pool)

    def candidate(value: Scalar, tap: Point, peak: Scalar) -> Scalar:
        loses = every(compare(value, "!=", peak), compare(value, "==", value))
        return select(loses, get_identity("minimum", "int32"), ravel(tap, windows.taps).as_element("int32"))

    winners = windows.folded("minimum", "int32", candidate, windows.folded("maximum", get_wide_dtype(data.dtype)))
    return convert(windows.spread(convert(grad, get_wide_dtype(grad.dtype)), winners), result.dtype)
