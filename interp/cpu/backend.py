"""Finds the regions of a function, and keeps a plan of each for the shapes and the weights that it has lately met."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary, finalize

from relay.interp.appending import is_appending
from relay.interp.backend import Backend
from relay.interp.code import Draft
from relay.interp.cpu.chains import program_for
from relay.interp.cpu.planning import Planner, unknown_sources
from relay.interp.cpu.program import Program, Slot
from relay.interp.operation import OPAQUE
from relay.interp.recent import Recent
from relay.interp.regions import Parts, computes_tensors, merged
from relay.interp.values import Value, flatten, type_of, unchanging
from relay.ir.memory import collector_paused
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.types import Type, tensors_in

_PLANS = 32
_FIRST_RUN_KEEPS = 64 << 20
"""Bytes of values computed from weights. More are kept from the second run on, which a command never makes."""
_MOST_CUTS = 16
"""How often a region is planned anew past a result whose shape depends on values. Each time costs a pass over it."""


class CpuBackend(Backend):
    def __init__(self) -> None:
        self.weights: set[int] = set()
        """The ids of the arrays that a plan may take as fixed."""
        self.shared = WeakValueDictionary[Hashable, Slot]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts afresh, since the ids would not be those of its arrays."""
        return type(self), ()

    def revise(self, steps: list[Draft]) -> list[Draft]:
        return merged(steps, _parts(steps), self._merge)

    def _merge(self, steps: Sequence[Draft], outputs: Sequence[Expr]) -> tuple[Callable[..., Value], list[Expr]]:
        region = Region(self, steps, outputs, _MOST_CUTS)
        return region.run, region.inputs

    def constant(self, constant: Constant) -> Value:
        return self.adopt(constant.array)

    def weight(self, value: Value) -> Value:
        return self.adopt(unchanging(value))

    def kept(self, value: Value) -> Value:
        return unchanging(value)

    def adopt(self, value: Value) -> Value:
        for array in flatten(value):
            if id(array) not in self.weights:
                self.weights.add(id(array))
                finalize(array, self.weights.discard, id(array))
        return value

    def signature(self, value: Value) -> Hashable:
        """What a plan needs to know of an input. It holds the weights that it knows, so their ids stay theirs."""
        if isinstance(value, tuple):
            return tuple(map(self.signature, value))
        return id(value) if id(value) in self.weights else (value.shape, value.dtype)


def _parts(steps: list[Draft]) -> Parts:
    run: list[Draft] = []
    for position, step in enumerate(steps):
        if computes_tensors(step) and not is_appending(step.node):
            run.append(step)
            continue
        if _is_slight([each.node for each in run if isinstance(each.node, Call)]):
            yield from enumerate(run, position - len(run))
        else:
            yield position, run
        yield position, step
        run = []


def _is_slight(calls: list[Call]) -> bool:
    """Whether they are a loop's count and test, or little more. Finding a plan would take longer than they do."""
    if len(calls) > 3:
        return False
    sizes = [max(_size(node.checked_type) for node in (call, *call.args)) for call in calls]
    return sum(size > 8 for size in sizes) <= 1 and sum(sizes) <= 1024


def _size(ty: Type) -> float:
    return sum(tensor.nbytes if tensor.is_static else math.inf for tensor in tensors_in(ty))


class _Plan(NamedTuple):
    program: Program
    rest: Region | None
    """What takes the program's results, if one of their shapes depends on values."""
    held: list[Slot]
    """The weights that it was made for, and the values that later plans may share."""


class Region:
    """Operator calls, tuples and projections, as a function from the values of `inputs` to those of `outputs`."""

    def __init__(self, backend: CpuBackend, steps: Sequence[Draft], outputs: Sequence[Expr], cuts_left: int) -> None:
        self.backend, self.steps, self.outputs, self.cuts_left = backend, steps, outputs, cuts_left
        own = {step.node for step in steps}
        read = dict.fromkeys([*(operand for step in steps for operand in step.operands), *outputs])
        self.inputs = [node for node in read if node not in own and not isinstance(node, Constant)]
        self._constants = [node for node in read if isinstance(node, Constant)]
        self._plans = Recent[Hashable, _Plan](_PLANS)
        self._rests: dict[int, Region] = {}
        """What follows each number of steps at which a plan has stopped."""
        self._has_run = False

    def run(self, *inputs: Value) -> Sequence[Value]:
        region: Region | None = self
        values: Sequence[Value] = inputs
        while region:
            program, region, _ = region._plan_for(values)
            values = program.run(*values)
        return values

    def _plan_for(self, values: Sequence[Value]) -> _Plan:
        plan = self._plans.get(tuple(map(self.backend.signature, values)), lambda: self._plan(values))
        if not plan.held:
            self._plans.clear()  # It serves only the first run.
        self._has_run = True
        return plan

    @collector_paused()
    def _plan(self, values: Sequence[Value]) -> _Plan:
        planner = Planner(self.backend.shared)
        inputs = [self._input(planner, value) for value in values]
        slots = dict(zip(self.inputs, inputs)) | {node: planner.constant(node) for node in self._constants}
        rest = None
        for count, step in enumerate(self.steps, 1):
            slots[step.node] = slot = planner.node(step.node, [slots[operand] for operand in step.operands])
            if slot.type is None and self.cuts_left and count < len(self.steps):
                if count not in self._rests:
                    self._rests[count] = Region(self.backend, self.steps[count:], self.outputs, self.cuts_left - 1)
                rest = self._rests[count]
                break
        outputs = [slots[node] for node in (rest.inputs if rest else self.outputs)]

        varying = planner.varying(outputs)
        read = dict.fromkeys([*(operand for slot in varying for operand in slot.operands), *outputs])
        fixed = [slot for slot in read if slot.is_fixed]
        size = sum(_size(slot.type) for slot in fixed if slot.value is None and slot.type)
        # The program reads weights from their slots, and ignores the inputs that they come as.
        params = [Slot(None) if slot.is_fixed else slot for slot in inputs]
        if size > _FIRST_RUN_KEEPS and not self._has_run:
            return _Plan(program_for(params, unknown_sources([*varying, *outputs]), outputs), rest, [])
        planner.compute(fixed)
        for slot in outputs if rest else ():
            if slot.is_fixed:
                self.backend.adopt(slot.value)
        return _Plan(program_for(params, varying, outputs), rest, [*inputs, *fixed, *outputs])

    def _input(self, planner: Planner, value: Value) -> Slot:
        if all(id(tensor) in self.backend.weights for tensor in flatten(value)):
            return planner.fixed(value, self.backend.signature(value))
        return Slot(type_of(value, OPAQUE))
