"""Computes values one after another, with no control flow: a composite's expansion, or a region on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from relay.interp.values import Value
from relay.ir.errors import SLIPS, RelayError, RelayInternalError
from relay.ir.types import Type


@dataclass(eq=False, slots=True, weakref_slot=True)
class Slot:
    """An input, a known value, or a step that computes its value from those of its operands."""

    type: Type | None
    compute: Callable[..., Value] | None = None
    operands: Sequence[Slot] = ()
    value: Value = None
    is_fixed: bool = False
    """Whether it follows from weights, constants and shapes alone."""


class KernelSequence:
    """Computes `steps` in order, and frees each value after its last use. Any other slot is an input or has a value."""

    def __init__(self, inputs: Sequence[Slot], steps: Sequence[Slot], outputs: Sequence[Slot]) -> None:
        read = (*outputs, *(operand for step in steps for operand in step.operands))
        slots = list(dict.fromkeys([*inputs, *steps, *read]))
        registers = {slot: number for number, slot in enumerate(slots)}
        self._rest = [slot.value for slot in slots[len(inputs) :]]
        self._outputs = [registers[slot] for slot in outputs]
        self._steps = []
        read_later = set(self._outputs)
        for step in reversed(steps):
            assert step.compute
            target, operands = registers[step], [registers[operand] for operand in step.operands]
            self._steps.append((step.compute, operands, target, tuple({target, *operands} - read_later)))
            read_later.update(operands)
        self._steps.reverse()

    def run(self, *inputs: Value) -> list[Value]:
        """Errors have no place. For a region, the runner finds it."""
        frame = [*inputs, *self._rest]
        try:
            for compute, operands, target, dead in self._steps:
                frame[target] = compute(*[frame[register] for register in operands])
                for register in dead:
                    frame[register] = None
        except SLIPS as error:
            raise RelayInternalError.of(error, "a kernel") from error
        except MemoryError:
            raise RelayError("out of memory") from None
        return [frame[register] for register in self._outputs]


def pack_tuple(*fields: Value) -> Value:
    return fields
