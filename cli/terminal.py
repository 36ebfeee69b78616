"""Messages and colour."""

import os
import sys
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import TextIO

from relay.ir.errors import RelayError
from relay.ir.source import TextSpan

BOLD, RED, GREEN = "1", "1;31", "1;32"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, style: str, stream: TextIO) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if has_colour(stream) else text


def report(error: RelayError) -> None:
    """Shows an error on standard error."""
    first, *rest = str(error).split("\n")
    if isinstance(error.span, TextSpan):
        rest[-1] = styled(rest[-1], RED, sys.stderr)
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(OSError):  # There is nowhere left to say so, and the exit status still tells.
        print(styled(first if error.span else f"relay: {first}", BOLD, sys.stderr), *rest, sep="\n", file=sys.stderr)


_activities: list[str] = []


@contextmanager
def progress(activity: str) -> Iterator[None]:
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
            print(f"{mark} {activity}, {time.monotonic() - start:.0f} s\x1b[K", end="\r", file=sys.stderr, flush=True)
            if finished.wait(0.2):
                break
        print("\x1b[K", end="", file=sys.stderr, flush=True)

    clock = Thread(target=tick, daemon=True)
    clock.start()
    _activities.append(activity)
    try:
        yield
    finally:
        _activities.pop()
        finished.set()
        clock.join()


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """Rows in aligned columns, those numbered in `right` flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        "  ".join(
            cell.rjust(width) if n in right else cell.ljust(width) for n, (cell, width) in enumerate(zip(row, widths))
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
