"""Which global functions refer to which."""

from collections import Counter

from relay.ir.module import IRModule
from relay.ir.nodes import GlobalVar
from relay.ir.traversal import post_order, reachable


class CallGraph:
    """The references among the functions that `module` has now. Passing a function as a value counts as a call."""

    def __init__(self, module: IRModule) -> None:
        self.module = module
        self._callees = {
            var.name_hint: Counter(
                child.name_hint
                for node in post_order(function)
                for child in node.children
                if isinstance(child, GlobalVar)
            )
            for var, function in module.functions.items()
        }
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
