"""A launch plan: what the lowering makes, and what the driver and the simulator both follow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from relay.ir.nodes import Call
from relay.ir.tensor import Array
from relay.ir.types import TensorType, TupleType, Type


@dataclass(frozen=True, eq=False)
class Buffer:
    """Dense device memory for one tensor of a static type, aligned to 256 bytes."""

    type: TensorType
    constant: Array | None = None
    """Its contents, if the program fixes them."""


@dataclass(frozen=True)
class Kernel:
    """One `extern "C" __global__` function. Its parameters are pointers alone: sizes are part of the source."""

    name: str
    source: str
    """A whole translation unit. It includes only the `.cuh` files in `include/`, and defines no macro."""
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    can_fault: bool = False
    """Whether it takes `Plan.fault` as one more, last, pointer."""


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel applied to `reads` and then `writes`. It fills all of each buffer that it writes."""

    kernel: Kernel
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    calls: tuple[Call, ...]
    """The operator calls that it computes, for reports."""
    traffic: int = 0
    """The bytes that it moves to and from global memory, if each moves once. Also for reports."""


@dataclass(frozen=True, eq=False)
class HostCall:
    """An operator with no CUDA rule. NumPy computes it from `reads`, its arguments with tuples flattened."""

    call: Call
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]


Step: TypeAlias = Launch | HostCall


@dataclass(eq=False)
class Plan:
    """Straight-line code for fixed shapes. A buffer is written by one step at most."""

    inputs: list[Buffer]
    """The function's parameters, with tuples flattened."""
    outputs: list[Buffer]
    """Its result, flattened. A buffer may be an input or a constant, or stand twice. Only its size need match."""
    steps: list[Step] = field(default_factory=list)
    setup: list[Step] = field(default_factory=list)
    """Steps that depend only on constants and weights. They run once, when the plan is loaded with its weights."""
    fault: Buffer | None = None
    """An int32, zero before each run. A kernel sets it where the interpreter would raise an error."""


def nested(ty: Type, items: Iterator[Any]) -> Any:
    """Undoes the flattening of tuples: the next of `items` for each tensor of `ty`."""
    return tuple(nested(part, items) for part in ty.fields) if isinstance(ty, TupleType) else next(items)
