"""Parses and type-checks each program, and reports on each. The exit status is 1 if any is bad.

example: relay check models/*.relay
"""

import argparse

from relay.cli.programs import open_model
from relay.cli.terminal import progress, report
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.runtime.files import source_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a program, or - for standard input")


def run(options: argparse.Namespace) -> int:
    status = 0
    for path in options.files:
        name = source_name(path)
        try:
            with progress(f"checking {name}"):
                module = infer_module(open_model(path, options).frozen())
        except RelayError as error:
            report(error if error.span or name in error.message else RelayError(f"{name}: {error.message}"))
            status = 1
        else:
            print(
                f"{name}: ok" + (f", @main returns {module['main'].checked_type.ret_type}" if "main" in module else "")
            )
    return status
