"""Convolutions, as products whose operands are gathered as they are read (implicit GEMM).

Each group is a batch, each position of the result a row, and each of its channels a column.
"""

import math
from collections.abc import Sequence
from typing import Any

from relay.codegen.indices import Extents, Index, Point, is_inside, ravel, unravel
from relay.codegen.rules import rule
from relay.codegen.scalars import TRUE, Scalar, every
from relay.codegen.schedule import Contraction, Factor, Gather, Placement, get_schedule
from relay.codegen.tensors import LazyTensor, invert_order, permute
from relay.codegen.views import pad, relayout, reshape
from relay.ir.ops.convolution import ConvolutionTensor, plan_backward_weight, plan_convolution
from relay.ir.ops.layout import parse_layout
from relay.ir.types import TensorType


def _make_factor(
    source: LazyTensor, arranged: ConvolutionTensor, rows: Extents, gather: Gather, shape: Extents = ()
) -> Factor:
    """`gather` indexes `source` in its plain layout, or in a reshape of that."""

    def arrange(tensor: LazyTensor) -> LazyTensor:
        plain = relayout(tensor, arranged.layout, arranged.plain)
        return reshape(plain, shape or plain.shape)

    return Factor(source, rows, gather, arrange)


def _has_channels_last(data: LazyTensor, arranged: ConvolutionTensor) -> bool:
    return parse_layout(arranged.layout).letters[data.order[-1]] in "Cc"


def _locate_sources(window: Any, positions: Sequence[Index], tap: Point) -> Point:
    return tuple(
        at * axis.stride + step * axis.dilation - axis.before for axis, at, step in zip(window, positions, tap)
    )


def _place_result(plan: Any, shape: Extents, phases: Extents) -> tuple[Placement, str]:
    """A result of the plain `shape`, and its layout. Along each axis, positions go to `phases` batches in turn."""
    layout = parse_layout(plan.result.layout).whole
    axes = tuple(map(plan.result.plain.index, layout))
    samples, channels, *lengths = shape
    columns, batch_shape = channels // plan.groups, (plan.groups, *phases)
    row_shape = (samples, *(length // count for length, count in zip(lengths, phases)))

    def place(point: Point) -> Point:
        (group, *phase), (sample, *coarse) = unravel(point[0], batch_shape), unravel(point[1], row_shape)
        positions = (at * count + turn for at, count, turn in zip(coarse, phases, phase))
        return permute((sample, group * columns + point[2], *positions), axes)

    def locate(point: Point) -> Point:
        sample, channel, *positions = permute(point, invert_order(axes))
        coarse, phase = zip(*map(divmod, positions, phases))
        return ravel((channel // columns, *phase), batch_shape), ravel((sample, *coarse), row_shape), channel % columns

    order = permute(invert_order(axes), (0, *range(2, len(shape)), 1))
    channel_axis = axes.index(1) if math.prod(phases) == 1 else None
    return Placement(permute(shape, axes), place, locate, channel_axis, order), layout


@rule("nn.conv1d", "nn.conv2d", "nn.conv3d")
def convolve(result: TensorType, data: LazyTensor, weight: LazyTensor, **attrs: Any) -> LazyTensor | None:
    plan: Any = plan_convolution(data.shape, weight.shape, **attrs)
    samples, channels, *lengths = plan.result.shape
    groups, taps = plan.groups, tuple(axis.size for axis in plan.window)
    inputs, columns = plan.data.shape[1] // groups, channels // groups

    def from_data(group: Index, row: Index, channel: Index, tap: Point) -> tuple[Point, Scalar]:
        sample, *positions = unravel(row, (samples, *lengths))
        sources = _locate_sources(plan.window, positions, tap)
        return (sample, group * inputs + channel, *sources), is_inside(sources, plan.data.shape[2:])

    def from_weight(group: Index, column: Index, channel: Index, tap: Point) -> tuple[Point, Scalar]:
        return (group, column, channel, *tap), TRUE

    if not channels:
        return None
    placement, layout = _place_result(plan, plan.result.shape, (1,) * len(taps))
    lhs = _make_factor(data, plan.data, (samples, *lengths), from_data)
    rhs = _make_factor(weight, plan.weight, (columns,), from_weight, (groups, columns, inputs, *taps))
    sums = Contraction(lhs, rhs, (groups,), inputs, placement, result.dtype, taps, _has_channels_last(data, plan.data))
    return relayout(get_schedule().contract(sums), layout, plan.result.layout)


@rule("nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose")
def convolve_transposed(result: TensorType, data: LazyTensor, weight: LazyTensor, **attrs: Any) -> LazyTensor | None:
    """With a stride, only some taps reach a position. Positions that the same taps reach form a batch: a phase."""
    plan: Any = plan_convolution(data.shape, weight.shape, **attrs)
    samples, channels, *lengths = plan.result.shape
    groups, window, sizes = plan.groups, plan.window, tuple(axis.size for axis in plan.window)
    inputs, columns = plan.data.shape[1] // groups, channels // groups
    phases = tuple(axis.stride if axis.dilation == 1 and axis.stride <= n else 1 for axis, n in zip(window, lengths))
    steps = tuple(-(-size // count) for size, count in zip(sizes, phases))
    coarse = tuple(-(-length // count) for length, count in zip(lengths, phases))

    def locate_tap(batch: Index, step: Point) -> tuple[Index, list[Index], Point]:
        group, *phase = unravel(batch, (groups, *phases))
        tap = tuple(
            (turn + axis.before) % count + at * count for axis, turn, count, at in zip(window, phase, phases, step)
        )
        return group, phase, tap

    def from_data(batch: Index, row: Index, channel: Index, steps: Point) -> tuple[Point, Scalar]:
        (group, phase, tap), (sample, *positions) = locate_tap(batch, steps), unravel(row, (samples, *coarse))
        sources, conditions = [], [is_inside(tap, sizes)]
        for axis, at, count, turn, step in zip(window, positions, phases, phase, tap):
            source, left = divmod(at * count + turn + axis.before - step * axis.dilation, axis.stride)
            sources.append(source)
            conditions.append(TRUE if count == axis.stride else left < 1)
        return (sample, group * inputs + channel, *sources), every(is_inside(sources, plan.data.shape[2:]), *conditions)

    def from_weight(batch: Index, column: Index, channel: Index, steps: Point) -> tuple[Point, Scalar]:
        group, _, tap = locate_tap(batch, steps)
        return (group, channel, column, *tap), is_inside(tap, sizes)

    if not channels:
        return None
    placement, layout = _place_result(plan, (samples, channels, *map(math.prod, zip(coarse, phases))), phases)
    lhs = _make_factor(data, plan.data, (samples, *coarse), from_data)
    rhs = _make_factor(weight, plan.weight, (columns,), from_weight, (groups, inputs, columns, *sizes))
    is_last = _has_channels_last(data, plan.data)
    sums = get_schedule().contract(
        Contraction(lhs, rhs, (groups, *phases), inputs, placement, result.dtype, steps, is_last)
    )
    shape = permute(plan.result.shape, map(plan.result.plain.index, layout))
    return relayout(pad(sums, shape, (0,) * sums.rank), layout, plan.result.layout)


@rule("nn.conv2d_backward_weight")
def backward_weight(result: TensorType, grad: LazyTensor, data: LazyTensor, **attrs: Any) -> LazyTensor | None:
    plan: Any = plan_backward_weight(grad.shape, data.shape, **attrs)
    (samples, channels, *lengths), (_, *column_shape) = plan.result.shape, plan.weight.shape
    rows = channels // plan.groups

    def from_grad(group: Index, row: Index, k: Index, _: Point) -> tuple[Point, Scalar]:
        sample, *positions = unravel(k, (samples, *lengths))
        return (sample, group * rows + row, *positions), TRUE

    def from_data(group: Index, column: Index, k: Index, _: Point) -> tuple[Point, Scalar]:
        (sample, *positions), (channel, *tap) = unravel(k, (samples, *lengths)), unravel(column, column_shape)
        sources = _locate_sources(plan.window, positions, tuple(tap))
        return (sample, group * column_shape[0] + channel, *sources), is_inside(sources, plan.data.shape[2:])

    if not channels:
        return None
    placement = Placement(
        plan.weight.shape,
        place=lambda point: (point[0] * rows + point[1], *unravel(point[2], column_shape)),
        locate=lambda point: (*divmod(point[0], rows), ravel(point[1:], column_shape)),
    )
    lhs = _make_factor(grad, plan.result, (rows,), from_grad)
    rhs = _make_factor(data, plan.data, tuple(column_shape), from_data)
    sums = Contraction(lhs, rhs, (plan.groups,), samples * math.prod(lengths), placement, result.dtype)
    return relayout(get_schedule().contract(sums), plan.weight.plain, plan.weight.layout)
