"""Runs a program on stand-ins for arrays, which leaves a graph or a program behind: for ONNX, or for C.

Calls are inlined. A subclass says what becomes of an operator, of a branch that the inputs decide, and of a loop.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from relay.interp.structure import Definition, Structure
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, If, Tuple, TupleGetItem
from relay.ir.scopes import Block, Scopes
from relay.ir.traversal import Task

COPIES_PER_NODE = 100
"""How often a function's nodes may be inlined before that counts against `limits.unrolled_nodes`."""


@dataclass(eq=False, slots=True)
class Frame:
    code: Scopes
    outer: Frame | None
    values: dict[Expr, Any] = field(default_factory=dict)
    is_copy: bool = False
    """Whether these nodes have been traced for another call."""


@dataclass(eq=False, slots=True)
class TracedFunction:
    definition: Definition
    frame: Frame | None = None
    name: str = "function"


class Tracer(ABC):
    """`loop` is the subclass's own. It goes only to the nodes that end a loop's body."""

    def __init__(self, module: IRModule) -> None:
        self.structure = Structure(module)
        self.steps = self.copied = 0
        self.entered: dict[Function, int | None] = {}
        """Each function that has been called, and while a call is in progress the `depth` at which it began."""
        self._globals: dict[str, TracedFunction] = {}

    @property
    @abstractmethod
    def depth(self) -> int:
        """The branches and loops that are open."""

    @abstractmethod
    def trace_leaf(self, node: Expr) -> Any:
        """A constant, an operator or a constructor."""

    @abstractmethod
    def narrow(self, value: Any, use: Expr) -> Any:
        """`value`, where the program says that it has the type of `use`."""

    @abstractmethod
    def trace_call(self, callee: Any, args: list[Any], call: Call, loop: Any) -> Task[Any]: ...

    @abstractmethod
    def trace_branch(self, frame: Frame, node: If, loop: Any) -> Task[Any]: ...

    @abstractmethod
    def trace_other(self, frame: Frame, node: Expr, loop: Any) -> Task[Any]:
        """A match, or a use of a reference."""

    def find_global(self, name: str) -> TracedFunction:
        if name not in self._globals:
            self._globals[name] = TracedFunction(self.structure.global_function(name), name=name)
        return self._globals[name]

    def look_up(self, frame: Frame, use: Expr) -> Any:
        node = frame.code.resolve(use)
        holder: Frame | None = frame
        while holder and node not in holder.values:
            holder = holder.outer
        if holder:
            return self.narrow(holder.values[node], use)
        if isinstance(node, GlobalVar):
            return self.find_global(node.name_hint)
        return () if isinstance(node, Tuple) else self.trace_leaf(node)

    def trace_block(self, frame: Frame, block: Block, loop: Any) -> Task[Any]:
        nodes, tail = block.list_steps(), frame.code.find_tail(block)
        self.steps += len(nodes)
        self.copied += len(nodes) if frame.is_copy else -len(nodes) * COPIES_PER_NODE
        for node in nodes:
            ends = loop if node is tail else None
            match node:
                case Call(op, args):
                    value = yield self.trace_call(
                        self.look_up(frame, op), [self.look_up(frame, a) for a in args], node, ends
                    )
                case If():
                    value = yield self.trace_branch(frame, node, ends)
                case Function():
                    value = TracedFunction(Definition(node, frame.code), frame)
                case Tuple(fields):
                    value = tuple(self.look_up(frame, each) for each in fields)
                case TupleGetItem(source, index):
                    value = self.look_up(frame, source)[index]
                case _:
                    value = yield self.trace_other(frame, node, ends)
            frame.values[node] = value
        return self.look_up(frame, block.result)

    def inline(self, callee: TracedFunction, args: Sequence[Any], loop: Any) -> Task[Any]:
        function, code = callee.definition
        frame = Frame(code, callee.frame, dict(zip(function.params, args)), is_copy=function in self.entered)
        earlier, self.entered[function] = self.entered.get(function), self.depth
        result = yield self.trace_block(frame, code.inner[function][0], loop)
        self.entered[function] = earlier
        return result
