"""Shrinks a program while a command still shows a fault in it.

COMMAND is given the path of each candidate as its last argument, and its status 0 means that the fault is still there.
Every candidate is well typed. Values become new parameters, so a command that runs one needs --fill. OUT always holds
the best so far, so Ctrl-C loses nothing.

example: relay reduce model.relay -o small.relay -- sh -c './compile "$0" 2>&1 | grep -q "bad stride"'
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from relay.cli.outputs import PROGRAM_SUFFIXES, require_output
from relay.cli.programs import open_model
from relay.cli.tools.reducer import Reducer
from relay.ir.errors import RelayError, format_count
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call
from relay.ir.support.files import current_guard, find_descriptor, report_file_errors
from relay.ir.support.progress import show_progress
from relay.ir.traversal import post_order
from relay.runtime.formats import Model
from relay.runtime.writers import save_program

_SHOWN_BYTES = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a .relay, .json or .onnx file")
    summary = "a run that takes longer is stopped, and does not show the fault (default 60)"
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help=summary)
    parser.add_argument("test", nargs="+", metavar="COMMAND", help="after --, the command and its arguments")


def run(options: argparse.Namespace) -> int:
    if not 0 < options.timeout < 1e6:
        options.usage_error("--timeout must be a number of seconds, above 0 and below a million")
    require_output(options.output, PROGRAM_SUFFIXES)
    module = infer_module(open_model(options.file, options).freeze_weights())
    for word in options.test:  # The command's own script and data.
        current_guard().protect(word)
    current_guard().check(options.output)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The command must be stopped with us.
    with TemporaryDirectory() as folder:
        trial = _Trial(options, Path(folder, "candidate").with_suffix(Path(options.output).suffix or ".relay"))
        if failure := trial.failure(module):
            raise RelayError(f"the original program does not show the fault: the command {failure}")
        trial.keep(module)
        try:
            best = Reducer(module, trial.shows_fault).run()
        except KeyboardInterrupt:
            runs = format_count(trial.runs, "run")
            print(f"stopped after {runs}; the best so far is in {options.output}", file=sys.stderr)
            raise
    if find_descriptor(options.output) is not None:
        save_program(options.output, Model(best, {}))
    print(f"{_calls(module)} reduced to {_calls(best)} in {format_count(trial.runs, 'run')}", file=sys.stderr)
    return 0


def _calls(module: IRModule) -> str:
    return format_count(sum(isinstance(node, Call) for node in post_order(*module.functions.values())), "call")


class _Trial:
    def __init__(self, options: argparse.Namespace, path: Path) -> None:
        self.options, self.path = options, path
        self.runs = 0
        self.failed: set[bytes] = set()
        """The digests of candidates that do not show the fault, which different edits often lead to again."""

    def shows_fault(self, candidate: IRModule) -> bool:
        with suppress(_Unwritable):
            if not self.failure(candidate):
                self.keep(candidate)
                return True
        return False

    def keep(self, module: IRModule) -> None:
        if find_descriptor(self.options.output) is None:  # A stream gets only the last.
            save_program(self.options.output, Model(module, {}))
        print(f"run {self.runs}: {_calls(module)}", file=sys.stderr)

    def failure(self, candidate: IRModule) -> str | None:
        """What the command did, if that was not to show the fault."""
        try:
            save_program(self.path, Model(candidate, {}))
        except RelayError as error:
            raise _Unwritable(error.message, error.span) from None
        digest = sha256(self.path.read_bytes()).digest()
        failure = "has seen it before" if digest in self.failed else self.run_command()
        if failure:
            self.failed.add(digest)
        return failure

    def run_command(self) -> str | None:
        self.runs += 1
        words, timeout = [*self.options.test, str(self.path)], self.options.timeout
        with TemporaryFile() as log, show_progress(f"run {self.runs}"):
            with report_file_errors(words[0], "run"):
                child = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
                )
            try:
                status = child.wait(timeout)
            except subprocess.TimeoutExpired:
                return f"took more than {timeout:g} s; see --timeout"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)  # With all that it started.
                child.wait()
            log.seek(max(0, log.tell() - _SHOWN_BYTES))
            return f"exits with {status}, and not 0\n{log.read().decode(errors='replace')}".strip() if status else None


class _Unwritable(RelayError):
    """The format of OUT cannot say this candidate."""
