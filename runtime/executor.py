"""Running modules from Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, overload

from relay.interp.backend import Backend
from relay.interp.draws import Draws
from relay.interp.machine import Machine
from relay.interp.owned_machine import OwnedMachine
from relay.interp.pickling import dump_closure, load_closure
from relay.interp.values import Closure, Value, is_tensor, map_tensors
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, Function, GlobalVar, Let, Var
from relay.ir.state import find_state
from relay.ir.traversal import post_order
from relay.ir.types import FuncType
from relay.ir.variables import free_vars
from relay.runtime.inputs import (
    as_input,
    bind_arguments,
    copy_params,
    find_omitted_constants,
    require_distinct,
    walk_types,
)
from relay.runtime.targets import TARGETS, Device, create_backend, resolve_target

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
    seed: int | None = None,
) -> Executor:
    """An executor for `mod` on `target`, which is by default that of `device`, or the CPU.

    The kinds mean the same. `params` gives parameters their values once, by name, for all calls. They are copied,
    and what depends on them alone is computed once. `tf32` lets it round the operands of float32 products.
    Random operators draw fresh numbers in each run. With a `seed`, every executor draws the same sequence of them.
    """
    require(kind in KINDS, f"unknown kind of executor {kind}; the kinds are {', '.join(KINDS)}")
    place = device or ctx
    name = resolve_target(target or (place.kind if place else "cpu"))
    if place and place.kind not in TARGETS[name].devices:
        raise RelayError(f"the target {name} cannot run on the device {place.kind}")
    backend = create_backend(name, place.device_id if place else 0, tf32=tf32)
    return Executor(IRModule() if mod is None else mod, backend, params, seed=seed)


class Executor:
    def __init__(
        self, mod: IRModule, backend: Backend, params: Mapping[str, Any] | None = None, *, seed: int | None = None
    ) -> None:
        require(isinstance(seed, Integral | None), f"a seed is an integer, not {seed!r}")
        self.mod = IRModule.from_expr(mod) if isinstance(mod, Expr) else mod
        self.backend, self.draws = backend, Draws(None if seed is None else int(seed))
        self.params = copy_params(params or {}, backend)

    @overload
    def evaluate(self, expr: GlobalVar | Function | None = None, binds: None = None) -> CompiledFunction: ...
    @overload
    def evaluate(self, expr: Expr | None = None, binds: Mapping[Var, Any] | None = None) -> Any: ...
    def evaluate(self, expr: Expr | None = None, binds: Mapping[Var, Any] | None = None) -> Any:
        """Checks types, and gives `@main` as a Python function. Given `expr`, gives its value in the module instead."""
        if expr is None or isinstance(expr, GlobalVar):
            name = "main" if expr is None else expr.name_hint
            self.mod.get_global_var(name)
            return self._compile_global(self.mod, name)
        for var, value in (binds or {}).items():
            expr = Let(var, value if isinstance(value, Expr) else Constant(value), expr)
        # The module's own @main takes no part unless the expression calls it.
        called = {node.name_hint for node in post_order(expr) if isinstance(node, GlobalVar)}
        module = self.mod.copy() if called else IRModule(type_definitions=self.mod.type_definitions)
        name = "main"
        while name in module or name in called:
            name += "_"
        module[name] = expr
        function = self._compile_global(module, name)
        return function if isinstance(expr, Function) or free_vars(expr) else function()

    def _compile_global(self, module: IRModule, name: str) -> CompiledFunction:
        typed = infer_module(module)
        machine = OwnedMachine(typed, self.backend, self.draws)
        printed = recover_unprinted_names(typed[name], typed.functions.values())
        return CompiledFunction(
            machine, machine.global_function(name), self.params, find_omitted_constants(typed), printed
        )


class CompiledFunction:
    """A Relay function that Python can call, with arguments by position or by name."""

    def __init__(
        self,
        machine: OwnedMachine,
        closure: Closure,
        params: Mapping[str, Any] | None = None,
        omitted: Mapping[str, Any] | None = None,
        printed: Mapping[str, str] | None = None,
    ) -> None:
        self.machine, self.closure = machine, closure
        self.params = closure.code.function.params
        self.state = find_state(closure.code.function)
        self._omitted, self._printed = omitted or {}, printed or {}
        inputs = {param.name_hint: param for param in self.params} | dict(self._omitted)
        params = as_printed(params or {}, self._printed)
        if params and self.params and not params.keys() & inputs.keys():
            logging.getLogger("relay").warning("relay: no entry of params, such as %r, names a parameter", min(params))
        require_distinct(self.params, params)
        self._bound = {
            name: change_tensors(machine.backend.weight, as_input(value, inputs[name], machine))
            for name, value in params.items()
            if name in inputs
        }
        self._constants = {name: self._bound[name] for name in self._omitted if name in self._bound}
        self._keeps_inputs = bool(closure.captured) or _deals_in_functions(closure.code.function, machine.module)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        machine, named = self.machine, as_printed(named, self._printed) if self._printed else named
        given = {
            name: as_input(named.pop(name), node, machine) for name, node in self._omitted.items() if name in named
        }
        # All the parameters may still be given by position, as in TVM.
        bound = {} if len(args) == len(self.params) else self._bound
        values = bind_arguments(self.params, args, named, machine, bound, self.state)
        export_tensor = machine.backend.exporter(values)
        if self._keeps_inputs:
            kept = partial(change_tensors, machine.backend.keep_input)
            values, given = list(map(kept, values)), {name: kept(each) for name, each in given.items()}
        constants = self._constants | given

        def export(part: Value) -> Any:
            """For the caller to keep: a tensor shares memory with nothing."""
            if not isinstance(part, Closure):
                return export_tensor(part) if is_tensor(part) else part
            function = CompiledFunction(machine, part)
            function._constants = constants
            return function

        return map_tensors(machine.call(self.closure, values, constants), export)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"closure": dump_closure(self.closure, self.machine)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, closure=load_closure(state["closure"], state["machine"]))
        self._bound = {name: change_tensors(self.machine.backend.weight, each) for name, each in self._bound.items()}
        self._constants |= {name: self._bound[name] for name in self._omitted if name in self._bound}

    def as_value(self, machine: Machine) -> Value:
        """The function as an input of one that `machine` runs, which may belong to another module."""
        if machine is not self.machine:
            self.machine.lend()
        constants = self._constants
        return (lambda *args: self.machine.call(self.closure, args, constants)) if constants else self.closure


def change_tensors(change: Callable[[Value], Value], value: Value) -> Value:
    """As `map_tensors`, but functions stay as they are."""
    return map_tensors(value, lambda part: change(part) if is_tensor(part) else part)


def _deals_in_functions(function: Function, module: IRModule) -> bool:
    """Whether a function may go in or come out, for only a closure can hold on to an input after the call."""
    signature = function.checked_type
    types = walk_types([*signature.arg_types, signature.ret_type], module)
    return bool(signature.type_params) or any(isinstance(ty, FuncType) for ty in types)
