"""Moves padding into the convolution or pool that follows, from `nn.pad` or `nn.space_to_batch_nd`."""

from relay.ir import dtypes
from relay.ir.analysis.calls import match_call, rebuild_call, single_value
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.windows import padding_pairs, spatial_axes
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass

_CONVOLUTIONS, _MAXIMA, _AVERAGES = ([f"nn.{kind}{n}d" for n in (1, 2, 3)] for kind in ("conv", "max_pool", "avg_pool"))
_LEAST_FLOATS = {"float16": -65504.0, "float32": -(2 - 2**-23) * 2.0**127, "float64": -(2 - 2**-52) * 2.0**1023}


@register_pass(opt_level=0)
def FoldExplicitPadding(module: IRModule) -> IRModule:
    """Merges `nn.pad` into a convolution or pool that would pad with the same value."""
    return rewrite_calls(module, _with_padding_folded)


def _implicit_padding(node: Call) -> float | None:
    """The value that the operator's own padding stands for, if it is known."""
    name, dtype = op_name(node), node.args[0].checked_type.dtype
    if name == "qnn.conv2d":
        zero_point, (least, greatest) = single_value(node.args[2]), dtypes.integer_range(dtype)
        return zero_point if zero_point is not None and least <= zero_point <= greatest else None
    if name in _MAXIMA:
        return dtypes.integer_range(dtype)[0] if dtypes.is_integer(dtype) else _LEAST_FLOATS.get(dtype)
    return None if name in _AVERAGES and any(node.attrs.padding) and not node.attrs.count_include_pad else 0


def _with_padding_folded(node: Call) -> Expr | None:
    if not match_call(node, "qnn.conv2d", *_CONVOLUTIONS, *_MAXIMA, *_AVERAGES):
        return None
    pad, value = match_call(node.args[0], "nn.pad"), _implicit_padding(node)
    if not pad or pad.attrs.pad_mode != "constant" or value is None or single_value(pad.args[1]) != value:
        return None
    layout, widths = parse_layout(node.attrs.get("data_layout") or node.attrs.layout), pad.attrs.pad_width
    letters = spatial_axes(len(node.attrs.strides))
    axes = [layout.letters.index(letter) for letter in letters]
    pads_others = any(any(pair) for axis, pair in enumerate(widths) if axis not in axes)
    if pads_others or min(map(min, widths)) < 0 or layout.blocks.keys() & set(letters):
        return None
    own = padding_pairs(node.attrs.padding, len(axes))
    padding = tuple(pair[side] + widths[axis][side] for side in (0, 1) for pair, axis in zip(own, axes))
    counted = {"count_include_pad": True} if op_name(node) in _AVERAGES else {}
    return rebuild_call(node, [pad.args[0], *node.args[1:]], padding=padding, **counted)


@register_pass(opt_level=0)
def FlattenAtrousConv(module: IRModule) -> IRModule:
    """Writes `nn.space_to_batch_nd`, a convolution and `nn.batch_to_space_nd` as one dilated convolution."""
    return rewrite_calls(module, _flatten_atrous)


def _flatten_atrous(node: Call) -> Expr | None:
    """TensorFlow writes a dilated convolution as a plain one on a rearranged batch."""
    convolution = match_call(node, "nn.batch_to_space_nd") and match_call(node.args[0], "nn.conv2d", "qnn.conv2d")
    if not convolution or not (split := match_call(convolution.args[0], "nn.space_to_batch_nd")):
        return None
    attrs, block = convolution.attrs, split.attrs.block_shape
    is_plain = attrs.strides == attrs.dilation == (1, 1) and not any(attrs.padding)
    if not is_plain or {attrs.data_layout, attrs.out_layout or "NHWC"} != {"NHWC"}:
        return None
    if len(block) != 2 or block != node.attrs.block_shape or split.attrs.pad_value != _implicit_padding(convolution):
        return None
    widths = list(zip(split.attrs.paddings, node.attrs.crops))
    padding = tuple(added[side] - cut[side] for side in (0, 1) for added, cut in widths)
    args = [split.args[0], *convolution.args[1:]]
    return rebuild_call(convolution, args, padding=padding, dilation=block) if min(padding) >= 0 else None
