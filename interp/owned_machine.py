"""The machine of an executor, which leaves no cycle behind to hold a device's memory until it is collected."""

from dataclasses import replace
from functools import partial
from weakref import WeakSet, finalize

from relay.interp.backend import Backend
from relay.interp.code import PendingStep
from relay.interp.draws import Draws
from relay.interp.machine import Machine
from relay.interp.values import Closure, Reference, Value
from relay.ir.module import IRModule
from relay.ir.nodes import RefCreate
from relay.ir.types import holds_tensors


class OwnedMachine(Machine):
    """Whoever holds one of its closures must hold the machine too, unless it has been lent."""

    def __init__(self, module: IRModule, backend: Backend, draws: Draws) -> None:
        super().__init__(module, backend, draws)
        self._references = WeakSet[Reference]()
        """Those that can hold a closure, which may in turn hold them."""
        self._cleanup = finalize(self, _break_cycles, self._globals, self._references)
        self._cleanup.atexit = False

    def lend(self) -> None:
        """Readies its closures for another machine, which may keep them and would look globals up in its own module."""
        self._cleanup.detach()
        for var in self.module:
            self.compile(self.global_function(var.name_hint).code)

    def _revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        create = partial(_create_reference, self._references)
        return super()._revise([replace(step, action=create) if _may_tie_a_knot(step) else step for step in steps])


def _may_tie_a_knot(step: PendingStep) -> bool:
    node = step.node
    return isinstance(node, RefCreate) and step.target is node and not holds_tensors(node.value.known_type)


def _create_reference(references: WeakSet[Reference], value: Value) -> Reference:
    references.add(reference := Reference(value))
    return reference


def _break_cycles(global_functions: dict[str, Closure], references: WeakSet[Reference]) -> None:
    for closure in global_functions.values():
        closure.code.steps, closure.code.rest = [], []
    for reference in list(references):
        reference.value = None
