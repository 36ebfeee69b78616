"""Integers that only a run gives, such as a batch size, and arithmetic on them.

A `Formula` is a dimension to Relay's type rules, so the rules themselves work out that a padded axis has `n + 2`
elements. Formulas never reach a module's types, where each is a `?`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from itertools import groupby, product
from math import prod
from typing import Any, TypeAlias

from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.dims import ANY, AnyDim
from relay.ir.nodes import Expr

Polynomial: TypeAlias = Mapping[tuple[int, ...], int]
"""The coefficient of each product of unknowns, which go by their numbers."""
_MOST_FACTORS = 32


class _Unknowns:
    """What the unknowns of one import stand for. Formulas stay in the type rules' caches, and must not hold weights."""

    def __init__(self) -> None:
        self.identity = object()
        self.numbers: dict[tuple[Any, ...], int] = {}
        self.origins: list[tuple[Any, ...]] = []
        """`("shape", tensor, axis)`, `("element", tensor, index)` or `(operator, lhs, rhs)`."""
        self.natural: set[int] = set()
        self.stretched: dict[Size, frozenset[Size]] = {}
        """The sizes that were broadcast to give an unknown."""
        self.built: dict[object, Expr] = {}
        """The expression for an unknown's number, for a formula, and for all the sizes or elements of a tensor."""


_UNKNOWNS: ContextVar[_Unknowns] = ContextVar("unknowns")


@contextmanager
def reset_unknowns() -> Iterator[None]:
    token = _UNKNOWNS.set(_Unknowns())
    try:
        yield
    finally:
        _UNKNOWNS.reset(token)


class Formula(AnyDim):
    """A polynomial in unknowns. Equal formulas have one value in every run."""

    __slots__ = ("_key", "is_natural", "terms")
    __setattr__ = object.__setattr__

    def __init__(self, terms: Polynomial) -> None:
        unknowns = _UNKNOWNS.get()
        self.terms, self._key = terms, (unknowns.identity, frozenset(terms.items()))
        self.is_natural = all(times > 0 and unknowns.natural.issuperset(factors) for factors, times in terms.items())
        """Whether it is known not to be negative. That is also set once it is the size of an axis."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int | Formula):
            return ANY
        return _polynomial("add", self, other, [*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int | Formula):
            return ANY
        pairs = product(self.terms.items(), _terms(other).items())
        return _polynomial("multiply", self, other, [(tuple(sorted(a + b)), m * n) for (a, m), (b, n) in pairs])

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other, int | Formula):
            return ANY
        if isinstance(other, int) and other > 0:
            # What divides evenly is set apart, so that `(n + 2) // 2` and `n // 2 + 1` are one formula.
            even = {factors: times // other for factors, times in self.terms.items() if not (factors and times % other)}
            whole = _simplest(even)
            rest = self - whole * other
            return whole + (0 if isinstance(rest, int) else _derived("floor_divide", rest, other))
        return divide_exactly(self, other) or _derived("floor_divide", self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _derived("floor_divide", other, self) if isinstance(other, int) else ANY

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    __radd__, __rmul__ = __add__, __mul__


Size: TypeAlias = int | Formula


def _terms(size: Size) -> Polynomial:
    return size.terms if isinstance(size, Formula) else {(): size}


def _simplest(terms: Polynomial) -> Size:
    terms = {factors: times for factors, times in terms.items() if times}
    return Formula(terms) if any(terms) else terms.get((), 0)


def _polynomial(name: str, lhs: Size, rhs: Size, terms: Sequence[tuple[tuple[int, ...], int]]) -> Size:
    sums: dict[tuple[int, ...], int] = {}
    for factors, times in terms:
        sums[factors] = sums.get(factors, 0) + times
    is_unwieldy = sum(map(len, sums)) > _MOST_FACTORS or any(abs(times) >= 2**63 for times in sums.values())
    return _derived(name, lhs, rhs) if is_unwieldy else _simplest(sums)


def _unknown(origin: tuple[Any, ...], *, natural: bool) -> Formula:
    unknowns = _UNKNOWNS.get()
    number = unknowns.numbers.setdefault(origin, len(unknowns.origins))
    if number == len(unknowns.origins):
        unknowns.origins.append(origin)
        if origin[0] not in _VECTORS:
            # Built at once, from operands that are built already, so that a long chain needs no recursion.
            unknowns.built[number] = call(origin[0], vector(origin[1:2]), vector(origin[2:]))
    if natural:
        unknowns.natural.add(number)
    return Formula({(number,): 1})


def _derived(name: str, lhs: Size, rhs: Size) -> Formula:
    return _unknown((name, lhs, rhs), natural=(any if name == "maximum" else all)(map(is_natural, (lhs, rhs))))


def measure_axis(tensor: Expr, axis: int) -> Formula:
    """The size of an axis."""
    return _unknown(("shape", tensor, axis), natural=True)


def read_element(tensor: Expr, index: int) -> Formula:
    """An element of a tensor of integers, counted in row-major order."""
    return _unknown(("element", tensor, index), natural=False)


def is_natural(size: Size) -> bool:
    return size >= 0 if isinstance(size, int) else size.is_natural


def divide_exactly(lhs: Size, rhs: Size) -> Size | None:
    """`lhs / rhs`, if `rhs` is one term that plainly divides each of `lhs`."""
    if lhs == rhs != 0:
        return 1
    (divisors, divisor), *others = _terms(rhs).items()
    terms = [(Counter(factors), times) for factors, times in _terms(lhs).items()]
    if others or not divisor or any(times % divisor or Counter(divisors) - factors for factors, times in terms):
        return None
    return _simplest({tuple((factors - Counter(divisors)).elements()): times // divisor for factors, times in terms})


def max_size(lhs: Size, rhs: Size) -> Size:
    return lhs if is_natural(lhs - rhs) else rhs if is_natural(rhs - lhs) else _derived("maximum", lhs, rhs)


def min_size(lhs: Size, rhs: Size) -> Size:
    return rhs if is_natural(lhs - rhs) else lhs if is_natural(rhs - lhs) else _derived("minimum", lhs, rhs)


def broadcast_sizes(sizes: Sequence[Size], found: Size | None = None) -> Size:
    """The size to which axes broadcast. It is one of them if that can be told, or else `found`, if one was measured."""
    sizes, known = [size for size in sizes if size != 1], _UNKNOWNS.get().stretched
    if fixed := [size for size in sizes or [1] if isinstance(size, int)]:
        return fixed[0]
    parts = [known.get(size, frozenset([size])) for size in sizes]
    if (whole := frozenset().union(*parts)) in parts:
        return sizes[parts.index(whole)]
    if found is None:  # The product is the lesser only where 0 meets 1.
        return reduce(lambda lhs, rhs: min_size(max_size(lhs, rhs), lhs * rhs), sizes)
    if len(whole) <= _MOST_FACTORS:
        known[found] = whole
    return found


def total(sizes: Iterable[Size]) -> Size:
    return prod(sizes)


_VECTORS: dict[str, Callable[[Expr], Expr]] = {
    "shape": lambda tensor: call("shape_of", tensor, dtype="int64"),
    "element": lambda tensor: cast_to(reshape_to(tensor, [prod(tensor_type(tensor).concrete_shape)]), "int64"),
}


def build_once(key: object, build: Callable[[], Expr]) -> Expr:
    built = _UNKNOWNS.get().built
    return built[key] if key in built else built.setdefault(key, build())


def _run(kind: str, tensor: Expr, start: int, stop: int) -> Expr:
    whole = build_once((kind, tensor), lambda: _VECTORS[kind](tensor))
    if tensor_type(whole).shape == (stop - start,):
        return whole
    return build_once(
        (whole, start, stop), lambda: call("strided_slice", whole, begin=[start], end=[stop], strides=[1])
    )


def _unknown_expr(number: int) -> Expr:
    kind, tensor, index = _UNKNOWNS.get().origins[number]
    return build_once(number, lambda: _run(kind, tensor, index, index + 1))


def _formula_expr(formula: Formula) -> Expr:
    terms = []
    for factors, times in sorted(formula.terms.items(), reverse=True):
        parts = [*map(_unknown_expr, factors), *([const(times, "int64")] if times != 1 or not factors else [])]
        terms.append(reduce(lambda lhs, rhs: call("multiply", lhs, rhs), parts))
    return reduce(lambda lhs, rhs: call("add", lhs, rhs), terms)


def _neighbourhood(place: tuple[int, Size]) -> object:
    """What neighbours share if they can be read in one piece: constants, or a run out of one vector."""
    position, size = place
    if isinstance(size, int):
        return None
    ((factors, times), *others) = size.terms.items()
    origin = _UNKNOWNS.get().origins[factors[0]] if not others and times == len(factors) == 1 else ("",)
    return (*origin[:2], origin[2] - position) if origin[0] in _VECTORS else position


def vector(sizes: Sequence[Size]) -> Expr:
    """An int64 vector of `sizes`."""
    pieces: list[Expr] = []
    for shared, group in groupby(enumerate(sizes), _neighbourhood):
        positions, run = zip(*group)
        if shared is None:
            pieces.append(const(run, "int64"))
        elif isinstance(shared, tuple):
            kind, tensor, offset = shared
            pieces.append(_run(kind, tensor, offset + positions[0], offset + positions[-1] + 1))
        else:
            pieces.append(build_once(run[0], lambda: _formula_expr(run[0])))  # noqa: B023
    if len(pieces) <= 1:
        return pieces[0] if pieces else const([], "int64")
    return build_once(("vector", *sizes), lambda: call("concatenate", tuple_of(pieces), axis=0))
