"""Questions about expressions."""

from collections.abc import Callable

from relay.ir.nodes import Expr
from relay.ir.traversal import post_order
from relay.ir.variables import free_vars

__all__ = ["free_vars", "post_order_visit"]


def post_order_visit(expr: Expr, fvisit: Callable[[Expr], object]) -> None:
    """Calls `fvisit` once on every node, after its parts."""
    for node in post_order(expr):
        fvisit(node)
