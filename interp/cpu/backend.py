"""The `cpu` target."""

from __future__ import annotations

from collections.abc import Hashable
from weakref import WeakValueDictionary

from relay.interp.cpu.planning import CpuPlan
from relay.interp.regions import Region
from relay.interp.runner import HostRegionBackend
from relay.interp.sequence import Slot
from relay.interp.specialization import Input, Nest


class CpuBackend(HostRegionBackend):
    compiles = False

    def __init__(self) -> None:
        super().__init__()
        self._shared = WeakValueDictionary[Hashable, Slot]()

    def plan_region(self, region: Region, inputs: tuple[Nest[Input], ...]) -> CpuPlan:
        return CpuPlan(region, inputs, self._shared)
