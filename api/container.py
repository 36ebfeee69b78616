"""TVM's containers, which are Python's here."""

from collections.abc import Iterable
from typing import Any

from relay.ir.attrs import Attrs, freeze
from relay.ir.errors import require

__all__ = ["ADT", "Array", "Map", "ShapeTuple", "String", "convert", "make_node", "tuple_object"]

ADT = Array = ShapeTuple = tuple
Map = dict
String = str


def convert(value: Any, span: object = None) -> Any:
    """`value` with its lists as tuples, which is how nodes hold them."""
    if isinstance(value, list | tuple):
        return tuple(map(convert, value))
    return {key: convert(entry) for key, entry in value.items()} if type(value) is dict else value


def tuple_object(fields: Iterable[Any] | None = None) -> tuple[Any, ...]:
    return tuple(fields or ())


def make_node(type_key: str, **fields: Any) -> Attrs:
    """The attributes of a call or a function. `type_key` is TVM's class for them, such as "DictAttrs"."""
    require(type_key.endswith("Attrs"), f"make_node makes only attributes, not a {type_key}")
    return freeze(fields)
