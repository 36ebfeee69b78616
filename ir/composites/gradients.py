"""A gradient that waited for sizes, which is worked out once they are known."""

from typing import Any

from relay.ir import hooks
from relay.ir.attrs import Ints
from relay.ir.composite import composite
from relay.ir.nodes import Expr


@composite("vjp", known=[2])
def vjp(grad: Expr, inputs: Expr, settings: tuple[Any, ...], *, of: str, attributes: Any, wrt: Ints) -> Expr:
    return hooks.expand_vjp(grad, inputs, settings, of, attributes, wrt)
