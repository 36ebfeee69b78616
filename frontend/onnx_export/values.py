"""What an expression stands for during export. Only tensors reach the model; the rest must be known beforehand."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from relay.frontend.onnx_export.graph import Tensor, Wire
from relay.ir import build, dims
from relay.ir.errors import RelayError
from relay.ir.nodes import Expr, Tuple
from relay.ir.types import TensorType, Type

Value: TypeAlias = Any
"""A `Tensor`, a tuple of values, a function, or a `DataValue`."""


def leaves(value: Value) -> list[Value]:
    return [leaf for field in value for leaf in leaves(field)] if isinstance(value, tuple) else [value]


def holds_only_tensors(value: Value) -> bool:
    return all(isinstance(leaf, Tensor) for leaf in leaves(value))


def shaped_like(value: Value, new_leaves: Iterable[Value]) -> Value:
    """The tuples of `value` around other leaves."""

    def rebuilt(part: Value, rest: Iterator[Value]) -> Value:
        return tuple(rebuilt(field, rest) for field in part) if isinstance(part, tuple) else next(rest)

    return rebuilt(value, iter(new_leaves))


def as_expr(value: Value) -> Expr:
    if isinstance(value, tuple):
        return build.tuple_of(map(as_expr, value))
    if not isinstance(value, Tensor):
        raise RelayError("ONNX's operators take only tensors")
    return value


def as_value(expr: Expr) -> Value:
    return tuple(map(as_value, expr.fields)) if isinstance(expr, Tuple) else expr


def either_type(first: TensorType, second: TensorType) -> TensorType:
    """What is known of a tensor that has one of two types."""
    return first.with_shape(dims.either(first.shape, second.shape))


def narrowed(value: Value, stated: Type | None) -> Value:
    """`value`, knowing also the sizes that the program states for it."""
    if not isinstance(value, Wire) or not isinstance(stated, TensorType) or value.known_type.is_static:
        return value
    pairs = zip(value.known_type.shape, stated.shape, strict=True)
    ty = stated.with_shape(new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs)
    return value if ty is value.known_type else Wire(ty, value.origin)
