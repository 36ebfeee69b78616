"""Messages and colour."""

import os
import sys
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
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


def show_status(text: str) -> None:
    """Replaces the terminal's current line, and leaves the cursor at its start."""
    if sys.stderr.isatty():
        print(f"\r{_one_line(text)}\x1b[K", end="\r", file=unwrap_stream(sys.stderr), flush=True)


def _one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")


_activities: list[str] = []


@contextmanager
def show_progress(activity: str) -> Iterator[None]:
    """On a terminal, shows `activity` and a clock once it has taken a second. Within another, it shows nothing."""
    if not sys.stderr.isatty() or _activities:
        yield
        return
    from threading import Event, Thread

    finished, start = Event(), time.monotonic()

    def tick() -> None:
        if finished.wait(1):
            return
        for mark in cycle("|/-\\"):
            show_status(f"{mark} {activity}, {time.monotonic() - start:.0f} s")
            if finished.wait(0.2):
                break
        show_status("")

    clock = Thread(target=tick, daemon=True)
    clock.start()
    _activities.append(activity)
    try:
        yield
    finally:
        _activities.pop()
        finished.set()
        clock.join()


def format_table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Rows in aligned columns, those numbered in `right` flush right."""
    rows = [list(map(_one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        "  ".join(
            cell.rjust(width) if n in right else cell.ljust(width) for n, (cell, width) in enumerate(zip(row, widths))
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
