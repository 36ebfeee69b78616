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
from functools import cache
from typing import TypeAlias, TypeVar

from relay.ir.composite import expand
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.registry import import_submodules
from relay.ir.types import TupleType

Rule: TypeAlias = Callable[..., Expr]
Decorated = TypeVar("Decorated", bound=Rule)

_rules: dict[str, dict[int, Rule]] = {}
_only_for_unknown_sizes: set[str] = set()
_equivalents: dict[str, Rule] = {}


def rule(*names: str, wrt: int = 0, for_unknown_sizes: bool = False) -> Callable[[Decorated], Decorated]:
    """Registers the rule for the input at position `wrt` of the operators `names`.

    A rule `for_unknown_sizes` belongs to a composite whose expansion is better, but needs to know the shapes.
    """

    def register(function: Decorated) -> Decorated:
        for name in names:
            _rules.setdefault(name, {})[wrt] = function
        if for_unknown_sizes:
            _only_for_unknown_sizes.update(names)
        return function

    return register


def no_gradient(*names: str) -> None:
    """Declares operators whose derivative is zero wherever it exists."""
    _rules.update({name: {} for name in names})


def equivalent(*names: str) -> Callable[[Decorated], Decorated]:
    """Registers an expansion, written as a composite's is, that serves only to differentiate the operators `names`."""

    def register(function: Decorated) -> Decorated:
        _equivalents.update(dict.fromkeys(names, function))
        return function

    return register


@cache
def _load() -> None:
    import_submodules("relay.ir.gradient.rules")


def replace_rules(name: str, rules: Sequence[Rule]) -> None:
    """Gives an operator a rule for each input, in place of whatever it had."""
    _load()
    _rules[name] = dict(enumerate(rules))
    _only_for_unknown_sizes.discard(name)


def rules_for(call: Call) -> Mapping[int, Rule] | None:
    """The rules of a typed call, by the position of the input. None if its operator has none."""
    _load()
    name = op_name(call) or ""
    if name in _only_for_unknown_sizes and TupleType(node.checked_type for node in (call, *call.args)).is_static:
        return None
    return _rules.get(name)


def expansion_of(call: Call) -> Expr | None:
    """What to differentiate in place of a call that has no rules."""
    _load()
    define = _equivalents.get(op_name(call) or "")
    return define(*call.args, **call.attrs) if define else expand(call)
