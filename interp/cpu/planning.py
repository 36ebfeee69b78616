"""Works out what shapes and weights decide: type rules, shape arithmetic, definitions, and functions of weights."""

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from functools import partial
from math import prod
from operator import itemgetter, methodcaller

import numpy as np

from relay.interp.backend import is_volatile
from relay.interp.cpu.chains import program_for
from relay.interp.cpu.program import Program, Slot
from relay.interp.kernel import FRESH, POINTWISE, kernels, takes_out
from relay.interp.operation import OPAQUE, Operation, bound_kernel, check_size, definition, result_type
from relay.interp.values import Value, flatten, type_of
from relay.interp.weights import remember
from relay.ir.composite import composites
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in

_TINY = 1 << 8
"""Elements in a fixed value that is computed at once, as it may be a shape."""
_SMALL = 1 << 14
"""Elements in a fixed value that any plan can afford to keep, and that is told by its contents."""
_RESHAPES = ("reshape", "squeeze")
_IDLE_IF_TYPE_STAYS = (*_RESHAPES, "broadcast_to", "cast", "copy")


class Planner:
    """Gives each node of a region a slot."""

    def __init__(self, shared: MutableMapping[Hashable, Slot]) -> None:
        self._shared = shared
        """The large fixed slots of all plans, so that those for other shapes find them computed."""
        self._varying: list[Slot] = []

    def fixed(self, value: Value, key: Hashable) -> Slot:
        """The slot of a weight or a constant."""
        slot = Slot(type_of(value, OPAQUE), is_fixed=True, value=value)
        _keep(slot, value)
        is_small = _elements(slot.type) <= _SMALL and not isinstance(value, tuple)
        return slot if is_small else self._shared.setdefault(key, slot)

    def constant(self, node: Constant) -> Slot:
        return self.fixed(node.array, node)

    def node(self, node: Expr, operands: list[Slot], within: tuple[Expr, ...] = ()) -> Slot:
        origin = (*within, node)
        if isinstance(node, Tuple):
            types = [slot.type for slot in operands if slot.type is not None]
            ty = TupleType(types) if len(types) == len(operands) else None
            return self._add(Slot(ty, _tuple, operands, origin), Tuple)
        if isinstance(node, TupleGetItem):
            (whole,) = operands
            if whole.compute is _tuple:
                return whole.operands[node.index]
            field = whole.type.fields[node.index] if isinstance(whole.type, TupleType) else None
            return self._add(Slot(field, itemgetter(node.index), operands, origin), node.index)
        assert isinstance(node, Call)
        try:
            return self._call(node, operands, origin)
        except RelayError as error:
            if error.span:
                raise
            raise Slot(None, origin=within).blamed_for(error).at(origin[0].span) from error.__cause__

    def _call(self, call: Call, operands: list[Slot], origin: tuple[Expr, ...]) -> Slot:
        op, types = call.op, tuple([slot.type for slot in operands if slot.type is not None])
        assert isinstance(op, Op)
        if len(types) < len(operands):
            return self._add(Slot(None, Operation(call).run, operands, origin))
        ty, name = result_type(op, call.attrs, types), op.name
        assert op.declaration
        if op.declaration.reads_literals and all(slot.is_fixed for slot in operands):
            values = map(self.value, operands)
            literals = [each if value.shape else value.item() for each, value in zip(types, values)]
            check_size(ty := op.declaration.result_type(literals, call.attrs))
        if name == "shape_of" and isinstance(types[0], TensorType) and isinstance(ty, TensorType):
            return self.fixed(np.array(types[0].shape, np.int64).astype(ty.dtype), None)
        if name in _IDLE_IF_TYPE_STAYS and ty is types[0]:
            return operands[0]

        compute: Callable[..., Value]
        if name in kernels() and not _is_defined_alike(name, types):
            compute = bound_kernel(op, call.attrs, types, ty)
            if name in _RESHAPES and isinstance(ty, TensorType):
                compute = methodcaller("reshape", ty.shape)
        elif all(operands[position].is_fixed for position in composites()[name].known):
            return self._defined(call, operands, types, origin)
        else:
            compute = Operation(call).run
        is_sized = all(tensor.is_static for tensor in tensors_in(ty))
        slot = Slot(ty if is_sized else None, compute, operands, origin, name in POINTWISE, name in FRESH)
        if slot.is_pointwise and _elements(ty) > _TINY and _can_write(kernels()[name], (ty, *types)):
            slot.into = partial(kernels()[name], **call.attrs)
        return self._add(slot, None if op.declaration.has_effect or is_volatile(call) else (op, call.attrs))

    def _defined(self, call: Call, operands: list[Slot], types: tuple[Type, ...], origin: tuple[Expr, ...]) -> Slot:
        assert isinstance(call.op, Op)
        known = [self.value(operands[position]) for position in composites()[call.op.name].known]
        try:
            inputs, nodes, body = definition(call.op, call.attrs, types, known)
        except RelayError as error:
            raise Slot(None, origin=origin).blamed_for(error) from error
        slots = dict(zip(inputs, operands))
        for node in nodes:
            if isinstance(node, Constant):
                slots[node] = self.constant(node)
            else:
                parts = node.operands
                slots[node] = self.node(node, [slots[part] for part in parts], origin)
        return slots[body]

    def _add(self, slot: Slot, function: Hashable = None) -> Slot:
        """`function` tells what the slot does with its operands, if it does nothing else."""
        operands = slot.operands
        if function is not None and slot.type is not None and all(each.is_fixed for each in operands):
            size = _elements(slot.type)
            # A value that grows, as by broadcasting, would hold more memory than the weights that it comes from.
            slot.is_fixed = size <= _SMALL or size <= sum(_elements(each.type) for each in operands)
            if size <= _TINY and all(each.compute is None for each in operands):
                (value,) = Program([], [slot], [slot]).run()
                return Slot(slot.type, is_fixed=True, value=value)
            if slot.is_fixed:
                return self._shared.setdefault((function, *map(_identity, operands)), slot)
        self._varying.append(slot)
        return slot

    def varying(self, outputs: Sequence[Slot]) -> list[Slot]:
        """The steps that are not fixed. One that nothing reads is among them if it may fail."""
        read, steps = set(outputs), []
        for slot in reversed(self._varying):
            if slot in read or not (slot.compute is _tuple or slot.operator == "ones_like"):
                steps.append(slot)
                read.update(slot.operands)
        return steps[::-1]

    def value(self, slot: Slot) -> Value:
        self.compute([slot])
        return slot.value

    def compute(self, fixed: Sequence[Slot]) -> None:
        """Gives these slots their values. What they are computed from is not kept."""
        if wanted := [slot for slot in fixed if slot.value is None]:
            for slot, value in zip(wanted, program_for([], unknown_sources(wanted), wanted).run()):
                _keep(slot, value)


def unknown_sources(slots: Sequence[Slot]) -> list[Slot]:
    """The steps that must run for these slots to have values, in order."""
    order = reachable(slots, lambda slot: slot.operands if slot.value is None else ())
    return [slot for slot in order if slot.value is None and slot.compute]


def _keep(slot: Slot, value: Value) -> None:
    slot.value = value
    for tensor in flatten(value):
        remember(tensor)


def _identity(slot: Slot) -> Hashable:
    """The same in each plan, however much of it has been computed by then."""
    is_small = isinstance(slot.value, np.ndarray) and slot.value.size <= _SMALL and slot.compute is None
    return (slot.type, slot.value.tobytes()) if is_small else slot


def _elements(ty: Type | None) -> int:
    return sum(prod(tensor.concrete_shape) for tensor in tensors_in(ty)) if ty else 0


def _dtypes(types: Sequence[Type]) -> set[str]:
    return {tensor.dtype for ty in types for tensor in tensors_in(ty)}


def _are_wide_floats(types: Sequence[Type]) -> bool:
    return _dtypes(types) in ({"float32"}, {"float64"})


def _is_defined_alike(name: str, types: Sequence[Type]) -> bool:
    """Whether an operator's definition, whose parts can be folded and chained, gives the bits that its kernel does."""
    if name == "nn.batch_norm":
        return _are_wide_floats(types)
    return name in ("nn.bias_add", "nn.dropout") and len(_dtypes(types)) == 1


def _can_write(kernel: Callable[..., Value], types: Sequence[Type]) -> bool:
    is_on_integers = isinstance(kernel, np.ufunc) and _dtypes(types) in ({"int16"}, {"int32"}, {"int64"})
    return is_on_integers or (takes_out(kernel) and _are_wide_floats(types))


def _tuple(*fields: Value) -> Value:
    return fields
