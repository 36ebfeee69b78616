"""What can be told of a program's functions without running them: their blocks, and which of them are loops."""

from collections import defaultdict
from typing import NamedTuple

from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import Op
from relay.ir.scopes import Scope, Scopes, bodies
from relay.ir.traversal import reachable
from relay.ir.variables import let_values, resolve_aliases


class Blocks:
    """The blocks of a global function, or of a loop that a rule builds."""

    def __init__(self, root: Expr) -> None:
        self.scopes = Scopes(root)
        self.blocks = {
            scope: [node for node in nodes if node.children and not isinstance(node, Let)]
            for scope, nodes in self.scopes.schedule().items()
        }
        """The nodes of each block that compute something."""
        self._aliases = resolve_aliases(self.scopes.order, let_values(self.scopes.order))
        self.users: dict[Expr, set[Expr]] = defaultdict(set)
        """For each function, the nodes that call it or pass it on."""
        for node in self.scopes.order:
            if not isinstance(node, Let | Function):
                for child in node.children:
                    if isinstance(used := self.resolve(child), Function | GlobalVar):
                        self.users[used].add(node)

    def resolve(self, node: Expr) -> Expr:
        """The node whose value a `let`, or its variable, has."""
        return self._aliases.get(node, node)

    def tail(self, scope: Scope, result: Expr) -> Expr | None:
        """The node that gives a block its result, if nothing in the block comes after it."""
        nodes = self.blocks.get(scope)
        return nodes[-1] if nodes and nodes[-1] is self.resolve(result) else None

    def tail_calls(self, function: Function) -> list[Call]:
        def tails(owner: Expr) -> list[Expr]:
            found = map(self.tail, self.scopes.inner.get(owner, ()), bodies(owner))
            return [node for node in found if node is not None and not isinstance(node, Function)]

        start: Expr = function
        ends = reachable([start], tails)
        return [node for node in ends if isinstance(node, Call) and not isinstance(node.op, Op)]


class Definition(NamedTuple):
    function: Function
    code: Blocks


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
        self._ending: set[Definition] = set()
        """The functions whose tail calls lead to no cycle at all."""

    def global_function(self, name: str) -> Definition:
        if name not in self._globals:
            self._globals[name] = Definition(self.module[name], Blocks(self.module[name]))
        return self._globals[name]

    def cycle(self, start: Definition) -> Cycle | None:
        """None unless the function calls itself, and only by tail calls."""
        if start not in self._cycles:
            self._cycles[start] = self._find_cycle(start)
        return self._cycles[start]

    def _definition(self, callee: Expr, code: Blocks) -> Definition | None:
        if isinstance(callee, GlobalVar):
            return self.global_function(callee.name_hint)
        return Definition(callee, code) if isinstance(callee, Function) else None

    def _tail_callees(self, caller: Definition) -> list[Definition]:
        if caller not in self._jumps:
            function, code = caller
            callees = {call: self._definition(code.resolve(call.op), code) for call in code.tail_calls(function)}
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
        [body] = code.scopes.inner[function]
        names = [function] if function is not code.scopes.order[-1] else list(code.users)
        users = (user for name in names if self._definition(name, code) == definition for user in code.users[name])
        return {user for user in users if body.encloses(code.scopes.home[user])}
