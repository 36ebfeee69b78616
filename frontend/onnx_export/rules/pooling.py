"""Pools. Where ONNX's would place or count a window otherwise, the windows are gathered and then reduced."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relay.frontend.onnx_export.rule import BYTES, dtype_of, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.rules.convolution import make_window_attrs
from relay.frontend.onnx_export.sizes import make_type_like, scalar, sizes
from relay.frontend.onnx_export.tensors import broadcast_tensor, flatten_tensor, make_iota, reshape_tensor, where
from relay.interp.kernels.pooling import least_value
from relay.ir import dims, dtypes
from relay.ir.build import call, const_like
from relay.ir.composites.reductions import widen_for_count, widen_for_sum
from relay.ir.composites.shapes import align_vector, cast_to, transpose_to
from relay.ir.dims import Dim, Shape
from relay.ir.nodes import Expr
from relay.ir.ops.pooling import Pool, plan_adaptive_pool, plan_pool
from relay.ir.ops.shapes import replace_dim
from relay.ir.ops.windows import Window, WindowAxis
from relay.ir.types import TensorType


class Taps(NamedTuple):
    """The windows along one axis, as matrices with a row for each."""

    axis: int
    places: Expr
    holds_data: Expr
    is_counted: Expr

    def spread(self, matrix: Expr, data: Expr) -> Expr:
        """`matrix`, shaped to broadcast against the windows of `data`."""
        return call("expand_dims", matrix, axis=-1, num_newaxis=rank_of(data) - self.axis - 1)

    def gather(self, data: Expr, otherwise: Expr) -> Expr:
        taken = call("take", data, self.places, axis=self.axis)
        return where(self.spread(self.holds_data, data), taken, otherwise)


def _between(places: Expr, low: Expr, high: Expr) -> Expr:
    return call("logical_and", places >= low, places < high)


def _taps(shape: Shape, pool: Pool, count_include_pad: bool = False) -> list[Taps]:
    found = []
    for number, axis in enumerate(pool.axes):
        length, count = shape[axis], pool.shape[axis]
        rows = call("expand_dims", make_iota(count), axis=1)
        if pool.window is None:
            starts = rows * scalar(length) / scalar(count)
            stops = ((rows + 1) * scalar(length) + scalar(count - 1)) / scalar(count)
            places = starts + make_iota(length // count + 2)
            found.append(Taps(axis, places, inside := places < stops, inside))
            continue
        size, stride, dilation, before, after = pool.window[number]
        places = rows * stride + (make_iota(size) * dilation - before)
        inside = _between(places, scalar(0), scalar(length))
        counted = _between(places, scalar(-before), scalar(length + after)) if count_include_pad else inside
        found.append(Taps(axis, places, inside, counted))
    return found


def _onnx_window(shape: Shape, pool: Pool, ceil_mode: bool) -> Window | None:
    """The same windows without `ceil_mode`, if each is sure to hold data, as ONNX Runtime requires."""
    window = []
    for number, axis in enumerate(pool.axes):
        length, count = shape[axis], pool.shape[axis]
        if pool.window is None:
            if not (isinstance(length, int) and isinstance(count, int) and count and length % count == 0):
                return None
            window.append(WindowAxis(length // count, length // count, 1, 0, 0))
            continue
        each = pool.window[number]
        if ceil_mode:
            passed = each.measure_cover(count) - length
            each = each._replace(after=each.after + (max(passed, 0) if isinstance(passed, int) else each.stride - 1))
        widest = each.size if each.dilation == 1 else 1
        fits = isinstance(widest, int) and all(width in range(widest) for width in (each.before, each.after))
        if count == 0 or not fits:
            return None
        window.append(each)
    return tuple(window)


def _onnx_pool(op_type: str, data: Expr, pool: Pool, **attrs: Any) -> Expr | None:
    others = [axis for axis in range(rank_of(data)) if axis not in pool.axes]
    if len(others) != 2:
        return None
    order = [*others, *pool.axes]
    ty = make_type_like(data, (pool.shape[axis] for axis in order))
    pooled = node(op_type, transpose_to(data, order), ty=ty, **attrs)
    return transpose_to(pooled, np.argsort(order).tolist())


def _is_global(pool: Pool) -> bool:
    return pool.window is None and all(pool.shape[axis] == 1 for axis in pool.axes)


def _has_onnx_pools(data: Expr) -> bool:
    return holds_floats(data) and dtype_of(data) != "float64"


def _maximum(data: Expr, pool: Pool, ceil_mode: bool = False) -> Expr:
    window = _onnx_window(sizes(data), pool, ceil_mode)
    if _is_global(pool):
        pooled = _has_onnx_pools(data) and _onnx_pool("GlobalMaxPool", data, pool)
        return pooled or call("max", data, axis=pool.axes, keepdims=True)
    is_native = holds_floats(data) or dtype_of(data) in BYTES
    if window and is_native and (pooled := _onnx_pool("MaxPool", data, pool, **make_window_attrs(window))):
        return pooled
    for taps in _taps(sizes(data), pool):
        data = call("max", taps.gather(data, _never_greatest(data, taps)), axis=[taps.axis + 1])
    return data


def _never_greatest(data: Expr, taps: Taps) -> Expr:
    """What stands for padding. It is also the result of a window that has nothing else."""
    least = const_like(np.asarray(least_value(np.zeros(0, dtypes.to_numpy(dtype_of(data))))), data)
    if not holds_floats(data):
        return least
    has_data = taps.spread(call("any", taps.holds_data, axis=[1], keepdims=True), data)
    return where(has_data, const_like(-np.inf, data), least)


def _divide_by_counts(sums: Expr, all_taps: list[Taps]) -> Expr:
    """Divides an element for each window by the number of elements that the window counts."""
    counts = scalar(1)
    for taps in all_taps:
        count = call("maximum", call("sum", cast_to(taps.is_counted, "int64"), axis=[1]), scalar(1))
        counts = counts * align_vector(count, taps.axis, rank_of(sums))
    return sums / cast_to(counts, dtype_of(sums))


def _average(data: Expr, pool: Pool, ceil_mode: bool = False, count_include_pad: bool = False) -> Expr:
    window, dtype = _onnx_window(sizes(data), pool, ceil_mode), dtype_of(data)
    if _is_global(pool):
        pooled = _has_onnx_pools(data) and _onnx_pool("GlobalAveragePool", data, pool)
        return pooled or cast_to(call("mean", widen_for_count(data), axis=pool.axes, keepdims=True), dtype)
    if window and _has_onnx_pools(data) and (window == pool.window or not count_include_pad):
        attrs = {"count_include_pad": int(count_include_pad), **make_window_attrs(window)}
        if pooled := _onnx_pool("AveragePool", data, pool, **attrs):
            return pooled
    sums, all_taps = widen_for_count(data), _taps(sizes(data), pool, count_include_pad)
    for taps in all_taps:
        sums = call("sum", taps.gather(sums, const_like(0, sums)), axis=[taps.axis + 1])
    return cast_to(_divide_by_counts(sums, all_taps), dtype)


@rule("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d")
def max_pool(result: TensorType, data: Expr, **attrs: Any) -> Expr:
    return _maximum(data, plan_pool(sizes(data), **attrs), attrs["ceil_mode"])


@rule("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d")
def avg_pool(result: TensorType, data: Expr, **attrs: Any) -> Expr:
    return _average(data, plan_pool(sizes(data), **attrs), attrs["ceil_mode"], attrs["count_include_pad"])


def _adaptive(pooling: Any, rank: int, result: TensorType, data: Expr, **attrs: Any) -> Expr:
    return pooling(data, plan_adaptive_pool(sizes(data), rank, **attrs)) if attrs["output_size"] else data


for _rank in (1, 2, 3):
    rule(f"nn.adaptive_max_pool{_rank}d")(partial(_adaptive, _maximum, _rank))
    rule(f"nn.adaptive_avg_pool{_rank}d")(partial(_adaptive, _average, _rank))


def _scatter_gradient(grad: Expr, taps: Taps, receives: Expr, length: Dim) -> Expr:
    """Adds each window's gradient to those of its elements that receive it."""
    shares = where(receives, call("expand_dims", grad, axis=taps.axis + 1), const_like(0, grad))
    shape = replace_dim(sizes(grad), taps.axis, dims.product(sizes(taps.places)))
    places = align_vector(flatten_tensor(where(taps.holds_data, taps.places, scalar(0))), taps.axis, len(shape))
    zeros = broadcast_tensor(const_like(0, grad), replace_dim(shape, taps.axis, length))
    places, shares = broadcast_tensor(places, shape), reshape_tensor(shares, shape)
    return call("scatter_elements", zeros, places, shares, axis=taps.axis, reduction="add")


@rule("nn.max_pool2d_grad")
def max_pool2d_grad(result: TensorType, grad: Expr, data: Expr, **attrs: Any) -> Expr:
    def elements(source: Expr, taps: Taps) -> Expr:
        return taps.gather(source, _never_greatest(source, taps))

    rows, columns = _taps(sizes(data), plan_pool(sizes(data), **attrs))
    grad = widen_for_sum(grad)
    for taps, source in ((rows, call("max", elements(data, columns), axis=[columns.axis + 1])), (columns, data)):
        candidates, axis = elements(source, taps), taps.axis + 1
        is_greatest = call("equal", candidates, call("max", candidates, axis=[axis], keepdims=True))
        is_greatest = call("logical_or", is_greatest, call("isnan", candidates))
        is_greatest = call("logical_and", is_greatest, taps.spread(taps.holds_data, data))
        is_first = call("cumsum", is_greatest, axis=axis, dtype="int32") <= 1
        grad = _scatter_gradient(grad, taps, call("logical_and", is_greatest, is_first), sizes(data)[taps.axis])
    return cast_to(grad, result.dtype)


@rule("nn.avg_pool2d_grad")
def avg_pool2d_grad(result: TensorType, grad: Expr, data: Expr, **attrs: Any) -> Expr:
    all_taps = _taps(sizes(data), plan_pool(sizes(data), **attrs), attrs["count_include_pad"])
    grad = _divide_by_counts(widen_for_count(grad), all_taps)
    for taps in all_taps:
        grad = _scatter_gradient(grad, taps, taps.spread(taps.holds_data, data), sizes(data)[taps.axis])
    return cast_to(grad, result.dtype)
