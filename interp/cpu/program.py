"""The values of a planned region, and the flat list of kernels that computes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from relay.interp.operation import FAULTS
from relay.interp.values import Value
from relay.ir.errors import RelayError
from relay.ir.types import Type


@dataclass(eq=False, slots=True, weakref_slot=True)
class Slot:
    type: Type | None
    compute: Callable[..., Value] | None = None
    operands: Sequence[Slot] = ()
    operator: str = ""
    is_pointwise: bool = False
    is_fresh: bool = False
    """Whether its value shares memory with no operand."""
    into: Callable[..., Value] | None = None
    """Like `compute`, but takes `out`, a row-major array for the result."""
    is_fixed: bool = False
    """Whether it follows from weights, constants and shapes alone."""
    value: Value = None
    """That of a fixed slot, once it is computed and worth keeping."""


class KernelSequence:
    """Computes `steps` in order, and frees each value after its last use. Any other slot is an input or has a value."""

    def __init__(
        self,
        inputs: Sequence[Slot],
        steps: Sequence[Slot],
        outputs: Sequence[Slot],
        stand_ins: Mapping[Slot, Slot] | None = None,
    ) -> None:
        """`stand_ins` has the steps that compute other slots in their place."""
        registers = {slot: number for number, slot in enumerate([*inputs, *steps])}
        registers |= {slot: registers[step] for slot, step in (stand_ins or {}).items() if step in registers}
        self._rest: list[Value] = [None] * len(steps)
        for slot in [*outputs, *(operand for step in steps for operand in step.operands)]:
            if slot not in registers:
                registers[slot] = len(inputs) + len(self._rest)
                self._rest.append(slot.value)
        self._outputs = [registers[slot] for slot in outputs]
        self._steps = []
        read_later, private = set(self._outputs), _private(steps, registers, outputs)
        for step in reversed(steps):
            operands, compute = [registers[operand] for operand in step.operands], step.compute
            assert compute
            dead = tuple({registers[step], *operands} - read_later)
            for position, (operand, register) in enumerate(zip(step.operands, operands)):
                if step.into and register in private and register in dead and operand.type is step.type:
                    compute = partial(_overwriting, step.into, position)
            self._steps.append((compute, operands, registers[step], dead))
            read_later.update(operands)
        self._steps.reverse()

    def run(self, *inputs: Value) -> list[Value]:
        frame = [*inputs, *self._rest]
        try:
            for compute, operands, target, dead in self._steps:
                frame[target] = compute(*[frame[register] for register in operands])
                for register in dead:
                    frame[register] = None
        except (*FAULTS, MemoryError) as error:
            raise RelayError(str(error)) from error  # The runner finds its place.
        return [frame[register] for register in self._outputs]


def _private(steps: Sequence[Slot], registers: Mapping[Slot, int], outputs: Sequence[Slot]) -> set[int]:
    """The registers whose memory no other value shares."""
    uses = Counter(registers[slot] for slot in [*outputs, *(operand for step in steps for operand in step.operands)])
    viewed = {registers[operand] for step in steps if not step.is_fresh for operand in step.operands}
    fresh = set()
    for step in steps:
        sources = [registers[operand] for operand in step.operands] if step.operator == "reshape" else []
        if step.is_fresh or any(source in fresh and uses[source] == 1 for source in sources):
            fresh.add(registers[step])
    return fresh - viewed


def _overwriting(into: Callable[..., Value], position: int, *args: Value) -> Value:
    """Memory that was just written is in the cache. In any layout but this, NumPy might have chosen another."""
    return into(*args, out=args[position] if args[position].flags.c_contiguous else None)
