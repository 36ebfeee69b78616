"""Splits a text into its program and its metadata section, which is JSON and may be a thousand times as long."""

import json
import re

from relay.grammar.node_graph import NodeGraph
from relay.ir.errors import RelayError, RelaySyntaxError
from relay.ir.source import Source, TextSpan

_MARKS = ("#[metadata]", "METADATA:")
_MARK = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?(?:\*/|\Z)|(#\[metadata\]|\bMETADATA:)', re.DOTALL)
_SPACE = re.compile(r"\s*")
_SAVED_JSON = re.compile(r'\ufeff?\s*\{\s*"')


class Sections:
    def __init__(self, text: str, name: str) -> None:
        candidates = _MARK.finditer(text) if any(mark in text for mark in _MARKS) else ()
        self._mark = next((candidate for candidate in candidates if candidate[1]), None)
        self.end = self._mark.start() if self._mark else len(text)
        """Where the program ends in the text."""
        program = text[int(text.startswith("\ufeff")) : self.end]
        self.source = Source(name, program.replace("\r\n", "\n").replace("\r", "\n"))

    def metadata(self) -> NodeGraph | None:
        if self._mark is None:
            return None
        name, program = self.source.name, self.source.text
        try:
            return node_graph(self._mark.string, self._mark.end(), "the metadata section", name)
        except RelayError as error:
            marked = Source(name, program + self._mark[1])
            raise RelaySyntaxError(error.message, TextSpan(marked, len(program), len(marked.text))) from None


def is_saved_json(text: str) -> bool:
    return bool(_SAVED_JSON.match(text))


def node_graph(text: str, start: int, what: str, file: str) -> NodeGraph:
    """The JSON that fills `text` from `start` on."""
    space = _SPACE.match(text, start)
    try:
        document, end = json.JSONDecoder().raw_decode(text, space.end() if space else start)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        raise RelayError(f"{what} {'is cut short' if is_cut else 'is not valid JSON'} at line {error.lineno}") from None
    except (RecursionError, ValueError):
        raise RelayError(f"{what} is nested too deeply, or has a number that is too long") from None
    if re.sub(r"//.*|/\*(?s:.*?)\*/", "", text[end:]).strip():
        raise RelayError(f"{what} must be the last thing in the text")
    return NodeGraph(document, what, file)
