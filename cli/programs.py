"""The options that say how a command reads its program, which all commands share."""

import argparse

from relay.cli.terminal import progress
from relay.runtime.files import PathLike, source_name
from relay.runtime.formats import Model, Reading, load_model


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, equals, sizes = text.rpartition("=")
    parts = [part.strip() for part in sizes.split(",")] if sizes else []
    if not equals or not all(part.isdecimal() for part in parts):
        raise argparse.ArgumentTypeError(f"expected NAME=1,3,224,224, not {text!r}")
    return name.removeprefix("%"), tuple(map(int, parts))


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_shape,
        metavar="NAME=1,3,224,224",
        help="the shape of an input whose sizes the program leaves unknown",
    )
    parser.add_argument(
        "--rounding",
        choices=["tflite", "tvm"],
        default="tflite",
        help="whose arithmetic a quantized .tflite model gets (default tflite)",
    )


def open_model(path: PathLike, options: argparse.Namespace) -> Model:
    with progress(f"reading {source_name(path)}"):
        return load_model(path, Reading(dict(options.shape) or None, options.rounding))
