"""Builds a call from an operator's name, as text and JSON both need."""

import re
from typing import Any

from relay.grammar.upgrades import UPGRADES, OldCall
from relay.ir.attrs import Attrs
from relay.ir.nodes import Call, Expr, Var
from relay.ir.op import UnknownOp, operators
from relay.ir.source import Span, TextSpan

# A longer number may need its suffix, and then the suffix tells nothing.
_WIDE_ANNOTATION = re.compile(r":\s*Tensor\[\(\d{1,9}i64")
_WIDE_SHAPE = re.compile(r"shape=\[-?\d{1,9}i64")
# The last is `argmax`'s own, and keeps the search from passing over one chain again and again.
_SHAPE_MARKS = {"shape", "newshape", "select_last_index"}


def is_operator(name: str) -> bool:
    return name in operators() or name in UPGRADES


def has_wide_dimensions(tensor: Expr) -> bool:
    """Whether the text last gave this tensor's shape with `i64`, from which TVM's `argmax` takes its dtype."""
    while tensor.children and not (isinstance(tensor, Call) and tensor.attrs.keys() & _SHAPE_MARKS):
        tensor = tensor.children[0]
    if not isinstance(tensor.span, TextSpan):
        return False
    source, start, end = tensor.span
    return bool(
        _WIDE_ANNOTATION.match(source.text, end)
        if isinstance(tensor, Var)
        else _WIDE_SHAPE.search(source.text, start, end)
    )


def operator_call(
    name: str, args: list[Expr], attrs: dict[str, Any], span: Span | None, *, has_old_header: bool = False
) -> Call:
    if name in UPGRADES:
        call = OldCall(name, args, attrs, has_old_header)
        for upgrade in UPGRADES[name]:
            upgrade(call)
        name = call.name
    if name not in operators():
        return Call(UnknownOp(name), args, Attrs(attrs), span=span)
    attrs.pop("attrs_type_key", None)
    return Call(operators()[name], args, Attrs(attrs), span=span)
