"""Calls that mean more than the parser could know, since that takes types or operators that were registered later."""

import re
from collections.abc import Sequence

from relay.ir.declaration import Declaration
from relay.ir.nodes import Call, Constant, Expr, Tuple
from relay.ir.op import OPERATORS, UnknownOp
from relay.ir.source import TextSpan
from relay.ir.types import TupleType, Type, tensors_in

_BARE_INTEGER = re.compile(r"-?[0-9]++(?![\w.]|[ \t]*/\*\s*(?:ty=)?int32)")


def with_registered_operator(call: Call) -> Call:
    """`call`, of the real operator if that was unknown when the call was made and has been registered since."""
    op = call.op
    if not isinstance(op, UnknownOp) or op.missing_attrs or op.name not in OPERATORS or OPERATORS.is_built_in(op.name):
        return call
    attrs = {name: value for name, value in call.attrs.items() if name != "attrs_type_key"}
    return Call(OPERATORS[op.name], call.args, attrs, call.given_type_args, call.span)


def has_wide_operand(types: Sequence[Type]) -> bool:
    return any(tensor.dtype == "int64" for ty in types for tensor in tensors_in(ty))


def widen_literals(operand: Expr, ty: Type) -> tuple[Expr, Type]:
    """An operand and its type, with int64 for the integers that have no suffix, as old printers wrote those."""
    if isinstance(operand, Tuple) and isinstance(ty, TupleType) and any(map(_is_bare_integer, operand.fields)):
        fields, types = zip(*map(widen_literals, operand.fields, ty.fields))
        return Tuple(fields, operand.span).set_type(TupleType(types)), TupleType(types)
    if isinstance(operand, Constant) and _is_bare_integer(operand):
        wide = Constant.scalar(operand.item(), "int64", operand.span)
        return wide, wide.known_type
    return operand, ty


def _is_bare_integer(node: Expr) -> bool:
    span = node.span
    is_literal = isinstance(node, Constant) and node.known_type.dtype == "int32" and not node.known_type.shape
    return is_literal and isinstance(span, TextSpan) and bool(_BARE_INTEGER.match(span.source.text, span.start))


def advise_naming(declaration: Declaration | None) -> str:
    """A clause for a call that seems to give an attribute by position, as Python's builders allow."""
    names = [f"{name}=" for name in declaration.attributes] if declaration else []
    return f"; attributes are given by name: {', '.join(names)}" if names else ""
