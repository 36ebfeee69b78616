"""TVM's `tvm.nd`. Its arrays are NumPy arrays here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relay.ir import dtypes
from relay.ir.tensor import Tensor
from relay.runtime.targets import Device, cpu, device

__all__ = ["Device", "NDArray", "array", "cpu", "cuda", "device", "empty"]

NDArray = Tensor


def array(arr: Any, device: object = None) -> Tensor:
    """A copy of `arr` that has `numpy()`, and whose dtype `relay.const` keeps. An executor moves it where it runs."""
    return np.array(arr).view(Tensor)


def empty(shape: Sequence[int], dtype: str = "float32", device: object = None) -> Tensor:
    return np.empty(shape, dtypes.to_numpy(dtypes.canonical(str(dtype)))).view(Tensor)


def cuda(dev_id: int = 0) -> Device:
    return device("cuda", dev_id)
