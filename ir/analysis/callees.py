"""Which globals a function refers to. Passing one as a value counts as a call."""

from collections.abc import Iterable

from relay.ir.module import IRModule
from relay.ir.nodes import Function, GlobalVar
from relay.ir.traversal import post_order, reachable


def list_callees(function: Function) -> list[str]:
    return [node.name_hint for node in post_order(function) if isinstance(node, GlobalVar)]


def list_known_callees(module: IRModule, name: str) -> list[str]:
    """The globals that one refers to, but for those that the module lacks."""
    return [callee for callee in list_callees(module[name]) if callee in module]


def sort_callees_first(module: IRModule, entries: Iterable[str] | None = None) -> list[str]:
    """The globals that `entries` lead to, by default all, each after those that it refers to."""
    roots = [var.name_hint for var in module] if entries is None else entries
    return reachable(roots, lambda name: list_known_callees(module, name))
