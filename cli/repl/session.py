"""What a REPL remembers, and how an entry changes it. An entry takes effect only once all of it has succeeded."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from relay.cli.repl.definitions import Definitions
from relay.cli.repl.entries import Entry, outline_entry
from relay.cli.repl.machines import Machines
from relay.cli.repl.models import SessionModel
from relay.grammar.parser import parse_program
from relay.grammar.text.tokens import Token, name_of
from relay.interp.values import Value
from relay.ir.equality import structural_equal
from relay.ir.errors import RelayError, RelaySyntaxError, RelayTypeError
from relay.ir.inference import infer_expr
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, Let, Tuple, Var
from relay.ir.source import TextSpan
from relay.ir.text.names import format_local
from relay.ir.types import FuncType, RefType, Type
from relay.ir.variables import free_vars
from relay.runtime.inputs import walk_types


class TypedValue(NamedTuple):
    value: Value
    type: Type


class EntryResult(NamedTuple):
    defined: IRModule
    bound: list[str]
    result: TypedValue | None


class Session:
    def __init__(self, source_name: str, warn: Callable[[str], None]) -> None:
        self.source_name, self.warn = source_name, warn
        self.definitions = Definitions(IRModule(), IRModule())
        self.variables: dict[str, Var] = {}
        self.values: dict[Var, Value] = {}
        self.machines = Machines()
        self.model = SessionModel(self.definitions.checked)
        self.model_inputs: dict[str, Expr] = {}
        """The arguments of the last call of @main, by parameter."""

    def evaluate(self, entry: Entry) -> EntryResult:
        spelt, has_result, has_semicolon = outline_entry(entry.text)
        if spelt or not has_result:
            # A last line that gathers the variables makes a whole program of an entry that ends with a binding.
            ending = f"\n{'' if has_semicolon else ';'}({''.join(f'{name},' for name in spelt)})"
            parsed, block = self._parse(entry, ending)
            assert block is not None
            expr: Expr | None = _with_result(block) if has_result else block
        else:
            parsed, expr = self._parse(entry)
            expr = expr and Tuple([expr])
        return self.apply(parsed, expr, [name_of(Token("LOCAL", name, 0, 0)) for name in spelt])

    def apply(self, parsed: IRModule, expr: Expr | None, names: list[str]) -> EntryResult:
        """Takes on the definitions of `parsed`. `expr` is a tuple of the values of `names`, and perhaps a result."""
        defined, definitions = self.definitions.news_in(parsed), self.definitions.extend_with(parsed)
        outdated = self._outdated(defined)
        fields: list[TypedValue] = []
        model_inputs = {} if "main" in defined else dict(self.model_inputs)
        if expr is not None:
            expr = self.model.complete_calls(expr, self.variables, model_inputs) if not defined.functions else expr
            used = free_vars(expr)
            for var in used:
                if var not in self.values or var in outdated:
                    raise RelayError(f"{format_local(var.name_hint)} has no value; give it one with `let`", var.span)
            function = infer_expr(Function(used, expr, span=expr.span), definitions.checked)
            types = function.checked_type.ret_type.fields
            for name, ty in zip(names, types):
                _require_settled(name, ty, definitions, expr)
            omitted = {name: self.values[var] for name, var in self.variables.items() if name.startswith("meta[")}
            values = self.machines.call(function, [self.values[var] for var in used], definitions.checked, omitted)
            fields = list(map(TypedValue, values, types))
        self.definitions, self.model_inputs = definitions, model_inputs
        if defined.functions or defined.type_definitions:
            self.model = SessionModel(definitions.checked)
        for var in outdated:
            del self.values[var], self.variables[var.name_hint]
            self.warn(f"{format_local(var.name_hint)} is forgotten, as its type is redefined")
        self.bind(zip(names, fields))
        return EntryResult(defined, names, fields[-1] if len(fields) > len(names) else None)

    def bind(self, bindings: Iterable[tuple[str, TypedValue]]) -> None:
        for name, (value, ty) in bindings:
            if name in self.variables:
                del self.values[self.variables.pop(name)]
            self.model_inputs.pop(name, None)
            var = self.variables[name] = Var(name, ty).set_type(ty)
            self.values[var] = value

    def lookup(self, name: str) -> TypedValue:
        return TypedValue(self.values[self.variables[name]], self.variables[name].checked_type)

    def type_of(self, entry: Entry) -> Type:
        parsed, expr = self._parse(entry)
        if expr is None:
            raise RelayError("only an expression has a type")
        expr = self.model.complete_calls(expr, self.variables, dict(self.model_inputs))
        return infer_expr(expr, self.definitions.extend_with(parsed).checked).checked_type

    def _parse(self, entry: Entry, ending: str = "") -> tuple[IRModule, Expr | None]:
        text, names = "\n" * (entry.line - 1) + entry.text, self.model.names | self.variables
        try:
            return parse_program(text + ending, self.source_name, self.definitions.own, names)
        except RelaySyntaxError as error:
            if not ending or (isinstance(error.span, TextSpan) and error.span.start < len(text)):
                raise
            self._parse(entry)  # This tells of the fault without quoting a line that the user never wrote.
            raise

    def _outdated(self, defined: IRModule) -> list[Var]:
        """The variables whose values were made for a data type that `defined` changes."""
        before = self.definitions.checked
        changed = {
            header
            for header, data in defined.type_definitions.items()
            if header in before and not structural_equal(data, before[header])
        }
        candidates = self.values if changed else ()
        return [var for var in candidates if changed.intersection(walk_types([var.checked_type], before))]


def _with_result(block: Expr) -> Expr:
    """`block`, which ends in `EXPRESSION; (VARIABLES)`, with that expression's value added to the tuple."""
    lets = []
    while isinstance(block, Let):
        lets.append(block)
        block = block.body
    block = Tuple([*block.children, lets[-1].var])
    for let in reversed(lets):
        block = Let(let.var, let.value, block, let.span)
    return block


def _require_settled(name: str, ty: Type, definitions: Definitions, expr: Expr) -> None:
    """Each later entry would fill a hole in its own way, which is safe for `Nil` but not for `ref(Nil)`."""
    if ty.has_holes and any(isinstance(part, FuncType | RefType) for part in walk_types([ty], definitions.checked)):
        raise RelayTypeError(f"the type of {format_local(name)} is only known to be {ty}; add an annotation", expr.span)
