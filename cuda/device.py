"""What a plan needs of a device. The driver and the simulator each supply it."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from relay.cuda.plan import Kernel
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array

ALIGNMENT = 256


class OutOfMemory(RelayRuntimeError):
    """The device has no memory left."""


class Pointer(NamedTuple):
    """An argument of a kernel. Only the address reaches a GPU; the simulator holds the kernel to the rest."""

    address: int
    nbytes: int
    writable: bool = False
    fresh: bool = False
    """Whether its contents before the launch are undefined."""


class BoundLaunch(NamedTuple):
    kernel: Kernel
    pointers: tuple[Pointer, ...]


class Device(ABC):
    """Operations take effect in the order in which they are asked for. `download` and `synchronize` wait for them."""

    dlpack_id: tuple[int, int]
    """DLPack's type of device, and its index."""
    stream: int | None = None

    @abstractmethod
    def allocate(self, nbytes: int) -> int:
        """The address of new memory, a multiple of `ALIGNMENT`."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, array: Array) -> None:
        """Copies a contiguous array, which may change as soon as this returns."""

    @abstractmethod
    def download(self, array: Array, address: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def record(self, launches: Sequence[BoundLaunch]) -> Callable[[], None]:
        """Compiles and loads the kernels, and gives a function that launches them in order."""

    def out_of_memory(self, nbytes: int) -> OutOfMemory:
        return OutOfMemory(f"{self} is out of memory: {nbytes:,} more bytes are needed")


class Allocation:
    """Device memory that lives as long as this object."""

    def __init__(self, device: Device, nbytes: int) -> None:
        self.address = device.allocate(max(nbytes, 1))
        weakref.finalize(self, device.free, self.address).atexit = False
