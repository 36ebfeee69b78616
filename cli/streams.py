"""Standard streams that fail loudly, whatever state the command was started with."""

import io
import os
import sys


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
