"""Runs compilers and emulators. One that is missing or fails gives an error that says what to install."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from relay.ir.errors import RelayRuntimeError
from relay.ir.support.files import PathLike

_LONGEST_LOG = 4000


class ToolError(RelayRuntimeError):
    """A fault of the machine's tools, and not of the program."""


class Tool(NamedTuple):
    words: tuple[str, ...]
    advice: str
    """What to do if it is not there."""

    def identify(self) -> str:
        """What changes when another build takes its place, found without starting it."""
        if not (path := shutil.which(self.words[0])):
            raise ToolError(f"{self.words[0]} is not installed: {self.advice}")
        status = os.stat(path)
        return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns} {shlex.join(self.words[1:])}"

    def run(self, *arguments: object, folder: Path | None = None, seconds: int | None = None) -> str:
        """Gives what it prints."""
        self.identify()
        command = [os.path.abspath(shutil.which(self.words[0]) or ""), *self.words[1:], *map(str, arguments)]
        try:
            done = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
            )
        except OSError as error:
            raise ToolError(f"cannot start {self.words[0]}: {error.strerror}; {self.advice}") from None
        if done.returncode:
            log = (done.stderr + done.stdout).strip()[:_LONGEST_LOG]
            problem = f"{shlex.join(self.words)} failed with status {done.returncode}"
            raise ToolError(f"{problem}. If it is not set up, {self.advice}\n{log}".strip())
        return done.stdout


def find_compiler(command: PathLike | None = None, options: Sequence[str] = ()) -> Tool:
    """The host's C compiler: `command`, or that in `CC`, or `cc`."""
    command = str(command or os.environ.get("CC", "").strip() or "cc")
    try:
        words = [command] if os.path.isfile(command) else shlex.split(command)
    except ValueError as error:
        raise ToolError(f"cannot read the compiler's command {command!r}: {error}") from None
    advice = 'install GCC or Clang, or run `pip install ziglang` and set CC="python -m ziglang cc"'
    return Tool((*words, *options), advice)
