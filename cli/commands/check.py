"""Parses and type-checks each program, and reports every independent error. The exit status is 1 if any is bad.

example: relay check models/*.relay
"""

import argparse

from relay.cli.programs import open_model
from relay.cli.terminal import report
from relay.ir.errors import RelayError
from relay.ir.inference import find_types
from relay.ir.inference.faults import Faults
from relay.ir.support.files import source_name
from relay.ir.support.progress import show_progress
from relay.ir.types import FuncType, Type


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a program, or - for standard input")


def run(options: argparse.Namespace) -> int:
    status = 0
    for path in options.files:
        name, faults = source_name(path), Faults()
        with show_progress(f"checking {name}"):
            main = _type_of_main(path, options, faults)
        for error in faults.in_order():
            report(error if error.span or name in error.message else RelayError(f"{name}: {error.message}"))
            status = 1
        if not faults.errors:
            print(f"{name}: ok" + (f", @main returns {main.ret_type}" if isinstance(main, FuncType) else ""))
    return status


def _type_of_main(path: str, options: argparse.Namespace, faults: Faults) -> Type | None:
    try:
        module = open_model(path, options, faults=faults).freeze_weights()
        types = find_types(module, faults)
    except RelayError as error:
        # Such as that --shape names no parameter, which it may do in the text that was passed over.
        faults.errors += [] if faults.has_gaps else [error]
        return None
    return types[module["main"]] if "main" in module else None
