"""A `libcuda.so.1` that needs no GPU, as a pytest plugin: `PYTHONPATH=tests/helpers pytest -p stand_in_driver`.

The real cuda-python calls it. It holds its caller to the driver's documented rules, and answers a breach with the
driver's status. It loads real cubins, and runs each through the simulator's build of the source that it came from.
Asynchronous work is put off until something waits for its stream, which is the latest that a GPU could do it.
"""

import ctypes
import gc
import itertools
import subprocess
import tempfile
import threading
import traceback
from collections import Counter, defaultdict, deque
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import replace
from inspect import signature

import numpy as np
import pytest
from cuda.bindings.driver import CUresult

from relay.cuda import nvrtc
from relay.cuda.device import BoundLaunch, Pointer
from relay.cuda.simulator.device import SimulatedDevice
from relay.ir.errors import RelayError

SHIM = """
int (*look_up)(const char*, void**, int);
int cuGetProcAddress_v2(const char* name, void** entry, int version, long flags, int* status) {
  if (__builtin_strcmp(name, "cuGetProcAddress")) return look_up(name, entry, version);
  *entry = cuGetProcAddress_v2;
  return 0;
}
"""
DEVICE_BIT = 1 << 60  # Set in every device address, so that the host cannot use one by mistake.
Handle, OutHandle, OutInt = c_uint64, POINTER(c_uint64), POINTER(c_int)
GPUS = [{75: 9, 76: 0, 16: 114, 81: 228 << 10}, {75: 7, 76: 5, 16: 30, 81: 64 << 10}]
"""Attributes by their numbers: the compute capability's two parts, multiprocessors, and the shared memory of one."""


class NodeParams(Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v2`."""

    _fields_ = (
        ("function", Handle),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("parameters", POINTER(POINTER(c_uint64))),
        ("extra", c_void_p),
        ("kernel", Handle),
        ("context", Handle),
    )


class Refusal(Exception):
    pass


def require(condition, status):
    if not condition:
        raise Refusal(status)


def entry(*versions, needs_context=True):
    """Marks a method as the driver's function of that name, in the given versions of its interface."""

    def mark(method):
        method.versions, method.needs_context = versions, needs_context
        return method

    return mark


class StandIn:
    """Two GPUs, of compute capability 9.0 and 7.5. Each annotation is the C type of that parameter in cuda.h."""

    def __init__(self):
        self.calls, self.failing, self.launched = Counter(), {}, 0
        self.capacity, self.uploaded, self.driver_version = 1 << 32, 0, 13000
        self.blocks, self.objects, self.kernels, self.breaches = {}, {}, {}, []
        self.queues, self._lock = defaultdict(deque), threading.RLock()
        self._memory, self._handles, self._entries = SimulatedDevice(), itertools.count(1000), []
        self._thread = threading.local()

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    @property
    def used(self):
        """Bytes of memory and of code."""
        code = [len(value[0]) for (kind, _), value in self.objects.copy().items() if kind == "module"]
        return sum(self.blocks.values()) + sum(code)

    def look_up(self, name, result, version):
        method, result[0] = getattr(self, name.decode(), None), 0
        if method and version in method.versions:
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
            with self._lock:
                method(*arguments)
        except Refusal as refusal:
            if name not in self.failing and str(refusal) != "OUT_OF_MEMORY":
                self.breaches.append(f"{name}: {refusal}")  # A finalizer would not pass it on.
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
        blocks = self.blocks.copy().items()
        rooms = [start + size - address for start, size in blocks if start <= address < start + size]
        require(rooms and nbytes <= rooms[0], "INVALID_VALUE")
        return Pointer(address ^ DEVICE_BIT, rooms[0], writable=True)

    def _move(self, destination, source, nbytes):
        ctypes.memmove(self._pointer(destination, nbytes).address, self._pointer(source, nbytes).address, nbytes)

    def _launch_in(self, params):
        require(not params.extra and not params.shared_bytes, "NOT_SUPPORTED")
        _, kernel, arity = self._object("module", params.function)
        launched = replace(kernel, grid=tuple(params.grid), block=tuple(params.block))
        return params.function, launched, [params.parameters[i][0] for i in range(arity)]

    def _run(self, nodes):
        """Addresses and modules are looked up now, so a launch that outlives either is refused."""
        for module, _, _ in nodes:
            self._object("module", module)
        self.launched += len(nodes)
        self._memory.record([BoundLaunch(kernel, tuple(map(self._pointer, at))) for _, kernel, at in nodes])(())

    def defer(self, stream, work):
        """Stream 0 is the default one. A test may name any other, to act as another library."""
        self.queues[stream].append(work)

    def finish(self, stream):
        """The garbage collector is held off, as it could not call the driver in the middle of a GPU's work."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            while self.queues[stream]:
                self.queues[stream].popleft()()
        finally:
            if was_collecting:
                gc.enable()

    def view(self, address, like):
        """Device memory as an array, as it is at this moment."""
        at = self._pointer(address, like.nbytes).address
        return np.frombuffer((ctypes.c_char * like.nbytes).from_address(at), like.dtype).reshape(like.shape)

    @entry(2000, needs_context=False)
    def cuInit(self, flags: c_uint):
        require(flags == 0, "INVALID_VALUE")

    @entry(2020, needs_context=False)
    def cuDriverGetVersion(self, version: OutInt):
        version[0] = self.driver_version

    @entry(2000, needs_context=False)
    def cuDeviceGetCount(self, count: OutInt):
        count[0] = len(GPUS)

    @entry(2000, needs_context=False)
    def cuDeviceGet(self, device: OutInt, ordinal: c_int):
        require(0 <= ordinal < len(GPUS), "INVALID_DEVICE")
        device[0] = ordinal

    @entry(2000, needs_context=False)
    def cuDeviceGetAttribute(self, value: OutInt, attribute: c_int, device: c_int):
        value[0] = GPUS[device][attribute]

    @entry(2000, needs_context=False)
    def cuDeviceGetName(self, name: c_void_p, length: c_int, device: c_int):
        ctypes.memmove(name, b"Stand-in\0", min(length, 9))

    @entry(7000, needs_context=False)
    def cuDevicePrimaryCtxRetain(self, context: OutHandle, device: c_int):
        context[0] = self._create("context", f"sm_{GPUS[device][75]}{GPUS[device][76]}")

    @entry(4000, needs_context=False)
    def cuCtxPushCurrent(self, context: Handle):
        self._object("context", context)
        self.contexts.append(context)

    @entry(4000)
    def cuCtxPopCurrent(self, context: OutHandle):
        context[0] = self.contexts.pop()

    @entry(2000)
    def cuCtxSynchronize(self):
        for stream in list(self.queues):
            self.finish(stream)

    @entry(2000)
    def cuStreamSynchronize(self, stream: Handle):
        require(stream == 0, "INVALID_HANDLE")
        self.finish(stream)

    @entry(3020)
    def cuMemAlloc(self, address: OutHandle, nbytes: c_size_t):
        require(nbytes, "INVALID_VALUE")
        require(self.used + nbytes <= self.capacity, "OUT_OF_MEMORY")
        address[0] = self._memory.allocate(nbytes) | DEVICE_BIT
        self.blocks[address[0]] = nbytes

    @entry(3020)
    def cuMemFree(self, address: Handle):
        require(self.blocks.pop(address, None), "INVALID_VALUE")
        self._memory.free(address ^ DEVICE_BIT)

    @entry(3020)
    def cuMemcpyHtoD(self, destination: Handle, source: c_void_p, nbytes: c_size_t):
        """From pageable memory, this returns once the bytes are staged."""
        self.finish(0)
        staged = ctypes.string_at(source, nbytes)
        self.defer(0, lambda: ctypes.memmove(self._pointer(destination, nbytes).address, staged, nbytes))
        self.uploaded += nbytes

    @entry(3020)
    def cuMemcpyDtoH(self, destination: c_void_p, source: Handle, nbytes: c_size_t):
        self.finish(0)
        ctypes.memmove(destination, self._pointer(source, nbytes).address, nbytes)

    @entry(3020)
    def cuMemcpyDtoDAsync(self, destination: Handle, source: Handle, nbytes: c_size_t, stream: Handle):
        require(stream == 0, "INVALID_HANDLE")
        self.defer(stream, lambda: self._move(destination, source, nbytes))

    @entry(2000)
    def cuModuleLoadData(self, module: OutHandle, image: c_void_p):
        header = ctypes.string_at(image, 64)  # It holds the cubin's size, so no comparison below runs past the end.
        matches = [
            (cubin, kernel, arity_of(kernel))
            for cubin, (kernel, arch) in self.kernels.items()
            if arch == self._object("context", self.contexts[-1])
            and cubin.startswith(header)
            and cubin == ctypes.string_at(image, len(cubin))
        ]
        require(matches, "NO_BINARY_FOR_GPU")
        require(self.used + len(matches[0][0]) <= self.capacity, "OUT_OF_MEMORY")
        module[0] = self._create("module", matches[0])

    @entry(2000)
    def cuModuleUnload(self, module: Handle):
        self._object("module", module, destroy=True)

    @entry(2000)
    def cuModuleGetFunction(self, function: OutHandle, module: Handle, name: c_char_p):
        require(name.decode() == self._object("module", module)[1].name, "NOT_FOUND")
        function[0] = module

    @entry(10000)
    def cuGraphCreate(self, graph: OutHandle, flags: c_uint):
        require(flags == 0, "INVALID_VALUE")
        graph[0] = self._create("graph", {})

    @entry(12000)
    def cuGraphAddKernelNode(
        self, node: OutHandle, graph: Handle, before: OutHandle, count: c_size_t, params: POINTER(NodeParams)
    ):
        nodes = self._object("graph", graph)
        require(before[:count] == [*nodes][-1:], "NOT_SUPPORTED")  # Only a chain has one order.
        node[0] = next(self._handles)
        nodes[node[0]] = self._launch_in(params.contents)

    @entry(11040)
    def cuGraphInstantiateWithFlags(self, executable: OutHandle, graph: Handle, flags: c_uint64):
        executable[0] = self._create("executable", (graph, self._object("graph", graph).copy()))

    @entry(12000)
    def cuGraphExecKernelNodeSetParams(self, executable: Handle, node: Handle, params: POINTER(NodeParams)):
        graph, nodes = self._object("executable", executable)
        require(node in self._object("graph", graph), "INVALID_VALUE")
        nodes[node] = self._launch_in(params.contents)

    @entry(10000)
    def cuGraphLaunch(self, executable: Handle, stream: Handle):
        require(stream == 0, "INVALID_HANDLE")
        nodes = list(self._object("executable", executable)[1].values())
        self.defer(stream, lambda: self._run(nodes))

    @entry(10000)
    def cuGraphDestroy(self, graph: Handle):
        self._object("graph", graph, destroy=True)

    @entry(10000)
    def cuGraphExecDestroy(self, executable: Handle):
        self._object("executable", executable, destroy=True)

    @entry(2000)
    def cuEventCreate(self, event: OutHandle, flags: c_uint):
        require(flags == 0, "NOT_SUPPORTED")
        event[0] = self._create("event", [])

    @entry(2000)
    def cuEventRecord(self, event: Handle, stream: Handle):
        """Its clock advances by a quarter of a millisecond with each kernel."""
        times = self._object("event", event)
        self.defer(stream, lambda: times.append(self.launched / 4))

    @entry(2000)
    def cuEventSynchronize(self, event: Handle):
        self._object("event", event)
        self.finish(0)

    @entry(2000, 12080)
    def cuEventElapsedTime(self, milliseconds: POINTER(ctypes.c_float), start: Handle, end: Handle):
        require(self._object("event", start) and self._object("event", end), "NOT_READY")
        milliseconds[0] = self._object("event", end)[-1] - self._object("event", start)[-1]

    @entry(4000)
    def cuEventDestroy(self, event: Handle):
        self._object("event", event, destroy=True)


def arity_of(kernel):
    return kernel.source.partition(f" {kernel.name}(")[2].partition(")")[0].count("*")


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
        _driver.kernels[compiled.cubin] = (kernel, arch)
        return compiled

    nvrtc.compile_kernel = compile_and_note


@pytest.fixture(autouse=True)
def _no_breaches():
    yield
    breaches, _driver.breaches = _driver.breaches, []
    assert not breaches


@pytest.fixture
def stand_in():
    """The driver's state, for a test to inspect or to spoil."""
    settings = {name: getattr(_driver, name) for name in ("capacity", "driver_version")}
    gc.collect()
    yield _driver
    vars(_driver).update(settings, failing={})
    assert not _driver.contexts
