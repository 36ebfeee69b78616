"""Whether a type is well formed."""

from relay.ir.errors import RelayTypeError, format_count
from relay.ir.module import IRModule, TypeData
from relay.ir.types import Type, TypeCall, TypeKind


def check_kind(t: Type | TypeData, mod: IRModule | None = None) -> TypeKind:
    """The kind of `t`. Its parts must be types of values, and a data type of `mod` must get all its arguments."""
    if isinstance(t, TypeData):
        _check([field for constructor in t.constructors for field in constructor.inputs], mod)
        return TypeKind.TypeData
    _check(list(t.parts), mod)
    if isinstance(t, TypeCall):
        wanted = len((IRModule() if mod is None else mod)[t.func].type_vars)
        if len(t.args) != wanted:
            raise RelayTypeError(f"{t.func} takes {format_count(wanted, 'type argument')}, not {len(t.args)}")
    return t.kind


def _check(parts: list[Type], mod: IRModule | None) -> None:
    for part in parts:
        if (kind := check_kind(part, mod)) != TypeKind.Type:
            raise RelayTypeError(f"{part} is of kind {kind.name}, where the type of a value is needed")
