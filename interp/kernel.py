"""The table of NumPy kernels.

A kernel has its operator's signature. Its inputs are arrays (or tuples of them) that have passed the type rule, and its
attributes are complete. It must not write to an input, but may return one or a view of one. The interpreter converts
the result to the dtype that the type rule gives, so a kernel may compute in a wider one. 4-bit integers arrive as
8-bit ones.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from relay.interp.halves import to_half, to_single
from relay.ir import dtypes
from relay.ir.op import OperatorTable
from relay.ir.tensor import Array

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

KERNELS = OperatorTable[Callable[..., Any]]("a kernel for", "relay.interp.kernels")

POINTWISE: set[str] = set()
"""The operators whose kernels make each element from those in its place alone, and so can work on any block."""
FRESH: set[str] = set()
"""The operators whose kernels never return an input or a view of one, so that a later step may overwrite the result."""


def kernel(*names: str, pointwise: bool = False, fresh: bool = False) -> Callable[[Kernel], Kernel]:
    """Registers the decorated function as the meaning of the operators `names`."""

    def register(function: Kernel) -> Kernel:
        for name in names:
            KERNELS.add(name, function)
        for facts in (POINTWISE, FRESH):
            facts.difference_update(names)  # They may have held of an earlier kernel.
        POINTWISE.update(names if pointwise else ())
        FRESH.update(names if fresh or takes_out(function) else ())
        return function

    return register


def takes_out(function: Callable[..., Any]) -> bool:
    """Whether a pointwise kernel is like a ufunc: given `out`, which may be an input, it writes its result there."""
    return isinstance(function, np.ufunc) or getattr(function, "takes_out", False)


def with_out(function: Kernel) -> Kernel:
    """Says that a kernel has the further parameter `out`, which is row-major, and float32 or float64."""
    function.takes_out = True  # type: ignore[attr-defined]
    return function


def kernels() -> Mapping[str, Callable[..., Any]]:
    return KERNELS.entries


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu" and array.dtype.type.__name__ not in dtypes.NIBBLES


def unpack_int4(array: Array) -> Array:
    """4-bit integers as 8-bit ones, for which NumPy has arithmetic."""
    name = array.dtype.type.__name__
    return array.astype(name.replace("4", "8")) if name in dtypes.NIBBLES else array


def widen_float(array: Array) -> Array:
    """A float narrower than float32 as float32, in which sums and products of it are accumulated."""
    return to_single(array) if array.itemsize < 4 and is_float(array) else array


def convert_array(array: Array, dtype: str) -> Array:
    """`array` in the Relay dtype `dtype`. The empty dtype changes nothing."""
    if dtype in ("float16", "float32"):
        return to_half(array) if dtype == "float16" else to_single(array)
    return array.astype(dtypes.to_numpy(dtype), copy=False) if dtype else array
