"""The table of rules. A rule takes a call whose operands are already simple, and gives a simpler node or None."""

from collections.abc import Callable

from relay.ir.nodes import Call, Expr
from relay.ir.op import OperatorTable, op_name

RULES = OperatorTable[Callable[[Call], Expr | None]]("a simplification of", "relay.ir.passes.algebra.simplify")
rule = RULES.register


def simplify_call(node: Expr) -> Expr:
    """Applies rules until none is left that applies. One that builds several calls must simplify the inner ones."""
    while isinstance(node, Call) and (simplify := RULES.get(op_name(node) or "")) and (result := simplify(node)):
        if result in node.args:
            return result
        node = result
    return node
