"""Operators of the user's own."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, get_type_hints

import numpy as np

from relay.grammar.calls import is_operator
from relay.interp import kernel as kernel_table
from relay.interp.values import type_of
from relay.ir import build, dims
from relay.ir.attrs import Attrs, kind_of
from relay.ir.errors import RelayError, require
from relay.ir.gradient.rule import rule as gradient_rule
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import Fusion, Op, operator
from relay.ir.traversal import reachable
from relay.ir.types import IncompleteType, Type, tensors_in
from relay.op.making import Builder, builder


def register_op(
    name: str, *, kernel: Callable[..., Any] | None = None, gradient: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Type]], Builder]:
    """Declares the operator `name`, whose type rule is the decorated function, and gives its builder in its place.

    The rule's positional parameters are the inputs' types, and its keyword-only parameters are the attributes. `kernel`
    has the same parameters, with NumPy arrays as inputs. `gradient(call, grad)` builds, from a call and the gradient of
    its result, a list with the gradient of each input.
    """

    def register(rule: Callable[..., Type]) -> Builder:
        require(re.fullmatch(r"[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)*", name, re.ASCII), f"{name!r} cannot name an operator")
        require(not is_operator(name), f"there is already an operator called {name}")
        _require_attribute_kinds(name, rule)
        operator(name, Fusion.OPAQUE, cannot_run="" if kernel else "it was registered without a kernel")(rule)
        if kernel:
            kernel_table.kernel(name)(_checked(name, kernel))
        if gradient:
            _register_gradient(name, rule.__code__.co_argcount, gradient)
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


def _register_gradient(name: str, input_count: int, gradient: Callable[..., Any]) -> None:
    @lru_cache(maxsize=1)
    def gradients(call: Call, grad: Expr) -> list[Expr]:
        built = gradient(call, grad)
        is_list = isinstance(built, list | tuple) and all(isinstance(each, Expr) for each in built)
        require(is_list and len(built) == input_count, f"the gradient of {name} must be one expression for each input")
        _record_types(built)
        for each, arg in zip(built, call.args):
            require(
                _alike(each.checked_type, arg.checked_type),
                f"the gradient of {name} gives {each.checked_type} for {arg.checked_type}",
            )
        return list(built)

    def of_input(position: int, grad: Expr, call: Call, /, *inputs: Expr, **attrs: Any) -> Expr:
        return gradients(call, grad)[position]

    for position in range(input_count):
        gradient_rule(name, wrt=position)(partial(of_input, position))


def _record_types(roots: Iterable[Expr]) -> None:
    """Gives their types to the nodes that builders have added on top of typed ones."""
    for node in reachable(roots, lambda node: () if node.known_type else node.children):
        if node.known_type or isinstance(node, Op):
            continue
        if isinstance(node, Call) and isinstance(node.op, Op):
            node.typed(build.call(node.op.name, *node.args, **node.attrs).checked_type)
        elif isinstance(node, Tuple):
            node.typed(build.tuple_of(node.fields).checked_type)
        elif isinstance(node, TupleGetItem):
            node.typed(build.project(node.tuple_value, node.index).checked_type)
        else:
            raise RelayError(f"a gradient is built from operators and tuples, not a {type(node).__name__}")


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
