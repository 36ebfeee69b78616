"""Pools. Those in two dimensions have operators for their gradients, and the others are made of simpler ones."""

import math
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composites.padding import pad_with
from relay.ir.composites.shapes import known_size
from relay.ir.gradient.like import slice_like, stride_axes, zeros_like
from relay.ir.gradient.rule import EQUIVALENTS, rule
from relay.ir.nodes import Call, Expr
from relay.ir.ops.pooling import plan_adaptive_pool, plan_pool
from relay.ir.ops.windows import WindowAxis


@rule("nn.avg_pool2d", "nn.max_pool2d")
def pool2d(grad: Expr, result: Call, data: Expr, **attrs: Any) -> Expr:
    return call(f"{result.op.name}_grad", grad, data, **attrs)  # type: ignore[attr-defined]


@rule("nn.avg_pool2d_grad")
def avg_pool2d_grad(grad: Expr, result: Call, pooled_grad: Expr, data: Expr, **attrs: Any) -> Expr:
    return call("nn.avg_pool2d", grad, **attrs)


@rule("nn.max_pool2d_grad")
def max_pool2d_grad(grad: Expr, result: Call, pooled_grad: Expr, data: Expr, **attrs: Any) -> Expr:
    """Reads `grad` at the first maximum of each window."""
    axes, _, window = plan_pool(tensor_type(data).shape, **attrs)
    assert window
    widths = [(0, 0)] * tensor_type(data).rank
    for axis, along in zip(axes, window):
        widths[axis] = along.before, along.after + along.stride - 1  # There is room for `ceil_mode`.
    maxima, picked = call("nn.max_pool2d", data, **attrs), zeros_like(pooled_grad)
    data, grad = pad_with(data, widths, math.nan), pad_with(grad, widths)
    for tap in product(*(reversed(range(size)) for size in attrs["pool_size"])):
        begin = [index * along.dilation for index, along in zip(tap, window)]
        value, part = (slice_like(stride_axes(each, axes, begin, attrs["strides"]), maxima) for each in (data, grad))
        picked = call("where", call("equal", value, maxima), part, picked)
    return picked


def _as_pool2d(kind: str, data: Expr, axes: Ints, window: tuple[WindowAxis, ...], attrs: dict[str, Any]) -> Expr:
    """A pool over two of the axes, which a layout can name wherever they stand."""
    others = iter("NCDABEFGIJKLMOPQRSTUVXYZ")
    layout = "".join("HW"[axes.index(axis)] if axis in axes else next(others) for axis in range(tensor_type(data).rank))
    size, strides, dilation, before, after = zip(*window)
    geometry = {"pool_size": size, "strides": strides, "dilation": dilation, "padding": before + after}
    return call(f"nn.{kind}_pool2d", data, **attrs | geometry | {"layout": layout, "out_layout": ""})


def _other_rank(kind: str, data: Expr, **attrs: Any) -> Expr:
    """A window is a box, so it can be pooled along some axes and then along the others."""
    axes, _, window = plan_pool(tensor_type(data).shape, **attrs)
    assert window
    if len(axes) == 3:
        data = _as_pool2d(kind, data, axes[1:], window[1:], attrs)
    column = call("expand_dims", data, axis=-1)
    pooled = _as_pool2d(kind, column, (axes[0], tensor_type(data).rank), (window[0], WindowAxis(1, 1, 1, 0, 0)), attrs)
    return call("squeeze", pooled, axis=[-1])


def _adaptive(kind: str, rank: int, data: Expr, **attrs: Any) -> Expr:
    axes, shape, _ = plan_adaptive_pool(tensor_type(data).shape, rank, **attrs)
    reduce = partial(call, "mean" if kind == "avg" else "max")
    if all(shape[axis] == 1 for axis in axes):
        return reduce(data, axis=axes, keepdims=True)
    for axis in axes:
        count: Any = shape[axis]
        if count == tensor_type(data).shape[axis]:
            continue
        length = known_size(data, axis)
        if length % count == 0:
            data = reduce(call("reshape", data, newshape=[*[0] * axis, -4, count, -1, -2]), axis=[axis + 1])
            continue
        numbers = np.arange(count)[:, None]
        starts, stops = numbers * length // count, -(-(numbers + 1) * length // count)
        taps = starts + np.arange((stops - starts).max())
        windows = call("take", data, const(np.minimum(taps, stops - 1), "int64"), axis=axis)
        if kind == "max":
            data = reduce(windows, axis=[axis + 1])
        else:  # The shorter windows repeat their last element, which must count once.
            trailing = (1,) * (len(shape) - axis - 1)
            weights = ((taps < stops) / (stops - starts)).reshape(taps.shape + trailing)
            data = call("sum", windows * const_like(weights, data), axis=[axis + 1])
    return data


for _kind in ("avg", "max"):
    EQUIVALENTS.register(f"nn.{_kind}_pool1d", f"nn.{_kind}_pool3d")(partial(_other_rank, _kind))
    for _rank in (1, 2, 3):
        EQUIVALENTS.register(f"nn.adaptive_{_kind}_pool{_rank}d")(partial(_adaptive, _kind, _rank))
