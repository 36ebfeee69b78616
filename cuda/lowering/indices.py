"""Index arithmetic: sums of bounded terms, simplified as they are built.

The simplifier is what makes a chain of reshapes free, and what shows that neighbouring elements are one aligned vector.
Division rounds down. The bounds also choose between 32 and 64 bits, for each expression by itself.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from relay.cuda.lowering.scalars import C_TYPES, FALSE, TRUE, Literal, Value, cast, every, function, literal, operate
from relay.ir.traversal import reachable


class Bounds(NamedTuple):
    """The `detail` of a term, which is never negative."""

    high: int
    divisor: int = 1


class Quotient(Value):
    __slots__ = ()


class Remainder(Value):
    __slots__ = ()


def _dtype(magnitude: int) -> str:
    return "int32" if magnitude < 2**31 else "int64"


class Index(Value):
    """`constant` plus each of `terms` times its factor."""

    __slots__ = ("constant", "high", "low", "step", "terms")
    constant: int
    terms: Mapping[Value, int]
    low: int
    high: int
    step: int
    """What the difference of any two of its values is a multiple of. Zero for a constant."""

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return _sum(tuple(self.terms.items()), self.constant + other) if other else self
        if self.args and other.args:
            return _rejoined(_combined(self, other, 1))
        return self + other.constant if self.args else other + self.constant

    def __mul__(self, scale: int) -> Index:
        if scale == 1:
            return self
        return _index({term: factor * scale for term, factor in self.terms.items()}, self.constant * scale)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> Index:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple[Index, Index]:
        if self.low >= 0 and self.high < divisor:
            return fixed(0), self
        whole, rest = _split(self, divisor)
        if rest.high < divisor:
            return whole, rest
        # (4x + y) // 8 is x // 2 where y < 4.
        for common in _common_factors(rest, divisor):
            coarse, fine = _split(rest, common)
            if fine.high < common:
                quotient, remainder = divmod(coarse, divisor // common)
                return _combined(whole, quotient, 1), _combined(fine, remainder, common)
        kind = "uint32" if rest.dtype == "int32" else "uint64"
        left = Remainder(f"{kind}({{0}}) % {divisor}u", (rest,), _dtype(divisor), Bounds(divisor - 1, divisor))
        high = rest.high // divisor
        times = Quotient(f"{kind}({{0}}) / {divisor}u", (rest,), _dtype(high), Bounds(high, divisor))
        return _combined(whole, _index({times: 1}), 1), _index({left: 1})

    def __lt__(self, other: Index | int) -> Value:
        difference = self - other
        if difference.high < 0 or difference.low >= 0:
            return TRUE if difference.high < 0 else FALSE
        # Dividing by a common factor gives the elements of one vector the same condition.
        for common in _common_factors(difference, abs(difference.terms[difference.args[0]])):
            coarse, fine = _split(difference, common)
            if fine.high < common:
                difference = coarse
                break
        return Value(f"{{0}} < {-difference.constant}", (difference - difference.constant,), "bool")

    def __ge__(self, other: Index | int) -> Value:
        return other - self < 1

    def number(self, dtype: str) -> Value:
        """This index as an element of a tensor."""
        return function(C_TYPES[dtype], dtype, self) if self.args else literal(self.constant, dtype)

    def within(self, size: int) -> Value:
        return every(self >= 0, self < size)


Point: TypeAlias = tuple[Index, ...]
Extents: TypeAlias = tuple[int, ...]


def _index(terms: Mapping[Value, int], constant: int = 0) -> Index:
    ordered = sorted((item for item in terms.items() if item[1]), key=lambda item: (-abs(item[1]), item[0].detail))
    return _sum(tuple(ordered), constant)


@lru_cache(maxsize=1 << 14)
def _sum(terms: tuple[tuple[Value, int], ...], constant: int) -> Index:
    reaches = [factor * term.detail.high for term, factor in terms]
    dtype = _dtype(abs(constant) + sum(map(abs, reaches)))
    parts = []
    for position, (_, factor) in enumerate(terms):
        name = f"{{{position}}}" if dtype == "int32" else f"int64({{{position}}})"
        parts.append({1: name, -1: f"-{name}"}.get(factor, f"{factor} * {name}"))
    text = " + ".join(parts + [str(constant)] * bool(constant or not parts)).replace("+ -", "- ")
    index = Index(text, tuple(term for term, _ in terms), dtype)
    index.constant, index.terms, index.step = constant, dict(terms), math.gcd(*(factor for _, factor in terms))
    index.low = constant + sum(reach for reach in reaches if reach < 0)
    index.high = constant + sum(reach for reach in reaches if reach > 0)
    return index


_one_at_a_time = threading.Lock()


@contextmanager
def interning() -> Iterator[None]:
    """Goes around a lowering. Equal expressions are one object only while no other thread is making any."""
    with _one_at_a_time:
        try:
            yield
        finally:
            _sum.cache_clear()  # It holds on to the tensors that indices were loaded from.


def _combined(lhs: Index, rhs: Index, scale: int) -> Index:
    terms = dict(lhs.terms)
    for term, factor in rhs.terms.items():
        terms[term] = terms.get(term, 0) + factor * scale
    return _index(terms, lhs.constant + rhs.constant * scale)


def _split(index: Index, divisor: int) -> tuple[Index, Index]:
    """`whole` and `rest` such that `index` is `whole * divisor + rest`, and the least `rest` is below `divisor`."""
    terms = index.terms.items()
    rest = _index({term: factor for term, factor in terms if factor % divisor}, index.constant)
    carried = rest.low // divisor
    whole = _index({term: factor // divisor for term, factor in terms if not factor % divisor}, carried)
    return whole, rest + -carried * divisor


def _common_factors(index: Index, number: int) -> list[int]:
    """What the larger terms of `index` may have in common with `number`, the greatest first."""
    return sorted(set(accumulate(index.terms.values(), math.gcd, initial=number)) - {1}, reverse=True)


def _rejoined(index: Index) -> Index:
    """Puts `x` in place of `x // n * n + x % n`."""
    terms = index.terms
    for term, factor in terms.items():
        if isinstance(term, Remainder):
            (dividend,), divisor = term.args, term.detail.divisor
            assert isinstance(dividend, Index)
            quotient = dividend // divisor
            if all(terms.get(part) == times * factor * divisor for part, times in quotient.terms.items()):
                rest = _combined(_index({**terms, term: 0}, index.constant), quotient, -factor * divisor)
                return _rejoined(_combined(rest, dividend, factor))
    return index


def fixed(position: int) -> Index:
    return _sum((), position)


def variable(name: str, size: int) -> Index:
    """A C++ variable that the kernel keeps from 0 up to `size`. Its type is `index_type(size)`."""
    return _index({Value(name, (), _dtype(size), Bounds(size - 1)): 1} if size > 1 else {})


def index_type(size: int) -> str:
    return "int" if _dtype(size) == "int32" else "int64"


def clamped(value: Value, size: int) -> Index:
    """The index from 0 up to `size` that is nearest to an integer."""
    if size <= 1:
        return fixed(0)
    if isinstance(value, Literal):
        return fixed(min(max(value.detail, 0), size - 1))
    if value.dtype not in ("int32", "int64", "uint64") or size >= 2**31:
        value = cast(value, "int64")
    nearest = operate("minimum", operate("maximum", value, 0), literal(size - 1, value.dtype))
    return _index({Value("{0}", (nearest,), _dtype(size), Bounds(size - 1)): 1})


def ravel(point: Sequence[Index], shape: Sequence[int]) -> Index:
    offset = fixed(0)
    for index, size in zip(point, shape, strict=True):
        offset = offset * size + index
    return offset


def unravel(offset: Index, shape: Sequence[int]) -> Point:
    """The point at `offset` in row-major order. Its first index is in range only if `offset` is."""
    if 0 in shape:
        return tuple(fixed(0) for _ in shape)
    point = []
    for size in reversed(shape[1:]):
        offset, index = divmod(offset, size)
        point.append(index)
    return (offset, *reversed(point)) if shape else ()


def moved(point: Point, axes: Iterable[int], indices: Iterable[Index]) -> Point:
    """`point` with `indices` along `axes`."""
    changes = dict(zip(axes, indices))
    return tuple(changes.get(axis, index) for axis, index in enumerate(point))


def without(shape: Extents, axes: Sequence[int]) -> Extents:
    """`shape` with a size of 1 along `axes`."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def inside(point: Iterable[Index], shape: Iterable[int]) -> Value:
    return every(*(index.within(size) for index, size in zip(point, shape, strict=True)))


def run_length(offset: Index, along: Index) -> int:
    """For how many steps of the variable `along` the offset moves to a near neighbour."""
    runs: dict[Value, int] = {}
    root: Value = offset
    for value in reachable([root], lambda value: value.args if isinstance(value, Index | Remainder) else ()):
        if isinstance(value, Index):
            runs[value] = max((runs[term] for term, factor in value.terms.items() if abs(factor) <= 2), default=0)
        else:
            follows = runs[value.args[0]] if isinstance(value, Remainder) else value in along.args
            runs[value] = value.detail.high + 1 if follows else 0
    return runs[offset]
