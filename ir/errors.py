"""What goes wrong with a program or its inputs, and how it is shown."""

from collections.abc import Iterable
from typing import Self, TypeVar

from relay.ir.source import Span

Value = TypeVar("Value")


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
        return self.message if self.span is None else self.span.describe(self.message)


class RelaySyntaxError(RelayError):
    """Text that is not Relay."""


class RelayTypeError(RelayError):
    """A program that is not well typed."""


class RelayRuntimeError(RelayError):
    """A fault that shows only when a program runs."""


def require(condition: object, message: str) -> None:
    """States a constraint of an operator. Whoever applies the operator adds its name and the place."""
    if not condition:
        raise RelayError(message)


def required(value: Value | None, message: str) -> Value:
    """`value`, which must not be None."""
    if value is None:
        raise RelayError(message)
    return value


def suggestion(name: str, known: Iterable[str], sigil: str = "") -> str:
    """A clause that offers the known name nearest to a misspelt one, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name[:200], list(known), n=1)
    return f"; did you mean {sigil}{nearest[0]}?" if nearest else ""


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
