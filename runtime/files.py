"""Reading text. `relay.ir.files` writes it."""

import sys
from pathlib import Path

from relay.grammar.parser import decode
from relay.ir.files import PathLike as PathLike
from relay.ir.files import file_errors as file_errors
from relay.ir.files import replacing as replacing
from relay.ir.files import write_text as write_text


def source_name(path: PathLike) -> str:
    return "<stdin>" if path == "-" else str(path)


def read_bytes(path: PathLike) -> bytes:
    """The contents of a file, or of standard input for `-`."""
    with file_errors(source_name(path)):
        return sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path), source_name(path))
