"""The `cpu` target: what it takes for a weight, and which regions are worth a plan."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from relay.interp.cpu.planning import CpuPlan
from relay.interp.regions import Region
from relay.interp.runner import HostRegionBackend
from relay.interp.sequence import Slot
from relay.interp.specialization import Input, Nest
from relay.interp.values import Value
from relay.ir.nodes import Call
from relay.ir.types import Type, tensors_in


class CpuBackend(HostRegionBackend):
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
