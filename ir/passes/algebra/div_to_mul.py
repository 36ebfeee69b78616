"""Turns division by a constant into multiplication."""

from relay.ir.build import call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0, required=["FoldConstant"])
def DivToMul(module: IRModule) -> IRModule:
    """Multiplies by the reciprocal of a constant float, in place of dividing by it. The last bit may change."""
    return rewrite_calls(module, _as_product)


def _as_product(node: Call) -> Expr | None:
    if op_name(node) != "divide" or node.checked_type.dtype not in ("float16", "float32", "float64"):
        return None
    dividend, divisor = node.args
    if not isinstance(divisor, Constant):
        return None
    import numpy as np

    sizes, least = np.abs(divisor.array), np.finfo(divisor.array.dtype).smallest_normal
    has_reciprocal = ((least <= sizes) & (sizes <= 1 / least)).all()
    return call("multiply", dividend, Constant(np.reciprocal(divisor.array))) if has_reciprocal else None
