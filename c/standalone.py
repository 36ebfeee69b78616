"""The targets that run a whole program as the stand-alone C that would be flashed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any

from cachetools import LRUCache

from relay.c.boards import BOARDS, Firmware
from relay.c.printer import FAULTS
from relay.c.processors import CORES
from relay.c.program import EXTERNAL_FAULT
from relay.c.source import name_functions
from relay.c.tracing import lower_program
from relay.codegen.plan import unflatten
from relay.interp.backend import Backend, HostBackend
from relay.interp.code import APPLY, Code, PendingStep
from relay.interp.machine import Machine
from relay.interp.regions import Region, computes_tensors, merge_regions
from relay.interp.values import Closure, Value, flatten, map_nest, type_of
from relay.ir.errors import RelayRuntimeError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, Var
from relay.ir.state import find_state
from relay.ir.types import UNIT, Type

_PROGRAMS = 16


class StandaloneBackend(HostBackend):
    """It compiles for the shapes of a call. What is in the executor's `params` is a constant of the program."""

    compiles = generates_c = True

    def __init__(self, target: str) -> None:
        super().__init__()
        self.target, self._lock, self._built = target, threading.Lock(), LRUCache[Hashable, Any](_PROGRAMS)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.target,)

    def revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        """The machine runs only a program that is watched. Each region is then a stand-alone program."""
        return merge_regions(steps, computes_tensors, lambda node: isinstance(node, Constant), self._make_action)

    def external_action(self, function: Function) -> Callable[..., Value] | None:
        if not function.attrs.get("Compiler"):
            return None
        return lambda *args: self.call_whole(IRModule(), function, args, {})

    def operation(self, call: Call) -> Callable[..., Value]:
        """A call that is in no region is a program of its own, so that NumPy never stands in for C."""

        def run(*args: Value) -> Value:
            step = PendingStep(APPLY, call, None, [Var("operand") for _ in args], call)
            return self._make_action(Region([step], [call], lambda node: False))(*args)[0]

        return run

    def _make_action(self, region: Region) -> Callable[..., Value]:
        @cache
        def extract_module(*types: Type) -> IRModule:
            params = [Var("operand", ty) for ty in types]
            new: dict[Expr, Expr] = dict(zip(region.inputs, params))
            for step in region.steps:
                operands = [new.get(each, each) for each in step.operands]
                new[step.node] = step.node.with_children([*operands, *step.node.children[len(operands) :]])
            return infer_module(IRModule.from_expr(Function(params, Tuple([new[node] for node in region.outputs]))))

        def run(*args: Value) -> Value:
            module = extract_module(*(type_of(arg, UNIT) for arg in args))
            given = [self.weight(arg) if node in region.by_value else arg for node, arg in zip(region.inputs, args)]
            return self.call_whole(module, module["main"], given, {})

        return run

    def call_whole(
        self, module: IRModule, function: Function, args: Sequence[Value], omitted: Mapping[str, Value]
    ) -> Value:
        state = find_state(function)
        weights = [
            param not in state and all(map(self.is_weight, flatten(arg))) for param, arg in zip(function.params, args)
        ]
        inputs = [
            arg if is_weight else type_of(arg, param.checked_type)
            for param, arg, is_weight in zip(function.params, args, weights)
        ]
        constants = tuple(id(array) if self.is_weight(array) else array.tobytes() for array in omitted.values())
        key = (
            function,
            tuple(map_nest(id, each) if is_weight else each for each, is_weight in zip(inputs, weights)),
            constants,
        )
        with self._lock:
            if key not in self._built:
                # The weights are held, so that their ids stay theirs.
                self._built[key] = (
                    Firmware(lower_program(module, function, inputs, CORES[self.target], omitted), self.target),
                    inputs,
                    omitted,
                )
            firmware = self._built[key][0]
        given = dict(zip(function.params, args))
        data = [arg for (param, arg), is_weight in zip(given.items(), weights) if not is_weight and param not in state]
        outcome = firmware.run([*flatten((*data, *map(given.get, state)))])
        if outcome.status == EXTERNAL_FAULT:
            symbols = dict.fromkeys(each.function.symbol for each in firmware.program.external_kernels)
            raise RelayRuntimeError(f"an external C function failed: {' or '.join(symbols)}", function.span)
        if outcome.status:
            Machine(module, Backend()).call(Closure(Code(function)), args, omitted)  # It says where.
            what = next((what for what, code in FAULTS.items() if code == outcome.status), "result")
            raise RelayRuntimeError(f"the program gave the status {outcome.status}, for a bad {what}", function.span)
        if self.costs and self.target in BOARDS:
            self.costs.unit, self.costs.memory = "instructions", {"flash": outcome.flash, "RAM": outcome.ram}
        if self.costs:
            scale = 1 if self.target in BOARDS else 1e-9
            for (launch, name), cost in zip(name_functions(firmware.program.launches).items(), outcome.costs):
                self.costs.add(launch, cost * scale, launch.calls, launch.writes[0].type, name)
        return unflatten(firmware.program.result_type, iter(outcome.results))
