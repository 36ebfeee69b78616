"""Types, under the names that TVM's `relay.ty` gives them."""

from enum import IntEnum

from relay.ir.dims import Any
from relay.ir.types import (
    FuncType,
    GlobalTypeVar,
    IncompleteType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
    scalar_type,
)

__all__ = [
    "Any",
    "FuncType",
    "GlobalTypeVar",
    "IncompleteType",
    "RefType",
    "TensorType",
    "TupleType",
    "Type",
    "TypeCall",
    "TypeKind",
    "TypeVar",
    "is_dynamic",
    "scalar_type",
]


class TypeKind(IntEnum):
    """The `kind` that `TypeVar` and `GlobalTypeVar` accept. Their class already tells it, so it is not kept."""

    Type = 0
    ShapeVar = 1
    BaseType = 2
    Constraint = 4
    AdtHandle = 5
    TypeData = 6


def is_dynamic(tensor_type: Type) -> bool:
    """Whether some dimension within the type is not an integer."""
    return not tensor_type.is_static
