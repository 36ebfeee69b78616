"""The options that say how a command reads its program, which all commands share."""

import argparse
from pathlib import Path
from typing import Any

from relay.cli.plugins import load_installed_plugins
from relay.grammar.parser import parse_expr
from relay.ir.errors import RelayError
from relay.ir.inference.faults import Faults
from relay.ir.nodes import Function
from relay.ir.op import UnknownOp
from relay.ir.support.files import PathLike, current_guard, source_name
from relay.ir.support.progress import show_progress
from relay.ir.traversal import post_order
from relay.ir.types import Type
from relay.runtime.formats import Model, ReadOptions, load_model


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, equals, sizes = text.rpartition("=")
    parts = [part.strip() for part in sizes.split(",")] if sizes else []
    if not equals or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"expected INPUT=1,3,224,224 or DIMENSION=128, not {text!r}")
    return name.removeprefix("%"), tuple(map(int, parts))


def _input_type(text: str) -> tuple[str, Type]:
    name, _, spelt = text.rpartition("=")
    try:
        function = parse_expr(f"fn (%input: {spelt}) {{ () }}")
    except RelayError as error:
        raise argparse.ArgumentTypeError(f"{spelt!r} is not a type: {error.message}") from None
    types = [param.known_type for param in function.params] if isinstance(function, Function) else []
    if not name or len(types) != 1 or types[0] is None:
        raise argparse.ArgumentTypeError(f"expected NAME='Tensor[(1, 3), float32]', not {text!r}")
    return name.removeprefix("%"), types[0]


def add_list_option(parser: argparse.ArgumentParser, flag: str, metavar: str, summary: str, **settings: Any) -> None:
    """An option that may be given any number of times."""
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=summary, **settings)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    summary = "the shape of an input whose sizes the program leaves unknown, or the size of a named dimension"
    add_list_option(parser, "--shape", "NAME=1,3,224,224", summary, type=_shape)
    summary = "the type of an input that has no annotation, such as x='Tensor[(1, 3), int8]'"
    add_list_option(parser, "--input-type", "NAME=TYPE", summary, type=_input_type)
    summary = "which of the dumps in a compiler's log: 1 is the first, and -1 the last"
    add_list_option(parser, "--nth", "N", f"{summary}; a second --nth is for the second of two programs", type=int)
    summary = "whose arithmetic a quantized .tflite model gets (default tflite)"
    parser.add_argument("--rounding", choices=["tflite", "tvm"], default="tflite", help=summary)
    parser.add_argument("--signature", metavar="NAME", help="which entry point of a .tflite model; `info` lists them")


def make_read_options(options: argparse.Namespace, *, is_second: bool = False) -> ReadOptions:
    nth = options.nth[-1 if is_second else 0] if options.nth else None
    return ReadOptions(
        dict(options.shape),
        options.rounding,
        dict(options.input_type),
        nth,
        given=[name for name, _ in getattr(options, "input", ())],
        given_files=getattr(options, "inputs", ()),
        boundaries=[name.removeprefix("%").strip('"') for name in getattr(options, "sources", ())],
        signature=options.signature,
    )


def open_model(
    path: PathLike, options: argparse.Namespace, *, is_second: bool = False, faults: Faults | None = None
) -> Model:
    current_guard().protect(path)
    if Path(path).suffix.lower() == ".onnx":  # A plugin's meaning for one of ONNX Runtime's operators wins.
        load_installed_plugins()
    with show_progress(f"reading {source_name(path)}"):
        model = load_model(path, make_read_options(options, is_second=is_second)._replace(faults=faults))
    if any(isinstance(node, UnknownOp) for node in post_order(*model.module.functions.values())):
        load_installed_plugins()
    return model
