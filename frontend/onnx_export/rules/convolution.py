"""Convolutions. ONNX has them with the channels first, for floats and for bytes."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from relay.frontend.onnx_export.graph import ABSENT
from relay.frontend.onnx_export.rule import holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.rules.products import prepare_byte_operands
from relay.frontend.onnx_export.sizes import make_type_like, scalar, sizes
from relay.frontend.onnx_export.tensors import (
    as_float,
    crop_tensor,
    gather_elements,
    make_coordinates,
    pad_tensor,
    reshape_tensor,
    slide_windows,
)
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, tuple_of
from relay.ir.composites.sampling import relayout
from relay.ir.composites.shapes import cast_to, transpose_to
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops.convolution import Convolution, ConvolutionTensor, plan_backward_weight, plan_convolution
from relay.ir.ops.image_filters import dilation_window
from relay.ir.ops.windows import Window, WindowAxis, padding_pairs
from relay.ir.types import TensorType


def _plain(data: Expr, arranged: ConvolutionTensor) -> Expr:
    return relayout(data, arranged.layout, arranged.plain)


def _restore_layout(data: Expr, arranged: ConvolutionTensor) -> Expr:
    return relayout(data, arranged.plain, arranged.layout)


def _is_native(dtype: str) -> bool:
    """ONNX Runtime has no convolution in float64."""
    return dtypes.is_float(dtype) and dtype != "float64"


def make_window_attrs(window: Window) -> dict[str, Any]:
    """The attributes that ONNX's convolutions and pools share."""
    size, strides, dilations, before, after = zip(*window)
    known = {"kernel_shape": size} if dims.is_static(size) else {}
    # ONNX Runtime cannot load a quantized AveragePool that states its dilations.
    dilated = {"dilations": dilations} if set(dilations) != {1} else {}
    return {**known, **dilated, "strides": strides, "pads": before + after}


def _unfold_windows(data: Expr, window: Window, positions: Shape) -> Expr:
    """The windows over the last axes, each of which becomes two: the position, and the tap."""
    first = rank_of(data) - len(window)
    data = pad_tensor(data, [(axis.before, axis.after) for axis in window])
    for index, (axis, count) in enumerate(zip(window, positions)):
        data = slide_windows(data, first + 2 * index, count, axis.stride, axis.size, axis.dilation)
    return data


def _convolve(
    data: Expr, weight: Expr, window: Window, groups: int, dtype: str, zero_points: Sequence[Expr] = ()
) -> Expr | None:
    """In the plain layouts. None if there are zero points that ConvInteger cannot take."""
    (batch, _, *lengths), (channels, inputs, *_) = sizes(data), sizes(weight)
    positions = tuple(axis.positions(length) for axis, length in zip(window, lengths))
    ty = make_type_like(data, (batch, channels, *positions)).with_dtype(dtype)
    cuts = [(min(axis.before, 0), min(axis.after, 0)) for axis in window]
    uncut = tuple(axis._replace(before=max(axis.before, 0), after=max(axis.after, 0)) for axis in window)
    attrs = make_window_attrs(uncut)
    operands = prepare_byte_operands(dtype, pad_tensor(data, cuts), weight, *zero_points)
    if operands and not rank_of(operands[3]):  # ONNX Runtime takes only one zero point for the weight.
        return cast_to(node("ConvInteger", *operands, ty=ty.with_dtype("int32"), group=groups, **attrs), dtype)
    if zero_points:
        return None
    data, weight = cast_to(data, dtype), cast_to(weight, dtype)
    if _is_native(dtype):
        return node("Conv", pad_tensor(data, cuts), weight, ty=ty, group=groups, **attrs)
    last, terms = 2 + 2 * len(window), inputs * dims.product(axis.size for axis in window)
    columns = transpose_to(_unfold_windows(data, window, positions), [0, 1, *range(3, last, 2), *range(2, last, 2)])
    columns = reshape_tensor(columns, (batch, groups, terms, dims.product(positions)))
    grouped = make_type_like(data, (batch, groups, channels // groups, dims.product(positions)))
    products = node("MatMul", reshape_tensor(weight, (1, groups, channels // groups, terms)), columns, ty=grouped)
    return reshape_tensor(products, (batch, channels, *positions))


def _taps(plan: Convolution) -> list[Dim]:
    return [axis.size for axis in plan.window]


@rule("nn.conv1d", "nn.conv2d", "nn.conv3d", "qnn.conv2d")
def convolution(result: TensorType, data: Expr, weight: Expr, *quantization: Expr, **attrs: Any) -> Expr | None:
    plan = plan_convolution(sizes(data), sizes(weight), **attrs)
    shape = (plan.result.shape[1], plan.data.shape[1] // plan.groups, *_taps(plan))
    weight = _reshaped_weight(_plain(weight, plan.weight), shape)
    plain = _convolve(_plain(data, plan.data), weight, plan.window, plan.groups, result.dtype, quantization[:2])
    return plain and _restore_layout(plain, plan.result)


def _reshaped_weight(weight: Expr, shape: Shape) -> Expr:
    """A weight with a group axis, or in a depthwise layout, differs from ONNX's only in shape."""
    return weight if sizes(weight) == shape else reshape_tensor(weight, shape)


@rule("nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def transposed_convolution(result: TensorType, data: Expr, weight: Expr, **attrs: Any) -> Expr:
    plan, extra = plan_convolution(sizes(data), sizes(weight), **attrs), attrs["output_padding"]
    inputs, channels, groups = plan.data.shape[1], plan.result.shape[1], plan.groups
    data, weight = _plain(data, plan.data), _plain(weight, plan.weight)
    if _is_native(result.dtype):
        weight = _reshaped_weight(weight, (inputs, channels // groups, *_taps(plan)))
        plain = _spread(cast_to(data, result.dtype), cast_to(weight, result.dtype), plan, extra)
        return _restore_layout(plain, plan.result)
    # The same sums come from sliding the mirrored weight over data whose elements are moved apart.
    weight = reshape_tensor(weight, (groups, inputs // groups, channels // groups, *_taps(plan)))
    weight = transpose_to(weight, [0, 2, 1, *range(3, rank_of(weight))])
    weight = reshape_tensor(weight, (channels, inputs // groups, *_taps(plan)))
    for index in range(2, rank_of(weight)):
        weight = call("reverse", weight, axis=index)
    spaced = call("nn.dilate", data, strides=[1, 1, *(axis.stride for axis in plan.window)])
    widths = [(axis.extent - 1 - axis.before, axis.extent - 1 - axis.after + n) for axis, n in zip(plan.window, extra)]
    window = tuple(WindowAxis(axis.size, 1, axis.dilation, 0, 0) for axis in plan.window)
    convolved = _convolve(pad_tensor(spaced, widths), weight, window, groups, result.dtype)
    assert convolved
    return _restore_layout(convolved, plan.result)


def _spread(data: Expr, weight: Expr, plan: Convolution, extra: Ints) -> Expr:
    window, shape = plan.window, plan.result.shape
    if all(min(axis.before, axis.after) >= 0 and 0 <= n < axis.stride for axis, n in zip(window, extra)):
        attrs = {"group": plan.groups, "output_padding": extra, **make_window_attrs(window)}
        return node("ConvTranspose", data, weight, ty=make_type_like(data, shape), **attrs)
    whole = tuple(axis._replace(before=0, after=0) for axis in window)
    ty = make_type_like(data, (*shape[:2], *(axis.measure_cover(n) for axis, n in zip(whole, plan.data.shape[2:]))))
    spread = node("ConvTranspose", data, weight, ty=ty, group=plan.groups, **make_window_attrs(whole))
    return pad_tensor(spread, [(-axis.before, n - axis.after) for axis, n in zip(window, extra)])


@rule("nn.deformable_conv2d")
def deformable_convolution(
    result: TensorType, data: Expr, offset: Expr, weight: Expr, *, deformable_groups: int, **attrs: Any
) -> Expr:
    require(holds_floats(data) and dtypes.is_float(result.dtype), "DeformConv takes only floats")
    plan = plan_convolution(sizes(data), sizes(weight), **attrs)
    dtype = "float64" if result.dtype == "float64" else "float32"
    (batch, channels, *positions), taps = plan.result.shape, _taps(plan)
    offset = cast_to(_plain(offset, plan.data), dtype)
    # Relay gives 0 for a sample above or left of the image, where ONNX fades out over a pixel. So those are masked.
    offsets, is_inside = reshape_tensor(offset, (-1, *taps, 2, *positions)), []
    for index, axis in enumerate(plan.window):
        shifts = gather_elements(offsets, scalar(index), axis=3)
        places = make_coordinates(shifts, 1 + index) * axis.dilation + make_coordinates(shifts, 3 + index) * axis.stride
        is_inside.append(cast_to(places - axis.before, dtype) + shifts >= 0)
    mask = reshape_tensor(call("logical_and", *is_inside), (batch, deformable_groups * dims.product(taps), *positions))
    weight = _reshaped_weight(_plain(weight, plan.weight), (channels, plan.data.shape[1] // plan.groups, *taps))
    inputs = cast_to(_plain(data, plan.data), dtype), cast_to(weight, dtype), offset, ABSENT, cast_to(mask, dtype)
    attrs = {"group": plan.groups, "offset_group": deformable_groups, **make_window_attrs(plan.window)}
    sums = node("DeformConv", *inputs, ty=make_type_like(offset, plan.result.shape), **attrs)
    return _restore_layout(cast_to(sums, result.dtype), plan.result)


@rule("nn.conv2d_backward_weight")
def backward_weight(result: TensorType, grad: Expr, data: Expr, **attrs: Any) -> Expr:
    """A convolution in which the batch is the channels, and the gradient is the weight."""
    plan = plan_backward_weight(sizes(grad), sizes(data), **attrs)
    (batch, channels, *lengths), groups = plan.data.shape, plan.groups
    images = reshape_tensor(_plain(data, plan.data), (batch, groups, channels // groups, *lengths))
    images = reshape_tensor(transpose_to(images, [2, 1, 0, 3, 4]), (channels // groups, groups * batch, *lengths))
    window = tuple(
        WindowAxis(count, axis.dilation, axis.stride, axis.before, axis.after)
        for axis, count in zip(plan.window, plan.result.shape[2:])
    )
    sums = _convolve(images, transpose_to(_plain(grad, plan.result), [1, 0, 2, 3]), window, groups, result.dtype)
    assert sums
    return _restore_layout(crop_tensor(transpose_to(sums, [1, 0, 2, 3]), plan.weight.shape), plan.weight)


@rule("image.dilation2d")
def dilation2d(result: TensorType, data: Expr, weight: Expr, *, data_layout: str, **attrs: Any) -> Expr:
    images = cast_to(relayout(data, data_layout, "NCHW"), result.dtype)
    heights = cast_to(relayout(weight, attrs["kernel_layout"], "IHW"), result.dtype)
    channels, rows, columns = sizes(heights)
    window = dilation_window((rows, columns), attrs["strides"], attrs["dilations"], attrs["padding"])
    positions = tuple(axis.positions(length) for axis, length in zip(window, sizes(images)[2:]))
    sums = _unfold_windows(images, window, positions) + reshape_tensor(heights, (channels, 1, rows, 1, columns))
    return relayout(call("max", sums, axis=[3, 5]), "NCHW", data_layout)


@rule("nn.correlation")
def correlation(result: TensorType, data1: Expr, data2: Expr, **attrs: Any) -> Expr:
    reach, step = attrs["max_displacement"], attrs["stride2"]
    first, second = (pad_tensor(as_float(data), padding_pairs(attrs["padding"], 2)) for data in (data1, data2))

    def view(images: Expr, *corner: int) -> Expr:
        return pad_tensor(images, [(-start, start - 2 * reach) for start in corner])

    centre, shifts = view(first, reach, reach), range(reach % step, 2 * reach + 1, step)
    others = [view(second, *corner) for corner in product(shifts, shifts)]
    pixels = [centre * other if attrs["is_multiply"] else call("abs", centre - other) for other in others]
    means = call("concatenate", tuple_of(call("mean", each, axis=[1], keepdims=True) for each in pixels), axis=1)
    pooled = call("nn.avg_pool2d", means, pool_size=[attrs["kernel_size"]] * 2, strides=[attrs["stride1"]] * 2)
    return cast_to(pooled, result.dtype)
