"""Applies passes to a program, in the order given, and prints the result.

A pass takes its options as Python literals in parentheses.

example: relay opt model.relay -p SimplifyInference,FoldConstant -o folded.relay
example: relay opt model.relay -p 'ConvertLayout({"nn.conv2d": ["NHWC", "default"]})' --time
"""

import argparse
import ast
import sys

from relay.cli.programs import open_model
from relay.ir.errors import RelayError
from relay.ir.passes.instruments import PassInstrument, PassTimingInstrument, PrintAfterAll
from relay.ir.passes.sequential import run_in_order
from relay.runtime.files import write_text
from relay.transform import PASSES, Pass, PassContext, pass_named


def _passes(text: str) -> list[Pass]:
    if "(" not in text:
        return [pass_named(name.strip()) for name in text.split(",")]
    try:
        whole = ast.parse(text.strip(), mode="eval").body
        return list(map(_pass, whole.elts if isinstance(whole, ast.Tuple) else [whole]))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise RelayError(
            f"expected passes with literal options, such as FuseOps(fuse_opt_level=0), not {text}"
        ) from None


def _pass(node: ast.expr) -> Pass:
    if not isinstance(node, ast.Call):
        return pass_named(ast.unparse(node))
    named = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
    return pass_named(ast.unparse(node.func), *map(ast.literal_eval, node.args), **named)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument(
        "-p", "--passes", required=True, action="append", metavar="A,B", help=f"some of {', '.join(sorted(PASSES))}"
    )
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="write to this file")
    parser.add_argument(
        "--print-after-all", action="store_true", help="show the program after each pass, on standard error"
    )
    parser.add_argument("--time", action="store_true", help="show how long each pass takes, on standard error")


def run(options: argparse.Namespace) -> int:
    try:
        passes = [each for text in options.passes for each in _passes(text)]
    except RelayError as error:
        options.usage_error(f"argument -p/--passes: {error.message}")
    module, timing = open_model(options.file, options).frozen(), PassTimingInstrument()
    instruments: list[PassInstrument] = [timing, PrintAfterAll(sys.stderr)] if options.print_after_all else [timing]
    with PassContext(instruments=instruments):
        module = run_in_order(passes, module, check=True)
        if options.time:
            sys.stderr.write(timing.render())
    write_text(options.output, module.astext())
    return 0
