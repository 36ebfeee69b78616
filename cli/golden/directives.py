"""Finds the directives among a file's comments, and groups them into cases."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from pygments.token import Comment, Whitespace

from relay.grammar.lexer import RelayLexer
from relay.ir.errors import RelayError
from relay.ir.source import Source, TextSpan

SETTINGS = ("input", "inputs", "passes", "tolerance")
EXPECTATIONS = ("expect", "expect-type", "expect-text", "expect-error")
NAMES = ("case", *SETTINGS, *EXPECTATIONS)
CONTINUATION = "//|"

_DIRECTIVE = re.compile(rf"//[ \t]*({'|'.join(NAMES)}):")
_REMARK = re.compile(r"(?<=[ \t])//")
_LABELLED = re.compile(r"[/#!\s]*+([A-Za-z][\w-]*+(?: [a-z]++(?=:))?)\s*+(:?)\s*+(.*)")
_PROSE = re.compile(r"(?:[A-Za-z]+|%[\w.]+|\d+),? [a-z]+\b(?![=(])")
_DATA = re.compile(r"%\S+\s*=|=|\[+-?\d|[ar]tol=|(?:-?\d[\w.+-]*|True|False|\S+\.np[yz])\s*$")


@dataclass(frozen=True)
class Directive:
    name: str
    value: str
    span: TextSpan
    """Its first line."""
    start: int
    end: int
    """`start:end` is what follows the colon in the file's text, with any continuation lines."""
    program_line: int
    """The line of the program that it stands on, or else the next one."""


@dataclass
class Case:
    name: str
    directives: list[Directive] = field(default_factory=list)

    def all(self, *names: str) -> list[Directive]:
        return [directive for directive in self.directives if directive.name in names]

    def last(self, name: str) -> Directive | None:
        return next(reversed(self.all(name)), None)


@dataclass
class Golden:
    path: Path
    text: str
    """Exactly what the file holds, with any byte order mark and carriage returns."""
    cases: list[Case]

    @property
    def has_expectations(self) -> bool:
        return any(case.directives for case in self.cases)


def parse_golden(text: str, path: Path) -> Golden:
    """A file with no directive has one case, which expects only that the program is well typed."""
    shared = Case("")
    cases: dict[str, Case] = {}
    current = shared
    for directive in _directives(text, str(path)):
        if directive.name != "case":
            _add(current, directive)
        elif not directive.value or directive.value in cases:
            raise RelayError("each case needs a name of its own", directive.span)
        else:
            current = cases[directive.value] = Case(directive.value, [directive])
    if cases and (misplaced := shared.all(*EXPECTATIONS)):
        raise RelayError("in a file with cases, an expectation must follow a `// case:` line", misplaced[0].span)
    for case in cases.values() or [shared]:
        if case.directives and not case.all(*EXPECTATIONS):
            raise RelayError(f"nothing is expected here; add one of {', '.join(EXPECTATIONS)}", case.directives[0].span)
        if (error := case.last("expect-error")) and len(case.all(*EXPECTATIONS)) > 1:
            raise RelayError("a case that expects an error can expect nothing else", error.span)
    return Golden(path, text, [Case(name, shared.directives + cases[name].directives) for name in cases] or [shared])


def _add(case: Case, directive: Directive) -> None:
    def subject(each: Directive) -> str:
        return each.value.partition("=")[0].strip() if each.name in ("input", "inputs") else ""

    if any(subject(earlier) == subject(directive) for earlier in case.all(directive.name)):
        what = f"{directive.name} {subject(directive)}".strip()
        raise RelayError(f"this case already has `{what}`; start another with `// case: NAME`", directive.span)
    case.directives.append(directive)


@dataclass
class _Comment:
    text: str
    offset: int
    line: int
    program_line: int = 0


def _line_comments(text: str) -> list[_Comment]:
    comments: list[_Comment] = []
    line, last_program_line, placed = 1, 0, 0
    for offset, kind, word in RelayLexer().get_tokens_unprocessed(text):
        if kind is Comment.Single:
            comments.append(_Comment(word, offset, line))
        elif kind is Whitespace or kind in Comment:
            line += word.count("\n") + word.count("\r") - word.count("\r\n")
        else:
            last_program_line = line
        if last_program_line == line:
            for comment in comments[placed:]:
                comment.program_line = line
            placed = len(comments)
    return comments


def has_directives(text: str) -> bool:
    return bool(_DIRECTIVE.search(text) and find_directive_comments(text))


def find_directive_comments(text: str) -> list[str]:
    """The comments that are directives, or continue or misspell one."""
    kept: list[_Comment] = []
    for comment in _line_comments(text):
        is_continued = kept and _continues(comment, kept[-1].line + 1)
        if is_continued or _DIRECTIVE.match(comment.text) or _misspelt(comment.text):
            kept.append(comment)
    return [comment.text.rstrip() for comment in kept]


def _directives(text: str, name: str) -> Iterator[Directive]:
    source = Source(name, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    pending = _line_comments(text)[::-1]
    while pending:
        comment = pending.pop()
        line_end = source.line_starts[comment.line] - 1
        span = TextSpan(source, line_end - len(comment.text), line_end)
        head = _DIRECTIVE.match(comment.text)
        if head is None:
            if meant := _misspelt(comment.text):
                raise RelayError(f"this is no directive; write `// {meant}:`, or reword the comment", span)
            continue
        first = comment.text[head.end() :]
        # An error's message may hold `//` itself.
        first = (first if head[1] == "expect-error" else _REMARK.split(first)[0]).rstrip()
        start = comment.offset + head.end()
        lines, end = [first.strip()], start + len(first)
        while pending and _continues(pending[-1], comment.line + len(lines)):
            more = pending.pop()
            lines.append(more.text.removeprefix(CONTINUATION).removeprefix(" ").rstrip())
            end = more.offset + len(more.text.rstrip())
        yield Directive(head[1], "\n".join(lines).strip("\n"), span, start, end, comment.program_line)


def _continues(comment: _Comment, line: int) -> bool:
    return comment.text.startswith(CONTINUATION) and comment.line == line != comment.program_line


def _misspelt(comment: str) -> str | None:
    """The directive that a comment was meant to be: it starts with nearly that name, and does not go on as prose."""
    labelled = _LABELLED.match(comment)
    if labelled is None:
        return None
    label, colon, rest = labelled.groups()
    name = re.sub(r"[ _]", "-", label.lower()[:40])
    is_compound = bool(re.match(r"expect[-_]\w", label.lower()))
    nearest = get_close_matches(name, NAMES, n=1, cutoff=0 if is_compound else 0.8)
    if not nearest:
        return None
    if is_compound or (colon and "-" in nearest[0]):
        return nearest[0]
    if colon:
        return None if _PROSE.match(rest) or " " in label else nearest[0]
    return nearest[0] if nearest[0] != "case" and _DATA.match(rest) else None
