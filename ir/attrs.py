"""Attributes of calls and functions, and how an operator's annotations say which values they take."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, NoReturn, TypeAlias, Union, get_args, get_origin

from relay.ir import dtypes
from relay.ir.dims import Dim, DimExpr, UnknownDim, to_size
from relay.ir.types import TensorType, Type

Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Dims: TypeAlias = tuple[Dim, ...]
DType: TypeAlias = Annotated[str, "dtype"]
"""The name of a dtype, or "" where the operator chooses."""


class Attrs(dict[str, Any]):
    """An immutable table of attributes, readable as `attrs.strides` or `attrs["strides"]`.

    Values are None, bools, numbers, strings, dimensions, `MetaObject`s, `MetaRef`s, `Attrs`, and tuples of those.
    """

    __slots__ = ("_key",)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def get_int(self, key: str) -> Any:
        """The attribute `key`. As in TVM, it is not converted, so this gives None or a float as they are."""
        return getattr(self, key)

    get_str = get_int

    def get_int_tuple(self, key: str) -> Ints:
        return tuple(getattr(self, key))

    @property
    def key(self) -> tuple[object, ...]:
        """What equality sees: entries in order of name, floats by their bits."""
        try:
            return self._key
        except AttributeError:
            self._key: tuple[object, ...] = tuple((name, _key(self[name])) for name in sorted(self))
            return self._key

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return self.key == other.key if isinstance(other, Attrs) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return Attrs, (dict(self),)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("attributes are immutable")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


NO_ATTRS = Attrs()


@dataclass(frozen=True, slots=True)
class MetaObject:
    """An object of TVM's, such as a device, that a program carries but that means nothing here."""

    type_key: str
    fields: Attrs


@dataclass(frozen=True, slots=True)
class MetaRef(UnknownDim):
    """`meta[key][index]` in text whose metadata section was left out."""

    key: str
    index: int

    def __repr__(self) -> str:
        return f"meta[{self.key}][{self.index}]"


def _key(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_key, value))
    if isinstance(value, float):
        return struct.pack("<d", value) if value == value else b"nan"
    if isinstance(value, MetaObject):
        return value.type_key, value.fields.key
    if isinstance(value, Attrs):
        return value.key
    return int(value) if isinstance(value, bool) else value


def contents(value: object) -> Iterable[object]:
    """The values directly within an attribute's value."""
    if isinstance(value, MetaObject | Attrs):
        return (value.fields if isinstance(value, MetaObject) else value).values()
    return value.operands if isinstance(value, DimExpr) else value if isinstance(value, tuple) else ()


def walk_mentions(value: object) -> Iterable[object]:
    """As `contents`, but it also looks into types, down to their dimensions."""
    return value.shape if isinstance(value, TensorType) else value.parts if isinstance(value, Type) else contents(value)


def measure_nesting(value: object) -> int:
    level, depth = [value], 0
    while level := [part for each in level for part in contents(each)]:
        depth += 1
    return depth


def freeze(value: Any) -> Any:
    """A Python or NumPy value as an attribute holds it."""
    if isinstance(value, Attrs):
        return value
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(freeze, value))
    if isinstance(value, dict):
        return Attrs({name: freeze(entry) for name, entry in value.items()})
    return value


class AttributeKind(NamedTuple):
    """The values that an attribute takes. `convert` puts one in its usual form, or raises ValueError."""

    description: str
    convert: Callable[[Any], Any]


def _make_kind(description: str, accepts: Callable[[Any], bool], convert: Callable[[Any], Any]) -> AttributeKind:
    def check_and_convert(value: Any) -> Any:
        if not accepts(value):
            raise ValueError(value)
        try:
            return convert(value)
        except OverflowError:
            raise ValueError(value) from None

    return AttributeKind(description, check_and_convert)


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())


def _dtype(value: object) -> str:
    name = "" if value is None else value.__name__ if isinstance(value, type) else str(value)
    found = "" if name in ("", "void") else dtypes.lookup(name)
    if found is None:
        raise ValueError(value)
    return found


_SIMPLE_KINDS: dict[object, AttributeKind] = {
    int: _make_kind("an integer", _is_whole, to_size),
    float: _make_kind("a number", lambda value: isinstance(value, Real), float),
    bool: _make_kind("True or False", lambda value: isinstance(value, Integral) and value in (0, 1), bool),
    str: _make_kind("a string", lambda value: isinstance(value, str), str),
    NoneType: _make_kind("None", lambda value: value is None, lambda value: None),
    UnknownDim: _make_kind("?", lambda value: isinstance(value, UnknownDim), lambda value: value),
    DType: AttributeKind("a dtype", _dtype),
    object: AttributeKind("any value", lambda value: value),
}


def kind_of(annotation: object) -> AttributeKind:
    """The kind that the annotation of an operator's keyword parameter stands for."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _make_kind(" or ".join(f'"{choice}"' for choice in arguments), arguments.__contains__, str)
    if origin is tuple:
        element = kind_of(arguments[0])
        return _make_kind(
            f"a list, each element {element.description}",
            lambda value: isinstance(value, tuple),
            lambda value: tuple(map(element.convert, value)),
        )
    if origin in (Union, UnionType):
        return _either([kind_of(argument) for argument in arguments])
    return _SIMPLE_KINDS[annotation]


def _either(kinds: list[AttributeKind]) -> AttributeKind:
    def convert(value: Any) -> Any:
        for kind in kinds:
            try:
                return kind.convert(value)
            except ValueError:
                continue
        raise ValueError(value)

    return AttributeKind(", or ".join(kind.description for kind in kinds), convert)
