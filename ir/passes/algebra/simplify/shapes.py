"""Rules for operators that only move elements, or that borrow a shape."""

from relay.ir import dims
from relay.ir.analysis.calls import match_call
from relay.ir.attrs import Ints
from relay.ir.build import call, const
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.shapes import permutation
from relay.ir.passes.algebra.simplify.rules import rule

_RESHAPES = ("reshape", "contrib_reverse_reshape")


def _build_reshape(data: Expr, shape: dims.Shape) -> Expr:
    return call("reshape", data, newshape=shape, allowzero=0 in shape)


@rule("zeros_like", "ones_like", "full_like", "reshape_like", "collapse_sum_like", "broadcast_to_like")
def state_known_shape(node: Call) -> Expr | None:
    if not node.checked_type.is_static:
        return None
    shape, dtype, data = node.checked_type.shape, node.checked_type.dtype, node.args[0]
    match op_name(node):
        case "zeros_like" | "ones_like" as name:
            return call(name.removesuffix("_like"), shape=shape, dtype=dtype)
        case "full_like":
            return call("full", node.args[1], shape=shape, dtype=dtype)
        case "reshape_like":
            return _build_reshape(data, shape)
        case "collapse_sum_like":
            return call("collapse_sum_to", data, const(shape, "int32"), shape=shape)
    return call("broadcast_to", data, shape=shape)


@rule(*_RESHAPES)
def merge_reshapes(node: Call) -> Expr | None:
    inner = match_call(node.args[0], *_RESHAPES)
    return _build_reshape(inner.args[0], node.checked_type.shape) if inner and node.checked_type.is_static else None


def _permutation(node: Call) -> Ints | None:
    """The axes of the transpose that the call amounts to, unless it splits or joins blocks."""
    if op_name(node) == "transpose":
        return permutation(node.checked_type.rank, node.attrs.axes)
    source, target = parse_layout(node.attrs.src_layout), parse_layout(node.attrs.dst_layout)
    return tuple(map(source.letters.index, target.letters)) if source.blocks == target.blocks else None


@rule("transpose", "layout_transform")
def merge_transposes(node: Call) -> Expr | None:
    second = _permutation(node)
    if second is not None and second == tuple(sorted(second)):
        return node.args[0]
    if not (inner := match_call(node.args[0], "transpose", "layout_transform")):
        return None
    data, first = inner.args[0], _permutation(inner)
    if first is not None and second is not None:
        return call("transpose", data, axes=[first[axis] for axis in second])
    source, target = inner.attrs.get("src_layout"), node.attrs.get("dst_layout")
    if first is not None:
        source = "".join(part for _, part in sorted(zip(first, parse_layout(node.attrs.src_layout).parts)))
    elif second is not None:
        target = "".join(parse_layout(inner.attrs.dst_layout).parts[axis] for axis in second)
    elif inner.attrs.dst_layout != node.attrs.src_layout or _may_pad(inner):
        return None
    return call("layout_transform", data, src_layout=source, dst_layout=target)


def _may_pad(node: Call) -> bool:
    before, after = (dims.product(each.checked_type.shape) for each in (node.args[0], node))
    return not isinstance(before, int) or before != after
