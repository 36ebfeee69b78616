"""How names and strings are spelt."""

import re

from relay.ir.errors import RelayError

KEYWORDS = frozenset(
    {"def", "else", "extern", "fn", "free_var", "if", "let", "match", "ref", "ref_read", "ref_write", "type"}
    | {"False", "Tensor", "True", "_"}
)
_WORD = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_NUMBER_WORD = re.compile(r"(?:inf|nan)(?:f\d*|bf16)")
_LOCAL = re.compile(r"(?:[\w.]|/(?![*/%])|::|:(?=\d))*\w")
_GLOBAL = re.compile(r"[\w.]+")
# TVM's parser ends a string at any quotation mark, even after a backslash.
_ESCAPES = {"\\": "\\\\", '"': "\\x22", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def quote(text: str) -> str:
    return '"' + "".join(_ESCAPES.get(char) or (char if char.isprintable() else _code(char)) for char in text) + '"'


def _code(char: str) -> str:
    return f"\\x{ord(char):02x}" if ord(char) < 0x80 else f"\\U{ord(char):08x}"


def format_local(name: str) -> str:
    """A variable, with exactly this name."""
    return f"%{name}" if _LOCAL.fullmatch(name) else f"%{quote(name)}"


def format_global(name: str) -> str:
    return f"@{name}" if _GLOBAL.fullmatch(name) else f"@{quote(name)}"


def format_attribute(name: object) -> str:
    if not isinstance(name, str):
        raise RelayError(f"the keys of an attribute's table must be strings, not {type(name).__name__}")
    return name if _WORD.fullmatch(name) else quote(name)


def is_word(name: str) -> bool:
    return bool(_WORD.fullmatch(name)) and name not in KEYWORDS and not _NUMBER_WORD.fullmatch(name)


def format_word(name: str) -> str:
    """The name of a type, constructor or operator, which has no quoted form."""
    if not is_word(name):
        raise RelayError(f"{quote(name)} cannot be written as the name of a type, constructor or operator")
    return name


class Namer:
    """Hands out distinct names that TVM can read, as near as may be to the names asked for."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        base = re.sub(r"[^A-Za-z0-9_]", "_", hint)
        if not base[:1].isalpha():
            base = "v" + base
        name = base
        while name in self.taken or name in KEYWORDS or name == "meta" or _NUMBER_WORD.fullmatch(name):
            self._suffixes[base] = self._suffixes.get(base, 0) + 1
            name = f"{base}_{self._suffixes[base]}"
        self.taken.add(name)
        return name
