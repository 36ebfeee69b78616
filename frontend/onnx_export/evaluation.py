"""Runs a program on wires in place of arrays, which leaves a graph behind.

Calls are inlined, and what is known beforehand decides its branches and matches. Any other branch becomes `If`, and a
function that calls itself only by tail calls becomes `Loop`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from relay.frontend.onnx_export.control import Loop, merge_branches
from relay.frontend.onnx_export.graph import Graph, Tensor, Wire
from relay.frontend.onnx_export.rule import OnnxNode
from relay.frontend.onnx_export.structure import Code, Cycle, Definition, Structure
from relay.frontend.onnx_export.translation import Translator, is_small
from relay.frontend.onnx_export.values import Value, holds_only_tensors, leaves, narrowed, shaped_like
from relay.interp.machine import matches
from relay.interp.values import DataValue
from relay.ir.errors import RelayError
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Match,
    OmittedConstant,
    Tuple,
    TupleGetItem,
)
from relay.ir.op import Op
from relay.ir.scopes import Scope, bodies
from relay.ir.source import Span
from relay.ir.traversal import Task, trampoline
from relay.ir.types import FuncType, RefType, TypeCall

_LARGEST_COPY = 100
"""Nodes in a function that is inlined at every call. A larger one that is called again becomes an ONNX function."""


@dataclass(eq=False, slots=True)
class Frame:
    code: Code
    outer: Frame | None
    values: dict[Expr, Value] = field(default_factory=dict)
    is_copy: bool = False
    """Whether the graph already has these nodes from another call."""


@dataclass(eq=False, slots=True)
class Closure:
    definition: Definition
    frame: Frame | None = None
    name: str = "function"


class Refusal(RelayError):
    """Says in full why a program cannot be exported."""


@contextmanager
def refusing(what: str, span: Span | None) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise refusal.at(span) from None
    except RelayError as error:
        reason = error.message.removeprefix(f"{what}: ")
        raise Refusal(f"cannot export {what} to ONNX: {reason}", span or error.span) from None


class Evaluator(Translator):
    def __init__(self, module: IRModule, graph: Graph) -> None:
        super().__init__(graph)
        self.structure = Structure(module)
        self.omitted: dict[Expr, Value] = {}
        """The values of constants whose data the text left out."""
        self._globals: dict[str, Closure] = {}
        self._entered: dict[Function, int | None] = {}
        """Each function that has been called, and while a call is in progress the depth of its graph."""
        self._steps = self._copied = 0
        self._large_calls: set[object] = set()
        self._outlined: dict[object, tuple[Graph, Value]] = {}

    def global_function(self, name: str) -> Closure:
        if name not in self._globals:
            self._globals[name] = Closure(self.structure.global_function(name), name=name)
        return self._globals[name]

    def run(self, closure: Closure, args: Sequence[Value]) -> Value:
        return trampoline(self._call(closure, args, None, closure.definition.function.span))

    def run_loop(self, root: Expr) -> Value:
        code = Code(root)
        return trampoline(self._block(Frame(code, None), code.scopes.outermost, root, None))

    def _value(self, frame: Frame, use: Expr) -> Value:
        node, holder = frame.code.resolve(use), frame
        match node:
            case Constant():
                return self.interned(node)
            case Wire() | Op() | Constructor():
                return node
            case GlobalVar():
                return self.global_function(node.name_hint)
            case Tuple(()):
                return ()
            case OmittedConstant():
                if node not in self.omitted:
                    problem = f"{node.reference} has no data, as the metadata section is left out"
                    raise Refusal(f"{problem}; give a weight of that name", node.span)
                return self.omitted[node]
        while node not in holder.values:
            assert holder.outer
            holder = holder.outer
        return narrowed(holder.values[node], use.known_type)

    def _block(self, frame: Frame, scope: Scope, result: Expr, loop: Loop | None) -> Task[Value]:
        """The result of a block. If it ends the body of `loop`, that may be a `Turn`."""
        nodes, tail = frame.code.blocks.get(scope, ()), frame.code.tail(scope, result)
        self._steps += len(nodes)
        self._copied += len(nodes) if frame.is_copy else -len(nodes) * _LARGEST_COPY
        for node in nodes:
            ends = loop if node is tail else None
            match node:
                case Call(op, args):
                    callee, operands = self._value(frame, op), [self._value(frame, arg) for arg in args]
                    if isinstance(callee, Closure):
                        value = yield self._call(callee, operands, ends, node.span)
                    else:
                        value = self._apply(callee, operands, node)
                case OnnxNode():
                    value = self.emit(node, [self._value(frame, child) for child in node.children], None)
                case If():
                    value = yield self._branch(frame, node, ends)
                case Match():
                    value = yield self._match(frame, node, ends)
                case Function():
                    value = Closure(Definition(node, frame.code), frame)
                case Tuple(fields):
                    value = tuple(self._value(frame, each) for each in fields)
                case TupleGetItem(source, index):
                    value = self._value(frame, source)[index]
                case _:
                    raise Refusal("cannot export a reference to ONNX, whose values never change", node.span)
            frame.values[node] = value
        return self._value(frame, result)

    def _apply(self, callee: Op | Constructor, operands: list[Value], call: Call) -> Value:
        if isinstance(callee, Constructor):
            return DataValue(callee, *operands)
        with refusing(callee.name, call.span):
            return self.translate(callee, operands, call)

    def _match(self, frame: Frame, node: Match, loop: Loop | None) -> Task[Value]:
        for scope, clause in zip(frame.code.scopes.inner[node], node.clauses):
            bound: list[Value] = []
            if matches(clause.lhs, self._value(frame, node.data), bound):
                frame.values.update(zip(clause.lhs.variables(), bound))
                return (yield self._block(frame, scope, clause.rhs, loop))
        raise Refusal("cannot export this match to ONNX: no arm fits its value", node.span)

    def _branch(self, frame: Frame, node: If, loop: Loop | None) -> Task[Value]:
        condition, outer = self._value(frame, node.cond), self.graph
        blocks = list(zip(frame.code.scopes.inner[node], bodies(node)))
        if isinstance(condition, Constant):
            return (yield self._block(frame, *blocks[0 if condition.item() else 1], loop))
        branches = []
        for name, block in zip(("then", "else"), blocks):
            with refusing("this if", node.span):
                self.graph = graph = outer.inner(name)
            branches.append((graph, (yield self._block(frame, *block, loop))))
        self.graph = outer
        with refusing("this if", node.span):
            return merge_branches(outer, condition, branches, loop, _layer(node.span))

    def _call(self, closure: Closure, args: Sequence[Value], loop: Loop | None, span: Span | None) -> Task[Value]:
        if loop and closure is loop.closure:
            return loop.again(args)
        with refusing("this call", span):
            limits.check("unrolled_nodes", self._copied, "the size of the calls that are unrolled")
            self._check_recursion(closure.definition.function, args)
        if loop and closure.definition in loop.cycle.members:
            return (yield self._inline(closure, args, loop))
        key = (closure, _signature(tuple(args)))
        if key in self._outlined or key in self._large_calls:
            return (yield self._call_outlined(key, closure, tuple(args), span))
        before = self._steps
        result = yield self._expand(closure, args, span)
        if self._steps - before > _LARGEST_COPY and holds_only_tensors((*args, result)):
            self._large_calls.add(key)
        return result

    def _check_recursion(self, function: Function, args: Sequence[Value]) -> None:
        depth = self._entered.get(function)
        # Recursion over a list ends with the list, whatever the inputs are.
        if depth is not None and depth < self.graph.depth and DataValue not in map(type, leaves(tuple(args))):
            raise RelayError("its depth of recursion depends on the inputs, and only tail calls can become a Loop")

    def _expand(self, closure: Closure, args: Sequence[Value], span: Span | None) -> Task[Value]:
        cycle = self.structure.cycle(closure.definition)
        if cycle is None or not _carries_only_tensors(closure.definition.function, cycle, args):
            return (yield self._inline(closure, args, None))
        outer = self.graph
        with refusing("this loop", span):
            loop = Loop(closure, cycle, outer, args)
        self.graph = loop.body
        outcome = yield self._inline(closure, loop.args, loop)
        self.graph = outer
        with refusing("this loop", span):
            return loop.close(outcome, _layer(span))

    def _inline(self, closure: Closure, args: Sequence[Value], loop: Loop | None) -> Task[Value]:
        function, code = closure.definition
        frame = Frame(code, closure.frame, dict(zip(function.params, args)), is_copy=function in self._entered)
        earlier, self._entered[function] = self._entered.get(function), self.graph.depth
        result = yield self._block(frame, code.scopes.inner[function][0], function.body, loop)
        self._entered[function] = earlier
        return result

    def _call_outlined(self, key: object, closure: Closure, args: tuple[Value, ...], span: Span | None) -> Task[Value]:
        if key not in self._outlined:
            outer, large_calls = self.graph, self._large_calls
            self.graph, self._large_calls = Graph(closure.name, outer.depth), set()
            params = [arg if is_small(arg) else self.graph.add_input(arg.known_type) for arg in leaves(args)]
            result = yield self._expand(closure, shaped_like(args, params), span)
            self.graph.close([leaf for leaf in leaves(result) if isinstance(leaf, Wire)])
            self._outlined[key] = self.graph, result
            self.graph, self._large_calls = outer, large_calls
        body, result = self._outlined[key]
        inputs = [*(arg for arg in leaves(args) if not is_small(arg)), *body.captured]
        types = [wire.known_type for wire in body.outputs]
        wires = iter(self.graph.add(body, inputs, types, {}, _layer(span)))
        return shaped_like(result, (next(wires) if isinstance(leaf, Wire) else leaf for leaf in leaves(result)))


def _layer(span: Span | None) -> str | None:
    return span.layer if span else None


def _signature(value: Value) -> object:
    """What decides the nodes that a call leaves. A small constant may be a size or a scale, which rules look at."""
    if isinstance(value, tuple):
        return tuple(map(_signature, value))
    return value.known_type if isinstance(value, Tensor) and not is_small(value) else id(value)


def _carries_only_tensors(function: Function, cycle: Cycle, args: Sequence[Value]) -> bool:
    parts = function.ret_type.walk() if function.ret_type else ()
    changing = tuple(arg for arg, unchanged in zip(args, cycle.unchanged) if not unchanged)
    return holds_only_tensors(changing) and not any(isinstance(ty, TypeCall | FuncType | RefType) for ty in parts)
