"""Made-up inputs, for running a program whose real ones are not at hand."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from relay.interp.values import map_tensors
from relay.ir import dtypes
from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import Fusion, declaration_of, op_name
from relay.ir.traversal import post_order, reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in
from relay.runtime.inputs import find_named_inputs

_NARROW = ("int4", "uint4", "int8", "uint8", "int16", "uint16")
"""Integers that are mostly quantized data. Wider ones are mostly indices, masks or token ids, and 0 and 1 suit all."""
_POSITIONS = ("indices", "box_indices", "indptr", "seq_lengths", "targets", "axis", "axes", "begin", "end")
"""What operators call their inputs that hold positions."""


def generate_inputs(module: IRModule, names: Iterable[str], fill: str, seed: int = 0) -> dict[str, Any]:
    """Values for inputs of a checked module's @main. One that becomes a stride, a scale or a size has 1 for 0."""
    wanted, generator, flow = find_named_inputs(module), np.random.default_rng(abs(seed)), _Flow(module)
    nonzero, find_positions = flow.find_nonzero(), cache(flow.find_positions)
    inputs = {}
    for name in names:
        node = wanted[name]
        narrow = [dtypes.bits(each.dtype) for each in tensors_in(node.checked_type) if each.dtype in _NARROW]
        is_position = node in nonzero or any(node in find_positions(bits) for bits in narrow)
        try:
            value = fill_value(node.checked_type, fill, generator, is_position=is_position)
        except RelayError as error:
            raise RelayTypeError(f"cannot make up {name}: {error.message}", node.span) from None
        inputs[name] = map_tensors(value, _replace_zeros) if node in nonzero else value
    return inputs


def _replace_zeros(array: Any) -> Any:
    return np.where(array == 0, np.ones_like(array), array)


class _Flow:
    """Follows values back from the operators that use them, through lets and calls of known functions."""

    def __init__(self, module: IRModule) -> None:
        order = post_order(*module.functions.values())
        self.calls = [node for node in order if isinstance(node, Call)]
        self.bound_to: dict[Expr, list[Expr]] = defaultdict(list)
        for node in order:
            if isinstance(node, Let):
                self.bound_to[node.var].append(node.value)
            elif isinstance(node, GlobalVar):
                self.bound_to[node].append(module[node])
        for call in self.calls:
            for param, arg in (pair for callee in self._list_callees(call) for pair in zip(callee.params, call.args)):
                self.bound_to[param].append(arg)

    def _list_callees(self, call: Call) -> list[Function]:
        return [each for each in (call.op, *self.bound_to[call.op]) if isinstance(each, Function)]

    def _trace(self, roots: Iterable[Expr], passes: Callable[[Expr], bool]) -> set[Expr]:
        def sources(node: Expr) -> list[Expr]:
            if op_name(node) in ("shape_of", "ndarray_size"):
                return []
            parts = [each.body for each in self._list_callees(node)] if isinstance(node, Call) else []
            return list(filter(passes, (*self.bound_to[node], *(parts or node.children))))

        return set(reachable(filter(passes, roots), sources))

    def find_nonzero(self) -> set[Expr]:
        """The scalars and vectors whose values go into the inputs that operators declare `NonZero`."""
        declared = ((call, declaration) for call in self.calls if (declaration := declaration_of(call)))
        return self._trace((call.args[at] for call, each in declared for at in each.nonzero_inputs), _is_small)

    def find_positions(self, bits: int) -> set[Expr]:
        """The integers that become positions, but for those in a table with an entry for each number of `bits`."""
        roots = (
            arg
            for call in self.calls
            if (declaration := declaration_of(call)) and not _looks_up(call, 1 << bits)
            for name, arg in zip(declaration.inputs, call.args)
            if name in _POSITIONS
        )
        return self._trace(roots, _carries_integers)


def _looks_up(call: Call, entries: int) -> bool:
    match op_name(call), call.args[0].known_type if call.args else None:
        case "take", TensorType([int(size)]):
            return size >= entries
    return False


def _carries_integers(node: Expr) -> bool:
    """Not if it is a choice among them, as `argmax` and `topk` are, or a test of them."""
    declaration, ty = declaration_of(node), node.known_type
    holds_integers = ty is not None and any(dtypes.is_integer(each.dtype) for each in tensors_in(ty))
    return holds_integers and (declaration is None or declaration.fusion <= Fusion.INJECTIVE)


def _is_small(node: Expr) -> bool:
    ty = node.known_type
    return isinstance(ty, TensorType | TupleType) and all(tensor.rank <= 1 for tensor in tensors_in(ty))


def fill_value(ty: Type, fill: str, generator: np.random.Generator, *, is_position: bool = False) -> Any:
    if isinstance(ty, TupleType):
        return tuple(fill_value(field, fill, generator, is_position=is_position) for field in ty.fields)
    if not isinstance(ty, TensorType):
        raise RelayError(f"it is {ty}, and only tensors and tuples can be filled")
    ty = ty.with_shape(dim if isinstance(dim, int) else 1 for dim in ty.shape)
    # NumPy refuses huge dimensions even in an empty array.
    limits.check("tensor_bytes", ty.with_shape(dim or 1 for dim in ty.shape).nbytes, f"the size of {ty}")
    shape, dtype = ty.concrete_shape, dtypes.to_numpy(ty.dtype)
    if fill != "random":
        return np.full(shape, fill == "ones", dtype)
    if ty.dtype in _NARROW:
        least, greatest = (0, 1) if is_position else dtypes.integer_range(ty.dtype)
        return generator.integers(least, greatest, shape, np.int32, endpoint=True).astype(dtype)
    if not dtypes.is_float(ty.dtype):
        return generator.integers(2, size=shape, dtype=dtype)
    # Vectors are positive, as variances must be. Other tensors shrink with their rows, to keep networks finite.
    uniform = generator.random(shape, np.float32)
    spread = np.float32(max(1, uniform[:1].size) ** -0.5) if len(shape) > 1 else None
    return np.asarray(uniform if spread is None else (2 * uniform - 1) * spread, dtype)
