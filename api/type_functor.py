"""Visitors of types, in the style of `relay.expr_functor`. Types are shallow, so these simply recurse."""

from typing import Any

from relay.ir import types
from relay.ir.errors import RelayError
from relay.ir.module import TypeData
from relay.ir.types import FuncType, Type, TypeCall

__all__ = ["TypeFunctor", "TypeMutator", "TypeVisitor"]

_METHODS: dict[type, str] = {
    types.FuncType: "visit_func_type",
    types.GlobalTypeVar: "visit_global_type_var",
    types.IncompleteType: "visit_incomplete_type",
    types.RefType: "visit_ref_type",
    types.TensorType: "visit_tensor_type",
    types.TupleType: "visit_tuple_type",
    types.TypeCall: "visit_type_call",
    types.TypeVar: "visit_type_var",
    TypeData: "visit_type_data",
}


class TypeFunctor:
    """Sends a type to the method for its kind."""

    def visit(self, typ: Type | TypeData) -> Any:
        if type(typ) not in _METHODS:
            raise RelayError(f"only a type can be visited, not a {type(typ).__name__}")
        return getattr(self, _METHODS[type(typ)])(typ)

    def visit_default(self, typ: Any) -> Any:
        """Handles the kinds of type whose method is not overridden."""
        raise NotImplementedError(f"{type(self).__name__} has no {_METHODS[type(typ)]}")

    def _default(self, typ: Any) -> Any:
        return self.visit_default(typ)

    visit_func_type = visit_global_type_var = visit_incomplete_type = visit_ref_type = visit_tensor_type = _default
    visit_tuple_type = visit_type_call = visit_type_data = visit_type_var = _default


class TypeVisitor(TypeFunctor):
    """By default, visits the parts of each type."""

    def visit_default(self, typ: Type | TypeData) -> Any:
        for part in _list_parts(typ):
            self.visit(part)


class TypeMutator(TypeFunctor):
    """By default, rebuilds each type from the results of its parts."""

    def visit_default(self, typ: Type | TypeData) -> Any:
        parts = [self.visit(part) for part in _list_parts(typ)]
        match typ:
            case TypeData():
                return TypeData(parts[0], parts[1:], typ.constructors)
            case TypeCall():
                return TypeCall(parts[0], parts[1:])
            case FuncType(args):
                return FuncType(parts[: len(args)], parts[len(args)], parts[len(args) + 1 :])
        return typ.with_parts(tuple(parts))


def _list_parts(typ: Type | TypeData) -> tuple[Type, ...]:
    if isinstance(typ, TypeData):
        return typ.header, *typ.type_vars
    if isinstance(typ, TypeCall):
        return typ.func, *typ.args
    return typ.parts + typ.type_params if isinstance(typ, FuncType) else typ.parts
