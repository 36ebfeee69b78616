"""Puts the globals that are marked `Inline` where they are used."""

from collections.abc import Container, Mapping, Sequence

from relay.ir.analysis.call_graph import list_known_callees
from relay.ir.analysis.effects import Effects
from relay.ir.build import with_lets
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, GlobalVar
from relay.ir.passes.table import register_pass
from relay.ir.rewrites.copies import has_exact_types
from relay.ir.traversal import Task, post_order, reachable, trampoline
from relay.ir.variables import bound_by


@register_pass(opt_level=1)
def Inline(module: IRModule) -> IRModule:
    """Replaces each use of a global marked `Inline` by its body, and removes it. It does not write types in.

    As in TVM, one that calls a global that stays, such as itself, also stays, and one with a `Compiler` is put in place
    as a function.
    """
    uses = {var.name_hint: list_known_callees(module, var.name_hint) for var in module}
    inlined: set[str] = set()
    for name in reachable(uses, uses.__getitem__):
        if module[name].attrs.get("Inline") and inlined.issuperset(uses[name]):
            inlined.add(name)
    inliner, used = _Inliner(module.copy(), inlined), {name for names in uses.values() for name in names}
    for name, callees in uses.items():
        if name in inlined and name in used and name != "main":
            del module[name]
        elif inlined.intersection(callees):
            module[name] = trampoline(inliner.copy(name, module[name], {}))
    return module


class _Inliner:
    """It works from the callers down, so that a function that is to be removed is never expanded for its own sake."""

    def __init__(self, module: IRModule, inlined: Container[str]) -> None:
        self.module, self.inlined = module, inlined
        self.effects = Effects(infer_module(module))

    def copy(self, name: str, root: Expr, arguments: Mapping[Expr, Expr]) -> Task[Expr]:
        """A global, or its body, with variables of its own and with the bodies of those that it uses."""
        order, checked = post_order(self.module[name]), self.effects.scopes[self.effects.module[name]].order
        has_effects = any(node in self.effects for node in checked)
        new: dict[Expr, Expr] = {v: v.with_annotation(v.type_annotation) for node in order for v in bound_by(node)}
        new |= arguments
        for node, typed in zip(order if root is order[-1] else order[:-1], checked):
            if callee := self.replaced_by_body(typed):
                new[node] = yield self.body(callee, (yield self.operands(node.operands, new)), has_effects)
            elif node.children:
                new[node] = node.with_children((yield self.operands(node.children, new)))
        return (yield self.operands([root], new))[0]

    def operands(self, nodes: Sequence[Expr], new: Mapping[Expr, Expr]) -> Task[list[Expr]]:
        """A global that is used as a value becomes a function in place, anew for each use."""
        found = [new.get(node, node) for node in nodes]
        for position, node in enumerate(nodes):
            if isinstance(node, GlobalVar) and node.name_hint in self.inlined:
                found[position] = yield self.copy(node.name_hint, self.module[node], {})
        return found

    def replaced_by_body(self, node: Expr) -> str | None:
        if not (isinstance(node, Call) and isinstance(node.op, GlobalVar) and node.op.name_hint in self.inlined):
            return None
        callee = self.effects.module[node.op]
        return node.op.name_hint if not callee.attrs.get("Compiler") and has_exact_types(callee, node) else None

    def body(self, name: str, args: Sequence[Expr], binds: bool) -> Task[Expr]:
        """With `binds`, `let`s keep the arguments from running late, or not at all."""
        function = self.module[name]
        values: dict[Expr, Expr] = dict(zip(function.params, args))
        lets = []
        for param, arg in zip(function.params, args):
            if binds and arg.children:
                values[param] = var = param.with_annotation(param.type_annotation)
                lets.append((var, arg))
        return with_lets(lets, (yield self.copy(name, function.body, values)))
