"""Padding."""

from collections.abc import Sequence

from relay.frontend.onnx_export.rule import dtype_of, node, rank_of, rule
from relay.frontend.onnx_export.sizes import counting, entries, larger, reshaped, scalar, sizes, typed, vector
from relay.ir.attrs import Ints
from relay.ir.build import call, const_like
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import Dim
from relay.ir.nodes import Expr
from relay.ir.ops.padding import Widths
from relay.ir.types import TensorType

Pairs = Sequence[Sequence[Dim]]


def padded(data: Expr, widths: Pairs, value: Expr | None = None, mode: str = "constant") -> Expr:
    """`nn.pad` of the last axes, one for each pair of `widths`."""
    widths = [*[(0, 0)] * (rank_of(data) - len(widths)), *widths]
    shape = [size + before + after for size, (before, after) in zip(sizes(data), widths)]
    added = [[larger(width, 0) for width in pair] for pair in widths]
    if any(map(any, added)):
        grown = typed(data, (size + sum(pair) for size, pair in zip(sizes(data), added)))
        inputs = [] if value is None else [cast_to(reshaped(value, ()), dtype_of(data))]
        data = node("Pad", data, vector(sum(zip(*added), ())), *inputs, ty=grown, mode=mode)
    if all(isinstance(width, int) and width >= 0 for pair in widths for width in pair):
        return data
    # Pad cuts first, which loses what an edge or a long cut needs.
    starts = [larger(-before, 0) for before, _ in widths]
    stops = [start + size for start, size in zip(starts, shape)]
    return node("Slice", data, vector(starts), vector(stops), ty=typed(data, shape))


def _mirrored(data: Expr, widths: Pairs, *, repeats_edge: bool) -> Expr:
    """Pad reflects only once, and never repeats the edge."""
    for axis, (size, (before, after)) in enumerate(zip(sizes(data), widths)):
        if before != 0 or after != 0:
            period = scalar(larger(2 * size - (0 if repeats_edge else 2), 1))
            phase = call("floor_mod", counting(size + before + after) - scalar(before), period)
            source = call("minimum", phase, period - int(repeats_edge) - phase)
            data = call("take", data, source, axis=axis, mode="fast")
    return data


def _pad(data: Expr, widths: Pairs, value: Expr, mode: str) -> Expr:
    if mode == "constant":
        return padded(data, widths, value)
    fits = (
        width == 0 or (isinstance(size, int) and isinstance(width, int) and width < size)
        for size, pair in zip(sizes(data), widths)
        for width in pair
    )
    return (
        padded(data, widths, mode=mode) if mode == "edge" or all(fits) else _mirrored(data, widths, repeats_edge=False)
    )


@rule("nn.pad")
def pad(result: TensorType, data: Expr, pad_value: Expr, *, pad_width: Widths, pad_mode: str) -> Expr:
    return _pad(data, pad_width, pad_value, pad_mode)


@rule("dyn.nn.pad")
def dyn_pad(
    result: TensorType, data: Expr, widths: Expr, pad_value: Expr, *, pad_width: Widths | None, pad_mode: str
) -> Expr:
    flat = entries(reshaped(widths, [2 * result.rank]))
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
            spaced = padded(
                call("expand_dims", x, axis=axis + 1), [(0, stride - 1), *rest], const_like(dilation_value, x)
            )
            shape[axis] *= stride
            x = call("strided_slice", reshaped(spaced, shape), begin=[0], end=[1 - stride], axes=[axis])
    return x
