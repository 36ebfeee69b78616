"""Runs @main on a CUDA target and on the CPU, and points at the first operator whose result differs.

Integers must be equal. A float may be off by RTOL times its own magnitude plus RTOL times its tensor's median one.

example: relay compare model.relay --target cuda-sim --fill random
"""

import argparse

from relay.cli.inputs import add_input_options, ready_to_run
from relay.cuda.comparison import TOLERANCE, ComparingBackend, Difference
from relay.ir.errors import RelayError, counted
from relay.runtime.executor import Executor, create_executor


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    add_input_options(parser)
    parser.add_argument("--target", choices=["cuda", "cuda-sim"], default="cuda", help="what to check (default cuda)")
    parser.add_argument("--tf32", action="store_true", help="round float32 products' operands to use tensor cores")
    defaults = ", ".join(f"{rtol:g} for {dtype}" for dtype, rtol in TOLERANCE.items())
    parser.add_argument("--rtol", type=float, help=f"the relative tolerance (default {defaults})")


def run(options: argparse.Namespace) -> int:
    if options.rtol is not None and not 0 <= options.rtol < float("inf"):
        options.usage_error("--rtol must be a finite number that is not negative")
    backend = ComparingBackend(options.target, tf32=options.tf32)
    backend.rtol = options.rtol
    module, inputs = ready_to_run(options.file, options)
    expected = create_executor(mod=module).evaluate()(**inputs)
    try:
        result = Executor(module, backend).evaluate()(**inputs)
    except Difference as difference:
        print(difference)
        return 1
    if problem := backend.difference(result, expected):
        message = f"every operator agrees, but small differences add up in the result: {problem}"
        print(RelayError(message, module["main"].body.span))
        return 1
    print(f"{options.target} agrees with the CPU, in {counted(backend.operations, 'operator call')} and in the result")
    return 0
