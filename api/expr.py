"""Variables, constants, and the node classes under the names that TVM's `relay.expr` gives them."""

from collections.abc import Sequence
from typing import Any

from relay.fronts.with_fields import (
    CallWithFields,
    ConstantWithFields,
    IfWithFields,
    LetWithFields,
    RefCreateWithFields,
    RefReadWithFields,
    RefWriteWithFields,
    TupleGetItemWithFields,
    TupleWithFields,
    VarWithFields,
)
from relay.ir.errors import RelayError
from relay.ir.nodes import (
    Call,
    Constant,
    Expr,
    GlobalVar,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.rewrites.binding import bind
from relay.ir.source import Span
from relay.ir.tuple_wrapper import TupleWrapper
from relay.ir.types import TensorType, Type

__all__ = [
    "Call",
    "CallWithFields",
    "Constant",
    "ConstantWithFields",
    "Expr",
    "GlobalVar",
    "If",
    "IfWithFields",
    "Let",
    "LetWithFields",
    "RefCreate",
    "RefCreateWithFields",
    "RefRead",
    "RefReadWithFields",
    "RefWrite",
    "RefWriteWithFields",
    "RelayExpr",
    "Tuple",
    "TupleGetItem",
    "TupleGetItemWithFields",
    "TupleWithFields",
    "TupleWrapper",
    "Var",
    "VarWithFields",
    "bind",
    "const",
    "var",
]

RelayExpr = Expr


def var(
    name_hint: str,
    type_annotation: Type | str | None = None,
    shape: Sequence[Any] | None = None,
    dtype: str = "float32",
    span: Span | None = None,
) -> Var:
    """A new variable. Its type is `type_annotation` (a dtype means a scalar), or a tensor of `shape`, or inferred."""
    if shape is not None:
        if type_annotation is not None:
            raise RelayError(f"%{name_hint} is given both a type and a shape")
        type_annotation = TensorType(shape, dtype)
    elif isinstance(type_annotation, str):
        type_annotation = TensorType((), type_annotation)
    if not isinstance(type_annotation, Type | None):
        raise RelayError(f"{type_annotation!r} is not a type; a shape is given as shape=")
    return Var(name_hint, type_annotation, span)


def const(value: Any, dtype: str | None = None, span: Span | None = None) -> Constant:
    """A constant from a number, a list or an array.

    With no `dtype`, int64 becomes int32 and float64 becomes float32, except in a result or a `relay.nd.array`.
    """
    from relay.ir.python_values import make_constant_array

    return Constant(make_constant_array(value, dtype), span)
