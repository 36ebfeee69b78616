"""Gives a function's parameters the types that its text leaves open."""

from collections.abc import Mapping

from relay.ir.errors import RelayTypeError, suggest_name
from relay.ir.nodes import Expr, Function
from relay.ir.rewrites.binding import substitute_nodes
from relay.ir.types import Type, types_may_equal


def with_input_types(function: Function, types: Mapping[str, Type]) -> Function:
    """`function` with the parameters that `types` names given those types, which must fit what is declared."""
    named = {param.name_hint: param for param in function.params}
    retyped: dict[Expr, Expr] = {}
    for name, ty in types.items():
        if name not in named:
            raise RelayTypeError(f"there is no parameter %{name}{suggest_name(name, named, '%')}")
        declared = named[name].type_annotation
        if declared and not declared.has_holes and not types_may_equal(declared, ty):
            raise RelayTypeError(f"%{name} is declared as {declared}, so it cannot be {ty}", named[name].span)
        if declared != ty:
            retyped[named[name]] = named[name].with_annotation(ty)
    if not retyped:
        return function
    result = substitute_nodes(function, retyped)
    assert isinstance(result, Function)
    # A result type that was written with unknown sizes would hide those that are now known.
    kept = result.ret_type if result.ret_type and result.ret_type.is_static else None
    return Function(result.params, result.body, kept, result.type_params, result.attrs, result.span)
