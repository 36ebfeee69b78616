"""The memory plan: where each buffer of a plan lies in one block, which buffers share while they are not both alive."""

from bisect import insort
from collections.abc import Container
from typing import NamedTuple

from relay.cuda.device import ALIGNMENT
from relay.cuda.plan import Buffer, Plan


class Arena(NamedTuple):
    offsets: dict[Buffer, int]
    nbytes: int


def _room(buffer: Buffer) -> int:
    """Always some bytes to spare, so that the simulator can tell an overrun from a use of the next buffer."""
    return (buffer.type.nbytes // ALIGNMENT + 1) * ALIGNMENT


def plan_arena(plan: Plan, elsewhere: Container[Buffer] = ()) -> Arena:
    """Places every buffer but those `elsewhere`. Inputs arrive after the setup, and outputs leave after the steps."""
    setup, steps = ([(*step.reads, *step.writes) for step in part] for part in (plan.setup, plan.steps))
    moments = [*setup, plan.inputs, *steps, plan.outputs, [plan.fault] if plan.fault else []]
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for moment, buffers in enumerate(moments):
        for buffer in buffers:
            if buffer not in elsewhere:
                first.setdefault(buffer, moment)
                last[buffer] = moment

    offsets, floor = {}, 0
    for buffer in first:
        if buffer.constant is not None or buffer is plan.fault or first[buffer] < len(setup) <= last[buffer]:
            offsets[buffer] = floor  # It keeps its contents from one run to the next.
            floor += _room(buffer)

    alive: list[tuple[int, int, int]] = []
    nbytes = floor
    for buffer in [buffer for buffer in first if buffer not in offsets]:
        alive = [place for place in alive if place[2] >= first[buffer]]
        offset, room = floor, _room(buffer)
        for start, end, _ in alive:
            if offset + room <= start:
                break
            offset = end
        insort(alive, (offset, offset + room, last[buffer]))
        offsets[buffer], nbytes = offset, max(nbytes, offset + room)
    return Arena(offsets, nbytes)
