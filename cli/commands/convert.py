"""Writes a program as Relay text, TVM's JSON or ONNX. The suffix of OUT decides which.

example: relay convert model.relay --inputs model.safetensors -o model.onnx
"""

import argparse
from pathlib import Path

from relay.cli.inputs import given_inputs, typed_by
from relay.cli.outputs import require_program_output
from relay.cli.programs import open_model
from relay.cli.terminal import progress
from relay.runtime.formats import Model
from relay.runtime.saving import WRITERS, save_program


def _output(path: str) -> str:
    if path != "-" and Path(path).suffix.lower() not in WRITERS:
        raise argparse.ArgumentTypeError(f"{path!r} must end in one of {', '.join(WRITERS)}")
    return path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=_output,
        metavar="OUT",
        help=f"a {', '.join(WRITERS)} file, or - for Relay text on standard output",
    )
    parser.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="a .npz, .safetensors or .params file; its entries become the weights of the parameters of the same "
        "names, others are ignored, and later files win",
    )
    parser.set_defaults(input=[])


def run(options: argparse.Namespace) -> int:
    require_program_output(options, in_place=True)
    model = open_model(options.file, options)
    if options.inputs:
        weights = given_inputs(model, options)
        model = Model(typed_by(model.module, weights), weights)
    with progress(f"writing {options.output}"):
        save_program(options.output, model)
    return 0
