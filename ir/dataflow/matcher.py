"""Matches a pattern at a node. As in TVM, a part that has matched is never tried again in another way."""

from collections.abc import Sequence
from typing import TypeAlias

from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.patterns import Constraint, DFPattern, DominatorPattern, WildcardPattern
from relay.ir.errors import require
from relay.ir.nodes import Call, Constant, Expr, Var
from relay.ir.traversal import Task, trampoline

NodeMap: TypeAlias = dict[DFPattern, list[Expr]]
"""What each part of a pattern matched. Only the parts of a path or of a recursive pattern have several nodes."""


def match(pattern: DFPattern, expr: Expr) -> bool:
    """Whether `pattern` matches `expr` itself. It does not search within."""
    return Matcher(pattern, MatchContext(expr)).match(expr) is not None


class Matcher:
    """It remembers enough that trying every node of a long chain does not walk the chain each time."""

    def __init__(self, pattern: DFPattern, graph: MatchContext) -> None:
        require(isinstance(pattern, DFPattern), f"expected a pattern, not a {type(pattern).__name__}")
        self.pattern, self.graph = pattern, graph
        self.matched: NodeMap = {}
        self.trail: list[DFPattern] = []
        """The order in which `matched` grew, for taking entries back."""
        self.conflicts = 0
        """Counts the failures that were due to what else had been matched."""
        self.hopeless: set[tuple[DFPattern, Expr]] = set()
        self.entered: set[tuple[DFPattern, Expr]] = set()
        self.sources: dict[tuple[DominatorPattern, Expr], Expr | None] = {}

    def match(self, node: Expr) -> NodeMap | None:
        self.matched, self.trail = {}, []
        return self.matched if trampoline(self.visit(self.pattern, node)) else None

    def refuse(self, pattern: DFPattern, node: Expr, objection: str = "") -> bool:
        """Every failure starts here, for a subclass to see. Without an `objection`, the node has another form."""
        return False

    def take_back(self, mark: int) -> None:
        while len(self.trail) > mark:
            pattern = self.trail.pop()
            self.matched[pattern].pop()
            if not self.matched[pattern]:
                del self.matched[pattern]

    def visit(self, pattern: DFPattern, node: Expr, binds: bool = True) -> Task[bool]:
        """Unless it `binds`, a part may match a node whatever it has matched before."""
        earlier = self.matched.get(pattern) if binds else None
        if earlier and node in earlier:
            return True
        ways = pattern.ways(node)
        if not ways:
            return self.refuse(pattern, node)
        if earlier:
            self.conflicts += 1
            return self.refuse(pattern, node, "is not the value that the same part of the pattern matches elsewhere")
        mark = len(self.trail)
        step = self.recur if isinstance(pattern, WildcardPattern) else self.visit
        for way in ways:
            for part, operand in way:
                if not (yield step(part, operand, binds)):
                    break
            else:
                if isinstance(pattern, Constraint) and (objection := pattern.objection(node, self.graph)):
                    self.refuse(pattern, node, objection)
                elif not isinstance(pattern, DominatorPattern) or (yield self.converges(pattern, node, binds)):
                    self.matched.setdefault(pattern, []).append(node)
                    self.trail.append(pattern)
                    return True
            self.take_back(mark)
        return False

    def recur(self, pattern: DFPattern, node: Expr, binds: bool) -> Task[bool]:
        """Visits what a wildcard is redirected to, which may be under way at this very node."""
        attempt, conflicts = (pattern, node), self.conflicts
        self.conflicts += attempt in self.entered
        if attempt in self.entered or attempt in self.hopeless:
            return False
        self.entered.add(attempt)
        matches: bool = yield self.visit(pattern, node, binds)
        self.entered.remove(attempt)
        if not matches and conflicts == self.conflicts:
            self.hopeless.add(attempt)
        return matches

    def converges(self, pattern: DominatorPattern, child: Expr, binds: bool) -> Task[bool]:
        """Whether every way back from `child` leads along the path to one parent, which `child` dominates."""
        if not (yield self.may_converge(pattern, child)):
            return False
        parent, seen, pending = None, set(), [child]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            if node is not child:
                if parent is None and (yield self.visit(pattern.parent, node, binds)):
                    parent = node
                    continue
                is_too_early = parent is not None and self.graph.position[node] < self.graph.position[parent]
                if is_too_early or not (yield self.visit(pattern.path, node, False)):
                    return self.refuse(pattern, node, "is neither the parent nor on a path from it")
            if not _computed_operands(node):
                return self.refuse(pattern, node, "is not computed from the parent")
            pending += reversed(_computed_operands(node))
        assert parent is not None
        return self.graph.dominates(child, parent) or self.refuse(pattern, parent, "is also used outside the match")

    def may_converge(self, pattern: DominatorPattern, child: Expr) -> Task[bool]:
        """A condition that `converges` implies, and that costs little for each further node."""
        source = yield self.source_above(pattern, child)
        return source is not None and self.graph.dominates(child, source)

    def source_above(self, pattern: DominatorPattern, node: Expr) -> Task[Expr | None]:
        """The first node like the parent on the ways back from `node`, if they can all end in the same one."""
        found: list[Expr] = []
        for operand in _computed_operands(node):
            if (pattern, operand) not in self.sources:
                source = operand if (yield self.resembles(pattern.parent, operand)) else None
                if source is None and (yield self.resembles(pattern.path, operand)):
                    source = yield self.source_above(pattern, operand)
                self.sources[pattern, operand] = source
            if (source := self.sources[pattern, operand]) is None:
                return None
            found.append(source)
        dead_ends = 0
        for source in set(found):
            dead_ends += not (yield self.resembles(pattern.path, source))
        return found[0] if found and dead_ends < 2 else None

    def resembles(self, pattern: DFPattern, node: Expr) -> Task[bool]:
        mark = len(self.trail)
        matches: bool = yield self.visit(pattern, node, False)
        self.take_back(mark)
        return matches


def _computed_operands(node: Expr) -> Sequence[Expr]:
    """A call on a path may also use variables and constants, such as a bias."""
    if isinstance(node, Call):
        return [arg for arg in node.args if not isinstance(arg, Var | Constant)]
    return node.children
