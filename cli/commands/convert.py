"""Writes a program as Relay text, TVM's JSON or ONNX. The suffix of OUT decides which.

example: relay convert model.relay --inputs model.safetensors -o model.onnx
"""

import argparse
from pathlib import Path

from relay.cli.inputs import add_files_option, annotate_from_inputs, read_inputs
from relay.cli.outputs import RefusedOutput
from relay.cli.program_writer import require_program_output, write_program
from relay.cli.programs import open_model
from relay.ir.support.progress import show_progress
from relay.runtime.formats import Model
from relay.runtime.writers import save_program

_SUFFIXES = (".relay", ".rly", ".json", ".onnx")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    summary = f"a {', '.join(_SUFFIXES)} file, or - for Relay text on standard output"
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=summary)
    summary = "its entries become the weights of the parameters of the same names"
    add_files_option(parser, f"{summary}, others are ignored, and later files win")
    summary = "in an .onnx file, write quantized operators in the QDQ form, which compilers match; it is not exact"
    parser.add_argument("--qdq", action="store_true", help=summary)


def run(options: argparse.Namespace) -> int:
    require_program_output(options, _SUFFIXES)
    if options.qdq and Path(options.output).suffix.lower() != ".onnx":
        raise RefusedOutput(f"--qdq is a form of ONNX, but {options.output} is not an .onnx file")
    model = open_model(options.file, options)
    if options.inputs:
        weights = read_inputs(model, options)
        model = Model(annotate_from_inputs(model.module, weights), weights)
    with show_progress(f"writing {options.output}"):
        if options.qdq:
            save_program(options.output, model, qdq=True)
        else:
            write_program(options, model)
    return 0
