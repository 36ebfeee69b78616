"""Splits a text into its program and its metadata section, which is JSON and may be a thousand times as long."""

import json
import re
from collections.abc import Sequence

from relay.grammar.json.node_graph import NodeGraph
from relay.ir.errors import RelayError, RelaySyntaxError
from relay.ir.source import Source, TextSpan

_MARKS = ("#[metadata]", "METADATA:")
_MARK = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?(?:\*/|\Z)|(#\[metadata\]|\bMETADATA:)', re.DOTALL)
_SPACE = re.compile(r"\s*")
_SAVED_JSON = re.compile(r'\ufeff?\s*\{\s*"')
_TENSORS = re.compile(rb'"b64ndarrays"\s*:\s*\[\s*"')
_NEXT_TENSOR = re.compile(rb'"\s*,\s*"')


def strip_tensors(data: bytes) -> tuple[bytes, list[memoryview]]:
    """A file with the strings of its "b64ndarrays" emptied, and views of what they held.

    Decoded with the rest, they would be copied twice, at four bytes a character if the file has one emoji.
    """
    found = _TENSORS.match(data, max(data.rfind(b'"b64ndarrays"'), 0))
    kept, tensors, position = [], [], 0
    while found and (end := data.find(b'"', found.end())) > 0:
        if any(data.find(mark, found.end(), end) >= 0 for mark in (b"\\", b"\n")):
            break
        kept.append(data[position : found.end()])
        tensors.append(memoryview(data)[found.end() : end])
        position, found = end, _NEXT_TENSOR.match(data, end)
    return b"".join([*kept, data[position:]]), tensors


class Sections:
    def __init__(self, text: str, name: str) -> None:
        candidates = _MARK.finditer(text) if any(mark in text for mark in _MARKS) else ()
        self._mark = next((candidate for candidate in candidates if candidate[1]), None)
        self.end = self._mark.start() if self._mark else len(text)
        """Where the program ends in the text."""
        program = text[int(text.startswith("\ufeff")) : self.end]
        self.source = Source(name, program.replace("\r\n", "\n").replace("\r", "\n"))

    def metadata(self, tensors: Sequence[memoryview] = ()) -> NodeGraph | None:
        if self._mark is None:
            return None
        name, program = self.source.name, self.source.text
        try:
            return read_node_graph(self._mark.string, self._mark.end(), "the metadata section", name, tensors)
        except RelayError as error:
            marked = Source(name, program + self._mark[1])
            raise RelaySyntaxError(error.message, TextSpan(marked, len(program), len(marked.text))) from None


def is_saved_json(text: str) -> bool:
    return bool(_SAVED_JSON.match(text))


def read_node_graph(text: str, start: int, what: str, file: str, tensors: Sequence[memoryview] = ()) -> NodeGraph:
    """The JSON that fills `text` from `start` on, with the `tensors` that were taken out of it."""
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
    encoded = document.get("b64ndarrays") if isinstance(document, dict) else None
    if isinstance(encoded, list) and encoded[: len(tensors)] == [""] * len(tensors):
        encoded[: len(tensors)] = tensors
    return NodeGraph(document, what, file)
