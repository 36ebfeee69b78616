"""Writes normalisations as arithmetic, and removes dropout."""

from relay.ir.composite import expand
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import op_name
from relay.ir.passes.rewriter import Rewriter, rewrite_module
from relay.ir.passes.table import register_pass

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
