"""Runs entries, while values outlive the definitions and the target that they were made with."""

from collections.abc import Callable, Mapping

from relay.interp.backend import Backend
from relay.interp.code import Code
from relay.interp.machine import Machine
from relay.interp.values import Closure, Value, map_nest, to_host
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function
from relay.runtime.targets import create_backend, resolve_target


class _HostBackend(Backend):
    """The CPU, for values that an earlier target may have left on its device."""

    def operation(self, call: Call) -> Callable[..., Value]:
        run = super().operation(call)
        return lambda *args: run(*map_nest(to_host, args))

    def is_true(self, condition: Value) -> bool:
        return bool(to_host(condition))


class _RetiringMachine(Machine):
    def retire(self) -> None:
        """Compiles what this machine's closures may yet call, which another would bind to its own definitions."""
        while waiting := [closure.code for closure in self._globals.values() if not closure.code.steps]:
            for code in waiting:
                self._compile(code)


class Machines:
    """Keeps one machine, with all that it has compiled, until the definitions or the target change."""

    def __init__(self) -> None:
        self.target = "cpu"
        self._backends: dict[str, Backend] = {"cpu": _HostBackend()}
        self._machine: _RetiringMachine | None = None
        self._module: IRModule | None = None

    def choose(self, target: str) -> None:
        target = resolve_target(target)
        if target not in self._backends:
            backend = create_backend(target)
            # Of the other targets, only the CPU reads the values that a device holds.
            for other in self._backends.keys() - {"cpu"}:
                problem = f"{other} and {target} cannot share values, so a session can use only one of them"
                require(not any(name.startswith("cuda") for name in (other, target)), problem)
            self._backends[target] = backend
        self.target = target

    def call(self, function: Expr, args: list[Value], module: IRModule, omitted: Mapping[str, Value]) -> Value:
        """Applies a checked function that may use the globals of `module`."""
        assert isinstance(function, Function)
        backend = self._backends[self.target]
        if self._machine is None or self._module is not module or self._machine.backend is not backend:
            if self._machine:
                self._machine.retire()
            self._machine, self._module = _RetiringMachine(module, backend), module
        return self._machine.call(Closure(Code(function)), args, omitted)
