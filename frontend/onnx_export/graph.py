"""ONNX graphs while they are built. Values have no names yet, and a graph may read those of the graphs around it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from relay.frontend.onnx_types import to_element_type
from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.nodes import Constant, Expr
from relay.ir.types import TensorType

DEEPEST = 30
"""Protocol Buffers read messages 100 deep, and a graph within a graph takes three."""


class Wire(Expr):
    """A tensor that is known only when the model runs. It is an expression, so that rules can compute with it."""

    __slots__ = ("_origin", "holds_sizes")
    known_type: TensorType
    _origin: Wire | None
    holds_sizes: bool
    """Whether it is computed only from shapes, and from constants that are none of `reshape`'s codes below -1."""

    def __init__(self, ty: TensorType, origin: Wire | None = None) -> None:
        to_element_type(ty.dtype)
        if ty.dtype in dtypes.NIBBLES:
            raise RelayError(f"ONNX stores {ty.dtype}, but has no arithmetic for it")
        self._initialize((), None, ty)
        object.__setattr__(self, "_origin", origin)
        object.__setattr__(self, "holds_sizes", bool(origin and origin.holds_sizes))

    @property
    def origin(self) -> Wire:
        """Wires with one origin are one ONNX value, of whose shape they may know more or less."""
        return self._origin or self


OnnxTensor: TypeAlias = Wire | Constant


def origin(tensor: OnnxTensor) -> OnnxTensor:
    return tensor.origin if isinstance(tensor, Wire) else tensor


@dataclass(eq=False, slots=True)
class Node:
    operation: str | OnnxGraph
    """The name of an ONNX operator, or the body of a function."""
    inputs: Sequence[OnnxTensor | None]
    outputs: list[Wire]
    attrs: Mapping[str, Any]
    layer: str | None

    def reads(self) -> Iterator[OnnxTensor]:
        yield from (origin(tensor) for tensor in self.inputs if tensor is not None)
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
    captured: list[OnnxTensor] = field(default_factory=list)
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
        inputs: Sequence[OnnxTensor | None],
        types: Sequence[TensorType],
        attrs: Mapping[str, Any],
        layer: str | None = None,
    ) -> list[Wire]:
        self.nodes.append(Node(operation, inputs, list(map(Wire, types)), attrs, layer))
        return self.nodes[-1].outputs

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
