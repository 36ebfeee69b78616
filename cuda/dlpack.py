"""DLPack's capsules, through which tensors pass between libraries without a copy."""

import ctypes
import sys
from contextlib import AbstractContextManager, nullcontext
from ctypes import POINTER, Structure, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p, py_object
from types import SimpleNamespace
from typing import Any

import numpy as np

from relay.ir import dtypes
from relay.ir.errors import RelayRuntimeError
from relay.ir.types import TensorType

CUDA = 2
HOST = (1, 0)
"""The type and index of the device that is the CPU."""

_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6, "e4m3_float": 10, "e5m2_float": 12}
_FORMATS = {
    dtype: (_CODES[dtype.rstrip("0123456789")], dtypes.bits(dtype), 1)
    for dtype in dtypes.RUNNABLE
    if dtype not in dtypes.NIBBLES  # DLPack has two in a byte.
}
_DTYPES = {code_bits_lanes: dtype for dtype, code_bits_lanes in _FORMATS.items()}


class _Header(Structure):
    """`DLTensor`, with which an unversioned capsule's `DLManagedTensor` begins."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_contents = ctypes.PYFUNCTYPE(POINTER(_Header), py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def pack(ty: TensorType, address: int, device: tuple[int, int], owner: object) -> Any:
    """A capsule that keeps `owner` alive. NumPy makes it, without reading the memory, and so supplies its deleter."""
    if ty.dtype not in _FORMATS:
        raise BufferError(f"a tensor of {ty.dtype} cannot be shared; numpy() copies it to the host")
    interface = {"version": 3, "shape": ty.shape, "typestr": f"<u{dtypes.itemsize(ty.dtype)}", "data": (address, False)}
    capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).__dlpack__()
    header = _contents(capsule, b"dltensor").contents
    header.device_type, header.device_id = device
    header.code, header.bits, header.lanes = _FORMATS[ty.dtype]
    return capsule


def select_export_device(source: Any) -> AbstractContextManager[object]:
    """PyTorch exports only from its current device, of which it keeps a note of its own beside the driver's."""
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.Tensor) and source.is_cuda:
        return torch.cuda.device(source.device)
    return nullcontext()


def unpack(capsule: object) -> tuple[TensorType, int, bool]:
    """A tensor's type, its address, and whether it is dense and row-major. It is valid while the capsule lives."""
    header = _contents(capsule, b"dltensor").contents
    dtype = _DTYPES.get((header.code, header.bits, header.lanes))
    if dtype is None:
        raise RelayRuntimeError(f"has a dtype that Relay lacks: DLPack's code {header.code}, of {header.bits} bits")
    shape = header.shape[: header.ndim]
    is_dense, expected = True, 1
    if header.strides and 0 not in shape:
        for size, stride in zip(reversed(shape), reversed(header.strides[: header.ndim])):
            is_dense &= size == 1 or stride == expected
            expected *= size
    return TensorType(shape, dtype), (header.data or 0) + header.byte_offset, is_dense
