"""Builds a call from an operator's name, as text and JSON both need."""

from typing import Any

from relay.grammar.upgrades import UPGRADES, OldCall
from relay.ir.attrs import Attrs
from relay.ir.nodes import Call, Expr
from relay.ir.op import UnknownOp, operators
from relay.ir.source import Span
from relay.ir.text.reflection import RENAMED


def is_operator(name: str) -> bool:
    return name in operators() or name in RENAMED


def build_operator_call(
    name: str, args: list[Expr], attrs: dict[str, Any], span: Span | None, *, has_old_header: bool = False
) -> Call:
    if name in UPGRADES or name in RENAMED:
        call = OldCall(RENAMED.get(name, name), args, attrs, has_old_header)
        for upgrade in UPGRADES.get(name, ()):
            upgrade(call)
        name = call.name
    if name not in operators():
        return Call(UnknownOp(name), args, Attrs(attrs), span=span)
    attrs.pop("attrs_type_key", None)
    return Call(operators()[name], args, Attrs(attrs), span=span)
