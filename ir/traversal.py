"""The one walk over expressions. It keeps its own stack and meets a shared node once."""

from collections.abc import Callable, Generator, Iterable, Mapping
from operator import is_
from typing import Any, TypeAlias, TypeVar

from relay.ir.nodes import Constant, Expr
from relay.ir.support.memory import pause_collector

Node = TypeVar("Node")
Result = TypeVar("Result")
Task: TypeAlias = Generator[Any, Any, Result]


def reachable(roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """All that `roots` lead to, each once and after its successors. A cycle is cut where it closes."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    unvisited = [iter(roots)]
    while unvisited:
        for node in unvisited[-1]:
            if node not in seen:
                seen.add(node)
                following = successors(node)
                if following:
                    path.append(node)
                    unvisited.append(iter(following))
                    break
                order.append(node)
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def find_root(parents: dict[Node, Node], node: Node) -> Node:
    """The root of `node` in a union-find forest, in which a root has no parent. It halves the way for the next call."""
    while node in parents:
        parent = parents[node]
        parents[node] = parents.get(parent, parent)
        node = parents[node]
    return node


def post_order(*roots: Expr) -> list[Expr]:
    """Every node under `roots`, each once and after its children, in the order of evaluation."""
    return reachable(roots, _children)


def _children(node: Expr) -> tuple[Expr, ...]:
    return node.children


def rebuild_node(node: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """`node` with its children replaced. It is `node` itself if none of them changes."""
    children = [replacements.get(child, child) for child in node.children]
    return node if all(map(is_, children, node.children)) else node.with_children(children)


@pause_collector()
def rewrite(root: Expr, rule: Callable[[Expr, Expr], Expr]) -> Expr:
    """Replaces each node, from the leaves up, by `rule(original, node with its children already replaced)`."""
    replacements: dict[Expr, Expr] = {}
    for node in post_order(root):
        replacements[node] = rule(node, rebuild_node(node, replacements))
    return replacements[root]


def hand_down_span(original: Expr, replacement: Expr, existing: set[Expr]) -> Expr:
    """Gives the span of `original`, and so its layer, to what was built to replace it. That then joins `existing`."""
    pending = [replacement]
    while pending:
        node = pending.pop()
        if node not in existing:
            existing.add(node)
            pending += node.children
            if node.span is None and (node.children or (node is replacement and isinstance(node, Constant))):
                node.set_span(original.span)
    return replacement


def trampoline(task: Task[Result]) -> Result:
    """Runs recursion that is written with generators, `result = yield subtask`, without Python's stack."""
    stack, result = [task], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result  # type: ignore[return-value]
