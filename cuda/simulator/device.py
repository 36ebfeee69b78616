"""A device whose memory is the host's, and whose kernels run in the simulator's library."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, Structure, c_bool, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from relay.cuda import dlpack
from relay.cuda.chips import DEFAULT_ARCH, Chip, get_typical_chip
from relay.cuda.device import ALIGNMENT, BoundLaunch, CudaDevice, Replay
from relay.cuda.simulator import compiler
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array

POISON = 0xFF
_MAX_GRID, _MAX_BLOCK, _MAX_THREADS, _MAX_POINTERS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024, 4095
_WORTH_OPTIMIZING = 1 << 19
"""The bytes that launches touch, past which optimised kernels win back the time that it takes to compile them."""

_one_at_a_time = threading.Lock()


class _Range(Structure):
    _fields_ = (("start", c_size_t), ("bytes", c_size_t), ("writable", c_bool))


class _Launch(Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("ranges", POINTER(_Range)),
        ("argument_count", c_size_t),
        ("range_count", c_size_t),
        ("shared_start", c_size_t),
        ("shared_bytes", POINTER(c_size_t)),
        ("shared_count", c_size_t),
    )


class _Library:
    """Compiled kernels, and where their shared arrays and constant tables lie."""

    def __init__(self, folder: Path) -> None:
        self.code = _load(folder / compiler.LIBRARY)
        weakref.finalize(self, ctypes.CDLL(None).dlclose, c_void_p(self.code._handle)).atexit = False
        rows = map(str.split, (folder / compiler.SYMBOLS).read_text(encoding="utf-8-sig").splitlines())
        symbols = {row[0]: (row[1].lower(), int(row[2], 16), int(row[3], 16)) for row in rows if len(row) == 4}
        base = self.entry(0) - symbols["kernel_0"][1]
        shared = {base + offset: size for kind, offset, size in symbols.values() if kind == "b"}
        self.tables = [_Range(base + offset, size, False) for kind, offset, size in symbols.values() if kind in "dr"]
        self.shared_start = min(shared, default=0)
        slots = range(self.shared_start, max(shared, default=-1) + 1, compiler.SHARED_SLOT)
        self.shared_bytes = (c_size_t * len(slots))(*(shared.get(start, 0) for start in slots))

    def entry(self, number: int) -> int:
        return ctypes.cast(self.code[f"kernel_{number}"], c_void_p).value or 0

    def describe(self, number: int, launch: BoundLaunch) -> _Launch:
        ranges = [_Range(at.address, at.nbytes, at.writable) for at in launch.pointers] + self.tables
        grid, block = ((c_uint * 3)(*extent) for extent in (launch.kernel.grid, launch.kernel.block))
        arguments = ((_Range * len(ranges))(*ranges), len(launch.pointers), len(ranges))
        shared = (self.shared_start, self.shared_bytes, len(self.shared_bytes))
        description = _Launch(self.entry(number), grid, block, *arguments, *shared)
        description.library = self  # It stays loaded while the launch may run.
        return description


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise RelayRuntimeError(f"cuda-sim cannot load what it compiled: {error}") from error


@cache
def _load_simulator() -> Callable[[_Launch], bytes | None]:
    function = _load(compiler.build_runtime()).simulate
    function.argtypes, function.restype = [POINTER(_Launch)], c_char_p
    return function


def _check_limits(launch: BoundLaunch) -> None:
    kernel = launch.kernel
    fits = all(1 <= size <= most for size, most in zip(kernel.grid + kernel.block, _MAX_GRID + _MAX_BLOCK))
    if not fits or prod(kernel.block) > _MAX_THREADS or len(launch.pointers) > _MAX_POINTERS:
        shape = f"grid {kernel.grid}, block {kernel.block} and {len(launch.pointers)} arguments"
        raise RelayRuntimeError(f"cuda-sim: no GPU can launch kernel {kernel.name}, with {shape}")


class SimulatedDevice(CudaDevice):
    dlpack_id = dlpack.HOST

    def __init__(self) -> None:
        self._memory: dict[int, Array] = {}

    def __str__(self) -> str:
        return "cuda-sim"

    @property
    def chip(self) -> Chip:
        """The GPU whose kernels it runs."""
        return get_typical_chip(os.environ.get("RELAY_SIM_ARCH") or DEFAULT_ARCH)

    def allocate(self, nbytes: int) -> int:
        try:
            memory = np.full(nbytes + ALIGNMENT, POISON, np.uint8)
        except (MemoryError, ValueError):
            raise self.out_of_memory(nbytes) from None
        address = memory.ctypes.data + -memory.ctypes.data % ALIGNMENT
        self._memory[address] = memory
        return address

    def free(self, address: int) -> None:
        del self._memory[address]

    def upload(self, address: int, array: Array) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: Array, address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        ctypes.memmove(destination, source, nbytes)

    def synchronize(self, *, all_streams: bool = False) -> None:
        pass

    def record(self, launches: Sequence[BoundLaunch]) -> Replay:
        for launch in launches:
            _check_limits(launch)
        arities = {launch.kernel: len(launch.pointers) for launch in launches}
        numbers = {kernel: number for number, kernel in enumerate(arities)}
        traffic = sum(pointer.nbytes for launch in launches for pointer in launch.pointers)
        optimize = traffic > _WORTH_OPTIMIZING or any(kernel.varies for kernel in arities)
        library = _Library(compiler.build(arities, optimize=optimize))
        descriptions = [library.describe(numbers[launch.kernel], launch) for launch in launches]

        def replay(addresses: Sequence[int]) -> None:
            for launch, description in zip(launches, descriptions):
                for pointer, argument in zip(launch.pointers, description.ranges):
                    argument.start = pointer.resolve(addresses)
                    if pointer.fresh:
                        ctypes.memset(argument.start, POISON, pointer.nbytes)
                with _one_at_a_time:
                    report = _load_simulator()(description)
                if report:
                    raise RelayRuntimeError(f"cuda-sim: in kernel {launch.kernel.name}, {report.decode()}")

        return replay
