"""Standard streams that fail loudly, whatever state the command was started with, and that keep names as text."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from relay.ir.errors import escape_controls


def prepare_streams() -> None:
    # A closed stream is None, to which `print` writes in silence. Opened the wrong way round, each use is an error.
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_WRONLY))
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):
            # With PYTHONUNBUFFERED, a write that the system cuts short is not finished, and not reported.
            sys.stdout = os.fdopen(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)
        sys.stdout.reconfigure(errors="backslashreplace")


def abandon_unwritten() -> None:
    """Python flushes once more as it exits, and would report the same failure again."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(escape_controls(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


@contextmanager
def escape_streams() -> Iterator[None]:
    """Whatever prints a name from a file, be it a table, a warning or a plugin, cannot command the terminal."""
    out, err = (cast(TextIO, _EscapingStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


def unwrap_stream(stream: TextIO) -> TextIO:
    """The way past `escape_streams`, for our own colours and cursor movements."""
    return getattr(stream, "unescaped", stream)
