"""Evaluates expressions, and keeps `let`, `def` and `type` definitions between them. `:help` lists its commands.

Piped input runs as a script: only values are printed, and the exit status is 1 if any entry failed.

examples: relay repl model.relay
          echo 'nn.softmax([1f, 2f])' | relay repl
"""

import argparse
import sys
from pathlib import Path

from relay.cli.programs import make_read_options
from relay.cli.repl import files
from relay.cli.repl.entries import split_entries
from relay.cli.repl.shell import Shell
from relay.runtime.targets import TARGETS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a program or saved session to load first")
    parser.add_argument("--target", choices=TARGETS, default="cpu", help="where to run (default cpu)")


def run(options: argparse.Namespace) -> int:
    if not sys.stdin.isatty():
        shell = _prepared(Shell(is_interactive=False), options)
        shell.run(split_entries(line.decode("utf-8-sig", errors="replace") for line in sys.stdin.buffer))
        return int(shell.has_failed)
    from relay.cli.repl.prompt import interact, write_highlighted

    interact(_prepared(Shell(is_interactive=True, write=write_highlighted), options))
    return 0


def _prepared(shell: Shell, options: argparse.Namespace) -> Shell:
    shell.session.machines.choose(options.target)
    if options.file:
        shell.announce(files.load(shell.session, options.file, make_read_options(options)))
    return shell
