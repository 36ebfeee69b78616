"""The entry point. Only the chosen command's module is imported, so that each starts quickly."""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import relay
from relay.cli.outputs import RefusedOutput, WriteGuard
from relay.cli.plugins import add_plugin_option, blame_plugins, load_installed_plugins, load_named_plugins
from relay.cli.programs import add_list_option, add_reading_options
from relay.cli.streams import abandon_unwritten, escape_streams, prepare_streams
from relay.cli.terminal import report
from relay.ir.errors import RelayError, suggest_name
from relay.ir.limits import Limits, limits
from relay.ir.support.files import use_guard

COMMANDS = {
    "run": "run a program's @main",
    "check": "parse and type-check programs",
    "print": "print a program in its standard form",
    "convert": "write a program as Relay text, TVM's JSON or ONNX",
    "opt": "apply passes to a program",
    "info": "show a program's inputs, outputs, operators and cost",
    "diff": "show where two programs differ in structure",
    "graph": "draw a program as DOT or SVG",
    "cut": "cut out the part of a program between some values",
    "reduce": "shrink a program while a command still shows a fault",
    "compare": "find the first value that differs from saved tensors, another program or the CPU",
    "compile": "compile a program to stand-alone C, or to a shared library",
    "lower": "generate and compile a program's CUDA kernels",
    "test": "run golden-file tests",
    "repl": "evaluate Relay interactively",
    "lsp": "serve an editor, by the Language Server Protocol",
}
_ONLY_READ = ("check", "print", "diff")
"""Looking for installed plugins takes as long as these do, so they look only if a program has an unknown operator."""
_BAD_USAGE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def _limit(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    if name not in Limits.__slots__ or not value.isdecimal():
        known, hint = ", ".join(Limits.__slots__), suggest_name(name, Limits.__slots__)
        raise argparse.ArgumentTypeError(f"expected NAME=N, with NAME one of {known}{hint}")
    return name, int(value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.color = False  # Python 3.14's codes would be escaped like any others.


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="relay",
        description="Read, print, check and run Relay programs.",
        epilog="`relay COMMAND --help` has each command's options. A FILE is Relay text, TVM's JSON, a .onnx or "
        ".tflite model, or - for standard input. The exit status is 0 for success, 1 for a bad program or a "
        "difference, and 2 for bad usage.",
    )
    parser.add_argument("--version", action="version", version=f"relay-ir {relay.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name == chosen:
            module = import_module(f"relay.cli.commands.{name}")
            command.description = module.__doc__
            module.configure(command)
            add_reading_options(command)
            add_plugin_option(command)
            limit_names = ", ".join(Limits.__slots__)
            add_list_option(command, "--limit", "NAME=N", f"change a limit: {limit_names}", type=_limit)
            command.set_defaults(run=module.run, usage_error=command.error)
    return parser


def _run(argv: Sequence[str]) -> int:
    try:
        chosen = argv[0] if argv else None
        if chosen in COMMANDS:
            # The language server's output is its protocol, which a plugin's `print` would break.
            with redirect_stdout(sys.stderr if chosen == "lsp" else sys.stdout):
                if chosen not in _ONLY_READ:
                    load_installed_plugins()
                load_named_plugins(argv)
        options = _parser(chosen).parse_args(argv)
        for name, value in options.limit:
            setattr(limits, name, value)
        with blame_plugins():
            return int(options.run(options))
    except RecursionError:
        if limits.type_depth <= Limits().type_depth:
            raise
        raise RelayError(f"type_depth={limits.type_depth} lets in more nesting than Python's stack can hold") from None
    finally:
        sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # The process is ours.
        gc.freeze()  # What was imported lives to the end, so the collector need not walk it, now or at the exit.
    prepare_streams()
    try:
        with use_guard(WriteGuard()), escape_streams():
            return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except RefusedOutput as error:
        report(error)
        return _BAD_USAGE
    except RelayError as error:
        report(error)
    except MemoryError:
        report(RelayError("out of memory"))
    except OSError as error:
        report(RelayError(f"cannot use {error.filename or 'a standard stream'}: {error.strerror or error}"))
    finally:
        abandon_unwritten()
    return 1
