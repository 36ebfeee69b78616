"""Rules of the user's own, in TVM's form."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from relay.ir.errors import format_count, require
from relay.ir.gradient.like import zeros_like
from relay.ir.gradient.rule import DERIVATIVES, Derivative
from relay.ir.inference.local import InferTypeLocal
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.traversal import reachable
from relay.ir.types import types_may_equal

UserRule: TypeAlias = Callable[[Call, Expr], Sequence[Expr | None]]


def register_gradient(op_name: str, fgradient: UserRule | None = None, level: int = 10) -> Any:
    """Makes `fgradient(call, gradient of its result)` the rule of an operator. Without `fgradient`, it is a decorator.

    The rule returns a list with the gradient of each input, or None for zero. It builds them from operator calls,
    tuples and projections. The latest rule replaces any other, whatever the `level`.
    """
    if fgradient is None:
        return partial(register_gradient, op_name)
    declaration = Op.get(op_name).declaration
    assert declaration

    @lru_cache(maxsize=1)  # The inputs are asked for one after another, and their gradients may share work.
    def gradients(call: Call, grad: Expr) -> list[Expr]:
        given = fgradient(call, grad)
        is_list = isinstance(given, list | tuple) and len(given) == len(call.args)
        require(is_list, f"its rule must return a list of {format_count(len(call.args), 'gradient')}")
        return _infer_roots([zeros_like(arg) if each is None else each for each, arg in zip(given, call.args)])

    def of_input(position: int, grad: Expr, call: Call, /, *inputs: Expr, **_: object) -> Expr:
        gradient = gradients(call, grad)[position]
        found, wanted = gradient.checked_type, inputs[position].checked_type
        require(types_may_equal(found, wanted, but_for_dtypes=True), f"its rule gives {found} for an input of {wanted}")
        return gradient

    # As in TVM, it may replace even a built-in rule.
    DERIVATIVES.entries[op_name] = Derivative({at: partial(of_input, at) for at in range(len(declaration.inputs))})
    return fgradient


def _infer_roots(roots: list[Expr]) -> list[Expr]:
    """What the builders make has no types yet."""

    def operands(node: Expr) -> Sequence[Expr]:
        require(isinstance(node, Expr), f"its rule must give expressions, not {node!r}")
        if node.known_type is not None:
            return ()
        is_dataflow = isinstance(node, Tuple | TupleGetItem) or (isinstance(node, Call) and isinstance(node.op, Op))
        require(is_dataflow, "its rule may build only operator calls, tuples and projections")
        return node.operands

    reachable(roots, operands)
    InferTypeLocal(Tuple(roots))
    return roots
