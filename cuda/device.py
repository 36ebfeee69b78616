"""What a plan needs of a device. The driver and the simulator each supply it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import NamedTuple, TypeAlias

from relay.cuda.chips import Chip
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array

ALIGNMENT = 256
INCLUDE = Path(__file__).parent / "include"

Replay: TypeAlias = Callable[[Sequence[int]], None]
"""Makes recorded launches, in order. It takes an address for each slot that their pointers name."""


class OutOfMemory(RelayRuntimeError):
    """The device has no memory left."""


@dataclass(frozen=True)
class Kernel:
    """One `extern "C" __global__` function. Its parameters are pointers alone."""

    name: str
    source: str
    """A whole translation unit. It includes only the `.cuh` files in `include/`, and defines no macro."""
    grid: tuple[int, ...] = field(compare=False)
    block: tuple[int, int, int]
    can_fault: bool = False
    """Whether it takes `Plan.fault` as one more, last, pointer."""
    varies: bool = False
    """Whether it takes the variables of the sizes that vary, as int64s, after what it reads."""


class Pointer(NamedTuple):
    """An argument of a kernel. Only the address reaches a GPU; the simulator holds the kernel to the rest."""

    address: int
    nbytes: int
    writable: bool = False
    fresh: bool = False
    """Whether its contents before the launch are undefined."""
    slot: int | None = None
    """If each replay gives the address anew, its position among those given."""

    def resolve(self, addresses: Sequence[int]) -> int:
        return self.address if self.slot is None else addresses[self.slot]


class BoundLaunch(NamedTuple):
    kernel: Kernel
    pointers: tuple[Pointer, ...]


class CudaDevice(ABC):
    """Operations take effect in the order in which they are asked for. `download` and `synchronize` wait for them."""

    dlpack_id: tuple[int, int]
    """DLPack's type of device, and its index."""
    stream: int | None = None

    @property
    @abstractmethod
    def chip(self) -> Chip:
        """What its kernels are to be made for."""

    @abstractmethod
    def allocate(self, nbytes: int) -> int:
        """The address of new memory, a multiple of `ALIGNMENT`."""

    @abstractmethod
    def free(self, address: int) -> None:
        """It waits for work that may use the memory, and raises nothing, since the garbage collector calls it."""

    @abstractmethod
    def upload(self, address: int, array: Array) -> None:
        """Copies a contiguous array, which may change as soon as this returns."""

    @abstractmethod
    def download(self, array: Array, address: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    @abstractmethod
    def synchronize(self, *, all_streams: bool = False) -> None:
        """With `all_streams`, it also waits for what other libraries have asked of the device."""

    @abstractmethod
    def record(self, launches: Sequence[BoundLaunch]) -> Replay:
        """Compiles and loads the kernels. They stay loaded while the result lives."""

    def time(self, work: Callable[[], None]) -> float:
        """The seconds that the device spends on what `work` asks of it."""
        start = perf_counter()
        work()
        self.synchronize()
        return perf_counter() - start

    def current(self) -> AbstractContextManager[object]:
        """Makes this the device that other libraries see as the thread's own."""
        return nullcontext()

    def out_of_memory(self, nbytes: int) -> OutOfMemory:
        return OutOfMemory(f"{self} is out of memory: {nbytes:,} more bytes are needed")
