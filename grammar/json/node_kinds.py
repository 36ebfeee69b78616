"""The kind of node that each field of TVM's JSON may point at. An index alone does not say, and may be wrong."""

from collections.abc import Callable
from types import NoneType, UnionType
from typing import Any, NamedTuple, NoReturn

from relay.ir.attrs import Attrs, MetaObject
from relay.ir.dims import UnknownDim
from relay.ir.errors import RelayError, require
from relay.ir.module import TypeData
from relay.ir.nodes import Constant, Constructor, Expr, Function, GlobalVar, Var
from relay.ir.op import Op
from relay.ir.patterns import Clause, Pattern
from relay.ir.source import Label, SourceName
from relay.ir.types import GlobalTypeVar, Type, TypeVar


class AttrsNode:
    """An operator's attributes. Which of its fields are indices of nodes depends on the operator."""

    def __init__(self, type_key: str, fields: dict[str, str]) -> None:
        self.type_key, self.fields = type_key, fields


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise RelayError(f"{name!r} is missing")


def read_record(node: object) -> dict[str, Any]:
    """One entry of the list of nodes, once its parts are seen to have their forms."""
    if isinstance(node, _Fields):
        return node
    if not isinstance(node, dict):
        raise RelayError("a node must be an object")
    fields, keys, data = node.get("attrs", {}), node.get("keys", []), node.get("data", [])
    require(isinstance(node.get("type_key", ""), str), "its type_key must be a string")
    require(isinstance(fields, dict) and set(map(type, fields.values())) <= {str}, "its fields must be strings")
    require(isinstance(keys, list) and set(map(type, keys)) <= {str}, "its keys must be a list of strings")
    require(isinstance(data, list), "its data must be a list")
    return _Fields(node, attrs=_Fields(fields))


class _Kind(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]


def _one(description: str, classes: type | UnionType) -> _Kind:
    return _Kind(description, lambda node: isinstance(node, classes))


def _list(description: str, element: _Kind) -> _Kind:
    return _Kind(description, lambda node: type(node) is tuple and all(map(element.accepts, node)))


def _table(description: str, keys: type | UnionType, value: _Kind) -> _Kind:
    def accepts(node: Any) -> bool:
        is_table = isinstance(node, Attrs) and all(isinstance(key, keys) for key in node)
        return node is None or (is_table and all(map(value.accepts, node.values())))

    return _Kind(description, accepts)


def _optional(kind: _Kind) -> _Kind:
    return _Kind(kind.description, lambda node: node is None or kind.accepts(node))


def is_attribute_value(node: object) -> bool:
    if type(node) is tuple:
        return all(map(is_attribute_value, node))
    if isinstance(node, Attrs):
        return all(isinstance(key, str) and is_attribute_value(value) for key, value in node.items())
    return isinstance(node, NoneType | int | float | str | UnknownDim | MetaObject | Constant)


def _object(description: str, type_key: str) -> _Kind:
    return _Kind(description, lambda node: isinstance(node, MetaObject) and node.type_key == type_key)


_EXPRESSION, _TYPE, _VARIABLE = _one("an expression", Expr), _one("a type", Type), _one("a variable", Var)
_PATTERN, _CONSTRUCTOR = _one("a pattern", Pattern), _one("a constructor", Constructor)
_TYPE_NAME, _SPAN, _STRING = _one("a data type's name", GlobalTypeVar), _one("a span", Label), _one("a string", str)
_EXPRESSIONS, _TYPES = _list("a list of expressions", _EXPRESSION), _list("a list of types", _TYPE)
_TYPE_VARIABLES = _list("a list of type variables", _one("", TypeVar))
_VALUE = _Kind("an attribute's value", is_attribute_value)
_ATTRIBUTES = _table("a table of attributes", str, _VALUE)
_OPERAND = _one("a number or a dimension", int | float | str | UnknownDim)
_TARGET = _optional(_object("a target", "Target"))

_FIELDS: dict[str, _Kind] = {
    **dict.fromkeys(["body", "cond", "data", "false_branch", "op", "ref", "rhs"], _EXPRESSION),
    **dict.fromkeys(["stands_for", "true_branch", "tuple_value", "value"], _EXPRESSION),
    **dict.fromkeys(["args", "fields"], _EXPRESSIONS),
    **dict.fromkeys(["_checked_type_", "ret_type", "type_annotation"], _optional(_TYPE)),
    **dict.fromkeys(["TupleType.fields", "TypeCall.args", "arg_types", "inputs"], _TYPES),
    **dict.fromkeys(["FuncType.ret_type", "RefType.value"], _TYPE),
    **dict.fromkeys(["belong_to", "func", "header"], _TYPE_NAME),
    **dict.fromkeys(["Cast.value", "a", "b"], _OPERAND),
    **dict.fromkeys(["__dict__", "attrs", "features"], _ATTRIBUTES),
    **dict.fromkeys(["host", "target"], _TARGET),
    **dict.fromkeys(["memory_scope", "tag"], _optional(_STRING)),
    **dict.fromkeys(["source", "source_name"], _optional(_one("a source's name", SourceName))),
    "Call.attrs": _Kind("attributes", lambda node: isinstance(node, AttrsNode) or _ATTRIBUTES.accepts(node)),
    "clauses": _list("a list of clauses", _one("", Clause)),
    "constructor": _CONSTRUCTOR,
    "constructors": _list("a list of constructors", _CONSTRUCTOR),
    "functions": _table("a table of functions", GlobalVar | str, _one("", Function)),
    "keys": _optional(_list("a list of strings", _STRING)),
    "kind": _object("a kind of target", "TargetKind"),
    "lhs": _PATTERN,
    "params": _list("a list of variables", _VARIABLE),
    "patterns": _optional(_list("a list of patterns", _PATTERN)),
    "shape": _list("a list of dimensions", _Kind("", lambda node: type(node) is int or isinstance(node, UnknownDim))),
    "span": _optional(_SPAN),
    "spans": _list("a list of spans", _SPAN),
    "tir.Call.args": _list("a list of numbers and dimensions", _OPERAND),
    "tir.Call.op": _one("an operator", Op),
    "type_definitions": _table("a table of data types", GlobalTypeVar | str, _one("", TypeData)),
    "type_params": _optional(_TYPE_VARIABLES),  # Older versions leave out an empty one.
    "type_vars": _TYPE_VARIABLES,
    "var": _VARIABLE,
    "vid": _one("an identifier", str),
    "virtual_device_": _optional(_object("a device", "VirtualDevice")),
}
"""By the field's name, or by `CLASS.FIELD` where classes differ. Any other field is an attribute."""


def require_kind(owner: str, field: str, node: object) -> None:
    """That `node` can be this field of the class `owner`."""
    kind = _FIELDS.get(f"{owner}.{field}") or _FIELDS.get(field, _VALUE)
    require(kind.accepts(node), f"its field {field} must be {kind.description}")
