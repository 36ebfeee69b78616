"""Where nodes come from: places in a program's text, and the layers of a model."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from relay.ir.types import Type

_COMMENT = re.compile(r"[ \t]*/\*(.*?)\*/", re.DOTALL)
_LABEL = re.compile(r"(.*):(-?[0-9]{1,10}):(-?[0-9]{1,10})\s*", re.DOTALL)
_PLAIN_LABEL = re.compile(r" /\* (?:ty=[^=]*+(?<=[^*] span)|span)=([!#-)+-~]++)(?<=.:0:0) \*/")
"""The usual comment, whose label prints as it stands."""


class Source:
    """A file that a program came from, with its text if it has any. That leaves out the metadata section."""

    def __init__(self, name: str, text: str = "") -> None:
        self.name = name
        self.text = text
        self.binding_names: dict[tuple[int, int], str] = {}
        self.node_ends: dict[int, int] = {}
        """Where a node ends, by the end of its span, for those whose span is only their first word."""
        self.stated_types: dict[tuple[int, int], Type] = {}
        """The type comments of calls that mention a global which the text does not define."""

    @cached_property
    def line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    @cached_property
    def has_labels(self) -> bool:
        return "span=" in self.text


class SourceName(NamedTuple):
    """The name of a layer, or of a file."""

    name: str


class Span:
    """Where a node comes from. `Span(SourceName("conv1"), 0, 0, 0, 0)` makes a `Label`, with TVM's arguments."""

    __slots__ = ()

    source: Source
    source_name: SourceName | None
    line: int
    column: int
    label: Label | None
    """The part that goes with the node into printed text and JSON."""
    binding_name: str | None
    """What the node's value is called: by a `let` or a graph binding (without the `%`), or by the model."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(Label if cls is Span else cls)

    @property
    def layer(self) -> str | None:
        """The name of the model's layer. A label with a line names a text that TVM once parsed, and no layer."""
        label = self.label
        return label.source_name.name if label and label.source_name and not label.line else None

    @property
    def label_text(self) -> str:
        """What follows `span=` in the node's comment, or nothing."""
        return label.text if (label := self.label) else ""

    @property
    def stated_type(self) -> Type | None:
        """The type of a call whose callee was printed apart, from its comment."""
        return None

    def same_as(self, other: object) -> bool:
        return self is other

    def describe(self, message: str) -> str:
        """`message`, as an error at this place reads."""
        return f"{self}: {message}"


@dataclass(frozen=True, slots=True)
class Label(Span):
    """A span that has no text to quote: an importer's, or one of TVM's."""

    source_name: SourceName | None
    line: int = 0
    end_line: int = 0
    column: int = 0
    end_column: int = 0
    file: str = ""
    tensor_names: tuple[str, ...] = ()
    """What the model calls the layer's results."""

    @classmethod
    def of_layer(cls, file: str, name: str, *tensor_names: str) -> Label:
        return cls(SourceName(name), file=file, tensor_names=tensor_names)

    @property
    def source(self) -> Source:  # type: ignore[override]
        return Source(self.file)

    @property
    def label(self) -> Label | None:  # type: ignore[override]
        return self if self.source_name else None

    @property
    def binding_name(self) -> str | None:  # type: ignore[override]
        return self.tensor_names[0] if self.tensor_names else None

    @property
    def text(self) -> str:
        """What follows `span=` in a comment."""
        return f"{_quote_name(self.source_name.name if self.source_name else '')}:{self.line}:{self.column}"

    def __str__(self) -> str:
        place = self.text if self.layer is None else f"layer {_quote_name(self.layer)}"
        return f"{self.file}: {place}" if self.file else place


class _Range(NamedTuple):
    source: Source
    start: int
    end: int


class TextSpan(_Range, Span):
    """The characters `start:end` of a source. All else is read from the text when it is asked for."""

    __slots__ = ()

    @property
    def line(self) -> int:  # type: ignore[override]
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:  # type: ignore[override]
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def end_line(self) -> int:
        return self._replace(start=self.end).line

    @property
    def end_column(self) -> int:
        return self._replace(start=self.end).column

    @property
    def line_text(self) -> str:
        starts, line = self.source.line_starts, self.line
        return self.source.text[starts[line - 1] : starts[line] - 1]

    @property
    def binding_name(self) -> str | None:  # type: ignore[override]
        return self.source.binding_names.get((self.start, self.end))

    @property
    def stated_type(self) -> Type | None:
        stated = self.source.stated_types
        return stated.get((self.start, self.end)) if stated else None

    @property
    def label(self) -> Label | None:  # type: ignore[override]
        """The `span=NAME:LINE:COLUMN` of the comment that follows the node."""
        source = self.source
        comment = source.has_labels and _COMMENT.match(source.text, source.node_ends.get(self.end, self.end))
        found = comment and _LABEL.fullmatch(comment[1].partition("span=")[2])
        if not found:
            return None
        line, column = int(found[2]), int(found[3])
        return Label(SourceName(_unquote_name(found[1])), line, line, column, column, source.name)

    @property
    def label_text(self) -> str:
        source, _, end = self
        if not source.has_labels:
            return ""
        plain = _PLAIN_LABEL.match(source.text, source.node_ends.get(end, end))
        return plain[1] if plain else label.text if (label := self.label) else ""

    @property
    def source_name(self) -> SourceName | None:  # type: ignore[override]
        return label.source_name if (label := self.label) else SourceName(self.source.name)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def describe(self, message: str) -> str:
        within = "" if self.layer is None else f" (in layer {_quote_name(self.layer)})"
        return f"{self}: {message}{within}\n{self.excerpt()}"

    def excerpt(self, width: int = 120) -> str:
        """The line, cut to `width` around the span, with carets under the span."""
        # It slices only what it shows, since a line may be a whole program and have many errors.
        text, starts, line = self.source.text, self.source.line_starts, self.line
        start, end = starts[line - 1], starts[line] - 1
        first = self.start - width // 3 if end - start > width and self.start - start > width // 2 else start
        before = ("..." if first > start else "") + text[first : self.start]
        after = text[self.start : min(first + width, end)] + ("..." if end > first + width else "")
        carets = "^" * max(1, min(self.end - self.start, len(after)))
        shown = "".join(char if char.isprintable() else " " for char in before + after)
        return f"  {shown}\n  {' ' * len(before)}{carets}"


def _quote_name(name: str) -> str:
    """A name as it is, or as a JSON string with no `*` if it could end a comment or disturb a terminal."""
    is_plain = name.isprintable() and "*" not in name and not name.startswith('"')
    return name if is_plain else json.dumps(name).replace("*", r"\u002a")


def _unquote_name(text: str) -> str:
    with suppress(ValueError):
        return str(json.loads(text)) if text.startswith('"') else text
    return text
