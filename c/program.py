"""A stand-alone program: kernels, with the branches, loops and copies between them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from relay.c.printer import CKernel
from relay.c.processors import Processor
from relay.codegen.arena import Arena
from relay.codegen.plan import Buffer, Launch
from relay.interp.compilers import CFunction
from relay.ir.analysis.quantization import Quantization
from relay.ir.types import TensorType, Type

EXTERNAL_FAULT = -1
"""What a run returns if an external function does not give 0."""


@dataclass(frozen=True)
class ExternalKernel(CKernel):
    """It only calls `function`. All that it writes is a result."""

    function: CFunction


@dataclass(frozen=True, eq=False)
class Copy:
    reads: tuple[Buffer]
    writes: tuple[Buffer]


@dataclass(frozen=True, eq=False)
class Branch:
    reads: tuple[Buffer]
    """The condition."""
    blocks: tuple[Block, Block]
    writes: tuple[()] = ()


@dataclass(frozen=True, eq=False)
class Loop:
    """Its block runs once, and again at each `Jump` to it."""

    blocks: tuple[Block] = field(default_factory=lambda: ([],))
    reads: tuple[()] = ()
    writes: tuple[()] = ()


@dataclass(frozen=True, eq=False)
class Jump:
    loop: Loop
    reads: tuple[()] = ()
    writes: tuple[()] = ()


Statement: TypeAlias = Launch[CKernel] | Copy | Branch | Loop | Jump
Block: TypeAlias = list[Statement]


def walk_block(block: Block) -> Iterator[Statement]:
    """Every statement, in the order of the source."""
    pending = block[::-1]
    while pending:
        yield (statement := pending.pop())
        pending += [each for inner in getattr(statement, "blocks", ()) for each in inner][::-1]


class Port(NamedTuple):
    """An input, an output or a piece of state."""

    name: str
    type: TensorType
    buffer: Buffer
    quantization: Quantization | None = None
    first: Buffer | None = None
    """The constant that state starts from."""


class Interface(NamedTuple):
    """What a program's caller asks of its symbols and its memory."""

    name: str = "model"
    alignment: int = 1
    """The least for each tensor in the arena."""
    ports_in_arena: bool = True
    """If not, inputs, outputs and state lie elsewhere, and no input is overwritten."""


class Program(NamedTuple):
    processor: Processor
    inputs: list[Port]
    outputs: list[Port]
    state: list[Port]
    result_type: Type
    """How the outputs and the state nest in tuples."""
    block: Block
    arena: Arena
    alignment: int
    """What the offsets in the arena are multiples of."""
    peak: int
    """The most bytes of tensors that are alive at once, were none to overlap another."""
    peak_launch: Launch[CKernel] | None

    @property
    def arena_size(self) -> int:
        return max(self.arena.nbytes + -self.arena.nbytes % 16, 16)

    @property
    def launches(self) -> list[Launch[CKernel]]:
        return [statement for statement in walk_block(self.block) if isinstance(statement, Launch)]

    @property
    def external_kernels(self) -> list[ExternalKernel]:
        return [*dict.fromkeys(each.kernel for each in self.launches if isinstance(each.kernel, ExternalKernel))]

    @property
    def constants(self) -> list[Buffer]:
        read = [
            *(each for statement in walk_block(self.block) for each in statement.reads),
            *(port.first for port in self.state),
        ]
        return [buffer for buffer in dict.fromkeys(read) if buffer and buffer.constant is not None and buffer.nbytes]
