"""Removes `let`s: those whose variables are not used, and those that can give way to their values."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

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

    def __init__(self, subject: FunctionInfo, most_uses: float) -> None:
        super().__init__(subject)
        self.most_uses = most_uses
        self.users: dict[Expr, list[Expr]] = defaultdict(list)
        """The uses of each node that are not themselves dead."""
        for node in reachable(subject.order[-1:], self.needs):
            for needed in self.needs(node):
                self.users[needed].append(node)

    def needs(self, node: Expr) -> Sequence[Expr]:
        if isinstance(node, Let) and node.value in self.subject.effects:
            return node.value, node.body
        return self.subject.scopes.list_sources(node)

    def function_of(self, node: Expr) -> Expr:
        return self.subject.scopes.home[node].block.function

    def place_of_use(self, user: Expr) -> Expr:
        return user if isinstance(user, Function) else self.function_of(user)

    def rule(self, old: Expr, node: Expr) -> Expr:
        if isinstance(old, Let) and old.var not in self.users and old.value not in self.subject.effects:
            return self.new[old.body]
        value = self.subject.let_values.get(old)
        return self.new[value] if value is not None and self.can_inline(old, value) else node

    def can_inline(self, var: Expr, value: Expr) -> bool:
        users = self.users.get(var, [])
        is_recursive = value not in self.new
        if not 0 < len(users) <= self.most_uses or is_recursive or var.known_type != value.known_type:
            return False
        if self.subject.is_pinned and value in self.subject.effects:
            return False
        # What only closures use would be computed again on each of their calls.
        is_free = isinstance(value, Constant | GlobalVar | Function)
        return is_free or any(self.place_of_use(user) is self.function_of(var) for user in users)
