"""Operators that rearrange, join, cut and pad."""

from itertools import accumulate, pairwise

from relay.frontend.onnx_import import tensors
from relay.frontend.onnx_import.sizes import Size, is_natural, max_size, total
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import END, axis_of, cut, iota, is_static, take
from relay.frontend.onnx_import.values import FIX_SHAPES, OptionalExpr, ShapedExpr, expect, op, scalar, vector
from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.errors import require


@converts("Reshape")
def reshape(data: ShapedExpr, shape: Sizes, *, allowzero: int = 0) -> ShapedExpr:
    expect(all(size >= -1 for size in shape if isinstance(size, int)) and shape.count(-1) <= 1, f"{shape} is no shape")
    expect(allowzero or 0 not in shape[data.rank :], f"{shape} copies a size that {data.type} does not have")
    # What may be negative when the model runs may be -1, so it says no more than that does.
    known = [
        data.shape[axis] if size == 0 and not allowzero else size if is_natural(size) else None
        for axis, size in enumerate(shape)
    ]
    if known.count(None) <= 1:
        return tensors.reshape(data, known)
    return op("dyn.reshape", data, vector(shape), allowzero=bool(allowzero), sizes=known)


@converts("Flatten")
def flatten(input: ShapedExpr, *, axis: int) -> ShapedExpr:
    expect(-input.rank <= axis <= input.rank, f"axis {axis} is out of range for {input.type}")
    if axis == 1 and input.rank > 2:
        return op("nn.batch_flatten", input)
    return tensors.reshape(input, [total(input.shape[:axis]), total(input.shape[axis:])])


@converts("Squeeze")
def squeeze(data: ShapedExpr, axes: Ints = ()) -> ShapedExpr:
    require(axes or data.type.is_static, f"Relay must know which axes of {data.type} have size 1; {FIX_SHAPES}")
    return tensors.squeeze(data, *(axes or [axis for axis, size in enumerate(data.shape) if size == 1]))


@converts("Unsqueeze")
def unsqueeze(data: ShapedExpr, axes: Ints) -> ShapedExpr:
    return tensors.unsqueeze(data, *axes)


@converts("Transpose")
def transpose(data: ShapedExpr, *, perm: Ints | None = None) -> ShapedExpr:
    return tensors.transpose(data, range(data.rank)[::-1] if perm is None else perm)


@converts("Expand")
def expand(input: ShapedExpr, shape: Sizes) -> ShapedExpr:
    return tensors.broadcast_to(input, tensors.broadcast_shape(input.shape, shape))


@converts("Tile")
def tile(input: ShapedExpr, repeats: Sizes) -> ShapedExpr:
    expect(len(repeats) == input.rank, f"repeats must have an entry for each axis of {input.type}")
    if is_static(repeats):
        return op("tile", input, reps=repeats) if set(repeats) - {1} else input
    return op("dyn.tile", input, vector(repeats), sizes=[size * count for size, count in zip(input.shape, repeats)])


@converts("Concat")
def concat(*inputs: ShapedExpr, axis: int) -> ShapedExpr:
    return tensors.concatenate([each for each in inputs if each.shape != (0,)] or inputs, axis)


def split_axis(data: ShapedExpr, axis: int, lengths: list[Size]) -> tuple[ShapedExpr, ...]:
    points = [0, *accumulate(lengths)]
    expect(dims.may_equal(points[-1], data.shape[axis]), f"{lengths} do not add up to axis {axis} of {data.type}")
    if len(lengths) > 1 and is_static(points[:-1]):
        return op("split", data, indices_or_sections=points[1:-1], axis=axis)
    return tuple(cut(data, axis, start, stop) for start, stop in pairwise(points))


@converts("Split")
def split(
    input: ShapedExpr, split: Sizes | None = None, *, axis: int, outputs: list[bool], num_outputs: int | None = None
) -> tuple[ShapedExpr, ...]:
    axis, count = axis_of(input, axis), len(outputs)
    expect((len(split) if split else num_outputs or count) == count, f"it has {count} results, and other parts")
    if not split and num_outputs is None:
        return op("split", input, indices_or_sections=count, axis=axis)
    most = (input.shape[axis] + count - 1) // count
    return split_axis(input, axis, split or [*[most] * (count - 1), input.shape[axis] - most * (count - 1)])


@converts("Slice")
def slice_(
    data: ShapedExpr, starts: Sizes, ends: Sizes, axes: Ints | None = None, steps: Sizes | None = None
) -> ShapedExpr:
    axes = dims.normalize_axes(range(len(starts)) if axes is None else axes, data.rank)
    steps = steps or [1] * len(starts)
    expect(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps differ in length")
    bounds = zip(axes, starts, ends, steps)
    return tensors.slice_axes(data, {axis: _within(data.shape[axis], *each) for axis, *each in bounds})


def _within(size: Size, start: Size, stop: Size, step: Size) -> tuple[Size, Size, Size]:
    """The same bounds in Python's terms, and without the huge numbers that stand for an end where that is known."""
    if not (is_natural(step) or is_natural(start + 1)):
        # Going backwards from before the axis, ONNX starts at the first element, and Python takes nothing.
        start = 0 if isinstance(start, int) and start <= -END else max_size(start, -size)
    if not isinstance(size, int):
        return start, END if isinstance(stop, int) and stop >= 2**31 - 1 else stop, step
    start = max(-size, min(start, size)) if isinstance(start, int) else start
    return start, max(-size - 1, min(stop, size)) if isinstance(stop, int) else stop, step


@converts("Pad")
def pad(
    data: ShapedExpr,
    pads: Sizes,
    constant_value: OptionalExpr = None,
    axes: Ints | None = None,
    *,
    mode: str,
    value: float = 0.0,
) -> ShapedExpr:
    axes = dims.normalize_axes(range(data.rank) if axes is None else axes, data.rank)
    expect(len(pads) == 2 * len(axes), f"pads must have {2 * len(axes)} entries, not {len(pads)}")
    widths = dict(zip(axes, zip(pads, pads[len(axes) :])))
    if mode == "constant":
        fill = tensors.reshape(constant_value, []) if constant_value and constant_value.shape != (0,) else value
        return tensors.pad(data, [widths.get(axis, (0, 0)) for axis in range(data.rank)], fill)
    for axis, (before, after) in widths.items():
        # What is cut off is not there to be repeated.
        data = cut(data, axis, max_size(-before, 0), data.shape[axis] - max_size(-after, 0))
        widths[axis] = max_size(before, 0), max_size(after, 0)
    if mode != "wrap":
        return tensors.pad(data, [widths.get(axis, (0, 0)) for axis in range(data.rank)], mode=mode)
    for axis, (before, after) in widths.items():
        if (before, after) != (0, 0):
            data = take(data, (iota(data.shape[axis] + before + after) - before) % data.shape[axis], axis)
    return data


@converts("DepthToSpace")
def depth_to_space(input: ShapedExpr, *, blocksize: int, mode: str = "DCR") -> ShapedExpr:
    return op("nn.depth_to_space", input, block_size=blocksize, mode=mode)


@converts("SpaceToDepth")
def space_to_depth(input: ShapedExpr, *, blocksize: int, mode: str = "DCR") -> ShapedExpr:
    return op("nn.space_to_depth", input, block_size=blocksize) if mode == "DCR" else NotImplemented


@converts("Trilu")
def trilu(input: ShapedExpr, k: OptionalExpr = None, *, upper: int) -> ShapedExpr:
    return op("trilu", input, tensors.reshape(k, []) if k else scalar(0), upper=bool(upper))


@converts("ReverseSequence")
def reverse_sequence(input: ShapedExpr, sequence_lens: ShapedExpr, *, batch_axis: int, time_axis: int) -> ShapedExpr:
    return op("reverse_sequence", input, sequence_lens, seq_axis=time_axis, batch_axis=batch_axis)
