"""ONNX graphs while they are built. Values have no names yet, and a graph may read those of the graphs around it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from relay.frontend.onnx_types import to_element_type
from relay.ir.analysis.calls import match_call
from relay.ir.build import tuple_of
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.types import TensorType

DEEPEST = 30
"""Protocol Buffers read messages 100 deep, and a graph within a graph takes three."""
ABSENT = tuple_of([])
"""An optional input that is left out."""


class Wire(Expr):
    """A tensor that is known only when the model runs. It is an expression, so that rules can compute with it."""

    __slots__ = ("_origin", "holds_sizes", "producer", "source")
    __setattr__ = object.__setattr__  # type: ignore[assignment]
    known_type: TensorType

    def __init__(self, ty: TensorType, origin: Wire | None = None) -> None:
        to_element_type(ty.dtype)
        self._initialize((), None, ty)
        self._origin = origin
        self.holds_sizes: bool = bool(origin and origin.holds_sizes)
        """Whether it is computed only from shapes, and from constants that are none of `reshape`'s codes below -1."""
        self.producer: Node | None = None
        self.source: Call | None = None
        """The program's call that first gave it, with wires and constants for operands."""

    @property
    def origin(self) -> Wire:
        """Wires with one origin are one ONNX value, of whose shape they may know more or less."""
        return self._origin or self


OnnxTensor: TypeAlias = Wire | Constant


def origin(tensor: Expr) -> Expr:
    return tensor.origin if isinstance(tensor, Wire) else tensor


def find_source(tensor: Expr, *names: str) -> Call | None:
    """The call that gave `tensor`, if it is of one of these Relay operators."""
    source = tensor.origin.source if isinstance(tensor, Wire) else None
    return source and match_call(source, *names)


def find_producer(tensor: Expr, *op_types: str) -> Node | None:
    """The node that gives `tensor`, if it is of one of these ONNX operators."""
    producer = tensor.origin.producer if isinstance(tensor, Wire) else None
    return producer if producer and producer.op_type in op_types else None


@dataclass(eq=False, slots=True)
class Node:
    op_type: str
    inputs: Sequence[Expr]
    """Tensors, or `ABSENT`."""
    outputs: list[Wire]
    attrs: Mapping[str, Any]
    layer: str | None
    body: OnnxGraph | None = None
    """That of the function that it calls."""

    def reads(self) -> Iterator[Expr]:
        yield from (origin(tensor) for tensor in self.inputs if tensor is not ABSENT)
        for value in self.attrs.values():
            if isinstance(value, OnnxGraph):
                yield from value.captured


@dataclass(eq=False, slots=True)
class OnnxGraph:
    name: str
    depth: int = 0
    """The number of branches and loops around it."""
    inputs: list[Wire] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Wire] = field(default_factory=list)
    captured: list[Expr] = field(default_factory=list)
    """The constants, and the wires of other graphs, that it reads."""

    def inner(self, name: str) -> OnnxGraph:
        if self.depth == DEEPEST:
            raise RelayError(f"an ONNX file cannot nest branches and loops more than {DEEPEST} deep")
        return OnnxGraph(name, self.depth + 1)

    def add_input(self, ty: TensorType) -> Wire:
        self.inputs.append(Wire(ty))
        return self.inputs[-1]

    def add(
        self,
        operation: str | OnnxGraph,
        inputs: Sequence[Expr],
        types: Sequence[TensorType],
        attrs: Mapping[str, Any],
        layer: str | None = None,
    ) -> list[Wire]:
        op_type, body = (operation, None) if isinstance(operation, str) else ("", operation)
        self.nodes.append(node := Node(op_type, inputs, list(map(Wire, types)), attrs, layer, body))
        for wire in node.outputs:
            wire.producer = node
        return node.outputs

    def close(self, results: Sequence[OnnxTensor]) -> None:
        """Makes `results` the outputs, and drops the nodes that they do not need."""
        unclaimed = {wire for node in self.nodes for wire in node.outputs}
        for result in results:
            # Each output must be a value of its own, which this graph computes.
            if not isinstance(result, Wire) or result.origin not in unclaimed:
                [result] = self.add("Identity", [result], [result.known_type], {})
            unclaimed.discard(result.origin)
            self.outputs.append(result)
        needed = dict.fromkeys(map(origin, self.outputs))
        kept = []
        for node in reversed(self.nodes):
            if any(wire in needed for wire in node.outputs):
                kept.append(node)
                needed.update(dict.fromkeys(node.reads()))
        self.nodes = kept[::-1]
        own = {*self.inputs, *(wire for node in kept for wire in node.outputs)}
        self.captured = [tensor for tensor in reversed(needed) if tensor not in own]
