"""Draws a program: operators with their layers and attributes in boxes, and each value's `%N` and shape on its edges.

A tensor is float32 unless said. Weights, and what is computed from them alone, are listed in the operator that uses
them. A frame surrounds each region of an external compiler, and each composite. SVG, PNG and PDF need Graphviz's `dot`
on the PATH.

example: relay graph model.relay -o model.svg
"""

import argparse
import subprocess
from pathlib import Path

from relay.cli.outputs import require_output
from relay.cli.programs import open_model
from relay.cli.terminal import report
from relay.cli.tools.drawing import to_dot
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.support.files import replace_file
from relay.ir.support.progress import show_progress

_RENDERED = (".svg", ".png", ".pdf")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .dot, .svg, .png or .pdf file")
    parser.add_argument("--weights", action="store_true", help="draw every parameter and operator as a box of its own")


def run(options: argparse.Namespace) -> int:
    suffix = Path(options.output).suffix.lower()
    require_output(options.output, (".dot", ".gv", *_RENDERED, ""))
    module, status = open_model(options.file, options).freeze_weights(), 0
    try:
        module = infer_module(module)
    except RelayError as error:
        report(error)
        report(RelayError("the program does not check, so it is drawn without shapes"))
        status = 1
    picture = to_dot(module, fold_weights=not options.weights).encode()
    if suffix in _RENDERED:
        with show_progress("laying out the graph"):
            picture = _render(picture, suffix[1:])
    with replace_file(options.output) as file:
        file.write(picture)
    return status


def _render(dot: bytes, kind: str) -> bytes:
    try:
        done = subprocess.run(["dot", f"-T{kind}"], input=dot, capture_output=True)
    except FileNotFoundError:
        raise RelayError(
            f"{kind.upper()} needs Graphviz's `dot`, which is not on the PATH; a .dot file does not"
        ) from None
    if done.returncode:
        raise RelayError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
