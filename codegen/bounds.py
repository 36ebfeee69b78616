"""The least and the greatest value of an integer expression, from dtypes and the contents of constants."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from relay.codegen.evaluation import evaluate_tensor
from relay.codegen.indices import Index
from relay.codegen.scalars import TRUE, Literal, Scalar
from relay.codegen.tensors import Load
from relay.interp.sizes import lower_bound, upper_bound
from relay.ir import dtypes
from relay.ir.traversal import reachable

_LARGEST_READ = 1 << 17
"""Elements in a constant that is worth looking through."""


class Bounds(NamedTuple):
    low: int
    high: int

    def is_within(self, other: Bounds) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


def get_range(dtype: str) -> Bounds:
    return Bounds(0, 1) if dtype == "bool" else Bounds(*dtypes.integer_range(dtype))


def _enclose(*numbers: int) -> Bounds:
    return Bounds(min(numbers), max(numbers))


def _bound_at_corners(function: Callable[..., int]) -> Callable[..., Bounds]:
    """For a function that is monotonic in each argument."""
    return lambda *args: _enclose(*(function(*corner) for corner in product(*args)))


def _bound_shift(function: Callable[[int, int], int]) -> Callable[[Bounds, Bounds], Bounds | None]:
    return lambda value, bits: _bound_at_corners(function)(value, bits) if bits.is_within(Bounds(0, 63)) else None


def _bound_requantize(value: Bounds, multiplier: Bounds, shift: Bounds) -> Bounds | None:
    if value.magnitude << max(shift.high, 0) >= 2**31:
        return None
    reach = (value.magnitude * multiplier.magnitude >> (31 - shift.high)) + 2
    return Bounds(-reach, reach)


_RULES: dict[str, Callable[..., Bounds | None]] = {
    "add": _bound_at_corners(operator.add),
    "subtract": _bound_at_corners(operator.sub),
    "multiply": _bound_at_corners(operator.mul),
    "multiply_add": _bound_at_corners(lambda lhs, rhs, total: lhs * rhs + total),
    "negative": _bound_at_corners(operator.neg),
    "maximum": _bound_at_corners(max),
    "minimum": _bound_at_corners(min),
    "left_shift": _bound_shift(operator.lshift),
    "right_shift": _bound_shift(operator.rshift),
    "abs": lambda value: Bounds(0, value.magnitude),
    "sign": lambda value: Bounds(-1, 1),
    "bitwise_and": lambda *args: next((Bounds(0, each.high) for each in args[::-1] if each.low >= 0), None),
    "bitwise_xor": lambda a, b: Bounds(0, 2 ** max(a.high, b.high).bit_length() - 1) if min(*a, *b) >= 0 else None,
    "divide": lambda lhs, rhs: _enclose(0, *lhs) if rhs.low > 0 else None,
    "select": lambda _, chosen, otherwise: _enclose(*chosen, *otherwise),
    "requantize": _bound_requantize,
    **dict.fromkeys(("cast", "element", "check", "position"), lambda *args: args[-1]),
}


class BoundsAnalysis:
    def __init__(self) -> None:
        self._exact: dict[Scalar, Bounds | None] = {}
        """Those of each value before it wraps to its dtype."""

    def assume(self, variable: Scalar, bounds: Bounds | None) -> None:
        self._exact[variable] = bounds

    def can_wrap(self, value: Scalar) -> bool:
        if value not in self._exact:
            for part in reachable([value], lambda part: () if part in self._exact else part.args):
                if part not in self._exact:
                    self._exact[part] = self._derive(part)
        exact = self._exact[value]
        return exact is None or not exact.is_within(get_range(value.dtype))

    def find(self, value: Scalar) -> Bounds:
        """`value` is an integer or a bool."""
        return get_range(value.dtype) if self.can_wrap(value) else self._exact[value]  # type: ignore[return-value]

    def _derive(self, value: Any) -> Bounds | None:
        if dtypes.is_float(value.dtype):
            return None
        if isinstance(value, Literal):
            return _enclose(int(value.value))
        if isinstance(value, Index):
            return Bounds(lower_bound(value.low), upper_bound(value.high))
        if value.opcode in ("counter", "quotient", "remainder"):
            return Bounds(0, upper_bound(value.detail.high))
        if isinstance(value, Load):
            if not (value.detail.fixed and value.detail.size <= _LARGEST_READ):
                return get_range(value.dtype)
            contents = evaluate_tensor(value.detail)
            return _enclose(int(contents.min()), int(contents.max()), *[0] * (value.args[1] is not TRUE))
        if value.opcode not in _RULES or any(dtypes.is_float(arg.dtype) for arg in value.args):
            return None
        return _RULES[value.opcode](*map(self.find, value.args))
