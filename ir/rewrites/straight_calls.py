"""Inlines calls of small straight-line functions, so that kernels are fused across them."""

from functools import cache

from relay.ir.analysis.call_graph import sort_callees_first
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, GlobalVar, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op
from relay.ir.rewrites.copies import copy_with_fresh_vars
from relay.ir.traversal import post_order, rewrite
from relay.ir.variables import free_among

_LARGEST = 2_000
"""Nodes in a function that is inlined. Calls within calls could otherwise multiply a program without bound."""


def inline_straight_calls(module: IRModule, *, keep_compilers: bool = False) -> IRModule:
    """A module with the meaning and the types of `module`, which is checked.

    With `keep_compilers`, a function that is marked as another `Compiler`'s is still called.
    """
    result = module.copy()
    can_inline = cache(_can_inline)

    def inline(original: Expr, node: Expr) -> Expr:
        if keep_compilers and isinstance(original, Function) and original.attrs.get("Compiler"):
            return original
        if node is not original:
            node.set_type(original.known_type)
        if not isinstance(node, Call):
            return node
        callee = result[node.op] if isinstance(node.op, GlobalVar) and node.op in result else node.op
        if not isinstance(callee, Function) or (keep_compilers and callee.attrs.get("Compiler")):
            return node
        return _instantiate(callee, node) if can_inline(callee) else node

    for name in sort_callees_first(module):
        result[name] = rewrite(module[name], inline)
    return result


def _can_inline(function: Function) -> bool:
    order = post_order(function)
    # A named dimension has a size of its own in each call, which it would lose among the caller's.
    types = (node.known_type for node in order if isinstance(node, Var | Function))
    is_generic = function.type_params or any(ty and ty.has_variables for ty in types)
    fits = len(order) <= _LARGEST and not is_generic and not free_among(order)
    return fits and all(map(_is_straight, order[:-1]))


def _is_straight(node: Expr) -> bool:
    if isinstance(node, Call):
        return isinstance(node.op, Op)
    return isinstance(node, Op | Var | Constant | Let | Tuple | TupleGetItem)


def _instantiate(function: Function, call: Call) -> Expr:
    """A copy of the body. Lets keep the order in which arguments run, and the checks of their shapes."""
    params = [Var(param.name_hint, param.known_type, call.span or param.span) for param in function.params]
    copy = copy_with_fresh_vars(function.body, dict(zip(function.params, params)))
    result = Var("result", function.ret_type, function.span)
    body: Expr = result
    for var, value in reversed([*zip(params, call.args), (result, copy)]):
        body = Let(var, value, body, call.span).set_type(call.known_type)
    return body
