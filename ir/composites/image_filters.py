"""The relatives of convolution."""

from functools import partial, reduce
from typing import Any

import numpy as np

from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites.padding import pad_with
from relay.ir.composites.sampling import build_taps, choose_float, interpolate, relayout
from relay.ir.composites.shapes import cast_to, cut, known_size, reshape_to, transpose_to
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.nodes import Expr
from relay.ir.ops import image_filters
from relay.ir.ops.convolution import plan_convolution
from relay.ir.ops.windows import padding_pairs
from relay.ir.types import tensors_in


@composite("nn.deformable_conv2d")
def deformable_conv2d(
    data: Expr, offset: Expr, weight: Expr, *, deformable_groups: int, out_dtype: str, **attrs: Any
) -> Expr:
    """Lays the windows' samples side by side as one image, which an ordinary convolution then tiles."""
    plan: Any = plan_convolution(tensor_type(data).concrete_shape, tensor_type(weight).concrete_shape, **attrs)
    (batch, channels, *extents), (height, width) = plan.data.shape, plan.result.shape[2:]
    rows, columns = plan.window
    require(all(abs(each) < 2**63 for each in (*rows, *columns)), "the window is too large for 64 bits")

    # Each deformable group is an image of its own. Samples have the axes (image, y, tap's y, x, tap's x).
    count = batch * deformable_groups
    images = reshape_to(relayout(data, plan.data.layout, "NCHW"), (count, channels // deformable_groups, *extents))
    offsets = cast_to(relayout(offset, plan.data.layout, "NCHW"), choose_float(data))
    offsets = transpose_to(reshape_to(offsets, (count, rows.size, columns.size, 2, height, width)), (3, 0, 4, 1, 5, 2))

    def find_places(index: int, positions: int, shape: Ints) -> Expr:
        size, stride, dilation, before, _ = plan.window[index]
        regular = np.add.outer(np.arange(positions) * float(stride) - before, np.arange(size) * float(dilation))
        shifts = call("take", offsets, const(index, "int32"), axis=0)
        return const_like(regular.reshape(positions, size, *shape), shifts) + shifts

    y, x = find_places(0, height, (1, 1)), find_places(1, width, ())
    samples = interpolate(relayout(images, "NCHW", "NHWC"), [build_taps(y, "linear"), build_taps(x, "linear")])
    is_before = call("expand_dims", call("logical_or", y < 0, x < 0), axis=-1)
    samples = transpose_to(call("where", is_before, const_like(0, samples), samples), (0, 5, 1, 2, 3, 4))

    tiled = reshape_to(samples, (batch, channels, height * rows.size, width * columns.size))
    attrs |= {"strides": (rows.size, columns.size), "padding": (0,), "dilation": (1, 1), "data_layout": "NCHW"}
    attrs |= {"out_layout": plan.result.layout, "out_dtype": out_dtype or tensor_type(data).dtype}
    return call("nn.conv2d", tiled, weight, **attrs)


def _pad_images(images: Expr, padding: Ints) -> Expr:
    return pad_with(images, [(0, 0), (0, 0), *padding_pairs(padding, 2)])


@composite("image.dilation2d")
def dilation2d(data: Expr, weight: Expr, *, padding: Ints, data_layout: str, kernel_layout: str, **attrs: Any) -> Expr:
    dtype = attrs["out_dtype"] or tensor_type(data).dtype
    heights = cast_to(relayout(weight, kernel_layout, "IHW"), dtype)
    images = _pad_images(cast_to(relayout(data, data_layout, "NCHW"), dtype), padding)
    size = known_size(heights, 1), known_size(heights, 2)
    window: Any = image_filters.dilation_window(size, attrs["strides"], attrs["dilations"], padding)

    def add_tap(tap: Ints) -> Expr:
        pixels, height = images, heights
        for index, (at, axis) in enumerate(zip(tap, window)):
            start, span = at * axis.dilation, max(known_size(images, 2 + index) - axis.extent + 1, 0)
            pixels = cut(pixels, 2 + index, start, start + span, axis.stride)
            height = cut(height, 1 + index, at, at + 1)
        return pixels + height

    return relayout(reduce(partial(call, "maximum"), map(add_tap, np.ndindex(size))), "NCHW", data_layout)


@composite("nn.correlation")
def correlation(data1: Expr, data2: Expr, **attrs: Any) -> Expr:
    (result,) = tensors_in(image_filters.correlation(tensor_type(data1), tensor_type(data2), **attrs))
    if not result.nbytes:
        return call("zeros", shape=result.concrete_shape, dtype=result.dtype)
    reach, step = attrs["max_displacement"], attrs["stride2"]
    first, second = (_pad_images(cast_to(each, choose_float(data1)), attrs["padding"]) for each in (data1, data2))
    height, width = (known_size(first, axis) - 2 * reach for axis in (2, 3))
    centre = call("expand_dims", cut(cut(first, 2, reach, reach + height), 3, reach, reach + width), axis=3)
    shifts = range(reach % step, 2 * reach + 1, step)
    limits.check("tensor_bytes", 8 * len(shifts) * width, "the size of the indices of the displacements")
    columns = const(np.add.outer(shifts, range(width)), "int64")

    def compare(down: int) -> Expr:
        """For each displacement across: (N, y, displacement, x)."""
        other = call("take", cut(second, 2, down, down + height), columns, axis=3)
        return call("mean", centre * other if attrs["is_multiply"] else call("abs", centre - other), axis=[1])

    pixels = transpose_to(call("concatenate", tuple_of(map(compare, shifts)), axis=2), (0, 2, 1, 3))
    means = call("nn.avg_pool2d", pixels, pool_size=[attrs["kernel_size"]] * 2, strides=[attrs["stride1"]] * 2)
    return cast_to(means, result.dtype)
