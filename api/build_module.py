"""What TVM's `relay.build_module` has that needs no compiler."""

from collections.abc import Mapping
from typing import Any

from relay.expr import bind
from relay.ir.errors import RelayError
from relay.ir.nodes import Constant, Expr, Function, Var
from relay.runtime.executor import create_executor

__all__ = ["bind_params_by_name", "create_executor"]


def bind_params_by_name(func: Function, params: Mapping[str, Any]) -> Expr:
    """`func` with each parameter that `params` names replaced by a constant. Other entries are ignored."""
    named: dict[str, Var] = {}
    for param in func.params:
        if param.name_hint in params and named.setdefault(param.name_hint, param) is not param:
            raise RelayError(f"two parameters are called %{param.name_hint}", param.span)
    values = {param: params[name] for name, param in named.items()}
    return bind(func, {param: each if isinstance(each, Expr) else Constant(each) for param, each in values.items()})
