"""Building expressions in rewrites. What is built from typed parts has its type at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from relay.ir import dtypes
from relay.ir.builders import make, require_declaration
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Function, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op
from relay.ir.types import TensorType, TupleType, Type


def call(name: str, /, *args: Expr, **attrs: Any) -> Call:
    """`make`, with a type if the arguments have theirs. If these do not suit the operator, that is an error."""
    node = make(name, *args, **attrs)
    types = [arg.known_type for arg in node.args if arg.known_type is not None]
    if len(types) == len(node.args):
        assert isinstance(node.op, Op)
        node.set_type(require_declaration(node.op).call_type(node.args, types, node.attrs))
    return node


def const(value: Any, dtype: str) -> Constant:
    """A constant from a number, a nested list or an array."""
    if isinstance(value, int | float):
        return Constant.scalar(value, dtype)
    import numpy as np

    return Constant(np.asarray(value).astype(dtypes.to_numpy(dtype)))


def const_like(value: Any, like: Expr) -> Constant:
    """A constant with the dtype of `like`."""
    return const(value, tensor_type(like).dtype)


def binary(name: str, lhs: Expr | float, rhs: Expr | float) -> Call:
    """What `+`, `<` and the like build. A number takes the dtype of the other operand."""
    like = lhs if isinstance(lhs, Expr) else rhs
    assert isinstance(like, Expr)
    node = make(name, _operand(lhs, like), _operand(rhs, like))
    try:
        return call(name, *node.args)
    except RelayError:
        return node  # As in TVM, a program built in Python is refused when it is checked.


def _operand(value: Any, like: Expr) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, int | float):
        return Constant(value)
    if not isinstance(like.known_type, TensorType):
        return const(value, "float32" if isinstance(value, float) else "int32")
    if not dtypes.is_float(like.known_type.dtype) and value % 1:
        raise RelayError(f"{value} cannot be combined with a tensor of {like.known_type.dtype}")
    return const_like(value, like)


def along_axis(vector: Expr, axis: int, rank: int) -> Expr:
    """`vector`, shaped to broadcast along `axis` of a tensor of `rank`."""
    following = rank - 1 - axis % rank
    return call("expand_dims", vector, axis=1, num_newaxis=following) if following else vector


def tuple_of(fields: Iterable[Expr]) -> Tuple:
    node = Tuple(fields)
    types = [field.known_type for field in node.fields if field.known_type is not None]
    return node.set_type(TupleType(types)) if len(types) == len(node) else node


def pack_values(values: Sequence[Expr]) -> Expr:
    """One value as it is, and any other number as a tuple."""
    return values[0] if len(values) == 1 else tuple_of(values)


def pack_types(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(types)


def with_lets(bindings: Iterable[tuple[Var, Expr]], body: Expr) -> Expr:
    """`body` after a `let` for each of `bindings`, in order. Each has its variable's span, and no type yet."""
    for var, value in reversed(list(bindings)):
        body = Let(var, value, body, var.span)
    return body


class LetChain:
    """A block that is being written."""

    def __init__(self) -> None:
        self.bindings: list[tuple[Var, Expr]] = []

    def bind(self, var: Var, value: Expr) -> Var:
        self.bindings.append((var, value))
        return var

    def close(self, result: Expr) -> Expr:
        """A tail call stays one. A function keeps the name by which it may call itself, and a variable its check."""
        while self.bindings and self.bindings[-1][0] is result:
            var, value = self.bindings[-1]
            if isinstance(value, Function) or (isinstance(value, Var) and var.known_type != value.known_type):
                break
            result = self.bindings.pop()[1]
        return with_lets(self.bindings, result)


def project(tuple_value: Expr, index: int) -> TupleGetItem:
    ty = tuple_value.known_type
    return TupleGetItem(tuple_value, index).set_type(ty.fields[index] if isinstance(ty, TupleType) else None)


def first_field(value: Expr, ty: Type) -> tuple[Expr, Type]:
    """The innermost first field of `value`, whose tuples nest as in `ty`, and the part of `ty` that goes with it."""
    while isinstance(ty, TupleType) and ty.fields:
        value, ty = project(value, 0), ty.fields[0]
    return value, ty


def tensor_type(expr: Expr) -> TensorType:
    """The type of an expression that is known to be a tensor."""
    if not isinstance(expr.checked_type, TensorType):
        raise RelayError(f"expected a tensor, not {expr.checked_type}", expr.span)
    return expr.checked_type
