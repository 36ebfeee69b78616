"""Plans for the operators that can work in whatever layout their data comes in.

Each function takes a call and the change of its data, and gives a plan or None.
"""

from collections.abc import Callable

from relay.ir import dims
from relay.ir.analysis.calls import BINARY, is_unary
from relay.ir.nodes import Call
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.reductions import reduced_axes
from relay.ir.ops.shapes import permutation
from relay.ir.ops.slices import axis_slices
from relay.ir.passes.layout.change import Change, LayoutPlan

_QUANTIZED_BINARY = ("qnn.add", "qnn.subtract", "qnn.mul")
BROADCASTS = (*BINARY, *_QUANTIZED_BINARY, "where")
"""The data of these is any operand of the result's rank. That of the others is their first."""
_NO_END = 2**63 - 1


def _has_only_scalars(node: Call, start: int) -> bool:
    return all(getattr(arg.checked_type, "shape", None) == () for arg in node.args[start:])


def _pointwise(node: Call, change: Change) -> LayoutPlan | None:
    return LayoutPlan({0: change}, change) if _has_only_scalars(node, 1) else None


def _broadcast(node: Call, change: Change) -> LayoutPlan | None:
    if op_name(node) in _QUANTIZED_BINARY and not _has_only_scalars(node, 2):
        return None
    rank, operands = node.checked_type.rank, {}
    for position, arg in enumerate(node.args):
        shape = arg.checked_type.shape
        if len(shape) == rank or any(size != 1 for size in shape):
            full = (1,) * (rank - len(shape)) + shape
            stretches = any(change.is_split(n) and full[n] != node.checked_type.shape[n] for n in range(rank))
            if stretches or not change.is_exact(full):
                return None
            operands[position] = change
    return LayoutPlan(operands, change)


def _with_layout(node: Call, change: Change) -> LayoutPlan | None:
    if node.attrs.layout != change.source or not _has_only_scalars(node, 1):
        return None
    return LayoutPlan(
        {0: change}, change, {key: change.target for key in ("layout", "out_layout") if node.attrs.get(key)}
    )


def _along_axes(node: Call, change: Change) -> LayoutPlan | None:
    """An operator that keeps the rank, and whose attribute `axis` is all that it knows of the layout."""
    given = node.attrs.axis
    axes = (given,) if isinstance(given, int) else given
    if not axes or any(map(change.is_split, axes)):
        return None
    moved = tuple(map(change.axis, axes))
    return LayoutPlan({0: change}, change, {"axis": moved[0] if isinstance(given, int) else moved})


def _per_sample(node: Call, change: Change) -> LayoutPlan | None:
    return _along_axes(node, change) if change.axis(0) == 0 and not change.is_split(0) else None


def _conversion(node: Call, change: Change) -> LayoutPlan | None:
    """Where there is one scale, the axis means nothing."""
    rank = node.checked_type.rank
    return (_along_axes(node, change) if -rank <= node.attrs.axis < rank else None) or _pointwise(node, change)


def _in_blocks(node: Call, change: Change) -> int | None:
    """The size of the new blocks along the call's axis."""
    source, target = map(parse_layout, change)
    return None if source.blocks else target.blocks.get(source.letters[node.attrs.axis], 1)


def _concatenate(node: Call, change: Change) -> LayoutPlan | None:
    if _in_blocks(node, change) and all(change.is_exact(part.shape) for part in node.args[0].checked_type.fields):
        return LayoutPlan({0: change}, change, {"axis": change.axis(node.attrs.axis)})
    return None


def _split(node: Call, change: Change) -> LayoutPlan | None:
    block, points = _in_blocks(node, change), node.attrs.indices_or_sections
    if not block or not all(change.is_exact(part.shape) for part in node.checked_type.fields):
        return None
    points = points if isinstance(points, int) else tuple(point // block for point in points)
    return LayoutPlan({0: change}, change, {"axis": change.axis(node.attrs.axis), "indices_or_sections": points})


def _reduction(node: Call, change: Change) -> LayoutPlan | None:
    axes = reduced_axes(node.args[0].checked_type.rank, node.attrs.axis, node.attrs.exclude)
    moved = list(map(change.axis, axes))
    counts_positions = "select_last_index" in node.attrs
    if not axes or any(map(change.is_split, axes)) or (counts_positions and moved != sorted(moved)):
        return None
    return LayoutPlan(
        {0: change}, change if node.attrs.keepdims else change.without(axes), {"axis": moved, "exclude": False}
    )


def _squeeze(node: Call, change: Change) -> LayoutPlan | None:
    shape, axes = node.args[0].checked_type.shape, node.attrs.axis
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1) if axes is None else axes
    if any(map(change.is_split, axes)):
        return None
    return LayoutPlan({0: change}, change.without(axes), {"axis": list(map(change.axis, axes))})


def _transpose(node: Call, change: Change) -> LayoutPlan | None:
    axes = permutation(node.checked_type.rank, node.attrs.axes)
    return None if change.has_blocks else LayoutPlan({0: change}, None, {"axes": list(map(change.axis, axes))})


def _pad(node: Call, change: Change) -> LayoutPlan | None:
    widths = [(0, 0)] * len(parse_layout(change.target).letters)
    for axis, pair in enumerate(node.attrs.pad_width):
        if any(pair):
            if change.is_split(axis):
                return None
            widths[change.axis(axis)] = pair
    return LayoutPlan({0: change}, change, {"pad_width": widths})


def _strided_slice(node: Call, change: Change) -> LayoutPlan | None:
    if change.has_blocks:
        return None
    if node.attrs.axes is not None:
        return LayoutPlan({0: change}, change, {"axes": list(map(change.axis, node.attrs.axes))})
    shape, bounds = node.args[0].checked_type.shape, {}
    for axis, part in enumerate(axis_slices(len(shape), **node.attrs)):
        step, size = part.step or 1, shape[axis]
        start = part.start if part.start is not None else 0 if step > 0 else -1
        stop = part.stop if part.stop is not None else size if isinstance(size, int) else _NO_END
        bounds[change.axis(axis)] = start, stop, step
    begin, end, strides = zip(*(bounds[axis] for axis in sorted(bounds)))
    return LayoutPlan({0: change}, change, {"begin": begin, "end": end, "strides": strides, "slice_mode": "end"})


def _slice_like(node: Call, change: Change) -> LayoutPlan | None:
    data, like = (arg.checked_type for arg in node.args)
    if change.has_blocks or data.rank != like.rank:
        return None
    axes = None if node.attrs.axes is None else list(map(change.axis, dims.normalize_axes(node.attrs.axes, data.rank)))
    return LayoutPlan({0: change, 1: change}, change, {"axes": axes})


_FOLLOWERS: dict[str | None, Callable[[Call, Change], LayoutPlan | None]] = {
    name: plan
    for plan, names in {
        _pointwise: "hardswish qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.leaky_relu qnn.log qnn.rsqrt qnn.sigmoid "
        "qnn.sqrt qnn.tanh fixed_point_multiply relay.op.annotation.simulated_quantize",
        _broadcast: " ".join(BROADCASTS),
        _along_axes: "nn.batch_norm nn.bias_add nn.l2_normalize nn.layer_norm nn.log_softmax nn.lrn nn.prelu "
        "nn.softmax nn.fast_softmax qnn.softmax argsort cumprod cumsum reverse sort topk",
        _per_sample: "nn.instance_norm",
        _conversion: "qnn.dequantize qnn.quantize qnn.requantize",
        _concatenate: "concatenate qnn.concatenate",
        _split: "split",
        _reduction: "all any argmax argmin max mean min prod sum",
        _squeeze: "squeeze",
        _transpose: "transpose",
        _pad: "nn.pad nn.mirror_pad",
        _strided_slice: "strided_slice",
        _slice_like: "slice_like",
    }.items()
    for name in names.split()
}


def plan_follower(node: Call, change: Change) -> LayoutPlan | None:
    plan = _pointwise if is_unary(node) else _with_layout if "layout" in node.attrs else _FOLLOWERS.get(op_name(node))
    return plan(node, change) if plan else None
