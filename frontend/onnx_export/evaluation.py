"""Runs a program on wires in place of arrays, which leaves a graph behind.

Calls are inlined, and what is known beforehand decides its branches and matches. Any other branch becomes `If`, and a
function that calls itself only by tail calls becomes `Loop`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from relay.frontend.onnx_export.control import LoopBuilder, merge_branches
from relay.frontend.onnx_export.graph import OnnxGraph, OnnxTensor, Wire
from relay.frontend.onnx_export.rule import OnnxNode
from relay.frontend.onnx_export.translation import Translator, is_small
from relay.frontend.onnx_export.values import TracedValue, holds_only_tensors, list_leaves, refine_value, unflatten_like
from relay.interp.machine import match_pattern
from relay.interp.structure import Cycle
from relay.interp.tracing import COPIES_PER_NODE, Frame, TracedFunction, Tracer
from relay.interp.values import DataValue
from relay.ir.errors import RelayError, RelayInternalError
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, If, Match, OmittedConstant
from relay.ir.scopes import Scopes
from relay.ir.source import Span
from relay.ir.traversal import Task, trampoline
from relay.ir.types import FuncType, RefType, TypeCall


class Refusal(RelayError):
    """Says in full why a program cannot be exported."""


@contextmanager
def locate_refusals(what: str, span: Span | None) -> Iterator[None]:
    try:
        yield
    except (Refusal, RelayInternalError) as refusal:
        raise refusal.at(span) from refusal.__cause__
    except RelayError as error:
        reason = error.message.removeprefix(f"{what}: ")
        raise Refusal(f"cannot export {what} to ONNX: {reason}", span or error.span) from None


class Evaluator(Translator, Tracer):
    """A function of more than `COPIES_PER_NODE` nodes that is called again becomes an ONNX function."""

    def __init__(self, module: IRModule, graph: OnnxGraph) -> None:
        Translator.__init__(self, graph)
        Tracer.__init__(self, module)
        self.omitted: dict[Expr, TracedValue] = {}
        """The values of constants whose data the text left out."""
        self._large_calls: set[object] = set()
        self._outlined: dict[object, tuple[OnnxGraph, TracedValue]] = {}

    @property
    def depth(self) -> int:
        return self.graph.depth

    def run(self, closure: TracedFunction, args: Sequence[TracedValue]) -> TracedValue:
        return trampoline(self._call(closure, args, None, closure.definition.function.span))

    def run_loop(self, root: Expr) -> TracedValue:
        code = Scopes(root)
        return trampoline(self.trace_block(Frame(code, None), code.outermost, None))

    def trace_leaf(self, node: Expr) -> TracedValue:
        if not isinstance(node, OmittedConstant):
            return self.intern_constant(node) if isinstance(node, Constant) else node
        if node not in self.omitted:
            problem = f"{node.reference} has no data, as the metadata section is left out"
            raise Refusal(f"{problem}; give a weight of that name", node.span)
        return self.omitted[node]

    def narrow(self, value: TracedValue, use: Expr) -> TracedValue:
        return refine_value(value, use.known_type)

    def trace_call(
        self, callee: TracedValue, args: list[TracedValue], call: Call, loop: LoopBuilder | None
    ) -> Task[TracedValue]:
        if isinstance(callee, TracedFunction):
            return (yield self._call(callee, args, loop, call.span))
        if isinstance(callee, Constructor):
            return DataValue(callee, *args)
        with locate_refusals(callee.name, call.span):
            return self.translate(callee, args, call)

    def trace_other(self, frame: Frame, node: Expr, loop: LoopBuilder | None) -> Task[TracedValue]:
        if isinstance(node, OnnxNode):
            return self.emit(node, [self.look_up(frame, child) for child in node.children], None)
        if not isinstance(node, Match):
            raise Refusal("cannot export a reference to ONNX, whose values never change", node.span)
        for arm, clause in zip(frame.code.inner[node], node.clauses):
            bound: list[TracedValue] = []
            if match_pattern(clause.lhs, self.look_up(frame, node.data), bound):
                frame.values.update(zip(clause.lhs.variables(), bound))
                return (yield self.trace_block(frame, arm, loop))
        raise Refusal("cannot export this match to ONNX: no arm fits its value", node.span)

    def trace_branch(self, frame: Frame, node: If, loop: LoopBuilder | None) -> Task[TracedValue]:
        condition, outer, arms = self.look_up(frame, node.cond), self.graph, frame.code.inner[node]
        if isinstance(condition, Constant):
            return (yield self.trace_block(frame, arms[0 if condition.item() else 1], loop))
        branches = []
        for name, arm in zip(("then", "else"), arms):
            with locate_refusals("this if", node.span):
                self.graph = graph = outer.inner(name)
            branches.append((graph, (yield self.trace_block(frame, arm, loop))))
        self.graph = outer
        with locate_refusals("this if", node.span):
            return merge_branches(outer, condition, branches, loop, _layer(node.span))

    def _call(
        self, closure: TracedFunction, args: Sequence[TracedValue], loop: LoopBuilder | None, span: Span | None
    ) -> Task[TracedValue]:
        if loop and closure is loop.closure:
            return loop.again(args)
        with locate_refusals("this call", span):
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

    def _check_recursion(self, function: Function, args: Sequence[TracedValue]) -> None:
        depth = self.entered.get(function)
        # Recursion over a list ends with the list, whatever the inputs are.
        if depth is not None and depth < self.graph.depth and DataValue not in map(type, list_leaves(tuple(args))):
            raise RelayError("its depth of recursion depends on the inputs, and only tail calls can become a Loop")

    def _expand(self, closure: TracedFunction, args: Sequence[TracedValue], span: Span | None) -> Task[TracedValue]:
        cycle = self.structure.cycle(closure.definition)
        if cycle is None or not _carries_only_tensors(closure.definition.function, cycle, args):
            return (yield self.inline(closure, args, None))
        outer = self.graph
        with locate_refusals("this loop", span):
            loop = LoopBuilder(closure, cycle, outer, args)
        self.graph = loop.body
        outcome = yield self.inline(closure, loop.args, loop)
        self.graph = outer
        with locate_refusals("this loop", span):
            return loop.close(outcome, _layer(span))

    def _call_outlined(
        self, key: object, closure: TracedFunction, args: tuple[TracedValue, ...], span: Span | None
    ) -> Task[TracedValue]:
        if key not in self._outlined:
            outer, large_calls = self.graph, self._large_calls
            self.graph, self._large_calls = OnnxGraph(closure.name, outer.depth), set()
            params = [arg if is_small(arg) else self.graph.add_input(arg.known_type) for arg in list_leaves(args)]
            result = yield self._expand(closure, unflatten_like(args, params), span)
            self.graph.close([leaf for leaf in list_leaves(result) if isinstance(leaf, Wire)])
            self._outlined[key] = self.graph, result
            self.graph, self._large_calls = outer, large_calls
        body, result = self._outlined[key]
        inputs = [*(arg for arg in list_leaves(args) if not is_small(arg)), *body.captured]
        types = [wire.known_type for wire in body.outputs]
        wires = iter(self.graph.add(body, inputs, types, {}, _layer(span)))
        return unflatten_like(result, (next(wires) if isinstance(leaf, Wire) else leaf for leaf in list_leaves(result)))


def _layer(span: Span | None) -> str | None:
    return span.layer if span else None


def _signature(value: TracedValue) -> object:
    """What decides the nodes that a call leaves. A small constant may be a size or a scale, which rules look at."""
    if isinstance(value, tuple):
        return tuple(map(_signature, value))
    return value.known_type if isinstance(value, OnnxTensor) and not is_small(value) else id(value)


def _carries_only_tensors(function: Function, cycle: Cycle, args: Sequence[TracedValue]) -> bool:
    parts = function.ret_type.walk() if function.ret_type else ()
    changing = tuple(arg for arg, unchanged in zip(args, cycle.unchanged) if not unchanged)
    return holds_only_tensors(changing) and not any(isinstance(ty, TypeCall | FuncType | RefType) for ty in parts)
