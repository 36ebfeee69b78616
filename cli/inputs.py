"""The options that give a program its inputs, which `run` and `compare` share."""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from relay.grammar.parser import parse_program
from relay.ir import dtypes
from relay.ir.errors import RelayError, RelayTypeError, suggestion
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, OmittedConstant, Var
from relay.ir.types import TensorType, TupleType, Type
from relay.runtime.executor import create_executor
from relay.runtime.inputs import named_inputs
from relay.runtime.tensor_files import load_array, load_tensors

_RANDOM_INTEGERS = 2
"""Random integers are 0 or 1, which are valid as indices, masks and token ids alike."""


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.removeprefix("%"), value


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="FILE",
        help="a .npz, .safetensors or .params file; its entries go to the parameters of the same names, "
        "others are ignored, and later files win",
    )
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="one input: a .npy file, or a Relay literal such as 3, 0.5f or '[[1f, 2f]]'",
    )
    parser.add_argument("--fill", choices=["random", "zeros", "ones"], help="make up the inputs that are not given")
    parser.add_argument("--seed", type=int, default=0, help="the seed of --fill random (default 0)")


def gather_inputs(module: IRModule, options: argparse.Namespace) -> dict[str, Any]:
    """The inputs of a checked module's @main, by name."""
    wanted = named_inputs(module)
    inputs: dict[str, Any] = {}
    for path in options.inputs:
        inputs |= {name: _typed(array, wanted[name]) for name, array in load_tensors(path, wanted).items()}
    for name, text in options.input:
        if name not in wanted:
            raise RelayTypeError(f"there is no parameter %{name}{suggestion(name, wanted, '%')}")
        is_file = Path(text).suffix.lower() == ".npy"
        inputs[name] = _typed(load_array(text), wanted[name]) if is_file else literal_input(text, wanted[name], module)
    missing = [name for name in wanted if name not in inputs]
    if options.fill:
        generator = np.random.default_rng(abs(options.seed))
        for name in missing:
            try:
                inputs[name] = filled(wanted[name].checked_type, options.fill, generator)
            except RelayError as error:
                raise RelayTypeError(f"cannot make up {name}: {error.message}", wanted[name].span) from None
    elif missing and isinstance(node := wanted[missing[0]], Var):
        unused = [name for path in options.inputs for name in load_tensors(path) if name not in wanted]
        others = f" (nor for {len(missing) - 1} more)" if len(missing) > 1 else ""
        hint = suggestion(node.name_hint, unused).replace("did you mean", "the files have").removesuffix("?")
        message = f"no input is given for %{node.name_hint}: {node.checked_type}{others}"
        raise RelayTypeError(message + (hint or "; use --inputs, --input or --fill"), node.span)
    return inputs


def literal_input(text: str, wanted: Var | OmittedConstant, module: IRModule) -> Any:
    """The value of a Relay expression. Numbers that have no suffix take the dtype that is wanted."""
    name = wanted.name_hint if isinstance(wanted, Var) else str(wanted.reference)
    known, expr = parse_program(text, f"<input {name}>", IRModule(type_definitions=module.type_definitions))
    if expr is None:
        raise RelayError(f"the value of the input {name} is empty")
    if isinstance(expr, Constant):
        with suppress(ValueError):
            return json.loads(text)
    return create_executor(mod=known).evaluate(expr)


def _typed(array: Any, wanted: Var | OmittedConstant) -> Any:
    """`np.save` writes bfloat16 and float8 as bare bytes, which the parameter's dtype gives meaning again."""
    ty = wanted.known_type
    is_bare = array.dtype.type is np.void and array.dtype.names is None
    if is_bare and isinstance(ty, TensorType) and (dtype := dtypes.to_numpy(ty.dtype)).kind == "V":
        return array.view(dtype) if dtype.itemsize == array.itemsize else array
    return array


def filled(ty: Type, fill: str, generator: np.random.Generator) -> Any:
    if isinstance(ty, TupleType):
        return tuple(filled(field, fill, generator) for field in ty.fields)
    if not isinstance(ty, TensorType):
        raise RelayError(f"it is {ty}, and only tensors and tuples can be filled")
    ty = ty.with_shape(dim if isinstance(dim, int) else 1 for dim in ty.shape)
    # NumPy refuses huge dimensions even in an empty array.
    limits.check("tensor_bytes", ty.with_shape(dim or 1 for dim in ty.shape).nbytes, f"the size of {ty}")
    shape, dtype = ty.concrete_shape, dtypes.to_numpy(ty.dtype)
    if fill != "random":
        return np.full(shape, fill == "ones", dtype)
    if not dtypes.is_float(ty.dtype):
        return generator.integers(_RANDOM_INTEGERS, size=shape, dtype=dtype)
    # Vectors are positive, as variances must be. Other tensors shrink with their rows, to keep networks finite.
    uniform = generator.random(shape, np.float32)
    spread = np.float32(max(1, uniform[:1].size) ** -0.5) if len(shape) > 1 else None
    return np.asarray(uniform if spread is None else (2 * uniform - 1) * spread, dtype)
