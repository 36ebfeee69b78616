"""Passes that write one operator as others."""

from relay.ir.build import along_axis, call
from relay.ir.composite import expand
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import op_name
from relay.ir.passes.rewriter import Rewriter, rewrite_calls, rewrite_module
from relay.ir.passes.table import register_pass

_FAST = {"erf": "fast_erf", "exp": "fast_exp", "nn.softmax": "nn.fast_softmax", "tanh": "fast_tanh"}


@register_pass(opt_level=4)
def FastMath(module: IRModule) -> IRModule:
    """Gives `exp`, `erf`, `tanh` and `nn.softmax` of float32 their `fast_` forms."""
    return rewrite_calls(module, _fast_form)


def _fast_form(node: Call) -> Expr | None:
    name = _FAST.get(op_name(node) or "")
    return call(name, *node.args, **node.attrs) if name and node.checked_type.dtype == "float32" else None


@register_pass(opt_level=3)
def CanonicalizeOps(module: IRModule) -> IRModule:
    """Writes `nn.bias_add` as `add`."""
    return rewrite_calls(module, _as_add)


def _as_add(node: Call) -> Expr | None:
    if op_name(node) != "nn.bias_add":
        return None
    data, bias = node.args
    return call("add", data, along_axis(bias, node.attrs.axis, data.checked_type.rank))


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


_EXPANDED = {"nn.batch_norm", "nn.dropout", "nn.group_norm", "nn.instance_norm", "nn.l2_normalize", "nn.layer_norm"}


@register_pass(opt_level=0)
def SimplifyInference(module: IRModule) -> IRModule:
    """Writes batch, layer, instance, group and L2 normalisation as arithmetic, and removes dropout."""
    return rewrite_module(module, _Simplifier, ignores=lambda node: op_name(node) == "nn.dropout")


class _Simplifier(Rewriter):
    def rule(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Call() if op_name(old) in _EXPANDED:
                try:
                    return expand(node) or node
                except RelayError:
                    return node  # Its expansion needs sizes that are not known.
            case TupleGetItem(Tuple(fields), index) if op_name(old.children[0]) in _EXPANDED:
                return fields[index]
        return node
