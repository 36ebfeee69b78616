"""A GPU, through cuda-python's bindings of the driver.

All work goes to the default stream of the device's primary context, which is also where PyTorch and CuPy put theirs.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cuda.bindings import driver

from relay.cuda import dlpack, nvrtc
from relay.cuda.chips import Chip, get_typical_chip
from relay.cuda.device import BoundLaunch, CudaDevice, Kernel, OutOfMemory, Replay
from relay.ir.errors import RelayRuntimeError, format_count
from relay.ir.tensor import Array

_DEFAULT_STREAM = 0


def _call_driver(function: Any, *arguments: object) -> Any:
    """Calls the driver, and gives its result if it has one."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfMemory(f"the GPU is out of memory, in {function.__name__}")
    if status:
        raise RelayRuntimeError(f"the CUDA driver's {function.__name__} failed with {status.name}")
    return results[0] if results else None


def _find_gpu(index: int) -> Any:
    """The driver's handle of a GPU."""
    advice = "The target cuda-sim runs the same kernels without a GPU"
    try:
        _call_driver(driver.cuInit, 0)
    except RuntimeError as error:  # What the bindings raise if they cannot load libcuda.
        problem = "the target cuda needs an NVIDIA GPU, but its driver (libcuda) is not installed"
        raise RelayRuntimeError(f"{problem}. {advice}") from error
    except RelayRuntimeError as error:
        raise RelayRuntimeError(f"the target cuda finds no usable GPU: {error}. {advice}") from None
    version, count = _call_driver(driver.cuDriverGetVersion), _call_driver(driver.cuDeviceGetCount)
    if version // 1000 < (needed := nvrtc.get_version()[0]):  # A cubin loads on any driver of its own major version.
        found = f"{version // 1000}.{version % 1000 // 10}"
        advice = "; with this one, install relay-ir with its `cuda12` extra" if version // 1000 == 12 else ""
        raise RelayRuntimeError(f"the target cuda needs a driver for CUDA {needed}, not {found}{advice}")
    if not 0 <= index < count:
        raise RelayRuntimeError(f"there is no GPU {index}: the driver finds {format_count(count, 'GPU')}")
    return _call_driver(driver.cuDeviceGet, index)


def _describe_chip(handle: Any) -> Chip:
    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return _call_driver(driver.cuDeviceGetAttribute, key, handle)

    arch = f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
    nvrtc.check_architecture(arch)
    return get_typical_chip(arch)._replace(
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        shared_bytes=attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
    )


class Gpu(CudaDevice):
    stream = 1  # DLPack's name for the default stream.

    def __init__(self, index: int) -> None:
        handle = _find_gpu(index)
        self.name = _call_driver(driver.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode()
        self.dlpack_id = (dlpack.CUDA, index)
        self._chip = _describe_chip(handle)
        self._context = _call_driver(driver.cuDevicePrimaryCtxRetain, handle)
        self._modules: weakref.WeakValueDictionary[Kernel, _Module] = weakref.WeakValueDictionary()

    def __str__(self) -> str:
        return f"GPU {self.dlpack_id[1]} ({self.name})"

    @property
    def chip(self) -> Chip:
        return self._chip

    @contextmanager
    def current(self) -> Iterator[None]:
        _call_driver(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            _call_driver(driver.cuCtxPopCurrent)

    def call(self, function: Any, *arguments: object) -> Any:
        """Calls the driver in this GPU's context, from any thread, and leaves the caller's own context current."""
        with self.current():
            return _call_driver(function, *arguments)

    def release(self, function: Any, handle: object) -> None:
        """Gives something back once no stream can be using it. A driver that fails here will fail a later call too."""
        with suppress(RelayRuntimeError):
            self.synchronize(all_streams=True)
            self.call(function, handle)

    def create(self, owner: object, release: Any, function: Any, *arguments: object) -> Any:
        """The handle that `function` makes, which goes to `release` when `owner` dies."""
        handle = self.call(function, *arguments)
        weakref.finalize(owner, self.release, release, handle).atexit = False
        return handle

    def allocate(self, nbytes: int) -> int:
        try:
            return int(self.call(driver.cuMemAlloc, nbytes))
        except OutOfMemory:
            raise self.out_of_memory(nbytes) from None

    def free(self, address: int) -> None:
        self.release(driver.cuMemFree, address)

    def upload(self, address: int, array: Array) -> None:
        if array.nbytes:
            self.call(driver.cuMemcpyHtoD, address, array.ctypes.data, array.nbytes)

    def download(self, array: Array, address: int) -> None:
        if array.nbytes:
            self.call(driver.cuMemcpyDtoH, array.ctypes.data, address, array.nbytes)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        if nbytes:
            self.call(driver.cuMemcpyDtoDAsync, destination, source, nbytes, _DEFAULT_STREAM)

    def synchronize(self, *, all_streams: bool = False) -> None:
        if all_streams:
            self.call(driver.cuCtxSynchronize)
        else:
            self.call(driver.cuStreamSynchronize, _DEFAULT_STREAM)

    def time(self, work: Callable[[], None]) -> float:
        with self.current(), ExitStack() as events:
            start, end = (_call_driver(driver.cuEventCreate, 0) for _ in range(2))
            for event in start, end:
                events.callback(_call_driver, driver.cuEventDestroy, event)
            _call_driver(driver.cuEventRecord, start, _DEFAULT_STREAM)
            work()
            _call_driver(driver.cuEventRecord, end, _DEFAULT_STREAM)
            _call_driver(driver.cuEventSynchronize, end)
            return float(_call_driver(driver.cuEventElapsedTime, start, end)) / 1e3

    def record(self, launches: Sequence[BoundLaunch]) -> Replay:
        modules = {kernel: module for kernel, _ in launches if (module := self._modules.get(kernel))}
        missing = [kernel for kernel, _ in launches if kernel not in modules]
        for kernel, compiled in nvrtc.compile_kernels(missing, self.chip.arch).items():
            modules[kernel] = self._modules[kernel] = _Module(self, kernel, compiled.cubin)
        return _Graph(self, [_Node(launch, modules[launch.kernel]) for launch in launches]).replay


class _Module:
    """A kernel's code, which is on the GPU while some graph has a node for it."""

    def __init__(self, gpu: Gpu, kernel: Kernel, cubin: bytes) -> None:
        handle = gpu.create(self, driver.cuModuleUnload, driver.cuModuleLoadData, cubin)
        self.function = gpu.call(driver.cuModuleGetFunction, handle, kernel.name.encode())


class _Node:
    """A launch as the driver takes it: `params` points to a table, which points to each of `arguments`."""

    def __init__(self, launch: BoundLaunch, module: _Module) -> None:
        self.pointers, self._module, count = launch.pointers, module, len(launch.pointers)
        self.arguments = (ctypes.c_uint64 * count)(*(pointer.address for pointer in launch.pointers))
        self._table = (ctypes.c_void_p * count)(*(ctypes.addressof(self.arguments) + 8 * i for i in range(count)))
        self.params = params = driver.CUDA_KERNEL_NODE_PARAMS()
        params.func, params.kernelParams = module.function, ctypes.addressof(self._table)
        params.gridDimX, params.gridDimY, params.gridDimZ = launch.kernel.grid
        params.blockDimX, params.blockDimY, params.blockDimZ = launch.kernel.block


class _Graph:
    """A chain of launches, built once. A replay changes the arguments of those whose tensors have moved.

    It is built node by node. Capturing a stream would forbid the waits that the garbage collector may make meanwhile.
    """

    def __init__(self, gpu: Gpu, nodes: Sequence[_Node]) -> None:
        self._gpu, self._nodes = gpu, nodes
        graph = gpu.create(self, driver.cuGraphDestroy, driver.cuGraphCreate, 0)  # It owns the nodes' handles.
        handles: list[Any] = []
        for node in nodes:
            before = handles[-1:]
            handles.append(gpu.call(driver.cuGraphAddKernelNode, graph, before, len(before), node.params))
        self._executable = gpu.create(self, driver.cuGraphExecDestroy, driver.cuGraphInstantiate, graph, 0)
        self._movable = {
            node: handle
            for node, handle in zip(nodes, handles)
            if any(pointer.slot is not None for pointer in node.pointers)
        }
        self._accepted: dict[_Node, list[int]] = {}

    def replay(self, addresses: Sequence[int]) -> None:
        with self._gpu.current():
            for node, handle in self._movable.items():
                arguments = [pointer.resolve(addresses) for pointer in node.pointers]
                if arguments != self._accepted.get(node):
                    node.arguments[:] = [*arguments]
                    _call_driver(driver.cuGraphExecKernelNodeSetParams, self._executable, handle, node.params)
                    self._accepted[node] = arguments
            _call_driver(driver.cuGraphLaunch, self._executable, _DEFAULT_STREAM)
