"""Says in words of the language what the parser expected."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

from relay.grammar.text.scanner import END, STRAY
from relay.grammar.text.tokens import Token
from relay.ir.errors import RelaySyntaxError
from relay.ir.inference.elaboration import advise_naming
from relay.ir.op import operators
from relay.ir.source import Source, TextSpan

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# Whichever of these terminals is acceptable shows what kind of thing must come next.
_PHRASES = (
    ("DEF", "`def`, `type` or an expression"),
    ("IF", "an expression"),
    ("TENSOR_TYPE", "a type"),
    ("TARGET", "an attribute's value"),
    ("UNDERSCORE", "a pattern"),
    ("QMARK", "a dimension"),
    ("LOCAL", "a variable such as %x"),
    ("GLOBAL", "a name such as @main"),
    ("NAME", "a name"),
    ("NUMBER", "a number"),
    ("ATTRIBUTE", "an attribute"),
)
_CONTINUATIONS = frozenset({"*", "/", "+", "-", "<", "<=", ">", ">=", "==", "!=", "(", "="})


def explain_unexpected(
    source: Source, token: Token, before: Iterable[Token], accepted: Collection[str], fixed: Mapping[str, str]
) -> RelaySyntaxError:
    """The error for `token`, which follows the tokens `before`, where the terminals `accepted` could have stood."""
    if token.type == STRAY:
        return _stray(source, token.start)
    opened: list[Token] = []
    callees: dict[Token, str] = {}
    last = token
    for earlier, last in pairwise([token, *before]):
        if last.text in _CLOSERS:
            opened.append(last)
            callees[last] = earlier.text if last.text == "(" else ""
        elif last.text in _CLOSERS.values() and opened:
            opened.pop()
    span = TextSpan(source, token.start, token.end)
    if token.type == END and opened:
        line = TextSpan(source, opened[-1].start, opened[-1].end).line
        closer = _CLOSERS[opened[-1].text]
        return RelaySyntaxError(f"the text ends before the `{closer}` for the `{opened[-1].text}` of line {line}", span)
    if token.type == "VERSION":
        return RelaySyntaxError("the version header must come first, and only once", span)
    if last.text == ";" and token.text in ("}", ")", ""):
        return RelaySyntaxError("a block must end with its result, with no `;` after it", span)
    if last.type == "STRING" and token.text in (",", ")") and opened and callees[opened[-1]] in operators():
        advice = advise_naming(operators()[callees[opened[-1]]].declaration)
        return RelaySyntaxError(f"a string cannot be an input{advice}", TextSpan(source, last.start, last.end))
    marks = [text for text, name in fixed.items() if name in accepted]
    if "PROJECTION" in accepted:
        marks = [text for text in marks if text not in _CONTINUATIONS]
        if ";" in marks and "\n" in source.text[last.end : token.start]:
            span = TextSpan(source, last.end, last.end)  # What is missing belongs at the end of the line before.
    phrase = next((phrase for terminal, phrase in _PHRASES if terminal in accepted), None)
    wanted = "`{` or `if`" if last.text == "else" else phrase or " or ".join(f"`{text}`" for text in sorted(marks))
    found = "the end of the text" if token.type == END else f"`{token.text[:60]}`"
    return RelaySyntaxError(f"expected {wanted or 'the end of the text'}, but found {found}", span)


def _stray(source: Source, start: int) -> RelaySyntaxError:
    from unicodedata import name

    char = source.text[start]
    if source.text.startswith("/*", start):
        return RelaySyntaxError("this comment is never closed with `*/`", TextSpan(source, start, start + 2))
    if char in "\"'":
        message = "this string is not closed on its line"
    elif char in "%@":
        message = f"a name must follow `{char}`"
    elif char == "#":
        message = 'expected `#[version = "0.0.5"]` or `#[metadata]`'
    elif char == "\0":
        message = "the text holds a NUL character; is it binary, or saved as UTF-16?"
    else:
        shown = f"`{char}`" if char.isascii() and char.isprintable() else f"U+{ord(char):04X} {name(char, '')}".strip()
        message = f"unexpected character {shown}"
    return RelaySyntaxError(message, TextSpan(source, start, start + 1))
