"""Plans the arena of a stand-alone program, once: what needs no copy, and what may overlap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from relay.c.processors import Processor
from relay.c.program import Block, Copy, ExternalKernel, Interface, Loop, Port, Program, Statement, walk_block
from relay.codegen.arena import Lifetime, find_lifetimes, find_peak, place_buffers
from relay.codegen.evaluation import ALIGNMENT
from relay.codegen.plan import Buffer, Launch
from relay.ir import dtypes
from relay.ir.errors import require
from relay.ir.types import Type


def merge_copies(top: Block, ports: Sequence[Port]) -> Block:
    """Where a kernel's result is only copied on, has the kernel write it to its destination."""
    statements = list(walk_block(top))
    uses = Counter(buffer for statement in statements for buffer in (*statement.reads, *statement.writes))
    uses.update(port.buffer for port in ports)
    for block in [top, *(inner for statement in statements for inner in getattr(statement, "blocks", ()))]:
        places: dict[Buffer, list[int]] = {}
        removed = set()
        for position, statement in enumerate(block):
            if hasattr(statement, "blocks"):
                places.clear()
            for buffer in (*statement.reads, *statement.writes):
                places.setdefault(buffer, []).append(position)
            if isinstance(statement, Copy) and _can_merge(block, statement, places, uses):
                (source,), (target,) = statement.reads, statement.writes
                for at in places[source]:
                    block[at] = _rename_buffer(block[at], source, target)
                places[target] += places.pop(source)
                removed.add(position)
        block[:] = _hoist_copies([statement for position, statement in enumerate(block) if position not in removed])
    return top


def _hoist_copies(block: Block) -> Block:
    """Makes each copy as soon as both its buffers are done with, so that new state does not wait for the end."""
    latest: dict[Buffer, int] = {}
    moments, barrier = {}, -1
    for position, statement in enumerate(block):
        buffers, moment = (*statement.reads, *statement.writes), position
        if isinstance(statement, Copy) and all(each in latest for each in buffers):
            moment = max(barrier, *map(latest.__getitem__, buffers))
        elif hasattr(statement, "blocks"):
            barrier = position
        moments[statement] = moment
        latest |= dict.fromkeys(buffers, moment)
    return sorted(block, key=moments.__getitem__)


def _can_merge(block: Block, copy: Copy, places: dict[Buffer, list[int]], uses: Counter[Buffer]) -> bool:
    (source,), (target,) = copy.reads, copy.writes
    first = block[start := places[source][0]]
    if not isinstance(first, Launch) or source not in first.writes or len(places[source]) < uses[source]:
        return False
    others = [at for at in places[target][:-1] if at >= start]
    return not others or (others == [start] and not first.kernel.leads.get(target, 1))


def _rename_buffer(statement: Statement, old: Buffer, new: Buffer) -> Statement:
    def rename(buffers: Sequence[Buffer]) -> tuple[Buffer, ...]:
        return tuple(new if buffer is old else buffer for buffer in buffers)

    if isinstance(statement, Launch):
        statement.kernel.leads.pop(old, None)
    return replace(statement, reads=rename(statement.reads), writes=rename(statement.writes))  # type: ignore[arg-type]


def plan_memory(
    processor: Processor,
    interface: Interface,
    inputs: list[Port],
    outputs: list[Port],
    state: list[Port],
    result: Type,
    block: Block,
) -> Program:
    statements = list(walk_block(block))
    first, last = ([port.buffer for port in (*ports, *state)] for ports in (inputs, outputs))
    moments = [first, *([each for each in (*s.reads, *s.writes) if each.constant is None] for s in statements), last]
    elsewhere = set() if interface.ports_in_arena else {*first, *last}
    moments = [[buffer for buffer in moment if buffer not in elsewhere] for moment in moments]
    lifetimes = find_lifetimes(moments)
    looping: set[Buffer] = set()
    for start, statement in enumerate(statements, 1):
        if isinstance(statement, Loop):
            end = start + len(list(walk_block(statement.blocks[0])))
            # What a loop gets from before it is needed in every turn.
            for buffer in {
                each for moment in moments[start : end + 1] for each in moment if lifetimes[each].first < start
            }:
                lifetimes[buffer] = Lifetime(lifetimes[buffer].first, max(lifetimes[buffer].last, end))
                looping.add(buffer)

    widest = max((dtypes.itemsize(buffer.type.dtype) for buffer in lifetimes), default=1)
    alignment = max(ALIGNMENT if processor.is_host else max(widest, 4), interface.alignment)

    def align(nbytes: int) -> int:
        return nbytes + -nbytes % alignment

    # A host's dot products may read three bytes past a row, which meet weights of zero.
    rooms = {buffer: align(buffer.nbytes + 3 * processor.is_host) for buffer in lifetimes}
    leads: dict[tuple[Buffer, Buffer], int | None] = {}
    scratch: set[Buffer] = set()
    for moment, statement in enumerate(statements, 1):
        if isinstance(statement, Launch) and not isinstance(statement.kernel, ExternalKernel):
            target, *others = statement.writes
            scratch.update(others)
            for source, lead in statement.kernel.leads.items() if not processor.is_host else ():
                if (
                    source in lifetimes
                    and target in lifetimes
                    and source not in looping
                    and lifetimes[source].last == moment == lifetimes[target].first
                ):
                    leads[target, source] = lead if lead is None else min(align(lead), rooms[target])
    arena = place_buffers(lifetimes, rooms, leads)
    require(
        processor.is_host or arena.nbytes < 2**31, f"cannot compile to C: its arena would have {arena.nbytes:,} bytes"
    )
    peak, moment = find_peak(lifetimes, {buffer: buffer.nbytes * (buffer not in scratch) for buffer in lifetimes})
    at_peak = (each for each in statements[max(moment - 1, 0) :] if isinstance(each, Launch))
    return Program(processor, inputs, outputs, state, result, block, arena, alignment, peak, next(at_peak, None))
