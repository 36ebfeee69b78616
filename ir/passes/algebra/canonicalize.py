"""Writes special operators as general ones."""

from relay.ir.build import along_axis, call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass


@register_pass(opt_level=3)
def CanonicalizeOps(module: IRModule) -> IRModule:
    """Writes `nn.bias_add` as `add`."""
    return rewrite_calls(module, _as_add)


def _as_add(node: Call) -> Expr | None:
    if op_name(node) != "nn.bias_add":
        return None
    data, bias = node.args
    return call("add", data, along_axis(bias, node.attrs.axis, data.checked_type.rank))
