"""Messages and colour."""

import os
import sys
from typing import TextIO

from relay.ir.errors import RelayError

BOLD, RED, GREEN = "1", "1;31", "1;32"


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def styled(text: str, style: str, stream: TextIO) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if has_colour(stream) else text


def report(error: RelayError) -> None:
    """Shows an error on standard error."""
    first, *rest = str(error).split("\n")
    if error.span:
        rest[-1] = styled(rest[-1], RED, sys.stderr)
    sys.stdout.flush()
    print(styled(first if error.span else f"relay: {first}", BOLD, sys.stderr), *rest, sep="\n", file=sys.stderr)
