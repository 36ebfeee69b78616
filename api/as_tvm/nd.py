"""`tvm.nd`, with the one function of TVM's C library by which scripts fill an array."""

import ctypes
from types import SimpleNamespace

import numpy as np

from relay.ir.errors import require
from relay.ir.tensor import Tensor
from relay.nd import *  # noqa: F403


def _copy_from_bytes(handle: Tensor, data: ctypes.c_void_p, nbytes: ctypes.c_size_t | int) -> int:
    count = getattr(nbytes, "value", nbytes)
    require(count == handle.nbytes, f"{count} bytes cannot fill an array of {handle.nbytes}")
    handle.flat[:] = np.frombuffer(ctypes.string_at(data, handle.nbytes), handle.dtype)
    return 0


def check_call(status: int) -> None:
    require(not status, f"the call gave the status {status}")


_LIB = SimpleNamespace(TVMArrayCopyFromBytes=_copy_from_bytes)
Tensor.handle = property(lambda tensor: tensor)  # type: ignore[attr-defined]
