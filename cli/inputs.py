"""The options that give a program its inputs, which the commands that run one share."""

import argparse
import json
import os
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from relay.cli.programs import add_list_option
from relay.grammar.parser import parse_program
from relay.interp.values import map_tensors, type_of
from relay.ir import dims, dtypes
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, RelayTypeError, require_value, suggest_name
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import OmittedConstant, Var
from relay.ir.python_values import make_constant_array
from relay.ir.rewrites.binding import with_input_types
from relay.ir.state import find_state
from relay.ir.types import IncompleteType, TensorType, Type
from relay.runtime.executor import create_executor
from relay.runtime.formats import Model
from relay.runtime.inputs import find_named_inputs, read_input_file
from relay.runtime.probes import Inputs
from relay.runtime.random_inputs import generate_inputs
from relay.runtime.targets import TARGETS
from relay.runtime.tensor_files import list_tensor_names, load_array, map_tensor_file, restore_dtype

_ALIKE, _NEARLY_SAME = 0.6, 0.8
"""The share of their characters that two names have in common."""


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.removeprefix("%"), value


def add_files_option(parser: argparse.ArgumentParser, summary: str, metavar: str = "FILE") -> None:
    """`--inputs`, which is all that `read_inputs` needs."""
    add_list_option(parser, "--inputs", metavar, f"a .npz, .safetensors or .params file; {summary}")
    parser.set_defaults(input=[])


def add_input_options(parser: argparse.ArgumentParser) -> None:
    summary = "its entries go to the parameters of the same names, others are ignored, and later files win"
    add_files_option(parser, summary)
    summary = "one input: a .npy file, or a Relay literal such as 3, 0.5f or '[[1f, 2f]]'"
    add_list_option(parser, "--input", "NAME=VALUE", summary, type=_assignment)
    parser.add_argument("--fill", choices=["random", "zeros", "ones"], help="make up the inputs that are not given")
    summary = "makes random operators repeat their numbers, and varies those of --fill random"
    parser.add_argument("--seed", type=int, help=summary)


def add_target_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=TARGETS, default="cpu", help="where FILE runs (default cpu)")
    parser.add_argument("--tf32", action="store_true", help="on CUDA, round float32 products' operands for speed")


def read_inputs(model: Model, options: argparse.Namespace) -> Inputs:
    """What the model's file, `--inputs` and `--input` give. A file that lacks the first input is one of weights."""
    module, inputs = model.module, Inputs(model.params)
    wanted, inputs.weights = find_named_inputs(module), [*model.params]
    for path in options.inputs:
        if Path(path).suffix.lower() == ".npy":
            raise RelayError(f"{path} does not say which input it is; use --input NAME={path}")
        found = {name: _cast_input(array, wanted[name]) for name, array in read_input_file(path, module).items()}
        inputs |= found
        inputs.weights = [*inputs.weights, *(() if next(iter(wanted), None) in found else found)]
    for name, text in options.input:
        (name,) = as_printed({name: text}, recover_unprinted_names(module["main"], module.functions.values()))
        inputs[name] = read_input(name, text, module, Path())
    return inputs


def read_input(name: str, text: str, module: IRModule, folder: Path) -> Any:
    """`text` names a `.npy` file in `folder`, or a literal. A number with no suffix takes the input's dtype."""
    wanted, suffix = find_named_inputs(module), Path(text).suffix.lower()
    if name not in wanted:
        raise RelayTypeError(f"there is no parameter %{name}{suggest_name(name, wanted, '%')}")
    if suffix == ".npy":
        return _cast_input(load_array(folder / text), wanted[name])
    if suffix[1:2].isalpha() and os.path.isfile(folder / text):
        raise RelayError(f"--input reads only .npy files, not {text}; --inputs takes a file of named tensors")
    if isinstance(wanted[name].known_type, TensorType | None):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return evaluate_literal(text, f"<input {name}>", module, f"the value of the input {name} is empty")


def check_with_inputs(module: IRModule, inputs: Mapping[str, Any]) -> IRModule:
    """`module` with types. Where the program does not tell a parameter's, that of its input serves."""
    try:
        return infer_module(module)
    except RelayTypeError:
        if (annotated := annotate_from_inputs(module, inputs)) is module:
            raise
    return infer_module(annotated)


def annotate_from_inputs(module: IRModule, inputs: Mapping[str, Any]) -> IRModule:
    """`module`, in which each parameter of @main that has an input and no type has the input's."""
    bare = [param.name_hint for param in module["main"].params if param.known_type is None]
    values = {name: map_tensors(inputs[name], _as_tensor) for name in bare if name in inputs}
    if values:
        types = {name: type_of(value, IncompleteType()) for name, value in values.items()}
        module = module.copy()
        module["main"] = with_input_types(module["main"], types)
    return module


def _as_tensor(value: Any) -> Any:
    return make_constant_array(value, None) if isinstance(value, int | float | list) else value


def gather_inputs(model: Model, options: argparse.Namespace) -> tuple[IRModule, Inputs]:
    """A model's checked module, and all the inputs of its @main."""
    if "main" not in model.module:
        infer_module(model.module)  # A fault in what is there says more than that @main is not.
    inputs = read_inputs(model, options)
    module = check_with_inputs(model.module, inputs)
    if str(getattr(options, "file", "")).lower().endswith(".tflite"):
        _refuse_other_sizes(module, inputs)
    inputs |= fill_missing_inputs(module, inputs, options)
    return module, inputs


def _refuse_other_sizes(module: IRModule, inputs: Inputs) -> None:
    """A TFLite model is read with the sizes that its file states, although they may be only an example."""
    for param in module["main"].params:
        name, ty, array = param.name_hint, param.checked_type, inputs.get(param.name_hint)
        if getattr(array, "ndim", None) == ty.rank and name not in inputs.weights and not _has_shape(array, ty):
            shape = ",".join(map(str, inputs[name].shape))
            advice = f"if the model takes other sizes, read it with --shape {name}={shape}"
            raise RelayTypeError(f"%{name} must be {ty}, but the input has the shape ({shape}); {advice}")


def fill_missing_inputs(module: IRModule, given: Container[str], options: argparse.Namespace) -> dict[str, Any]:
    """What `--fill` makes up for a checked module. Without it, a parameter that has no input is an error.

    State is never missing: the executor gives it its first values.
    """
    wanted, state = find_named_inputs(module), find_state(module["main"])
    missing = [name for name, node in wanted.items() if name not in given and node not in state]
    known = wanted.keys() | recover_unprinted_names(module["main"], module.functions.values()).keys()
    files = options.inputs if missing else ()
    unused = {name: path for path in files for name in list_tensor_names(path) if name not in known}
    if options.fill:
        for name in missing if unused else ():
            _refuse_misspelling(name, wanted[name], unused)
        return generate_inputs(module, missing, options.fill, options.seed or 0)
    if missing and isinstance(node := wanted[missing[0]], Var):
        others = f" (nor for {len(missing) - 1} more)" if len(missing) > 1 else ""
        hint = suggest_name(node.name_hint, unused).replace("did you mean", "the files have").removesuffix("?")
        message = f"no input is given for %{node.name_hint}: {node.checked_type}{others}"
        raise RelayTypeError(message + (hint or "; use --inputs, --input or --fill"), node.span)
    return {}


def _refuse_misspelling(name: str, node: Var | OmittedConstant, unused: Mapping[str, str]) -> None:
    """`unused` has the file of each tensor that no input took. One of a similar name was meant for this input.

    A name that is only somewhat like it, or differs by a prefix, counts if the tensor's shape fits too.
    """
    ours, ty = _normalize_name(name), node.checked_type
    matcher = SequenceMatcher(b=ours)
    for other, path in unused.items():
        matcher.set_seq1(theirs := _normalize_name(other))
        likeness = matcher.ratio() if matcher.real_quick_ratio() >= _ALIKE <= matcher.quick_ratio() else 0
        is_alike = likeness >= _ALIKE or f"_{theirs}".endswith(f"_{ours}") or f"_{ours}".endswith(f"_{theirs}")
        if likeness >= _NEARLY_SAME or (is_alike and _has_shape(map_tensor_file(path, [other])[other], ty)):
            problem = f"no input is given for {name!r}, but {path} has {other!r}, which nothing takes"
            raise RelayTypeError(f"{problem}; --fill does not replace it, so rename or remove it", node.span)


def _has_shape(array: Any, ty: Type) -> bool:
    return isinstance(ty, TensorType) and dims.shapes_may_equal(array.shape, ty.shape)


@cache
def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name[-200:].casefold())


def evaluate_literal(text: str, source: str, module: IRModule, if_empty: str) -> Any:
    """It may use the module's types but not its functions, which would let a test agree with itself."""
    known, expr = parse_program(text, source, IRModule(type_definitions=module.type_definitions))
    return create_executor(mod=known).evaluate(require_value(expr, if_empty))


def _cast_input(array: Any, wanted: Var | OmittedConstant) -> Any:
    ty = wanted.known_type
    if array.dtype.type is np.void and isinstance(ty, TensorType):
        return restore_dtype(array, dtypes.to_numpy(ty.dtype))
    return array
