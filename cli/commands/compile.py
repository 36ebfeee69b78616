"""Compiles a program to stand-alone C, for a microcontroller or any other machine. It needs no compiler.

It writes DIR/NAME.h and DIR/NAME.c. With --target native it runs the compiler in CC, and writes one shared library
with its header beside it.

example: relay compile model.tflite --target cortex-m4 -o firmware
"""

import argparse
from pathlib import Path

from relay.c.processors import CORES
from relay.c.source import SourcePrinter, make_identifier, print_header
from relay.c.tracing import lower_program
from relay.cli.inputs import checked_with, given_inputs
from relay.cli.programs import open_model
from relay.ir.state import find_state
from relay.ir.support.files import file_errors, write_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--target", choices=CORES, default="c")
    parser.add_argument("--name")
    parser.add_argument("--inputs", action="append", default=[])
    parser.set_defaults(input=[])


def run(options: argparse.Namespace) -> int:
    model = open_model(options.file, options)
    weights = given_inputs(model, options)
    module = checked_with(model.module, weights)
    main = module["main"]
    state = find_state(main)
    inputs = [p.checked_type if p in state or p.name_hint not in weights else weights[p.name_hint] for p in main.params]
    program = lower_program(module, main, inputs, CORES[options.target])
    name = options.name or make_identifier(Path(options.file).stem)
    with file_errors(options.output, "write"):
        Path(options.output).mkdir(parents=True, exist_ok=True)
    write_text(Path(options.output) / f"{name}.h", print_header(program, name))
    write_text(Path(options.output) / f"{name}.c", SourcePrinter(program, name).print_source())
    print(program.arena.nbytes, program.peak)
    return 0
