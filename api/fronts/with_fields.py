"""Copies of a node with some fields replaced. A field that is None stays, and if none changes, so does the node.

Only variables and functions record a `virtual_device`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from relay.ir import types
from relay.ir.attrs import freeze
from relay.ir.nodes import (
    Call,
    Constant,
    Expr,
    Function,
    If,
    Let,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.source import Span
from relay.ir.types import Type

Node = TypeVar("Node", bound=Expr)


def _copy(node: Node, **given: Any) -> Node:
    """`given` has the arguments of the node's constructor, in order, each under the name of its field."""
    old = [getattr(node, name) for name in given]
    new = [held if value is None else _convert_like(held, value) for held, value in zip(old, given.values())]
    construct: Callable[..., Node] = type(node)
    return node if new == old else construct(*new)


def _convert_like(held: object, value: Any) -> Any:
    return tuple(value) if type(held) is tuple else freeze(value) if isinstance(held, dict) else value


def CallWithFields(
    call: Call,
    op: Expr | None = None,
    args: Iterable[Expr] | None = None,
    attrs: Mapping[str, Any] | None = None,
    type_args: Iterable[Type] | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> Call:
    return _copy(call, op=op, args=args, attrs=attrs, type_args=type_args, span=span)


def FunctionWithFields(
    function: Function,
    params: Iterable[Var] | None = None,
    body: Expr | None = None,
    ret_type: Type | None = None,
    ty_params: Iterable[types.TypeVar] | None = None,
    attrs: Mapping[str, Any] | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> Function:
    copy = _copy(function, params=params, body=body, ret_type=ret_type, type_params=ty_params, attrs=attrs, span=span)
    return copy if virtual_device is None else copy.with_attr("virtual_device", virtual_device)


def VarWithFields(
    variable: Var,
    vid: Var | None = None,
    type_annotation: Type | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> Var:
    """A copy is another variable: `bind` it in the place of the first."""
    name = vid.name_hint if vid else None
    return _copy(variable, name_hint=name, type_annotation=type_annotation, span=span, virtual_device=virtual_device)


def ConstantWithFields(
    constant: Constant, data: Any = None, virtual_device: object = None, span: Span | None = None
) -> Constant:
    if data is not None:
        return Constant(data, span or constant.span)
    return Constant.from_bytes(constant.known_type, constant.raw, span) if span else constant


def TupleWithFields(
    tup: Tuple, fields: Iterable[Expr] | None = None, virtual_device: object = None, span: Span | None = None
) -> Tuple:
    return _copy(tup, fields=fields, span=span)


def TupleGetItemWithFields(
    tuple_get_item: TupleGetItem,
    tuple_value: Expr | None = None,
    index: int | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> TupleGetItem:
    return _copy(tuple_get_item, tuple_value=tuple_value, index=index, span=span)


def LetWithFields(
    let: Let,
    variable: Var | None = None,
    value: Expr | None = None,
    body: Expr | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> Let:
    return _copy(let, var=variable, value=value, body=body, span=span)


def IfWithFields(
    if_expr: If,
    cond: Expr | None = None,
    true_branch: Expr | None = None,
    false_branch: Expr | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> If:
    return _copy(if_expr, cond=cond, true_branch=true_branch, false_branch=false_branch, span=span)


def RefCreateWithFields(
    ref_create: RefCreate, value: Expr | None = None, virtual_device: object = None, span: Span | None = None
) -> RefCreate:
    return _copy(ref_create, value=value, span=span)


def RefReadWithFields(
    ref_read: RefRead, ref: Expr | None = None, virtual_device: object = None, span: Span | None = None
) -> RefRead:
    return _copy(ref_read, ref=ref, span=span)


def RefWriteWithFields(
    ref_write: RefWrite,
    ref: Expr | None = None,
    value: Expr | None = None,
    virtual_device: object = None,
    span: Span | None = None,
) -> RefWrite:
    return _copy(ref_write, ref=ref, value=value, span=span)
