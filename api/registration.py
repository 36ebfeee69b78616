"""Operators of the user's own."""

import re
from collections.abc import Callable
from typing import Any, get_type_hints

from relay.grammar.upgrades import is_operator
from relay.interp import kernel as kernel_table
from relay.interp.compilers import CFunction, CGenerator
from relay.interp.user_kernel import guard_kernel
from relay.ir.attrs import kind_of
from relay.ir.errors import RelayError, require
from relay.ir.gradient.custom import UserRule, register_gradient
from relay.ir.op import OPERATORS, Fusion, operator
from relay.ir.types import Type
from relay.op.signatures import OperatorBuilder, builder


def register_op(
    name: str,
    *,
    kernel: Callable[..., Any] | None = None,
    gradient: UserRule | None = None,
    c_function: CFunction | CGenerator | None = None,
) -> Callable[[Callable[..., Type]], OperatorBuilder]:
    """Declares the operator `name`, whose type rule is the decorated function, and gives its builder in its place.

    The rule's positional parameters are the inputs' types, and its keyword-only parameters are the attributes. `kernel`
    has the same parameters, with NumPy arrays as inputs. `gradient` is a rule as `register_gradient` takes it.
    Stand-alone C calls `c_function`. If that is a generator, it gets a function that holds one call of the operator.
    """

    def register(rule: Callable[..., Type]) -> OperatorBuilder:
        require(re.fullmatch(r"[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)*", name, re.ASCII), f"{name!r} cannot name an operator")
        require(
            not is_operator(name) or (name in OPERATORS and not OPERATORS.is_built_in(name)),
            f"there is already an operator called {name}",
        )
        is_c = c_function is None or isinstance(c_function, CFunction) or callable(c_function)
        require(is_c, f"{name}: c_function must be a relay.CFunction or a generator, not a {type(c_function).__name__}")
        _require_attribute_kinds(name, rule)
        operator(name, Fusion.OPAQUE, cannot_run="" if kernel else "it was registered without a kernel")(rule)
        if kernel:
            kernel_table.kernel(name)(guard_kernel(name, kernel))
        if gradient:
            register_gradient(name, gradient)
        if c_function:
            OPERATORS[name].set_attr("c_function", c_function)
        made = builder(name)
        made.__module__, made.__name__, made.__qualname__ = rule.__module__, rule.__name__, rule.__qualname__
        return made

    return register


def _require_attribute_kinds(name: str, rule: Callable[..., Type]) -> None:
    code, hints = rule.__code__, get_type_hints(rule, include_extras=True)
    for key in code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]:
        try:
            kind_of(hints.get(key, object))
        except KeyError:
            choices = "int, float, bool, str, a Literal, a tuple[..., ...] of one of these, or a union"
            raise RelayError(f"{name}: the attribute {key} must be annotated {choices}") from None
