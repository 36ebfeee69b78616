"""The table of targets, and the devices that they run on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from relay.c.processors import CORES
from relay.ir.errors import RelayError, suggest_name

if TYPE_CHECKING:
    from relay.interp.backend import Backend


class TargetEntry(NamedTuple):
    create: Callable[[int, bool], Backend]
    """Makes a backend, given the index of a device and whether products may round to TF32."""
    devices: tuple[str, ...]
    """The kinds of device that a caller may name with it."""


def _create_cpu(device_index: int, tf32: bool) -> Backend:
    from relay.interp.cpu.backend import CpuBackend

    return CpuBackend()


def _create_cuda(name: str, device_index: int, tf32: bool) -> Backend:
    from relay.cuda.backend import CudaBackend

    return CudaBackend(name, device_index, tf32=tf32)


def _create_native(device_index: int, tf32: bool) -> Backend:
    from relay.c.native.backend import NativeBackend

    return NativeBackend()


def _create_stand_alone(name: str, device_index: int, tf32: bool) -> Backend:
    from relay.c.standalone import StandaloneBackend

    return StandaloneBackend(name)


_CPU = TargetEntry(_create_cpu, ("cpu", "cuda-sim"))
TARGETS = {
    "cpu": _CPU,
    "llvm": _CPU,
    "native": TargetEntry(_create_native, ("cpu", "native")),
    **{name: TargetEntry(partial(_create_stand_alone, name), ("cpu", name)) for name in CORES},
    "cuda": TargetEntry(partial(_create_cuda, "cuda"), ("cuda",)),
    "cuda-sim": TargetEntry(partial(_create_cuda, "cuda-sim"), ("cpu", "cuda", "cuda-sim")),
}


def resolve_target(target: object) -> str:
    """The name of a target in the table: the first, if it has several."""
    # What follows the name, as in "llvm -mcpu=skylake", tunes TVM's code generator.
    name = str(target).partition(" ")[0]
    if name not in TARGETS:
        raise RelayError(
            f"unknown target {name}{suggest_name(name, TARGETS) or '; the targets are ' + ', '.join(TARGETS)}"
        )
    return next(first for first, entry in TARGETS.items() if entry is TARGETS[name])


def create_backend(target: object, device_index: int = 0, *, tf32: bool = False) -> Backend:
    return TARGETS[resolve_target(target)].create(device_index, tf32)


class _DeviceFields(NamedTuple):
    kind: str
    device_id: int = 0


class Device(_DeviceFields):
    __slots__ = ()

    # DLPack's numbers for the kinds of device, under TVM's names.
    kDLCPU, kDLCUDA = 1, 2
    MASK2STR: ClassVar = {kDLCPU: "cpu", kDLCUDA: "cuda"}
    STR2MASK: ClassVar = {"cpu": kDLCPU, "llvm": kDLCPU, "c": kDLCPU, "cuda": kDLCUDA}

    def __repr__(self) -> str:
        return f"{self.kind}({self.device_id})"

    def sync(self) -> None:
        """There is nothing to wait for, since reading a result does that."""

    @property
    def device_type(self) -> int:
        return self.STR2MASK.get(self.kind, self.kDLCPU)

    @property
    def exist(self) -> bool:
        """Whether this machine has the device, and what it takes to run on it."""
        try:
            create_backend(self.kind, self.device_id)
        except RelayError:
            return False
        return True


def device(dev_type: str | int, dev_id: int = 0) -> Device:
    name = Device.MASK2STR.get(dev_type, dev_type) if isinstance(dev_type, int) else dev_type
    return Device(resolve_target(name), dev_id)


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)
