"""Putting values, or variables of other types, in the place of variables."""

from collections.abc import Mapping
from typing import Any

from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, RelayTypeError, suggest_name
from relay.ir.nodes import Constant, Expr, Function, Var
from relay.ir.state import find_state, mark_state
from relay.ir.traversal import post_order, rewrite
from relay.ir.types import Type, types_may_equal
from relay.ir.variables import bound_by, free_vars


def substitute_nodes(root: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    """`root` with each node of `replacements` replaced, wherever it stands: a variable also where it is bound."""
    return rewrite(root, lambda original, node: replacements.get(original, node))


def bind(expr: Expr, binds: Mapping[Var, Expr]) -> Expr:
    """`expr` with each variable of `binds` replaced by its value.

    A function loses the parameters that are replaced, and gains one for each free variable that the values bring.
    If some of its state is replaced, it has no state any more.
    """
    for key, value in binds.items():
        if not isinstance(key, Var) or not isinstance(value, Expr):
            raise RelayError(f"bind maps variables to expressions, not {type(key).__name__} to {type(value).__name__}")
    body = expr.body if isinstance(expr, Function) else expr
    for variable in (variable for node in post_order(body) for variable in bound_by(node)):
        if variable in binds:
            raise RelayError(f"%{variable.name_hint} cannot be replaced: it is bound within the expression")
    replaced = substitute_nodes(body, binds)
    if not isinstance(expr, Function):
        return replaced
    kept = [param for param in expr.params if param not in binds]
    known = {*kept, *free_vars(expr)}
    result = expr.with_children([*kept, *(each for each in free_vars(replaced) if each not in known), replaced])
    return mark_state(result, {}) if find_state(expr) and not find_state(result) else result


def bind_params_by_name(func: Function, params: Mapping[str, Any]) -> Expr:
    """`func` with each parameter that `params` names replaced by a constant. Other entries are ignored."""
    params = as_printed(params, recover_unprinted_names(func))
    named: dict[str, Var] = {}
    for param in func.params:
        if param.name_hint in params and named.setdefault(param.name_hint, param) is not param:
            raise RelayError(f"two parameters are called %{param.name_hint}", param.span)
    values = {param: params[name] for name, param in named.items()}
    return bind(func, {param: each if isinstance(each, Expr) else Constant(each) for param, each in values.items()})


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
