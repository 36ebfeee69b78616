"""Chooses the matches of a pattern that can all be replaced at once: from the result back, and never overlapping."""

from typing import NamedTuple

from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.matcher import Matcher, NodeMap
from relay.ir.dataflow.patterns import (
    CallPattern,
    ConstantPattern,
    DFPattern,
    DominatorPattern,
    ExprPattern,
    FunctionPattern,
    TuplePattern,
)
from relay.ir.nodes import Constant, Expr, Function
from relay.ir.op import Op
from relay.ir.traversal import post_order, reachable

OUTLINED = "PartitionedFromPattern"
"""The attribute of a function that was made from a match. Nothing within one is matched again."""


class MatchGroup(NamedTuple):
    """One match."""

    node_map: NodeMap
    inputs: list[Expr]
    """What the pattern leaves open, in the order of the pattern."""
    members: list[Expr]
    """All between the inputs and the root, which is last, in order."""


class Grouper:
    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.graph = matcher, matcher.graph
        self.parts = reachable([matcher.pattern], lambda pattern: pattern.parts)
        self.taken: set[Expr] = set()
        self.groups: dict[Expr, MatchGroup] = {}

    def run(self) -> dict[Expr, MatchGroup]:
        """The groups, by their roots."""
        for node in reversed(self.graph.order):
            if node not in self.taken:
                if isinstance(node, Function) and OUTLINED in node.attrs:
                    self.taken.update(post_order(node))
                elif node_map := self.matcher.match(node):
                    self.consider(node, node_map)
        return self.groups

    def refuse(self, root: Expr, node: Expr, objection: str) -> None:
        """Every match that is passed over comes here, for a subclass to see."""

    def consider(self, root: Expr, node_map: NodeMap) -> None:
        inputs = self.inputs(node_map)
        if root in inputs:
            return self.refuse(root, root, "matches only as an input of the pattern, so there is nothing to replace")

        def operands(node: Expr) -> list[Expr]:
            return [child for child in node.children if child not in inputs]

        # A function is a value like an operator, which any number of matches may call.
        own = dict.fromkeys(reachable([root], lambda node: () if isinstance(node, Function) else operands(node)))
        computed = [node for node in own if node.children and node is not root and not isinstance(node, Function)]
        for node in computed:
            if node in self.taken:
                return self.refuse(root, node, "is part of a later match")
            # A use that comes back to the root is allowed. The value is then computed both within and without.
            if not all(user in own or self.graph.dominates(root, user) for user in self.graph.users[node]):
                return self.refuse(root, node, "is also used outside the match")
        members = list(own)
        if functions := [node for node in own if isinstance(node, Function)]:
            # A shared node that a closure captures is computed outside it, and only once.
            captured = (node for each in functions for node in self.graph.scopes.list_captured(each) if node not in own)
            inputs |= {node: None for node in captured if node.children and not isinstance(node, Function)}
            members = reachable([root], operands)
        self.taken.update(members)
        self.groups[root] = MatchGroup(node_map, list(inputs), members)

    def inputs(self, node_map: NodeMap) -> dict[Expr, None]:
        within: set[Expr] = set()
        open_ends: list[Expr] = []
        for pattern in self.parts:
            nodes = node_map.get(pattern)
            if nodes is None:
                continue
            match pattern:
                case DominatorPattern():
                    within.update(node_map[pattern.parent], node_map.get(pattern.path, ()))
                case FunctionPattern():
                    within.update(post_order(*nodes))
                case CallPattern(args=None) | TuplePattern(fields=None):
                    open_ends += (part for node in nodes for part in node.operands)
                case ConstantPattern() | ExprPattern(expr=Constant()) | TuplePattern():
                    pass
                case DFPattern(parts=()):
                    open_ends += nodes
        return {node: None for node in open_ends if node not in within and not isinstance(node, Op | Function)}


def find_groups(pattern: DFPattern, graph: MatchContext) -> dict[Expr, MatchGroup]:
    return Grouper(Matcher(pattern, graph)).run()
