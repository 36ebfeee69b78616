"""The table of derivatives.

A rule gives the gradient of one input of an operator. It takes the gradient of the result, the call itself, and then
the operator's inputs and attributes, all typed, and builds with `relay.ir.build`:

    @rule("multiply", wrt=1)
    def multiply_rhs(grad: Expr, result: Call, lhs: Expr, rhs: Expr) -> Expr:
        return summed_like(grad * lhs, rhs)

What it returns has the input's shape, and is converted to its dtype. No gradient flows to an input that has no rule,
if the operator has others. An operator that has none is differentiated as its expansion.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from relay.ir.composite import expand
from relay.ir.nodes import Call, Expr
from relay.ir.op import OperatorTable, op_name
from relay.ir.types import TupleType

GradientRule: TypeAlias = Callable[..., Expr]
Decorated = TypeVar("Decorated", bound=GradientRule)


@dataclass
class Derivative:
    rules: dict[int, GradientRule] | None = None
    """By the position of the input."""
    for_unknown_sizes: bool = False
    equivalent: GradientRule | None = None


DERIVATIVES = OperatorTable[Derivative]("a gradient of", "relay.ir.gradient.rules")


def rule(*names: str, wrt: int = 0, for_unknown_sizes: bool = False) -> Callable[[Decorated], Decorated]:
    """Registers the rule for the input at position `wrt` of the operators `names`.

    A rule `for_unknown_sizes` belongs to a composite whose expansion is better, but needs to know the shapes.
    """

    def register(function: Decorated) -> Decorated:
        for name in names:
            derivative = DERIVATIVES.entries.setdefault(name, Derivative())
            derivative.rules = {**(derivative.rules or {}), wrt: function}
            derivative.for_unknown_sizes |= for_unknown_sizes
        return function

    return register


def no_gradient(*names: str) -> None:
    """Declares operators whose derivative is zero wherever it exists."""
    DERIVATIVES.entries.update({name: Derivative({}) for name in names})


def equivalent(*names: str) -> Callable[[Decorated], Decorated]:
    """Registers an expansion, written as a composite's is, that serves only to differentiate the operators `names`."""

    def register(function: Decorated) -> Decorated:
        for name in names:
            DERIVATIVES.entries.setdefault(name, Derivative()).equivalent = function
        return function

    return register


def replace_rules(name: str, rules: Sequence[GradientRule]) -> None:
    """Gives an operator, even a built-in one, a rule for each input in place of whatever it had."""
    DERIVATIVES.entries[name] = Derivative(dict(enumerate(rules)))


def _derivative_of(call: Call) -> Derivative:
    return DERIVATIVES.get(op_name(call) or "") or Derivative()


def find_rules(call: Call) -> Mapping[int, GradientRule] | None:
    """The rules of a typed call, by the position of the input. None if its operator has none."""
    derivative = _derivative_of(call)
    if derivative.for_unknown_sizes and TupleType(node.checked_type for node in (call, *call.args)).is_static:
        return None
    return derivative.rules


def find_expansion(call: Call) -> Expr | None:
    """What to differentiate in place of a call that has no rules."""
    define = _derivative_of(call).equivalent
    return define(*call.args, **call.attrs) if define else expand(call)
