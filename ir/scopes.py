"""Where each node of a DAG belongs: in the innermost scope that encloses all its uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from relay.ir.errors import RelayError
from relay.ir.limits import limits
from relay.ir.nodes import Expr, Function, If, Let, Match, Var
from relay.ir.traversal import post_order, reachable

SCOPED = (Function, If, Match, Let)
"""The nodes that open scopes."""


class Scope:
    """The body of a function, branch, match arm or `let`.

    All but the last are blocks, which decide whether and how often their nodes run. A `let` only adds a name, so its
    scope is part of the block around it.
    """

    __slots__ = ("block", "block_depth", "depth", "jump", "parent")

    def __init__(self, parent: Scope | None, *, is_block: bool = True) -> None:
        self.parent: Scope = parent or self
        self.block: Scope = self if is_block else self.parent.block
        self.depth: int = parent.depth + 1 if parent else 0
        self.block_depth: int = parent.block_depth + is_block if parent else 0
        # Skew-binary jump pointers reach any ancestor in logarithmic time, which long chains of lets need.
        self.jump: Scope = self.parent
        if parent and parent.depth - parent.jump.depth == parent.jump.depth - parent.jump.jump.depth:
            self.jump = parent.jump.jump

    def ancestor(self, depth: int) -> Scope:
        scope = self
        while scope.depth > depth:
            scope = scope.jump if scope.jump.depth >= depth else scope.parent
        return scope

    def encloses(self, other: Scope) -> bool:
        return other is self or other.ancestor(self.depth) is self

    def common(self, other: Scope) -> Scope:
        """The innermost scope that encloses both."""
        if other is self or other.parent is self:
            return self
        left, right = self.ancestor(other.depth), other.ancestor(self.depth)
        while left is not right:
            left, right = (left.parent, right.parent) if left.jump is right.jump else (left.jump, right.jump)
        return left


class Scopes:
    """The scopes of one expression."""

    def __init__(self, root: Expr, order: list[Expr] | None = None) -> None:
        self.order = order or post_order(root)
        self.outermost = Scope(None)
        self.home: dict[Expr, Scope] = {root: self.outermost}
        """For each node, the innermost scope that encloses all its uses."""
        self.inner: dict[Expr, list[Scope]] = {}
        """The scopes that a function, `if`, `match` or `let` opens, in the order written."""
        self.bindings: list[tuple[Var, Scope]] = []
        """Each variable that is bound, with the scope in which it may be used."""
        home = self.home
        for node in reversed(self.order):
            if isinstance(node, SCOPED):
                for child, scope in self._open_let(node) if isinstance(node, Let) else self._open(node):
                    if home.setdefault(child, scope) is not scope:
                        home[child] = scope.common(home[child])
                continue
            scope = home[node]
            for child in node.children:
                if home.setdefault(child, scope) is not scope:
                    home[child] = scope.common(home[child])

    def _open_let(self, let: Let) -> tuple[tuple[Expr, Scope], ...]:
        scope = Scope(self.home[let], is_block=False)
        self.inner[let] = [scope]
        self.bindings.append((let.var, scope))
        return (let.var, scope), (let.body, scope), (let.value, scope if type(let.value) is Function else scope.parent)

    def _open(self, node: Function | If | Match) -> Iterator[tuple[Expr, Scope]]:
        """Makes the scopes of `node`, and gives each child with the scope in which `node` uses it."""
        outer = self.home[node]
        blocks: list[tuple[list[Var], Expr]]
        if isinstance(node, Function):
            blocks = [(list(node.params), node.body)]
        elif isinstance(node, If):
            yield node.cond, outer
            blocks = [([], node.true_branch), ([], node.false_branch)]
        else:
            yield node.data, outer
            blocks = [(clause.lhs.variables(), clause.rhs) for clause in node.clauses]
        self.inner[node] = [Scope(outer) for _ in blocks]
        for scope, (variables, body) in zip(self.inner[node], blocks):
            try:
                limits.check("block_depth", scope.block_depth, "the nesting of blocks")
            except RelayError as error:
                raise error.at(node.span) from None
            self.bindings += ((var, scope) for var in variables)
            yield from ((child, scope) for child in (*variables, body))

    def schedule(self) -> dict[Scope, list[Expr]]:
        """The nodes that each block evaluates, in order. Variables, constants and other leaves are among them."""
        blocks: dict[Scope, list[Expr]] = defaultdict(list)
        for node in self.order:
            blocks[self.home[node].block].append(node)
        return blocks

    def list_captured(self, function: Function) -> list[Expr]:
        """The nodes that `function` uses which belong outside it, such as its free variables."""
        inside = self.inner[function][0].encloses
        used = reachable(function.children, lambda node: node.children if inside(self.home[node]) else ())
        return [node for node in used if not inside(self.home[node])]

    def misbound(self) -> tuple[Var, str] | None:
        """A variable that is bound twice or used outside its scope, and which of the two."""
        bound = set()
        for var, _ in self.bindings:
            if var in bound:
                return var, "is bound twice"
            bound.add(var)
        escaped = (var for var, scope in self.bindings if not scope.encloses(self.home[var]))
        return next(((var, "is used outside its scope") for var in escaped), None)


def bodies(node: Expr) -> list[Expr]:
    """The result of each scope that `node` opens, in the order of `Scopes.inner`."""
    if isinstance(node, Match):
        return [clause.rhs for clause in node.clauses]
    if isinstance(node, If):
        return [node.true_branch, node.false_branch]
    return [node.body] if isinstance(node, Function | Let) else []


def is_plain_chain(order: list[Expr]) -> bool:
    """Whether a post-order is that of a model, in which no variable can be misbound. It is quicker than `Scopes`.

    That is one function at most, with one chain of lets whose variables are each met first where they are bound.
    """
    root = order[-1]
    params, body = (root.params, root.body) if isinstance(root, Function) else ((), root)
    lets = []
    while type(body) is Let:
        lets.append(body)
        body = body.body
    scoped = [node for node in order if isinstance(node, SCOPED)]
    if len(scoped) != len(lets) + isinstance(root, Function) or len(set(params)) < len(params):
        return False
    index = {node: number for number, node in enumerate(order)} if lets else {}
    latest = len(params) - 1
    for let in lets:
        if index[let.var] <= max(latest, index[let.value]):
            return False
        latest = index[let.var]
    return True
