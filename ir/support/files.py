"""Reading a file, writing one whole or not at all, and the errors of the file system."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from relay.ir.errors import RelayError

PathLike = str | os.PathLike[str]


class Guard:
    """Hears of each file that is read, and is asked before one is replaced. This one, a library's, allows all."""

    def protect(self, path: PathLike) -> None:
        """Notes that `path` is read."""

    def check(self, path: PathLike) -> None:
        """Raises if `path` may not be replaced."""

    def guard_write(self, path: PathLike, *, in_place: bool) -> AbstractContextManager[None]:
        return nullcontext()


_guards = [Guard()]


def current_guard() -> Guard:
    return _guards[-1]


@contextmanager
def use_guard(guard: Guard) -> Iterator[None]:
    """It serves all threads, since a command may read and write in any."""
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


@contextmanager
def report_file_errors(path: PathLike, verb: str = "read") -> Iterator[None]:
    """Surrounds every use of a user's file. One that is read is then protected from the command's writes."""
    if verb == "read":
        current_guard().protect(path)
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = source_name(path) if verb == "read" else path
        raise RelayError(f"cannot {verb} {name}: {error.strerror or error}") from None


def find_descriptor(path: PathLike) -> int | None:
    """The open file that `-`, `/dev/stdout` or `/dev/fd/3` stands for as an output."""
    if path == "-":
        return 1
    for link in Path(path), Path(path).parent / (os.readlink(path) if os.path.islink(path) else ""):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
    return None


@contextmanager
def replace_file(path: PathLike, *, in_place: bool = False) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete. `-` is standard output.

    In a command, it replaces no file that was read, but for a program that the user rewrites `in_place`.
    """
    descriptor = find_descriptor(path)
    if descriptor == 1:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with report_file_errors(path, "write"):
        mode = None
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
        if descriptor is not None or (mode and not stat.S_ISREG(mode)):
            # Such as /dev/null, or a log that the shell has opened, which must not be replaced.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        partial = target.with_name(f".{os.urandom(6).hex()}.partial")
        with current_guard().guard_write(path, in_place=in_place):
            try:
                with partial.open("xb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                if mode:
                    partial.chmod(stat.S_IMODE(mode))
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, *, in_place: bool = False) -> None:
    with replace_file(path, in_place=in_place) as file:
        file.write(text.encode(errors="backslashreplace"))


def source_name(path: PathLike) -> str:
    return "<stdin>" if path == "-" else str(path)


def read_bytes(path: PathLike) -> bytes:
    """The contents of a file, or of standard input for `-`."""
    with report_file_errors(path):
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
