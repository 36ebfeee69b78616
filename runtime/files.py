"""Reading text, and writing any file whole or not at all."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from relay.grammar.parser import decode
from relay.ir.errors import RelayError

PathLike = str | os.PathLike[str]


@contextmanager
def file_errors(path: PathLike, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RelayError(f"cannot {verb} {path}: {error.strerror or error}") from None


def source_name(path: PathLike) -> str:
    return "<stdin>" if path == "-" else str(path)


def read_text(path: PathLike) -> str:
    """The text of a file, or of standard input for `-`."""
    with file_errors(path):
        return decode(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), source_name(path))


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete. `-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        return
    with file_errors(path, "write"):
        if Path(path).exists() and not Path(path).is_file():
            with open(path, "wb") as device:  # Such as /dev/null, which must not be replaced.
                yield device
            return
        target = Path(path).resolve()
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
