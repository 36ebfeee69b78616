"""Runs a program on wires in place of arrays, which leaves a graph behind.

Calls are inlined, and what is known beforehand decides its branches and matches. Any other branch becomes `If`, and a
function that calls itself only by tail calls becomes `Loop`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from relay.frontend.onnx_export.control import Loop, merge_branches
from relay.frontend.onnx_export.graph import Graph, Tensor, Wire
from relay.frontend.onnx_export.rule import OnnxNode
from relay.frontend.onnx_export.translation import Translator, is_small
from relay.frontend.onnx_export.values import Value, holds_only_tensors, leaves, narrowed, shaped_like
from relay.interp.machine import matches
from relay.interp.structure import Blocks, Cycle
from relay.interp.tracing import COPIES_PER_NODE, Frame, TracedFunction, Tracer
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
    If,
    Match,
    OmittedConstant,
)
from relay.ir.source import Span
from relay.ir.traversal import Task, trampoline
from relay.ir.types import FuncType, RefType, TypeCall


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


class Evaluator(Translator, Tracer):
    """A function of more than `COPIES_PER_NODE` nodes that is called again becomes an ONNX function."""

    def __init__(self, module: IRModule, graph: Graph) -> None:
        Translator.__init__(self, graph)
        Tracer.__init__(self, module)
        self.omitted: dict[Expr, Value] = {}
        """The values of constants whose data the text left out."""
        self._large_calls: set[object] = set()
        self._outlined: dict[object, tuple[Graph, Value]] = {}

    @property
    def depth(self) -> int:
        return self.graph.depth

    def run(self, closure: TracedFunction, args: Sequence[Value]) -> Value:
        return trampoline(self._call(closure, args, None, closure.definition.function.span))

    def run_loop(self, root: Expr) -> Value:
        code = Blocks(root)
        return trampoline(self.trace_block(Frame(code, None), code.scopes.outermost, root, None))

    def trace_leaf(self, node: Expr) -> Value:
        if not isinstance(node, OmittedConstant):
            return self.interned(node) if isinstance(node, Constant) else node
        if node not in self.omitted:
            problem = f"{node.reference} has no data, as the metadata section is left out"
            raise Refusal(f"{problem}; give a weight of that name", node.span)
        return self.omitted[node]

    def narrow(self, value: Value, use: Expr) -> Value:
        return narrowed(value, use.known_type)

    def trace_call(self, callee: Value, args: list[Value], call: Call, loop: Loop | None) -> Task[Value]:
        if isinstance(callee, TracedFunction):
            return (yield self._call(callee, args, loop, call.span))
        if isinstance(callee, Constructor):
            return DataValue(callee, *args)
        with refusing(callee.name, call.span):
            return self.translate(callee, args, call)

    def trace_other(self, frame: Frame, node: Expr, loop: Loop | None) -> Task[Value]:
        if isinstance(node, OnnxNode):
            return self.emit(node, [self.look_up(frame, child) for child in node.children], None)
        if not isinstance(node, Match):
            raise Refusal("cannot export a reference to ONNX, whose values never change", node.span)
        for arm, clause in zip(self.list_arms(frame, node), node.clauses):
            bound: list[Value] = []
            if matches(clause.lhs, self.look_up(frame, node.data), bound):
                frame.values.update(zip(clause.lhs.variables(), bound))
                return (yield self.trace_block(frame, *arm, loop))
        raise Refusal("cannot export this match to ONNX: no arm fits its value", node.span)

    def trace_branch(self, frame: Frame, node: If, loop: Loop | None) -> Task[Value]:
        condition, outer, arms = self.look_up(frame, node.cond), self.graph, self.list_arms(frame, node)
        if isinstance(condition, Constant):
            return (yield self.trace_block(frame, *arms[0 if condition.item() else 1], loop))
        branches = []
        for name, arm in zip(("then", "else"), arms):
            with refusing("this if", node.span):
                self.graph = graph = outer.inner(name)
            branches.append((graph, (yield self.trace_block(frame, *arm, loop))))
        self.graph = outer
        with refusing("this if", node.span):
            return merge_branches(outer, condition, branches, loop, _layer(node.span))

    def _call(
        self, closure: TracedFunction, args: Sequence[Value], loop: Loop | None, span: Span | None
    ) -> Task[Value]:
        if loop and closure is loop.closure:
            return loop.again(args)
        with refusing("this call", span):
            limits.check("unrolled_nodes", self.copied, "the size of the calls that are unrolled")
            self._check_recursion(closure.definition.function, args)
        if loop and closure.definition in loop.cycle.members:
            return (yield self.inline(closure, args, loop))
        key = (closure, _signature(tuple(args)))
        if key in self._outlined or key in self._large_calls:
            return (yield self._call_outlined(key, closure, tuple(args), span))
        before = self.steps
        result = yield self._expand(closure, args, span)
        if self.steps - before > COPIES_PER_NODE and holds_only_tensors((*args, result)):
            self._large_calls.add(key)
        return result

    def _check_recursion(self, function: Function, args: Sequence[Value]) -> None:
        depth = self.entered.get(function)
        # Recursion over a list ends with the list, whatever the inputs are.
        if depth is not None and depth < self.graph.depth and DataValue not in map(type, leaves(tuple(args))):
            raise RelayError("its depth of recursion depends on the inputs, and only tail calls can become a Loop")

    def _expand(self, closure: TracedFunction, args: Sequence[Value], span: Span | None) -> Task[Value]:
        cycle = self.structure.cycle(closure.definition)
        if cycle is None or not _carries_only_tensors(closure.definition.function, cycle, args):
            return (yield self.inline(closure, args, None))
        outer = self.graph
        with refusing("this loop", span):
            loop = Loop(closure, cycle, outer, args)
        self.graph = loop.body
        outcome = yield self.inline(closure, loop.args, loop)
        self.graph = outer
        with refusing("this loop", span):
            return loop.close(outcome, _layer(span))

    def _call_outlined(
        self, key: object, closure: TracedFunction, args: tuple[Value, ...], span: Span | None
    ) -> Task[Value]:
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
