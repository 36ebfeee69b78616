"""What goes wrong with a program or its inputs, and how it is shown."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, TypeVar

from relay.ir.source import Span

Value = TypeVar("Value")
# Surrogates stand for the bytes of a file's name that are not UTF-8, and a stream may write them as they were.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_SUGGESTIONS = 20
_suggestions_left: ContextVar[Iterator[int] | None] = ContextVar("suggestions_left", default=None)


class RelayError(Exception):
    """A fault in a program or its inputs."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.span = span

    def at(self, span: Span | None) -> Self:
        """This error, placed at `span` unless it already has a place."""
        self.span = self.span or span
        return self

    def __str__(self) -> str:
        return escape_controls(self.message if self.span is None else self.span.describe(self.message))


class RelaySyntaxError(RelayError):
    """Text that is not Relay."""


class RelayTypeError(RelayError):
    """A program that is not well typed."""


class RelayRuntimeError(RelayError):
    """A fault that shows only when a program runs."""


class RelayInternalError(RelayError):
    """A bug in relay-ir, and no fault of the program. Its cause is the exception that showed it."""

    @classmethod
    def of(cls, cause: BaseException, where: str, span: Span | None = None) -> Self:
        found = f"{type(cause).__name__}: {cause}"
        return cls(f"internal error in {where} ({found}); this is a bug in relay-ir, so please report it", span)


SLIPS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""What Python and NumPy raise at a mistake in code. Ours checks its input, so there each is a bug."""


def require(condition: object, message: str) -> None:
    """States a constraint of an operator. Whoever applies the operator adds its name and the place."""
    if not condition:
        raise RelayError(message)


def require_value(value: Value | None, message: str) -> Value:
    """`value`, which must not be None."""
    if value is None:
        raise RelayError(message)
    return value


def escape_controls(text: str) -> str:
    """`text` without the characters that command a terminal, or reorder what it shows. Lines and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def limit_suggestions() -> Iterator[None]:
    """For work that goes on after an error. Each suggestion searches all names, so only the first errors get one."""
    token = _suggestions_left.set(iter(range(_MOST_SUGGESTIONS)))
    try:
        yield
    finally:
        _suggestions_left.reset(token)


def suggest_name(name: str, known: Iterable[str], sigil: str = "") -> str:
    """A clause that offers the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    if (left := _suggestions_left.get()) and next(left, None) is None:
        return ""
    nearest = get_close_matches(name[:200], list(known), n=1)
    return f"; did you mean {sigil}{nearest[0]}?" if nearest else ""


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
