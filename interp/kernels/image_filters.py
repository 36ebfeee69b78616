"""Kernels for the relatives of convolution."""

import math
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from relay.interp.kernel import kernel
from relay.interp.kernels.convolution import convolve
from relay.interp.kernels.elementwise import cast
from relay.interp.kernels.layout import relayout
from relay.interp.kernels.padding import pad_array
from relay.interp.kernels.products import result_dtype
from relay.interp.kernels.sampling import as_float, interpolate
from relay.interp.summation import sum_axes
from relay.ir.attrs import Ints
from relay.ir.composites.interpolation import compute_taps
from relay.ir.limits import limits
from relay.ir.ops.convolution import plan_convolution
from relay.ir.ops.image_filters import dilation_window
from relay.ir.ops.windows import padding_pairs
from relay.ir.tensor import Array


@kernel("nn.deformable_conv2d")
def deformable_conv2d(
    data: Array, offset: Array, weight: Array, *, deformable_groups: int, out_dtype: str, **attrs: Any
) -> Array:
    """Lays the windows' samples side by side as one image, which an ordinary convolution then tiles."""
    plan: Any = plan_convolution(data.shape, weight.shape, **attrs)
    (batch, channels, *extents), positions = plan.data.shape, plan.result.shape[2:]
    size = tuple(axis.size for axis in plan.window)
    limits.check("tensor_bytes", 4 * math.prod((batch, channels, *size, *positions)), "the size of the windows")

    # Each deformable group is an image of its own. Samples have the axes (image, y, tap's y, x, tap's x).
    count = batch * deformable_groups
    images = relayout(data, plan.data.layout, "NCHW").reshape(count, channels // deformable_groups, *extents)
    offsets = as_float(relayout(offset, plan.data.layout, "NCHW")).reshape(count, *size, 2, *positions)
    offset_y, offset_x = offsets.transpose(3, 0, 4, 1, 5, 2)
    rows, columns = (
        np.add.outer(np.arange(n) * axis.stride - axis.before, np.arange(axis.size) * axis.dilation).astype(np.float32)
        for axis, n in zip(plan.window, positions)
    )
    y, x = rows[:, :, None, None] + offset_y, columns + offset_x
    samples = interpolate(
        np.ascontiguousarray(relayout(images, "NCHW", "NHWC")),
        np.arange(count).reshape(count, 1, 1, 1, 1),
        [compute_taps(y, "linear"), compute_taps(x, "linear")],
        zeros_outside=True,
    )
    samples[(y < 0) | (x < 0)] = 0

    tiled = np.moveaxis(samples, -1, 1).reshape(batch, channels, rows.size, columns.size)
    attrs.update(strides=size, padding=(0,), dilation=(1, 1), data_layout="NCHW", out_layout=plan.result.layout)
    return convolve(tiled, weight, out_dtype=result_dtype(data, out_dtype), **attrs)


def _tap_view(images: Array, tap: Ints, strides: Ints, extents: Ints) -> Array:
    """What the tap at `tap` reads, wherever a window that spans `extents` lies on the last two axes of `images`."""
    axes = zip(tap, images.shape[-2:], extents, strides)
    rows, columns = (slice(at, at + max(length - extent + 1, 0), step) for at, length, extent, step in axes)
    return images[..., rows, columns]


@kernel("image.dilation2d")
def dilation2d(
    data: Array,
    weight: Array,
    *,
    strides: Ints,
    padding: Ints,
    dilations: Ints,
    data_layout: str,
    kernel_layout: str,
    out_dtype: str,
) -> Array:
    dtype = result_dtype(data, out_dtype)
    heights = cast(relayout(weight, kernel_layout, "IHW"), dtype=dtype)
    images = pad_array(cast(relayout(data, data_layout, "NCHW"), dtype=dtype), padding_pairs(padding, 2))
    window: Any = dilation_window(heights.shape[1:], strides, dilations, padding)
    rows, columns = window
    geometry = (rows.stride, columns.stride), (rows.extent, columns.extent)
    sums = (
        _tap_view(images, (y * rows.dilation, x * columns.dilation), *geometry) + heights[:, y, x, None, None]
        for y, x in np.ndindex(rows.size, columns.size)
    )
    return relayout(reduce(np.maximum, sums), "NCHW", data_layout)


@kernel("nn.correlation")
def correlation(
    data1: Array,
    data2: Array,
    *,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    padding: Ints,
    is_multiply: bool,
    layout: str,
) -> Array:
    first, second = (pad_array(as_float(data), padding_pairs(padding, 2)) for data in (data1, data2))
    reach, patch = (2 * max_displacement + 1,) * 2, (kernel_size, kernel_size)
    centre = _tap_view(first, (max_displacement, max_displacement), (1, 1), reach)

    def compare(displaced: Ints) -> Array:
        other = _tap_view(second, displaced, (1, 1), reach)
        pixels = sum_axes(centre * other if is_multiply else abs(centre - other), [1])
        return sum_axes(np.stack([_tap_view(pixels, tap, (stride1, stride1), patch) for tap in np.ndindex(patch)]), [0])

    shifts = range(max_displacement % stride2, reach[0], stride2)
    return np.stack(list(map(compare, product(shifts, shifts))), axis=1) / (data1.shape[1] * kernel_size**2)
