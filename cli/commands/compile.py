"""Compiles a program to stand-alone C, for a microcontroller or any other machine. It needs no compiler.

It writes DIR/NAME.h and DIR/NAME.c. The weights that the model's file and --inputs give become constants, and the other
parameters are the inputs.

example: relay compile model.tflite --target cortex-m4 -o firmware
"""

import argparse
import re
from pathlib import Path

from relay.c.processors import CORES
from relay.c.source import SourcePrinter, choose_name, describe_memory, print_header
from relay.c.tracing import lower_main
from relay.cli.inputs import check_with_inputs, read_inputs
from relay.cli.programs import open_model
from relay.cli.tools.timings import format_memory
from relay.ir.support.files import replace_file, report_file_errors
from relay.ir.support.progress import show_progress
from relay.runtime.formats import Model
from relay.runtime.inputs import check_weights


def _check_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a C identifier; try {choose_name(text)}")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--target", choices=CORES, default="c", help="what to tune for (default c, which is portable)")
    parser.add_argument("--name", type=_check_name, help="of the files and their functions (default: FILE's stem)")
    summary = "a .npz, .safetensors or .params file of weights; repeatable"
    parser.add_argument("--inputs", action="append", default=[], metavar="WEIGHTS", help=summary)
    parser.set_defaults(input=[])


def run(options: argparse.Namespace) -> int:
    model = open_model(options.file, options)
    given = read_inputs(model, options)
    module, weights = Model(check_with_inputs(model.module, given), given).split_state()
    module, name = check_with_inputs(module, {}), options.name or choose_name(Path(options.file).stem)
    with show_progress(f"compiling for {options.target}"):
        program = lower_main(module, check_weights(weights, module), CORES[options.target])
        header, source = print_header(program, name), SourcePrinter(program, name).print_source()
    with report_file_errors(options.output, "write"):
        options.output.mkdir(parents=True, exist_ok=True)
    with replace_file(options.output / f"{name}.h") as first, replace_file(options.output / f"{name}.c") as second:
        first.write(header.encode())
        second.write(source.encode())
    print(
        f"wrote {options.output / name}.c and {options.output / name}.h",
        *format_memory(describe_memory(program)),
        sep="\n",
    )
    return 0
