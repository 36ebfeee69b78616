"""`If` and `Loop` nodes, from the graphs of their blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from relay.frontend.onnx_export.graph import OnnxGraph, OnnxTensor, Wire
from relay.frontend.onnx_export.values import TracedValue, holds_only_tensors, join_types, list_leaves, unflatten_like
from relay.interp.structure import Cycle
from relay.interp.tracing import TracedFunction
from relay.ir.build import const
from relay.ir.dims import ANY
from relay.ir.errors import require
from relay.ir.types import BOOL, TensorType, TupleType, Type, scalar_type


def merge_branches(
    outer: OnnxGraph,
    condition: OnnxTensor,
    branches: list[tuple[OnnxGraph, TracedValue]],
    loop: LoopBuilder | None,
    layer: str | None,
) -> TracedValue:
    """The value of an `if` whose two blocks left these graphs and values."""
    (then_graph, first), (else_graph, second) = branches
    is_turn = isinstance(first, Turn) or isinstance(second, Turn)
    if is_turn:
        assert loop
        turns = loop.turn(first), loop.turn(second)
        ends = any(turn.result is not None for turn in turns)
        first, second = ((turn.goes_on, turn.state, loop.result_of(turn) if ends else None) for turn in turns)
    pairs = list(zip(list_leaves(first), list_leaves(second), strict=True))
    differing = tuple((left, right) for left, right in pairs if left is not right)
    require(holds_only_tensors(differing), "the inputs decide its branch, so it can give only tensors and tuples")
    then_graph.close([left for left, _ in differing])
    else_graph.close([right for _, right in differing])
    types = [join_types(left.known_type, right.known_type) for left, right in differing]
    wires = iter(outer.add("If", [condition], types, {"then_branch": then_graph, "else_branch": else_graph}, layer))
    merged = unflatten_like(first, (left if left is right else next(wires) for left, right in pairs))
    return Turn(*merged) if is_turn else merged


@dataclass(slots=True)
class Turn:
    """How one turn of a loop ends."""

    goes_on: OnnxTensor
    state: tuple[TracedValue, ...]
    result: TracedValue | None
    """None where the loop is sure to go on."""


class LoopBuilder:
    """A tail-recursive function. The loop carries the arguments that change, and the result once there is one."""

    def __init__(self, closure: TracedFunction, cycle: Cycle, outer: OnnxGraph, args: Sequence[TracedValue]) -> None:
        self.closure, self.cycle, self.outer, self.body = closure, cycle, outer, outer.inner("body")
        self.body.add_input(scalar_type("int64"))
        self.body.add_input(BOOL)
        self.args = [
            arg if unchanged else self._carried(arg, param.known_type)
            for arg, param, unchanged in zip(args, closure.definition.function.params, cycle.unchanged)
        ]
        """What the function gets in each turn."""
        self._first = self._state(args)
        self._results: list[TracedValue] = []
        self._no_result: TracedValue = None
        """What stands for the result until the last turn."""

    def _carried(self, value: TracedValue, ty: Type | None) -> TracedValue:
        """New inputs of the body. Only the sizes that `ty` states are sure to hold in every turn."""
        if isinstance(value, tuple):
            return tuple(map(self._carried, value, ty.fields if isinstance(ty, TupleType) else [None] * len(value)))
        shape = ty.shape if isinstance(ty, TensorType) else [ANY] * value.known_type.rank
        return self.body.add_input(value.known_type.with_shape(n if isinstance(n, int) else ANY for n in shape))

    def _state(self, args: Sequence[TracedValue]) -> tuple[TracedValue, ...]:
        return tuple(arg for arg, unchanged in zip(args, self.cycle.unchanged) if not unchanged)

    def again(self, args: Sequence[TracedValue]) -> Turn:
        return Turn(const(True, "bool"), self._state(args), None)

    def turn(self, outcome: TracedValue) -> Turn:
        """`outcome` as a turn. If it is none yet, it is the function's result."""
        if isinstance(outcome, Turn):
            return outcome
        require(holds_only_tensors(outcome), "a Loop can give only tensors and tuples")
        if not self._results:
            self._no_result = self._carried(outcome, None)
        self._results.append(outcome)
        return Turn(const(False, "bool"), self._state(self.args), outcome)

    def result_of(self, turn: Turn) -> TracedValue:
        return self._no_result if turn.result is None else turn.result

    def close(self, outcome: TracedValue, layer: str | None) -> TracedValue:
        turn = self.turn(outcome)
        require(turn.result is not None, "it never ends")
        self.body.close(list_leaves((turn.goes_on, turn.state, turn.result)))
        blanks = [
            const(np.zeros([0] * wire.known_type.rank), wire.known_type.dtype) for wire in list_leaves(turn.result)
        ]
        inputs = [const(2**63 - 1, "int64"), const(True, "bool"), *list_leaves(self._first), *blanks]
        wires = self.outer.add("Loop", inputs, [w.known_type for w in self.body.inputs[2:]], {"body": self.body}, layer)
        types = [
            reduce(join_types, (each.known_type for each in exits)) for exits in zip(*map(list_leaves, self._results))
        ]
        return unflatten_like(turn.result, map(Wire, types, wires[len(wires) - len(types) :]))
