"""Recognises the dilated convolutions that TensorFlow writes as plain ones on a rearranged batch."""

from relay.ir.analysis.calls import match_call, rebuild_call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.passes.algebra.explicit_padding import implicit_padding
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def FlattenAtrousConv(module: IRModule) -> IRModule:
    """Writes `nn.space_to_batch_nd`, a convolution and `nn.batch_to_space_nd` as one dilated convolution."""
    return rewrite_calls(module, _flatten_atrous)


def _flatten_atrous(node: Call) -> Expr | None:
    convolution = match_call(node, "nn.batch_to_space_nd") and match_call(node.args[0], "nn.conv2d", "qnn.conv2d")
    if not convolution or not (split := match_call(convolution.args[0], "nn.space_to_batch_nd")):
        return None
    attrs, block = convolution.attrs, split.attrs.block_shape
    is_plain = attrs.strides == attrs.dilation == (1, 1) and not any(attrs.padding)
    if not is_plain or {attrs.data_layout, attrs.out_layout or "NHWC"} != {"NHWC"}:
        return None
    if len(block) != 2 or block != node.attrs.block_shape or split.attrs.pad_value != implicit_padding(convolution):
        return None
    widths = list(zip(split.attrs.paddings, node.attrs.crops))
    padding = tuple(added[side] - cut[side] for side in (0, 1) for added, cut in widths)
    args = [split.args[0], *convolution.args[1:]]
    return rebuild_call(convolution, args, padding=padding, dilation=block) if min(padding) >= 0 else None
