"""What a command may write.

`WriteGuard` sees every file that is read or written through `relay.ir.support.files` while a command runs, so a
command need not ask for it. `require_output` refuses a bad name sooner, before any work is done.
"""

import os
import signal
import stat
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relay.ir.errors import RelayError
from relay.ir.support import files
from relay.ir.support.files import PathLike, find_descriptor

PROGRAM_SUFFIXES = (".relay", ".rly", ".txt", ".json", ".onnx", "")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class RefusedOutput(RelayError):
    """A write that would lose data, or whose format is not known. It counts as bad usage."""


class WriteGuard(files.Guard):
    """Refuses to replace a file that was read, under any of its names."""

    def __init__(self) -> None:
        self.kept: set[str] = set()

    def protect(self, path: PathLike) -> None:
        with suppress(ValueError):  # A name with a NUL in it is no file's.
            self.kept.add("-" if path == "-" else os.path.realpath(path))

    def check(self, path: PathLike) -> None:
        if any(is_same_file(kept, path) for kept in self.kept):
            raise RefusedOutput(f"{path} is read by this command, and would be lost; write to another file")

    @contextmanager
    def guard_write(self, path: PathLike, *, in_place: bool) -> Iterator[None]:
        if not in_place:
            self.check(path)
        with _unwinding_on_signals():
            yield


class _Signalled(BaseException):
    pass


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Lets a write remove its partial file before a signal ends the process. At other times, one ends it at once."""

    def unwind(number: int, _: object) -> None:
        raise _Signalled(number)

    is_main = threading.current_thread() is threading.main_thread()
    handled = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, unwind)
        yield
    except _Signalled as signalled:
        if handled:
            signal.signal(signalled.args[0], signal.SIG_DFL)
            signal.raise_signal(signalled.args[0])
        raise
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def is_same_file(source: PathLike, output: PathLike) -> bool:
    """Whether writing `output` would replace `source`, which may be `-` for a file on standard input."""
    with suppress(OSError):
        return not is_stream(output) and os.path.samefile("/dev/stdin" if source == "-" else source, output)
    return False


def is_stream(output: PathLike) -> bool:
    """Whether `output` is standard output, a device or a pipe, which is written to and never replaced."""
    with suppress(OSError):
        return find_descriptor(output) is not None or not stat.S_ISREG(os.stat(output).st_mode)
    return False


def require_output(output: PathLike, suffixes: Collection[str]) -> None:
    """Refuses a folder, and a name that says no format of `suffixes`. A stream needs no suffix."""
    if os.path.isdir(output) or str(output).endswith(os.sep) or not Path(output).name:
        raise RefusedOutput(f"{str(output)!r} is a folder; give the name of a file")
    suffix, target = Path(output).suffix.lower(), Path(os.path.realpath(output))
    if is_stream(output) and not suffix:
        return
    if suffix not in suffixes:
        raise RefusedOutput(f"{output} must end in one of {', '.join(filter(None, suffixes))}")
    if not is_stream(output) and target.suffix.lower() not in ("", suffix):
        raise RefusedOutput(f"{output} is a link to {target.name}, which would be lost to a file of another format")
