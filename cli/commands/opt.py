"""Applies passes to a program, in the order given, and prints the result.

A pass takes its options as Python literals in parentheses.

example: relay opt model.relay -p SimplifyInference,FoldConstant -o folded.relay
example: relay opt model.relay -p 'ConvertLayout({"nn.conv2d": ["NHWC", "default"]})' --time
"""

import argparse
import ast
import sys
from inspect import signature
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from relay.cli.program_writer import require_program_output, write_program
from relay.cli.programs import open_model
from relay.ir.errors import RelayError, require
from relay.ir.passes.pipeline.instruments import PassInstrument, PassTimingInstrument, PrintAfterAll
from relay.ir.passes.pipeline.sequential import run_in_order
from relay.runtime.formats import Model
from relay.transform import PASSES, Pass, PassContext, create_pass

_NUMBERS: dict[type, Any] = {bool: int, float: (int, float)}
"""The literals that stand for an option of each type."""


def _passes(text: str) -> list[Pass]:
    if "(" not in text:
        return [create_pass(name.strip()) for name in text.split(",")]
    try:
        whole = ast.parse(text.strip(), mode="eval").body
        return list(map(_pass, whole.elts if isinstance(whole, ast.Tuple) else [whole]))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise RelayError(
            f"expected passes with literal options, such as FuseOps(fuse_opt_level=0), not {text}"
        ) from None


def _pass(node: ast.expr) -> Pass:
    if not isinstance(node, ast.Call):
        return create_pass(ast.unparse(node))
    named = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
    name, given = ast.unparse(node.func), list(map(ast.literal_eval, node.args))
    made, options = create_pass(name, *given, **named), signature(PASSES[name])
    for key, value in options.bind(*given, **named).arguments.items():
        option = options.parameters[key]
        if option.kind not in (option.VAR_POSITIONAL, option.VAR_KEYWORD) and option.annotation is not option.empty:
            require(_suits(value, option.annotation), f"{name} cannot take {value!r} as {key}")
    return made


def _suits(value: object, annotation: object) -> bool:
    """Whether a literal, and each of its elements or keys, has the annotation's type, as far as that can be told."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_suits(value, each) for each in parts)
    if kind is Literal:
        return value in parts
    if kind is Any or not isinstance(kind, type):
        return True
    elements = value if parts and kind is not tuple and isinstance(value, list | tuple | set | dict) else ()
    return isinstance(value, _NUMBERS.get(kind, kind)) and all(_suits(each, parts[0]) for each in elements)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    summary = f"some of {', '.join(sorted(PASSES))}"
    parser.add_argument("-p", "--passes", required=True, action="append", metavar="A,B", help=summary)
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="write to this .relay, .json or .onnx file")
    summary = "show the program after each pass, on standard error"
    parser.add_argument("--print-after-all", action="store_true", help=summary)
    parser.add_argument("--time", action="store_true", help="show how long each pass takes, on standard error")


def run(options: argparse.Namespace) -> int:
    require_program_output(options)
    try:
        passes = [each for text in options.passes for each in _passes(text)]
    except RelayError as error:
        options.usage_error(f"argument -p/--passes: {error.message}")
    module, timing = open_model(options.file, options).freeze_weights(), PassTimingInstrument()
    instruments: list[PassInstrument] = [timing, PrintAfterAll(sys.stderr)] if options.print_after_all else [timing]
    with PassContext(instruments=instruments):
        module = run_in_order(passes, module, check=True)
        if options.time:
            sys.stderr.write(timing.render())
    write_program(options, Model(module, {}))
    return 0
