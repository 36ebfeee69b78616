"""Multiply-accumulates: the usual measure of a network's work."""

from collections import Counter
from functools import cache

from relay.ir.dims import Dim
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar
from relay.ir.op import declaration_of
from relay.ir.traversal import post_order, reachable
from relay.ir.variables import let_values


def call_macs(call: Call) -> Dim:
    """Those of one typed call of a convolution or a dense matrix product. Other operators count as none."""
    declaration = declaration_of(call)
    if not (declaration and declaration.macs):
        return 0
    return declaration.macs(call.checked_type, *(arg.checked_type for arg in call.args), **call.attrs)


def function_macs(module: IRModule, name: str) -> Dim:
    """Those of one call of a typed global. Both branches of an `if` count, and a loop's body counts once."""
    return count_macs_by_function(module, name)[module[name]]


def count_macs_by_function(module: IRModule, name: str) -> dict[Function, Dim]:
    """For each function that the global `name` reaches, those of all its calls, its callees' included."""
    named = let_values(post_order(*module.functions.values()))

    @cache
    def calls(function: Function) -> list[Call]:
        own = reachable(function.children, lambda node: () if isinstance(node, Function) else node.children)
        return [node for node in own if isinstance(node, Call)]

    def callee(call: Call) -> Expr:
        return module[call.op] if isinstance(call.op, GlobalVar) else named.get(call.op, call.op)

    def callees(function: Function) -> list[Function]:
        return [each for each in map(callee, calls(function)) if isinstance(each, Function)]

    once: dict[Function, Dim] = {}
    counted: dict[Function, list[Function]] = {}
    for function in reachable([module[name]], callees):
        counted[function] = [each for each in callees(function) if each in once]  # Not the call that closes a loop.
        once[function] = sum(map(call_macs, calls(function))) + sum(once[each] for each in counted[function])
    times = Counter([module[name]])
    for function in reversed(once):
        for each in counted[function]:
            times[each] += times[function]
    return {function: macs * times[function] for function, macs in once.items()}
