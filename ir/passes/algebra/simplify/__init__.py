"""Local algebraic simplification. Each module of this package holds the rules for one family of operators."""

from relay.ir.module import IRModule
from relay.ir.passes.algebra.simplify.rules import RULES, simplify_call
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass

RULES.load_built_ins()


@register_pass(opt_level=0)
def SimplifyExpr(module: IRModule) -> IRModule:
    """Merges chains of reshapes, transposes, casts and constant arithmetic, and removes operators that do nothing.

    Merging float constants changes roundings, and removing `+ 0` keeps the sign of a zero.
    """
    return rewrite_calls(module, simplify_call)
