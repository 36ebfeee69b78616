"""What matching may need to know of a whole expression. Each fact is worked out once, when it is first asked for."""

from collections import defaultdict
from functools import cached_property, reduce

from relay.ir.errors import RelayError
from relay.ir.inference import infer_expr
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import Op
from relay.ir.scopes import Scope, Scopes
from relay.ir.traversal import post_order
from relay.ir.types import Type


class MatchContext:
    def __init__(self, root: Expr, module: IRModule | None = None) -> None:
        if not isinstance(root, Expr):
            hint = '; give it a function, such as mod["main"]' if isinstance(root, IRModule) else ""
            raise RelayError(f"a pattern is applied to an expression, not to a {type(root).__name__}{hint}")
        self.root, self.module = root, module

    @cached_property
    def order(self) -> list[Expr]:
        return post_order(self.root)

    @cached_property
    def position(self) -> dict[Expr, int]:
        return {node: position for position, node in enumerate(self.order)}

    @cached_property
    def users(self) -> dict[Expr, list[Expr]]:
        users = defaultdict(list)
        for node in self.order:
            for child in node.children:
                users[child].append(node)
        return users

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.root, self.order)

    def dominates(self, later: Expr, earlier: Expr) -> bool:
        """Whether the value of `earlier` reaches the result only through `later`."""
        return self._dominators[later].encloses(self._dominators[earlier])

    @cached_property
    def _dominators(self) -> dict[Expr, Scope]:
        """The tree of post-dominators. Scopes are trees that find a common ancestor quickly."""
        tree = {self.root: Scope(None)}
        for node in reversed(self.order[:-1]):
            tree[node] = Scope(reduce(Scope.common, map(tree.__getitem__, self.users[node])))
        return tree

    def type_of(self, node: Expr) -> Type | None:
        """An operator has none. A node whose type cannot be inferred is an error."""
        if node.known_type is not None or isinstance(node, Op):
            return node.known_type
        if self._inferred is None:
            return infer_expr(node, self.module).known_type
        return self._inferred[node].known_type

    @cached_property
    def _inferred(self) -> dict[Expr, Expr] | None:
        """The typed copy of each node, unless some part of the expression, which may not matter, has no type."""
        try:
            return dict(zip(self.order, post_order(infer_expr(self.root, self.module)), strict=True))
        except RelayError:
            return None
