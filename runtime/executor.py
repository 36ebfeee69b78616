"""Running modules from Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from relay.interp.backend import Backend
from relay.interp.machine import Machine
from relay.interp.values import Closure, DataValue, Reference, Value, is_tensor
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, Function, GlobalVar, Let, Var
from relay.ir.traversal import Task, post_order, trampoline
from relay.ir.variables import free_vars
from relay.runtime.inputs import arguments, as_input, omitted_constants
from relay.runtime.targets import TARGETS, Device, create_backend, target_name

KINDS = ("debug", "graph", "vm")


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: Device | None = None,
    target: str | None = None,
    params: Mapping[str, Any] | None = None,
    *,
    ctx: Device | None = None,
    tf32: bool = False,
) -> Executor:
    """An executor for `mod` on `target`, which is by default that of `device`, or the CPU.

    The kinds mean the same. `params` gives parameters their values once, by name, for all calls; a CUDA target copies
    them to the device and folds what depends on them alone. `tf32` lets it round the operands of float32 products.
    """
    if kind not in KINDS:
        raise RelayError(f"unknown kind of executor {kind}; the kinds are {', '.join(KINDS)}")
    place = device or ctx
    name = target_name(target or (place.kind if place else "cpu"))
    if place and place.kind not in TARGETS[name].devices:
        raise RelayError(f"the target {name} cannot run on the device {place.kind}")
    backend = create_backend(name, place.device_id if place else 0, tf32=tf32)
    return Executor(IRModule() if mod is None else mod, backend, params)


class Executor:
    def __init__(self, mod: IRModule, backend: Backend, params: Mapping[str, Any] | None = None) -> None:
        self.mod = IRModule.from_expr(mod) if isinstance(mod, Expr) else mod
        self.backend = backend
        self.params = dict(params or {})

    def evaluate(self, expr: Expr | None = None, binds: Mapping[Var, Any] | None = None) -> Any:
        """Checks types, and gives `@main` as a Python function. Given `expr`, gives its value in the module instead."""
        if expr is None or isinstance(expr, GlobalVar):
            name = "main" if expr is None else expr.name_hint
            self.mod.get_global_var(name)
            return self._function(self.mod, name)
        for var, value in (binds or {}).items():
            expr = Let(var, value if isinstance(value, Expr) else Constant(value), expr)
        # The module's own @main takes no part unless the expression calls it.
        called = {node.name_hint for node in post_order(expr) if isinstance(node, GlobalVar)}
        module = self.mod.copy() if called else IRModule(type_definitions=self.mod.type_definitions)
        name = "main"
        while name in module or name in called:
            name += "_"
        module[name] = expr
        function = self._function(module, name)
        return function if isinstance(expr, Function) or free_vars(expr) else function()

    def _function(self, module: IRModule, name: str) -> CompiledFunction:
        typed = infer_module(module)
        machine = Machine(typed, self.backend)
        return CompiledFunction(machine, machine.global_function(name), self.params, omitted_constants(typed))


class CompiledFunction:
    """A Relay function that Python can call, with arguments by position or by name."""

    def __init__(
        self,
        machine: Machine,
        closure: Closure,
        params: Mapping[str, Any] | None = None,
        omitted: Mapping[str, Any] | None = None,
    ) -> None:
        self.machine, self.closure = machine, closure
        self.params = closure.code.function.params
        self._omitted = omitted or {}
        inputs = {param.name_hint: param for param in self.params} | dict(self._omitted)
        self._bound = {
            name: machine.backend.weight(as_input(value, inputs[name], machine))
            for name, value in (params or {}).items()
            if name in inputs
        }

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        machine = self.machine
        if self._omitted:
            given = self._omitted.keys() & named.keys()
            machine.omitted = self._bound | {
                name: as_input(named.pop(name), self._omitted[name], machine) for name in given
            }
        # All the parameters may still be given by position, as in TVM.
        values = arguments(self.params, args, named, machine, {} if len(args) == len(self.params) else self._bound)
        result = machine.call(self.closure, values)
        return trampoline(self._export(result, machine.backend.exporter(values), {}))

    def _export(self, value: Value, export_tensor: Callable[[Value], Value], exported: dict[int, Any]) -> Task[Any]:
        """`value` for the caller to keep: its tensors share memory with nothing."""
        if is_tensor(value):
            return export_tensor(value)
        if isinstance(value, Closure):
            return CompiledFunction(self.machine, value)
        if not isinstance(value, tuple | DataValue | Reference):
            return value
        if id(value) not in exported:
            if isinstance(value, Reference):
                exported[id(value)] = Reference(None)  # It may be reached again from its own content.
                exported[id(value)].value = yield self._export(value.value, export_tensor, exported)
            else:
                fields = []
                for field in value if isinstance(value, tuple) else value.fields:
                    fields.append((yield self._export(field, export_tensor, exported)))
                exported[id(value)] = (
                    tuple(fields) if isinstance(value, tuple) else DataValue(value.constructor, *fields)
                )
        return exported[id(value)]
