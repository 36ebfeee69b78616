"""The table of derivatives.

A rule gives the gradient of an operator's first input. It takes the gradient of the result, the call itself, and then
the operator's inputs and attributes, all typed, and builds with `relay.ir.build`. A rule for other inputs lists their
positions, and is first told which one is wanted:

    @rule("multiply", wrt=(0, 1))
    def multiply(wrt: int, grad: Expr, result: Call, lhs: Expr, rhs: Expr) -> Expr:
        return sum_like(grad * lhs, rhs) if wrt else sum_like(grad * rhs, lhs)

What it returns has the input's shape, and is converted to its dtype. No gradient flows to the inputs that it does not
list. An operator that has no rule is differentiated as its expansion.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from relay.ir.composite import expand
from relay.ir.nodes import Call, Expr
from relay.ir.op import OperatorTable, op_name
from relay.ir.support.registry import Decorated
from relay.ir.types import TupleType

GradientRule: TypeAlias = Callable[..., Expr]


class Derivative(NamedTuple):
    rules: Mapping[int, GradientRule]
    """By the position of the input."""
    for_unknown_sizes: bool = False
    """Whether they belong to a composite whose expansion is better, but needs to know the shapes."""


DERIVATIVES = OperatorTable[Derivative]("a gradient of", "relay.ir.gradient.rules")
EQUIVALENTS = OperatorTable[Callable[..., Expr]]("an equivalent of", "relay.ir.gradient.rules")
"""Expansions, written as a composite's is, that serve only to differentiate an operator."""


def rule(*names: str, wrt: Sequence[int] = (), for_unknown_sizes: bool = False) -> Callable[[Decorated], Decorated]:
    def register(function: Decorated) -> Decorated:
        rules: dict[int, GradientRule] = {at: partial(function, at) for at in wrt} or {0: function}
        for name in names:
            DERIVATIVES.add(name, Derivative(rules, for_unknown_sizes))
        return function

    return register


def no_gradient(*names: str) -> None:
    """Declares operators whose derivative is zero wherever it exists."""
    for name in names:
        DERIVATIVES.add(name, Derivative({}))


def find_rules(call: Call) -> Mapping[int, GradientRule] | None:
    """The rules of a typed call, by the position of the input. None if its operator has none."""
    if (derivative := DERIVATIVES.get(op_name(call) or "")) is None:
        return None
    is_needless = derivative.for_unknown_sizes and TupleType(node.checked_type for node in (call, *call.args)).is_static
    return None if is_needless else derivative.rules


def find_expansion(call: Call) -> Expr | None:
    """What to differentiate in place of a call that has no rules."""
    define = EQUIVALENTS.get(op_name(call) or "")
    return define(*call.args, **call.attrs) if define else expand(call)
