"""Which variables an expression binds, and which it leaves free."""

from collections.abc import Iterable, Mapping

from relay.ir.nodes import Call, Expr, Function, Let, Match, Var
from relay.ir.traversal import post_order


def bound_by(node: Expr) -> Iterable[Var]:
    """The variables that `node` itself binds."""
    if isinstance(node, Let):
        return (node.var,)
    if isinstance(node, Function):
        return node.params
    if isinstance(node, Match):
        return [var for clause in node.clauses for var in clause.lhs.variables()]
    return ()


def let_values(order: Iterable[Expr]) -> dict[Expr, Expr]:
    """The value of each variable that a `let` among `order` binds."""
    return {node.var: node.value for node in order if isinstance(node, Let)}


def resolve_aliases(order: Iterable[Expr], values: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """The node that computes the value of each `let`, and of each key of `values`, such as those of `let_values`."""
    found: dict[Expr, Expr] = {}
    for node in order:
        if (same := node.body if isinstance(node, Let) else values.get(node)) is not None:
            found[node] = found.get(same, same)
    return found


def free_vars(expr: Expr) -> list[Var]:
    """The variables that `expr` uses but does not bind, in the order of first use."""
    return free_among(post_order(expr))


def free_among(order: list[Expr]) -> list[Var]:
    others = [node for node in order if type(node) is not Call]
    bound = {var for node in others if isinstance(node, (Let, Function, Match)) for var in bound_by(node)}
    return [node for node in others if isinstance(node, Var) and node not in bound]


def as_function(expr: Expr) -> Function:
    """`expr` as a closed function, with its free variables as the last parameters."""
    free = free_vars(expr)
    if not isinstance(expr, Function):
        return Function(free, expr, span=expr.span)
    return expr.with_children((*expr.params, *free, expr.body)) if free else expr
