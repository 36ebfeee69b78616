"""The table of NumPy kernels.

A kernel has its operator's signature. Its inputs are arrays (or tuples of them) that have passed the type rule, and its
attributes are complete. It must not write to an input, but may return one or a view of one. The interpreter converts
the result to the dtype that the type rule gives, so a kernel may compute in a wider one. 4-bit integers arrive as
8-bit ones.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from relay.ir import dtypes
from relay.ir.errors import require
from relay.ir.op import OperatorTable
from relay.ir.tensor import Array

KERNELS = OperatorTable[Callable[..., Any]]("a kernel for", "relay.interp.kernels")
kernel = KERNELS.register
"""`@kernel(*names)` registers a function as the meaning of those operators."""


def kernels() -> Mapping[str, Callable[..., Any]]:
    return KERNELS.entries


def require_few_axes(most: int, *arrays: Array) -> None:
    """Some of NumPy's functions take fewer axes than an array may have."""
    rank = max(array.ndim for array in arrays)
    require(rank <= most, f"an input has {rank} axes, and this operator runs on at most {most}")


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu" and array.dtype.type.__name__ not in dtypes.NIBBLES


def unpack_int4(array: Array) -> Array:
    """4-bit integers as 8-bit ones, for which NumPy has arithmetic."""
    name = array.dtype.type.__name__
    return array.astype(name.replace("4", "8")) if name in dtypes.NIBBLES else array


def widen_float(array: Array) -> Array:
    """A float narrower than float32 as float32, in which sums and products of it are accumulated."""
    return array.astype(np.float32) if array.itemsize < 4 and is_float(array) else array


def convert_array(array: Array, dtype: str) -> Array:
    """`array` in the Relay dtype `dtype`. The empty dtype changes nothing."""
    return array.astype(dtypes.to_numpy(dtype), copy=False) if dtype else array
