"""Convolutions, and sums of overlapping blocks."""

from typing import Any, Unpack

from relay.frontend.onnx_import.operators.windows import WindowAttrs, apply_padding, plan_window
from relay.frontend.onnx_import.sizes import max_size, total
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    broadcast_to,
    flatten_tensor,
    full,
    is_static,
    move_axis,
    pad,
    reshape,
    stack,
    take,
    transpose,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, expect, op
from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.ops.windows import spatial_axes


def spatial_rank(x: ShapedExpr) -> int:
    expect(x.rank > 2, f"the input must have a batch, channels and spatial axes, but is {x.type}")
    require(x.rank <= 5, f"Relay has at most 3 spatial axes, but the input is {x.type}")
    return x.rank - 2


def make_weight_attrs(w: ShapedExpr, channels: object, group: int, kernel_shape: Ints | None) -> dict[str, Any]:
    taps = w.shape[2:]
    expect(not kernel_shape or dims.shapes_may_equal(kernel_shape, taps), f"kernel_shape does not suit {w.type}")
    return {
        "groups": group,
        "channels": channels if isinstance(channels, int) else None,
        "kernel_size": taps if is_static(taps) else kernel_shape,
    }


def _biased(data: ShapedExpr, bias: OptionalExpr) -> ShapedExpr:
    return op("nn.bias_add", data, bias) if bias else data


@converts("Conv")
def conv(
    x: ShapedExpr,
    w: ShapedExpr,
    b: OptionalExpr = None,
    *,
    group: int,
    kernel_shape: Ints | None = None,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr:
    name = f"nn.conv{spatial_rank(x)}d"
    x, attrs = apply_padding(x, plan_window(x.shape[2:], w.shape[2:], **window), 0)
    return _biased(op(name, x, w, **attrs, **make_weight_attrs(w, w.shape[0], group, kernel_shape)), b)


@converts("ConvTranspose")
def conv_transpose(
    x: ShapedExpr,
    w: ShapedExpr,
    b: OptionalExpr = None,
    *,
    group: int,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr:
    rank, auto_pad = spatial_rank(x), window["auto_pad"]
    axes = plan_window(x.shape[2:], w.shape[2:], **window | {"auto_pad": "VALID" if auto_pad == "VALID" else ""})
    extra: list[Any] = list(output_padding or [0] * rank)
    expect(len(extra) == rank <= len(output_shape or extra), f"output_padding or output_shape does not suit {x.type}")
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-rank:] if output_shape else [axis.length * axis.stride for axis in axes]
        for index, (axis, size) in enumerate(zip(axes, wanted)):
            excess = axis.span(axis.length) + extra[index] - size
            axes[index] = axis.with_padding(max_size(excess, 0), auto_pad)
            extra[index] += max_size(-excess, 0)
    _, attrs = apply_padding(x, [axis._replace(before=0, after=0) for axis in axes], 0)
    attrs |= make_weight_attrs(w, w.shape[1] * group, group, kernel_shape)
    attrs["kernel_layout"] = "IO" + spatial_axes(rank)
    padding = [*(axis.before for axis in axes), *(axis.after for axis in axes)]
    name = f"nn.conv{rank}d_transpose"
    if is_static([*padding, *extra]):
        return _biased(op(name, x, w, **attrs | {"padding": padding, "output_padding": extra}), b)
    widths = [(-axis.before, more - axis.after) for axis, more in zip(axes, extra)]
    return _biased(pad(op(name, x, w, **attrs), widths), b)


@converts("DeformConv")
def deform_conv(
    x: ShapedExpr,
    w: ShapedExpr,
    offset: ShapedExpr,
    b: OptionalExpr = None,
    mask: OptionalExpr = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Ints | None = None,
    **window: Unpack[WindowAttrs],
) -> ShapedExpr:
    """Samples each tap, and then mixes channels. `nn.deformable_conv2d` has no mask, and reads the edges otherwise."""
    require(x.rank == 4, f"it is supported for images of two dimensions, not {x.type}")
    axes = plan_window(x.shape[2:], w.shape[2:], **window)
    (batch, channels, *image), taps, (height, width) = x.shape, w.shape[2:], (axis.places for axis in axes)
    images, rows = batch * offset_group, total(taps) * height
    offset = reshape(offset.widen_float(), [images, *taps, 2, height, width])
    shapes = [taps[0], 1, height, 1], [taps[1], 1, width]
    grid = []
    for index, (axis, shape) in enumerate(zip(axes, shapes)):
        regular = reshape(move_axis(axis.indices(axis.places), 0, 1), shape)
        position = regular.cast(offset.dtype) + take(offset, index, 3)
        grid.append(reshape((position * 2 + 1) / axis.length - 1, [images, rows, width]))
    grouped = reshape(x, [images, channels // offset_group, *image])
    samples = op("image.grid_sample", grouped, stack(grid[::-1], 1), align_corners=False)
    if mask:
        samples *= reshape(mask, [images, 1, rows, width])
    columns = reshape(samples, [batch, channels * total(taps), height, width])
    weight = reshape(w, [w.shape[0], total(w.shape[1:]), 1, 1])
    return _biased(op("nn.conv2d", columns, weight, **make_weight_attrs(weight, w.shape[0], group, None)), b)


@converts("Col2Im")
def col2im(input: ShapedExpr, image_shape: Sizes, block_shape: Sizes, **window: Unpack[WindowAttrs]) -> ShapedExpr:
    expect(input.rank == 3 and 0 not in block_shape, f"{input.type} does not hold blocks of the shape {block_shape}")
    axes = plan_window(image_shape, block_shape, **window)
    rank, padded = len(axes), [axis.length + axis.before + axis.after for axis in axes]
    targets = sum(
        align_to_axis((axis.indices(axis.places) + axis.before) * total(padded[index + 1 :]), 2 * index, 2 * rank)
        for index, axis in enumerate(axes)
    )
    assert isinstance(targets, ShapedExpr)
    targets = flatten_tensor(transpose(targets, [*range(1, 2 * rank, 2), *range(0, 2 * rank, 2)]))
    planes = [input.shape[0], input.shape[1] // total(block_shape)]
    blocks = reshape(input, [*planes, *targets.shape])
    empty = full([*planes, total(padded)], 0, input.dtype)
    sums = op("scatter_elements", empty, broadcast_to(targets, blocks.shape), blocks, axis=2, reduction="add")
    return pad(reshape(sums, [*planes, *padded]), [(-axis.before, -axis.after) for axis in axes])
