"""Applies passes to a program, in the order given, and prints the result.

example: relay opt model.relay -p SimplifyInference,FoldConstant -o folded.relay
"""

import argparse

from relay.cli.programs import open_model
from relay.ir.errors import RelayError
from relay.runtime.files import write_text
from relay.transform import PASSES, Pass, pass_named


def _passes(names: str) -> list[Pass]:
    try:
        return [pass_named(name.strip()) for name in names.split(",")]
    except RelayError as error:
        raise argparse.ArgumentTypeError(error.message) from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument(
        "-p",
        "--passes",
        required=True,
        action="extend",
        type=_passes,
        metavar="A,B",
        help=f"some of {', '.join(sorted(PASSES))}",
    )
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="write to this file")


def run(options: argparse.Namespace) -> int:
    module = open_model(options.file, options).frozen()
    for transform in options.passes:
        module = transform(module)
    write_text(options.output, module.astext())
    return 0
