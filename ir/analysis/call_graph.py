"""Which global functions refer to which. Passing one as a value counts as a call."""

from collections import Counter
from collections.abc import Iterable

from relay.ir.module import IRModule
from relay.ir.nodes import Function, GlobalVar
from relay.ir.traversal import post_order, reachable


class CallGraph:
    """The references among the functions that `module` has now."""

    def __init__(self, module: IRModule) -> None:
        self.module = module
        self._callees: dict[str, Counter[str]] = {}
        for var, function in module.functions.items():
            uses = (child for node in post_order(function) for child in node.children)
            self._callees[var.name_hint] = Counter(use.name_hint for use in uses if isinstance(use, GlobalVar))
        self._references = Counter(name for callees in self._callees.values() for name in callees.elements())

    def ref_count(self, var: GlobalVar | str) -> int:
        """How often the module's functions refer to `var`."""
        return self._references[self._name(var)]

    def global_call_count(self, var: GlobalVar | str) -> int:
        """How often `var` refers to a global function."""
        return self._callees[self._name(var)].total()

    def is_recursive(self, var: GlobalVar | str) -> bool:
        """Whether `var` can reach itself, directly or through others."""
        name = self._name(var)
        return name in reachable(self._callees[name], lambda caller: self._callees.get(caller, ()))

    def print_var(self, var: GlobalVar | str) -> str:
        name = self._name(var)
        calls = "".join(f"  calls @{callee}\n" for callee in self._callees[name])
        return f"@{name}, #refs = {self._references[name]}\n{calls}"

    def __str__(self) -> str:
        return "".join(map(self.print_var, self._callees))

    def _name(self, var: GlobalVar | str) -> str:
        return self.module.get_global_var(var if isinstance(var, str) else var.name_hint).name_hint


def list_callees(function: Function) -> list[str]:
    return [node.name_hint for node in post_order(function) if isinstance(node, GlobalVar)]


def list_known_callees(module: IRModule, name: str) -> list[str]:
    """The globals that one refers to, but for those that the module lacks."""
    return [callee for callee in list_callees(module[name]) if callee in module]


def sort_callees_first(module: IRModule, entries: Iterable[str] | None = None) -> list[str]:
    """The globals that `entries` lead to, by default all, each after those that it refers to."""
    roots = [var.name_hint for var in module] if entries is None else entries
    return reachable(roots, lambda name: list_known_callees(module, name))
