"""Programs without branches or references. Their calls are inlined, and their gradient is plain dataflow."""

from collections import ChainMap
from collections.abc import Sequence
from typing import NamedTuple

from relay.ir.build import first_field, tuple_of
from relay.ir.errors import RelayError
from relay.ir.gradient.backward import BackwardSweep, densify_gradient, holds_floats
from relay.ir.gradient.like import copy_node, ones_like, refine_type
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constructor, Expr, Function, GlobalVar, If, Match, RefCreate, RefRead, RefWrite, Var
from relay.ir.op import Op
from relay.ir.scopes import Scopes
from relay.ir.traversal import Task, trampoline
from relay.ir.types import holds_tensors

# Inlining may be exponential, so it stops when it has copied this many nodes, and this many for each in the program.
_LEAST_BUDGET, _BUDGET_PER_NODE = 50_000, 16

_OBSTACLES = {If: "an `if`", Match: "a `match`", Constructor: "a data type"}
_OBSTACLES |= dict.fromkeys((RefCreate, RefRead, RefWrite), "a reference")


class NotStraightLine(RelayError):
    """Its message says what is in the way."""


def differentiate_straight_line(module: IRModule, name: str, params: Sequence[Var], every_field: bool) -> Expr:
    """The body of the gradient of the typed function `name`, in terms of `params`."""
    for param in params:
        if not holds_tensors(param.checked_type):
            raise NotStraightLine(f"a parameter of type {param.checked_type}", param.span)
    inliner = _Inliner(module)
    value = trampoline(inliner.call(inliner.globals[name], params))
    summed = value if every_field else first_field(value, value.checked_type)[0]
    sweep = BackwardSweep([summed], {param for param in params if holds_floats(param.checked_type)})
    sweep.add(summed, ones_like(summed))
    gradients = sweep.run()
    return tuple_of([value, tuple_of([densify_gradient(gradients.get(param), param) for param in params])])


class _Closure(NamedTuple):
    function: Function
    scopes: Scopes
    captured: ChainMap[Expr, Expr]


class _Inliner:
    """Runs a module on expressions in place of tensors."""

    def __init__(self, module: IRModule) -> None:
        self.globals = {var.name_hint: _Closure(module[var], Scopes(module[var]), ChainMap()) for var in module}
        self.closures: dict[Expr, _Closure] = {}
        """A function's value is a variable that stands for its closure, so that tuples can hold it."""
        self.budget = _LEAST_BUDGET
        for closure in self.globals.values():
            self.budget += _BUDGET_PER_NODE * len(closure.scopes.order)
            for node in closure.scopes.order:
                part = node.op if isinstance(node, Call) else node
                if type(part) in _OBSTACLES and not isinstance(node, Constructor):
                    raise NotStraightLine(_OBSTACLES[type(part)], node.span)

    def call(self, closure: _Closure, args: Sequence[Expr]) -> Task[Expr]:
        function, scopes, captured = closure
        own: dict[Expr, Expr] = {
            param: refine_type(arg, param.checked_type) for param, arg in zip(function.params, args)
        }
        values = captured.new_child(own)
        block = scopes.inner[function][0].nodes
        self.budget -= len(block)
        if self.budget < 0:
            raise NotStraightLine("calls that are too many to inline", function.span)
        for node in block:
            if node in own or isinstance(node, Op):
                continue
            if isinstance(node, Function):
                own[node] = self._value_of(_Closure(node, scopes, values))
            elif isinstance(node, GlobalVar):
                own[node] = self._value_of(self.globals[node.name_hint])
            elif node in scopes.let_values and scopes.let_values[node] not in values:
                raise NotStraightLine("recursion", node.span)
            else:
                operands = [own[part] if part in own else values[part] for part in scopes.list_sources(node)]
                if isinstance(node, Call) and not isinstance(node.op, Op):
                    result = yield self.call(self.closures[operands[-1]], operands[:-1])
                    own[node] = refine_type(result, node.checked_type)
                elif isinstance(node, Call) and not all(holds_tensors(operand.checked_type) for operand in operands):
                    raise NotStraightLine("an operator that is applied to a function", node.span)
                else:
                    own[node] = copy_node(node, operands)
        return values[function.body]

    def _value_of(self, closure: _Closure) -> Expr:
        value = Var("closure").set_type(closure.function.checked_type)
        self.closures[value] = closure
        return value
