"""The inverse of `FuseOps`."""

from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function
from relay.ir.passes.rewriter import Rewriter, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.rewrites.copies import copy_with_fresh_vars, has_exact_types
from relay.ir.traversal import post_order


@register_pass(opt_level=3)
def DefuseOps(module: IRModule) -> IRModule:
    """Replaces each call of a function that is written in place, and has no effects, by the function's body."""
    return rewrite_module(module, _Defuser)


class _Defuser(Rewriter):
    def rule(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Call(Function(params, body) as function, args) if has_exact_types(function, node):
                if not any(part in self.subject.effects for part in post_order(old.children[-1])):
                    return copy_with_fresh_vars(body, dict(zip(params, args)))
        return node
