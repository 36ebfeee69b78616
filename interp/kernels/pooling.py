"""Pools. A window is a box, so it is pooled along one axis after another."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from relay.interp.kernel import is_float, kernel, widen_float
from relay.interp.kernels.elementwise import divide
from relay.interp.summation import combine_pairwise, make_accumulator, sum_axes
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.ops.pooling import Pool, plan_adaptive_pool, plan_pool
from relay.ir.tensor import Array


class Runs(NamedTuple):
    """The elements that each window holds along one axis: `counts[i]` of them, `step` apart, from `starts[i]`."""

    axis: int
    starts: Array
    counts: Array
    step: int

    def indices(self, tap: int) -> Array:
        """The element of each window with the number `tap`. A window that has fewer repeats its last."""
        return self.starts + np.minimum(tap, np.maximum(self.counts - 1, 0)) * self.step

    def at(self, index: slice | Array) -> Any:
        """A subscript that applies `index` to the axis."""
        return *[slice(None)] * self.axis, index

    def along(self, vector: Array, data: Array) -> Array:
        """A vector with an element for each window, shaped to broadcast against `data`."""
        return vector.reshape(-1, *[1] * (data.ndim - self.axis - 1))


@lru_cache(maxsize=64)
def plan_window_runs(shape: tuple[int, ...], pool: Pool, with_padding: bool = False) -> list[Runs]:
    found = []
    for number, axis in enumerate(pool.axes):
        count = pool.shape[axis]
        if not isinstance(count, int):
            raise RelayError("the size of the result must be known")
        limits.check("tensor_bytes", 8 * count, "the size of the indices of the windows")
        length, positions = shape[axis], np.arange(count)
        if pool.window is None:
            starts, stops = positions * length // count, -(-(positions + 1) * length // count)
            found.append(Runs(axis, starts, stops - starts, 1))
            continue
        window: Any = pool.window[number]
        size, stride, step, before, after = window
        require(all(abs(each) < 2**63 for each in (*window, length + after)), "the window is too large for 64 bits")
        low, high = (-before, length + after) if with_padding else (0, length)
        origins = positions * stride - before
        first, stop = (np.clip(-((origins - bound) // step), 0, size) for bound in (low, high))
        found.append(Runs(axis, np.where(stop > first, origins + first * step, 0), stop - first, step))
    return found


def _reduce(combine: np.ufunc, data: Array, runs: Runs, empty: Any) -> Array:
    """Combines each run. The loop is over the windows or over their taps, whichever are fewer."""
    axis, longest = runs.axis, int(runs.counts.max(initial=0))
    if longest == 0:
        return np.full((*data.shape[:axis], len(runs.counts), *data.shape[axis + 1 :]), empty, data.dtype)
    if len(runs.counts) <= longest:
        spans = (
            slice(start, start + max(count, 1) * runs.step, runs.step) for start, count in zip(runs.starts, runs.counts)
        )
        reduce = sum_axes if combine is np.add else combine.reduce
        result = np.stack([reduce(data[runs.at(span)], (axis,)) for span in spans], axis)
    else:

        def elements(tap: int) -> Array:
            taken = data.take(runs.indices(tap), axis)
            if combine is np.add:  # A repeated element would change a sum, but not a maximum.
                taken[runs.at(runs.counts <= tap)] = 0
            return taken

        result = combine_pairwise(combine, elements, range(longest))
    result[runs.at(runs.counts == 0)] = empty
    return result


def least_value(data: Array) -> Any:
    """The least finite value of the dtype."""
    if not is_float(data):
        return np.iinfo(data.dtype).min if data.dtype.kind in "iu" else False
    if issubclass(data.dtype.type, np.floating):
        return np.finfo(data.dtype).min
    import ml_dtypes

    return ml_dtypes.finfo(data.dtype).min


def _maximum(data: Array, pool: Pool) -> Array:
    empty, data = least_value(data), widen_float(data)
    for runs in plan_window_runs(data.shape, pool):
        data = _reduce(np.maximum, data, runs, empty)
    return data


def _summable(data: Array) -> Array:
    return widen_float(data) if is_float(data) or data.itemsize == 8 else data.astype(np.int64)


def _divide_by_counts(sums: Array, data: Array, pool: Pool, count_include_pad: bool) -> Array:
    """Divides an element for each window by the number of elements that the window counts."""
    sizes = np.ones((), sums.dtype)
    for runs in plan_window_runs(data.shape, pool, count_include_pad):
        sizes = sizes * runs.along(np.maximum(runs.counts, 1), data).astype(sums.dtype)
    return divide(sums, sizes)


def _average(data: Array, pool: Pool, count_include_pad: bool = False) -> Array:
    sums = _summable(data)
    for runs in plan_window_runs(data.shape, pool):
        sums = _reduce(np.add, sums, runs, 0)
    return _divide_by_counts(sums, data, pool, count_include_pad)


@kernel("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d")
def max_pool(data: Array, **attrs: Any) -> Array:
    return _maximum(data, plan_pool(data.shape, **attrs))


@kernel("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d")
def avg_pool(data: Array, *, count_include_pad: bool, **attrs: Any) -> Array:
    return _average(data, plan_pool(data.shape, **attrs), count_include_pad)


def _adaptive(pooling: Any, rank: int, data: Array, **attrs: Any) -> Array:
    return pooling(data, plan_adaptive_pool(data.shape, rank, **attrs))


for _rank in (1, 2, 3):
    kernel(f"nn.adaptive_max_pool{_rank}d")(partial(_adaptive, _maximum, _rank))
    kernel(f"nn.adaptive_avg_pool{_rank}d")(partial(_adaptive, _average, _rank))


def _spread(grad: Array, runs: Runs, length: int, maximised: Array | None = None) -> Array:
    """Adds each window's gradient to all of its elements, or to the first that is its maximum in `maximised`."""
    result = np.zeros((*grad.shape[: runs.axis], length, *grad.shape[runs.axis + 1 :]), grad.dtype)
    if maximised is not None:
        maxima, unclaimed = _reduce(np.maximum, maximised, runs, 0), np.ones(grad.shape, bool)
    for tap in range(runs.counts.max(initial=0)):
        receives = runs.along(tap < runs.counts, grad)
        if maximised is not None:
            elements = maximised.take(runs.indices(tap), runs.axis)
            receives = receives & unclaimed & ((elements == maxima) | (elements != elements))
            unclaimed &= ~receives
        np.add.at(result, runs.at(runs.indices(tap)), np.where(receives, grad, 0))
    return result


@kernel("nn.max_pool2d_grad")
def max_pool2d_grad(grad: Array, data: Array, **attrs: Any) -> Array:
    rows, columns = plan_window_runs(data.shape, plan_pool(data.shape, **attrs))
    grad = _spread(make_accumulator(grad), rows, data.shape[rows.axis], _reduce(np.maximum, data, columns, 0))
    return _spread(grad, columns, data.shape[columns.axis], data)


@kernel("nn.avg_pool2d_grad")
def avg_pool2d_grad(grad: Array, data: Array, *, count_include_pad: bool, **attrs: Any) -> Array:
    pool = plan_pool(data.shape, **attrs)
    grad = make_accumulator(_divide_by_counts(_summable(grad), data, pool, count_include_pad))
    for runs in plan_window_runs(data.shape, pool):
        grad = _spread(grad, runs, data.shape[runs.axis])
    return grad
