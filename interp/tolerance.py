"""When two tensors count as the same."""

from typing import NamedTuple

import numpy as np

from relay.ir import dtypes
from relay.ir.tensor import Array

RTOL = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 3e-2}
_FLOAT8_RTOL = 0.25
_LEAST_MAGNITUDE = 1e-2


class Tolerance(NamedTuple):
    """A float may be off by `atol + rtol * abs(expected)`, and an integer by `steps`. NaN equals NaN."""

    rtol: float | None = None
    """By default it depends on the dtype."""
    atol: float | None = None
    steps: float = 0
    is_scaled: bool = False
    """For what a network computes, whose sums cancel: by default `atol` is then `rtol` times the median magnitude."""

    def allows(self, actual: Array, expected: Array) -> Array:
        """For each element, whether it is close enough."""
        floats = [name for each in (actual, expected) if dtypes.is_float(name := dtypes.from_numpy(each.dtype))]
        if not floats:
            is_exact = not self.steps or actual.dtype == bool  # One step would let every truth value pass.
            return np.asarray(actual == expected if is_exact else distance(actual, expected) <= self.steps)
        usual = max(RTOL.get(name, _FLOAT8_RTOL if self.is_scaled else 0) for name in floats)
        rtol = usual if self.rtol is None else self.rtol
        with np.errstate(all="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            atol = rtol * self._magnitude(expected) if self.atol is None else self.atol
            return np.asarray(np.isclose(actual, expected, rtol, atol, equal_nan=True))

    def _magnitude(self, expected: Array) -> float:
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)]) if self.is_scaled else ()
        return max(float(np.median(sizes)) if len(sizes) else 0, _LEAST_MAGNITUDE)


def distance(actual: Array, expected: Array) -> Array:
    """How far apart each pair of elements is. It is 0 for equal infinities and for two NaNs."""
    if {actual.dtype.kind, expected.dtype.kind} <= set("iu") and np.result_type(actual, expected).kind in "iu":
        # The difference of two integers always fits in 64 unsigned bits, but not in a float.
        greater, less = np.maximum(actual, expected), np.minimum(actual, expected)
        return np.asarray(np.subtract(greater, less, dtype=np.uint64, casting="unsafe"))
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        return np.where((actual == expected) | (np.isnan(actual) & np.isnan(expected)), 0, np.abs(actual - expected))
