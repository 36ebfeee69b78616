"""Types, under the names that TVM's `relay.ty` gives them."""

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
    TypeKind,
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


def is_dynamic(tensor_type: Type) -> bool:
    """Whether some dimension within the type is not an integer."""
    return not tensor_type.is_static
