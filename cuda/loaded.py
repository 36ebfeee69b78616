"""A plan on a device: its arena, its weights, and the recorded launches that each run replays."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import numpy as np

from relay.cuda.arena import plan_arena
from relay.cuda.device import BoundLaunch, Pointer, Replay
from relay.cuda.memory import Allocation, Pool
from relay.cuda.plan import Buffer, HostCall, Launch, Plan, Step, nested
from relay.cuda.tensors import DeviceTensor
from relay.interp.values import Value, flatten
from relay.ir import dtypes
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array
from relay.ir.types import TensorType

_IN_PLACE_BYTES = 1 << 20
"""An input or output this large is used where it lies. A smaller one is copied, so its launches never change."""
_ZERO = np.zeros((), np.int32)


class LoadedPlan:
    """`weights` are the inputs, by position, that never change. `fall_back(call, *args)` runs on the host."""

    def __init__(
        self, plan: Plan, weights: Mapping[int, DeviceTensor], pool: Pool, fall_back: Callable[..., Value]
    ) -> None:
        self.plan, self._weights, self._fall_back = plan, weights, fall_back
        self._pool, self._device = pool, pool.device
        self._varying = [(position, buffer) for position, buffer in enumerate(plan.inputs) if position not in weights]
        self._computed = {buffer for step in plan.steps for buffer in step.writes}.intersection(plan.outputs)
        ends = (*(buffer for _, buffer in self._varying), *self._computed)
        large = [buffer for buffer in ends if buffer.type.nbytes >= _IN_PLACE_BYTES]
        self._in_place = {buffer: slot for slot, buffer in enumerate(large)}
        self._addresses = {plan.inputs[position]: weight.address for position, weight in weights.items()}
        arena = plan_arena(plan, {*self._in_place, *self._addresses})
        self._arena = Allocation(self._device, arena.nbytes)
        for buffer, offset in arena.offsets.items():
            self._addresses[buffer] = self._arena.address + offset
            if buffer.constant is not None:
                self._write(buffer, buffer.constant)
        self._may_have_faulted = True
        self._lock = threading.Lock()
        self._steps = self._record(plan.steps)
        self._perform(self._record(plan.setup), ())

    def run(self, inputs: Sequence[Array | DeviceTensor], types: Sequence[TensorType]) -> list[DeviceTensor]:
        """New tensors of `types`, which the device may still be computing."""
        with self._lock:
            borrowed = [self._receive(buffer, inputs[position]) for position, buffer in self._varying]
            results = [DeviceTensor.empty(self._device, ty, pool=self._pool) for ty in types]
            for buffer, result in zip(self.plan.outputs, results):
                if buffer in self._in_place and buffer in self._computed:
                    self._addresses[buffer] = result.address
            self._perform(self._steps, [self._addresses[buffer] for buffer in self._in_place])
            for buffer, result in zip(self.plan.outputs, results):
                if self._addresses[buffer] != result.address:
                    self._device.copy(result.address, self._addresses[buffer], result.nbytes)
            del borrowed
            return results

    def _receive(self, buffer: Buffer, value: Array | DeviceTensor) -> DeviceTensor | None:
        """Puts an input where the kernels will look for it. Gives the tensor that must outlive their launch."""
        if buffer in self._in_place:
            if not isinstance(value, DeviceTensor):
                value = DeviceTensor.from_host(self._device, value, pool=self._pool)
            self._addresses[buffer] = value.address
            return value
        if isinstance(value, DeviceTensor):
            self._device.copy(self._addresses[buffer], value.address, value.nbytes)
        else:
            self._write(buffer, value)
        return None

    def _record(self, steps: Sequence[Step]) -> list[Replay | HostCall]:
        """`steps`, with one replay for each unbroken run of launches."""
        recorded: list[Replay | HostCall] = []
        for on_device, group in groupby(steps, lambda step: isinstance(step, Launch)):
            if on_device:
                recorded.append(self._device.record([self._bind(step) for step in group if isinstance(step, Launch)]))
            else:
                recorded += (step for step in group if isinstance(step, HostCall))
        return recorded

    def _bind(self, launch: Launch) -> BoundLaunch:
        def pointer(buffer: Buffer, writable: bool = False) -> Pointer:
            address, slot = self._addresses.get(buffer, 0), self._in_place.get(buffer)
            is_fresh = writable and buffer is not self.plan.fault
            return Pointer(address, buffer.type.nbytes, writable, is_fresh, slot)

        fault = [self.plan.fault] if self.plan.fault and launch.kernel.can_fault else []
        written = (pointer(buffer, writable=True) for buffer in (*launch.writes, *fault))
        return BoundLaunch(launch.kernel, (*map(pointer, launch.reads), *written))

    def _perform(self, steps: Sequence[Replay | HostCall], addresses: Sequence[int]) -> None:
        if not steps:
            return
        if self.plan.fault and self._may_have_faulted:
            self._write(self.plan.fault, _ZERO)
        self._may_have_faulted = True
        for step in steps:
            if isinstance(step, HostCall):
                self._call_host(step)
            else:
                step(addresses)
        self._check_fault()
        self._may_have_faulted = False

    def _check_fault(self) -> None:
        if self.plan.fault and self._read(self.plan.fault):
            raise RelayRuntimeError("a kernel met an invalid index or divisor")

    def _read(self, buffer: Buffer) -> Array:
        array = np.empty(buffer.type.concrete_shape, dtypes.to_numpy(buffer.type.dtype))
        self._device.download(array, self._addresses[buffer])
        return array

    def _write(self, buffer: Buffer, array: Array) -> None:
        assert array.nbytes == buffer.type.nbytes
        self._device.upload(self._addresses[buffer], np.ascontiguousarray(array))

    def _call_host(self, step: HostCall) -> None:
        self._check_fault()
        arrays = map(self._read, step.reads)
        result = self._fall_back(step.call, *[nested(arg.checked_type, arrays) for arg in step.call.args])
        for buffer, array in zip(step.writes, flatten(result), strict=True):
            self._write(buffer, array)
