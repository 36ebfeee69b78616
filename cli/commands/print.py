"""Prints a program in the standard form, which loses nothing and which TVM 0.19 reads wherever it can.

example: relay print old.relay --types -o new.relay
"""

import argparse

from relay.cli.outputs import require_program_output
from relay.cli.programs import open_model
from relay.ir.files import write_text
from relay.ir.inference import infer_module
from relay.runtime.formats import Model
from relay.runtime.saving import save_program


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--types", action="store_true", help="check the program, and print the types found")
    parser.add_argument("--no-metadata", action="store_true", help="leave out the metadata, and with it all weights")
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .relay, .json or .onnx file")


def run(options: argparse.Namespace) -> int:
    require_program_output(options, in_place=True)
    if options.no_metadata and options.output.lower().endswith((".json", ".onnx", ".tflite")):
        options.usage_error(f"--no-metadata gives Relay text, which {options.output} would not be")
    module = open_model(options.file, options).frozen()
    if options.types:
        module = infer_module(module)
    if options.no_metadata:
        write_text(options.output, module.astext(show_meta_data=False))
    else:
        save_program(options.output, Model(module, {}))
    return 0
