"""Index arithmetic: sums of bounded terms, simplified as they are built.

The simplifier is what makes a chain of reshapes free, and what shows that neighbouring elements are one aligned vector.
Division rounds down. The bounds also choose between 32 and 64 bits, for each expression by itself.

Any number here may be a size that varies (`interp/sizes.py`). A simplification is then made only if it is sure to hold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from relay.codegen.scalars import FALSE, TRUE, Literal, Scalar, cast, every, literal, operate
from relay.interp.sizes import (
    divide_exactly,
    estimate,
    find_common_factor,
    is_fixed,
    lower_bound,
    surely,
    upper_bound,
)
from relay.ir.traversal import reachable


class Term(NamedTuple):
    """The `detail` of a term: a counter, a quotient, a remainder or a position, none of which is ever negative."""

    high: int
    divisor: int = 1
    name: str = ""


def get_index_dtype(magnitude: int) -> str:
    return "int32" if upper_bound(magnitude) < 2**31 else "int64"


class Index(Scalar):
    """`constant` plus each of `terms` times its factor."""

    __slots__ = ("constant", "high", "low", "step", "terms")
    constant: int
    terms: Mapping[Scalar, int]
    low: int
    high: int
    step: int
    """What the difference of any two of its values is a multiple of. Zero for a constant."""

    def __add__(self, other: Index | int) -> Index:
        if not isinstance(other, Index):
            return self if surely(other == 0) else _intern_sum(tuple(self.terms.items()), self.constant + other)
        if self.args and other.args:
            return _rejoin(_add_scaled(self, other, 1))
        return self + other.constant if self.args else other + self.constant

    def __mul__(self, scale: int) -> Index:
        if surely(scale == 1):
            return self
        return _make_sum({term: factor * scale for term, factor in self.terms.items()}, self.constant * scale)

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
        if surely(self.low >= 0) and surely(self.high < divisor):
            return make_index(0), self
        whole, rest = _split(self, divisor)
        if surely(rest.high < divisor):
            return whole, rest
        # (4x + y) // 8 is x // 2 where y < 4.
        for common in _find_common_factors(rest, divisor):
            coarse, fine = _split(rest, common)
            if surely(fine.high < common):
                quotient, remainder = divmod(coarse, divisor // common)
                return _add_scaled(whole, quotient, 1), _add_scaled(fine, remainder, common)
        high = rest.high // divisor
        left = Scalar("remainder", (rest,), get_index_dtype(divisor), Term(divisor - 1, divisor))
        times = Scalar("quotient", (rest,), get_index_dtype(high), Term(high, divisor))
        return _add_scaled(whole, _make_sum({times: 1}), 1), _make_sum({left: 1})

    def __lt__(self, other: Index | int) -> Scalar:
        difference = self - other
        if surely(difference.high < 0) or surely(difference.low >= 0):
            return TRUE if surely(difference.high < 0) else FALSE
        # Dividing by a common factor gives the elements of one vector the same condition.
        for common in _find_common_factors(difference, abs(next(iter(difference.terms.values()), 1))):
            coarse, fine = _split(difference, common)
            if surely(fine.high < common):
                difference = coarse
                break
        return Scalar("below", (difference - difference.constant,), "bool", -difference.constant)

    def __ge__(self, other: Index | int) -> Scalar:
        return other - self < 1

    def as_element(self, dtype: str) -> Scalar:
        """This index as an element of a tensor."""
        is_literal = not self.args and is_fixed(self.constant)
        return literal(self.constant, dtype) if is_literal else Scalar("element", (self,), dtype)

    def within(self, size: int) -> Scalar:
        return every(self >= 0, self < size)

    def is_multiple(self, number: int) -> bool:
        return not find_common_factor(self.step, self.constant) % number


Point: TypeAlias = tuple[Index, ...]
Extents: TypeAlias = tuple[int, ...]


def _make_sum(terms: Mapping[Scalar, int], constant: int = 0) -> Index:
    def rank(item: tuple[Scalar, int]) -> tuple[int, int, int]:
        return -abs(estimate(item[1])), estimate(item[0].detail.high), estimate(item[0].detail.divisor)

    return _intern_sum(tuple(sorted((item for item in terms.items() if not surely(item[1] == 0)), key=rank)), constant)


@lru_cache(maxsize=1 << 14)
def _intern_sum(terms: tuple[tuple[Scalar, int], ...], constant: int) -> Index:
    down = sum(factor * term.detail.high for term, factor in terms if factor < 0)
    up = sum(factor * term.detail.high for term, factor in terms if factor > 0)
    dtype = get_index_dtype(max(upper_bound(constant), -lower_bound(constant)) + up - down)
    factors = tuple(factor for _, factor in terms)
    index = Index("sum", tuple(term for term, _ in terms), dtype, (factors, constant))
    index.constant, index.terms, index.step = constant, dict(terms), find_common_factor(*factors)
    index.low, index.high = constant + down, constant + up
    return index


def forget_indices() -> None:
    """Indices hold on to the tensors that they were loaded from."""
    _intern_sum.cache_clear()


def _add_scaled(lhs: Index, rhs: Index, scale: int) -> Index:
    terms = dict(lhs.terms)
    for term, factor in rhs.terms.items():
        terms[term] = terms.get(term, 0) + factor * scale
    return _make_sum(terms, lhs.constant + rhs.constant * scale)


def _split(index: Index, divisor: int) -> tuple[Index, Index]:
    """`whole` and `rest` such that `index` is `whole * divisor + rest`, and the least `rest` is below `divisor`."""
    quotients = {term: divide_exactly(factor, divisor) for term, factor in index.terms.items()}
    rest = _make_sum({term: factor for term, factor in index.terms.items() if quotients[term] is None}, index.constant)
    carried = rest.low // divisor
    whole = _make_sum({term: factor for term, factor in quotients.items() if factor is not None}, carried)
    return whole, rest + -carried * divisor


def _find_common_factors(index: Index, number: int) -> list[int]:
    """What the larger terms of `index` may have in common with `number`, the greatest first."""

    def find_common(lhs: int, rhs: int) -> int:
        dividing = (a for a, b in ((lhs, rhs), (rhs, lhs)) if not is_fixed(a) and divide_exactly(b, a) is not None)
        return abs(next(dividing, find_common_factor(lhs, rhs)))

    factors = accumulate(index.terms.values(), find_common, initial=number)
    return [factor for factor in dict.fromkeys(factors) if surely(factor > 1)]


def _rejoin(index: Index) -> Index:
    """Puts `x` in place of `x // n * n + x % n`."""
    terms = index.terms
    for term, factor in terms.items():
        if term.opcode == "remainder":
            (dividend,), divisor = term.args, term.detail.divisor
            assert isinstance(dividend, Index)
            quotient = dividend // divisor
            if all(surely(terms.get(part, 0) == times * factor * divisor) for part, times in quotient.terms.items()):
                rest = _add_scaled(_make_sum({**terms, term: 0}, index.constant), quotient, -factor * divisor)
                return _rejoin(_add_scaled(rest, dividend, factor))
    return index


def make_index(position: int) -> Index:
    return _intern_sum((), position)


def make_counter(name: str, size: int) -> Index:
    """A variable that the kernel keeps from 0 up to `size`."""
    counter = Scalar("counter", (), get_index_dtype(size), Term(size - 1, name=name))
    return make_index(0) if surely(size <= 1) else _make_sum({counter: 1})


def make_point(shape: Iterable[int], name: str = "i") -> Point:
    """A counter for each axis."""
    return tuple(make_counter(f"{name}{axis}", size) for axis, size in enumerate(shape))


def clamp_index(value: Scalar, size: int) -> Index:
    """The index from 0 up to `size` that is nearest to an integer."""
    if surely(size <= 1):
        return make_index(0)
    if isinstance(value, Literal):
        return make_index(min(max(value.value, 0), size - 1))
    if value.dtype not in ("int32", "int64", "uint64") or get_index_dtype(size) == "int64":
        value = cast(value, "int64")
    nearest = operate("minimum", operate("maximum", value, 0), make_index(size - 1).as_element(value.dtype))
    return _make_sum({Scalar("position", (nearest,), get_index_dtype(size), Term(size - 1)): 1})


def select_terms(index: Index, is_wanted: Callable[[Scalar], bool]) -> Index:
    """The sum of some of its terms."""
    return _make_sum({term: factor for term, factor in index.terms.items() if is_wanted(term)})


def ravel(point: Sequence[Index], shape: Sequence[int]) -> Index:
    offset = make_index(0)
    for index, size in zip(point, shape, strict=True):
        offset = offset * size + index
    return offset


def unravel(offset: Index, shape: Sequence[int]) -> Point:
    """The point at `offset` in row-major order. Its first index is in range only if `offset` is."""
    if 0 in shape:
        return tuple(make_index(0) for _ in shape)
    point = []
    for size in reversed(shape[1:]):
        offset, index = divmod(offset, size)
        point.append(index)
    return (offset, *reversed(point)) if shape else ()


def replace_axes(point: Point, axes: Iterable[int], indices: Iterable[Index]) -> Point:
    """`point` with `indices` along `axes`."""
    changes = dict(zip(axes, indices))
    return tuple(changes.get(axis, index) for axis, index in enumerate(point))


def collapse_axes(shape: Extents, axes: Sequence[int]) -> Extents:
    """`shape` with a size of 1 along `axes`."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def is_inside(point: Iterable[Index], shape: Iterable[int]) -> Scalar:
    return every(*(index.within(size) for index, size in zip(point, shape, strict=True)))


def measure_run(offset: Index, along: Index) -> int:
    """For about how many steps of the counter `along` the offset moves to a near neighbour."""
    runs: dict[Scalar, int] = {}
    root: Scalar = offset
    for value in reachable([root], lambda value: value.args if value.opcode in ("sum", "remainder") else ()):
        if isinstance(value, Index):
            near = (term for term, factor in value.terms.items() if is_fixed(factor) and abs(factor) <= 2)
            runs[value] = max(map(runs.__getitem__, near), default=0)
        else:
            follows = runs[value.args[0]] if value.opcode == "remainder" else value in along.args
            runs[value] = estimate(value.detail.high + 1) if follows else 0
    return runs[offset]


def count_points(shape: Iterable[int]) -> int:
    """About how many there are."""
    return estimate(math.prod(shape))
