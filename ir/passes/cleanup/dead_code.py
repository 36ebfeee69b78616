"""Removes the globals that no entry needs, and the `let`s that are unused or can give way to their values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from relay.ir.analysis.call_graph import sort_callees_first
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, Function, GlobalVar, Let
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.traversal import reachable


@register_pass(opt_level=1)
def DeadCodeElimination(module: IRModule, inline_once: bool = False, ignore_impurity: bool = False) -> IRModule:
    """Removes unused `let`s, and with `inline_once` those used once. With `ignore_impurity`, effects go as well."""
    return rewrite_module(module, partial(LetRemover, most_uses=int(inline_once)), lambda node: ignore_impurity)


class LetRemover(Rewriter):
    """Puts values in place of the variables that have at most `most_uses`."""

    def __init__(self, info: FunctionInfo, most_uses: float) -> None:
        super().__init__(info)
        self.most_uses = most_uses
        self.users: dict[Expr, list[Expr]] = defaultdict(list)
        """The uses of each node that are not themselves dead."""
        for node in reachable(info.order[-1:], self.needs):
            for needed in self.needs(node):
                self.users[needed].append(node)

    def needs(self, node: Expr) -> Sequence[Expr]:
        if isinstance(node, Let) and node.value in self.info.effects:
            return node.value, node.body
        return self.info.scopes.list_sources(node)

    def function_of(self, node: Expr) -> Expr:
        return self.info.scopes.home[node].block.function

    def rule(self, old: Expr, node: Expr) -> Expr:
        if isinstance(old, Let) and old.var not in self.users and old.value not in self.info.effects:
            return self.new[old.body]
        value = self.info.let_values.get(old)
        return self.new[value] if value is not None and self.can_inline(old, value) else node

    def can_inline(self, var: Expr, value: Expr) -> bool:
        users = self.users.get(var, [])
        is_recursive = value not in self.new
        if not 0 < len(users) <= self.most_uses or is_recursive or var.known_type != value.known_type:
            return False
        if self.info.is_pinned and value in self.info.effects:
            return False
        # What only closures use would be computed again on each of their calls.
        is_free = isinstance(value, Constant | GlobalVar | Function)
        places = (user if isinstance(user, Function) else self.function_of(user) for user in users)
        return is_free or self.function_of(var) in places


@register_pass(opt_level=1)
def RemoveUnusedFunctions(module: IRModule, entry_functions: Iterable[str] | None = None) -> IRModule:
    """Keeps only what `entry_functions`, by default `@main`, may call. It does not write types in."""
    entries = [entry_functions] if isinstance(entry_functions, str) else entry_functions
    used = set(sort_callees_first(module, ["main"] if entries is None else entries))
    for var in module.get_global_vars():
        if var.name_hint not in used:
            del module[var]
    infer_module(module)
    return module
