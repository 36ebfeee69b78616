"""Turns a checked function, once, into flat lists of steps over numbered registers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from relay.interp.compilers import find_external_action
from relay.interp.sequence import pack_tuple
from relay.interp.size_checks import check_sizes, inherit_sizes, make_check
from relay.interp.values import DataValue, Reference, Value
from relay.ir.inference.signatures import find_names
from relay.ir.nodes import (
    Call,
    Constructor,
    Expr,
    Function,
    If,
    Let,
    Match,
    OmittedConstant,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.op import Op
from relay.ir.patterns import Pattern
from relay.ir.scopes import Block, Scopes
from relay.ir.traversal import Task, trampoline
from relay.ir.types import FuncType, RefType, Type

APPLY, BRANCH, TAIL_CALL, RETURN, CALL, JUMP, MATCH, CLOSE = range(8)


class Instruction(NamedTuple):
    """
    APPLY      `target` gets `action(*operands)`.
    BRANCH     Go to step `action` if the operand is false.
    JUMP       `target` gets the operand, and execution goes on at step `action`.
    MATCH      `action` is a list of arms: a pattern, the registers of its variables, and its first step.
    CALL       `target` gets the result of the last operand applied to the others. A TAIL_CALL returns it.
    CLOSE      `target` gets a closure of the code `action[0]` over the registers `action[1]`, which may include it.
    RETURN     The operand is the function's result.
    """

    kind: int
    target: int
    action: Any
    operands: tuple[int, ...]
    dead: tuple[int, ...]
    """Registers that no later step reads."""
    node: Expr


@dataclass(eq=False, slots=True)
class Code:
    """A frame starts as the arguments, then the captured values, then a copy of `rest`."""

    function: Function
    steps: list[Instruction] = field(default_factory=list)
    rest: list[Value] = field(default_factory=list)


class Compiler:
    """Compiles one global function and the functions within it."""

    def __init__(
        self,
        root: Function,
        leaf_value: Callable[[Expr], Value],
        action_for: Callable[[Expr], Callable[..., Value]],
        revise: Callable[[list[PendingStep]], list[PendingStep]],
        external_action: Callable[[Function], Callable[..., Value] | None] = find_external_action,
    ) -> None:
        """`action_for` gives what computes an operator call or omitted constant. The rest are the backend's."""
        self.leaf_value, self.action_for, self.revise = leaf_value, action_for, revise
        self.external_action = external_action
        self.scopes = Scopes(root)
        self.codes: dict[Function, tuple[Code, list[Expr]]] = {}
        """Each function's code, and the nodes whose values it captures."""
        self.sizes: dict[Expr, Var] = {}
        """The register for what each function's named dimensions stand for. Most programs have none."""
        functions = [node for node in self.scopes.inner if isinstance(node, Function)]
        variables = (var.known_type for var, _ in self.scopes.bindings)
        if find_names([*variables, *(function.ret_type for function in functions)]):
            self.sizes = {function: Var("sizes") for function in functions}

    def compile(self, code: Code) -> None:
        """Fills in `code`, which is that of the root."""
        for node in self.scopes.order:
            if isinstance(node, Function):
                inner = code if node is code.function else Code(node)
                self.codes[node] = inner, _FunctionCompiler(self, inner).compile()


@dataclass(slots=True)
class PendingStep:
    """A step with nodes in place of registers, which are numbered last."""

    kind: int
    target: Expr | None
    action: Any
    operands: list[Expr]
    node: Expr


class _FunctionCompiler:
    def __init__(self, outer: Compiler, code: Code) -> None:
        self.outer, self.scopes, self.code, self.function = outer, outer.scopes, code, code.function
        self.steps: list[PendingStep] = []
        self.own: dict[Expr | None, None] = {}
        self.sizes = outer.sizes.get(self.function)

    def compile(self) -> list[Expr]:
        function = self.function
        if self.sizes:
            self.bind_sizes(self.sizes)
        if action := self.outer.external_action(function):
            result = Var("result")
            self.emit(APPLY, result, action, function.params, function)
            self.emit(RETURN, None, None, [result], function)
        else:
            trampoline(self.block(self.scopes.inner[function][0], None))
        self.steps = self.outer.revise(self.steps)
        self.own.update({step.target: None for step in self.steps})
        used = {operand: None for step in self.steps for operand in step.operands}
        params = set(function.params)
        outside = [node for node in used if node not in self.own and node not in params]
        captured = [node for node in outside if node.children or isinstance(node, Var | OmittedConstant)]
        leaves = [node for node in outside if not (node.children or isinstance(node, Var | OmittedConstant))]
        numbers = {key: number for number, key in enumerate([*function.params, *captured, *leaves, *self.own])}
        self.code.rest = [*map(self.outer.leaf_value, leaves), *[None] * len(self.own)]
        self.code.steps = self.assign_registers(numbers, kept=set(leaves))
        return captured

    def bind_sizes(self, sizes: Var) -> None:
        """Steps that give the parameters' named dimensions their sizes. Those of captured values have theirs."""
        function, outer = self.function, self.outer
        names = find_names(param.known_type for param in function.params)
        names -= find_names(node.known_type for node in outer.scopes.list_captured(function))
        enclosing = self.scopes.home[function].block.function
        around = [] if enclosing is function else [outer.sizes[enclosing]]
        self.emit(APPLY, sizes, partial(inherit_sizes, names), around, function)
        for param in function.params:
            if find_names([ty := param.checked_type]):
                self.emit(APPLY, None, partial(check_sizes, ty, ty, f"%{param.name_hint}"), [param, sizes], function)

    def assign_registers(self, numbers: dict[Expr | None, int], kept: set[Expr]) -> list[Instruction]:
        """Jumps only go forwards, so a register is dead after the last step in the list that reads it."""
        steps, read_later = [], set[object](kept)
        for step in reversed(self.steps):
            kind, target, action, operands = step.kind, step.target, step.action, step.operands
            dead = {operand for operand in operands if operand not in read_later}
            read_later |= dead
            registers = tuple([numbers[operand] for operand in operands])
            if kind == CLOSE:
                action, registers = (action, registers), ()
            elif kind == MATCH:
                action = [(pattern, [numbers[var] for var in pattern.variables()], first) for pattern, first in action]
            dead_registers = tuple([numbers[operand] for operand in dead])
            steps.append(Instruction(kind, numbers[target], action, registers, dead_registers, step.node))
        return steps[::-1]

    def emit(self, kind: int, target: Expr | None, action: Any, operands: Iterable[Expr], node: Expr) -> PendingStep:
        """A let and its variable need no register of their own."""
        step = PendingStep(kind, target, action, list(map(self.scopes.resolve, operands)), node)
        self.steps.append(step)
        return step

    def block(self, block: Block, join: If | Match | None) -> Task[PendingStep | None]:
        """Steps that give its result to `join`, or return it. Gives the jump that needs to know where `join` ends."""
        result, tail = block.result, self.scopes.find_tail(block) if join is None else None
        for node in (node for node in block.nodes if not isinstance(node, Let)):
            is_tail = node is tail
            if isinstance(node, If | Match):
                yield self.choice(node, None if is_tail else node)
                if is_tail:
                    return None
            elif self.simple(node, is_tail=is_tail and not self.must_check_result(node)):
                return None
        if join is not None:
            return self.emit(JUMP, join, None, [result], join)
        self.narrow(result, self.function.ret_type, "the result", self.function, self.sizes)
        self.emit(RETURN, None, None, [result], self.function)
        return None

    def must_check_result(self, result: Expr) -> bool:
        return bool(make_check(result.known_type, self.function.ret_type, "", by_name=bool(self.sizes)))

    def choice(self, node: If | Match, join: If | Match | None) -> Task[None]:
        blocks, jumps = self.scopes.inner[node], []
        if isinstance(node, If):
            branch = self.emit(BRANCH, None, None, [node.cond], node)
            jumps.append((yield self.block(blocks[0], join)))
            branch.action = len(self.steps)
            jumps.append((yield self.block(blocks[1], join)))
        else:
            arms: list[tuple[Pattern, int]] = []
            self.emit(MATCH, None, arms, [node.data], node)
            for block, clause in zip(blocks, node.clauses):
                self.own.update(dict.fromkeys(block.variables))
                arms.append((clause.lhs, len(self.steps)))
                jumps.append((yield self.block(block, join)))
            self.own[node] = None
        for jump in filter(None, jumps):
            jump.action = len(self.steps)

    def simple(self, node: Expr, *, is_tail: bool) -> bool:
        """Steps for a node that does not branch. True if they end the function."""
        match node:
            case Call(op=Op()):
                self.emit(APPLY, node, self.outer.action_for(node), node.args, node)
            case Call(op=Constructor() as constructor):
                self.narrow_arguments(node, constructor.inputs)
                self.emit(APPLY, node, partial(DataValue, constructor), node.args, node)
            case Call():
                return self.function_call(node, is_tail=is_tail)
            case Function():
                code, captured = self.outer.codes[node]
                self.emit(CLOSE, node, code, captured, node)
            case Var() if node in self.scopes.let_values:
                self.narrow(self.scopes.let_values[node], node.known_type, f"%{node.name_hint}", node, self.sizes)
            case RefWrite(Expr(known_type=RefType() as ty), value):
                self.narrow(value, ty.value, "the value written", node, self.sizes)
                self.emit(APPLY, node, _write, node.children, node)
            case OmittedConstant():
                self.emit(APPLY, node, self.outer.action_for(node), (), node)
            case TupleGetItem():
                self.emit(APPLY, node, itemgetter(node.index), node.children, node)
            case _ if node.children:
                self.emit(APPLY, node, _ACTIONS[type(node)], node.children, node)
        return False

    def function_call(self, call: Call, *, is_tail: bool) -> bool:
        signature, check = call.op.known_type, None
        if isinstance(signature, FuncType):
            self.narrow_arguments(call, signature.arg_types)
            # A size may also have reached a name of the result from within a data value, which no check looks into.
            check = make_check(signature.ret_type, call.known_type, "the result", by_name=False)
        self.emit(TAIL_CALL if is_tail and not check else CALL, call, None, call.children, call)
        if check:
            self.emit(APPLY, None, check, [call], call)
        return is_tail and not check

    def narrow_arguments(self, call: Call, types: Sequence[Type]) -> None:
        sizes = Var("sizes") if find_names(types) else None
        if sizes:
            self.emit(APPLY, sizes, dict, (), call)
        for position, (arg, expected) in enumerate(zip(call.args, types), 1):
            if sizes and arg.known_type and find_names([expected]):  # Even the caller's `n` is not yet the callee's.
                check = partial(check_sizes, arg.known_type, expected, f"argument {position}")
                self.emit(APPLY, None, check, [arg, sizes], call)
            else:
                self.narrow(arg, expected, f"argument {position}", call)

    def narrow(self, value: Expr, expected: Type | None, what: str, blamed: Expr, sizes: Var | None = None) -> None:
        if check := make_check(value.known_type, expected, what, by_name=bool(sizes)):
            self.emit(APPLY, None, check, [value, sizes] if sizes else [value], blamed)


def _write(reference: Reference, value: Value) -> tuple[()]:
    reference.value = value
    return ()


_ACTIONS: dict[type, Callable[..., Value]] = {
    Tuple: pack_tuple,
    RefCreate: Reference,
    RefRead: attrgetter("value"),
    RefWrite: _write,
}
