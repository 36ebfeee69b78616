"""Replaces the matches of patterns by what callbacks make of them, until nothing changes."""

from collections.abc import Iterable
from contextlib import suppress

from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.groups import find_groups
from relay.ir.dataflow.matcher import NodeMap
from relay.ir.dataflow.patterns import DFPattern
from relay.ir.equality import structural_equal
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_expr
from relay.ir.inference.local import InferTypeLocal
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import op_name
from relay.ir.traversal import hand_down_span, reachable, rebuild_node

_MOST_ROUNDS = 100
_MOST_GROWTH = 100_000
"""Nodes that the rounds after the first may add. A callback that doubles its matches would never see the last."""


class DFPatternCallback:
    """A subclass sets `self.pattern` and defines `callback`.

    With `require_type`, types are inferred before it runs. With `rewrite_once`, it stops after one round of changes.
    """

    pattern: DFPattern | None = None
    require_type = rewrite_once = False

    def __init__(self, require_type: bool = False, rewrite_once: bool = False) -> None:
        self.require_type, self.rewrite_once = require_type, rewrite_once

    def callback(self, pre: Expr, post: Expr, node_map: NodeMap) -> Expr:
        """What takes the place of the match `pre`. In `post` and in `node_map`, earlier matches are replaced."""
        raise RelayError(f"{type(self).__name__} must define callback(self, pre, post, node_map)")

    def rewrite(self, expr: Expr) -> Expr:
        return rewrite(self, expr)


def rewrite(
    callbacks: DFPatternCallback | Iterable[DFPatternCallback], expr: Expr, mod: IRModule | None = None
) -> Expr:
    """Applies each callback in turn to all its matches, and starts again if anything changed. `mod` has the globals."""
    active = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for each in active:
        require(isinstance(each, DFPatternCallback), f"rewrite takes DFPatternCallbacks, not a {type(each).__name__}")
        require(each.pattern is not None, f"{type(each).__name__} must set self.pattern")
    graph, typed, most_nodes = MatchContext(expr, mod), None, 0
    for _ in range(_MOST_ROUNDS):
        start, busy = graph, []
        for each in list(active):
            if each.require_type and graph is not typed:
                graph = typed = MatchContext(infer_expr(graph.root, mod), mod)
            before, graph = graph, _apply(each, graph)
            if graph is not before:
                busy.append(type(each).__name__)
                if each.rewrite_once and not _are_alike(before, graph):
                    active.remove(each)
        if not busy or not active or _are_alike(start, graph):
            return graph.root
        most_nodes = most_nodes or 2 * len(graph.order) + _MOST_GROWTH
        if len(graph.order) > most_nodes:
            break
    raise RelayError(
        f"the rewriting by {', '.join(busy)} does not come to an end; "
        "return `post` where a match is to stay as it is, or pass rewrite_once=True"
    )


def _apply(callback: DFPatternCallback, graph: MatchContext) -> MatchContext:
    assert callback.pattern is not None
    groups = find_groups(callback.pattern, graph)
    if not groups:
        return graph
    new: dict[Expr, Expr] = {}
    existing = set(graph.order)
    for old in graph.order:
        node = new[old] = rebuild_node(old, new)
        if node is not old:
            existing.add(node)
            if all(new[child].known_type is child.known_type for child in old.children):
                node.set_type(old.known_type)
            elif old.known_type is not None:
                _type_if_possible(node)
        if old in groups:
            node_map = {part: [new[each] for each in nodes] for part, nodes in groups[old].node_map.items()}
            result = callback.callback(old, node, node_map)
            if not isinstance(result, Expr):
                raise RelayError(f"{type(callback).__name__} must return an expression, not {result!r}", old.span)
            if old.known_type is not None:
                for built in reachable([result], lambda each: () if each in existing else each.children):
                    _type_if_possible(built)
            new[old] = hand_down_span(old, result, existing)
    return graph if new[graph.root] is graph.root else MatchContext(new[graph.root], graph.module)


def _type_if_possible(node: Expr) -> None:
    """Lets later callbacks see types. A program may be ill typed halfway through a rewrite, so that is no error."""
    if (op_name(node) or isinstance(node, Tuple | TupleGetItem)) and all(each.known_type for each in node.operands):
        with suppress(RelayError):
            InferTypeLocal(node)


def _are_alike(left: MatchContext, right: MatchContext) -> bool:
    """Structural equality, which reads every weight, is asked only if the calls are the same."""
    calls = [[(op_name(node), node.attrs) for node in side.order if isinstance(node, Call)] for side in (left, right)]
    return calls[0] == calls[1] and structural_equal(left.root, right.root)
