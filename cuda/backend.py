"""The CUDA targets. Control flow and data types stay with the machine, and tensors stay on the device."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any
from weakref import WeakSet

from relay.cuda import dlpack
from relay.cuda.memory import Pool
from relay.cuda.regions import Region, is_embedded, merge_steps
from relay.cuda.runner import Runner
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor, Role, on_host
from relay.interp.backend import Backend, is_volatile
from relay.interp.code import APPLY, Draft
from relay.interp.compilers import RUNNERS
from relay.interp.operation import Operation
from relay.interp.values import Value, flatten, is_tensor
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Var
from relay.ir.op import op_name
from relay.ir.passes.straight_calls import inline_straight_calls
from relay.ir.tensor import Array, Tensor


class CudaBackend(Backend):
    def __init__(self, target: str, device_index: int = 0, *, tf32: bool = False) -> None:
        self.device, self.tf32 = open_device(target, device_index), tf32
        self._place = target, device_index
        self.pool = Pool(self.device)
        self.runners: WeakSet[Runner] = WeakSet()
        self._constants: dict[Constant, Value] = {}
        self._announced: set[str | None] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), tf32=self.tf32), self._place

    def prepare(self, module: IRModule) -> IRModule:
        return inline_straight_calls(module, keep_compilers=bool(RUNNERS))

    def revise(self, steps: list[Draft]) -> list[Draft]:
        return merge_steps(steps, self.action)

    def action(self, region: Region) -> Callable[..., tuple[Value, ...]]:
        return Runner(self, region).run

    def operation(self, call: Call) -> Callable[..., Value]:
        """A call that runs apart from any region, such as one in a generic function, is a region of its own."""
        if is_volatile(call):
            return partial(self.fall_back, call)

        @cache
        def alone(arity: int) -> Callable[..., tuple[Value, ...]]:
            return self.action(Region([Draft(APPLY, call, None, [Var("operand") for _ in range(arity)], call)], [call]))

        return lambda *args: alone(len(args))(*args)[0]

    def constant(self, constant: Constant) -> Value:
        if constant not in self._constants:
            self._constants[constant] = constant.array if is_embedded(constant) else self.weight(constant.array)
        return self._constants[constant]

    def is_true(self, condition: Value) -> bool:
        return bool(on_host(condition))

    def weight(self, value: Value) -> Value:
        """A copy, so that nothing can change it behind the plans that have folded it."""
        if isinstance(value, tuple):
            return tuple(map(self.weight, value))
        if not is_tensor(value):
            return value
        copy = self._copied(value, Role.WEIGHT, None)
        if isinstance(value, DeviceTensor):
            self.device.synchronize()  # The caller may then change or free the original, on any stream.
        return copy

    def copy(self, tensor: Value) -> Value:
        copy = super().copy(tensor)
        if isinstance(tensor, DeviceTensor):
            self.device.synchronize()  # The caller may then change or free the original, on any stream.
        return copy

    def borrow(self, given: object) -> DeviceTensor | None:
        if isinstance(given, DeviceTensor):
            return given if given.device is self.device else None
        place = given.__dlpack_device__() if hasattr(given, "__dlpack_device__") else dlpack.HOST
        is_here = dlpack.HOST != place == self.device.dlpack_id
        return DeviceTensor.from_dlpack(self.device, given, self.pool) if is_here else None

    def exporter(self, inputs: Sequence[Value]) -> Callable[[Value], Value]:
        """Results stay on the device if the caller had an input there."""
        stays = any(type(value) is DeviceTensor and value.role is Role.SHARED for value in flatten(tuple(inputs)))
        return self._share if stays else partial(_download, super().exporter(inputs))

    def _share(self, tensor: Array | DeviceTensor) -> DeviceTensor:
        if not isinstance(tensor, DeviceTensor) or tensor.role is not Role.INTERMEDIATE:
            tensor = self._copied(tensor, Role.SHARED, self.pool)
        tensor.role = Role.SHARED
        self.device.synchronize()  # The caller may then change or free the inputs, on any stream.
        return tensor

    def _copied(self, tensor: Array | DeviceTensor, role: Role, pool: Pool | None) -> DeviceTensor:
        if isinstance(tensor, DeviceTensor):
            return tensor.copy(role, pool)
        return DeviceTensor.from_host(self.device, tensor, role, pool)

    def fall_back(self, call: Call, *args: Value) -> Value:
        """Computes a call with NumPy, and says so the first time."""
        result = Operation(call).run(*on_host(args))
        if (name := op_name(call)) not in self._announced:
            self._announced.add(name)
            place = call.span or "relay"
            logging.getLogger("relay").warning("%s: %s has no CUDA kernel here, so it runs on the host", place, name)
        return result


def _download(copy: Callable[[Value], Value], tensor: Array | DeviceTensor) -> Value:
    return tensor.numpy().view(Tensor) if isinstance(tensor, DeviceTensor) else copy(tensor)
