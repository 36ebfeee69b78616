"""Loops, as functions that call themselves."""

from collections.abc import Callable, Iterable

from relay.ir.nodes import Expr, Function, If, Let, Tuple, Var


def while_loop(cond: Callable[..., Expr], loop_vars: Iterable[Expr], loop_bodies: Callable[..., Iterable[Expr]]) -> Let:
    """A function that replaces its arguments by `loop_bodies` of them while `cond` holds, and then gives them.

    `loop_vars` gives the names and types of its parameters. Call the result with the first values.
    """
    state = [
        Var(each.name_hint, each.type_annotation, each.span)
        if isinstance(each, Var)
        else Var(f"arg{n}", each.known_type)
        for n, each in enumerate(loop_vars)
    ]
    loop = Var("while_loop")
    return Let(loop, Function(state, If(cond(*state), loop(*loop_bodies(*state)), Tuple(state))), loop)
