"""Messages and colour."""

import os
import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import TextIO

from relay.cli.streams import unwrap_stream
from relay.ir.errors import RelayError, escape_controls
from relay.ir.source import TextSpan

BOLD, RED, GREEN = "1", "1;31", "1;32"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def print_styled(text: str, style: str | None, stream: TextIO) -> None:
    text = escape_controls(text)
    print(f"\x1b[{style}m{text}\x1b[0m" if style and has_colour(stream) else text, file=unwrap_stream(stream))


def report(error: RelayError) -> None:
    """Shows an error on standard error."""
    first, *rest = str(error).split("\n")
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(OSError):  # There is nowhere left to say so, and the exit status still tells.
        print_styled(first if error.span else f"relay: {first}", BOLD, sys.stderr)
        for number, line in enumerate(rest, 1):
            print_styled(line, RED if number == len(rest) and isinstance(error.span, TextSpan) else None, sys.stderr)


def _one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


def format_table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Rows in aligned columns, those numbered in `right` flush right."""
    rows = [list(map(_one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    aligners = [str.rjust if column in right else str.ljust for column in range(len(widths))]
    lines = ("  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
