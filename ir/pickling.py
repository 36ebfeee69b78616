"""Pickling of expressions as flat lists, since `pickle` would recurse along a chain."""

from functools import cache
from typing import Any

from relay.ir.nodes import Expr, Match, Tuple
from relay.ir.patterns import Clause
from relay.ir.support.memory import pause_collector
from relay.ir.traversal import post_order

_PLACEHOLDER = Tuple(())


@pause_collector()
def reduce(root: Expr) -> tuple[Any, ...]:
    if not root.children:
        return _restore, (type(root), _state(root))
    order = post_order(root)
    numbers = {node: number for number, node in enumerate(order)}
    # Leaves are pickled as themselves, so a variable stays one object across all that is pickled with it.
    records = [
        (type(node), _state(node), [numbers[child] for child in node.children]) if node.children else node
        for node in order
    ]
    return _assemble, (records,)


def _state(node: Expr) -> dict[str, Any]:
    """The fields of `node`, less those that hold its children."""
    state = {name: getattr(node, name) for name in _slots(type(node))}  # type: ignore[arg-type]
    if isinstance(node, Match):
        state["clauses"] = [Clause(clause.lhs, _PLACEHOLDER) for clause in node.clauses]
    if isinstance(state.get("raw"), memoryview):
        state["raw"] = bytes(state["raw"])
    return {
        name: value
        for name, value in state.items()
        if not isinstance(value, Expr) and not (name in ("children", "args", "params") and value)
    }


@cache
def _slots(cls: Any) -> list[str]:
    return [name for base in cls.__mro__[:-1] for name in base.__slots__]


def _restore(cls: type[Expr], state: dict[str, Any]) -> Expr:
    node = object.__new__(cls)
    for name, value in state.items():
        object.__setattr__(node, name, value)
    return node


@pause_collector()
def _assemble(records: list[Any]) -> Expr:
    nodes: list[Expr] = []
    for record in records:
        if isinstance(record, Expr):
            nodes.append(record)
        else:
            cls, state, children = record
            nodes.append(_restore(cls, state).with_children([nodes[n] for n in children]).set_type(state["known_type"]))
    return nodes[-1]
