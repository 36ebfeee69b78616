"""What can be told of a program's functions without running them: which of them are loops."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import Op
from relay.ir.scopes import Scopes
from relay.ir.traversal import reachable


class Definition(NamedTuple):
    function: Function
    code: Scopes


class Cycle(NamedTuple):
    """How a function comes back to itself by tail calls."""

    members: set[Definition]
    """The functions on the way."""
    unchanged: list[bool]
    """For each parameter, whether every turn passes it on as it is."""


class Structure:
    def __init__(self, module: IRModule) -> None:
        self.module = module
        self._globals: dict[str, Definition] = {}
        self._jumps: dict[Definition, dict[Call, Definition]] = {}
        self._cycles: dict[Definition, Cycle | None] = {}
        self._list_users = cache(_list_users)
        self._ending: set[Definition] = set()
        """The functions whose tail calls lead to no cycle at all."""

    def global_function(self, name: str) -> Definition:
        if name not in self._globals:
            self._globals[name] = Definition(self.module[name], Scopes(self.module[name]))
        return self._globals[name]

    def cycle(self, start: Definition) -> Cycle | None:
        """None unless the function calls itself, and only by tail calls."""
        if start not in self._cycles:
            self._cycles[start] = self._find_cycle(start)
        return self._cycles[start]

    def _definition(self, callee: Expr, code: Scopes) -> Definition | None:
        if isinstance(callee, GlobalVar):
            return self.global_function(callee.name_hint)
        return Definition(callee, code) if isinstance(callee, Function) else None

    def _tail_callees(self, caller: Definition) -> list[Definition]:
        if caller not in self._jumps:
            code = caller.code
            callees = {call: self._definition(code.resolve(call.op), code) for call in _list_tail_calls(caller)}
            self._jumps[caller] = {call: callee for call, callee in callees.items() if callee}
        return [callee for callee in self._jumps[caller].values() if callee not in self._ending]

    def _find_cycle(self, start: Definition) -> Cycle | None:
        callers: dict[Definition, list[Definition]] = defaultdict(list)
        for caller in reachable([start], self._tail_callees):
            if not (callees := self._tail_callees(caller)):
                self._ending.add(caller)
            for callee in callees:
                callers[callee].append(caller)
        if not callers[start]:
            return None
        turns = [(call, by.code) for by in callers[start] for call, to in self._jumps[by].items() if to == start]
        if self._recursive_uses(start) - {call for call, _ in turns}:
            return None
        params = enumerate(start.function.params)
        unchanged = [all(code.resolve(call.args[n]) is param for call, code in turns) for n, param in params]
        return Cycle(set(reachable([start], callers.__getitem__)), unchanged)

    def _recursive_uses(self, definition: Definition) -> set[Expr]:
        function, code = definition
        [body], users = code.inner[function], self._list_users(code)
        names = [function] if function is not code.order[-1] else list(users)
        found = (user for name in names if self._definition(name, code) == definition for user in users[name])
        return {user for user in found if body.encloses(code.home[user])}


def _list_tail_calls(definition: Definition) -> list[Call]:
    function, code = definition

    def list_tails(owner: Expr) -> list[Expr]:
        found = map(code.find_tail, code.inner.get(owner, ()))
        return [node for node in found if node is not None and not isinstance(node, Function)]

    start: Expr = function
    return [node for node in reachable([start], list_tails) if isinstance(node, Call) and not isinstance(node.op, Op)]


def _list_users(code: Scopes) -> dict[Expr, set[Expr]]:
    """For each function, the nodes that call it or pass it on."""
    users: dict[Expr, set[Expr]] = defaultdict(set)
    for node in code.order:
        if not isinstance(node, Let | Function):
            for child in node.children:
                if isinstance(used := code.resolve(child), Function | GlobalVar):
                    users[used].add(node)
    return users
