"""The types that a program writes down: annotations, constructors, and the named dimensions of a call."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from relay.ir import dtypes
from relay.ir.dims import ANY, Dim, DimExpr, SizeVar
from relay.ir.errors import RelayTypeError, format_count, suggest_name
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import Constructor
from relay.ir.types import STORAGE, FuncType, GlobalTypeVar, IncompleteType, TensorType, Type, TypeCall, tensors_in


def resolve_annotation(annotation: Type | None, module: IRModule) -> Type:
    """The type that an annotation stands for, with fresh holes for what it leaves out."""
    if annotation is None or isinstance(annotation, IncompleteType):
        return IncompleteType()
    if isinstance(annotation, GlobalTypeVar):
        annotation = annotation()
    if isinstance(annotation, TypeCall):
        name = annotation.func.name_hint
        if annotation.func not in module:
            if annotation is STORAGE:
                return annotation
            known = chain(dtypes.RUNNABLE, ["Tensor"], (header.name_hint for header in module.type_definitions))
            raise RelayTypeError(f"unknown type {name}{suggest_name(name, known)}")
        expected = len(module[annotation.func].type_vars)
        if len(annotation.args) != expected:
            raise RelayTypeError(f"{name} takes {format_count(expected, 'type argument')}, not {len(annotation.args)}")
    return annotation.map(lambda part: resolve_annotation(part, module))


def constructor_type(constructor: Constructor, module: IRModule) -> FuncType:
    header, name = constructor.belong_to, constructor.name_hint
    if header not in module:
        raise RelayTypeError(f"{name} builds the type {header}, which the module does not define")
    data = module[header]
    if name not in _constructors(data):
        raise RelayTypeError(f"the type {header} has no constructor {name}")
    defined = _constructors(data)[name]
    try:
        fields = [resolve_annotation(field, module) for field in defined.inputs]
    except RelayTypeError as error:
        raise error.at(defined.span) from None
    return FuncType(fields, header(*data.type_vars), data.type_vars)


@lru_cache(maxsize=256)
def _constructors(data: TypeData) -> dict[str, Constructor]:
    return {each.name_hint: each for each in data.constructors}


def find_names(types: Iterable[Type | None]) -> set[Dim]:
    """The named dimensions of tensors and of tuples of them."""
    tensors = (tensor for ty in types if ty and ty.has_variables for tensor in tensors_in(ty))
    return {size for tensor in tensors for size in tensor.shape if isinstance(size, SizeVar)}


def match_named_sizes(pairs: Iterable[tuple[Type, Type]]) -> dict[Dim, Dim]:
    """The sizes that arguments give to the named dimensions of parameters, from pairs of their types."""
    sizes: dict[Dim, Dim] = {}
    pending = list(pairs)
    for parameter, argument in pending:
        if isinstance(parameter, TensorType) and isinstance(argument, TensorType):
            for name, size in zip(parameter.shape, argument.shape):
                if not isinstance(name, SizeVar):
                    continue
                known = sizes.setdefault(name, size)
                if isinstance(size, int):
                    if isinstance(known, int) and known != size:
                        raise RelayTypeError(f"the dimension {name} cannot be both {known} and {size}")
                    sizes[name] = size
        elif parameter.has_variables:
            pending += zip(parameter.parts, argument.parts)
    return sizes


def with_sizes(ty: Type, sizes: dict[Dim, Dim]) -> Type:
    if not ty.has_variables or not sizes:
        return ty
    if isinstance(ty, TensorType):
        return ty.with_shape(ANY if isinstance(dim, DimExpr) else sizes.get(dim, dim) for dim in ty.shape)
    return ty.map(lambda part: with_sizes(part, sizes))
