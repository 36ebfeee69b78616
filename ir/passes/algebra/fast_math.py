"""Trades accuracy for speed."""

from relay.ir.build import call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass

_FAST = {"erf": "fast_erf", "exp": "fast_exp", "nn.softmax": "nn.fast_softmax", "tanh": "fast_tanh"}


@register_pass(opt_level=4)
def FastMath(module: IRModule) -> IRModule:
    """Gives `exp`, `erf`, `tanh` and `nn.softmax` of float32 their `fast_` forms."""
    return rewrite_calls(module, _fast_form)


def _fast_form(node: Call) -> Expr | None:
    name = _FAST.get(op_name(node) or "")
    return call(name, *node.args, **node.attrs) if name and node.checked_type.dtype == "float32" else None
