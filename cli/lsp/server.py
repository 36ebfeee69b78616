"""The Language Server Protocol, on pygls. Each request is answered from the analysis of a document."""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.protocol import lsp_method

import relay
from relay.cli.lsp.analysis import is_definition
from relay.cli.lsp.completion import list_candidates
from relay.cli.lsp.document import Document
from relay.cli.lsp.hover import explain_name
from relay.cli.lsp.life_cycle import StrictProtocol, StrictServer
from relay.cli.tools.operator_reference import format_entry
from relay.grammar.library import prelude
from relay.grammar.recovery.positions import Symbol, SymbolKind
from relay.ir.nodes import Var
from relay.ir.op import operators
from relay.ir.source import TextSpan
from relay.ir.types import FuncType, IncompleteType

_PAUSE_IN_TYPING = 0.15
"""In seconds. A burst of keys is checked once."""
_LONGEST_HINT = 80
_STATES_TYPE = re.compile(r" /\* ty=|.*(?:/\* ty=[^*\n]*\*/;$|// ty=)", re.MULTILINE)
_SYMBOL_KINDS = {
    SymbolKind.FUNCTION: lsp.SymbolKind.Function,
    SymbolKind.TYPE: lsp.SymbolKind.Enum,
    SymbolKind.CONSTRUCTOR: lsp.SymbolKind.EnumMember,
    SymbolKind.VARIABLE: lsp.SymbolKind.Variable,
}

documents: dict[str, Document] = {}


class _Protocol(StrictProtocol):
    """Keeps texts in `documents`. pygls's own would split all of one into lines at each key, weights and all."""

    @lsp_method(lsp.TEXT_DOCUMENT_DID_OPEN)
    def lsp_text_document__did_open(self, params: lsp.DidOpenTextDocumentParams) -> Any:
        item = params.text_document
        documents[item.uri] = Document(item.uri, item.text, item.version, self.workspace.position_codec)
        _publish(documents[item.uri], item.version)

    @lsp_method(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: lsp.DidChangeTextDocumentParams) -> Any:
        if document := documents.get(params.text_document.uri):
            for change in params.content_changes:
                document.edit(change)
            document.version = params.text_document.version
            asyncio.get_running_loop().call_later(_PAUSE_IN_TYPING, _publish, document, document.version)

    @lsp_method(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def lsp_text_document__did_close(self, params: lsp.DidCloseTextDocumentParams) -> Any:
        documents.pop(params.text_document.uri, None)
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


server = StrictServer("relay", relay.__version__, protocol_cls=_Protocol)


def _publish(document: Document, version: int) -> None:
    if documents.get(document.uri) is not document or document.version != version or not server.protocol.is_serving:
        return
    diagnostics = []
    for error in document.analysis.errors:
        span = error.span
        place = document.range(*span[1:] if isinstance(span, TextSpan) and span.source.name == document.uri else (0, 0))
        diagnostics.append(lsp.Diagnostic(place, error.message, lsp.DiagnosticSeverity.Error, source="relay"))
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(document.uri, diagnostics, version))


def _document(params: Any) -> Document:
    """The one that a request is about. One that is not open is empty."""
    uri = params.text_document.uri
    return documents.get(uri) or Document(uri, "", 0, server.workspace.position_codec)


def _symbol_at(document: Document, position: lsp.Position) -> Symbol | None:
    mention = document.analysis.mention_at(document.offset(position))
    return mention.symbol if mention else None


def _markdown(text: str) -> lsp.MarkupContent:
    return lsp.MarkupContent(lsp.MarkupKind.Markdown, text)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    document = _document(params)
    found = explain_name(document.analysis, document.last_good, document.offset(params.position))
    return lsp.Hover(_markdown(found[0]), document.range(*found[1:])) if found else None


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    document = _document(params)
    symbol, module = _symbol_at(document, params.position), document.analysis.module
    if symbol and symbol.definition:
        return lsp.Location(document.uri, document.range(*symbol.definition[1:]))
    is_function = symbol and symbol.kind is SymbolKind.FUNCTION and symbol.meaning in module
    span = module[symbol.meaning].span if symbol and is_function else None
    if span is None or span.source.name == document.uri:
        return None
    start = lsp.Position(span.line - 1, span.column - 1)
    return lsp.Location(Path(prelude.__file__).with_name(span.source.name).resolve().as_uri(), lsp.Range(start, start))


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def references(params: lsp.ReferenceParams) -> list[lsp.Location]:
    document = _document(params)
    symbol = _symbol_at(document, params.position)
    return [
        lsp.Location(document.uri, document.range(each.start, each.end))
        for each in document.analysis.mentions
        if each.symbol is symbol and (params.context.include_declaration or not is_definition(each))
    ]


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    """Functions with their variables, and types with their constructors. A model's thousands of `%N` are left out."""
    document = _document(params)
    outline: list[lsp.DocumentSymbol] = []
    members, members_end = outline, 0
    for symbol in document.analysis.definitions():
        if symbol.definition is None or symbol.kind not in _SYMBOL_KINDS or symbol.name[1:].isdecimal():
            continue
        _, start, end = symbol.definition
        is_outermost = symbol.kind in (SymbolKind.FUNCTION, SymbolKind.TYPE)
        whole = document.range(start, symbol.end if symbol.end and symbol.kind is not SymbolKind.VARIABLE else end)
        ty = document.analysis.type_of(symbol)
        item = lsp.DocumentSymbol(
            symbol.name, _SYMBOL_KINDS[symbol.kind], whole, document.range(start, end), _short(ty) if ty else None
        )
        (members if start < members_end else outline).append(item)
        if is_outermost:
            members, members_end = [], symbol.end or 0
            item.children = members
    return outline


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
def inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    document = _document(params)
    first, last = document.offset(params.range.start), document.offset(params.range.end)
    return [
        lsp.InlayHint(document.position(offset), label, lsp.InlayHintKind.Type)
        for offset, label in sorted(_unstated_types(document, first, last))
    ]


def _unstated_types(document: Document, first: int, last: int) -> Iterator[tuple[int, str]]:
    """The types between two offsets that the text gives neither as annotations nor in comments."""
    analysis = document.analysis
    for symbol in analysis.definitions():
        node, span = symbol.meaning, symbol.definition
        if symbol.kind is SymbolKind.VARIABLE and span and first <= span.end <= last:
            is_annotated = isinstance(node, Var) and node.span == span and node.type_annotation
            ty = None if is_annotated or _STATES_TYPE.match(span.source.text, span.end) else analysis.type_of(symbol)
            if ty:
                yield span.end, f": {_short(ty)}"
    for function, offset in analysis.open_results.items():
        ty = analysis.types.get(function)
        if first <= offset <= last and isinstance(ty, FuncType) and not isinstance(ty.ret_type, IncompleteType):
            yield offset, f" -> {_short(ty.ret_type)}"


def _short(ty: object) -> str:
    text = str(ty)
    return text if len(text) <= _LONGEST_HINT else f"{text[: _LONGEST_HINT - 3]}..."


@server.feature(
    lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["%", "@", "."], resolve_provider=True)
)
def completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    document = _document(params)
    offset = document.offset(params.position)
    start, found = list_candidates(document.analysis, offset)
    # An editor's idea of a word may lack the sigil and the dots, so each item says what it replaces.
    word = document.range(start, offset)
    return [
        lsp.CompletionItem(
            name, kind=kind, detail=_short(detail), sort_text=f"{n:06}", text_edit=lsp.TextEdit(word, name)
        )
        for n, (name, kind, detail) in enumerate(found)
    ]


@server.feature(lsp.COMPLETION_ITEM_RESOLVE)
def with_reference(item: lsp.CompletionItem) -> lsp.CompletionItem:
    op = operators().get(item.label) if item.kind == lsp.CompletionItemKind.Operator else None
    if op and op.declaration:
        item.documentation = _markdown(format_entry(op.declaration))
    return item
