"""Runs as much of a program as does not depend on its inputs, and writes out the rest.

A value is either known, at least in its outermost form, or stands for a variable of the program that is being written.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from relay.ir.analysis.call_graph import sort_callees_first
from relay.ir.analysis.effects import Effects
from relay.ir.build import LetChain, tuple_of
from relay.ir.dims import SizeVar
from relay.ir.errors import RelayError
from relay.ir.inference import infer_expr, infer_module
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
    TupleGetItem,
    Var,
)
from relay.ir.op import declaration_of
from relay.ir.passes.cleanup.fold_constants import make_folder
from relay.ir.passes.pipeline.manager import is_optimized, map_functions
from relay.ir.passes.table import register_pass
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternVar
from relay.ir.rewrites.copies import copy_with_fresh_vars
from relay.ir.scopes import Block
from relay.ir.traversal import Task, trampoline
from relay.ir.types import TensorType, Type, TypeVar
from relay.ir.variables import free_vars

_STEPS, _STEPS_PER_NODE = 10_000, 10
"""How many nodes may be evaluated for one global. Recursion that takes more is left to run with the program."""
_ALL_STEPS, _ALL_STEPS_PER_NODE = 100_000, 20
"""And for all together, or each in a chain of globals would unfold all those after it. Callers go first."""
_ATTEMPTS = 3


@register_pass(opt_level=1)
def PartialEvaluate(module: IRModule) -> IRModule:
    """Computes with what is known: constants, tuples, data values, functions and the contents of references.

    Calls are unfolded, recursive ones as long as their branches are decided. The result is in A-normal form, and
    `DeadCodeElimination` tidies it.
    """
    evaluator = _Evaluator(Effects(infer_module(module)))
    typed = evaluator.effects.module
    callers_first = (typed[name] for name in reversed(sort_callees_first(typed)))
    results = {each: evaluator.specialize(each) for each in callers_first if is_optimized(each)}
    try:
        return map_functions(typed, results.__getitem__)
    except RelayError:
        # A size that has become known can clash with another, in a branch that never runs or where two are joined.
        return map_functions(typed, lambda function: _check_function(results[function], typed) or function)


def _check_function(function: Function, module: IRModule) -> Function | None:
    try:
        infer_expr(function, module)
    except RelayError:
        return None
    return function


class _Block(LetChain):
    def __init__(self) -> None:
        super().__init__()
        self.references: set[_Value] = set()
        """Those that it has made, which are sure to differ from each other."""
        self.contents: dict[_Value, _Value] = {}
        """What they are known to hold."""

    def name(self, value: Expr) -> Var:
        return self.bind(Var("x", span=value.span), value)


@dataclass(eq=False)
class _Known:
    """A tuple, a data value or a closure. It is written into the block that made it, once something needs it there."""

    node: Expr
    block: _Block
    fields: list[_Value] = field(default_factory=list)
    frame: _Frame | None = None
    code: Var | None = None


_Value: TypeAlias = "_Known | Expr"
_Frame: TypeAlias = "ChainMap[Expr, _Value]"


class _TooLong(Exception):
    pass


class _Evaluator:
    def __init__(self, effects: Effects) -> None:
        self.effects, self.fold = effects, make_folder(effects.module.functions.values())
        functions = effects.scopes.values()
        self.inner = {owner: blocks for scopes in functions for owner, blocks in scopes.inner.items()}
        self.scopes = {owner: scopes for scopes in functions for owner in scopes.inner}
        self.kept: set[Expr] = {node for node in self.inner if isinstance(node, Function) and _must_stay(node)}
        """The functions whose calls are not unfolded."""
        self.all_steps_left = _ALL_STEPS + _ALL_STEPS_PER_NODE * sum(len(scopes.order) for scopes in functions)

    def specialize(self, root: Function) -> Function:
        self.type_params = set(root.type_params)
        for attempt in range(_ATTEMPTS + 1):
            self.steps_left = _STEPS + _STEPS_PER_NODE * len(self.effects.scopes[root].order)
            self.unfolds = attempt < _ATTEMPTS and self.all_steps_left > 0
            self.active: dict[Expr, list[_Block | None]] = defaultdict(list)
            """For each function, the block in which each of its unfinished calls began."""
            try:
                return trampoline(self.function(root, ChainMap()))
            except _TooLong:
                self.kept.update(function for function, blocks in self.active.items() if len(blocks) > 1)
        return root

    def function(self, function: Function, outer: _Frame) -> Task[Function]:
        params = [param.with_annotation(self.annotation(param.type_annotation, function)) for param in function.params]
        self.active[function].append(None)
        frame = outer.new_child(dict(zip(function.params, params)))
        body = yield self.write_scope(self.inner[function][0], frame)
        self.active[function].pop()
        result = self.annotation(function.ret_type, function)
        return Function(params, body, result, function.type_params, function.attrs, function.span)

    def annotation(self, ty: Type | None, function: Function) -> Type | None:
        """The type parameters of a function that has been unfolded are gone, so inference must find such types anew."""
        variables = {part for part in ty.walk() if isinstance(part, TypeVar)} if ty else set()
        return ty if variables <= {*self.type_params, *function.type_params} else None

    def write_scope(self, scope: Block, frame: _Frame) -> Task[Expr]:
        block = _Block()
        value = yield self.run(scope, frame, block)
        return block.close((yield self.code(value)))

    def code(self, value: _Value) -> Task[Expr]:
        if isinstance(value, Expr):
            return value
        if value.code is None:
            value.code = Var("x", span=value.node.span)
            if isinstance(value.node, Function):
                assert value.frame is not None
                node = yield self.function(value.node, value.frame)
            else:
                parts = yield self.codes(value.fields)
                node = value.node.with_children([*parts, *value.node.children[len(parts) :]])
            value.block.bind(value.code, node)
        return value.code

    def codes(self, values: list[_Value]) -> Task[list[Expr]]:
        codes = []
        for value in values:
            codes.append(value if isinstance(value, Expr) else (yield self.code(value)))
        return codes

    def run(self, scope: Block, frame: _Frame, block: _Block) -> Task[_Value]:
        self.steps_left -= len(scope.nodes) + 1
        self.all_steps_left -= len(scope.nodes) + 1
        if self.steps_left < 0:
            raise _TooLong
        for node in scope.nodes:
            # The variable of a recursive function comes before the function.
            named = self.scopes[scope.owner].let_values.get(node, node)
            if isinstance(named, Function) and named not in frame.maps[0]:
                frame[named] = (
                    block.name(copy_with_fresh_vars(named)) if _is_kernel(named) else _Known(named, block, frame=frame)
                )
            if named is not node:
                frame[node] = yield self.refine_value(frame.get(named, named), named, node.checked_type, block)
            elif node.children and not isinstance(node, Function):
                frame[node] = yield self.value(node, frame, block)
        return frame.get(scope.result, scope.result)

    def value(self, node: Expr, frame: _Frame, block: _Block) -> Task[_Value]:
        operands = node.children[:1] if isinstance(node, If | Match) else node.children
        values = [frame.get(operand, operand) for operand in operands]
        match node, values[0]:
            case Let(), _:
                return values[-1]
            case Tuple(), _:
                return _Known(node, block, values)
            case TupleGetItem(_, index), _Known(fields=fields):
                return fields[index]
            case RefRead(), reference if reference in block.contents:
                return block.contents[reference]
            case If(), Constant() as condition:
                return (yield self.run(self.inner[node][0 if condition.item() else 1], frame, block))
            case Match(_, clauses), data:
                for scope, clause in zip(self.inner[node], clauses):
                    if (fits := _fits(clause.lhs, data, frame)) is None:
                        break
                    if fits:
                        return (yield self.run(scope, frame, block))
            case Call(), _:
                if (result := (yield self.call(node, values[-1], values[:-1], block))) is not None:
                    return result
        return (yield self.left_to_run(node, values, frame, block))

    def call(self, node: Call, callee: _Value, args: list[_Value], block: _Block) -> Task[_Value | None]:
        if isinstance(callee, Constructor):
            return _Known(Call(callee, node.args, span=node.span), block, args)
        if isinstance(callee, GlobalVar) and callee in self.effects.module:
            callee = _Known(self.effects.module[callee], block, frame=ChainMap())
        if not isinstance(callee, _Known):
            return None if node in self.effects else self.compute_call(node, args, block)
        function, outer = callee.node, callee.frame
        assert isinstance(function, Function) and outer is not None
        # Recursion from within a branch that is not decided would never end.
        if not self.unfolds or function in self.kept or self.active[function][-1:] not in ([], [block]):
            return None
        self.active[function].append(block)
        frame = outer.new_child()
        for param, arg, value in zip(function.params, node.args, args):
            frame[param] = yield self.refine_value(value, arg, param.checked_type, block)
        result = yield self.run(self.inner[function][0], frame, block)
        self.active[function].pop()
        return (yield self.refine_value(result, function.body, function.checked_type.ret_type, block))

    def compute_call(self, node: Call, args: list[_Value], block: _Block) -> _Value | None:
        """The result of an operator on constants. As in `FoldConstant`, a call that fails or is large is left."""
        declaration, literals = declaration_of(node), [literal for literal in map(_literal, args) if literal]
        if not declaration or declaration.is_quantized or not args or len(literals) < len(args):
            return None
        result = self.fold(Call(node.op, literals, node.attrs))
        return None if result is None else _as_value(result, node, block)

    def refine_value(self, value: _Value, source: Expr, declared: Type, block: _Block) -> Task[_Value]:
        """The value of `source` in a place of the `declared` type. A size that this states must still be checked."""
        given = source.known_type or declared  # A global or a constructor has none of its own.
        if given == declared or declared.has_variables or all(each.is_static for each in _tensors_within(given)):
            return value
        return block.bind(Var("x", declared, source.span), (yield self.code(value)))

    def left_to_run(self, node: Expr, values: list[_Value], frame: _Frame, block: _Block) -> Task[Var]:
        children = yield self.codes(values)
        for arm in self.inner.get(node, ()):
            variables: dict[Expr, Var] = {var: var.with_annotation(None) for var in arm.variables}
            frame.update(variables)
            children += [*variables.values(), (yield self.write_scope(arm, frame))]
        var = block.name(node.with_children(children))
        if isinstance(node, RefCreate):
            block.references.add(var)
            block.contents[var] = values[0]
        elif isinstance(node, RefWrite) and values[0] in block.references:
            block.contents[values[0]] = values[1]
        elif node in self.effects and not isinstance(node, RefRead):
            block.contents.clear()
        return var


def _is_marked(function: Function) -> bool:
    return any(function.attrs.get(mark) for mark in ("Primitive", "Composite", "Compiler", "SkipOptimization"))


def _is_kernel(function: Function) -> bool:
    return _is_marked(function) and not free_vars(function)


def _must_stay(function: Function) -> bool:
    """A named size means something only within the function whose parameters give it."""
    sizes = (size for tensor in _tensors_within(function.checked_type) for size in tensor.shape)
    return _is_marked(function) or any(isinstance(size, SizeVar) for size in sizes)


def _tensors_within(ty: Type) -> list[TensorType]:
    return [part for part in ty.walk() if isinstance(part, TensorType)]


def _fits(pattern: Pattern, value: _Value, frame: _Frame) -> bool | None:
    """Binds the pattern's variables as far as it gets. None means that only a run can tell."""
    if isinstance(pattern, PatternVar):
        frame[pattern.var] = value
    if not isinstance(pattern, PatternConstructor | PatternTuple):
        return True
    if not isinstance(value, _Known):
        return None
    if isinstance(pattern, PatternConstructor):
        constructor = value.node.children[-1]
        if isinstance(constructor, Constructor) and constructor.name_hint != pattern.constructor.name_hint:
            return False
    parts = [_fits(part, field, frame) for part, field in zip(pattern.patterns, value.fields)]
    return False if False in parts else None if None in parts else True


def _literal(value: _Value) -> Expr | None:
    if isinstance(value, _Known) and isinstance(value.node, Tuple):
        fields = [field for field in value.fields if isinstance(field, Constant)]
        return tuple_of(fields) if len(fields) == len(value.fields) else None
    return value if isinstance(value, Constant) else None


def _as_value(result: object, node: Expr, block: _Block) -> _Value:
    if isinstance(result, tuple):
        return _Known(Tuple([], node.span), block, [_as_value(each, node, block) for each in result])
    return Constant(result, node.span)
