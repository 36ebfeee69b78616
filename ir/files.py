"""Reading a file, writing one whole or not at all, and the errors of the file system."""

import os
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from relay.ir.errors import RelayError

PathLike = str | os.PathLike[str]
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def file_errors(path: PathLike, verb: str = "read") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RelayError(f"cannot {verb} {path}: {error.strerror or error}") from None


def descriptor_named(path: PathLike) -> int | None:
    """The open file that `-`, `/dev/stdout` or `/dev/fd/3` stands for as an output."""
    if path == "-":
        return 1
    for link in Path(path), Path(path).parent / (os.readlink(path) if os.path.islink(path) else ""):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
    return None


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is complete. `-` is standard output."""
    descriptor = descriptor_named(path)
    if descriptor == 1:
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    with file_errors(path, "write"):
        mode = None
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
        if descriptor is not None or (mode and not stat.S_ISREG(mode)):
            # Such as /dev/null, or a log that the shell has opened, which must not be replaced.
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        with _temporary(target.with_name(f".{os.urandom(6).hex()}.partial")) as partial:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if mode:
                partial.chmod(stat.S_IMODE(mode))
            partial.replace(target)


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    """Removes `path` afterwards, even if a signal ends the process first."""

    def end(number: int, _: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    handled = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, end)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def source_name(path: PathLike) -> str:
    return "<stdin>" if path == "-" else str(path)


def read_bytes(path: PathLike) -> bytes:
    """The contents of a file, or of standard input for `-`."""
    with file_errors(source_name(path)):
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
