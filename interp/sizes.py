"""Sizes that are known only at run time, so that one compiled plan serves all their values.

A `SymbolicSize` is a polynomial in variables, each of which has a *hint*: its value in the call that is being compiled.
A size stands in for an int, in types, attributes and rules alike. A comparison that its bounds do not decide is
answered from the hints, and becomes a *guard*, which a later call must pass to use the plan. So code that was written
for ints is right for sizes too. At worst it asks for the number itself, which pins the variable to its hint.
"""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias, TypeVar

Built = TypeVar("Built")
Terms: TypeAlias = tuple[tuple[tuple[int, ...], int], ...]
"""Pairs of a product of variables, by their numbers, and its coefficient. The highest degree is first."""

LEAST_VARYING = 2
"""0 and 1 are compiled apart, since they empty a tensor or broadcast."""
_LEAST_TYPICAL = 64
"""A size that varies is tuned for as if it were at least this, since a cache starts short and then grows."""
_USUAL_BOUND, _GREATEST_BOUND = 1 << 16, 1 << 40
"""A variable is taken to stay below the first while its hint does, so that most indices fit 32 bits."""
VARIABLES = re.compile(r"\b((long_)?size(\d+))\b")
"""In generated code: the name of a variable, whether it needs 64 bits, and its number."""


class _Variable(NamedTuple):
    hint: int
    typical: int
    low: int
    high: int
    quotient: tuple[int, int] | None = None
    """The dividend and the divisor, if it stands for a quotient that no polynomial gives."""


class _Solved(BaseException):
    """An equality has shown one variable to be a function of the others. No handler of errors may catch this."""


class SizeEnvironment:
    """The variables of one plan, and the guards under which the plan is right."""

    def __init__(self, hints: Sequence[int], solutions: Mapping[int, Terms]) -> None:
        bounds = (_USUAL_BOUND if hint <= _USUAL_BOUND else _GREATEST_BOUND for hint in hints)
        self.variables = [
            _Variable(hint, max(hint, _LEAST_TYPICAL), LEAST_VARYING, bound) for hint, bound in zip(hints, bounds)
        ]
        self._count, self._solutions = len(hints), solutions
        self._guards: dict[tuple[Terms, Callable[[int, int], bool]], bool] = {}
        self._sizes: dict[Terms, SymbolicSize] = {}
        self._quotients: dict[tuple[int, int], int] = {}

    def get_variable(self, number: int) -> int:
        if number not in self._solutions:
            return self.make_size([((number,), 1)])
        return sum(factor * math.prod(map(self.get_variable, names)) for names, factor in self._solutions[number])

    def make_size(self, terms: Iterable[tuple[tuple[int, ...], int]]) -> Any:
        """The sum of `terms`: an int if no variable is left, and otherwise the one `SymbolicSize` that has them."""
        totals: Counter[tuple[int, ...]] = Counter()
        for names, factor in terms:
            totals[tuple(sorted(names))] += factor
        key = tuple(sorted((term for term in totals.items() if term[1]), key=lambda term: (-len(term[0]), term[0])))
        if not key or not key[0][0]:
            return totals[()]
        if key not in self._sizes:
            self._sizes[key] = SymbolicSize(self, key)
        return self._sizes[key]

    def name_quotient(self, dividend: int, divisor: int) -> int:
        if (dividend, divisor) not in self._quotients:
            divisors = (max(lower_bound(divisor), 1), upper_bound(divisor))
            ends = [a // b for a in (lower_bound(dividend), upper_bound(dividend)) for b in divisors]
            hint = getattr(dividend, "hint", dividend) // getattr(divisor, "hint", divisor)
            typical = estimate(dividend) // max(estimate(divisor), 1)
            self.variables.append(_Variable(hint, typical, min(ends), max(ends), (dividend, divisor)))
            self._quotients[dividend, divisor] = self.get_variable(len(self.variables) - 1)
        return self._quotients[dividend, divisor]

    def add_guard(self, size: SymbolicSize, relation: Callable[[int, int], bool]) -> bool:
        """Whether `relation(size, 0)` holds for the hints. From now on, it must be the same for every call."""
        holds = self._guards[size.terms, relation] = relation(size.hint, 0)
        names = [name for each, _ in size.terms for name in each]
        if relation is not operator.ge and not size.hint and max(names) < self._count:
            if len(set(names)) == 1:
                raise _Solved(names[0], (((), self.variables[names[0]].hint),))
            for each, factor in reversed(size.terms):
                if len(each) == 1 and abs(factor) == 1 and names.count(each[0]) == 1:
                    raise _Solved(each[0], tuple((rest, -factor * n) for rest, n in size.terms if rest != each))
        return holds

    def bind(self, given: Sequence[int]) -> list[int] | None:
        """The values of all variables, from those of the first ones. None if the plan does not serve them."""
        values = list(given)
        if any(not each.low <= value <= each.high for each, value in zip(self.variables, given)):
            return None
        if any(given[number] != _evaluate_terms(terms, given) for number, terms in self._solutions.items()):
            return None
        for variable in self.variables[self._count :]:
            assert variable.quotient
            dividend, divisor = (evaluate_size(part, values) for part in variable.quotient)
            if divisor <= 0:
                return None
            values.append(dividend // divisor)
        guards = self._guards.items()
        return (
            values if all(test(_evaluate_terms(terms, values), 0) == holds for (terms, test), holds in guards) else None
        )


def build_symbolically(hints: Sequence[int], build: Callable[[list[int]], Built]) -> tuple[Built, SizeEnvironment]:
    """`build` of a variable for each hint. It starts again whenever it finds that one follows from the others."""
    solutions: dict[int, Terms] = {}
    while True:
        environment = SizeEnvironment(hints, solutions)
        try:
            return build(list(map(environment.get_variable, range(len(hints))))), environment
        except _Solved as solved:
            solutions[solved.args[0]] = solved.args[1]


class _Condition:
    """A comparison that bounds do not decide. Taking its truth adds a guard."""

    def __init__(self, size: SymbolicSize, relation: Callable[[int, int], bool]) -> None:
        self._size, self._relation = size, relation

    def __bool__(self) -> bool:
        return self._size.environment.add_guard(self._size, self._relation)


def _make_comparison(relation: Callable[[int, int], bool], sign: int = 1, gap: int = 0) -> Callable[[Any, Any], Any]:
    def compare(self: Any, other: Any) -> Any:
        if isinstance(other, float):
            return relation((int(self) > other) * sign - (int(self) < other) * sign - gap, 0)
        if not isinstance(other, Integral):
            return NotImplemented
        difference = (self - other) * sign - gap
        low, high = lower_bound(difference), upper_bound(difference)
        is_decided = low == high or high < 0 or low >= (relation is not operator.ge)
        return relation(low, 0) if is_decided else _Condition(difference, relation)

    return compare


def _make_arithmetic(compute: Callable[[SizeEnvironment, Any, Any], int] | None, plain: Any) -> tuple[Any, Any]:
    """An operator and its reflection. Without `compute`, or beside a float, they pin the size."""

    def apply(self: SymbolicSize, other: Any, order: int) -> Any:
        if getattr(other, "ndim", 0):
            return NotImplemented
        if compute is None or not isinstance(other, Integral):
            return plain(*(int(self), other)[::order])
        return compute(self.environment, *(self, other if type(other) is SymbolicSize else int(other))[::order])

    return lambda self, other: apply(self, other, 1), lambda self, other: apply(self, other, -1)


def _get_terms(size: Any) -> Terms:
    return size.terms if type(size) is SymbolicSize else (((), size),)


def _add(environment: SizeEnvironment, lhs: int, rhs: int) -> int:
    return environment.make_size((*_get_terms(lhs), *_get_terms(rhs)))


def _multiply(environment: SizeEnvironment, lhs: int, rhs: int) -> int:
    return environment.make_size((a + b, m * n) for (a, m), (b, n) in product(_get_terms(lhs), _get_terms(rhs)))


def _divide_long(dividend: int, divisor: int) -> tuple[int, int]:
    """A polynomial quotient, and what it leaves."""
    sizes = [each for each in (dividend, divisor) if isinstance(each, SymbolicSize)]
    if not sizes:
        return divmod(dividend, divisor)
    (lead, scale), quotient = _get_terms(divisor)[0], 0
    while fitting := [(n, f) for n, f in _get_terms(dividend) if f and not f % scale and Counter(lead) <= Counter(n)]:
        names, factor = fitting[0]
        part = sizes[0].environment.make_size([(tuple((Counter(names) - Counter(lead)).elements()), factor // scale)])
        quotient, dividend = quotient + part, dividend - part * divisor
    return quotient, dividend


def _divide(environment: SizeEnvironment, dividend: int, divisor: int) -> int:
    if divisor <= 0:
        return -dividend // -divisor if divisor else int(dividend) // 0
    quotient, rest = _divide_long(dividend, divisor)
    if is_fixed(rest, divisor):
        return quotient + rest // divisor
    for carry in (0, -1):
        if surely(rest >= carry * divisor) and surely(rest < (carry + 1) * divisor):
            return quotient + carry
    return quotient + environment.name_quotient(rest, divisor)


class SymbolicSize:
    def __init__(self, environment: SizeEnvironment, terms: Terms) -> None:
        self.environment, self.terms = environment, terms
        self.hint = _evaluate_terms(terms, [variable.hint for variable in environment.variables])
        self.typical = _evaluate_terms(terms, [variable.typical for variable in environment.variables])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To `isinstance` it is an int, so that type rules check it as one. C code sees through this, and pins it."""
        return int

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """Each variable is taken as its least value plus an excess, which shows that `n * m - n` is positive."""
        variables, excesses = self.environment.variables, Counter[tuple[int, ...]]()
        for names, factor in self.terms:
            for chosen in product((False, True), repeat=len(names)):
                least = math.prod(variables[name].low for name, is_excess in zip(names, chosen) if not is_excess)
                excesses[tuple(name for name, is_excess in zip(names, chosen) if is_excess)] += factor * least
        base = excesses.pop((), 0)
        reaches = [n * math.prod(variables[v].high - variables[v].low for v in names) for names, n in excesses.items()]
        return base + sum(min(reach, 0) for reach in reaches), base + sum(max(reach, 0) for reach in reaches)

    def __index__(self) -> int:
        bool(self == self.hint)
        return self.hint

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __repr__(self) -> str:
        """As an expression of C. `VARIABLES` finds its variables again."""
        variables = self.environment.variables
        is_long = [max(-each.low, each.high) >= 2**31 for each in variables]
        reach = sum(
            abs(n) * math.prod(max(-variables[v].low, variables[v].high) for v in each) for each, n in self.terms
        )
        parts = [
            " * ".join([f"{factor}{'ll' * (reach >= 2**31)}", *(f"{'long_' * is_long[n]}size{n}" for n in names)])
            for names, factor in self.terms
        ]
        text = " + ".join(part.removeprefix("1 * ") for part in parts).replace("+ -", "- ")
        return text if text.isidentifier() else f"({text})"

    __hash__ = object.__hash__
    __eq__, __ne__ = _make_comparison(operator.eq), _make_comparison(operator.ne)
    __ge__, __gt__ = _make_comparison(operator.ge), _make_comparison(operator.ge, gap=1)
    __le__, __lt__ = _make_comparison(operator.ge, -1), _make_comparison(operator.ge, -1, gap=1)
    __add__, __radd__ = _make_arithmetic(_add, operator.add)
    __sub__, __rsub__ = _make_arithmetic(lambda environment, a, b: _add(environment, a, -b), operator.sub)
    __mul__, __rmul__ = _make_arithmetic(_multiply, operator.mul)
    __floordiv__, __rfloordiv__ = _make_arithmetic(_divide, operator.floordiv)
    __mod__, __rmod__ = _make_arithmetic(lambda _, a, b: a - a // b * b, operator.mod)
    __divmod__, __rdivmod__ = _make_arithmetic(lambda _, a, b: (a // b, a % b), divmod)  # type: ignore[arg-type,return-value]
    __truediv__, __rtruediv__ = _make_arithmetic(None, operator.truediv)
    __pow__, __rpow__ = _make_arithmetic(None, pow)


def _evaluate_terms(terms: Terms, values: Sequence[int]) -> int:
    return sum([factor * math.prod([values[name] for name in names]) for names, factor in terms])


def evaluate_size(size: Any, values: Sequence[int]) -> int:
    """`size` for the values that `SizeEnvironment.bind` gave."""
    return _evaluate_terms(size.terms, values) if type(size) is SymbolicSize else size


# These add no guard. A schedule uses them, so that its choices never narrow what a plan serves.


def is_fixed(*sizes: Any) -> bool:
    return SymbolicSize not in map(type, sizes)


def surely(condition: object) -> bool:
    """Whether a comparison of sizes holds whatever their values."""
    return type(condition) is not _Condition and bool(condition)


def estimate(size: Any) -> int:
    return size.typical if type(size) is SymbolicSize else size


def lower_bound(size: Any) -> int:
    return size.bounds[0] if type(size) is SymbolicSize else size


def upper_bound(size: Any) -> int:
    return size.bounds[1] if type(size) is SymbolicSize else size


def find_common_factor(*sizes: Any) -> int:
    """The greatest int that is sure to divide them all."""
    return math.gcd(*sizes) if is_fixed(*sizes) else math.gcd(*(n for size in sizes for _, n in _get_terms(size)))


def divide_exactly(dividend: int, divisor: int) -> int | None:
    """The quotient, if there is sure to be no remainder."""
    quotient, rest = _divide_long(dividend, divisor)
    return quotient if surely(rest == 0) else None
