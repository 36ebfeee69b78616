"""When two tensors count as the same."""

import math
import re
from typing import NamedTuple

import ml_dtypes
import numpy as np

from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.tensor import Array

RTOL = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 3e-2}
_FLOAT8_RTOL = 0.25
_LEAST_MAGNITUDE = 1e-2
_LEAST_MASK = 32
"""Attention masks are as small as -100. Below this, values that stand apart are more often data amid rounding noise."""


class Tolerance(NamedTuple):
    """A float may be off by `atol + rtol * abs(expected)`, and an integer by `steps`. NaN equals NaN."""

    rtol: float | None = None
    """By default it depends on the dtype."""
    atol: float | None = None
    steps: float = 0
    is_scaled: bool = False
    """For what a network computes, whose sums cancel: by default `atol` is then `rtol` times a typical magnitude."""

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
            if self.atol is not None:
                atol = self.atol
            elif self.is_scaled:
                spacing = max(float(ml_dtypes.finfo(dtypes.to_numpy(name)).smallest_subnormal) for name in floats)
                atol = max(rtol * _typical_magnitude(expected), spacing if rtol else 0)
            else:
                atol = rtol * _LEAST_MAGNITUDE
            return np.asarray(np.isclose(actual, expected, rtol, atol, equal_nan=True))


def measure_relative_error(actual: Array, expected: Array) -> float:
    """The least `rtol` of a scaled tolerance that allows every element. It is infinite if one is NaN and one is not."""
    errors = distance(actual, expected)
    if not errors.any():
        return 0
    with np.errstate(all="ignore"):
        sizes = np.abs(expected.astype(np.float64))
        largest = float((errors / (sizes + _typical_magnitude(sizes)))[errors != 0].max())
    return math.inf if math.isnan(largest) else largest


def _typical_magnitude(tensor: Array) -> float:
    """The median of the magnitudes that are neither zero nor a mask's."""
    sizes = np.sort(np.abs(tensor[np.isfinite(tensor) & (tensor != 0)]))
    while sizes.size and (median := sizes[sizes.size // 2]) >= _LEAST_MASK:
        # Data that is spread out has values a little below its median. A mask has a gap there.
        far_below, below = np.searchsorted(sizes, [median / 8, median / 2], side="right")
        if 10 * (below - far_below) > far_below:
            break
        sizes = sizes[:below]
    if not sizes.size:
        return 0
    # Where most values are tiny beside the largest, as after a softmax, they carry its rounding errors.
    return float(max(np.median(sizes), _LEAST_MAGNITUDE * min(sizes[-1], 1)))


def distance(actual: Array, expected: Array) -> Array:
    """How far apart each pair of elements is. It is 0 for equal infinities and for two NaNs."""
    if {actual.dtype.kind, expected.dtype.kind} <= set("iu") and np.result_type(actual, expected).kind in "iu":
        # The difference of two integers always fits in 64 unsigned bits, but not in a float.
        greater, less = np.maximum(actual, expected), np.minimum(actual, expected)
        return np.asarray(np.subtract(greater, less, dtype=np.uint64, casting="unsafe"))
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        return np.where((actual == expected) | (np.isnan(actual) & np.isnan(expected)), 0, np.abs(actual - expected))


def parse_tolerance(text: str) -> Tolerance:
    complaint = RelayError("expected rtol=NUMBER, atol=NUMBER or steps=NUMBER, with numbers that are not negative")
    given: dict[str, float] = {}
    for setting in re.split(r"[,\s]+", text):
        name, _, number = setting.partition("=")
        try:
            bound = float(number)
        except ValueError:
            raise complaint from None
        if name not in ("rtol", "atol", "steps") or name in given or not 0 <= bound < math.inf:
            raise complaint
        given[name] = bound
    return Tolerance(given.get("rtol"), given.get("atol"), given.get("steps", 0))
