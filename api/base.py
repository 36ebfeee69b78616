"""TVM's `relay.base`."""

from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.source import SourceName, Span
from relay.ir.types import Type

__all__ = ["SourceName", "Span", "astext", "pretty_print"]


def astext(obj: Expr | IRModule | Type, show_meta_data: bool = True) -> str:
    return repr(obj) if isinstance(obj, Type) else obj.astext(show_meta_data)


def pretty_print(obj: Expr | IRModule | Type) -> str:
    return repr(obj)
