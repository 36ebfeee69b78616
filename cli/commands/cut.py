"""Cuts out the part of a program between some values, as a program of its own.

A NAME is a %12 or a let of the file, a layer's name, or what an imported model calls a tensor. Given inputs, it also
saves the tensors that enter the part beside OUT, as a .npz file, so that the part runs alone.

example: relay cut model.onnx --from block3/relu --to %120 --fill random -o part.relay
"""

import argparse
import os
import sys
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from relay.cli.inputs import add_input_options, check_with_inputs, fill_missing_inputs, read_inputs
from relay.cli.outputs import PROGRAM_SUFFIXES, RefusedOutput, is_same_file, is_stream, require_output
from relay.cli.programs import add_list_option, open_model
from relay.cli.tools.cut import cut, find_entering_shapes
from relay.interp.backend import Backend
from relay.interp.machine import Machine
from relay.interp.values import flatten
from relay.ir.analysis.value_names import collect_named_values, find_value
from relay.ir.errors import RelayError, format_count
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, OmittedConstant, Var
from relay.ir.passes.normal_forms.graph_normal_form import ToGraphNormalForm
from relay.ir.rewrites.binding import bind_params_by_name
from relay.ir.state import find_state
from relay.ir.support.files import current_guard
from relay.ir.support.progress import show_progress
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, holds_tensors
from relay.ir.variables import let_values, resolve_aliases
from relay.runtime.executor import create_executor
from relay.runtime.formats import Model
from relay.runtime.inputs import as_input, find_named_inputs
from relay.runtime.tensor_files import save_tensors
from relay.runtime.writers import save_program

_MARK = b"The inputs of a part, from relay cut."
"""The comment of the archive, by which a later cut knows that it may replace it."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    add_list_option(parser, "--from", "NAME", "a value that becomes a parameter", dest="sources")
    add_list_option(parser, "--to", "NAME", "a value that becomes a result (default: those of @main)", dest="sinks")
    parser.add_argument("-o", "--output", default="-", metavar="OUT", help="a .relay, .json or .onnx file")
    add_input_options(parser)


def run(options: argparse.Namespace) -> int:
    require_output(options.output, PROGRAM_SUFFIXES)
    tensors = _name_tensors_file(options) if options.inputs or options.input or options.fill else None
    model = open_model(options.file, options)
    given = read_inputs(model, options)
    current_guard().check(options.output)
    if tensors:
        _require_replaceable(tensors, options)
    whole = check_with_inputs(_freeze_own_values(model, given), given)
    module, sources, sinks = _find_ends(whole, options, from_main=bool(tensors))
    sources |= dict.fromkeys(find_entering_shapes(module, sources, sinks), "shape")
    part = cut(module, sources, sinks, from_main=bool(tensors))
    made_up = fill_missing_inputs(whole, given, options) if options.fill else {}
    entering = _entering(module, sources, part, given | made_up, options) if tensors else {}
    save_program(options.output, Model(part, {}))
    if tensors:
        save_tensors(tensors, entering, comment=_MARK)
        print(f"{format_count(len(entering), 'tensor')} of input saved in {tensors}", file=sys.stderr)
    return 0


def _name_tensors_file(options: argparse.Namespace) -> Path:
    if is_stream(options.output) or not Path(options.output).suffix:
        options.usage_error("the part's inputs are saved beside it, so name it, as in -o part.relay")
    return Path(options.output).with_suffix(".npz")


def _require_replaceable(tensors: Path, options: argparse.Namespace) -> None:
    """The user did not name this file. It is replaced only if a cut wrote it, and not for the program that is read."""
    current_guard().check(tensors)
    is_of_a_part = False
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(tensors) as archive:
        is_of_a_part = archive.comment == _MARK and not is_same_file(Path(options.file).with_suffix(".npz"), tensors)
    if os.path.lexists(tensors) and not is_of_a_part:
        raise RefusedOutput(f"the part's inputs would replace {tensors}; give the part another name")


def _freeze_own_values(model: Model, given: Mapping[str, Any]) -> IRModule:
    """The file's own weights, and the first values of its state, stay in the part unless the user has given others."""
    own = {name: value for name, value in model.params.items() if given[name] is value}
    module = Model(model.module, own).freeze_weights()
    state = find_state(module["main"]).items()
    if first := {param.name_hint: value for param, value in state if param.name_hint not in given}:
        module = module.copy()
        module["main"] = bind_params_by_name(module["main"], first)
    return module


def _find_ends(
    whole: IRModule, options: argparse.Namespace, *, from_main: bool
) -> tuple[IRModule, dict[Expr, str], list[Expr]]:
    """The module without its `let`s, and the sources and sinks in it."""
    own = collect_named_values(whole)
    known = _name_lets(whole) | {param.name_hint: param for param in whole["main"].params} | own
    module = ToGraphNormalForm()(whole)
    values = collect_named_values(module)
    names = {node: name for name, node in own.items()}

    def find_again(name: str) -> Expr | None:
        """The pass has rebuilt the calls, and has removed those that nothing uses."""
        node = find_value(name, known)
        is_leaf = isinstance(node, Var | Constant | OmittedConstant)
        return node if is_leaf else values.get(names.get(node, ""))

    if any(find_again(name) is None for name in options.sinks):
        unused = cut(whole, {}, [find_value(name, known) for name in options.sinks], from_main=from_main)
        values = collect_named_values(module := ToGraphNormalForm()(unused))
    found = {name: find_again(name) for name in (*options.sources, *options.sinks)}
    ends = {name: node for name, node in found.items() if node is not None}
    for name in (name for name in found if name not in ends):
        raise RelayError(f"the part's result does not depend on {name}", find_value(name, known).span)
    sinks = [ends[name] for name in options.sinks] or [module["main"].body]
    return module, {ends[name]: name for name in options.sources}, sinks


def _name_lets(module: IRModule) -> dict[str, Expr]:
    """What each `let` stands for, even if that is a constant or has a name already."""
    order = post_order(*module.functions.values())
    values = let_values(order)
    meanings = resolve_aliases(order, values)
    named = {var.name_hint: meanings.get(var, value) for var, value in values.items() if isinstance(var, Var)}
    return {name: node for name, node in named.items() if holds_tensors(node.known_type)}


def _entering(
    module: IRModule,
    sources: Mapping[Expr, str],
    part: IRModule,
    inputs: Mapping[str, Any],
    options: argparse.Namespace,
) -> dict[str, Any]:
    """The inputs of `part`. Only what comes before it is run, so a fault within it is no obstacle."""
    before = cut(module, {}, list(sources), from_main=True)
    fill_missing_inputs(before, inputs, options)
    with show_progress("running what comes before the part"):
        run_before = create_executor(mod=before, seed=options.seed).evaluate()
        results = run_before(**{n: inputs[n] for n in find_named_inputs(before) if n in inputs})
    computed = {param.name_hint: value for param, value in zip(part["main"].params, flatten(results))}
    fill_missing_inputs(part, computed.keys() | inputs.keys(), options)
    wanted = {name: node for name, node in find_named_inputs(part).items() if name in inputs and name not in computed}
    machine = Machine(part, Backend())
    for node in wanted.values():
        if not isinstance(node.known_type, TensorType):
            raise RelayError(f"the part takes {node.known_type}, which a file of tensors cannot hold", node.span)
    return computed | {name: as_input(inputs[name], node, machine) for name, node in wanted.items()}
