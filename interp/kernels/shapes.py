"""Kernels that rearrange, slice and make tensors. They return views wherever NumPy can."""

from functools import lru_cache
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from relay.interp.kernel import is_float, kernel
from relay.interp.kernels.elementwise import cast
from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.ops.creation import range_length
from relay.ir.ops.layout import plan_relayout
from relay.ir.ops.shapes import decode_newshape
from relay.ir.ops.slices import axis_slices
from relay.ir.tensor import Array


@kernel("reshape")
def reshape(data: Array, *, newshape: Ints, allowzero: bool) -> Array:
    shape: Any = decode_newshape(data.shape, newshape, allowzero)
    return data.reshape(shape)


@kernel("transpose")
def transpose(data: Array, *, axes: Ints | None) -> Array:
    return data.transpose(axes)


@kernel("broadcast_to")
def broadcast_to(data: Array, *, shape: Ints, dtype: str) -> Array:
    return np.broadcast_to(data, shape)


@kernel("squeeze")
def squeeze(data: Array, *, axis: Ints | None) -> Array:
    return data.squeeze(axis)


@kernel("concatenate")
def concatenate(data: tuple[Array, ...], *, axis: int) -> Array:
    return np.concatenate(data, axis)


@kernel("strided_slice")
def strided_slice(data: Array, **attrs: Any) -> Array:
    return data[axis_slices(data.ndim, **attrs)]


@kernel("strided_set")
def strided_set(data: Array, v: Array, begin: Array, end: Array, strides: Array) -> Array:
    require(strides.all(), "a stride must not be zero")
    bounds = zip_longest(begin.tolist(), end.tolist(), strides.tolist()[: data.ndim])
    parts = tuple(starmap(slice, bounds))
    require(len(parts) <= data.ndim, f"begin and end have more entries than the rank, {data.ndim}")
    result = np.array(data)
    target = result[parts] if parts else result
    require(v.shape == target.shape, f"v has shape {dims.show(v.shape)}, but the slice has {dims.show(target.shape)}")
    target[...] = v
    return result


@kernel("full")
def full(fill_value: Array, *, shape: Ints, dtype: str) -> Array:
    # A broadcast view would do, but BLAS cannot multiply one.
    return np.full(shape, cast(fill_value, dtype=dtype) if dtype else fill_value)


@kernel("arange")
def arange(start: Array, stop: Array, step: Array, *, dtype: str) -> Array:
    length = range_length(start.item(), stop.item(), step.item())
    limits.check("tensor_bytes", length * start.itemsize, f"a range of {length:,} elements")
    wide: Any = np.float64 if is_float(start) else np.int64
    return start.astype(wide) + np.arange(length, dtype=wide) * step.astype(wide)


@kernel("shape_of")
def shape_of(data: Array, *, dtype: str) -> Array:
    return np.array(data.shape, np.int64)


_planned = lru_cache(maxsize=1024)(plan_relayout)


def relayout(data: Array, source: str, target: str) -> Array:
    """`data` in the layout `target`. It is a view where NumPy can make one."""
    if source == target:
        return data
    plan: Any = _planned(data.shape, source, target)
    data = data.transpose(plan.gather).reshape(plan.whole)
    if any(plan.fill):
        data = np.pad(data, [(0, count) for count in plan.fill])
    return data.reshape(plan.split).transpose(plan.scatter)


@kernel("layout_transform")
def layout_transform(data: Array, *, src_layout: str, dst_layout: str) -> Array:
    return relayout(data, src_layout, dst_layout)
