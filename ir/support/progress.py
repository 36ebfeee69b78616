"""A line on the terminal that says what is taking so long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from relay.ir.errors import escape_controls

_activities: list[str] = []


def show_status(text: str) -> None:
    """Replaces the terminal's current line, and leaves the cursor at its start."""
    if sys.stderr and sys.stderr.isatty():
        line = escape_controls(text).replace("\n", "\\n").replace("\t", "\\t")
        print(f"\r{line}\x1b[K", end="\r", file=getattr(sys.stderr, "unescaped", sys.stderr), flush=True)


@contextmanager
def show_progress(activity: str) -> Iterator[None]:
    """On a terminal, shows the innermost activity and a clock, once the outermost has taken a second."""
    from threading import Event, Thread

    finished, start = Event(), time.monotonic()

    def tick() -> None:
        if finished.wait(1):
            return
        for mark in cycle("|/-\\"):
            show_status(f"{mark} {''.join(_activities[-1:])}, {time.monotonic() - start:.0f} s")
            if finished.wait(0.2):
                break
        show_status("")

    clock = Thread(target=tick, daemon=True) if sys.stderr and sys.stderr.isatty() and not _activities else None
    _activities.append(activity)
    try:
        if clock:
            clock.start()
        yield
    finally:
        _activities.remove(activity)
        finished.set()
        if clock:
            clock.join()
