"""The rules for attributes and their values."""

from typing import Any, NamedTuple

from relay.grammar import devices
from relay.grammar.json.node_kinds import AttrsNode, is_attribute_value
from relay.grammar.text.context import Context, Parts, values_of
from relay.grammar.text.tokens import Token, name_of, parse_number, unquote
from relay.ir.attrs import Attrs, measure_nesting
from relay.ir.dims import ANY
from relay.ir.limits import limits
from relay.ir.nodes import Constant, Expr

_WORDS = {"True": True, "False": False, "true": True, "false": False, "None": None, "nullptr": None, "?": ANY}


class ParsedAttribute(NamedTuple):
    name: str
    value: Any
    token: Token


class ValueRules(Context):
    def attribute(self, parts: Parts) -> ParsedAttribute:
        token = parts[0]
        name = token.text.rstrip("= \t") if token.type == "ATTRIBUTE" else self.read(unquote, token)
        return tuple.__new__(ParsedAttribute, (name, parts[-1], token))

    def attributes(self, attributes: list[ParsedAttribute]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for name, value, token in attributes:
            if name in table:
                raise self.error(f"the attribute {name} is given twice", token)
            table[name] = value
        return table

    def plain_value(self, parts: Parts) -> object:
        (token,) = parts
        match token.type:
            case "NUMBER":
                return self.read(parse_number, token)[0]
            case "STRING":
                return self.read(unquote, token)
            case "GLOBAL":
                return name_of(token)
            case "META":
                return self.metadata_value(token)
        return _WORDS.get(token.text, token.text)

    def metadata_value(self, token: Token) -> object:
        if token.text.startswith("meta[relay.") and not token.text.startswith(
            ("meta[relay.Constant", "meta[relay.attrs")
        ):
            return None  # Only `arange` has expressions as attributes, and they repeat its arguments.
        value = self.metadata_entry(token)
        if isinstance(value, AttrsNode) and self.metadata:
            return Attrs(self.metadata.attributes(value, ""))
        if isinstance(value, Expr) and not isinstance(value, Constant):
            return None
        if not is_attribute_value(value):
            raise self.error(f"{token.text} cannot be the value of an attribute", token)
        return value

    def integers(self, parts: Parts) -> tuple[int, ...]:
        return tuple(map(int, parts[0].text[1:-1].split(",")))

    def list_value(self, parts: Parts) -> object:
        return _check_nesting(tuple(values_of(parts)))

    def parenthesized_value(self, parts: Parts) -> object:
        """A tuple as Python writes it, or `(nullptr)` and `(int64)1` as older versions of TVM did."""
        if parts[-1].type == "NUMBER":
            return self.plain_value(parts[-1:])
        return None if parts[1:-1] == [None] else self.list_value(parts)

    def table_value(self, parts: Parts) -> object:
        """`{name=value}`, or a set such as a target's `{'cpu'}`."""
        entries = values_of(parts)
        if all(isinstance(entry, ParsedAttribute) for entry in entries):
            return _check_nesting(Attrs(self.attributes(entries)))
        if any(isinstance(entry, ParsedAttribute) for entry in entries):
            raise self.error("either all entries in braces have names, or none has", parts[0])
        return _check_nesting(tuple(entries))

    def object_value(self, parts: Parts) -> object:
        """`VirtualDevice(...)`, `Target(...)`, or a number with its width such as `T.int64(1)`."""
        head, entries = parts[0], values_of(parts)
        fields = self.attributes([entry for entry in entries if isinstance(entry, ParsedAttribute)])
        if head.text in ("VirtualDevice", "SEScope"):
            return _check_nesting(devices.make_virtual_device(fields))
        if head.type == "TARGET" or head.text == "Target":
            return _check_nesting(devices.make_target(fields))
        if len(entries) == 1 and isinstance(entries[0], int | float):
            return entries[0]
        raise self.error(f"{head.text}(...) cannot be the value of an attribute", head)


def _check_nesting(value: object) -> object:
    limits.check("type_depth", measure_nesting(value), "the nesting of this value")
    return value
