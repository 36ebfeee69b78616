"""Tensors in a device's memory."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum
from math import prod
from typing import Any

import numpy as np

from relay.cuda import dlpack
from relay.cuda.device import ALIGNMENT, CudaDevice
from relay.cuda.memory import Allocation, MemoryPool
from relay.ir import dtypes
from relay.ir.errors import RelayRuntimeError
from relay.ir.tensor import Array
from relay.ir.types import TensorType


class Role(Enum):
    INTERMEDIATE = "only the running program has it"
    WEIGHT = "it is the same in every call, and no caller can reach it"
    SHARED = "a caller has it, and may change it between calls"


class DeviceTensor:
    """A dense tensor on a device. `numpy()` copies it to the host, and `torch.from_dlpack` shares it."""

    __slots__ = ("_owner", "address", "device", "dtype", "nbytes", "role", "shape", "signature", "type")

    def __init__(self, device: CudaDevice, ty: TensorType, address: int, owner: object, role: Role) -> None:
        self.device, self.type, self.address, self._owner, self.role = device, ty, address, owner, role
        self.shape, self.dtype = ty.concrete_shape, dtypes.to_numpy(ty.dtype)
        self.nbytes = prod(self.shape) * self.dtype.itemsize
        self.signature: Hashable = object() if role is Role.WEIGHT else (self.shape, self.dtype)
        """What a loaded plan must have been made for: any tensor like this one, or else this very weight."""

    @classmethod
    def empty(
        cls, device: CudaDevice, ty: TensorType, role: Role = Role.INTERMEDIATE, pool: MemoryPool | None = None
    ) -> DeviceTensor:
        memory = Allocation(device, ty.nbytes, pool)
        return cls(device, ty, memory.address, memory, role)

    @classmethod
    def from_host(
        cls, device: CudaDevice, array: Array, role: Role = Role.SHARED, pool: MemoryPool | None = None
    ) -> DeviceTensor:
        tensor = cls.empty(device, TensorType(array.shape, dtypes.from_numpy(array.dtype)), role, pool)
        device.upload(tensor.address, np.ascontiguousarray(array))
        return tensor

    @classmethod
    def from_dlpack(cls, device: CudaDevice, source: Any, pool: MemoryPool | None = None) -> DeviceTensor:
        """Borrows the memory of another library's tensor, which is on `device`."""
        try:
            with device.current(), dlpack.select_export_device(source):
                capsule = source.__dlpack__(stream=device.stream)
        except (BufferError, RuntimeError) as error:
            raise RelayRuntimeError(f"cannot be shared: {error}") from error
        ty, address, is_dense = dlpack.unpack(capsule)
        if not is_dense:
            raise RelayRuntimeError(f"is on {device}, but is not contiguous")
        tensor = cls(device, ty, address, capsule, Role.SHARED)
        return tensor.copy(pool=pool) if address % ALIGNMENT else tensor

    def copy(self, role: Role = Role.SHARED, pool: MemoryPool | None = None) -> DeviceTensor:
        twin = DeviceTensor.empty(self.device, self.type, role, pool)
        self.device.copy(twin.address, self.address, self.nbytes)
        return twin

    def numpy(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        self.device.download(array, self.address)
        return array

    asnumpy = numpy

    def __reduce__(self) -> tuple[Any, ...]:
        """It comes back on the host, since its address means nothing to another process."""
        return np.asarray, (self.numpy(),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a tensor on {self.device} can only be copied to the host")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device.dlpack_id

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.device.dlpack_id:
            raise BufferError(f"this tensor is on {self.device}; numpy() copies it to the host")
        tensor = self.copy() if copy else self
        if stream not in (None, -1, self.device.stream):
            self.device.synchronize()
        if isinstance(tensor._owner, Allocation):  # Whatever `stream` says, the consumer may go on to use another.
            tensor._owner.block.is_lent = True
        return dlpack.pack(tensor.type, tensor.address, self.device.dlpack_id, tensor)

    def __repr__(self) -> str:
        return f"<{self.type} on {self.device}>"
