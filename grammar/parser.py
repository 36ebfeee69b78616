"""Text to modules and expressions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from lark import UnexpectedToken

from relay.grammar.json.node_graph import NodeGraph
from relay.grammar.library import prelude
from relay.grammar.text.builder import Builder
from relay.grammar.text.driver import CarefulDriver, Driver, load_grammar
from relay.grammar.text.sections import Sections, is_saved_json, read_node_graph, strip_tensors
from relay.ir import dtypes
from relay.ir.errors import RelayError, RelaySyntaxError, suggest_name
from relay.ir.module import IRModule
from relay.ir.nodes import Constructor, Expr
from relay.ir.source import Source
from relay.ir.support.memory import pause_collector
from relay.ir.types import TensorType, Type
from relay.ir.variables import as_function


def parse(
    source: str | bytes,
    source_name: str = "from_string",
    init_module: IRModule | None = None,
    init_meta_table: Mapping[str, Sequence[Any]] | None = None,
) -> IRModule:
    """The module that Relay text, or the JSON of `tvm.ir.save_json`, stands for. Types are not checked.

    A bare expression becomes `@main`. The result has the definitions of `init_module` that the text does not replace,
    and those of the Prelude that it uses. `init_meta_table[key][n]` is `meta[key][n]` in text with no metadata section.
    """
    module, expr = parse_program(source, source_name, init_module, meta_table=init_meta_table)
    if expr is not None:
        module["main"] = as_function(expr)
    return module


fromtext = parse


def parse_expr(source: str | bytes, source_name: str = "from_string") -> Expr:
    """The expression that `source` consists of."""
    expr = parse_program(source, source_name)[1]
    if expr is None:
        raise RelaySyntaxError(f"{source_name} has no expression outside a definition")
    return expr


def load_json(text: str | bytes, source_name: str = "from_string") -> Any:
    """The module, expression or type that `save_json` wrote, or `tvm.ir.save_json`."""
    return _read_saved(*_decode_file(text, source_name), source_name)


def _read_saved(text: str, tensors: list[memoryview], name: str) -> Any:
    try:
        with pause_collector():
            return read_node_graph(text, max(text.find("{"), 0), "the JSON", name, tensors).root()
    except RelayError as error:
        raise RelaySyntaxError(f"{name}: {error.message}") from None


def parse_program(
    text: str | bytes,
    name: str,
    outer: IRModule | None = None,
    variables: Mapping[str, Expr] | None = None,
    *,
    use_prelude: bool = True,
    meta_table: Mapping[str, Sequence[Any]] | None = None,
) -> tuple[IRModule, Expr | None]:
    """The definitions of `text` added to those of `outer`, and its bare expression, which may use `variables`."""
    text, tensors = _decode_file(text, name)
    if is_saved_json(text):
        return _saved_program(_read_saved(text, tensors, name), name)
    with pause_collector():
        sections = Sections(text, name)
        reader = ProgramReader(sections.source, sections.metadata(tensors), variables, meta_table)
        del text, tensors, sections
        return reader.program(outer, use_prelude=use_prelude)


class ProgramReader:
    """Reads one program, in as many attempts as it takes to find what its names mean and how old it is."""

    builder_type = Builder
    builder: Builder
    """That of the last attempt."""

    def __init__(
        self,
        source: Source,
        metadata: NodeGraph | None,
        variables: Mapping[str, Expr] | None = None,
        meta_table: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.source, self.metadata = source, metadata
        self.variables, self.meta_table = variables or {}, meta_table or {}
        self.constructors: dict[str, Constructor] = {}

    def program(self, outer: IRModule | None, *, use_prelude: bool = True) -> tuple[IRModule, Expr | None]:
        module = outer.copy() if outer else IRModule()
        self.constructors = _constructors(module)
        expr = self.read()
        if self.builder.guessed.keys() & _constructors(self.builder.defined).keys():
            self.constructors |= _constructors(self.builder.defined)
            expr = self.read()
        builder = self.builder
        for token in builder.unknown_constructors:
            hint = suggest_name(token.text, builder.constructors)
            builder.report(builder.error(f"unknown constructor {token.text}{hint}", token))
        if expr is not None and "main" in builder.defined:
            message = "an expression outside a definition would be @main, which is defined already"
            builder.report(RelaySyntaxError(message, expr.span))
        module.update(builder.defined)
        builder.state_absent_calls(
            lambda name: name in module or (use_prelude and name in prelude.load_library_for(name))
        )
        if use_prelude:
            prelude.link(module, builder.globals, builder.type_names)
        return module, expr

    def read(self) -> Expr | None:
        try:
            return self.attempt(lines_end_bindings=False)
        except RelaySyntaxError:
            if not load_grammar()[1].has_only_unended_bindings(self.source):
                raise
        return self.attempt(lines_end_bindings=True)

    def attempt(self, *, lines_end_bindings: bool) -> Expr | None:
        with suppress(UnexpectedToken):
            return Driver(self.start(), self.source, "module", lines_end_bindings=lines_end_bindings).run()
        return CarefulDriver(self.start(), self.source, "module", lines_end_bindings=lines_end_bindings).run()

    def start(self) -> Builder:
        builder = self.builder = self.builder_type(self.source, self.metadata, _parse_type)
        builder.constructors, builder.outer_variables = dict(self.constructors), self.variables
        builder.meta_table = self.meta_table
        builder.reset_variables()
        return builder


def _decode_file(text: str | bytes, name: str) -> tuple[str, list[memoryview]]:
    if isinstance(text, str):
        return text, []
    rest, tensors = strip_tensors(text)
    return decode(rest, name), tensors


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        raise RelaySyntaxError(f"{name}:{line}: the text is not UTF-8 (byte 0x{byte:02x}); save it as UTF-8") from None


def _constructors(module: IRModule) -> dict[str, Constructor]:
    return {each.name_hint: each for data in module.type_definitions.values() for each in data.constructors}


def _saved_program(root: object, name: str) -> tuple[IRModule, Expr | None]:
    if not isinstance(root, IRModule | Expr):
        raise RelaySyntaxError(f"{name}: the JSON holds neither a Relay module nor an expression")
    return (root, None) if isinstance(root, IRModule) else (IRModule(), root)


def _parse_type(text: str, builder: Builder) -> Type:
    dtype = dtypes.lookup(text.strip())
    try:
        return TensorType((), dtype) if dtype else Driver(builder, Source(builder.source.name, text), "type").run()
    except UnexpectedToken:
        raise RelaySyntaxError(f"{text} is not a type") from None
