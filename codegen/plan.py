"""A plan: the kernels of a region in their order, and the buffers between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

from relay.interp.sizes import evaluate_size
from relay.ir.nodes import Call
from relay.ir.tensor import Array
from relay.ir.types import TensorType, TupleType, Type

Kernel = TypeVar("Kernel")


@dataclass(frozen=True, eq=False)
class Buffer:
    """Dense memory for one tensor."""

    type: TensorType
    constant: Array | None = None
    """Its contents, if the program fixes them."""

    @cached_property
    def nbytes(self) -> int:
        return self.type.nbytes


@dataclass(frozen=True, eq=False)
class Launch(Generic[Kernel]):
    """A target's kernel, applied to `reads` and then `writes`."""

    kernel: Kernel
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    calls: tuple[Call, ...]
    """The operator calls that it computes, for reports."""
    traffic: int = 0
    """The bytes that it moves to and from memory, if each moves once. Also for reports."""


@dataclass(frozen=True, eq=False)
class HostCall:
    """An operator with no rule. NumPy computes it from `reads`, its arguments with tuples flattened."""

    call: Call
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]


Step: TypeAlias = Launch[Any] | HostCall


@dataclass(eq=False)
class Plan:
    """Straight-line code."""

    inputs: list[Buffer]
    """The region's inputs, with tuples flattened."""
    outputs: list[Buffer] = field(default_factory=list)
    """What it computes. A buffer may be an input or a constant, or stand twice. Only its size need match its type."""
    steps: list[Step] = field(default_factory=list)
    setup: list[Step] = field(default_factory=list)
    """Steps that depend only on constants and weights. They run once, when the plan is loaded with its weights."""
    fault: Buffer | None = None
    """An int32, zero before each run. A kernel sets it where the interpreter would raise an error."""
    output_types: list[TensorType] = field(default_factory=list)
    layout: tuple[Any, ...] = ()
    """The region's results, with each tensor as its position among `inputs` followed by `outputs`."""


def bind_type(ty: TensorType, sizes: Sequence[int]) -> TensorType:
    return ty.with_shape(evaluate_size(size, sizes) for size in ty.shape) if sizes else ty


def unflatten(ty: Type, items: Iterator[Any]) -> Any:
    """The next of `items` for each tensor of `ty`, in its tuples."""
    return tuple(unflatten(part, items) for part in ty.fields) if isinstance(ty, TupleType) else next(items)
