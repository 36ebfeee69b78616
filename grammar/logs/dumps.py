"""Finds the programs that a compiler has printed among the other lines of its log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from relay.ir.errors import RelayError, RelaySyntaxError, format_count
from relay.ir.source import TextSpan

_QUOTED = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_HEADER = r'#\[version ?= ?"[^"\n]*"\]|v0\.0\.[1-5](?=[ \t\r]*$)'
_FUNCTION = rf"def (?P<function>@(?:[\w.]+|{_QUOTED}))(?=[(\[<])"
# A logger puts its prefix on a dump's first line, so these may start anywhere. They are strict, so prose has none.
_START = re.compile(
    rf"""(?<![\w.])(?:(?P<header>{_HEADER})|{_FUNCTION}"""
    r"""|(?:extern type|type(?= \w+(?:\[[\w, ]*\])? \{)) (?P<type>\w+)"""
    r"""|free_var %|fn ?(?:[\[<][\w, ]*[\]>])?\((?=%|\) *(?:->.*)?\{)|(?:let %\S+|%0) (?==|/\*|Tensor))""",
    re.MULTILINE,
)
_OUTERMOST = re.compile(rf"{_HEADER}|{_FUNCTION}", re.MULTILINE)
_COMMENT = r"/\*(?:[^*/]++|\*(?!/)|/(?!\*))*+\*/|//.*|\#(?!\[).*"
_GAP = re.compile(rf"(?:\s++|{_COMMENT})*+")
_PIECE = re.compile(
    rf"{_QUOTED}|{_COMMENT}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<line>\n)|(?P<goes_on>;|\bfree_var\b)"
)
_CONTINUED = re.compile(r"\s*(?:->|else\b)|(?<=[)\]])\s*\{(?!\s*[\"'])")
_METADATA = re.compile(r"(?:#\[metadata\]|METADATA:)\s*(?=\{)")
_PREFIX_WORD = re.compile(r"\S*?[:\]|>]|\S+(?=\s)")
_NO_PREFIX = re.compile(r"[%@]\w|[{}]|^\s*(?:/[/*]|#(?!\d))")
"""Marks the text before a definition as Relay's own: a part of an expression, or a comment."""
_LONGEST_PREFIX = 200
_MOST_LISTED = 12


@dataclass
class LogDump:
    start: int
    end: int
    line: int
    names: set[str] = field(default_factory=set)
    """What it defines. A bare expression is `@main`."""


def without_prefixes(log: str) -> str:
    """`log` with blanks for what a logger has put before every line of a dump, such as the time or a job's name."""
    lines, prefix = log.split("\n"), None
    for number, line in enumerate(lines):
        found = prefix.match(line) if prefix else None
        if not found and line.strip():
            prefix = None
        start = _START.search(line, 0, _LONGEST_PREFIX)
        if start and number + 1 < len(lines) and line[found.end() if found else 0 : start.start()].strip():
            prefix = _shared_prefix(line[: start.start()], lines[number + 1]) or prefix
            found = prefix.match(line) if prefix else None
        if found:
            lines[number] = " " * found.end() + line[found.end() :]
    return "\n".join(lines)


def _shared_prefix(lead: str, following: str) -> re.Pattern[str] | None:
    """Matches those first words of `lead` with which the `following` line starts too. Their numbers may differ."""
    words = [] if _NO_PREFIX.search(lead) else _PREFIX_WORD.findall(lead)
    parts = (r"\s*" + re.sub(r"\d+", r"\\d+", re.escape(word)) + r"\b" * word[-1].isalnum() for word in words)
    shared = list(takewhile(lambda pattern: re.match(pattern, following), accumulate(parts)))
    return re.compile(shared[-1]) if shared else None


def find_dumps(log: str) -> list[LogDump]:
    """Definitions are one dump until other text, a header, or a name that it has already comes between them."""
    dumps: list[LogDump] = []
    position, is_open = 0, False
    while True:
        position = _past_gap(log, position)
        found = _START.match(log, position)
        if is_open and (mark := _METADATA.match(log, position)):
            dumps[-1].end = position = _end(log, mark.end(), len(log))
            is_open = False
            continue
        # A header may be followed by any expression.
        if not found and not (is_open and not dumps[-1].names and position < len(log)):
            found, is_open = _START.search(log, position), False
            if not found:
                return dumps
        start = found.start() if found else position
        name = found and (found["header"] or found["function"] or found["type"])
        is_header = bool(found and found["header"])
        if not is_open or is_header or (name or "@main") in dumps[-1].names:
            before = dumps[-1] if dumps else LogDump(0, 0, 1)
            dumps.append(LogDump(start, start, before.line + log.count("\n", before.start, start)))
        if is_header:
            position = start + len(name or "")
        else:
            # A dump that was cut short ends where the next begins.
            following = _OUTERMOST.search(log, start + 1)
            position = _end(log, start, following.start() if following else len(log))
            dumps[-1].names.add(name or "@main")
        dumps[-1].end, is_open = position, True


def _past_gap(log: str, position: int) -> int:
    gap = _GAP.match(log, position)
    assert gap
    return gap.end()


def _end(log: str, start: int, limit: int) -> int:
    """The end of the first line that leaves no bracket open, and is not a binding."""
    depth, goes_on = 0, False
    for piece in _PIECE.finditer(log, start, limit):
        depth += (piece.lastgroup == "open") - (piece.lastgroup == "close")
        if depth <= 0 and piece.lastgroup == "goes_on":
            goes_on = True
        elif depth <= 0 and piece.lastgroup == "line":
            if not goes_on and not _CONTINUED.match(log, piece.start()):
                return piece.start()
            goes_on = False
    return limit


def extract_dump(log: str, nth: int, name: str) -> str:
    """One dump, counted from 1 or back from -1, with blanks before it so that it keeps its lines and columns."""
    log = without_prefixes(log)
    dumps = find_dumps(log)
    if not 0 < abs(nth) <= len(dumps):
        raise RelayError(f"there is no dump {nth} in {name}, which has {_describe_dumps(dumps)}")
    dump = dumps[nth - 1 if nth > 0 else nth]
    indent = dump.start - log.rfind("\n", 0, dump.start) - 1
    return "\n" * (dump.line - 1) + " " * indent + log[dump.start : dump.end]


def _describe_dumps(dumps: Sequence[LogDump]) -> str:
    lines = [str(dump.line) for dump in dumps]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED - 3 : -2] = ["..."]
    where = f"lines {', '.join(lines[:-1])} and {lines[-1]}" if len(lines) > 1 else f"line {''.join(lines)}"
    return f"{format_count(len(dumps), 'dump')} of Relay" + (f", at {where}" if dumps else "")


def explain_log_error(text: str, name: str, error: RelayError) -> RelayError | None:
    """What to say in place of `error`, the first in `text`, if that is a log and no program."""
    dumps = find_dumps(without_prefixes(text))
    edges = [0, *(edge for dump in dumps for edge in (dump.start, dump.end)), len(text)]
    others = re.sub(_COMMENT, "", "\n".join(text[start:end] for start, end in zip(edges[::2], edges[1::2])))
    names = [each for dump in dumps for each in dump.names]
    is_repeated = len(set(names)) < len(names)
    headers = sum(bool(re.compile(_HEADER, re.MULTILINE).match(text, dump.start)) for dump in dumps)
    # What a slip leaves outside the definitions of a program has names with sigils, or brackets that do not pair.
    is_prose = re.search(r"\w\w", others) and not re.search(r"[%@]\w|[{}]", others)
    if headers > 1 or (dumps and is_prose) or (is_repeated and others.strip()):
        choice = "read it with --nth 1" if len(dumps) == 1 else "choose one with --nth N"
        return RelaySyntaxError(f"{name} is not one program, but a log with {_describe_dumps(dumps)}; {choice}")
    span = error.span if is_repeated else None
    if isinstance(span, TextSpan) and any(span.line == dump.line or span.start == dump.end for dump in dumps):
        error.message += f"; if this is a log, it has {_describe_dumps(dumps)}: choose one with --nth N"
    return None
