"""Compiles a program to stand-alone C, for a microcontroller or any other machine. It needs no compiler.

It writes OUT/NAME.h and OUT/NAME.c. The weights that the model's file and --inputs give become constants, and the other
parameters are the inputs. With --target native, it runs the compiler in CC and writes OUT as a shared library for
Linux, with its header beside it.

examples: relay compile model.tflite --target cortex-m4 -o firmware
          relay compile model.onnx --target native -o model.so
"""

import argparse
import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from relay.c.external import list_external_files
from relay.c.processors import CORES
from relay.c.program import Interface, Program
from relay.c.source import SourcePrinter, choose_name, describe_memory, print_header
from relay.c.tracing import lower_main
from relay.cli.inputs import add_files_option, check_with_inputs, read_inputs
from relay.cli.outputs import require_output
from relay.cli.programs import open_model
from relay.cli.tools.timings import format_memory
from relay.ir.module import IRModule
from relay.ir.support.files import replace_file, report_file_errors
from relay.ir.support.progress import show_progress
from relay.runtime.formats import LIBRARY_SUFFIX, Model
from relay.runtime.inputs import check_weights


def _check_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a C identifier; try {choose_name(text)}")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="a folder, or the library")
    summary = "what to tune for (default c, which is portable)"
    parser.add_argument("--target", choices=[*CORES, "native"], default="c", help=summary)
    summary = "the prefix of the functions (default: the stem of FILE, or of the library)"
    parser.add_argument("--name", type=_check_name, help=summary)
    add_files_option(parser, "its entries are weights; repeatable", "WEIGHTS")


def run(options: argparse.Namespace) -> int:
    if options.target == "native":
        require_output(options.output, [LIBRARY_SUFFIX])
    elif options.output.suffix.lower() in (LIBRARY_SUFFIX, ".c", ".h") and not options.output.is_dir():
        options.usage_error("-o takes a folder for NAME.c and NAME.h; a library needs --target native")
    model = open_model(options.file, options)
    given = read_inputs(model, options)
    module, weights = Model(check_with_inputs(model.module, given), given).split_state()
    with show_progress(f"compiling for {options.target}"):
        write = _write_library if options.target == "native" else _write_source
        program, paths = write(check_with_inputs(module, {}), weights, options)
    print(f"wrote {' and '.join(map(str, paths))}", *format_memory(describe_memory(program)), sep="\n")
    return 0


def _write_source(
    module: IRModule, weights: Mapping[str, Any], options: argparse.Namespace
) -> tuple[Program, list[Path]]:
    name = options.name or choose_name(Path(options.file).stem)
    program = lower_main(module, check_weights(weights, module), CORES[options.target], Interface(name))
    texts = {f"{name}.c": SourcePrinter(program, name).print_source(), f"{name}.h": print_header(program, name)}
    texts |= list_external_files(program, name)
    with report_file_errors(options.output, "write"):
        for file in texts:
            (options.output / file).parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:  # None takes its place until all are written.
        for file, text in texts.items():
            files.enter_context(replace_file(options.output / file)).write(text.encode())
    return program, [options.output / file for file in texts]


def _write_library(
    module: IRModule, weights: Mapping[str, Any], options: argparse.Namespace
) -> tuple[Program, list[Path]]:
    from relay.c.tools import find_compiler
    from relay.runtime.libraries import write_library

    name, header = options.name or choose_name(options.output.stem), options.output.with_suffix(".h")
    return write_library(options.output, module, weights, find_compiler(), name, header), [options.output, header]
