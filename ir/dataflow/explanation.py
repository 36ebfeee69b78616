"""Says why a pattern does not match."""

from typing import NamedTuple

from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.groups import Grouper
from relay.ir.dataflow.matcher import Matcher
from relay.ir.dataflow.patterns import (
    CallPattern,
    ConstantPattern,
    DFPattern,
    DominatorPattern,
    ExprPattern,
    FunctionPattern,
    IfPattern,
    LetPattern,
    TupleGetItemPattern,
    TuplePattern,
    VarPattern,
)
from relay.ir.errors import format_count, require
from relay.ir.nodes import Call, Constant, Expr, Function, GlobalVar, If, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op
from relay.ir.traversal import Task


class Mismatch(NamedTuple):
    """Where the attempt that got furthest failed. As text, it quotes the node's line if that has a source."""

    node: Expr
    pattern: DFPattern
    reason: str

    def __str__(self) -> str:
        return self.node.span.describe(self.reason) if self.node.span else self.reason


def why_not(pattern: DFPattern, expr: Expr, within: Expr | None = None) -> Mismatch | None:
    """Why `pattern` does not match `expr`, or None if it does.

    Given the program that it is `within`, also why `rewrite` and `partition` pass over a match there.
    """
    graph = MatchContext(expr if within is None else within)
    require(expr in graph.position, "the expression is no part of the program that it is said to be within")
    matcher = _WatchedMatcher(pattern, graph)
    if matcher.match(expr) is None:
        return matcher.mismatch(expr)
    grouper = _WatchedGrouper(Matcher(pattern, graph))
    if within is None or expr in grouper.run():
        return None
    node, objection = grouper.refusals.get(expr, (expr, "is part of a later match, or of a function made from one"))
    return Mismatch(node, pattern, f"{_describe_node(node)} {objection}")


class _WatchedMatcher(Matcher):
    def __init__(self, pattern: DFPattern, graph: MatchContext) -> None:
        super().__init__(pattern, graph)
        self.failures: list[tuple[int, DFPattern, Expr, str]] = []

    def refuse(self, pattern: DFPattern, node: Expr, objection: str = "") -> bool:
        # That a node is neither a dominator's parent nor on its path says more than why it is not one of the two.
        progress = len(self.trail) + (len(self.graph.order) if isinstance(pattern, DominatorPattern) else 0)
        self.failures.append((progress, pattern, node, objection))
        return False

    def may_converge(self, pattern: DominatorPattern, child: Expr) -> Task[bool]:
        """The whole walk finds the node that is to blame."""
        yield from ()
        return True

    def mismatch(self, root: Expr) -> Mismatch:
        if not self.failures:
            return Mismatch(root, self.pattern, "the pattern is redirected to nothing but itself")
        progress, pattern, node, objection = max(self.failures, key=lambda failure: (failure[0], bool(failure[3])))
        if objection:
            return Mismatch(node, pattern, f"{_describe_node(node)} {objection}")
        options = [each[1] for each in self.failures if each[0] == progress and each[2] is node]
        wanted = " or ".join(dict.fromkeys(_describe_pattern(option, node) for option in options))
        return Mismatch(node, pattern, f"expected {wanted}, but found {_describe_node(node)}")


class _WatchedGrouper(Grouper):
    def __init__(self, matcher: Matcher) -> None:
        super().__init__(matcher)
        self.refusals: dict[Expr, tuple[Expr, str]] = {}

    def refuse(self, root: Expr, node: Expr, objection: str) -> None:
        self.refusals[root] = node, objection


def _describe_pattern(pattern: DFPattern, node: Expr) -> str:
    match pattern:
        case CallPattern(operator=name, args=[*args]) if isinstance(node, Call) and name in (None, _callee(node.op)):
            return f"{format_count(len(args), 'argument')} rather than {len(node.args)}"
        case CallPattern(operator=name):
            return f"a call of {name}" if name else "a call"
        case ExprPattern(expr=expr):
            return _describe_node(expr)
        case VarPattern(name=name):
            return f"the variable %{name}" if name else "a variable"
        case TuplePattern(fields=fields):
            return "a tuple" if fields is None else f"a tuple of {len(fields)}"
        case TupleGetItemPattern(index=index):
            return "a field of a tuple" if index == -1 else f"field {index} of a tuple"
        case FunctionPattern(params=params):
            return "a function" if params is None else f"a function of {format_count(len(params), 'parameter')}"
    return {ConstantPattern: "a constant", IfPattern: "an if", LetPattern: "a let"}.get(type(pattern), repr(pattern))


def _describe_node(node: Expr) -> str:
    match node:
        case Call(op):
            return f"a call of {_callee(op)}"
        case Op(name=name):
            return f"the operator {name}"
        case Var():
            return f"the variable %{node.name_hint}"
        case Constant():
            return f"a constant {node.known_type}" if node.known_type.shape else f"the constant {node!r}"
        case Tuple(fields):
            return f"a tuple of {len(fields)}"
        case TupleGetItem(_, index):
            return f"field {index} of a tuple"
        case Function(params):
            return f"a function of {format_count(len(params), 'parameter')}"
    return {If: "an if", Let: "a let"}.get(type(node), f"a {type(node).__name__}")


def _callee(op: Expr) -> str:
    return op.name if isinstance(op, Op) else f"@{op.name_hint}" if isinstance(op, GlobalVar) else _describe_node(op)
