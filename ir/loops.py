"""Building a loop, which in Relay is a function that calls itself last."""

from collections.abc import Sequence
from typing import NamedTuple

from relay.ir.build import project, tuple_of
from relay.ir.nodes import Call, Expr, Function, If, Let, Var


class Carried(NamedTuple):
    """A variable of a loop, with its first value and its next."""

    var: Var
    first: Expr
    following: Expr

    @classmethod
    def keep(cls, name: str, value: Expr) -> "Carried":
        """One that never changes. Were the loop to use `value` itself, it would compute that in every turn."""
        return cls(var := Var(name, value.checked_type), value, var)


def build_loop(condition: Expr, carried: Sequence[Carried], results: Sequence[Expr] | None = None) -> list[Expr]:
    """The values of `results`, or else of the variables, once `condition` no longer holds."""
    params, name = [each.var for each in carried], Var("while_loop")
    last = tuple_of(params if results is None else results)
    body = If(condition, Call(name, [each.following for each in carried]), last)
    function = Let(name, Function(params, body, last.checked_type), name)
    ended = Call(function, [each.first for each in carried]).set_type(last.checked_type)
    return [project(ended, index) for index in range(len(last))]
