"""Made-up inputs, for running a program whose real ones are not at hand."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from relay.interp.values import map_tensors
from relay.ir import dtypes
from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import declaration_of, op_name
from relay.ir.traversal import post_order, reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in
from relay.runtime.inputs import named_inputs

_RANDOM_INTEGERS = 2
"""Random integers are 0 or 1, which are valid as indices, masks and token ids alike."""


def made_up_inputs(module: IRModule, names: Iterable[str], fill: str, seed: int = 0) -> dict[str, Any]:
    """Values for inputs of a checked module's @main. One that becomes a stride, a scale or a size has 1 for 0."""
    wanted, generator, nonzero = named_inputs(module), np.random.default_rng(abs(seed)), _nonzero_nodes(module)
    inputs = {}
    for name in names:
        try:
            value = filled(wanted[name].checked_type, fill, generator)
        except RelayError as error:
            raise RelayTypeError(f"cannot make up {name}: {error.message}", wanted[name].span) from None
        inputs[name] = map_tensors(value, _without_zeros) if wanted[name] in nonzero else value
    return inputs


def _without_zeros(array: Any) -> Any:
    return np.where(array == 0, np.ones_like(array), array)


def _nonzero_nodes(module: IRModule) -> set[Expr]:
    """The scalars and vectors whose values go into the inputs that operators declare `NonZero`."""
    order = post_order(*module.functions.values())
    bound_to: dict[Expr, list[Expr]] = defaultdict(list)
    for node in order:
        if isinstance(node, Let):
            bound_to[node.var].append(node.value)
        elif isinstance(node, GlobalVar):
            bound_to[node].append(module[node])

    def callees(call: Call) -> list[Function]:
        return [each for each in (call.op, *bound_to[call.op]) if isinstance(each, Function)]

    roots: list[Expr] = []
    for call in (node for node in order if isinstance(node, Call)):
        if declaration := declaration_of(call):
            roots += (call.args[position] for position in declaration.nonzero_inputs)
        for param, arg in (pair for callee in callees(call) for pair in zip(callee.params, call.args)):
            bound_to[param].append(arg)

    def sources(node: Expr) -> list[Expr]:
        if op_name(node) in ("shape_of", "ndarray_size"):
            return []
        parts = [each.body for each in callees(node)] if isinstance(node, Call) else []
        return list(filter(_is_small, (*bound_to[node], *(parts or node.children))))

    return set(reachable(filter(_is_small, roots), sources))


def _is_small(node: Expr) -> bool:
    ty = node.known_type
    return isinstance(ty, TensorType | TupleType) and all(tensor.rank <= 1 for tensor in tensors_in(ty))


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
