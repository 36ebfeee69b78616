"""Compares two programs, whatever their temporaries and bound variables are called and however they are laid out.

The exit status is 0 if they are structurally equal. Otherwise the first difference is shown, with both source lines.

example: relay diff before.relay after.relay
"""

import argparse

from relay.cli.programs import open_model
from relay.ir.analysis.assertions import StructuralDifference, assert_structural_equal
from relay.ir.inference import infer_module


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a program, or - for standard input")
    parser.add_argument("second", metavar="B", help="another")
    parser.add_argument("--types", action="store_true", help="infer types first, so that omitted ones do not count")


def run(options: argparse.Namespace) -> int:
    models = open_model(options.first, options), open_model(options.second, options, is_second=True)
    modules = [model.freeze_weights() for model in models]
    first, second = map(infer_module, modules) if options.types else modules
    try:
        assert_structural_equal(first, second)
    except StructuralDifference as difference:
        print(difference)
        return 1
    return 0
