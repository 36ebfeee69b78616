"""Cuts out the part of a program between some values, as a program of its own.

A NAME is a %12 or a let of the file, a layer's name, or what an imported model calls a tensor. Given inputs, it also
saves the tensors that enter the part beside OUT, as a .npz file, so that the part runs alone.

example: relay cut model.onnx --from block3/relu --to %120 --fill random -o part.relay
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relay.cli.inputs import add_input_options, checked_with, given_inputs, missing_inputs
from relay.cli.outputs import require_program_output, require_tensors_output
from relay.cli.programs import open_model
from relay.cli.terminal import progress
from relay.interp.values import flatten, is_tensor
from relay.ir.cutting import cut
from relay.ir.errors import RelayError, counted
from relay.ir.module import IRModule
from relay.ir.naming import named_values, value_named
from relay.ir.nodes import Constant, Expr, OmittedConstant, Var
from relay.ir.passes.graph_normal_form import ToGraphNormalForm
from relay.ir.python_values import exact_array
from relay.ir.traversal import post_order
from relay.ir.types import TensorType
from relay.ir.variables import let_values
from relay.runtime.executor import create_executor
from relay.runtime.formats import Model
from relay.runtime.inputs import named_inputs
from relay.runtime.saving import WRITERS, save_program
from relay.runtime.tensor_files import save_tensors


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    for flag, role, summary in (
        ("--from", "sources", "a value that becomes a parameter"),
        ("--to", "sinks", "a value that becomes a result (default: those of @main)"),
    ):
        parser.add_argument(flag, dest=role, action="append", default=[], metavar="NAME", help=summary)
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .relay, .json or .onnx file")
    add_input_options(parser)


def run(options: argparse.Namespace) -> int:
    tensors = str(Path(options.output).with_suffix(".npz")) if options.inputs or options.input or options.fill else ""
    if tensors and not Path(options.output).suffix:
        options.usage_error("the part's inputs are saved beside it, so name it, as in -o part.relay")
    require_program_output(options)
    if tensors:
        require_tensors_output(tensors, options)
        _require_replaceable(Path(tensors), options)
    model = open_model(options.file, options)
    given = given_inputs(model, options)
    # The file's own weights stay in the part, unless the user has given others.
    own = {name: value for name, value in model.params.items() if given[name] is value}
    whole = checked_with(Model(model.module, own).frozen(), given)
    module = ToGraphNormalForm()(whole)
    values = _named_leaves(whole) | named_values(module)
    sources = {value_named(name, values): name for name in options.sources}
    sinks = [value_named(name, values) for name in options.sinks] or [module["main"].body]
    part = cut(module, sources, sinks, from_main=bool(tensors))
    made_up = missing_inputs(whole, given, options) if options.fill else {}
    entering = _entering(module, sources, part, given | made_up, options) if tensors else {}
    save_program(options.output, Model(part, {}))
    if tensors:
        save_tensors(tensors, entering)
        print(f"{counted(len(entering), 'tensor')} of input saved in {tensors}", file=sys.stderr)
    return 0


def _require_replaceable(tensors: Path, options: argparse.Namespace) -> None:
    """The user did not name this file, so it is replaced only if it lies beside an earlier part."""
    parts = {Path(options.output), *map(tensors.with_suffix, WRITERS)}
    if tensors.exists() and not any(part.exists() and part.resolve() != Path(options.file).resolve() for part in parts):
        options.usage_error(f"the part's inputs would replace {tensors}; give the part another name")


def _named_leaves(module: IRModule) -> dict[str, Expr]:
    """The constants that a `let` names, and the parameters of @main."""
    lets = let_values(post_order(*module.functions.values())).items()
    named = {var.name_hint: value for var, value in lets if isinstance(var, Var)}
    constants = {name: value for name, value in named.items() if isinstance(value, Constant | OmittedConstant)}
    return {**constants, **{param.name_hint: param for param in module["main"].params}}


def _entering(
    module: IRModule,
    sources: Mapping[Expr, str],
    part: IRModule,
    inputs: Mapping[str, Any],
    options: argparse.Namespace,
) -> dict[str, Any]:
    """The inputs of `part`. Only what comes before it is run, so a fault within it is no obstacle."""
    before = cut(module, {}, list(sources), from_main=True)
    missing_inputs(before, inputs, options)
    with progress("running what comes before the part"):
        results = create_executor(mod=before).evaluate()(**{n: inputs[n] for n in named_inputs(before) if n in inputs})
    computed = {param.name_hint: value for param, value in zip(part["main"].params, flatten(results))}
    missing_inputs(part, computed.keys() | inputs.keys(), options)
    wanted = {name: node for name, node in named_inputs(part).items() if name in inputs and name not in computed}
    return computed | {name: _tensor(inputs[name], node) for name, node in wanted.items()}


def _tensor(value: Any, node: Expr) -> Any:
    if not isinstance(node.known_type, TensorType):
        raise RelayError(f"the part takes {node.known_type}, which a file of tensors cannot hold", node.span)
    return value if is_tensor(value) else exact_array(value, node.known_type.dtype)
