"""Variables, constants, and the node classes under the names that TVM's `relay.expr` gives them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.nodes import (
    Call,
    Constant,
    Expr,
    Function,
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
from relay.ir.source import Span
from relay.ir.traversal import post_order, rewrite
from relay.ir.types import TensorType, Type
from relay.ir.variables import bound_by, free_vars

__all__ = [
    "Call",
    "Constant",
    "Expr",
    "GlobalVar",
    "If",
    "Let",
    "RefCreate",
    "RefRead",
    "RefWrite",
    "RelayExpr",
    "Tuple",
    "TupleGetItem",
    "TupleWrapper",
    "Var",
    "bind",
    "const",
    "var",
]

RelayExpr = Expr
_NARROWED = {"int64": "int32", "float64": "float32"}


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
    import numpy as np

    from relay.ir.tensor import Tensor

    try:
        array = np.asarray(value)
    except ValueError as error:
        raise RelayError(f"this cannot be a constant: {error}") from None
    given = dtypes.from_numpy(array.dtype)
    if dtype:
        return Constant(array.astype(dtypes.to_numpy(dtypes.canonical(dtype))), span)
    narrowed = array if isinstance(value, Tensor) else array.astype(dtypes.to_numpy(_NARROWED.get(given, given)))
    if given == "int64" and not np.array_equal(narrowed, array):
        raise RelayError('this constant does not fit in int32: give dtype="int64"')
    return Constant(narrowed, span)


def bind(expr: Expr, binds: Mapping[Var, Expr]) -> Expr:
    """`expr` with each variable of `binds` replaced by its value.

    A function loses the parameters that are replaced, and gains one for each free variable that the values bring.
    """
    for key, value in binds.items():
        if not isinstance(key, Var) or not isinstance(value, Expr):
            raise RelayError(f"bind maps variables to expressions, not {type(key).__name__} to {type(value).__name__}")
    body = expr.body if isinstance(expr, Function) else expr
    for variable in (variable for node in post_order(body) for variable in bound_by(node)):
        if variable in binds:
            raise RelayError(f"%{variable.name_hint} cannot be replaced: it is bound within the expression")
    replaced = rewrite(body, lambda original, node: binds.get(original, node))  # type: ignore[call-overload]
    if not isinstance(expr, Function):
        return replaced
    kept = [param for param in expr.params if param not in binds]
    known = {*kept, *free_vars(expr)}
    return expr.with_children([*kept, *(each for each in free_vars(replaced) if each not in known), replaced])


class TupleWrapper:
    """The result of an operator that gives several. Index or unpack it; `astuple()` is the expression itself."""

    def __init__(self, tuple_value: Expr, size: int) -> None:
        self.tuple_value, self.size = tuple_value, size

    def astuple(self) -> Expr:
        return self.tuple_value

    def astext(self) -> str:
        return self.tuple_value.astext()

    def __getitem__(self, index: int) -> TupleGetItem:
        if not -self.size <= index < self.size:
            raise IndexError(f"index {index} is out of range for a tuple of {self.size}")
        return TupleGetItem(self.tuple_value, int(index) % self.size, self.tuple_value.span)

    def __iter__(self) -> Iterator[TupleGetItem]:
        return map(self.__getitem__, range(self.size))

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"TupleWrapper({self.tuple_value!r}, {self.size})"
