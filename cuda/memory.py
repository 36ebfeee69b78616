"""Device memory, which goes back when nothing refers to it."""

from __future__ import annotations

import gc
import weakref
from contextlib import suppress
from dataclasses import dataclass

from relay.cuda.device import ALIGNMENT, CudaDevice, OutOfMemory

SPARE_BYTES = 1 << 30
"""A pool that holds so much takes no more."""

_pools: weakref.WeakSet[MemoryPool] = weakref.WeakSet()


@dataclass(slots=True)
class MemoryBlock:
    address: int
    size: int
    is_lent: bool = False
    """Whether another library has had it, and so may still have work on it in a stream of its own."""


class MemoryPool:
    """The blocks of an executor's dropped tensors, kept for its next calls: a driver is slow to allocate and to free.

    The garbage collector gives blocks back at any time, so there is no lock. Each change is one operation on a list.
    """

    def __init__(self, device: CudaDevice) -> None:
        self.device = device
        self._spare: dict[int, list[MemoryBlock]] = {}
        _pools.add(self)
        weakref.finalize(self, _free_all, device, self._spare).atexit = False

    def _is_full(self) -> bool:
        return sum(size * len(blocks) for size, blocks in self._spare.copy().items()) >= SPARE_BYTES

    def take(self, size: int) -> MemoryBlock | None:
        try:
            block = self._spare[size].pop()
        except LookupError:
            if self._is_full():  # Of sizes that are no longer asked for.
                self.clear()
            return None
        if block.is_lent:
            self.device.synchronize(all_streams=True)
            block.is_lent = False
        return block

    def keep(self, block: MemoryBlock) -> None:
        if self._is_full():
            self.device.free(block.address)
        else:
            self._spare.setdefault(block.size, []).append(block)

    def clear(self) -> None:
        _free_all(self.device, self._spare)


def _free_all(device: CudaDevice, spare: dict[int, list[MemoryBlock]]) -> None:
    for blocks in spare.copy().values():
        with suppress(IndexError):
            while True:
                device.free(blocks.pop().address)


def reclaim(device: CudaDevice) -> None:
    """Gives back all the memory that nothing uses."""
    gc.collect()
    for pool in list(_pools):
        if pool.device is device:
            pool.clear()


class Allocation:
    """Device memory that lives as long as this object. Then it goes to `pool`, if that is still there."""

    def __init__(self, device: CudaDevice, nbytes: int, pool: MemoryPool | None = None) -> None:
        # A pool's blocks come in eight sizes to each doubling, so that a tensor that grows by little finds one.
        unit = max(ALIGNMENT, 1 << nbytes.bit_length() >> 4) if pool else ALIGNMENT
        size = nbytes + -nbytes % unit or ALIGNMENT
        self.block = (pool and pool.take(size)) or MemoryBlock(_allocate(device, size), size)
        self.address = self.block.address
        weakref.finalize(self, _give_back, device, self.block, weakref.ref(pool) if pool else None).atexit = False


def _allocate(device: CudaDevice, size: int) -> int:
    try:
        return device.allocate(size)
    except OutOfMemory:
        reclaim(device)
    return device.allocate(size)


def _give_back(device: CudaDevice, block: MemoryBlock, origin: weakref.ref[MemoryPool] | None) -> None:
    if origin and (pool := origin()):
        pool.keep(block)
    else:
        device.free(block.address)
