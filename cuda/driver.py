"""A GPU, through cuda-python's bindings of the driver.

All work goes to the default stream of the device's primary context, which is also where PyTorch and CuPy put theirs.
"""

from __future__ import annotations

import ctypes
import heapq
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver

from relay.cuda import dlpack, nvrtc
from relay.cuda.device import ALIGNMENT, BoundLaunch, Device, OutOfMemory
from relay.cuda.plan import Kernel
from relay.ir.errors import RelayRuntimeError, counted
from relay.ir.tensor import Array

_OLDEST_DRIVER = 13_000
_SPARE_BYTES = 1 << 30
_DEFAULT_STREAM = 0
_Attribute = driver.CUdevice_attribute


def _checked(function: Any, *arguments: object) -> Any:
    """Calls the driver, and gives its result if it has one."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemory(f"the GPU is out of memory, in {function.__name__}")
    if status:
        raise RelayRuntimeError(f"the CUDA driver's {function.__name__} failed with {status.name}")
    return results[0] if results else None


def _find(index: int) -> Any:
    """The driver's handle of a GPU."""
    advice = "The target cuda-sim runs the same kernels without a GPU"
    try:
        _checked(driver.cuInit, 0)
    except RuntimeError as error:  # What the bindings raise if they cannot load libcuda.
        problem = "the target cuda needs an NVIDIA GPU, but its driver (libcuda) is not installed"
        raise RelayRuntimeError(f"{problem}. {advice}") from error
    except RelayRuntimeError as error:
        raise RelayRuntimeError(f"the target cuda finds no usable GPU: {error}. {advice}") from None
    version, count = _checked(driver.cuDriverGetVersion), _checked(driver.cuDeviceGetCount)
    if version < _OLDEST_DRIVER:
        found = f"{version // 1000}.{version % 1000 // 10}"
        raise RelayRuntimeError(f"the target cuda needs a driver for CUDA {_OLDEST_DRIVER // 1000}, not {found}")
    if not 0 <= index < count:
        raise RelayRuntimeError(f"there is no GPU {index}: the driver finds {counted(count, 'GPU')}")
    return _checked(driver.cuDeviceGet, index)


class Gpu(Device):
    stream = 1  # DLPack's name for the default stream.

    def __init__(self, index: int) -> None:
        handle = _find(index)
        major = _checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
        minor = _checked(driver.cuDeviceGetAttribute, _Attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
        self.name = _checked(driver.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode()
        self.arch = f"sm_{major}{minor}"
        self.dlpack_id = (dlpack.CUDA, index)
        nvrtc.check_architecture(self.arch)
        self._context = _checked(driver.cuDevicePrimaryCtxRetain, handle)
        self._functions: dict[Kernel, Any] = {}
        self._sizes: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)
        self._allocating = threading.Lock()

    def __str__(self) -> str:
        return f"GPU {self.dlpack_id[1]} ({self.name})"

    def _call(self, function: Any, *arguments: object) -> Any:
        """Calls the driver in this GPU's context, from any thread, and leaves the caller's own context current."""
        _checked(driver.cuCtxPushCurrent, self._context)
        try:
            return _checked(function, *arguments)
        finally:
            _checked(driver.cuCtxPopCurrent)

    def allocate(self, nbytes: int) -> int:
        """Freed blocks are used again, lowest first: the driver's allocator is slow, and graphs hold addresses."""
        size = nbytes + -nbytes % ALIGNMENT
        with self._allocating:
            if self._spare[size]:
                return heapq.heappop(self._spare[size])
            if sum(each * len(blocks) for each, blocks in self._spare.items()) > _SPARE_BYTES:
                self._release_spare_blocks()
            for _ in range(2):
                try:
                    address = int(self._call(driver.cuMemAlloc, size))
                except OutOfMemory:
                    self._release_spare_blocks()
                else:
                    self._sizes[address] = size
                    return address
        raise self.out_of_memory(nbytes)

    def free(self, address: int) -> None:
        # The garbage collector calls this, at any time, so it takes no lock and leaves the driver alone.
        heapq.heappush(self._spare[self._sizes[address]], address)

    def _release_spare_blocks(self) -> None:
        addresses = [blocks.pop() for blocks in self._spare.values() for _ in range(len(blocks))]
        self.synchronize()
        for address in addresses:
            del self._sizes[address]
            self._call(driver.cuMemFree, address)

    def upload(self, address: int, array: Array) -> None:
        if array.nbytes:
            self._call(driver.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)

    def download(self, array: Array, address: int) -> None:
        if array.nbytes:
            self._call(driver.cuMemcpyDtoH, array.ctypes.data, address, array.nbytes)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        if nbytes:
            self._call(driver.cuMemcpyDtoDAsync, destination, source, nbytes, _DEFAULT_STREAM)

    def synchronize(self) -> None:
        self._call(driver.cuStreamSynchronize, _DEFAULT_STREAM)

    def record(self, launches: Sequence[BoundLaunch]) -> Callable[[], None]:
        missing = [launch.kernel for launch in launches if launch.kernel not in self._functions]
        for kernel, compiled in nvrtc.compile_kernels(missing, self.arch).items():
            module = self._call(driver.cuModuleLoadData, compiled.cubin)
            self._functions[kernel] = self._call(driver.cuModuleGetFunction, module, kernel.name.encode())
        graph = self._capture(launches)
        try:
            executable = self._call(driver.cuGraphInstantiate, graph, 0)
        finally:
            self._call(driver.cuGraphDestroy, graph)

        def replay() -> None:
            self._call(driver.cuGraphLaunch, executable, _DEFAULT_STREAM)

        weakref.finalize(replay, self._call, driver.cuGraphExecDestroy, executable).atexit = False
        return replay

    def _capture(self, launches: Sequence[BoundLaunch]) -> Any:
        # The default stream cannot capture. A non-blocking one, in relaxed mode, forbids nothing to other code.
        stream = self._call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        try:
            self._call(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
            for kernel, pointers in launches:
                arguments = (tuple(pointer.address for pointer in pointers), (ctypes.c_void_p,) * len(pointers))
                function = self._functions[kernel]
                self._call(driver.cuLaunchKernel, function, *kernel.grid, *kernel.block, 0, stream, arguments, 0)
            return self._call(driver.cuStreamEndCapture, stream)
        finally:
            self._call(driver.cuStreamDestroy, stream)
