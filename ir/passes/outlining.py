"""Moves a group of nodes into a function of their own."""

from collections.abc import Callable, Mapping, Sequence

from relay.ir.nodes import Call, Constant, Expr, Function, Var
from relay.ir.passes.rewriter import reads_literals
from relay.ir.traversal import rebuilt
from relay.ir.types import FuncType


def outlined(members: Sequence[Expr], replacement: Callable[[Expr], Expr], attrs: Mapping[str, object]) -> Call:
    """A call of a function with `attrs` that computes the last of `members`, which are typed and in order.

    What they use from outside becomes its parameters, and `replacement` gives the argument for each.
    """
    inside: dict[Expr, Expr] = {}
    params: dict[Expr, Var] = {}
    for member in members:
        for operand in member.args if isinstance(member, Call) else member.children:
            if operand not in inside and not (isinstance(operand, Constant) and reads_literals(member)):
                inside[operand] = params[operand] = Var(f"p{len(params)}", operand.known_type)
        inside[member] = rebuilt(member, inside)
    last = members[-1]
    function = Function(params.values(), inside[last], last.known_type, attrs=attrs, span=last.span)
    function.typed(FuncType([operand.checked_type for operand in params], last.checked_type))
    return Call(function, map(replacement, params), span=last.span).typed(last.known_type)
