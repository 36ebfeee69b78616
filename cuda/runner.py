"""Runs a region, with a plan for each set of shapes that it meets."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from relay.cuda.device import OutOfMemory
from relay.cuda.loaded import LoadedPlan
from relay.cuda.memory import reclaim
from relay.cuda.regions import Region
from relay.cuda.specialization import NotStatic, Specialized, specialize
from relay.cuda.tensors import DeviceTensor, Role, on_host
from relay.interp.code import Draft
from relay.interp.operation import Operation
from relay.interp.recent import Recent
from relay.interp.values import Value, flatten, is_tensor, type_of
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.types import IncompleteType

if TYPE_CHECKING:
    from relay.cuda.backend import CudaBackend

_PLANS = 32
_NO_TENSOR = IncompleteType()


class Runner:
    def __init__(self, backend: CudaBackend, region: Region) -> None:
        self._backend, self._region = backend, region
        self._by_value = [position for position, node in enumerate(region.inputs) if node in region.by_value]
        self._plans: Recent[Hashable, Specialized] = Recent(_PLANS)
        self._loaded: Recent[Hashable, tuple[Specialized, LoadedPlan]] = Recent(_PLANS)
        backend.runners.add(self)

    def run(self, *args: Value) -> tuple[Value, ...]:
        try:
            return self._making_room(list(args))
        except NotStatic:
            pass
        except OutOfMemory:
            raise
        except RelayError:
            interpret(self._region, args)  # If the program or its inputs are at fault, this says where.
            raise
        first, *others = self._region.steps
        if others:
            values = evaluate(self._region, args, lambda step: step.action)
            return tuple(values[output] for output in self._region.outputs)
        assert isinstance(first.node, Call)
        values = _given(self._region, args)
        return (self._backend.fall_back(first.node, *[values[operand] for operand in first.operands]),)

    def _making_room(self, args: list[Value]) -> tuple[Value, ...]:
        try:
            return self._on_device(args)
        except OutOfMemory:
            for runner in list(self._backend.runners):
                runner._loaded.clear()
        reclaim(self._backend.device)
        return self._on_device(args)

    def _on_device(self, args: list[Value]) -> tuple[Value, ...]:
        for position in self._by_value:
            args[position] = on_host(args[position])
        contents = tuple(_contents(args[position]) for position in self._by_value)
        key = (tuple([arg.signature if type(arg) is DeviceTensor else _signature(arg) for arg in args]), contents)
        specialized, loaded = self._loaded.get(key, lambda: self._load(args, contents))
        tensors = list(flatten(tuple(args))) if tuple in map(type, args) else args
        return _arranged(specialized.layout, tensors + loaded.run(tensors, specialized.types))

    def _load(self, args: list[Value], contents: Hashable) -> tuple[Specialized, LoadedPlan]:
        backend = self._backend
        weights = {position: tensor for position, tensor in enumerate(flatten(tuple(args))) if _is_weight(tensor)}
        types = tuple(type_of(arg, _NO_TENSOR) for arg in args)
        inputs = [arg if position in self._by_value else types[position] for position, arg in enumerate(args)]
        specialized = self._plans.get(
            (types, contents, *weights),
            lambda: specialize(self._region, inputs, frozenset(weights), tf32=backend.tf32, chip=backend.device.chip),
        )
        return specialized, LoadedPlan(specialized.plan, weights, backend.pool, backend.fall_back)


def _is_weight(value: Value) -> bool:
    return type(value) is DeviceTensor and value.role is Role.WEIGHT


def _signature(value: Value) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_signature, value))
    return getattr(value, "signature", (value.shape, value.dtype)) if is_tensor(value) else None


def _contents(value: Value) -> Hashable:
    return tuple(map(_contents, value)) if isinstance(value, tuple) else value.tobytes() if is_tensor(value) else None


def _arranged(layout: Any, tensors: Sequence[Value]) -> Any:
    return tuple([_arranged(part, tensors) for part in layout]) if isinstance(layout, tuple) else tensors[layout]


def _given(region: Region, args: Sequence[Value]) -> dict[Expr, Value]:
    constants = (node for step in region.steps for node in step.operands if isinstance(node, Constant))
    return {constant: constant.array for constant in constants} | dict(zip(region.inputs, args))


def evaluate(
    region: Region, args: Sequence[Value], action_for: Callable[[Draft], Callable[..., Value]]
) -> dict[Expr, Value]:
    """The value of each of the region's nodes, computed one operator at a time."""
    values = _given(region, args)
    for step in region.steps:
        try:
            values[step.node] = action_for(step)(*[values[operand] for operand in step.operands])
        except RelayError as error:
            raise error.at(step.node.span) from error.__cause__
    return values


def interpret(region: Region, args: Sequence[Value]) -> dict[Expr, Value]:
    """What the CPU makes of a region."""
    return evaluate(region, on_host(tuple(args)), _on_cpu)


def _on_cpu(step: Draft) -> Callable[..., Value]:
    return Operation(step.node).run if isinstance(step.node, Call) else step.action
