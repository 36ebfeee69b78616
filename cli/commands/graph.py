"""Draws a program: operators with their layers and attributes in boxes, and each value's `%N` and shape on its edges.

A large model gets an overview, in which a box holds many layers. A tensor is float32 unless said. Weights, and what is
computed from weights or shapes alone, are listed in the operator that uses them. A frame surrounds each region of an
external compiler, and each composite. SVG, PNG and PDF need Graphviz's `dot` on the PATH.

examples: relay graph model.onnx -o model.svg
          relay graph model.onnx --around /encoder/layer.0/attention -o attention.svg
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from relay.cli.outputs import require_output
from relay.cli.programs import open_model
from relay.cli.terminal import report
from relay.cli.tools.drawing import View, to_dot
from relay.ir.analysis.value_names import collect_named_values, find_value
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.support.files import replace_file
from relay.ir.support.progress import show_progress
from relay.ir.traversal import post_order
from relay.runtime.formats import READERS

_RENDERED = (".svg", ".png", ".pdf")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .dot, .svg, .png or .pdf file")
    detail = parser.add_mutually_exclusive_group()
    detail.add_argument("--depth", type=int, metavar="N", help="fold layers by the first N parts of their names")
    detail.add_argument("--all", action="store_true", help="draw every operator, however many there are")
    summary = "draw only what is near a value or a layer, or near the layers whose names start with these parts"
    parser.add_argument("--around", metavar="NAME", help=summary)
    parser.add_argument("--shapes", action="store_true", help="draw the arithmetic on shapes too")
    parser.add_argument("--weights", action="store_true", help="draw every parameter and operator as a box of its own")


def run(options: argparse.Namespace) -> int:
    if options.depth is not None and options.depth < 1:
        options.usage_error("--depth must be 1 or more")
    suffix = Path(options.output).suffix.lower()
    require_output(options.output, (".dot", ".gv", *_RENDERED, ""))
    module, status = open_model(options.file, options).freeze_weights(), 0
    try:
        module = infer_module(module)
    except RelayError as error:
        report(error)
        report(RelayError("the program does not check, so it is drawn without shapes"))
        status = 1
    centre = () if options.around is None else _find_centre(module, options.around)
    is_model = Path(options.file).suffix.lower() in READERS
    view = View(options.weights, options.shapes, options.depth, centre, options.all, is_model)
    dot, is_overview = to_dot(module, view)
    if is_overview:
        print("relay: this is an overview; --around NAME, --depth N and --all show more", file=sys.stderr)
    picture = dot.encode()
    if suffix in _RENDERED:
        with show_progress("laying out the graph"):
            picture = _render(picture, suffix[1:])
    with replace_file(options.output) as file:
        file.write(picture)
    return status


def _find_centre(module: IRModule, name: str) -> list[Expr]:
    """The calls of the layers that are called `name`, or whose names go on from it. Else the value of that name."""
    start = re.compile(rf"/?{re.escape(name.strip('/'))}($|[/.;])")
    nodes = (node for node in post_order(*module.functions.values()) if node.children)
    values = {param.name_hint: param for each in module.functions.values() for param in each.params}
    within = [node for node in nodes if node.span and node.span.layer and start.match(node.span.layer)]
    return within or [find_value(name, values | collect_named_values(module))]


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
