"""Operators that are defined by simpler ones, from which they get their meaning, gradient and lowering."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from relay.ir.errors import SLIPS, RelayError
from relay.ir.nodes import Call, Constant, Expr, Tuple
from relay.ir.op import OperatorTable, declaration_of
from relay.ir.traversal import hand_down_span

Definition = TypeVar("Definition", bound=Callable[..., Expr])


class Composite(NamedTuple):
    define: Callable[..., Expr]
    known: tuple[int, ...]
    """The positions of the inputs whose values the definition needs."""


COMPOSITES = OperatorTable[Composite]("a definition of", "relay.ir.composites")


def composite(name: str, *others: str, known: Sequence[int] = ()) -> Callable[[Definition], Definition]:
    """Registers a function with the operator's signature that builds its result with `relay.ir.build`.

    Inputs arrive as typed expressions, except those at the positions `known`, which arrive as NumPy arrays (or tuples
    of them). The interpreter expands an operator that has no kernel when it meets concrete shapes and values.
    """

    def register(define: Definition) -> Definition:
        for each in name, *others:
            COMPOSITES.add(each, Composite(define, tuple(known)))
        return define

    return register


def composites() -> Mapping[str, Composite]:
    return COMPOSITES.entries


def expand(call: Call, values: Mapping[int, Any] | None = None) -> Expr | None:
    """A call with typed arguments, one level simpler. None if it is no composite, or needs an unknown value.

    `values` has, by position, those of arguments that are not constants.
    """
    declaration = declaration_of(call)
    if declaration is None or declaration.name not in COMPOSITES:
        return None
    define, known = COMPOSITES[declaration.name]
    inputs = [(values[at] if values else _value(arg)) if at in known else arg for at, arg in enumerate(call.args)]
    if any(value is None for value in inputs):
        return None
    operands = {*call.args, *(field for arg in call.args if isinstance(arg, Tuple) for field in arg.fields)}
    try:
        return hand_down_span(call, define(*inputs, **call.attrs), operands)
    except (RelayError, *SLIPS) as error:
        declaration.raise_fault(error, span=call.span)


def _value(expr: Expr) -> Any:
    if isinstance(expr, Tuple):
        fields = tuple(map(_value, expr.fields))
        return None if any(field is None for field in fields) else fields
    return expr.array if isinstance(expr, Constant) else None
