"""Applies one operator to arrays: checks their shapes by its type rule, then runs its kernel or its expansion."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from relay.interp.kernel import KERNELS, convert_array, kernels, unpack_int4
from relay.interp.sequence import KernelSequence, Slot, pack_tuple
from relay.interp.values import Value, is_tensor, map_nest, type_of
from relay.ir import dtypes
from relay.ir.attrs import Attrs
from relay.ir.composite import COMPOSITES, composites, expand
from relay.ir.declaration import Declaration
from relay.ir.errors import SLIPS, RelayError
from relay.ir.limits import limits
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem, Var
from relay.ir.op import OPERATORS, Op, UnknownOp
from relay.ir.traversal import post_order
from relay.ir.types import IncompleteType, TensorType, TupleType, Type, tensors_in

OPAQUE = IncompleteType()
"""The type of a value that is neither a tensor nor a tuple."""
_MOST_AXES = 64
_MOST_PLACES = 1 << 48
"""NumPy refuses even an empty array if the product of its other sizes overflows."""


class Operation:
    """One call in a program. It remembers what the last shapes that it met led to."""

    __slots__ = ("attrs", "op", "plan")

    def __init__(self, call: Call) -> None:
        assert isinstance(call.op, Op)
        self.op, self.attrs = call.op, call.attrs
        self.plan: tuple[object, Callable[..., Value]] | None = None
        """It is replaced as a whole, since threads with inputs of other shapes may share the call."""

    def run(self, *args: Value) -> Value:
        signature = [(arg.shape, arg.dtype) if type(arg) is np.ndarray else _signature(arg) for arg in args]
        plan = self.plan
        if plan is None or signature != plan[0]:
            plan = self.plan = signature, self._specialize(args)
        try:
            return plan[1](*args)
        except (RelayError, *SLIPS) as error:
            get_runnable_declaration(self.op).raise_fault(error, RelayError)

    def _specialize(self, args: Sequence[Value]) -> Callable[..., Value]:
        types = tuple([type_of(arg, OPAQUE) for arg in args])
        check_size(result := get_runnable_declaration(self.op).result_type(types, self.attrs))
        if self.op.name in kernels():
            return bind_kernel(self.op, self.attrs, types, result)
        return partial(_run_composite, self.op, self.attrs, types)


def get_runnable_declaration(op: Op) -> Declaration:
    if op.declaration is None:
        assert isinstance(op, UnknownOp)
        raise RelayError(f"cannot run: {op.problem}")
    if op.declaration.cannot_run:
        raise RelayError(f"{op.name} cannot run: {op.declaration.cannot_run}")
    if op.name not in kernels() and op.name not in composites():
        raise RelayError(f"{op.name} has no kernel, so it cannot run")
    return op.declaration


def bind_kernel(op: Op, attrs: Attrs, types: tuple[Type, ...], result: Type) -> Callable[..., Value]:
    """The operator's kernel as a function from inputs of `types` to a value of `result`."""
    compute = partial(kernels()[op.name], **attrs) if attrs else kernels()[op.name]
    given = {tensor.dtype for ty in types for tensor in tensors_in(ty)}
    if not given.isdisjoint(dtypes.NIBBLES):
        compute = partial(_on_bytes, compute)
    if given == {"bool"} and compute in (np.negative, np.sign, np.subtract):
        compute = partial(compute, dtype=np.int8)  # NumPy has no such loops for bools.
    if op.declaration and op.declaration.reads_literals:
        compute = partial(_sized_by_values, op.declaration, attrs, compute)
    if not isinstance(result, TensorType):
        return lambda *args: _convert_result(compute(*args), result)
    dtype = dtypes.to_numpy(result.dtype)
    return lambda *args: np.asarray(compute(*args), dtype)


def _sized_by_values(declaration: Declaration, attrs: Attrs, compute: Callable[..., Value], *args: Value) -> Value:
    inputs = [arg.item() if is_tensor(arg) and not arg.shape else type_of(arg, OPAQUE) for arg in args]
    check_size(declaration.result_type(inputs, attrs))
    return compute(*args)


def _on_bytes(compute: Callable[..., Value], *args: Value) -> Value:
    return compute(*map_nest(lambda arg: unpack_int4(arg) if is_tensor(arg) else arg, args))


def _signature(value: Value) -> object:
    if isinstance(value, tuple):
        return list(map(_signature, value))
    return (value.shape, value.dtype) if is_tensor(value) else None


def check_size(result: Type) -> None:
    """That its tensors are within the limit, and that NumPy can hold them."""
    for tensor in tensors_in(result):
        if tensor.rank > _MOST_AXES:
            raise RelayError(f"the result has {tensor.rank} axes, and NumPy holds at most {_MOST_AXES}")
        if not tensor.is_static:
            continue
        if tensor.nbytes > limits.bound("tensor_bytes"):
            limits.check("tensor_bytes", tensor.nbytes, f"the size of the result, {tensor},")
        if not tensor.nbytes and math.prod(filter(None, tensor.concrete_shape)) > _MOST_PLACES:
            raise RelayError(f"the result, {tensor}, is empty, but its other sizes are too large for NumPy")


def _convert_result(result: Value, ty: Type) -> Value:
    if isinstance(ty, TupleType):
        return tuple(map(_convert_result, result, ty.fields))
    return convert_array(np.asarray(result), ty.dtype) if isinstance(ty, TensorType) else result


class Expansion(NamedTuple):
    """A composite's expansion. `nodes` are its constants, calls, tuples and projections, in the order of evaluation."""

    inputs: tuple[Expr, ...]
    nodes: tuple[Expr, ...]
    body: Expr


def expand_composite(op: Op, attrs: Attrs, types: tuple[Type, ...], known: Mapping[int, Value]) -> Expansion:
    """`known` has the values of some inputs by position, at least of those that the composite needs to know."""
    return _define(op, attrs, types, tuple((position, _freeze(value)) for position, value in known.items()))


def _run_composite(op: Op, attrs: Attrs, types: tuple[Type, ...], *args: Value) -> Value:
    known = tuple((position, _freeze(args[position])) for position in composites()[op.name].known)
    return _compile_composite(op, attrs, types, known)(*args)


def _freeze(value: Value) -> Any:
    """Sizes that vary have no bytes."""
    if isinstance(value, tuple):
        return tuple(map(_freeze, value))
    return tuple(value.flat) if value.dtype == object else value.tobytes()


def _thaw(ty: Type, frozen: Any) -> Value:
    if isinstance(ty, TupleType):
        return tuple(map(_thaw, ty.fields, frozen))
    assert isinstance(ty, TensorType)
    flat = np.frombuffer(frozen, dtypes.to_numpy(ty.dtype)) if isinstance(frozen, bytes) else np.array(frozen, object)
    return flat.reshape(ty.concrete_shape)


@lru_cache(maxsize=1024)
def _define(op: Op, attrs: Attrs, types: tuple[Type, ...], known: tuple[tuple[int, Any], ...]) -> Expansion:
    values = {position: _thaw(types[position], frozen) for position, frozen in known}
    shown = {position for position in values if position not in composites()[op.name].known}
    args = [Constant(values[at]) if at in shown else Var("input", ty).set_type(ty) for at, ty in enumerate(types)]
    body = expand(Call(op, args, attrs), values)
    assert body is not None
    return Expansion(tuple(args), tuple(node for node in post_order(body) if not isinstance(node, Op | Var)), body)


@lru_cache(maxsize=1024)
def _compile_composite(op: Op, attrs: Attrs, types: tuple[Type, ...], known: Any) -> Callable[..., Value]:
    inputs, _, body = _define(op, attrs, types, known)
    return _compile_straight_line(inputs, body)


for _table in (OPERATORS, COMPOSITES, KERNELS):
    _table.on_replacement += (_define.cache_clear, _compile_composite.cache_clear)


def _compile_straight_line(inputs: Sequence[Expr], body: Expr) -> Callable[..., Value]:
    """What evaluates `body`, which has only constants, operator calls, tuples and projections, from its `inputs`."""
    slots = {node: Slot(None) for node in inputs}
    for node in post_order(body):
        if node not in slots and not isinstance(node, Op):
            slots[node] = _make_slot(node, [slots[operand] for operand in node.operands])
    steps = [slot for slot in slots.values() if slot.compute]
    sequence = KernelSequence([slots[node] for node in inputs], steps, [slots[body]])
    return lambda *args: sequence.run(*args)[0]


def _make_slot(node: Expr, operands: list[Slot]) -> Slot:
    match node:
        case Call():
            return Slot(None, Operation(node).run, operands)
        case Constant():
            return Slot(None, value=node.array)
        case TupleGetItem():
            return Slot(None, itemgetter(node.index), operands)
    assert isinstance(node, Tuple), node
    return Slot(None, pack_tuple, operands)


def evaluate_constant(expr: Expr) -> Value:
    """The value of an expression that has only constants, operator calls, tuples and projections."""
    with np.errstate(all="ignore"):
        return _compile_straight_line((), expr)()
