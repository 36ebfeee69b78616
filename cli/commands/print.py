"""Prints a program in the standard form, which loses nothing and which TVM 0.19 reads wherever it can.

example: relay print old.relay --types -o new.relay
"""

import argparse

from relay.cli.program_writer import require_program_output, write_program
from relay.cli.programs import open_model
from relay.ir.inference import infer_module
from relay.ir.support.files import write_text
from relay.runtime.formats import Model


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--types", action="store_true", help="check the program, and print the types found")
    parser.add_argument("--no-metadata", action="store_true", help="leave out the metadata, and with it all weights")
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .relay, .json or .onnx file")


def run(options: argparse.Namespace) -> int:
    require_program_output(options)
    if options.no_metadata and options.output.lower().endswith((".json", ".onnx", ".tflite")):
        options.usage_error(f"--no-metadata gives Relay text, which {options.output} would not be")
    module = open_model(options.file, options).freeze_weights()
    if options.types:
        module = infer_module(module)
    if options.no_metadata and (text := module.astext(show_meta_data=False)) != module.astext():
        write_text(options.output, text)  # Never in place, where the weights would be lost.
    else:
        write_program(options, Model(module, {}))
    return 0
