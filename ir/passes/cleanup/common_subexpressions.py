"""Merges nodes that compute the same value."""

from collections.abc import Callable
from functools import partial

from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, rewrite_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=3)
def EliminateCommonSubexpr(module: IRModule, fskip: Callable[[Expr], object] | None = None) -> IRModule:
    """Merges equal operator calls and projections, but for those that `fskip` accepts."""
    return rewrite_module(module, partial(_Merger, skips=fskip))


class _Merger(Rewriter):
    def __init__(self, info: FunctionInfo, skips: Callable[[Expr], object] | None) -> None:
        super().__init__(info)
        self.skips = skips
        self.literals: dict[object, Expr] = {}
        self.equal_literal: dict[Expr, Expr] = {}
        """Scalars and tuples cost nothing, and are not merged. Equal ones count as the first of them."""
        self.latest: dict[object, Expr] = {}
        """The old node that last computed each value."""

    def identity(self, node: Expr) -> Expr:
        return self.equal_literal.get(node, node)

    def rule(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Constant() if not node.known_type.shape:
                self.equal_literal[node] = self.literals.setdefault((node.known_type, bytes(node.raw)), node)
            case Tuple(fields):
                self.equal_literal[node] = self.literals.setdefault(tuple(map(self.identity, fields)), node)
            case Call(Op() as op, args, attrs) if args and old not in self.info.effects and self.may_merge(node):
                return self.merge(old, node, (op, attrs, *map(self.identity, args)))
            case TupleGetItem(value, index) if self.may_merge(node):
                return self.merge(old, node, (index, self.identity(value)))
            case _ if (named := self.info.let_values.get(old)) in self.new:
                return self.merge(old, node, (node.known_type, self.identity(self.new[named])))
        return node

    def may_merge(self, node: Expr) -> bool:
        return not (self.skips and self.skips(node))

    def merge(self, old: Expr, node: Expr, key: object) -> Expr:
        earlier = self.latest.get(key)
        if earlier is not None and self.is_available(earlier, old):
            return self.new[earlier]
        self.latest[key] = old
        return node

    def is_available(self, earlier: Expr, later: Expr) -> bool:
        """To share a node with a block that it does not enclose would move it out, and run it when it should not."""
        home = self.info.scopes.home
        scope = home[earlier] if earlier in self.info.let_values else home[earlier].block
        return scope.encloses(home[later])
