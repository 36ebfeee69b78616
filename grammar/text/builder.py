"""The rules for definitions, bindings and expressions. Nodes are built as the parser reduces."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from relay.grammar.text.call_rules import CallRules
from relay.grammar.text.context import Parts, values_of
from relay.grammar.text.scanner import find_longest_prefix
from relay.grammar.text.tokens import Token, name_of
from relay.grammar.text.value_rules import ParsedAttribute
from relay.ir import nodes, patterns
from relay.ir.errors import RelaySyntaxError
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import Call, Constructor, Expr, Function, Var
from relay.ir.op import Op
from relay.ir.source import Span, TextSpan
from relay.ir.types import GlobalTypeVar, Type, TypeVar, as_annotation

_INFIX = {
    "*": (3, "multiply"),
    "/": (3, "divide"),
    "+": (2, "add"),
    "-": (2, "subtract"),
    "<": (1, "less"),
    "<=": (1, "less_equal"),
    ">": (1, "greater"),
    ">=": (1, "greater_equal"),
    "==": (0, "equal"),
    "!=": (0, "not_equal"),
}
BOUND_AGAIN = "-malformed-ir"
"""What TVM prints in place of a variable's type where a second function binds it, as some of its own passes do."""
_FUNCTION_FOLLOWS = re.compile(r"(?:[\s(]|//[^\n]*|/\*.*?\*/)*+fn\b", re.DOTALL)


class Binding(NamedTuple):
    var: Var
    value: Expr
    span: Span | None
    is_named: bool


class Signature(NamedTuple):
    type_params: list[TypeVar]
    params: list[Var]
    attrs: dict[str, Any]
    ret_type: Type | None


class Builder(CallRules):
    """Its methods, with those that it inherits from the `*_rules` modules, have the names of the grammar's rules."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.defined = IRModule()
        self.outer_variables: Mapping[str, Expr] = {}
        """Those that the text may use without binding them."""
        self.declared: dict[str, tuple[Type | None, object]] = {}
        """The type and the device that each variable was last given."""
        self.unknown_constructors: list[Token] = []
        self.lets_after: dict[int, list[Binding]] = {}
        """Those that `repeats` has read, by the end of the `;` that they follow."""

    # Definitions

    def module(self, parts: Parts) -> Expr | None:
        """The bare expression that ends the text, if there is one."""
        for argument in self.unclaimed:
            self.report(
                RelaySyntaxError("attributes can stand only as the last argument of an operator", argument.span)
            )
        return parts[-1] if parts else None

    def header(self, parts: Parts) -> None:
        (token,) = parts
        version = token.text.split('"')[1] if token.text.startswith("#") else token.text[1:]
        if not re.fullmatch(r"0\.0\.[1-5]", version):
            raise self.error(f"version {version} is not known; the versions of Relay text are 0.0.1 to 0.0.5", token)
        self.has_old_header = version != "0.0.5"

    def global_head(self, parts: Parts) -> Token:
        if name_of(parts[1]) in self.defined:
            raise self.error(f"{parts[1].text} is defined twice", parts[1])
        return parts[1]

    def global_function(self, parts: Parts) -> None:
        self.defined[self.global_name(parts[:1])] = self.function(parts)
        self.reset_variables()

    def reset_variables(self) -> None:
        self.variables.clear()
        self.variables.update(self.outer_variables)

    def data_head(self, parts: Parts) -> GlobalTypeVar:
        header = GlobalTypeVar(parts[1].text)
        if header in self.defined:
            raise self.error(f"the type {header} is defined twice", parts[1])
        return header

    def constructor(self, parts: Parts) -> Parts:
        return parts

    def data_type(self, parts: Parts) -> None:
        header, *rest = values_of(parts)
        type_params = rest.pop(0) if isinstance(parts[1], list) else []
        constructors: dict[str, Constructor] = {}
        for token, *fields in rest:
            earlier = self.constructors.get(token.text)
            if token.text in constructors or (earlier and earlier.belong_to in self.defined):
                raise self.error(f"the constructor {token.text} is defined twice", token)
            constructors[token.text] = Constructor(token.text, values_of(fields), header).set_span(self.span(token))
        self.constructors |= constructors
        self.type_variables.unwind(len(type_params))
        self.defined[header] = TypeData(header, type_params, constructors.values())

    def extern_type(self, parts: Parts) -> None:
        self.data_type([*parts[1:], parts[0]])

    # Bindings

    def block(self, parts: Parts) -> Expr:
        body = parts[-1]
        for first, semicolon in zip(parts[-3::-2], parts[-2::-2]):
            for binding in reversed([first, *self.lets_after.pop(semicolon.end, ())]):
                if binding:
                    body = nodes.Let(binding.var, binding.value, body, binding.span)
                    self.variables.unwind(binding.is_named)
        return body

    def read_repeats(self, start: int) -> int:
        """Takes the bindings of known forms after the `;` that ends at `start`, and gives their end."""
        found, names = None, self.source.binding_names
        for found, annotation, call in self.repeats.bindings(start):
            name = found["name"]
            names.setdefault(found.span("call"), name)
            if self.globals:
                self.note_globals(call)
            if found["let"]:
                var = Var(name, annotation, TextSpan(self.source, found.start("name") - 1, found.end("name")))
                if annotation:
                    self.declared[name] = annotation, None
                    if self.source.has_labels:
                        self.source.node_ends[found.end("name")] = found.end("type")
                self.variables.bind(name, var)
                self.lets_after.setdefault(start, []).append(Binding(var, call, var.span, is_named=True))
            else:
                self.variables[name] = call
        return found.end() if found else start

    def braces(self, parts: Parts) -> Expr:
        return parts[1]

    def let_head(self, parts: Parts) -> tuple[Var, bool]:
        """The variable is in scope in its own value if that is a function, or if the name means nothing else."""
        var = parts[1]
        is_new = find_longest_prefix(var.name_hint, self.variables) is None
        is_early = is_new or bool(_FUNCTION_FOLLOWS.match(self.source.text, parts[2].end))
        if is_early:
            self.variables.bind(var.name_hint, var)
        return var, is_early

    def let(self, parts: Parts) -> Binding:
        (var, is_bound), value = parts
        if not is_bound:
            self.variables.bind(var.name_hint, var)
        self.record_name(var.name_hint, value)
        return Binding(var, value, var.span, is_named=True)

    def graph_binding(self, parts: Parts) -> None:
        name = name_of(parts[0])
        self.variables[name] = parts[2]
        self.record_name(name, parts[2])

    def record_name(self, name: str, value: Expr) -> None:
        if isinstance(value.span, TextSpan) and value.children:
            self.source.binding_names.setdefault(value.span[1:], name)

    def free_variable(self, parts: Parts) -> None:
        self.variables[parts[1].name_hint] = parts[1]

    def effect(self, parts: Parts) -> Binding:
        return Binding(Var("_", None, parts[0].span), parts[0], parts[0].span, is_named=False)

    def variable(self, parts: Parts) -> Var:
        token = parts[0]
        device = parts[1].value if len(parts) % 2 == 0 else None
        annotation = parts[-1] if len(parts) > 2 else None
        name = name_of(token)
        if token.text.endswith(BOUND_AGAIN):
            name = name.removesuffix(BOUND_AGAIN)
            annotation, device = self.declared.get(name, (None, None))
        elif annotation:
            self.declared[name] = annotation, device
        return Var(name, as_annotation(annotation), self.head_span(token), device)

    def device(self, parts: Parts) -> ParsedAttribute:
        if parts[1].name != "virtual_device":
            raise self.error(f"a variable takes a virtual_device, not {parts[1].name}", parts[1].token)
        return parts[1]

    # Functions

    def function_head(self, parts: Parts) -> Parts:
        return parts

    def parameter(self, parts: Parts) -> Var:
        self.variables.bind(parts[0].name_hint, parts[0])
        return parts[0]

    def signature(self, parts: Parts) -> Signature:
        params = [part for part in parts if isinstance(part, Var)]
        attrs = self.attributes([part for part in parts if isinstance(part, ParsedAttribute)])
        if "virtual_device" in attrs and attrs["virtual_device"] is None:
            del attrs["virtual_device"]
        ret_type = parts[-1] if isinstance(parts[-1], Type) else None
        return Signature(parts[0] if isinstance(parts[0], list) else [], params, attrs, as_annotation(ret_type))

    def function(self, parts: Parts) -> Function:
        head, (type_params, params, attrs, ret_type), body = parts
        self.variables.unwind(len(params))
        self.type_variables.unwind(len(type_params))
        span = self.head_span(head if isinstance(head, Token) else head[0])
        return Function(params, body, ret_type, type_params, attrs, span)

    # Other expressions

    def infix(self, parts: Parts) -> Expr:
        operands: list[Expr] = parts[:1]
        pending: list[Token] = []

        def apply_pending(level: int) -> None:
            while pending and _INFIX[pending[-1].text][0] >= level:
                token = pending.pop()
                operands[-2:] = [Call(Op.get(_INFIX[token.text][1]), operands[-2:], span=self.span(token))]

        for token, operand in zip(parts[1::2], parts[2::2]):
            apply_pending(_INFIX[token.text][0])
            pending.append(token)
            operands.append(operand)
        apply_pending(0)
        return operands[0]

    def negation(self, parts: Parts) -> Expr:
        return Call(Op.get("negative"), parts[1:], span=self.span(parts[0]))

    def projection(self, parts: Parts) -> Expr:
        return nodes.TupleGetItem(parts[0], int(parts[1].text[1:]), self.span(parts[1]))

    def tuple_expression(self, parts: Parts) -> Expr:
        return nodes.Tuple(parts[1:-1:2], self.span(parts[0], parts[-1]))

    def ref(self, parts: Parts) -> Expr:
        return nodes.RefCreate(parts[2], self.span(parts[0], parts[-1]))

    def ref_read(self, parts: Parts) -> Expr:
        return nodes.RefRead(parts[2], self.span(parts[0], parts[-1]))

    def ref_write(self, parts: Parts) -> Expr:
        return nodes.RefWrite(parts[2], parts[4], self.span(parts[0], parts[-1]))

    def conditional(self, parts: Parts) -> Expr:
        return nodes.If(parts[1], parts[2], parts[4], self.head_span(parts[0]))

    def match(self, parts: Parts) -> Expr:
        return nodes.Match(parts[1], parts[3:-1:2], parts[0].text == "match", self.head_span(parts[0]))

    def clause(self, parts: Parts) -> patterns.Clause:
        names = [var.name_hint for var in parts[0].variables()]
        if len(set(names)) < len(names):
            raise RelaySyntaxError("the pattern binds one name twice", parts[0].span)
        self.variables.unwind(len(names))
        return patterns.Clause(parts[0], parts[2])

    def wildcard_pattern(self, parts: Parts) -> patterns.Pattern:
        return patterns.PatternWildcard(span=self.span(parts[0]))

    def variable_pattern(self, parts: Parts) -> patterns.Pattern:
        return patterns.PatternVar(self.parameter(parts), span=parts[0].span)

    def constructor_pattern(self, parts: Parts) -> patterns.Pattern:
        constructor = self.find_constructor(parts[0])
        if constructor is None:
            self.unknown_constructors.append(parts[0])
            constructor = Constructor(parts[0].text, (), GlobalTypeVar(parts[0].text))
        return patterns.PatternConstructor(constructor, parts[2:-1:2], span=self.span(parts[0], parts[-1]))  # type: ignore[arg-type]

    def tuple_pattern(self, parts: Parts) -> patterns.Pattern:
        return patterns.PatternTuple(parts[1:-1:2], span=self.span(parts[0], parts[-1]))  # type: ignore[arg-type]
