"""The gradient of any program. It runs on duals, and records on a tape how to carry their gradients back.

A block is cut into stretches of dataflow, between its calls, branches and uses of references. A stretch computes on
plain tensors. It adds one function to the tape, which is its backward sweep followed by the tape's earlier content.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from relay.ir.build import LetChain, call, const, const_like, first_field, project, tuple_of
from relay.ir.composites.shapes import fields_of
from relay.ir.errors import RelayError
from relay.ir.gradient.backward import BackwardSweep, Gradient, densify_gradient, holds_floats
from relay.ir.gradient.duals import GRADIENT, SEED, TAPE, TO_DUAL, VALUE, Duals, accumulate_gradient, make_dual, read
from relay.ir.gradient.like import copy_node, map_tensors, zeros_like
from relay.ir.module import IRModule
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    Var,
)
from relay.ir.op import Op
from relay.ir.patterns import Clause
from relay.ir.scopes import Block, Scopes
from relay.ir.traversal import Task, trampoline
from relay.ir.types import UNIT, RefType, TupleType, Type, holds_tensors


def differentiate_with_tape(module: IRModule, name: str, params: Sequence[Var], duals: Duals) -> Expr:
    """The body of the gradient of the typed function `name`, in terms of `params`."""
    function = module[name]
    forward = _Taper(function, duals).tape_function()
    while duals.untaped:
        callee = duals.untaped.pop()
        duals.added[duals.name_taped(callee)] = _Taper(module[callee], duals).tape_function()
    lets, result_type = LetChain(), function.checked_type.ret_type
    try:
        tape = lets.bind(Var("tape", TAPE), RefCreate(Function([], Tuple([]), UNIT)))
        types = [param.checked_type for param in params]
        args = [
            lets.bind(Var("dual", duals.type(ty)), duals.convert_value(x, ty, TO_DUAL)) for x, ty in zip(params, types)
        ]
        result = lets.bind(Var("result", duals.type(result_type)), forward(*args, tape))
        value = lets.bind(Var("value"), duals.convert_value(result, result_type, VALUE))
        lets.bind(Var("_"), duals.convert_value(*first_field(result, result_type), SEED))
        lets.bind(Var("_"), read(tape)())
        gradients = [duals.convert_value(*pair, GRADIENT) for pair in zip(args, types)]
        duals.finish()
    except RelayError as error:
        raise RelayError(f"cannot differentiate this function: {error.message}", function.span) from None
    return lets.close(Tuple([value, Tuple(gradients)]))


class _StretchSweep(BackwardSweep):
    """A run may leave a result of a stretch unused. Its gradient is then zero, and must not become NaN on the way back.

    So each gradient comes with a bool, for whether any result that it comes from got a gradient.
    """

    def __init__(self, results: Iterable[Expr], sources: Container[Expr]) -> None:
        super().__init__(results, sources)
        self._is_used: dict[Expr, Expr] = {}
        self._current: Expr = const(True, "bool")

    def seed(self, result: Expr, gradient: Expr) -> None:
        self._current = call("any", call("not_equal", gradient, const_like(0, gradient)))
        self.add(result, gradient)

    def carry_back(self, node: Expr, gradient: Gradient) -> None:
        self._current = self._is_used[node]
        super().carry_back(node, gradient)

    def add(self, node: Expr, gradient: Gradient) -> None:
        if node in self.active and (earlier := self._is_used.setdefault(node, self._current)) is not self._current:
            self.gradients[node] = _clear_unused(self.gradients[node], earlier)
            gradient = _clear_unused(gradient, self._current)
            self._is_used[node] = call("logical_or", earlier, self._current)
        super().add(node, gradient)

    def run(self) -> dict[Expr, Gradient]:
        return {source: _clear_unused(gradient, self._is_used[source]) for source, gradient in super().run().items()}


def _clear_unused(gradient: Gradient, is_used: Expr) -> Gradient:
    """Only NaNs are replaced, since a gradient that happens to be zero still has a gradient of its own."""
    if isinstance(gradient, dict):
        return {index: _clear_unused(part, is_used) for index, part in gradient.items()}

    def clear(part: Expr) -> Expr:
        return call("where", call("logical_or", is_used, call("equal", part, part)), part, const_like(0, part))

    return map_tensors(gradient, clear)


class _Taper:
    """Tapes one global function and the functions within it."""

    def __init__(self, function: Function, duals: Duals) -> None:
        self.function, self.duals = function, duals
        self.scopes = scopes = Scopes(function)
        self.names: dict[Expr, Var] = {}
        """The variable that holds the taped form of each node that is not dataflow."""
        self.plain: dict[Expr, Expr] = {}
        """The value, without references, of each node that is a tensor or a tuple of them."""
        self.references: dict[Expr, Expr] = {}
        """Where the gradient is summed, for each tensor among those values that has one."""
        self.uses = Counter(part for node in scopes.order for part in scopes.list_sources(node))
        self.useful: set[Expr] = set()
        """The nodes that may get a gradient."""
        for node in reversed(scopes.order):
            if not self._is_dataflow(node) or (node in self.useful and holds_floats(node.checked_type)):
                self.useful.update(scopes.list_sources(node))

    def tape_function(self) -> Function:
        return trampoline(self._function(self.function))

    def _is_dataflow(self, node: Expr) -> bool:
        if isinstance(node, Call) and not isinstance(node.op, Op):
            return False
        if isinstance(node, If | Match) or (isinstance(node, Var) and node not in self.scopes.let_values):
            return False
        return all(holds_tensors(each.known_type) for each in (node, *self.scopes.list_sources(node)))

    def _function(self, node: Function) -> Task[Function]:
        params, tape = list(map(self._name, node.params)), Var("tape", TAPE)
        body = yield self._block(self.scopes.inner[node][0], tape)
        result_type = self.duals.annotation(node.checked_type.ret_type)
        return Function([*params, tape], body, result_type, node.type_params, span=node.span)

    def _block(self, block: Block, tape: Var) -> Task[Expr]:
        lets = LetChain()
        stretch: list[Expr] = []
        for node in block.nodes:
            operands = self.scopes.list_sources(node)
            if self._is_dataflow(node):
                self.plain[node] = copy_node(node, [self.plain[part] for part in operands])
                stretch.append(node)
            elif isinstance(node, Let | Var) and operands:
                if isinstance(operands[0], Function):
                    self.names[node] = self._name(operands[0])
                else:
                    self._record(stretch, lets, tape)
                    lets.bind(self._name(node), self._dual(operands[0]))
            elif operands:
                self._record(stretch, lets, tape)
                lets.bind(self._name(node), (yield self._tape_node(node, tape)))
        self._record(stretch, lets, tape)
        return lets.close(self._dual(block.result))

    def _tape_node(self, node: Expr, tape: Var) -> Task[Expr]:
        """The taped form of a node that is not dataflow."""
        match node:
            case Function():
                return (yield self._function(node))
            case If(cond):
                then = yield self._block(self.scopes.inner[node][0], tape)
                otherwise = yield self._block(self.scopes.inner[node][1], tape)
                return If(self._dual(cond), then, otherwise, node.span)
            case Match(data, clauses):
                arms = []
                for block, clause in zip(self.scopes.inner[node], clauses):
                    arms.append(Clause(self.duals.pattern(clause.lhs, self._name), (yield self._block(block, tape))))
                return Match(self._dual(data), arms, node.complete, node.span)
            case Call(Constructor() as constructor, args):
                return Call(self.duals.constructor(constructor), map(self._dual, args), span=node.span)
            case Call(Op() as annotation, args, attrs):  # Only annotations take more than tensors.
                return Call(annotation, map(self._dual, args), attrs, span=node.span)
            case Call(callee, args):
                return Call(self._dual(callee), [*map(self._dual, args), tape], span=node.span)
        return node.with_children(list(map(self._dual, node.children)))

    def _name(self, node: Expr) -> Var:
        if node not in self.names:
            ty = node.checked_type
            hint = node.name_hint if isinstance(node, Var) else "function" if isinstance(node, Function) else "dual"
            var = self.names[node] = Var(hint, None if isinstance(node, Function) else self.duals.annotation(ty))
            if holds_tensors(ty):
                self.plain[node] = self._unpack_dual(var, ty)
        return self.names[node]

    def _unpack_dual(self, dual: Expr, ty: Type) -> Expr:
        if isinstance(ty, TupleType):
            return tuple_of(map(self._unpack_dual, fields_of(dual), ty.fields))
        if not holds_floats(ty):
            return dual
        value = project(dual, 0)
        self.references[value] = project(dual, 1)
        return value

    def _dual(self, node: Expr) -> Expr:
        if node in self.names:
            return self.names[node]
        return (
            self.duals.name_taped(node.name_hint) if isinstance(node, GlobalVar) else self._pack_dual(self.plain[node])
        )

    def _pack_dual(self, value: Expr) -> Expr:
        if isinstance(value.checked_type, TupleType):
            return Tuple(map(self._pack_dual, fields_of(value)))
        if value in self.references:
            return Tuple([value, self.references[value]])
        return make_dual(value) if holds_floats(value.checked_type) else value

    def _record(self, stretch: list[Expr], lets: LetChain, tape: Var) -> None:
        """Ends a stretch of dataflow: names the tensors that are used outside it, and puts its sweep on the tape."""
        inner_uses = Counter(part for node in stretch for part in self.scopes.list_sources(node))
        outputs: dict[Expr, Var] = {}
        useful: dict[Expr, None] = {}

        def named(tensor: Expr) -> Expr:
            if tensor in self.references or isinstance(tensor, Var | Constant):
                return tensor
            if tensor not in outputs:
                outputs[tensor] = lets.bind(Var("value", tensor.checked_type), tensor)
            if node in self.useful:
                useful[tensor] = None
            return outputs[tensor]

        for node in stretch:
            if self.uses[node] > inner_uses[node]:
                self.plain[node] = map_tensors(self.plain[node], named)
        stretch.clear()
        sweep = _StretchSweep(useful, self.references)
        references: dict[Expr, Expr] = {}
        for tensor in useful:
            if tensor in sweep.active:
                value = outputs[tensor]
                total = Var("gradient", RefType(value.checked_type))
                references[value] = lets.bind(total, RefCreate(zeros_like(value)))
                sweep.seed(tensor, read(references[value]))
        backward = LetChain()
        for source, gradient in sweep.run().items():
            backward.bind(Var("_"), accumulate_gradient(self.references[source], densify_gradient(gradient, source)))
        self.references.update(references)
        if backward.bindings:
            earlier = lets.bind(Var("earlier"), RefRead(tape))
            lets.bind(Var("_"), RefWrite(tape, Function([], backward.close(earlier()), UNIT)))
