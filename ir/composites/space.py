"""Changes of layout, and moves between space, channels and batch, as pads, reshapes and transposes."""

from collections.abc import Iterable

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.padding import pad_with
from relay.ir.composites.shapes import reshape_to, transpose_to
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops.layout import plan_relayout
from relay.ir.ops.padding import Widths
from relay.ir.ops.space import negate_widths


def _regroup_axes(data: Expr, parts: Iterable[Dim], order: Iterable[int], shape: Iterable[Dim]) -> Expr:
    """`data` with its axes split into `parts`, which are put in `order` and joined into `shape`."""
    return reshape_to(transpose_to(reshape_to(data, parts), order), shape)


def _pad_or_crop(data: Expr, changes: Shape) -> Expr:
    """`data` with zeros added to the end of each axis, or elements cut from it."""
    require(dims.is_static(changes), f"too little is known of the shape {dims.show(tensor_type(data).shape)}")
    return pad_with(data, [(0, change) for change in changes if isinstance(change, int)])


@composite("layout_transform")
def layout_transform(data: Expr, *, src_layout: str, dst_layout: str) -> Expr:
    plan = plan_relayout(tensor_type(data).shape, src_layout, dst_layout)
    whole = reshape_to(transpose_to(data, plan.gather), plan.whole)
    return transpose_to(reshape_to(_pad_or_crop(whole, plan.fill), plan.split), plan.scatter)


def _in_layout(data: Expr, source: str, target: str) -> Expr:
    return layout_transform(data, src_layout=source, dst_layout=target)


def _excess(size: Dim, block: int) -> Dim:
    return -(size % block)


@composite("nn.depth_to_space")
def depth_to_space(data: Expr, *, block_size: int, layout: str, mode: str) -> Expr:
    data, side = _in_layout(data, layout, "NCHW"), block_size
    batch, depth, height, width = tensor_type(data).shape
    data, channels = _pad_or_crop(data, (0, _excess(depth, side**2), 0, 0)), depth // side**2
    parts = (side, side, channels) if mode == "DCR" else (channels, side, side)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    spread = _regroup_axes(data, (batch, *parts, height, width), order, (batch, channels, height * side, width * side))
    return _in_layout(spread, "NCHW", layout)


@composite("nn.space_to_depth")
def space_to_depth(data: Expr, *, block_size: int, layout: str, mode: str) -> Expr:
    data, side = _in_layout(data, layout, "NCHW"), block_size
    batch, channels, height, width = tensor_type(data).shape
    data = _pad_or_crop(data, (0, 0, _excess(height, side), _excess(width, side)))
    rows, columns = height // side, width // side
    parts, shape = (batch, channels, rows, side, columns, side), (batch, channels * side**2, rows, columns)
    return _in_layout(_regroup_axes(data, parts, (0, 3, 5, 1, 2, 4), shape), "NCHW", layout)


def _pad_blocked_axes(data: Expr, widths: Widths, value: float = 0) -> Expr:
    return pad_with(data, [(0, 0), *widths, *[(0, 0)] * (tensor_type(data).rank - 1 - len(widths))], value)


@composite("nn.space_to_batch_nd")
def space_to_batch_nd(data: Expr, *, block_shape: Ints, paddings: Widths, pad_value: float) -> Expr:
    data, rank = _pad_blocked_axes(data, paddings, pad_value), len(block_shape)
    batch, *lengths = tensor_type(data).shape
    counts, rest = [length // block for length, block in zip(lengths, block_shape)], lengths[rank:]
    parts = [batch, *(dim for pair in zip(counts, block_shape) for dim in pair), *rest]
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), *range(2 * rank + 1, len(parts))]
    return _regroup_axes(data, parts, order, [batch * dims.product(block_shape), *counts, *rest])


@composite("nn.batch_to_space_nd")
def batch_to_space_nd(data: Expr, *, block_shape: Ints, crops: Widths) -> Expr:
    stacked, *lengths = tensor_type(data).shape
    batch, rank = stacked // dims.product(block_shape), len(block_shape)
    parts = [*block_shape, batch, *lengths]
    paired = (axis for block in range(rank) for axis in (rank + 1 + block, block))
    shape = [batch, *(length * block for length, block in zip(lengths, block_shape)), *lengths[rank:]]
    spread = _regroup_axes(data, parts, [rank, *paired, *range(2 * rank + 1, len(parts))], shape)
    return _pad_blocked_axes(spread, negate_widths(crops))


@composite("vision.yolo_reorg")
def yolo_reorg(data: Expr, *, stride: int) -> Expr:
    batch, channels, height, width = tensor_type(data).concrete_shape
    tiles = reshape_to(data, (batch, channels // stride**2, height, stride, width, stride))
    result = (batch, channels * stride**2, height // stride, width // stride)
    return reshape_to(call("transpose", tiles, axes=(0, 3, 5, 1, 2, 4)), result)
