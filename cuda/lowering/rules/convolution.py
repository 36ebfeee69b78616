"""Convolutions, as products whose operands are gathered on the way into the tile (implicit GEMM).

Each group is a batch, each position of the result a row, and each of its channels a column.
"""

import math
from collections.abc import Sequence
from typing import Any

from relay.cuda.lowering.contraction import Factor, Gather, Result, contraction, is_large, is_tiled
from relay.cuda.lowering.indices import Extents, Index, Point, inside, ravel, unravel
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import TRUE, Value, every
from relay.cuda.lowering.tensors import Tensor, inverse, permuted
from relay.cuda.lowering.views import copied, padded, relaid, reshaped
from relay.ir.ops.convolution import Arranged, plan_backward_weight, plan_convolution
from relay.ir.ops.layout import parse_layout
from relay.ir.types import TensorType


def _factor(source: Tensor, arranged: Arranged, rows: int, gather: Gather, shape: Extents | None = None) -> Factor:
    """`gather` indexes `source` in its plain layout, or in a reshape of that."""

    def arrange(tensor: Tensor) -> Tensor:
        plain = relaid(tensor, arranged.layout, arranged.plain)
        return reshaped(plain, shape or plain.shape)

    return Factor(source, rows, gather, arrange)


def _channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def _has_channels_last(data: Tensor, arranged: Arranged) -> bool:
    return parse_layout(arranged.layout).letters[data.order[-1]] in "Cc"


def _channel_and_tap(k: Index, channels: int, taps: Extents, channels_last: bool) -> tuple[Index, Point]:
    if channels_last:
        *tap, channel = unravel(k, (*taps, channels))
    else:
        channel, *tap = unravel(k, (channels, *taps))
    return channel, tuple(tap)


def _sources(window: Any, positions: Sequence[Index], tap: Point) -> Point:
    return tuple(
        at * axis.stride + step * axis.dilation - axis.before for axis, at, step in zip(window, positions, tap)
    )


def _result(plan: Any, shape: Extents, phases: Extents, channels_last: bool) -> tuple[Result, str]:
    """A result of the plain `shape`, and its layout. Along each axis, positions go to `phases` batches in turn."""
    layout = parse_layout(plan.result.layout).whole
    axes = tuple(map(plan.result.plain.index, layout))
    samples, channels, *lengths = shape
    columns, batch_shape = channels // plan.groups, (plan.groups, *phases)
    row_shape = (samples, *(length // count for length, count in zip(lengths, phases)))

    def place(point: Point) -> Point:
        (group, *phase), (sample, *coarse) = unravel(point[0], batch_shape), unravel(point[1], row_shape)
        positions = (at * count + turn for at, count, turn in zip(coarse, phases, phase))
        return permuted((sample, group * columns + point[2], *positions), axes)

    def locate(point: Point) -> Point:
        sample, channel, *positions = permuted(point, inverse(axes))
        coarse, phase = zip(*map(divmod, positions, phases))
        return ravel((channel // columns, *phase), batch_shape), ravel((sample, *coarse), row_shape), channel % columns

    order = permuted(inverse(axes), _channels_last(len(shape))) if channels_last else ()
    channel_axis = axes.index(1) if math.prod(phases) == 1 else None
    return Result(permuted(shape, axes), place, locate, order, channel_axis), layout


@rule("nn.conv1d", "nn.conv2d", "nn.conv3d")
def convolve(result: TensorType, data: Tensor, weight: Tensor, **attrs: Any) -> Tensor | None:
    plan: Any = plan_convolution(data.shape, weight.shape, **attrs)
    samples, channels, *lengths = plan.result.shape
    groups, taps = plan.groups, tuple(axis.size for axis in plan.window)
    inputs, columns, rows = plan.data.shape[1] // groups, channels // groups, samples * math.prod(lengths)
    depth, channels_last = inputs * math.prod(taps), _has_channels_last(data, plan.data)
    taps_first = channels_last or inputs % 16 == 0

    def from_data(group: Index, row: Index, k: Index) -> tuple[Point, Value]:
        sample, *positions = unravel(row, (samples, *lengths))
        channel, tap = _channel_and_tap(k, inputs, taps, taps_first)
        sources = _sources(plan.window, positions, tap)
        return (sample, group * inputs + channel, *sources), inside(sources, plan.data.shape[2:])

    def from_weight(group: Index, column: Index, k: Index) -> tuple[Point, Value]:
        channel, tap = _channel_and_tap(k, inputs, taps, taps_first)
        return (group, column, channel, *tap), TRUE

    if not channels:
        return None
    # A tiled result keeps its channels last in memory, whatever its layout, so that the next can load vectors.
    placement, layout = _result(
        plan, plan.result.shape, (1,) * len(taps), channels_last or is_tiled(rows, columns, depth)
    )

    def arrange(tensor: Tensor) -> Tensor:
        plain = relaid(tensor, plan.data.layout, plan.data.plain)
        worth_turning = taps_first and not channels_last and is_large(plain.dtype, groups, rows, columns, depth)
        return copied(plain, _channels_last(plain.rank)) if worth_turning else plain

    lhs = Factor(data, rows, from_data, arrange)
    rhs = _factor(weight, plan.weight, columns, from_weight, (groups, columns, inputs, *taps))
    return relaid(contraction(lhs, rhs, groups, depth, placement, result.dtype), layout, plan.result.layout)


@rule("nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def convolve_transposed(result: TensorType, data: Tensor, weight: Tensor, **attrs: Any) -> Tensor | None:
    """With a stride, only some taps reach a position. Positions that the same taps reach form a batch: a phase."""
    plan: Any = plan_convolution(data.shape, weight.shape, **attrs)
    samples, channels, *lengths = plan.result.shape
    groups, window, sizes = plan.groups, plan.window, tuple(axis.size for axis in plan.window)
    inputs, columns = plan.data.shape[1] // groups, channels // groups
    phases = tuple(axis.stride if axis.dilation == 1 and axis.stride <= n else 1 for axis, n in zip(window, lengths))
    steps = tuple(-(-size // count) for size, count in zip(sizes, phases))
    coarse = tuple(-(-length // count) for length, count in zip(lengths, phases))

    def located(batch: Index, k: Index) -> tuple[Index, list[Index], Index, Point]:
        (group, *phase), (channel, step) = unravel(batch, (groups, *phases)), _channel_and_tap(k, inputs, steps, True)
        tap = tuple(
            (turn + axis.before) % count + at * count for axis, turn, count, at in zip(window, phase, phases, step)
        )
        return group, phase, channel, tap

    def from_data(batch: Index, row: Index, k: Index) -> tuple[Point, Value]:
        (group, phase, channel, tap), (sample, *positions) = located(batch, k), unravel(row, (samples, *coarse))
        sources, conditions = [], [inside(tap, sizes)]
        for axis, at, count, turn, step in zip(window, positions, phases, phase, tap):
            source, left = divmod(at * count + turn + axis.before - step * axis.dilation, axis.stride)
            sources.append(source)
            conditions.append(TRUE if count == axis.stride else left < 1)
        return (sample, group * inputs + channel, *sources), every(inside(sources, plan.data.shape[2:]), *conditions)

    def from_weight(batch: Index, column: Index, k: Index) -> tuple[Point, Value]:
        group, _, channel, tap = located(batch, k)
        return (group, channel, column, *tap), inside(tap, sizes)

    if not channels:
        return None
    placement, layout = _result(plan, (samples, channels, *map(math.prod, zip(coarse, phases))), phases, True)
    lhs = _factor(data, plan.data, samples * math.prod(coarse), from_data)
    rhs = _factor(weight, plan.weight, columns, from_weight, (groups, inputs, columns, *sizes))
    sums = contraction(lhs, rhs, groups * math.prod(phases), inputs * math.prod(steps), placement, result.dtype)
    shape = permuted(plan.result.shape, map(plan.result.plain.index, layout))
    return relaid(padded(sums, shape, (0,) * sums.rank), layout, plan.result.layout)


@rule("nn.conv2d_backward_weight")
def backward_weight(result: TensorType, grad: Tensor, data: Tensor, **attrs: Any) -> Tensor | None:
    plan: Any = plan_backward_weight(grad.shape, data.shape, **attrs)
    (samples, channels, *lengths), (_, *column_shape) = plan.result.shape, plan.weight.shape
    rows = channels // plan.groups

    def from_grad(group: Index, row: Index, k: Index) -> tuple[Point, Value]:
        sample, *positions = unravel(k, (samples, *lengths))
        return (sample, group * rows + row, *positions), TRUE

    def from_data(group: Index, column: Index, k: Index) -> tuple[Point, Value]:
        (sample, *positions), (channel, *tap) = unravel(k, (samples, *lengths)), unravel(column, column_shape)
        sources = _sources(plan.window, positions, tuple(tap))
        return (sample, group * column_shape[0] + channel, *sources), inside(sources, plan.data.shape[2:])

    if not channels:
        return None
    placement = Result(
        plan.weight.shape,
        place=lambda point: (point[0] * rows + point[1], *unravel(point[2], column_shape)),
        locate=lambda point: (*divmod(point[0], rows), ravel(point[1:], column_shape)),
    )
    lhs, rhs = _factor(grad, plan.result, rows, from_grad), _factor(data, plan.data, math.prod(column_shape), from_data)
    sums = contraction(lhs, rhs, plan.groups, samples * math.prod(lengths), placement, result.dtype)
    return relaid(sums, plan.weight.plain, plan.weight.layout)
