"""A plan on a device: its weights, its arena, and the recorded launches that each run replays."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from relay.codegen.arena import Arena, list_kept_buffers, plan_arena
from relay.codegen.plan import Buffer, HostCall, Launch, Plan, Step, bind_type, unflatten
from relay.cuda.device import ALIGNMENT, BoundLaunch, OutOfMemory, Pointer, Replay
from relay.cuda.memory import Allocation, MemoryPool
from relay.cuda.tensors import DeviceTensor, Role
from relay.interp.backend import KernelCosts
from relay.interp.sizes import estimate, evaluate_size
from relay.interp.values import Value, flatten, map_nest
from relay.ir import dtypes
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array
from relay.ir.types import TensorType

_IN_PLACE_BYTES = 1 << 20
"""An input or output this large is used where it lies. A smaller one is copied, so its launches never change."""
_ZERO = np.zeros((), np.int32)


class CudaPlan:
    """`fall_back(call, *args)` runs on the host. With `costs`, each kernel is launched apart, and timed."""

    def __init__(
        self, plan: Plan, pool: MemoryPool, fall_back: Callable[..., Value], costs: KernelCosts | None = None
    ) -> None:
        self.plan, self.pool, self.fall_back, self.costs = plan, pool, fall_back, costs
        self._loaded = WeakValueDictionary[tuple[object, ...], _LoadedPlan]()

    def bind(self, args: Sequence[Value], sizes: Sequence[int]) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        tensors = enumerate(flatten(tuple(args)))
        weights = {at: tensor for at, tensor in tensors if type(tensor) is DeviceTensor and tensor.role is Role.WEIGHT}
        key = tuple(weight.signature for weight in weights.values())
        loaded = self._loaded[key] = self._loaded.get(key) or _LoadedPlan(self, weights, len(sizes))
        return _Recording(loaded, self.plan.steps, sizes, loaded.find_scratch(sizes)).run


class _LoadedPlan:
    """What serves all sizes: the weights, the constants and what the setup has made of them."""

    def __init__(self, source: CudaPlan, weights: Mapping[int, DeviceTensor], variables: int) -> None:
        self.source, self.weights, self.device = source, weights, source.pool.device
        self.lock, self.may_have_faulted = threading.Lock(), True
        self.sizes = [Buffer(TensorType((variables,), "int64"))] if variables else []
        plan, kept = source.plan, [*list_kept_buffers(source.plan), *self.sizes]
        self.addresses = {plan.inputs[position]: weight.address for position, weight in weights.items()}
        constants = [buffer for step in plan.setup for buffer in step.reads if buffer.constant is not None]
        arena = plan_arena([[*kept, *constants], *_list_uses(plan.setup), kept], self.addresses, ALIGNMENT, ())
        self._memory = Allocation(self.device, arena.nbytes)
        self.addresses |= {buffer: self._memory.address + offset for buffer, offset in arena.offsets.items()}
        for buffer in arena.offsets:
            if buffer.constant is not None:
                self.device.upload(self.addresses[buffer], np.ascontiguousarray(buffer.constant))
        self._scratch: tuple[Arena, Allocation] | None = None
        _Recording(self, plan.setup, (), None).perform(())

    def find_scratch(self, sizes: Sequence[int]) -> tuple[Arena, Allocation]:
        """The last one serves while the sizes fit it."""
        if not (self._scratch and self._scratch[0].holds(sizes)):
            plan = self.source.plan
            moments = [plan.inputs, *_list_uses(plan.steps), plan.outputs]
            plan_scratch = partial(plan_arena, moments, {*self.addresses, *self.list_in_place()}, ALIGNMENT, sizes)
            try:
                self._scratch = (arena := plan_scratch()), Allocation(self.device, arena.nbytes)
            except OutOfMemory:
                self._scratch = (arena := plan_scratch(growth=1)), Allocation(self.device, arena.nbytes)
        return self._scratch

    def list_in_place(self) -> list[Buffer]:
        plan = self.source.plan
        written = (buffer for step in plan.steps for buffer in step.writes if buffer in plan.outputs)
        ends = (*(buffer for buffer in plan.inputs if buffer not in self.addresses), *written)
        return [buffer for buffer in ends if estimate(buffer.nbytes) >= _IN_PLACE_BYTES]


def _list_uses(steps: Sequence[Step]) -> Iterable[Iterable[Buffer]]:
    return ((*step.reads, *step.writes) for step in steps)


class _Recording:
    """Steps for given sizes, with one replay for each unbroken run of launches."""

    def __init__(
        self, loaded: _LoadedPlan, steps: Sequence[Step], sizes: Sequence[int], scratch: tuple[Arena, Allocation] | None
    ) -> None:
        self._loaded, self._sizes, self._scratch = loaded, sizes, scratch
        self._plan, self._pool, self._device = loaded.source.plan, loaded.source.pool, loaded.device
        self._addresses, self._in_place = dict(loaded.addresses), dict[Buffer, int]()
        if scratch:
            self._addresses |= {buffer: scratch[1].address + offset for buffer, offset in scratch[0].offsets.items()}
            self._in_place = {buffer: slot for slot, buffer in enumerate(loaded.list_in_place())}
            self._types = [bind_type(ty, sizes) for ty in self._plan.output_types]
        self._steps: list[Replay | HostCall] = []
        for on_device, group in groupby(steps, lambda step: isinstance(step, Launch)):
            run: list[Any] = list(group)
            self._steps += self._record(run) if on_device else run

    def _record(self, launches: Sequence[Launch]) -> list[Replay]:
        device, costs = self._device, self._loaded.source.costs
        if not costs:
            return [device.record(list(map(self._bind, launches)))]

        def time_launch(launch: Launch, replay: Replay, addresses: Sequence[int]) -> None:
            costs.add(launch, device.time(partial(replay, addresses)), launch.calls, launch.writes[0].type)

        return [partial(time_launch, launch, device.record([self._bind(launch)])) for launch in launches]

    def run(self, args: Sequence[Value]) -> tuple[Value, ...]:
        """The results are new tensors, which the device may still be computing."""
        plan, inputs = self._plan, list(flatten(tuple(args)) if tuple in map(type, args) else args)
        with self._loaded.lock:
            given = (
                pair for position, pair in enumerate(zip(plan.inputs, inputs)) if position not in self._loaded.weights
            )
            borrowed = [self._receive(*pair) for pair in given]
            for buffer in self._loaded.sizes:
                self._receive(buffer, np.array(self._sizes, np.int64))
            results = [DeviceTensor.empty(self._device, ty, pool=self._pool) for ty in self._types]
            for buffer, result in zip(plan.outputs, results):
                if buffer in self._in_place and buffer not in plan.inputs:
                    self._addresses[buffer] = result.address
            self.perform([self._addresses[buffer] for buffer in self._in_place])
            for buffer, result in zip(plan.outputs, results):
                if self._addresses[buffer] != result.address:
                    self._device.copy(result.address, self._addresses[buffer], result.nbytes)
            del borrowed
        return map_nest((inputs + results).__getitem__, plan.layout)

    def _receive(self, buffer: Buffer, value: Array | DeviceTensor) -> DeviceTensor | None:
        """Puts a value where the kernels will look for it. Gives the tensor that must outlive their launch."""
        if buffer in self._in_place and buffer in self._plan.inputs:
            if not isinstance(value, DeviceTensor):
                value = DeviceTensor.from_host(self._device, value, pool=self._pool)
            self._addresses[buffer] = value.address
            return value
        assert value.nbytes == evaluate_size(buffer.nbytes, self._sizes)
        if isinstance(value, DeviceTensor):
            self._device.copy(self._addresses[buffer], value.address, value.nbytes)
        else:
            self._device.upload(self._addresses[buffer], np.ascontiguousarray(value))
        return None

    def _bind(self, launch: Launch) -> BoundLaunch:
        def point_to(buffer: Buffer, writable: bool = False) -> Pointer:
            address, nbytes = self._addresses.get(buffer, 0), evaluate_size(buffer.nbytes, self._sizes)
            is_fresh = writable and buffer is not self._plan.fault
            return Pointer(address, nbytes, writable, is_fresh, self._in_place.get(buffer))

        fault = [self._plan.fault] if self._plan.fault and launch.kernel.can_fault else []
        written = (point_to(buffer, writable=True) for buffer in (*launch.writes, *fault))
        kernel = replace(launch.kernel, grid=tuple(evaluate_size(side, self._sizes) for side in launch.kernel.grid))
        return BoundLaunch(kernel, (*map(point_to, (*launch.reads, *self._loaded.sizes * kernel.varies)), *written))

    def perform(self, addresses: Sequence[int]) -> None:
        if not self._steps:
            return
        if self._plan.fault and self._loaded.may_have_faulted:
            self._receive(self._plan.fault, _ZERO)
        self._loaded.may_have_faulted = True
        for step in self._steps:
            if isinstance(step, HostCall):
                self._call_host(step)
            else:
                step(addresses)
        self._check_fault()
        self._loaded.may_have_faulted = False

    def _check_fault(self) -> None:
        if self._plan.fault and self._read(self._plan.fault):
            raise RelayRuntimeError("a kernel met an invalid index or divisor")

    def _read(self, buffer: Buffer) -> Array:
        array = np.empty(bind_type(buffer.type, self._sizes).concrete_shape, dtypes.to_numpy(buffer.type.dtype))
        self._device.download(array, self._addresses[buffer])
        return array

    def _call_host(self, step: HostCall) -> None:
        self._check_fault()
        arrays = map(self._read, step.reads)
        args = [unflatten(arg.checked_type, arrays) for arg in step.call.args]
        result = self._loaded.source.fall_back(step.call, *args)
        for buffer, array in zip(step.writes, flatten(result), strict=True):
            self._receive(buffer, array)
