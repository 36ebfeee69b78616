"""Copies of functions and of their bodies. A variable may be bound only once, so each copy has its own."""

from collections.abc import Mapping

from relay.ir.nodes import Call, Expr, Function
from relay.ir.traversal import post_order, rebuild_node
from relay.ir.variables import bound_by, free_among


def copy_with_fresh_vars(root: Expr, arguments: Mapping[Expr, Expr] | None = None) -> Expr:
    """`root` with new bound variables, and with `arguments` in place of free ones, whose types they have.

    If other variables are free, `root` is part of a larger function, and what need not change is still shared with it.
    """
    order, new = post_order(root), dict(arguments or {})
    is_closed = all(var in new for var in free_among(order))
    new |= {var: var.with_annotation(var.type_annotation) for node in order for var in bound_by(node)}
    for node in order:
        if node.children:
            copy = node.with_children([new.get(c, c) for c in node.children]) if is_closed else rebuild_node(node, new)
            new[node] = copy.set_type(node.known_type)
    return new.get(root, root)


def has_exact_types(function: Function, call: Call) -> bool:
    """Whether the body, given the call's arguments, has the types that it has now. If not, it must stay a function."""
    signature = function.checked_type
    given = (*(arg.known_type for arg in call.args), function.body.known_type)
    return not (signature.has_variables or function.type_params) and given == (*signature.arg_types, signature.ret_type)
