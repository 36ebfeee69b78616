"""Types. They are interned, so equal types are one object and cheap to compare and to use as keys."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, ClassVar, Self, SupportsIndex
from weakref import WeakValueDictionary

from relay.ir import dims, dtypes
from relay.ir.dims import ANY, AnyDim, Dim, Shape, UnknownDim
from relay.ir.errors import RelayError
from relay.ir.limits import limits

_interned: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


class TypeKind(IntEnum):
    """What a type variable may stand for. Only `analysis.check_kind` looks at it."""

    Type = 0
    ShapeVar = 1
    BaseType = 2
    Constraint = 4
    AdtHandle = 5
    TypeData = 6


class Type:
    """A type. Its depth and size are limited, so functions over types may recurse."""

    __slots__ = ("__weakref__", "depth", "has_holes", "has_variables", "is_static", "parts", "size")
    _fields: ClassVar[tuple[str, ...]] = ()

    kind = TypeKind.Type
    parts: tuple[Type, ...]
    depth: int
    size: int
    has_holes: bool
    """Whether some part is left for inference to find."""
    has_variables: bool
    """Whether some part is a type variable or a named dimension."""
    is_static: bool
    """Whether every dimension is an integer."""

    @classmethod
    def _create(cls, values: tuple[object, ...], parts: tuple[Type, ...] = (), **facts: bool) -> Self:
        for part in parts:
            if not isinstance(part, Type):
                raise RelayError(f"{part!r} is not a type")
        depth = 1 + max((part.depth for part in parts), default=0)
        size = 1 + sum(part.size for part in parts)
        limits.check("type_depth", depth, "the nesting of this type")
        limits.check("type_size", size, "the size of this type")
        derived = {
            "parts": parts,
            "depth": depth,
            "size": size,
            "has_holes": any(part.has_holes for part in parts),
            "has_variables": any(part.has_variables for part in parts),
            "is_static": all(part.is_static for part in parts),
        }
        self = object.__new__(cls)
        for name, value in (*zip(cls._fields, values), *(derived | facts).items()):
            object.__setattr__(self, name, value)
        return self

    @classmethod
    def _intern(cls, values: tuple[object, ...], parts: tuple[Type, ...] = (), **facts: bool) -> Self:
        key = (cls, *values)
        return _interned.get(key) or _interned.setdefault(key, cls._create(values, parts, **facts))

    def with_parts(self, parts: tuple[Type, ...]) -> Type:
        return self

    def map(self, change: Callable[[Type], Type]) -> Type:
        """This type with `change` applied to each of its direct parts."""
        return self.with_parts(tuple(map(change, self.parts))) if self.parts else self

    def walk(self) -> Iterator[Type]:
        """This type and those within it, each once, from left to right."""
        seen, pending = set(), [self]
        while pending:
            ty = pending.pop()
            if id(ty) not in seen:
                seen.add(id(ty))
                yield ty
                pending.extend(reversed(ty.parts))

    def same_as(self, other: object) -> bool:
        return self is other

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("types are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self._fields)

    def __repr__(self) -> str:
        from relay.ir.text.types import TypePrinter

        return TypePrinter().show(self)


def _dimension(dim: Dim | SupportsIndex) -> Dim:
    if isinstance(dim, UnknownDim):
        return dim
    if not isinstance(dim, SupportsIndex) or not -1 <= dims.to_size(dim) < 2**63:
        raise RelayError(f"{dim!r} cannot be the size of a dimension")
    return ANY if dim == -1 else dims.to_size(dim)


class TensorType(Type):
    """`Tensor[(1, ?), float32]`. A dimension of -1 stands for `?`."""

    __slots__ = _fields = ("shape", "dtype")
    __match_args__ = ("shape", "dtype")
    shape: Shape
    dtype: str

    def __new__(cls, shape: Iterable[Dim], dtype: str = "float32") -> Self:
        shape = tuple(shape)
        return _interned.get((cls, shape, dtype)) or cls._intern(
            (tuple(map(_dimension, shape)), dtypes.canonical(dtype)),
            is_static=not any(isinstance(dim, UnknownDim) or dim == -1 for dim in shape),
            has_variables=any(isinstance(dim, UnknownDim) and not isinstance(dim, AnyDim) for dim in shape),
        )

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        if not dims.is_static(self.shape):
            raise RelayError(f"{self} has a dimension that is not known")
        return self.shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.concrete_shape) * dtypes.itemsize(self.dtype)

    def with_shape(self, shape: Iterable[Dim]) -> TensorType:
        return TensorType(shape, self.dtype)

    def with_dtype(self, dtype: str) -> TensorType:
        """This shape with `dtype`. The empty dtype, which attributes use for "as the input", changes nothing."""
        return TensorType(self.shape, dtype or self.dtype)


class TupleType(Type):
    __slots__ = _fields = __match_args__ = ("fields",)
    fields: tuple[Type, ...]

    def __new__(cls, fields: Iterable[Type]) -> Self:
        fields = tuple(fields)
        return cls._intern((fields,), fields)

    def with_parts(self, parts: tuple[Type, ...]) -> Type:
        return TupleType(parts)


class TypeVar(Type):
    """A type parameter of a function or a data type. Two are the same only if they are one object."""

    __slots__ = _fields = ("name_hint", "kind")
    name_hint: str

    def __new__(cls, name_hint: str, kind: TypeKind | None = None) -> Self:
        return cls._create((name_hint, kind or TypeKind.Type), has_variables=True)


class FuncType(Type):
    __slots__ = _fields = __match_args__ = ("arg_types", "ret_type", "type_params")
    arg_types: tuple[Type, ...]
    ret_type: Type
    type_params: tuple[TypeVar, ...]

    def __new__(
        cls,
        arg_types: Iterable[Type],
        ret_type: Type,
        type_params: Iterable[TypeVar] | None = None,
        type_constraints: object = None,
    ) -> Self:
        arg_types, type_params = tuple(arg_types), tuple(type_params or ())
        facts = {"has_variables": True} if type_params else {}
        return cls._intern((arg_types, ret_type, type_params), (*arg_types, ret_type), **facts)

    def with_parts(self, parts: tuple[Type, ...]) -> Type:
        return FuncType(parts[:-1], parts[-1], self.type_params)

    def instantiate(self, arguments: Iterable[Type]) -> FuncType:
        """This type with `arguments` in place of its type parameters."""
        bindings = dict(zip(self.type_params, arguments))
        return FuncType([substitute(arg, bindings) for arg in self.arg_types], substitute(self.ret_type, bindings))

    def arguments_for(self, instance: FuncType) -> tuple[Type, ...]:
        """The types that `instance` has where this type has its type parameters."""
        found: dict[Type, Type] = {}
        pending = list(zip(self.parts, instance.parts))
        for general, special in pending:
            found.setdefault(general, special)
            pending += zip(general.parts, special.parts)
        return tuple(found.get(param) or IncompleteType() for param in self.type_params)

    def __eq__(self, other: object) -> bool:
        """The names of type parameters do not count."""
        if isinstance(other, FuncType) and 0 < len(self.type_params) == len(other.type_params):
            return self.instantiate(self.type_params) is other.instantiate(self.type_params)
        return self is other

    def __hash__(self) -> int:
        return len(self.parts) if self.type_params else id(self) >> 4


class RefType(Type):
    __slots__ = _fields = __match_args__ = ("value",)
    value: Type

    def __new__(cls, value: Type) -> Self:
        return cls._intern((value,), (value,))

    def with_parts(self, parts: tuple[Type, ...]) -> Type:
        return RefType(parts[0])


class GlobalTypeVar(Type):
    """The name of a data type. Calling it with type arguments gives the type of its values."""

    __slots__ = _fields = ("name_hint",)
    name_hint: str
    kind = TypeKind.AdtHandle

    def __new__(cls, name_hint: str, kind: object = None) -> Self:
        return cls._intern((name_hint,))

    def __call__(self, *args: Type) -> TypeCall:
        return TypeCall(self, args)


class TypeCall(Type):
    """`List[A]`: a data type applied to type arguments."""

    __slots__ = _fields = __match_args__ = ("func", "args")
    func: GlobalTypeVar
    args: tuple[Type, ...]

    def __new__(cls, func: GlobalTypeVar, args: Iterable[Type]) -> Self:
        args = tuple(args)
        return cls._intern((func, args), args)

    def with_parts(self, parts: tuple[Type, ...]) -> Type:
        return TypeCall(self.func, parts)


class IncompleteType(Type):
    """`_`: a hole for inference to fill."""

    __slots__ = ()

    def __new__(cls, kind: object = None) -> Self:
        return cls._create((), has_holes=True)


def scalar_type(dtype: str) -> TensorType:
    return TensorType((), dtype)


def as_annotation(ty: Type | None) -> Type | None:
    """What a node records of `ty`. A bare hole says no more than no annotation does."""
    return None if isinstance(ty, IncompleteType) else ty


def substitute(ty: Type, bindings: Mapping[TypeVar, Type]) -> Type:
    if isinstance(ty, TypeVar):
        return bindings.get(ty, ty)
    return ty.map(lambda part: substitute(part, bindings)) if ty.has_variables else ty


def holds_tensors(ty: Type | None) -> bool:
    """Whether it is a tensor's type, or that of a tuple with only tensors and such tuples in it."""
    return isinstance(ty, TensorType) or (isinstance(ty, TupleType) and all(map(holds_tensors, ty.fields)))


def types_may_equal(left: Type, right: Type, *, but_for_dtypes: bool = False) -> bool:
    """Whether the two have one form, and each two tensors in them can have one shape at run time."""
    if isinstance(left, TensorType) and isinstance(right, TensorType):
        return (but_for_dtypes or left.dtype == right.dtype) and dims.shapes_may_equal(left.shape, right.shape)
    is_alike = type(left) is type(right) and len(left.parts) == len(right.parts)
    pairs = zip(left.parts, right.parts)
    return is_alike and all(types_may_equal(*pair, but_for_dtypes=but_for_dtypes) for pair in pairs)


def tensors_in(ty: Type) -> list[TensorType]:
    """The tensors of a tensor or nested tuple type, from left to right."""
    if isinstance(ty, TupleType):
        return [tensor for field in ty.fields for tensor in tensors_in(field)]
    return [ty] if isinstance(ty, TensorType) else []


UNIT = TupleType(())
BOOL = scalar_type("bool")
STORAGE = GlobalTypeVar("Storage")()
"""The type of the memory of TVM's virtual machine, which needs no definition."""
