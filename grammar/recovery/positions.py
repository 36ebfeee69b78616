"""A side table of where each name stands in a text, and of what it means there. Nodes keep no place for their uses."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from relay.grammar.recovery.parser import TolerantReader
from relay.grammar.recovery.tolerant_builder import TolerantBuilder
from relay.grammar.text.builder import BOUND_AGAIN
from relay.grammar.text.context import Names, Parts
from relay.grammar.text.tokens import Token, name_of
from relay.grammar.text.value_rules import ParsedAttribute
from relay.ir.nodes import Call, Constructor, Expr, Function, Var
from relay.ir.op import Op
from relay.ir.source import TextSpan
from relay.ir.types import Type, TypeCall, TypeVar


class SymbolKind(Enum):
    VARIABLE = auto()
    FUNCTION = auto()
    TYPE = auto()
    TYPE_PARAMETER = auto()
    CONSTRUCTOR = auto()
    OPERATOR = auto()
    ATTRIBUTE = auto()
    CONSTANT = auto()


@dataclass(eq=False, slots=True)
class Symbol:
    """One thing that has a name."""

    kind: SymbolKind
    name: str
    """As the text spells it."""
    meaning: Any
    """A node, a type, the name of a global, or the operator of an attribute with the attribute's name."""
    definition: TextSpan | None = None
    end: int | None = None
    """That of a definition, or of a variable's scope. A graph binding's lasts as long as the definition around it."""


class Mention(NamedTuple):
    start: int
    end: int
    symbol: Symbol


class _Scopes(Names[Expr]):
    """Tells the symbols of variables where their scopes end."""

    builder: "Indexer"

    def unwind(self, count: int) -> None:
        for _ in range(count):
            name = self.shadowed[-1][0]
            if symbol := self.builder.symbols.get((SymbolKind.VARIABLE, name, self.get(name))):
                symbol.end = self.builder.position
            super().unwind(1)


class Indexer(TolerantBuilder):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.variables = _Scopes()
        self.variables.builder = self
        self.symbols: dict[tuple[SymbolKind, str, object], Symbol] = {}
        self.mentions: dict[int, Mention] = {}
        """By where they start."""
        self.open_results: dict[Function, int] = {}
        """The functions that state no result type, each with the place where it would stand."""
        self._signature_ends: dict[int, int] = {}
        self._is_in_comment = False

    def mention(self, token: Token, kind: SymbolKind, meaning: object, *, defines: bool = False) -> Symbol:
        # Two graph bindings may name one node, and the parser passes over what follows some constructors.
        key = kind, name_of(token) if kind is SymbolKind.VARIABLE else "", meaning
        text = token.text.rstrip("= \t")
        if key not in self.symbols or (defines and self.symbols[key].definition):
            self.symbols[key] = Symbol(kind, text, meaning)
        symbol = self.symbols[key]
        if defines:
            symbol.definition = self.span(token)
        if not self._is_in_comment:
            self.mentions[token.start] = Mention(token.start, token.start + len(text), symbol)
        return symbol

    def type_comment(self, place: Token | TextSpan, *, to_end_of_line: bool = False) -> Type | None:
        self._is_in_comment = True
        try:
            return super().type_comment(place, to_end_of_line=to_end_of_line)
        finally:
            self._is_in_comment = False

    # Variables

    def variable(self, parts: Parts) -> Var:
        var = super().variable(parts)
        token = parts[0]
        self.mention(token._replace(text=token.text.removesuffix(BOUND_AGAIN)), SymbolKind.VARIABLE, var, defines=True)
        return var

    def graph_binding(self, parts: Parts) -> None:
        super().graph_binding(parts)
        self.mention(parts[0], SymbolKind.VARIABLE, parts[2], defines=True)

    def local(self, parts: Parts) -> Expr:
        node = super().local(parts)
        self.mention(parts[0], SymbolKind.VARIABLE, node)
        return node

    # Functions

    def global_head(self, parts: Parts) -> Token:
        token = super().global_head(parts)
        self.mention(token, SymbolKind.FUNCTION, name_of(token), defines=True)
        return token

    def global_name(self, parts: Parts) -> Any:
        self.mention(parts[0], SymbolKind.FUNCTION, name_of(parts[0]))
        return super().global_name(parts)

    def global_function(self, parts: Parts) -> None:
        super().global_function(parts)
        self.mentions[parts[0].start].symbol.end = self.position

    def signature(self, parts: Parts) -> Any:
        signature = super().signature(parts)
        if isinstance(parts[-1], Token) and parts[-1].text == ")":
            self._signature_ends[id(signature)] = parts[-1].end
        return signature

    def function(self, parts: Parts) -> Any:
        function, place = super().function(parts), self._signature_ends.pop(id(parts[1]), None)
        if place and isinstance(function, Function):
            self.open_results[function] = place
        return function

    # Operators and constructors

    def name(self, parts: Parts) -> Expr:
        node = super().name(parts)
        self.callee(parts[0], node.op if isinstance(node, Call) else node)
        return node

    def named_call(self, parts: Parts) -> Call:
        call = super().named_call(parts)
        self.callee(parts[0], call.op)
        for part in parts:
            if isinstance(part, ParsedAttribute) and isinstance(call.op, Op):
                self.mention(part.token, SymbolKind.ATTRIBUTE, (call.op, part.name))
        return call

    def callee(self, token: Token, node: Expr) -> None:
        if token.type == "NAME" and isinstance(node, Op):
            self.mention(token, SymbolKind.OPERATOR, node)
        elif token.type == "NAME" and isinstance(node, Constructor):
            self.mention(token, SymbolKind.CONSTRUCTOR, node.name_hint)

    def constructor(self, parts: Parts) -> Parts:
        self.mention(parts[0], SymbolKind.CONSTRUCTOR, parts[0].text, defines=True).end = self.position
        return super().constructor(parts)

    def constructor_pattern(self, parts: Parts) -> Any:
        self.mention(parts[0], SymbolKind.CONSTRUCTOR, parts[0].text)
        return super().constructor_pattern(parts)

    def meta(self, parts: Parts) -> Expr:
        node = super().meta(parts)
        self.mention(parts[0], SymbolKind.CONSTANT, node)
        return node

    # Types

    def data_head(self, parts: Parts) -> Any:
        self._data_type = self.mention(parts[1], SymbolKind.TYPE, header := super().data_head(parts), defines=True)
        return header

    def data_type(self, parts: Parts) -> None:
        super().data_type(parts)
        self._data_type.end = self.position

    def type_parameters(self, parts: Parts) -> list[TypeVar]:
        variables = super().type_parameters(parts)
        for token, variable in zip(parts[1:-1:2], variables):
            self.mention(token, SymbolKind.TYPE_PARAMETER, variable, defines=True)
        return variables

    def named_type(self, parts: Parts) -> Type:
        ty = super().named_type(parts)
        if isinstance(ty, TypeVar):
            self.mention(parts[0], SymbolKind.TYPE_PARAMETER, ty)
        return ty

    def applied_type(self, parts: Parts) -> Type:
        ty = super().applied_type(parts)
        if isinstance(ty, TypeCall):
            self.mention(parts[0], SymbolKind.TYPE, ty.func)
        return ty


class IndexingReader(TolerantReader):
    builder: Indexer
    builder_type = Indexer
