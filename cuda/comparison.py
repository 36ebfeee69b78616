"""Runs each region on the device and on the CPU, from the same inputs, to find the first result that differs."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from relay.cuda.backend import CudaBackend
from relay.cuda.regions import Region
from relay.cuda.runner import interpret
from relay.cuda.tensors import on_host
from relay.interp.tolerance import Tolerance
from relay.interp.values import DataValue, Reference, Value, is_tensor, type_of
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.types import UNIT


class Difference(Exception):
    """It holds a located message. It is no RelayError, since the program is not at fault."""


class ComparingBackend(CudaBackend):
    tolerance = Tolerance(is_scaled=True)
    operations = 0
    """How many operator calls have been compared."""

    def action(self, region: Region) -> Callable[..., tuple[Value, ...]]:
        on_device = super().action(region)
        calls = [step.node for step in region.steps if isinstance(step.node, Call)]
        exposing_every_call = super().action(Region(region.steps, calls))

        def run(*args: Value) -> tuple[Value, ...]:
            results, expected = on_device(*args), interpret(region, args)
            self.operations += len(calls)
            if fused := self._first_difference(dict(zip(region.outputs, results)), expected):
                # Keeping every result undoes the fusion, and may take the difference away with it.
                raise self._first_difference(dict(zip(calls, exposing_every_call(*args))), expected) or fused
            return results

        return run

    def _first_difference(self, results: dict[Expr, Value], expected: dict[Expr, Value]) -> Difference | None:
        for node, result in results.items():
            if problem := self.difference(on_host(result), expected[node]):
                return Difference(RelayError(f"{op_name(node) or 'this tuple'} differs: {problem}", node.span))
        return None

    def difference(self, result: Value, expected: Value) -> str | None:
        """How the device's value differs from the CPU's, if it does."""
        for ours, theirs in _pairs(result, expected):
            if not is_tensor(ours):
                return f"it is {ours} on {self.device}, but {theirs} on the CPU"
            if ours.shape != theirs.shape:
                return f"it is {type_of(ours, UNIT)} on {self.device}, but {type_of(theirs, UNIT)} on the CPU"
            if (wrong := ~self.tolerance.allows(ours, theirs)).any():
                at = np.unravel_index(wrong.argmax(), wrong.shape)
                first = f"{list(map(int, at))} is {ours[at]!s} on {self.device}, but {theirs[at]!s} on the CPU"
                return f"{wrong.sum()} of {wrong.size} elements are out of tolerance; element {first}"
        return None


def _pairs(result: Value, expected: Value) -> Iterator[tuple[Value, Value]]:
    """The tensors of two values of one type, side by side, and the names of constructors that are not the same."""
    pending, seen = [(result, expected)], set()
    while pending:
        ours, theirs = pending.pop()
        if (id(ours), id(theirs)) in seen:
            continue
        seen.add((id(ours), id(theirs)))
        if isinstance(ours, DataValue) and ours.constructor.name_hint != theirs.constructor.name_hint:
            yield ours.constructor.name_hint, theirs.constructor.name_hint
        elif isinstance(ours, DataValue):
            pending.append((ours.fields, theirs.fields))
        elif isinstance(ours, Reference):
            pending.append((ours.value, theirs.value))
        elif isinstance(ours, tuple):
            pending += reversed(list(zip(ours, theirs)))
        elif is_tensor(ours):
            yield ours, theirs
