"""Runs @main and prints its result. A large tensor prints as a summary; -o saves all of it.

example: relay run model.relay --inputs image.npz --inputs model.safetensors -o out.npz
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from relay.cli.inputs import add_input_options, add_target_options, gather_inputs
from relay.cli.outputs import require_output
from relay.cli.programs import open_model
from relay.cli.tools.dumps import dump_run
from relay.cli.tools.timings import attribute_work, format_profile
from relay.interp.backend import Backend
from relay.interp.display import show
from relay.interp.values import Value, flatten
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.support.files import current_guard, find_descriptor
from relay.ir.support.progress import show_progress, show_status
from relay.ir.types import Type, holds_tensors, tensors_in
from relay.runtime.formats import LIBRARY_SUFFIX, Model
from relay.runtime.probes import Inputs, measure_run, prepare_run
from relay.runtime.targets import create_backend
from relay.runtime.tensor_files import SAVED_SUFFIXES, require_room, save_tensors

if TYPE_CHECKING:
    from relay.runtime.libraries import Library


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, a compiled .so library, or - for standard input")
    add_input_options(parser)
    add_target_options(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="save the result as out0, out1 ..., tuples flattened, in a .npz, .safetensors or .params file or as C "
        "arrays in a .h file; or one tensor as .npy, or as raw bytes in a .bin file",
    )
    summary = "show each kernel's time, or on a core its instructions, and its rate"
    parser.add_argument("--profile", action="store_true", help=summary)
    summary = "save every operator's result as NAME.npy, under its name in the program"
    parser.add_argument("--dump", metavar="DIR", help=summary)


def run(options: argparse.Namespace) -> int:
    if options.output is not None:
        require_output(options.output, SAVED_SUFFIXES)
    library = _open_library(options) if Path(options.file).suffix.lower() == LIBRARY_SUFFIX else None
    module, inputs = gather_inputs(Model(library.module, {}) if library else open_model(options.file, options), options)
    if options.output:
        _require_savable(module["main"].checked_type.ret_type, options.output)
    backend = library or create_backend(options.target, tf32=options.tf32)
    with show_progress(f"running on {options.target}"):
        if options.dump:
            result = dump_run(Path(options.dump), module, inputs, backend, options.seed)
        if options.profile:
            result = _profile_run(module, inputs, backend, options.seed)
        elif not options.dump:
            result = prepare_run(module, inputs, backend, options.seed)()
    if options.output:
        save_tensors(options.output, {f"out{index}": output for index, output in enumerate(flatten(result))})
    if not options.output or find_descriptor(options.output) != 1:
        print(show(result))
    return 0


def _profile_run(module: IRModule, inputs: Inputs, backend: Backend, seed: int | None) -> Value:
    result, costs = measure_run(module, inputs, backend, seed)
    if backend.compiles:  # Only a run tells the sizes that vary, and how often a loop turns.
        attribute_work(costs, measure_run(module, inputs, Backend(), seed, repeats=0)[1])
    show_status("")
    print(format_profile(costs), file=sys.stderr)
    return result


def _open_library(options: argparse.Namespace) -> Library:
    from relay.runtime.libraries import Library

    if options.profile or options.dump or options.target not in ("cpu", "native"):
        options.usage_error("a library runs only as it is; give the model for --target, --profile and --dump")
    return Library(options.file)


def _require_savable(result: Type, output: str) -> None:
    current_guard().check(output)
    require(holds_tensors(result), f"only tensors and tuples of them can be saved, and the result is {result}")
    require_room(output, len(tensors_in(result)))
