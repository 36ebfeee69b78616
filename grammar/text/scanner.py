"""Cuts text into the terminals of the grammar.

Lark's own lexers cannot do that here: comments nest, and where a name ends depends on which variables are in scope.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from operator import attrgetter

from lark.lexer import TerminalDef

from relay.grammar.text.tokens import Token
from relay.ir.source import Source

END = "$END"
STRAY = "STRAY"
"""What starts no token, and fits nowhere."""
_SKIPPED = r"(?:\s+|/\*[^*/]*+(?:(?:\*(?!/)|/(?!\*))[^*/]*+)*+\*/|//[^\n]*|#(?!\[)[^\n]*)*+"
_COMMENT_EDGE = re.compile(r"/\*|\*/")
# TVM ends text that has no metadata with this notice, which people often copy without its last line.
_CLOSING_NOTICE = re.compile(r"/\* For debugging purposes the metadata[^{}]*")
_NAME_BREAK = re.compile(r"[./:]")
_ASSIGNED = re.compile(r"\s*=(?![=>])")
_ENDS_OPERAND = frozenset(
    {"LOCAL", "GLOBAL", "NAME", "NUMBER", "META", "PROJECTION", "INTEGERS", "TENSOR_TYPE", "TRUE", "FALSE"}
    | {"RPAR", "RBRACE", "RSQB"}
)
_STARTS_STATEMENT = frozenset(
    {"LOCAL", "GLOBAL", "NAME", "NUMBER", "META", "TRUE", "FALSE", "LPAR", "LET", "FREE_VAR", "FN", "IF", "MATCH"}
    | {"REF", "REF_READ", "REF_WRITE"}
)
_BEFORE_ATTRIBUTE = frozenset({"LPAR", "COMMA", "LBRACE", "TARGET"})
_SPECIAL = frozenset({"LOCAL", "NAME", "ATTRIBUTE", "NUMBER", "COMMENT", "END"})


def find_longest_prefix(name: str, known: Container[str]) -> str | None:
    """The variable that `a.0.1` or `n/2` starts with."""
    prefixes = (name[: cut.start()] for cut in reversed(list(_NAME_BREAK.finditer(name, 0, 4096))))
    return name if name in known else next((prefix for prefix in prefixes if prefix in known), None)


class Scanner:
    def __init__(self, terminals: Iterable[TerminalDef]) -> None:
        ordered = sorted(terminals, key=lambda terminal: -terminal.priority)
        self.fixed = {each.pattern.value: each.name for each in ordered if each.pattern.type == "str"}
        """The terminals that have one spelling, by that spelling."""
        marks = sorted((text for text in self.fixed if not re.match(r"\w", text)), key=len, reverse=True)
        patterns = [
            ("SEPARATOR", "[(),;]"),
            *((each.name, each.pattern.value) for each in ordered if each.pattern.type == "re"),
            ("COMMENT", r"/\*"),
            ("MARK", "|".join(map(re.escape, marks))),
            ("END", r"\Z"),
            (STRAY, r"""["'].*|."""),
        ]
        self._match = re.compile(f"{_SKIPPED}(?:{'|'.join(f'(?P<{name}>{text})' for name, text in patterns)})").match

    def scan(
        self,
        source: Source,
        variables: Container[str],
        expects_expression: Callable[[], bool],
        end_of_name: Callable[[Token], int] = attrgetter("end"),
        read_ahead: Callable[[int], int] | None = None,
        *,
        lines_end_bindings: bool = False,
    ) -> Iterator[Token]:
        """The tokens of `source`. `variables` and `expects_expression` must follow the parser's progress.

        `end_of_name` may make a name that is followed by a parenthesis take in more of the text.
        `read_ahead` may take whole bindings after a `;`, and gives where the tokens go on.
        """
        text, match, fixed = source.text, self._match, self.fixed
        previous, position, line_ends_statement = "", 0, lines_end_bindings
        while previous != END:
            found = match(text, position)
            assert found and found.lastgroup
            kind = found.lastgroup
            start, end = found.span(kind)
            word = found[kind]
            if kind not in _SPECIAL:
                kind = fixed.get(word, kind)
                if word == ";":
                    line_ends_statement = lines_end_bindings
            elif kind == "NAME":
                kind = fixed.get(word, kind)
                if (
                    kind == "NAME"
                    and text[end : end + 2] != "(%"
                    and text.startswith("(", end)
                    and expects_expression()
                ):
                    end = end_of_name(Token(kind, word, start, end))
            elif kind == "LOCAL":
                if word[1:] not in variables and word[1] != '"' and not _ASSIGNED.match(text, end):
                    starts_line = line_ends_statement and previous in _ENDS_OPERAND
                    if (starts_line or expects_expression()) and (name := find_longest_prefix(word[1:], variables)):
                        word, end = f"%{name}", start + 1 + len(name)
            elif kind == "ATTRIBUTE":
                if previous not in _BEFORE_ATTRIBUTE:
                    word = word.rstrip("= \t")
                    kind, end = fixed.get(word, "NAME"), start + len(word)
            elif kind == "NUMBER":
                if word[0] == "-" and previous in _ENDS_OPERAND:
                    kind, word, end = fixed["-"], "-", start + 1
            elif kind == "COMMENT":
                if after := _end_of_comment(text, start):
                    position = after
                    continue
                kind, end = STRAY, len(text)
            elif kind == "END":
                kind, start, end = END, position, position
            if line_ends_statement:
                if previous in _ENDS_OPERAND and kind in _STARTS_STATEMENT and "\n" in text[position:start]:
                    yield Token(fixed[";"], ";", position, position)
                    previous, line_ends_statement = fixed[";"], lines_end_bindings
                    continue
            elif kind == "FREE_VAR":
                line_ends_statement = True  # Old printers ended it with no `;`.
            elif not previous and kind == "VERSION":
                line_ends_statement = lines_end_bindings = word == "v0.0.1"
            previous, position = kind, end
            yield tuple.__new__(Token, (kind, word, start, end))
            if word == ";" and read_ahead:
                position = read_ahead(end)

    def has_only_unended_bindings(self, source: Source) -> bool:
        """Whether text has no header, and has bindings of which none ends with `;`, as the first printers left it."""
        has_bindings, is_declaration = False, False
        for token in self.scan(source, (), bool):
            if token.type == "VERSION" or (token.text == ";" and not is_declaration):
                return False
            has_bindings |= token.text == "="
            is_declaration = token.type == "FREE_VAR" or (is_declaration and token.text != ";")
        return has_bindings


def _end_of_comment(text: str, start: int) -> int | None:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return len(text) if _CLOSING_NOTICE.fullmatch(text, start) else None
