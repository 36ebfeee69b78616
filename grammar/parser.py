"""Text to modules and expressions."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken
from lark import __version__ as lark_version
from platformdirs import user_cache_path

from relay.grammar import prelude
from relay.grammar.builder import Builder
from relay.grammar.node_graph import NodeGraph
from relay.grammar.scanner import END, Scanner
from relay.grammar.syntax_errors import unexpected
from relay.grammar.tokens import Token
from relay.ir import dtypes
from relay.ir.cache import cache_entry
from relay.ir.errors import RelayError, RelaySyntaxError, suggestion
from relay.ir.memory import collector_paused
from relay.ir.module import IRModule
from relay.ir.nodes import Constructor, Expr
from relay.ir.source import Source, TextSpan
from relay.ir.types import TensorType, Type
from relay.ir.variables import as_function

_METADATA_MARKS = ("#[metadata]", "METADATA:")
_METADATA_START = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?(?:\*/|\Z)|(#\[metadata\]|\bMETADATA:)\s*', re.DOTALL)
_SAVED_JSON = re.compile(r'\s*\{\s*"')
_builder: ContextVar[Builder] = ContextVar("builder")


def parse(source: str | bytes, source_name: str = "from_string", init_module: IRModule | None = None) -> IRModule:
    """The module that Relay text, or the JSON of `tvm.ir.save_json`, stands for. Types are not checked.

    A bare expression becomes `@main`. The result has the definitions of `init_module` that the text does not replace,
    and those of the Prelude that it uses.
    """
    module, expr = parse_program(source, source_name, init_module)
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
    text = decode(text, source_name) if isinstance(text, bytes) else text
    try:
        with collector_paused():
            return _node_graph(text, max(text.find("{"), 0), "the JSON", source_name).root()
    except RelayError as error:
        raise RelaySyntaxError(f"{source_name}: {error.message}") from None


def parse_program(
    text: str | bytes,
    name: str,
    outer: IRModule | None = None,
    variables: Mapping[str, Expr] | None = None,
    *,
    use_prelude: bool = True,
) -> tuple[IRModule, Expr | None]:
    """The definitions of `text` added to those of `outer`, and its bare expression, which may use `variables`."""
    text = decode(text, name) if isinstance(text, bytes) else text
    start = int(text.startswith("\ufeff"))
    with collector_paused():
        if _SAVED_JSON.match(text, start):
            return _saved_program(text, name)
        source, metadata = _split(text, start, name)
        del text
        module = outer.copy() if outer else IRModule()
        builder, expr = _parse_module(source, metadata, _constructors(module), variables or {})
        if builder.guessed.keys() & _constructors(builder.defined).keys():
            known = _constructors(module) | _constructors(builder.defined)
            builder, expr = _parse_module(source, metadata, known, variables or {})
    for token in builder.unknown_constructors:
        raise builder.error(f"unknown constructor {token.text}{suggestion(token.text, builder.constructors)}", token)
    if expr is not None and "main" in builder.defined:
        raise RelaySyntaxError("an expression outside a definition would be @main, which is defined already", expr.span)
    module.update(builder.defined)
    builder.state_absent_calls(lambda name: name in module or (use_prelude and name in prelude.library_for(name)))
    if use_prelude:
        prelude.link(module, builder.globals, builder.type_names)
    return module, expr


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        raise RelaySyntaxError(f"{name}:{line}: the text is not UTF-8 (byte 0x{byte:02x}); save it as UTF-8") from None


def _constructors(module: IRModule) -> dict[str, Constructor]:
    return {each.name_hint: each for data in module.type_definitions.values() for each in data.constructors}


def _source(name: str, text: str) -> Source:
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n"))


def _split(text: str, start: int, name: str) -> tuple[Source, NodeGraph | None]:
    """The program, and its metadata section if it has one."""
    candidates = _METADATA_START.finditer(text) if any(mark in text for mark in _METADATA_MARKS) else ()
    mark = next((candidate for candidate in candidates if candidate[1]), None)
    if mark is None:
        return _source(name, text[start:]), None
    marked = _source(name, text[start : mark.end(1)])
    try:
        metadata = _node_graph(text, mark.end(), "the metadata section", name)
    except RelayError as error:
        raise RelaySyntaxError(
            error.message, TextSpan(marked, len(marked.text) - len(mark[1]), len(marked.text))
        ) from None
    return Source(name, marked.text.removesuffix(mark[1])), metadata


def _node_graph(text: str, start: int, what: str, file: str) -> NodeGraph:
    try:
        document, end = json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        raise RelayError(f"{what} {'is cut short' if is_cut else 'is not valid JSON'} at line {error.lineno}") from None
    except (RecursionError, ValueError):
        raise RelayError(f"{what} is nested too deeply, or has a number that is too long") from None
    if re.sub(r"//.*|/\*(?s:.*?)\*/", "", text[end:]).strip():
        raise RelayError(f"{what} must be the last thing in the text")
    return NodeGraph(document, what, file)


def _saved_program(text: str, name: str) -> tuple[IRModule, Expr | None]:
    root = load_json(text, name)
    if not isinstance(root, IRModule | Expr):
        raise RelaySyntaxError(f"{name}: the JSON holds neither a Relay module nor an expression")
    return (root, None) if isinstance(root, IRModule) else (IRModule(), root)


def _parse_module(
    source: Source, metadata: NodeGraph | None, constructors: dict[str, Constructor], variables: Mapping[str, Expr]
) -> tuple[Builder, Expr | None]:
    def attempt(seen: list[Token] | None = None) -> tuple[Builder, Expr | None]:
        builder = Builder(source, metadata, _parse_type)
        builder.constructors, builder.outer_variables = dict(constructors), variables
        builder.reset_variables()
        return builder, _run(builder, source, "module", seen, lines_end_bindings=lines_end_bindings)

    lines_end_bindings = False
    try:
        return attempt()
    except (UnexpectedToken, RelaySyntaxError) as error:
        lines_end_bindings = _grammar()[1].has_only_unended_bindings(source)
        if isinstance(error, RelaySyntaxError) and not lines_end_bindings:
            raise
    seen: list[Token] = []  # Keeping every token costs memory, so it is done only to explain an error.
    with suppress(UnexpectedToken):
        return attempt(seen)
    raise _explain(source, seen)


def _parse_type(text: str, builder: Builder) -> Type:
    dtype = dtypes.lookup(text.strip())
    try:
        return TensorType((), dtype) if dtype else _run(builder, Source(builder.source.name, text), "type")
    except UnexpectedToken:
        raise RelaySyntaxError(f"{text} is not a type") from None


def _run(
    builder: Builder, source: Source, start: str, seen: list[Token] | None = None, *, lines_end_bindings: bool = False
) -> Any:
    lark, scanner = _grammar()
    parser = lark.parse_interactive(start=start)
    state: Any = parser.parser_state  # Lark reads only a token's `type`, so ours need not be its slower kind.
    feed = state.feed_token
    tokens = scanner.scan(
        source,
        builder.variables,
        lambda: "IF" in state.parse_conf.states[state.position],
        builder.end_of_name,
        lines_end_bindings=lines_end_bindings,
    )
    outer, position = _builder.set(builder), builder.position
    token = Token(END, "", 0, 0)
    try:
        for token in tokens:
            if seen is not None:
                seen.append(token)
            result = feed(token, token.type == END)
            builder.position = token.end
    except RelayError as error:
        raise RelaySyntaxError(error.message, error.span or TextSpan(source, token.start, token.end)) from None
    finally:
        _builder.reset(outer)
        builder.position = position
    return result


def _explain(source: Source, tokens: list[Token]) -> RelaySyntaxError:
    """Parses all but the last token, building nothing, to find what could have stood in its place."""
    lark, scanner = _grammar()
    parser = lark.parse_interactive(start="module")
    state: Any = parser.parser_state
    state.parse_conf.callbacks = {}
    *before, last = tokens
    for token in before:
        state.feed_token(token)
    return unexpected(source, last, before, parser.accepts(), scanner.fixed)


class _CurrentBuilder:
    """Lark binds its callbacks once, and these pass each reduction to the builder of the parse in progress."""

    def __getattr__(self, rule: str) -> Callable[[Iterable[Any]], Any]:
        method, current = getattr(Builder, rule), _builder.get
        return lambda parts: method(current(), parts)


@cache
def _grammar() -> tuple[Lark, Scanner]:
    text = Path(__file__).with_name("relay.lark").read_text(encoding="utf-8-sig")
    options: dict[str, Any] = {"parser": "lalr", "lexer": "basic", "start": ["module", "type"], "keep_all_tokens": True}

    def load(folder: Path | None) -> Lark:
        return Lark(text, **options, transformer=_CurrentBuilder(), cache=str(folder / "tables") if folder else False)

    # Lark pickles its tables, so they stay out of RELAY_CACHE_DIR, which other users may write.
    root, key = user_cache_path("relay-ir") / "grammar", (text, repr(options), lark_version, sys.version)
    try:
        lark = load(cache_entry(root, key, load, megabytes=8))
    except OSError:
        lark = load(None)
    return lark, Scanner(lark.terminals)
