"""Cuts what is typed into entries, and finds the names that an entry binds. Both work on text that may not parse."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pygments.token import Comment, Name, Operator, Punctuation, Whitespace

from relay.grammar.lexer import RelayLexer

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TAKES_FILE = re.compile(r"\s*:(?:l|s)")
_DEFINITION = re.compile(r"(?:\s|//.*)*+(?:def|type|extern)\b")
_lexer = RelayLexer()


class Entry(NamedTuple):
    text: str
    line: int = 1
    """The number of its first line."""


class Nesting:
    """The brackets and comments that are open, in text that is read a line at a time."""

    def __init__(self) -> None:
        self.brackets: list[tuple[str, str]] = []
        """Each bracket, with the word before it."""
        self.comments = 0
        self.is_mismatched = False

    def read(self, text: str) -> Iterator[tuple[object, str]]:
        """The tokens that are neither space nor comment."""
        previous = ""
        for _, kind, word in _lexer.get_tokens_unprocessed(text, ("root", *["comment"] * self.comments)):
            if kind is Comment.Multiline:
                self.comments += (word == "/*") - (word == "*/")
            elif kind is not Whitespace and kind not in Comment:
                yield kind, word
                if kind is Punctuation and word in _CLOSERS:
                    self.brackets.append((word, previous))
                elif kind is Punctuation and word in _CLOSERS.values():
                    self.is_mismatched |= not self.brackets or _CLOSERS[self.brackets.pop()[0]] != word
                previous = word

    def after(self, text: str) -> "Nesting":
        for _ in self.read(text):
            pass
        return self

    @property
    def is_open(self) -> bool:
        return bool(self.brackets or self.comments) and not self.is_mismatched


def is_unfinished(text: str) -> bool:
    return not _TAKES_FILE.match(text) and Nesting().after(text).is_open


def split_entries(lines: Iterable[str]) -> Iterator[Entry]:
    """An entry ends with the first line at whose end nothing is open."""
    held: list[str] = []
    nesting, first = Nesting(), 1
    for line in lines:
        held.append(line.rstrip("\r\n"))
        if _TAKES_FILE.match(held[0]) or not nesting.after(line).is_open:
            yield Entry("\n".join(held), first)
            held, nesting, first = [], Nesting(), first + len(held)
    if held:
        yield Entry("\n".join(held), first)


def split_pasted_entries(text: str) -> list[Entry]:
    """Definitions that follow one another are one entry here, so that they may call each other.

    So is a line that ends with an operator and the line after it.
    """
    groups: list[list[Entry]] = []
    for entry in split_entries(text.split("\n")):
        continues = _DEFINITION.match(entry.text) or not any(Nesting().read(entry.text))
        if groups and ((continues and _DEFINITION.match(groups[-1][0].text)) or _dangles(groups[-1][-1])):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [Entry("\n".join(entry.text for entry in group), group[0].line) for group in groups]


def _dangles(entry: Entry) -> bool:
    kinds = [kind for kind, _ in Nesting().read(entry.text)]
    return kinds[-1:] == [Operator] and not _TAKES_FILE.match(entry.text)


class EntryOutline(NamedTuple):
    bound: list[str]
    """The variables that are bound outside all brackets, as they are spelt."""
    has_result: bool
    """Whether the text ends with neither a binding nor a `;`."""
    has_semicolon: bool
    """Whether it ends with a `;`."""


def outline_entry(text: str) -> EntryOutline:
    nesting = Nesting()
    outermost = [token for token in nesting.read(text) if not nesting.brackets]
    words = ["", "", *(word for _, word in outermost), ""]
    bound: dict[str, None] = {}
    has_result = True
    for (kind, word), earlier, before, after in zip(outermost, words, words[1:], words[3:]):
        if kind is Name.Variable and (earlier != "=" if before == "let" else after == "="):
            bound[word], has_result = None, False
        elif word == ";":
            has_result = bool(after)
    return EntryOutline(list(bound), has_result, words[-2] == ";")
