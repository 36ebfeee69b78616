"""Padding."""

from relay.frontend.onnx_export.rule import rule
from relay.frontend.onnx_export.sizes import max_size, read_sizes, scalar, sizes
from relay.frontend.onnx_export.tensors import Pairs, gather_elements, make_iota, pad_tensor, reshape_tensor
from relay.ir.attrs import Ints
from relay.ir.build import call, const_like
from relay.ir.nodes import Expr
from relay.ir.ops.padding import Widths
from relay.ir.types import TensorType


def _mirrored(data: Expr, widths: Pairs, *, repeats_edge: bool) -> Expr:
    """Pad reflects only once, and never repeats the edge."""
    for axis, (size, (before, after)) in enumerate(zip(sizes(data), widths)):
        if before != 0 or after != 0:
            period = scalar(max_size(2 * size - (0 if repeats_edge else 2), 1))
            phase = call("floor_mod", make_iota(size + before + after) - scalar(before), period)
            source = call("minimum", phase, period - int(repeats_edge) - phase)
            data = gather_elements(data, source, axis)
    return data


def _pad(data: Expr, widths: Pairs, value: Expr, mode: str) -> Expr:
    if mode == "constant":
        return pad_tensor(data, widths, value)
    fits = (
        width == 0 or (isinstance(size, int) and isinstance(width, int) and width < size)
        for size, pair in zip(sizes(data), widths)
        for width in pair
    )
    return (
        pad_tensor(data, widths, mode=mode)
        if mode == "edge" or all(fits)
        else _mirrored(data, widths, repeats_edge=False)
    )


@rule("nn.pad")
def pad(result: TensorType, data: Expr, pad_value: Expr, *, pad_width: Widths, pad_mode: str) -> Expr:
    return _pad(data, pad_width, pad_value, pad_mode)


@rule("dyn.nn.pad")
def dyn_pad(
    result: TensorType, data: Expr, widths: Expr, pad_value: Expr, *, pad_width: Widths | None, pad_mode: str
) -> Expr:
    flat = read_sizes(reshape_tensor(widths, [2 * result.rank]))
    return _pad(data, list(zip(flat[::2], flat[1::2])), pad_value, pad_mode)


@rule("nn.mirror_pad")
def mirror_pad(result: TensorType, data: Expr, *, mode: str, pad_width: Widths) -> Expr:
    if mode == "SYMMETRIC":
        return _mirrored(data, pad_width, repeats_edge=True)
    return _pad(data, pad_width, const_like(0, data), "reflect")


@rule("nn.dilate")
def dilate(result: TensorType, x: Expr, *, strides: Ints, dilation_value: float) -> Expr:
    for axis, stride in enumerate(strides):
        if stride > 1:
            shape, rest = list(sizes(x)), [(0, 0)] * (result.rank - axis - 1)
            spaced = pad_tensor(
                call("expand_dims", x, axis=axis + 1), [(0, stride - 1), *rest], const_like(dilation_value, x)
            )
            shape[axis] *= stride
            x = call("strided_slice", reshape_tensor(spaced, shape), begin=[0], end=[1 - stride], axes=[axis])
    return x
