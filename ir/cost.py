"""Multiply-accumulates: the usual measure of a network's work."""

from relay.ir.dims import Dim
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import declaration_of
from relay.ir.traversal import post_order, reachable


def call_macs(call: Call) -> Dim:
    """Those of one typed call of a convolution or a dense matrix product. Other operators count as none."""
    declaration = declaration_of(call)
    if not (declaration and declaration.macs):
        return 0
    return declaration.macs(call.checked_type, *(arg.checked_type for arg in call.args), **call.attrs)


def function_macs(module: IRModule, name: str) -> Dim:
    """Those of one call of a typed global. Both branches of an `if` count, and a loop's body counts once."""
    named = {node.var: node.value for node in post_order(*module.functions.values()) if isinstance(node, Let)}

    def calls(function: Expr) -> list[Call]:
        own = reachable(function.children, lambda node: () if isinstance(node, Function) else node.children)
        return [node for node in own if isinstance(node, Call)]

    def callee(call: Call) -> Expr:
        return module[call.op] if isinstance(call.op, GlobalVar) else named.get(call.op, call.op)  # type: ignore[call-overload]

    def callees(function: Expr) -> list[Expr]:
        return [each for each in map(callee, calls(function)) if isinstance(each, Function)]

    totals: dict[Expr, Dim] = {}
    roots: list[Expr] = [module[name]]
    for function in reachable(roots, callees):
        totals[function] = sum(call_macs(call) + totals.get(callee(call), 0) for call in calls(function))
    return totals[module[name]]
