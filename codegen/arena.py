"""The memory plan: where each buffer lies in one block, which buffers share while they are not both alive."""

from __future__ import annotations

import random
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from relay.codegen.plan import Buffer, Plan
from relay.interp.sizes import evaluate_size, is_fixed

_SHUFFLES = 4000
"""Buffers that are placed in all the random orders together."""


class Lifetime(NamedTuple):
    """The first and the last moment at which a buffer is used."""

    first: int
    last: int


class Arena(NamedTuple):
    offsets: dict[Buffer, int]
    rooms: Mapping[Buffer, int]
    nbytes: int

    def holds(self, sizes: Sequence[int]) -> bool:
        """Whether each buffer fits its room, for these values of the sizes that vary."""
        return all(evaluate_size(buffer.nbytes, sizes) <= room for buffer, room in self.rooms.items())


def find_lifetimes(moments: Iterable[Iterable[Buffer]]) -> dict[Buffer, Lifetime]:
    lifetimes: dict[Buffer, Lifetime] = {}
    for moment, buffers in enumerate(moments):
        for buffer in buffers:
            lifetimes[buffer] = Lifetime(lifetimes[buffer].first if buffer in lifetimes else moment, moment)
    return lifetimes


def find_peak(lifetimes: Mapping[Buffer, Lifetime], rooms: Mapping[Buffer, int]) -> tuple[int, int]:
    """The most bytes that are alive at once, and the moment at which they are."""
    changes = [0] * (max((last for _, last in lifetimes.values()), default=0) + 2)
    for buffer, (first, last) in lifetimes.items():
        changes[first] += rooms[buffer]
        changes[last + 1] -= rooms[buffer]
    alive = peak = when = 0
    for moment, change in enumerate(changes):
        alive += change
        peak, when = (alive, moment) if alive > peak else (peak, when)
    return peak, when


def place_buffers(
    lifetimes: Mapping[Buffer, Lifetime],
    rooms: Mapping[Buffer, int],
    leads: Mapping[tuple[Buffer, Buffer], int | None] | None = None,
) -> Arena:
    """Puts each buffer in the lowest gap, the largest first. Other orders are tried while that wastes room.

    `leads[written, read]` lets two buffers overlap, if the first starts at least so many bytes before the second.
    A lead of None lets them start at the very same place.
    """
    neighbours: dict[Buffer, list[Buffer]] = {buffer: [] for buffer in lifetimes}
    alive: list[Buffer] = []
    for buffer in sorted(lifetimes, key=lifetimes.__getitem__):
        alive = [other for other in alive if lifetimes[other].last >= lifetimes[buffer].first]
        for other in alive:
            neighbours[buffer].append(other)
            neighbours[other].append(buffer)
        alive.append(buffer)

    def place(order: Iterable[Buffer]) -> Arena:
        offsets: dict[Buffer, int] = {}
        for buffer in order:
            barred: list[tuple[int, int]] = []  # Open intervals of offsets.
            for other in filter(offsets.__contains__, neighbours[buffer]):
                start, below, above = offsets[other], rooms[buffer], rooms[other]
                lead, lag = (
                    (leads.get((buffer, other), below), leads.get((other, buffer), above)) if leads else (below, above)
                )
                if lead is None or lag is None:
                    barred += (start - below, start), (start, start + above)
                else:
                    barred.append((start - lead, start + lag))
            offsets[buffer] = 0
            for start, end in sorted(barred):
                if start < offsets[buffer] < end:
                    offsets[buffer] = end
        return Arena(offsets, rooms, max((offset + rooms[buffer] for buffer, offset in offsets.items()), default=0))

    orders = [sorted(lifetimes, key=lambda buffer: -rooms[buffer]), list(lifetimes), list(lifetimes)[::-1]]
    best, noise = min(map(place, orders), key=lambda arena: arena.nbytes), random.Random(0)
    least = 0 if leads else find_peak(lifetimes, rooms)[0]
    for _ in range(_SHUFFLES // max(len(lifetimes), 20)):
        if best.nbytes > least:
            arena = place(sorted(lifetimes, key=lambda buffer: -rooms[buffer] * noise.random()))
            best = arena if arena.nbytes < best.nbytes else best
    return best


def list_kept_buffers(plan: Plan) -> list[Buffer]:
    """Those that keep their contents from one run to the next: constants, what the setup leaves, and the fault."""
    left = {buffer for step in plan.setup for buffer in step.writes}
    read = dict.fromkeys([*(buffer for step in plan.steps for buffer in step.reads), *plan.outputs])
    return [*(buffer for buffer in read if buffer in left or buffer.constant is not None), *filter(None, [plan.fault])]


def plan_arena(
    moments: Iterable[Iterable[Buffer]],
    elsewhere: Container[Buffer],
    alignment: int,
    sizes: Sequence[int],
    growth: int = 2,
) -> Arena:
    """Places the buffers that are not `elsewhere`. One whose size varies gets `growth` times the room that it needs."""

    def measure_room(buffer: Buffer) -> int:
        nbytes = evaluate_size(buffer.nbytes, sizes) * (1 if is_fixed(buffer.nbytes) else growth)
        return (nbytes // alignment + 1) * alignment  # With some to spare, an overrun is no use of the next buffer.

    lifetimes = find_lifetimes([each for each in buffers if each not in elsewhere] for buffers in moments)
    return place_buffers(lifetimes, {buffer: measure_room(buffer) for buffer in lifetimes})
