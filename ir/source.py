"""Program text, and places in it."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple


class Source:
    """The text of a program, without its metadata section."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.binding_names: dict[tuple[int, int], str] = {}

    @cached_property
    def line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))


class Span(NamedTuple):
    """The characters `start:end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def line_text(self) -> str:
        starts, line = self.source.line_starts, self.line
        return self.source.text[starts[line - 1] : starts[line] - 1]

    @property
    def binding_name(self) -> str | None:
        """The name, without its `%`, that a `let` or a graph binding gives to this expression."""
        return self.source.binding_names.get((self.start, self.end))

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self, width: int = 120) -> str:
        """The line, cut to `width` around the span, with carets under the span."""
        text, offset = self.line_text, self.column - 1
        first = offset - width // 3 if len(text) > width and offset > width // 2 else 0
        before = ("..." if first else "") + text[first:offset]
        after = text[offset : first + width] + ("..." if len(text) > first + width else "")
        carets = "^" * max(1, min(self.end - self.start, len(after)))
        shown = "".join(char if char.isprintable() else " " for char in before + after)
        return f"  {shown}\n  {' ' * len(before)}{carets}"
