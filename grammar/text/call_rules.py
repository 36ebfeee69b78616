"""The rules for names, which are resolved as they are met, and for calls."""

from collections.abc import Callable, Sequence
from typing import Any

from relay.grammar.json.node_kinds import AttrsNode
from relay.grammar.library import prelude
from relay.grammar.text import omissions
from relay.grammar.text.context import Names, Parts
from relay.grammar.text.literal_rules import AttributesArgument, LiteralRules
from relay.grammar.text.repeats import Repeats
from relay.grammar.text.tokens import Token, name_of, unquote
from relay.grammar.text.value_rules import ParsedAttribute, ValueRules
from relay.grammar.upgrades import build_operator_call, is_operator
from relay.ir.attrs import MetaRef
from relay.ir.errors import suggest_name
from relay.ir.nodes import Call, Constructor, Expr, GlobalVar
from relay.ir.op import Op, UnknownOp, operators
from relay.ir.source import TextSpan
from relay.ir.types import TypeVar


class CallRules(LiteralRules, ValueRules):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.variables = Names[Expr]()
        self.globals: dict[str, GlobalVar] = {}
        self.constructors: dict[str, Constructor] = {}
        self.guessed: dict[str, Token] = {}
        """Names that were used with no definition before them. A later one makes the parser start again."""
        self.has_old_header = False
        self.repeats = Repeats(self.source, self.variables)
        self.global_calls: list[tuple[Call, dict[str, TypeVar]]] = []
        """The calls that mention a global, each with the type variables in scope there."""

    # Names

    def local(self, parts: Parts) -> Expr:
        name = name_of(parts[0])
        return self.variables[name] if name in self.variables else self.unknown_variable(parts[0])

    def unknown_variable(self, token: Token) -> Expr:
        raise self.error(f"unknown variable {token.text}{suggest_name(name_of(token), self.variables, '%')}", token)

    def global_name(self, parts: Parts) -> GlobalVar:
        name = name_of(parts[0])
        if name not in self.globals:
            self.globals[name] = GlobalVar(name, self.span(parts[0]))
        return self.globals[name]

    def name(self, parts: Parts) -> Expr:
        (token,) = parts
        constructor = self.find_constructor(token)
        if constructor is None:
            return operators().get(token.text) or UnknownOp(token.text)
        return constructor if constructor.inputs else Call(constructor, (), span=self.span(token))

    def find_constructor(self, token: Token) -> Constructor | None:
        name = token.text
        if name in self.constructors:
            return self.constructors[name]
        self.guessed.setdefault(name, token)
        constructor = None if is_operator(name) else prelude.find_constructor(name)
        if constructor:
            self.type_names.add(constructor.belong_to)
        return constructor

    def end_of_name(self, token: Token) -> int:
        """Old printers followed a constructor that is used as a value with its field types, which are passed over."""
        constructor = self.find_constructor(token)
        fields = constructor and omissions.compile_field_pattern(constructor).match(self.source.text, token.end)
        if not fields:
            return token.end
        # `Some(A)` is a call if `A` is a constructor too.
        words = (token._replace(text=word.strip()) for word in fields[0][1:-1].split(","))
        return token.end if all(map(self.find_constructor, words)) else fields.end()

    # Calls

    def named_call(self, parts: Parts) -> Call:
        head, span = parts[0], self.span(parts[0], parts[-1])
        args, attrs = self.arguments(parts)
        if head.type == "STRING":
            op = UnknownOp(self.read(unquote, head), self.type_comment(span, to_end_of_line=True))
            call = Call(op, args, attrs, span=span)
        elif head.type != "NAME":
            call = Call(self.local(parts) if head.type == "LOCAL" else self.global_name(parts), args, attrs, span=span)
        elif constructor := self.find_constructor(head):
            call = Call(constructor, args, attrs, span=span)
        else:
            call = self.operator_call(head.text, args, attrs, span)
        if self.globals:
            self.note_globals(call)
        return call

    def note_globals(self, call: Call) -> None:
        if GlobalVar in map(type, call.children):
            self.global_calls.append((call, dict(self.type_variables)))

    def operator_call(self, name: str, args: list[Expr], attrs: dict[str, Any], span: TextSpan) -> Call:
        missing = None
        if args and isinstance(last := args[-1], AttributesArgument):
            self.unclaimed.discard(last)
            args.pop()
            if isinstance(last.entry, MetaRef):
                stated = omissions.recover_attributes(
                    name, args, last.entry, self.type_comment(span, to_end_of_line=True)
                )
                attrs |= stated or {}
                missing = last.entry if stated is None else None
            elif isinstance(last.entry, AttrsNode) and self.metadata:
                attrs |= self.metadata.attributes(last.entry, name)
            elif isinstance(last.entry, dict):
                attrs |= last.entry
        if missing or not is_operator(name):
            return Call(UnknownOp(name, self.type_comment(span, to_end_of_line=True), missing), args, attrs, span=span)

        def complete_call(operands: Sequence[Expr], span: TextSpan) -> Call:
            implied = omissions.IMPLIED[name](self, list(operands), attrs, span) if name in omissions.IMPLIED else {}
            return build_operator_call(name, list(operands), implied | attrs, span, has_old_header=self.has_old_header)

        call = complete_call(args, span)
        if type(call.op) is Op:
            self.repeats.learn(call, complete_call if name in omissions.IMPLIED else call.with_args)
        return call

    def state_absent_calls(self, is_defined: Callable[[str], bool]) -> None:
        """Keeps the type comments of calls that mention a global which was printed apart."""
        for call, type_variables in self.global_calls:
            assert isinstance(call.span, TextSpan)
            if not all(is_defined(part.name_hint) for part in call.children if isinstance(part, GlobalVar)):
                self.type_variables.update(type_variables)
                if stated := self.type_comment(call.span, to_end_of_line=True):
                    self.source.stated_types[call.span[1:]] = stated
                self.type_variables.clear()

    def call(self, parts: Parts) -> Call:
        return Call(parts[0], *self.arguments(parts), span=self.span(parts[1], parts[-1]))

    def arguments(self, parts: Parts) -> tuple[list[Expr], dict[str, Any]]:
        given = parts[2:-1:2]
        args = [part for part in given if type(part) is not ParsedAttribute]
        if len(args) == len(given):
            return args, {}
        for part in given[: len(args)]:
            if type(part) is ParsedAttribute:
                raise self.error("attributes must come after the arguments", part.token)
        return args, self.attributes(given[len(args) :])
