"""The CUDA targets. Control flow and data types stay with the machine, and tensors stay on the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

from relay.codegen.lowering import lower_region
from relay.cuda import dlpack
from relay.cuda.device import OutOfMemory
from relay.cuda.loaded_plan import CudaPlan
from relay.cuda.memory import MemoryPool, reclaim
from relay.cuda.schedule import CudaSchedule
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor, Role
from relay.interp.compilers import RUNNERS
from relay.interp.regions import Region, is_small_constant
from relay.interp.runner import RegionBackend, Runner
from relay.interp.specialization import Input, Nest
from relay.interp.values import Value, flatten, to_host
from relay.ir import dtypes
from relay.ir.module import IRModule
from relay.ir.nodes import Constant
from relay.ir.rewrites.straight_calls import inline_straight_calls
from relay.ir.tensor import Array, Tensor
from relay.ir.types import TensorType


class CudaBackend(RegionBackend):
    fallback_notice = "has no CUDA kernel here, so it runs on the host"
    own_faults = (OutOfMemory,)
    embeds = staticmethod(is_small_constant)
    """A larger constant is a weight on the device, which plans share."""

    def __init__(self, target: str, device_index: int = 0, *, tf32: bool = False) -> None:
        super().__init__()
        self.device, self.tf32 = open_device(target, device_index), tf32
        self._place = target, device_index
        self.pool = MemoryPool(self.device)
        self.runners: WeakSet[Runner] = WeakSet()
        self._constants: dict[Constant, Value] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), tf32=self.tf32), self._place

    def prepare(self, module: IRModule) -> IRModule:
        return inline_straight_calls(module, keep_compilers=bool(RUNNERS))

    def make_action(self, region: Region) -> Callable[..., tuple[Value, ...]]:
        self.runners.add(runner := _Runner(self, region))
        return runner.run

    def get_signature(self, tensor: Value) -> Hashable:
        return tensor.signature if type(tensor) is DeviceTensor else (tensor.shape, tensor.dtype)

    def describe_input(self, tensor: Value) -> Input:
        is_weight = type(tensor) is DeviceTensor and tensor.role is Role.WEIGHT
        ty = TensorType(tensor.shape, dtypes.from_numpy(tensor.dtype))
        return Input(ty, None, tensor.signature if is_weight else None)

    def plan_region(self, region: Region, inputs: tuple[Nest[Input], ...]) -> CudaPlan:
        plan = lower_region(region, inputs, CudaSchedule(self.device.chip, self.tf32))
        return CudaPlan(plan, self.pool, self.fall_back, self.costs)

    def constant(self, constant: Constant) -> Value:
        if constant not in self._constants:
            self._constants[constant] = constant.array if self.embeds(constant) else self.weight(constant.array)
        return self._constants[constant]

    def is_true(self, condition: Value) -> bool:
        return bool(to_host(condition))

    def weight(self, value: Value) -> Value:
        """A copy, so that nothing can change it behind the plans that have folded it."""
        copy = self._upload_tensor(value, Role.WEIGHT, None)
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
            tensor = self._upload_tensor(tensor, Role.SHARED, self.pool)
        tensor.role = Role.SHARED
        self.device.synchronize()  # The caller may then change or free the inputs, on any stream.
        return tensor

    def _upload_tensor(self, tensor: Array | DeviceTensor, role: Role, pool: MemoryPool | None) -> DeviceTensor:
        if isinstance(tensor, DeviceTensor):
            return tensor.copy(role, pool)
        return DeviceTensor.from_host(self.device, tensor, role, pool)


class _Runner(Runner):
    backend: CudaBackend

    def run_plan(self, args: list[Value]) -> tuple[Value, ...]:
        try:
            return super().run_plan(args.copy())
        except OutOfMemory:
            for runner in list(self.backend.runners):
                runner.unbind_plans()
        reclaim(self.backend.device)
        return super().run_plan(args)


def _download(copy: Callable[[Value], Value], tensor: Array | DeviceTensor) -> Value:
    return tensor.numpy().view(Tensor) if isinstance(tensor, DeviceTensor) else copy(tensor)
