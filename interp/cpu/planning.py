"""Plans a region as a flat list of kernels, and works out once what depends on weights alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from math import prod
from operator import itemgetter, methodcaller

from relay.interp.kernel import kernels
from relay.interp.operation import OPAQUE, Operation, bind_kernel
from relay.interp.regions import Region
from relay.interp.sequence import KernelSequence, Slot, pack_tuple
from relay.interp.specialization import Input, Nest, Specializer
from relay.interp.values import Value, flatten, map_nest, type_of
from relay.ir.nodes import Call
from relay.ir.op import Op
from relay.ir.support.memory import pause_collector
from relay.ir.tensor import Array
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in

_SMALL = 1 << 14
"""Elements in a fixed value that any plan can afford to keep, and that is told by its contents."""
_FIRST_RUN_KEEPS = 64 << 20
"""Bytes of values computed from weights. More are kept from the second run on, which a command never makes."""
_RESHAPES = ("reshape", "squeeze")
_IDLE_IF_TYPE_STAYS = (*_RESHAPES, "broadcast_to", "cast", "copy")


class CpuPlan(Specializer[Slot]):
    """`shared` has the large fixed slots of all plans, so that those for other shapes find them computed."""

    @pause_collector()
    def __init__(self, region: Region, inputs: tuple[Nest[Input], ...], shared: MutableMapping[Hashable, Slot]) -> None:
        super().__init__(small=0)
        self._shared, self._steps = shared, list[Slot]()
        given = map_nest(self._receive, inputs)
        results = self.evaluate_region(region, given)
        self._outputs = list(map(self._join, results))
        self._held = given  # The runner knows a weight by its id, which stays its own while it lives.
        # The program reads weights from their slots, and ignores the inputs that they come as.
        self._params = [Slot(None) if slot.is_fixed else slot for slot in flatten(given)]
        read = dict.fromkeys([*(operand for slot in self._steps for operand in slot.operands), *self._outputs])
        self._fixed = [slot for slot in read if slot.is_fixed]
        unknown = (
            tensor for slot in self._fixed if slot.value is None and slot.type for tensor in tensors_in(slot.type)
        )
        self._is_frugal = sum(tensor.nbytes for tensor in unknown) > _FIRST_RUN_KEEPS
        self._program: KernelSequence | None = None

    def bind(self, args: Sequence[Value], sizes: Sequence[int]) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        return self._run

    def _run(self, args: Sequence[Value]) -> tuple[Value, ...]:
        program = self._program or self._make_program()
        return tuple(program.run(*(flatten(tuple(args)) if tuple in map(type, args) else args)))

    def _make_program(self) -> KernelSequence:
        if self._is_frugal:
            self._is_frugal = False
            return KernelSequence(self._params, _list_sources([*self._steps, *self._outputs]), self._outputs)
        _compute_fixed(self._fixed)
        self._program = KernelSequence(self._params, self._steps, self._outputs)
        return self._program

    def _receive(self, given: Input) -> Slot:
        return Slot(given.type) if given.contents is None else self.make_constant(given.contents, given.type.dtype)

    def make_constant(self, array: Array, dtype: str) -> Slot:
        slot = Slot(type_of(array, OPAQUE), value=array, is_fixed=True)
        place = (array.__array_interface__["data"][0], array.strides, slot.type)
        return slot if array.size <= _SMALL else self._shared.setdefault(place, slot)

    def get_type(self, value: Slot) -> TensorType:
        assert isinstance(value.type, TensorType)
        return value.type

    def get_contents(self, value: Slot, is_needed: bool) -> Array | None:
        if is_needed and value.is_fixed:
            _compute_fixed([value])
        return value.value if is_needed or value.compute is None else None

    def compute(self, call: Call, operands: tuple[Nest[Slot], ...], ty: Type, origin: Call) -> Nest[Slot] | None:
        assert isinstance(call.op, Op)
        name, types = call.op.name, tuple(map(self.find_type, operands))
        if name in _IDLE_IF_TYPE_STAYS and ty is types[0]:
            return operands[0]
        if name not in kernels():
            return None
        compute = bind_kernel(call.op, call.attrs, types, ty)
        if name in _RESHAPES and isinstance(ty, TensorType):
            compute = methodcaller("reshape", ty.shape)
        slot = Slot(ty, compute, list(map(self._join, operands)))
        assert call.op.declaration
        return self._split(self._add(slot, None if call.op.declaration.has_effect else (call.op, call.attrs)))

    def defer(self, call: Call, operands: tuple[Nest[Slot], ...], ty: Type, origin: Call) -> Nest[Slot]:
        return self._split(self._add(Slot(ty, Operation(call).run, list(map(self._join, operands)))))

    def _join(self, value: Nest[Slot]) -> Slot:
        if not isinstance(value, tuple):
            return value
        return self._add(Slot(self.find_type(value), pack_tuple, list(map(self._join, value))), tuple)

    def _split(self, slot: Slot) -> Nest[Slot]:
        if not isinstance(slot.type, TupleType):
            return slot
        return tuple(
            self._split(self._add(Slot(ty, itemgetter(n), [slot]), n)) for n, ty in enumerate(slot.type.fields)
        )

    def _add(self, slot: Slot, function: Hashable = None) -> Slot:
        """`function` tells what the slot does with its operands, if it does nothing else."""
        operands, size = slot.operands, _count_elements(slot.type)
        if function is not None and all(each.is_fixed for each in operands):
            # A value that grows, as by broadcasting, would hold more memory than the weights that it comes from.
            slot.is_fixed = size <= _SMALL or size <= sum(_count_elements(each.type) for each in operands)
            if slot.is_fixed:
                return self._shared.setdefault((function, *map(_identify, operands)), slot)
        self._steps.append(slot)
        return slot


def _compute_fixed(fixed: Sequence[Slot]) -> None:
    """Gives these slots their values. What they are computed from is not kept."""
    if wanted := [slot for slot in fixed if slot.value is None]:
        for slot, value in zip(wanted, KernelSequence([], _list_sources(wanted), wanted).run()):
            slot.value = value


def _list_sources(slots: Sequence[Slot]) -> list[Slot]:
    """The steps that must run for these slots to have values, in order."""
    order = reachable(slots, lambda slot: slot.operands if slot.value is None else ())
    return [slot for slot in order if slot.value is None and slot.compute]


def _identify(slot: Slot) -> Hashable:
    """The same in each plan, however much of it has been computed by then."""
    is_small = slot.compute is None and slot.value.size <= _SMALL
    return (slot.type, slot.value.tobytes()) if is_small else slot


def _count_elements(ty: Type | None) -> int:
    return sum(prod(tensor.concrete_shape) for tensor in tensors_in(ty)) if ty else 0
