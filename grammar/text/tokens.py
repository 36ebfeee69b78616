"""Tokens, and the values of those that spell one."""

import re
from functools import lru_cache
from typing import NamedTuple

from relay.ir.errors import RelaySyntaxError
from relay.ir.text.values import SUFFIXES

_DTYPES = {suffix: dtype for dtype, suffix in SUFFIXES.items()} | {
    "": "",
    "i": "int32",
    "i32": "int32",
    "f32": "float32",
}
_NUMBER = re.compile(r"(-?(?:inf|nan|[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?))(\w*)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|[0-7]{3}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0", "\\": "\\", '"': '"', "'": "'"}
_LONGEST_INTEGER = 400


class Token(NamedTuple):
    type: str
    text: str
    start: int
    end: int


@lru_cache(maxsize=1024)
def parse_number(text: str) -> tuple[float, str]:
    """The value of a number, and the dtype that its suffix gives it ("" if it has none)."""
    match = _NUMBER.fullmatch(text)
    assert match
    digits, suffix = match.groups()
    if suffix not in _DTYPES:
        raise RelaySyntaxError(f"{text} has an unknown suffix; the usual ones are f, f16, f64, i8, i64 and u8")
    dtype = _DTYPES[suffix]
    if "float" not in dtype and digits.lstrip("-").isdigit():
        if len(digits) > _LONGEST_INTEGER:
            raise RelaySyntaxError("this number has too many digits")
        return int(digits), dtype
    if "int" in dtype:
        raise RelaySyntaxError(f"{text} has the suffix of {dtype}, but is not a whole number")
    if abs(float(digits)) == float("inf") and "inf" not in digits:
        raise RelaySyntaxError(f"{text} is too large for any float")
    return float(digits), dtype


def unquote(text: str) -> str:
    return _ESCAPE.sub(_unescape, text[1:-1])


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1:
        return chr(int(code, 8) if code.isdigit() else int(code[1:], 16))
    if code not in _ESCAPED:
        raise RelaySyntaxError(f"unknown escape \\{code} in a string; write \\\\ for a backslash")
    return _ESCAPED[code]


def name_of(token: Token) -> str:
    """The name of a variable or global, without its sigil and quotes."""
    text = token.text
    return unquote(text[1:]) if text[1] == '"' else text[1:]
