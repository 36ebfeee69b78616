"""Puts the globals that are marked `Inline` where they are used."""

from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.passes.copies import fresh_copy
from relay.ir.passes.effects import Effects
from relay.ir.passes.inlining import known_callees
from relay.ir.passes.table import register_pass
from relay.ir.traversal import post_order, reachable, rewrite


@register_pass(opt_level=1)
def Inline(module: IRModule) -> IRModule:
    """Replaces each use of a global marked `Inline` by its body, and removes it. It does not write types in.

    As in TVM, one that calls a global that stays, such as itself, also stays, and one with a `Compiler` is put in place
    as a function.
    """
    effects = Effects(infer_module(module))
    uses = {var.name_hint: known_callees(module, var.name_hint) for var in module}
    inlined: set[str] = set()
    for name in reachable(uses, uses.__getitem__):
        if inlined.intersection(uses[name]):
            module[name] = _with_bodies(module, name, inlined, effects)
        if module[name].attrs.get("Inline") and inlined.issuperset(uses[name]):
            inlined.add(name)
    for name in inlined.intersection(name for names in uses.values() for name in names) - {"main"}:
        del module[name]
    return module


def _with_bodies(module: IRModule, name: str, inlined: set[str], effects: Effects) -> Expr:
    checked = effects.scopes[effects.module[name]].order
    typed = dict(zip(post_order(module[name]), checked, strict=True))
    has_effects = any(node in effects for node in checked)

    def is_inlined(node: Expr) -> bool:
        return isinstance(node, GlobalVar) and node.name_hint in inlined

    def replace(old: Expr, node: Expr) -> Expr:
        call = typed[old]
        if isinstance(call, Call) and isinstance(call.op, GlobalVar) and is_inlined(call.op):
            callee = effects.module[call.op]
            if not callee.attrs.get("Compiler") and has_exact_types(callee, call):
                return _body_for(module[call.op], node.children[:-1], binds=has_effects)
        if not any(map(is_inlined, node.children)):
            return node
        return node.with_children(
            [fresh_copy(module[c]) if isinstance(c, GlobalVar) and is_inlined(c) else c for c in node.children]
        )

    return rewrite(module[name], replace)


def has_exact_types(function: Function, call: Call) -> bool:
    """Whether the body, given the call's arguments, has the types that it has now. If not, it must stay a function."""
    signature = function.checked_type
    given = (*(arg.known_type for arg in call.args), function.body.known_type)
    return not (signature.has_variables or function.type_params) and given == (*signature.arg_types, signature.ret_type)


def _body_for(function: Function, args: tuple[Expr, ...], *, binds: bool) -> Expr:
    """With `binds`, `let`s keep the arguments from running late, or not at all."""
    named = {p: p.annotated(p.type_annotation) for p, arg in zip(function.params, args) if binds and arg.children}
    values = dict(zip(function.params, args))
    body = fresh_copy(function.body, {**values, **named})  # type: ignore[dict-item]
    for param, var in reversed(named.items()):
        body = Let(var, values[param], body)
    return body
