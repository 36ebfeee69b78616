"""What an expression stands for during export. Only tensors reach the model; the rest must be known beforehand."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from relay.frontend.onnx_export.graph import OnnxTensor, Wire
from relay.interp.values import flatten, map_nest
from relay.ir import build, dims
from relay.ir.errors import RelayError
from relay.ir.nodes import Expr, Tuple
from relay.ir.types import TensorType, Type

TracedValue: TypeAlias = Any
"""An `OnnxTensor`, a tuple of values, a function, or a `DataValue`."""


def list_leaves(value: TracedValue) -> list[TracedValue]:
    return list(flatten(value))


def holds_only_tensors(value: TracedValue) -> bool:
    return all(isinstance(leaf, OnnxTensor) for leaf in list_leaves(value))


def unflatten_like(value: TracedValue, new_leaves: Iterable[TracedValue]) -> TracedValue:
    """The tuples of `value` around other leaves."""
    leaves = iter(new_leaves)
    return map_nest(lambda _: next(leaves), value)


def as_expr(value: TracedValue) -> Expr:
    if isinstance(value, tuple):
        return build.tuple_of(map(as_expr, value))
    if not isinstance(value, OnnxTensor):
        raise RelayError("ONNX's operators take only tensors")
    return value


def as_value(expr: Expr) -> TracedValue:
    return tuple(map(as_value, expr.fields)) if isinstance(expr, Tuple) else expr


def join_types(first: TensorType, second: TensorType) -> TensorType:
    """What is known of a tensor that has one of two types."""
    return first.with_shape(dims.join_shapes(first.shape, second.shape))


def refine_value(value: TracedValue, stated: Type | None) -> TracedValue:
    """`value`, knowing also the sizes that the program states for it."""
    if not isinstance(value, Wire) or not isinstance(stated, TensorType) or value.known_type.is_static:
        return value
    pairs = zip(value.known_type.shape, stated.shape, strict=True)
    ty = stated.with_shape(new if isinstance(new, int) and not isinstance(old, int) else old for old, new in pairs)
    return value if ty is value.known_type else Wire(ty, value.origin)
