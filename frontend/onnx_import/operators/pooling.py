"""Pools."""

from collections.abc import Callable
from typing import Unpack

from relay.frontend.onnx_import.operators.convolution import spatial_rank
from relay.frontend.onnx_import.operators.reductions import magnitude, root
from relay.frontend.onnx_import.operators.windows import Axis, WindowAttrs, apply_padding, plan_window
from relay.frontend.onnx_import.sizes import Size, max_size, total
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import (
    END,
    align_to_axis,
    clamp,
    equal,
    flatten_tensor,
    full,
    iota,
    is_static,
    lowest,
    reshape,
    slice_axes,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import ShapedExpr, expect, op
from relay.ir.attrs import Ints


def _build_pool(kind: str, x: ShapedExpr, axes: list[Axis], ceil_mode: bool, **attrs: object) -> ShapedExpr:
    name = f"nn.{kind}_pool{spatial_rank(x)}d"
    padded, geometry = apply_padding(x, axes, lowest(x.dtype) if kind == "max" else 0)
    result = op(name, padded, pool_size=[axis.taps for axis in axes], ceil_mode=ceil_mode, **geometry, **attrs)
    # Rounding up may add a window that starts past the data. ONNX drops it, and Relay does not.
    counts: dict[int, tuple[Size, Size, Size]] = {
        index: (0, (axis.length + axis.before - 1) // axis.stride + 1, 1)
        for index, axis in enumerate(axes, 2)
        if ceil_mode and axis.after + axis.stride > axis.extent  # type: ignore[operator]
    }
    return slice_axes(result, counts)


def _rounds_up(ceil_mode: int, window: WindowAttrs) -> bool:
    return bool(ceil_mode) and window["auto_pad"] in ("", "NOTSET")


def _indices(x: ShapedExpr, peaks: ShapedExpr, axes: list[Axis], *, is_column_major: bool) -> ShapedExpr:
    """Where in the flattened input each window's first greatest element is."""
    rank, windows = len(axes), x
    positions = [axis.indices(places) for axis, places in zip(axes, peaks.shape[2:])]
    for index in reversed(range(rank)):
        windows = take(windows, clamp(positions[index], 0, axes[index].length - 1), 2 + index)
    taps = range(3, windows.rank, 2)
    is_peak, offset = equal(windows, unsqueeze(peaks, *taps)) | ~equal(windows, windows), 0
    for index, (axis, position) in enumerate(zip(axes, positions)):
        position = align_to_axis(position, 2 * index, 2 * rank)
        is_peak, offset = is_peak & (position >= 0) & (position < axis.length), offset * axis.length + position
    first = op("min", where(is_peak, offset, END), axis=taps)
    if is_column_major:
        remaining, first = first, 0
        for axis in reversed(axes):
            remaining, first = remaining // axis.length, first * axis.length + remaining % axis.length
    return first + align_to_axis(reshape(iota(total(x.shape[:2])), x.shape[:2]), 0, x.rank) * total(x.shape[2:])


@converts("MaxPool")
def max_pool(
    x: ShapedExpr,
    *,
    outputs: list[bool],
    kernel_shape: Ints,
    ceil_mode: int = 0,
    storage_order: int = 0,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr | tuple[ShapedExpr, ShapedExpr]:
    axes = plan_window(x.shape[2:], kernel_shape, **window)
    peaks = _build_pool("max", x, axes, _rounds_up(ceil_mode, window))
    return (peaks, _indices(x, peaks, axes, is_column_major=bool(storage_order))) if any(outputs[1:]) else peaks


@converts("AveragePool")
def average_pool(
    x: ShapedExpr, *, kernel_shape: Ints, count_include_pad: int, ceil_mode: int = 0, **window: Unpack[WindowAttrs]
) -> ShapedExpr:
    axes = plan_window(x.shape[2:], kernel_shape, **window)
    means = _build_pool("avg", x, axes, _rounds_up(ceil_mode, window), count_include_pad=bool(count_include_pad))
    if count_include_pad or all(is_static([axis.before, axis.after]) for axis in axes):
        return means
    return means / _build_pool("avg", full([1, 1, *x.shape[2:]], 1, x.dtype), axes, False)


def _norm(x: ShapedExpr, p: float, add_up: Callable[[ShapedExpr], ShapedExpr]) -> ShapedExpr:
    expect(p != 0, "p cannot be 0")
    return root(add_up(op("power", magnitude(x.widen_float()), p)), p).cast(x.dtype)


@converts("LpPool")
def lp_pool(
    x: ShapedExpr, *, p: int, kernel_shape: Ints, ceil_mode: int = 0, **window: Unpack[WindowAttrs]
) -> ShapedExpr:
    axes = plan_window(x.shape[2:], kernel_shape, **window)
    if _rounds_up(ceil_mode, window):
        # With room for every window, each mean has the same divisor.
        places = _build_pool("avg", x, axes, True).shape[2:]
        spans = map(Axis.span, axes, places)
        axes = [axis._replace(after=max_size(span - axis.length - axis.before, 0)) for axis, span in zip(axes, spans)]
    return _norm(x, p, lambda each: _build_pool("avg", each, axes, False, count_include_pad=True) * total(kernel_shape))


def _over_space(name: str, x: ShapedExpr) -> ShapedExpr:
    return op(name, x, axis=range(2, x.rank), keepdims=True) if x.rank > 2 else x


@converts("GlobalAveragePool")
def global_average_pool(x: ShapedExpr) -> ShapedExpr:
    return op("nn.global_avg_pool2d", x) if x.rank == 4 else _over_space("mean", x)


@converts("GlobalMaxPool")
def global_max_pool(x: ShapedExpr) -> ShapedExpr:
    return op("nn.global_max_pool2d", x) if x.rank == 4 else _over_space("max", x)


@converts("GlobalLpPool")
def global_lp_pool(x: ShapedExpr, *, p: int) -> ShapedExpr:
    return _norm(x, p, lambda each: _over_space("sum", each))


@converts("MaxUnpool")
def max_unpool(
    x: ShapedExpr,
    i: ShapedExpr,
    output_shape: Sizes | None = None,
    *,
    kernel_shape: Ints,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr:
    axes = plan_window(x.shape[2:], kernel_shape, **window)
    lengths = [axis.span(axis.length) - axis.before - axis.after for axis in axes]
    shape = output_shape or [*x.shape[:2], *lengths]
    zeros = full([total(shape)], 0, x.dtype)
    return reshape(op("scatter_elements", zeros, flatten_tensor(i), flatten_tensor(x)), shape)
