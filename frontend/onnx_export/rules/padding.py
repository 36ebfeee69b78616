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


@rule("nn.pad")
def pad(result: TensorType, data: Expr, pad_value: Expr, *, pad_width: Pairs, pad_mode: str) -> Expr:
    if pad_mode == "constant":
        return pad_tensor(data, pad_width, pad_value)
    fits = (
        width == 0 or (isinstance(size, int) and isinstance(width, int) and width < size)
        for size, pair in zip(sizes(data), pad_width)
        for width in pair
    )
    if pad_mode == "edge" or all(fits):
        return pad_tensor(data, pad_width, mode=pad_mode)
    return _mirrored(data, pad_width, repeats_edge=False)


@rule("dyn.nn.pad")
def dyn_pad(
    result: TensorType, data: Expr, widths: Expr, pad_value: Expr, *, pad_width: Widths | None, pad_mode: str
) -> Expr:
    flat = read_sizes(reshape_tensor(widths, [2 * result.rank]))
    return pad(result, data, pad_value, pad_width=list(zip(flat[::2], flat[1::2])), pad_mode=pad_mode)


@rule("nn.mirror_pad")
def mirror_pad(result: TensorType, data: Expr, *, mode: str, pad_width: Widths) -> Expr:
    if mode == "SYMMETRIC":
        return _mirrored(data, pad_width, repeats_edge=True)
    return pad(result, data, const_like(0, data), pad_width=pad_width, pad_mode="reflect")


@rule("nn.dilate")
def dilate(result: TensorType, x: Expr, *, strides: Ints, dilation_value: float) -> Expr:
    for axis, stride in enumerate(strides):
        if stride > 1:
            shape, rest = list(sizes(x)), [(0, 0)] * (result.rank - axis - 1)
            alone = call("expand_dims", x, axis=axis + 1)
            spaced = pad_tensor(alone, [(0, stride - 1), *rest], const_like(dilation_value, x))
            shape[axis] *= stride
            x = call("strided_slice", reshape_tensor(spaced, shape), begin=[0], end=[1 - stride], axes=[axis])
    return x
