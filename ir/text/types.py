"""Types as text."""

from collections.abc import Iterable

from relay.ir import dtypes
from relay.ir.text import names
from relay.ir.text.values import ValuePrinter
from relay.ir.types import FuncType, GlobalTypeVar, RefType, TensorType, TupleType, Type, TypeCall, TypeVar


def format_tuple(fields: list[str]) -> str:
    return f"({fields[0]},)" if len(fields) == 1 else f"({', '.join(fields)})"


class TypePrinter:
    """Prints the types of one definition, giving distinct type variables distinct names."""

    def __init__(self, values: ValuePrinter | None = None, reserved: Iterable[str] = ()) -> None:
        self._values = values or ValuePrinter()
        self._namer = names.Namer()
        self._namer.taken.update(reserved, dtypes.RUNNABLE, ("int", "uint", "float"))
        self._shown: dict[int, tuple[Type, str]] = {}

    def show(self, ty: Type) -> str:
        # By identity, since generic function types that are equal may name their parameters differently.
        return (self._shown.get(id(ty)) or self._shown.setdefault(id(ty), (ty, self._text(ty))))[1]

    def show_all(self, types: Iterable[Type]) -> str:
        return ", ".join(map(self.show, types))

    def parameters(self, type_params: tuple[TypeVar, ...]) -> str:
        return f"[{self.show_all(type_params)}]" if type_params else ""

    def _text(self, ty: Type) -> str:
        match ty:
            case TensorType(shape, dtype):
                return f"Tensor[({', '.join(map(self._values.show, shape))}), {dtype}]" if shape else dtype
            case TupleType(fields):
                return format_tuple([self.show(field) for field in fields])
            case FuncType(arg_types, ret_type, type_params):
                return f"fn {self.parameters(type_params)}({self.show_all(arg_types)}) -> {self.show(ret_type)}"
            case RefType(value):
                return f"ref({self.show(value)})"
            case TypeCall(func, args):
                return f"{names.format_word(func.name_hint)}[{self.show_all(args)}]"
            case GlobalTypeVar():
                return names.format_word(ty.name_hint)
            case TypeVar():
                return self._namer.fresh(ty.name_hint)
        return "_"
