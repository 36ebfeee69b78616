"""Operators of the user's own."""

import re
from collections.abc import Callable
from typing import Any, get_type_hints

import numpy as np

from relay.grammar.calls import is_operator
from relay.interp import kernel as kernel_table
from relay.interp.values import type_of
from relay.ir import dims
from relay.ir.attrs import Attrs, kind_of
from relay.ir.errors import RelayError, require
from relay.ir.gradient.custom import UserRule, register_gradient
from relay.ir.op import OPERATORS, Fusion, Op, operator
from relay.ir.types import IncompleteType, Type, tensors_in
from relay.op.making import Builder, builder


def register_op(
    name: str, *, kernel: Callable[..., Any] | None = None, gradient: UserRule | None = None
) -> Callable[[Callable[..., Type]], Builder]:
    """Declares the operator `name`, whose type rule is the decorated function, and gives its builder in its place.

    The rule's positional parameters are the inputs' types, and its keyword-only parameters are the attributes. `kernel`
    has the same parameters, with NumPy arrays as inputs. `gradient` is a rule as `register_gradient` takes it.
    """

    def register(rule: Callable[..., Type]) -> Builder:
        require(re.fullmatch(r"[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)*", name, re.ASCII), f"{name!r} cannot name an operator")
        require(
            not is_operator(name) or (name in OPERATORS and not OPERATORS.is_built_in(name)),
            f"there is already an operator called {name}",
        )
        _require_attribute_kinds(name, rule)
        operator(name, Fusion.OPAQUE, cannot_run="" if kernel else "it was registered without a kernel")(rule)
        if kernel:
            kernel_table.kernel(name)(_checked(name, kernel))
        if gradient:
            register_gradient(name, gradient)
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


def _checked(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel`, refusing results whose shapes are not the rule's: what follows them trusts the rule."""
    declaration = Op.get(name).declaration
    assert declaration

    def run(*inputs: Any, **attrs: Any) -> Any:
        result = _as_arrays(kernel(*map(_read_only, inputs), **attrs))
        promised = declaration.result_type([type_of(each, IncompleteType()) for each in inputs], Attrs(attrs))
        actual = type_of(result, IncompleteType())
        require(_alike(promised, actual), f"the kernel gives {actual}, not {promised}")
        return result

    return run


def _alike(left: Type, right: Type) -> bool:
    """Whether two tensors, or tuples of them, can have the same shapes."""
    shapes = [[tensor.shape for tensor in tensors_in(ty)] for ty in (left, right)]
    return type(left) is type(right) and len(shapes[0]) == len(shapes[1]) and all(map(dims.shapes_may_equal, *shapes))


def _as_arrays(result: Any) -> Any:
    return tuple(map(_as_arrays, result)) if isinstance(result, tuple) else np.asarray(result)


def _read_only(value: Any) -> Any:
    """A view that a kernel cannot write through, since other operators and the caller may hold the same array."""
    if not isinstance(value, np.ndarray):
        return tuple(map(_read_only, value)) if isinstance(value, tuple) else value
    view = value.view()
    view.flags.writeable = False
    return view
