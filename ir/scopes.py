"""Where each node of a DAG belongs, in the innermost scope that encloses all its uses, and so when it runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from relay.ir.limits import limits
from relay.ir.nodes import Call, Callee, Expr, Function, If, Let, Match, Var
from relay.ir.traversal import post_order, reachable
from relay.ir.variables import resolve_aliases

SCOPED = (Function, If, Match, Let)
"""The nodes that open scopes."""


class Scope:
    """The body of a `let`, or a `Block`. A `let` only adds a name, so its scope is part of the block around it."""

    __slots__ = ("_block", "depth", "jump", "parent")

    def __init__(self, parent: Scope | None) -> None:
        self.parent: Scope = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        self._block: Any = parent and parent.block
        # Skew-binary jump pointers reach any ancestor in logarithmic time, which long chains of lets need.
        self.jump: Scope = self.parent
        if parent and parent.depth - parent.jump.depth == parent.jump.depth - parent.jump.jump.depth:
            self.jump = parent.jump.jump

    @property
    def block(self) -> Block:
        return self._block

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


EVERYWHERE = Scope(None)
"""Encloses all others. As it alone refers to itself, no cycle keeps the weights of a program that has been dropped."""


class Block(Scope):
    """The body of a function, branch or match arm, which decides whether and how often its nodes run."""

    __slots__ = ("function", "nesting", "nodes", "owner", "result", "variables")

    def __init__(self, parent: Scope, owner: Expr, variables: Sequence[Var], result: Expr) -> None:
        super().__init__(parent)
        self.owner, self.variables, self.result = owner, variables, result
        outer: Block | None = parent.block
        self.nesting: int = outer.nesting + 1 if outer else 0
        self.function: Expr = outer.function if outer and not isinstance(owner, Function) else owner
        """The innermost one around it."""
        self.nodes: list[Expr] = []
        """All that it evaluates, in order. Variables, constants and other leaves are among them."""

    @property
    def block(self) -> Block:
        return self

    def list_steps(self) -> list[Expr]:
        """The nodes that compute something."""
        return [node for node in self.nodes if node.children and not isinstance(node, Let)]


class Scopes:
    """The scopes of one expression, and the schedule of each of its blocks."""

    def __init__(self, root: Expr, order: list[Expr] | None = None) -> None:
        self.order = order or post_order(root)
        self.outermost = Block(EVERYWHERE, root, (), root)
        self.home: dict[Expr, Scope] = {root: self.outermost}
        """For each node, the innermost scope that encloses all its uses."""
        self.inner: dict[Expr, list[Block]] = {}
        """The blocks of each function, `if` and `match`, in the order written. Outer ones come first."""
        self.bindings: list[tuple[Var, Scope]] = []
        """Each variable that is bound, with the scope in which it may be used."""
        self.let_values: dict[Expr, Expr] = {}
        """By the variable."""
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
        for node in self.order:
            home[node].block.nodes.append(node)

    def _open_let(self, let: Let) -> tuple[tuple[Expr, Scope], ...]:
        scope, self.let_values[let.var] = Scope(self.home[let]), let.value
        self.bindings.append((let.var, scope))
        return (let.var, scope), (let.body, scope), (let.value, scope if type(let.value) is Function else scope.parent)

    def _open(self, node: Function | If | Match) -> Iterator[tuple[Expr, Scope]]:
        """Makes the blocks of `node`, and gives each child with the scope in which `node` uses it."""
        outer = self.home[node]
        yield from ((operand, outer) for operand in list_outer_operands(node))
        if isinstance(node, Match):
            blocks = [Block(outer, node, clause.lhs.variables(), clause.rhs) for clause in node.clauses]
        elif isinstance(node, If):
            blocks = [Block(outer, node, (), branch) for branch in node.children[1:]]
        else:
            blocks = [Block(outer, node, node.params, node.body)]
        self.inner[node] = blocks
        for block in blocks:
            limits.check("block_depth", block.nesting, "the nesting of blocks", node.span)
            self.bindings += ((var, block) for var in block.variables)
            yield from ((child, block) for child in (*block.variables, block.result))

    @cached_property
    def _aliases(self) -> dict[Expr, Expr]:
        return resolve_aliases(self.order, self.let_values)

    def resolve(self, node: Expr) -> Expr:
        """The node whose value a `let`, or its variable, has. Any other is itself."""
        return self._aliases.get(node, node)

    def list_sources(self, node: Expr) -> Sequence[Expr]:
        """The nodes that the value of `node` is made from. A `let` and its variable only name another."""
        if isinstance(node, Let):
            return (node.body,)
        if isinstance(node, Call) and isinstance(node.op, Callee):
            return node.args
        return (self.let_values[node],) if node in self.let_values else node.children

    def find_tail(self, block: Block) -> Expr | None:
        """The node that gives `block` its result, if no step of the block comes after it."""
        steps = (node for node in reversed(block.nodes) if node.children and not isinstance(node, Let))
        return last if (last := next(steps, None)) is self.resolve(block.result) else None

    def list_captured(self, function: Function) -> list[Expr]:
        """The nodes that `function` uses which belong outside it, such as its free variables."""
        inside = self.inner[function][0].encloses
        used = reachable(function.children, lambda node: node.children if inside(self.home[node]) else ())
        return [node for node in used if not inside(self.home[node])]

    def find_misbound(self) -> tuple[Var, str] | None:
        """A variable that is bound twice or used outside its scope, and which of the two."""
        bound = set()
        for var, _ in self.bindings:
            if var in bound:
                return var, "is bound twice"
            bound.add(var)
        escaped = (var for var, scope in self.bindings if not scope.encloses(self.home[var]))
        return next(((var, "is used outside its scope") for var in escaped), None)


def list_outer_operands(node: Expr) -> tuple[Expr, ...]:
    """What `node` uses in its own scope, and not in one that it opens."""
    return () if isinstance(node, Function) else node.children[:1] if isinstance(node, SCOPED) else node.children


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
