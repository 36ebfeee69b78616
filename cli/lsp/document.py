"""The text of a file that an editor has open. Its metadata section is held apart, so that typing never touches it."""

import re
from functools import cached_property

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from relay.cli.lsp.analysis import Analysis
from relay.grammar.json.node_graph import NodeGraph
from relay.grammar.text.sections import Sections
from relay.ir.errors import RelayError
from relay.ir.source import Source, TextSpan


class _Metadata:
    """The text from `#[metadata]` on. It is decoded once, and each tensor when it is first used."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def decoded(self) -> NodeGraph | RelayError | None:
        try:
            return Sections(self.text, "").metadata()
        except RelayError as error:
            # Its lines are counted from the mark.
            return RelayError(re.sub(r"at line \d+$", r"\g<0> of that section", error.message))


class Document:
    def __init__(self, uri: str, text: str, version: int, codec: PositionCodec) -> None:
        self.uri, self.version, self.codec = uri, version, codec
        self.last_good: Analysis | None = None
        """The latest analysis that found no error."""
        self._metadata = _Metadata("")
        self._replace(text)

    def _replace(self, text: str) -> None:
        text = _blank_mark(text)
        sections = Sections(text, self.uri)
        self.source: Source = sections.source
        self._analysis: Analysis | None = None
        if len(text) - sections.end != len(self._metadata.text) or not text.endswith(self._metadata.text):
            self._metadata = _Metadata(text[sections.end :])

    def edit(self, change: lsp.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, lsp.TextDocumentContentChangeWholeDocument):
            return self._replace(change.text)
        start, end, rest = change.range.start, change.range.end, self._metadata.text
        source = self.source
        if rest and end > self.position(len(source.text)):
            source, rest = Source(self.uri, re.sub("\r\n?", "\n", source.text + rest)), ""
        text = source.text[: self.offset(start, source)] + change.text + source.text[self.offset(end, source) :]
        sections = Sections(text := _blank_mark(text), self.uri)
        if rest and sections.end == len(text):
            self.source, self._analysis = sections.source, None
        else:
            self._replace(text + rest)

    @property
    def analysis(self) -> Analysis:
        if self._analysis is None:
            self._analysis = Analysis(Source(self.uri, self.source.text), self._metadata.decoded)
            if not self._analysis.errors:
                self.last_good = self._analysis
        return self._analysis

    def offset(self, position: lsp.Position, source: Source | None = None) -> int:
        """The index in the text of an editor's position, which counts UTF-16 units unless another way was agreed."""
        source = source or self.source
        if position.line + 1 >= len(source.line_starts):
            return len(source.text)
        start, following = source.line_starts[position.line : position.line + 2]
        line, column = source.text[start : following - 1], position.character
        if not line.isascii():
            column = self.codec.position_from_client_units([line + "\n"], lsp.Position(0, column)).character
        return start + min(column, len(line))

    def position(self, offset: int) -> lsp.Position:
        place = TextSpan(self.source, offset := min(offset, len(self.source.text)), offset)
        before = self.source.text[offset - place.column + 1 : offset]
        return lsp.Position(place.line - 1, len(before) if before.isascii() else self.codec.client_num_units(before))

    def range(self, start: int, end: int) -> lsp.Range:
        return lsp.Range(self.position(start), self.position(end))


def _blank_mark(text: str) -> str:
    """A byte order mark counts in the editor's columns, so it becomes a space that is as long in every encoding."""
    return re.sub("^\ufeff", "\N{EM SPACE}", text)
