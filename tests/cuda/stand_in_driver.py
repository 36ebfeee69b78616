"""A `libcuda.so.1` for machines without a GPU, as a pytest plugin: `PYTHONPATH=tests/cuda pytest -p stand_in_driver`.

The real cuda-python calls it. It holds its caller to the driver's documented rules, and answers a breach with the
driver's status. It loads real cubins, and runs each through the simulator's build of the source that it came from.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
import traceback
from collections import Counter
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import replace
from inspect import signature

import pytest
from cuda.bindings.driver import CUresult

from relay.cuda import nvrtc
from relay.cuda.device import BoundLaunch, Pointer
from relay.cuda.simulator.device import SimulatedDevice
from relay.ir.errors import RelayError

SHIM = """
int (*look_up)(const char*, void**, int);
int cuGetProcAddress_v2(const char* name, void** entry, int version, long flags, int* status) {
  return look_up(name, entry, version);
}
"""
DEVICE_BIT = 1 << 60  # Set in every device address, so that the host cannot use one by mistake.
Handle, OutHandle, OutInt = c_uint64, POINTER(c_uint64), POINTER(c_int)


class Refusal(Exception):
    pass


def require(condition, status):
    if not condition:
        raise Refusal(status)


def entry(version, *, needs_context=True):
    """Marks a method as the driver's function of that name, in the given version of its interface."""

    def mark(method):
        method.version, method.needs_context = version, needs_context
        return method

    return mark


class StandIn:
    """One GPU of compute capability 9.0. Each annotation is the C type of that parameter in cuda.h."""

    def __init__(self):
        self.calls, self.failing = Counter(), {}
        self.capacity, self.uploaded, self.driver_version = 1 << 32, 0, 13000
        self.blocks, self.objects, self.capturing, self.kernels = {}, {}, {}, {}
        self._memory, self._handles, self._entries = SimulatedDevice(), itertools.count(1000), []
        self._thread = threading.local()

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def look_up(self, name, result, version):
        method, result[0] = getattr(self, name.decode(), None), 0
        if method and version == method.version:
            types = [parameter.annotation for parameter in signature(method).parameters.values()]
            self._entries.append(CFUNCTYPE(c_int, *types)(lambda *arguments: self._serve(method, arguments)))
            result[0] = ctypes.cast(self._entries[-1], c_void_p).value
        return 0

    def _serve(self, method, arguments):
        name = method.__name__
        self.calls[name] += 1
        try:
            require(name not in self.failing, self.failing.get(name))
            require(self.calls["cuInit"], "NOT_INITIALIZED")
            require(self.contexts or not method.needs_context, "INVALID_CONTEXT")
            method(*arguments)
        except Refusal as refusal:
            return getattr(CUresult, f"CUDA_ERROR_{refusal}")
        except Exception as error:
            traceback.print_exc()
            return CUresult.CUDA_ERROR_ILLEGAL_ADDRESS if isinstance(error, RelayError) else CUresult.CUDA_ERROR_UNKNOWN
        return 0

    def _create(self, kind, value=None):
        handle = next(self._handles)
        self.objects[kind, handle] = value
        return handle

    def _object(self, kind, handle, *, destroy=False):
        require((kind, handle) in self.objects, "INVALID_HANDLE")
        return self.objects.pop((kind, handle)) if destroy else self.objects[kind, handle]

    def _pointer(self, address, nbytes=0):
        """The host's view of device memory, from `address` to the end of its block."""
        rooms = [start + size - address for start, size in self.blocks.items() if start <= address < start + size]
        require(rooms and nbytes <= rooms[0], "INVALID_VALUE")
        return Pointer(address ^ DEVICE_BIT, rooms[0], writable=True)

    @entry(2000, needs_context=False)
    def cuInit(self, flags: c_uint):
        require(flags == 0, "INVALID_VALUE")

    @entry(2020, needs_context=False)
    def cuDriverGetVersion(self, version: OutInt):
        version[0] = self.driver_version

    @entry(2000, needs_context=False)
    def cuDeviceGetCount(self, count: OutInt):
        count[0] = 1

    @entry(2000, needs_context=False)
    def cuDeviceGet(self, device: OutInt, ordinal: c_int):
        require(ordinal == 0, "INVALID_DEVICE")
        device[0] = 0

    @entry(2000, needs_context=False)
    def cuDeviceGetAttribute(self, value: OutInt, attribute: c_int, device: c_int):
        value[0] = {75: 9, 76: 0}[attribute]

    @entry(2000, needs_context=False)
    def cuDeviceGetName(self, name: c_void_p, length: c_int, device: c_int):
        ctypes.memmove(name, b"Stand-in\0", min(length, 9))

    @entry(7000, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, context: OutHandle, device: c_int):
        context[0] = self._create("context")

    @entry(4000, needs_context=False)
    def cuCtxPushCurrent(self, context: Handle):
        self._object("context", context)
        self.contexts.append(context)

    @entry(4000)
    def cuCtxPopCurrent(self, context: OutHandle):
        context[0] = self.contexts.pop()

    @entry(3020)
    def cuMemAlloc(self, address: OutHandle, nbytes: c_size_t):
        require(nbytes, "INVALID_VALUE")
        require(sum(self.blocks.values()) + nbytes <= self.capacity, "OUT_OF_MEMORY")
        address[0] = self._memory.allocate(nbytes) | DEVICE_BIT
        self.blocks[address[0]] = nbytes

    @entry(3020)
    def cuMemFree(self, address: Handle):
        require(self.blocks.pop(address, None), "INVALID_VALUE")
        self._memory.free(address ^ DEVICE_BIT)

    @entry(3020)
    def cuMemcpyHtoD(self, destination: Handle, source: c_void_p, nbytes: c_size_t):
        ctypes.memmove(self._pointer(destination, nbytes).address, source, nbytes)
        self.uploaded += nbytes

    @entry(3020)
    def cuMemcpyDtoH(self, destination: c_void_p, source: Handle, nbytes: c_size_t):
        ctypes.memmove(destination, self._pointer(source, nbytes).address, nbytes)

    @entry(3020)
    def cuMemcpyDtoDAsync(self, destination: Handle, source: Handle, nbytes: c_size_t, stream: Handle):
        self.cuStreamSynchronize(stream)
        ctypes.memmove(self._pointer(destination, nbytes).address, self._pointer(source, nbytes).address, nbytes)

    @entry(2000)
    def cuStreamCreate(self, stream: OutHandle, flags: c_uint):
        stream[0] = self._create("stream")

    @entry(4000)
    def cuStreamDestroy(self, stream: Handle):
        self._object("stream", stream, destroy=True)
        self.capturing.pop(stream, None)

    @entry(2000)
    def cuStreamSynchronize(self, stream: Handle):
        require(stream == 0 or ("stream", stream) in self.objects, "INVALID_HANDLE")
        require(stream not in self.capturing, "STREAM_CAPTURE_UNSUPPORTED")

    @entry(2000)
    def cuModuleLoadData(self, module: OutHandle, image: c_void_p):
        header = ctypes.string_at(image, 64)  # It holds the cubin's size, so no comparison below runs past the end.
        matches = [
            kernel
            for cubin, kernel in self.kernels.items()
            if cubin.startswith(header) and cubin == ctypes.string_at(image, len(cubin))
        ]
        require(matches, "NO_BINARY_FOR_GPU")
        module[0] = self._create("module", matches[0])

    @entry(2000)
    def cuModuleGetFunction(self, function: OutHandle, module: Handle, name: c_char_p):
        kernel = self._object("module", module)
        require(name.decode() == kernel.name, "NOT_FOUND")
        function[0] = self._create("function", (kernel, nvrtc.ptx(kernel, "sm_90").count(f".u64 {kernel.name}_param_")))

    @entry(4000)
    def cuLaunchKernel(
        self,
        function: Handle,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: Handle,
        parameters: POINTER(POINTER(c_uint64)),
        extra: c_void_p,
    ):
        require(stream in self.capturing and not extra and not shared_bytes, "NOT_SUPPORTED")
        kernel, arity = self._object("function", function)
        launched = replace(kernel, grid=(grid_x, grid_y, grid_z), block=(block_x, block_y, block_z))
        self.capturing[stream].append((launched, [parameters[i][0] for i in range(arity)]))

    @entry(10010)
    def cuStreamBeginCapture(self, stream: Handle, mode: c_int):
        require(stream != 0, "STREAM_CAPTURE_UNSUPPORTED")
        self.cuStreamSynchronize(stream)
        self.capturing[stream] = []

    @entry(10000)
    def cuStreamEndCapture(self, stream: Handle, graph: OutHandle):
        require(stream in self.capturing, "ILLEGAL_STATE")
        graph[0] = self._create("graph", self.capturing.pop(stream))

    @entry(11040)
    def cuGraphInstantiateWithFlags(self, executable: OutHandle, graph: Handle, flags: c_uint64):
        executable[0] = self._create("executable", self._object("graph", graph))

    @entry(10000)
    def cuGraphLaunch(self, executable: Handle, stream: Handle):
        """Addresses are looked up now, so a graph that outlives its memory is refused."""
        self.cuStreamSynchronize(stream)
        nodes = self._object("executable", executable)
        self._memory.record(
            [BoundLaunch(kernel, tuple(map(self._pointer, addresses))) for kernel, addresses in nodes]
        )()

    @entry(10000)
    def cuGraphDestroy(self, graph: Handle):
        self._object("graph", graph, destroy=True)

    @entry(10000)
    def cuGraphExecDestroy(self, executable: Handle):
        self._object("executable", executable, destroy=True)


_driver = StandIn()
_look_up = CFUNCTYPE(c_int, c_char_p, OutHandle, c_int)(_driver.look_up)


def pytest_configure():
    """Loads the library under the driver's name, by which cuda-python then finds it."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["gcc", "-xc", "-", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", f"{folder}/libcuda.so.1"]
        subprocess.run(command, input=SHIM, text=True, check=True)
        library = ctypes.CDLL(f"{folder}/libcuda.so.1")
    c_void_p.in_dll(library, "look_up").value = ctypes.cast(_look_up, c_void_p).value
    compile_kernel = nvrtc.compile_kernel

    def compile_and_note(kernel, arch):
        compiled = compile_kernel(kernel, arch)
        if arch == "sm_90":
            _driver.kernels[compiled.cubin] = kernel
        return compiled

    nvrtc.compile_kernel = compile_and_note


@pytest.fixture
def stand_in():
    """The driver's state, for a test to inspect or to spoil."""
    settings = {name: getattr(_driver, name) for name in ("capacity", "driver_version")}
    yield _driver
    vars(_driver).update(settings, failing={})
    assert not _driver.contexts and not _driver.capturing
