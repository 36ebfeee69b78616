"""Visitors in TVM's style: a subclass overrides `visit_call` and the like, and calls `visit` on the parts it wants."""

import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from relay.ir import nodes
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr, Let
from relay.ir.op import Op, UnknownOp
from relay.ir.traversal import rebuild_node

_METHODS: dict[type, str] = {
    nodes.Call: "visit_call",
    nodes.Constant: "visit_constant",
    nodes.Constructor: "visit_constructor",
    nodes.Function: "visit_function",
    nodes.GlobalVar: "visit_global_var",
    nodes.If: "visit_if",
    nodes.Let: "visit_let",
    nodes.Match: "visit_match",
    nodes.OmittedConstant: "visit_omitted_constant",
    nodes.RefCreate: "visit_ref_create",
    nodes.RefRead: "visit_ref_read",
    nodes.RefWrite: "visit_ref_write",
    nodes.Tuple: "visit_tuple",
    nodes.TupleGetItem: "visit_tuple_getitem",
    nodes.Var: "visit_var",
    Op: "visit_op",
    UnknownOp: "visit_op",
}


class ExprFunctor:
    """Sends each node, once, to the method for its kind. `memo_map` holds the results.

    The recursion is the subclass's own, so it cannot be turned into a loop. Where it has used half of Python's stack,
    `visit` goes on in a new thread and waits for it. The order of visits is that of plain recursion, at any depth.
    """

    def __init__(self) -> None:
        self.memo_map: dict[Expr, Any] = {}

    def visit(self, expr: Expr) -> Any:
        if type(expr) not in _METHODS:
            raise RelayError(f"only an expression can be visited, not a {type(expr).__name__}")
        if expr in self.memo_map:
            return self.memo_map[expr]
        method = getattr(self, _METHODS[type(expr)])
        if expr.children and _is_stack_deep():
            with ThreadPoolExecutor(1) as fresh_stack:
                result = fresh_stack.submit(copy_context().run, method, expr).result()
        else:
            result = method(expr)
        self.memo_map[expr] = result
        return result

    def visit_type(self, typ: Any) -> Any:
        return typ

    def visit_default(self, expr: Any) -> Any:
        """Handles the kinds of node whose method is not overridden."""
        raise NotImplementedError(f"{type(self).__name__} has no {_METHODS[type(expr)]}")

    def _default(self, expr: Any) -> Any:
        return self.visit_default(expr)

    visit_call = visit_constant = visit_constructor = visit_function = visit_global_var = visit_if = _default
    visit_let = visit_match = visit_omitted_constant = visit_op = visit_tuple = visit_tuple_getitem = _default
    visit_ref_create = visit_ref_read = visit_ref_write = visit_var = _default


class ExprVisitor(ExprFunctor):
    """By default, visits the parts of each node."""

    def visit_default(self, expr: Expr) -> Any:
        for part in _list_parts(expr):
            self.visit(part)


class ExprMutator(ExprFunctor):
    """By default, rebuilds each node from the results of its parts. A node whose parts do not change is kept."""

    def visit_default(self, expr: Expr) -> Any:
        return rebuild_node(expr, {part: self.visit(part) for part in _list_parts(expr)})


def _list_parts(expr: Expr) -> Iterable[Expr]:
    """The children of `expr`, in the order in which they are written."""
    if isinstance(expr, Call):
        return expr.op, *expr.args
    return (expr.var, expr.value, expr.body) if isinstance(expr, Let) else expr.children


def _is_stack_deep() -> bool:
    try:
        # A raised recursion limit does not make a thread's stack any larger.
        sys._getframe(min(sys.getrecursionlimit() // 2, 1000))
    except ValueError:
        return False
    return True
