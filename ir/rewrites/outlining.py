"""Moves a group of nodes into a function of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from relay.ir.analysis.calls import reads_literals
from relay.ir.nodes import Call, Constant, Expr, Function, Var
from relay.ir.types import FuncType
from relay.ir.variables import bound_by


def outline_nodes(members: Sequence[Expr], replacement: Callable[[Expr], Expr], attrs: Mapping[str, object]) -> Call:
    """A call of a function with `attrs` that computes the last of `members`, which are typed and in order.

    What they use from outside becomes its parameters, and `replacement` gives the argument for each.
    """
    inside = {*members, *find_literals_read(members)}
    used = (each for member in members for each in member.operands)
    inputs = dict.fromkeys(each for each in used if each not in inside)
    params = {each: Var(f"p{number}", each.known_type) for number, each in enumerate(inputs)}
    last = members[-1]
    call = Call(build_function(members, params, attrs), map(replacement, params), span=last.span)
    return call.set_type(last.known_type)


def find_literals_read(members: Iterable[Expr]) -> set[Expr]:
    """The constants that cannot become parameters, since types depend on their values."""
    return {each for member in members if reads_literals(member) for each in member.children if type(each) is Constant}


def build_function(members: Sequence[Expr], params: Mapping[Expr, Expr], attrs: Mapping[str, object]) -> Function:
    """A function that computes the last of `members`, with `params` in place of what they use from outside.

    Several nodes may give way to one variable. The result's type is written if those of the parameters are.
    """
    # A member may also stand outside, or in another such function, and a variable may be bound only once.
    bound = (var for member in members for var in bound_by(member))
    inside: dict[Expr, Expr] = {var: var.with_annotation(var.type_annotation).set_type(var.known_type) for var in bound}
    inside |= params
    for member in members:
        if member not in inside:
            # Always a copy: a node that two functions shared would be computed outside both.
            inside[member] = member.with_children([inside.get(each, each) for each in member.children])
            inside[member].set_type(member.known_type)
    last, variables = members[-1], [var for var in dict.fromkeys(params.values()) if isinstance(var, Var)]
    result = last.known_type if all(var.type_annotation for var in variables) else None
    function = Function(variables, inside[last], result, attrs=attrs, span=last.span)
    if last.known_type and all(var.known_type for var in variables):
        function.set_type(FuncType([var.checked_type for var in variables], last.known_type))
    return function
