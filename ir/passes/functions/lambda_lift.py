"""Makes every local function a global."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Var
from relay.ir.passes.pipeline.manager import is_optimized
from relay.ir.passes.table import register_pass
from relay.ir.scopes import Scope, Scopes
from relay.ir.traversal import rebuild_node
from relay.ir.types import TypeVar


@register_pass(opt_level=1)
def LambdaLift(module: IRModule) -> IRModule:
    """Makes a global of each local function but those marked `Primitive`.

    One that uses values from outside becomes a global marked `Closure`, which takes those and returns the function.
    """
    typed = infer_module(module)
    names = (GlobalVar(f"lifted_{n}") for n in count() if f"lifted_{n}" not in module)
    for var, function in list(typed.functions.items()):
        if is_optimized(function):
            typed.update(_Lifter(var, function, names).globals())
    return infer_module(typed)


class _Lifter:
    def __init__(self, var: GlobalVar, root: Function, names: Iterator[GlobalVar]) -> None:
        scopes = Scopes(root)
        self.root, self.values = root, scopes.let_values
        self.names = {node: next(names) for node in scopes.order if self.is_lifted(node)} | {root: var}
        owners: dict[Scope, Expr] = {}
        for node, inner in scopes.inner.items():
            owners |= dict.fromkeys(inner, node if node in self.names else owners[scopes.home[node].block])
        self.members: dict[Expr, list[Expr]] = defaultdict(list)
        """The variables and computed nodes of each function that is to be a global, but for those of others in it."""
        for node in scopes.order[:-1]:
            if node.children or isinstance(node, Var):
                self.members[owners[scopes.home[node].block]].append(node)
        position = {node: n for n, node in enumerate(scopes.order) if node.children or isinstance(node, Var)}
        self.captured: dict[Expr, list[Expr]] = {}
        """What each takes from outside, in the order of evaluation."""
        for function in self.names:
            members = self.members[function]
            used = {part for node in members for part in self.captured.get(node, node.children)}
            outside = (used | set(function.children)).difference(members)
            outside = {node for node in outside if node in position and self.values.get(node) is not function}
            self.captured[function] = sorted(outside, key=position.__getitem__)
        self.own_names: dict[Expr, list[Expr]] = defaultdict(list)
        for name, value in self.values.items():
            self.own_names[value].append(name)

    def is_lifted(self, node: Expr) -> bool:
        is_already_lifted = self.root.attrs.get("Closure") and node is self.root.body
        return isinstance(node, Function) and not (
            node is self.root or node.attrs.get("Primitive") or is_already_lifted
        )

    def globals(self) -> dict[GlobalVar, Function]:
        return {name: self.lift(function) for function, name in self.names.items()}

    def reference(self, function: Expr, new: dict[Expr, Expr]) -> Expr:
        captured = [new.get(node, node) for node in self.captured[function]]
        return Call(self.names[function], captured, span=function.span) if captured else self.names[function]

    def lift(self, function: Expr) -> Function:
        params = [_parameter_for(node) for node in self.captured[function]]
        new: dict[Expr, Expr] = dict(zip(self.captured[function], params))
        new |= dict.fromkeys(self.own_names[function], self.reference(function, new))
        for node in self.members[function]:
            new[node] = self.reference(node, new) if node in self.names else rebuild_node(node, new)
        result = rebuild_node(function, new)
        assert isinstance(result, Function)
        if function is self.root:
            return result
        # It may use the type parameters of the functions around it.
        inside = (function, *self.captured[function], *self.members[function])
        types = [part for node in inside if node.checked_type.has_variables for part in node.checked_type.walk()]
        bound = {var for ty in types for var in getattr(ty, "type_params", ())}
        free = list(dict.fromkeys(ty for ty in types if isinstance(ty, TypeVar) and ty not in bound))
        if params:
            return Function(params, result, function.known_type, free, {"Closure": 1}, function.span)
        type_params = (*result.type_params, *free)
        return Function(result.params, result.body, result.ret_type, type_params, result.attrs, result.span)


def _parameter_for(node: Expr) -> Var:
    return Var(node.name_hint if isinstance(node, Var) else "captured", node.known_type, node.span)
