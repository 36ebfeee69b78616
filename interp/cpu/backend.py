"""The `cpu` target: what it takes for a weight, and which regions are worth a plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary, finalize

from relay.interp.appending import is_appending
from relay.interp.backend import Backend
from relay.interp.code import Draft
from relay.interp.cpu.planning import CpuPlan
from relay.interp.cpu.program import Slot
from relay.interp.regions import Region
from relay.interp.runner import RegionBackend
from relay.interp.specialization import Input, Nest
from relay.interp.values import Value, flatten, unchanging
from relay.ir import dtypes
from relay.ir.nodes import Call, Constant
from relay.ir.types import TensorType, Type, tensors_in


class HostBackend(RegionBackend):
    """A target whose values are NumPy's arrays."""

    def __init__(self) -> None:
        super().__init__()
        self._weights: set[int] = set()
        """The ids of the arrays that a plan may take as fixed. A plan holds those that it knows, so ids stay theirs."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts afresh, since the ids would not be those of its arrays."""
        return type(self), ()

    def admits(self, step: Draft) -> bool:
        return super().admits(step) and not is_appending(step.node)

    def operation(self, call: Call) -> Callable[..., Value]:
        return super().operation(call) if self.compiles and not is_appending(call) else Backend.operation(self, call)

    def constant(self, constant: Constant) -> Value:
        return self._adopt(constant.array)

    def weight(self, value: Value) -> Value:
        return self._adopt(unchanging(value))

    def kept(self, value: Value) -> Value:
        return unchanging(value)

    def _adopt(self, value: Value) -> Value:
        for array in flatten(value):
            if id(array) not in self._weights:
                self._weights.add(id(array))
                finalize(array, self._weights.discard, id(array))
        return value

    def get_signature(self, tensor: Value) -> Hashable:
        return id(tensor) if id(tensor) in self._weights else (tensor.shape, tensor.dtype)

    def describe_input(self, tensor: Value) -> Input:
        ty = TensorType(tensor.shape, dtypes.from_numpy(tensor.dtype))
        return Input(ty, tensor, id(tensor)) if id(tensor) in self._weights else Input(ty)


class CpuBackend(HostBackend):
    compiles = False

    def __init__(self) -> None:
        super().__init__()
        self._shared = WeakValueDictionary[Hashable, Slot]()

    def make_action(self, region: Region) -> Callable[..., tuple[Value, ...]] | None:
        return None if _is_slight(region.calls) else super().make_action(region)

    def plan_region(self, region: Region, inputs: tuple[Nest[Input], ...]) -> CpuPlan:
        return CpuPlan(region, inputs, self._shared)


def _is_slight(calls: list[Call]) -> bool:
    """Whether they are a loop's count and test, or little more. Finding a plan would take longer than they do."""
    if len(calls) > 3:
        return False
    sizes = [max(_count_bytes(node.checked_type) for node in (call, *call.args)) for call in calls]
    return sum(size > 8 for size in sizes) <= 1 and sum(sizes) <= 1024


def _count_bytes(ty: Type) -> float:
    return sum(tensor.nbytes if tensor.is_static else math.inf for tensor in tensors_in(ty))
