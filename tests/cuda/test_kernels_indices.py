"""The index simplifier, against Python's own integers."""

import itertools
import operator
import random

from relay.cuda.lowering.indices import Index, Quotient, Remainder, ravel, unravel, variable
from relay.cuda.lowering.scalars import Literal

SIZES = {"x": 9, "y": 4, "z": 6}


def evaluate(value, point):
    """What the generated C++ computes, which divides only numbers that are not negative."""
    args = [evaluate(arg, point) for arg in value.args]
    if isinstance(value, Literal):
        return value.detail
    if isinstance(value, Quotient | Remainder):
        assert args[0] >= 0
        return divmod(args[0], value.detail.divisor)[isinstance(value, Remainder)]
    if isinstance(value, Index):
        result = value.constant + sum(map(operator.mul, args, value.terms.values()))
        assert value.low <= result <= value.high
        return result
    return args[0] < int(value.template.rpartition(" ")[2]) if args else point[value.template]


def expression(rng, depth):
    """A function that works on indices and on integers alike."""
    if not depth:
        return operator.itemgetter(rng.choice("xyz"))
    lhs, rhs, number = expression(rng, depth - 1), expression(rng, depth - 1), rng.choice([1, 2, 3, 4, 6, 8, 12])
    return rng.choice(
        [
            lambda point: lhs(point) * number + rhs(point),
            lambda point: lhs(point) - rhs(point) * number,
            lambda point: lhs(point) * 4 + (number - 5),
            lambda point: lhs(point) // number,
            lambda point: lhs(point) % number,
            lambda point: lhs(point) // number * number * 2 + lhs(point) % number * 2,
        ]
    )


def test_simplified_arithmetic_has_the_same_values():
    rng, variables = random.Random(0), {name: variable(name, size) for name, size in SIZES.items()}
    points = [dict(zip(SIZES, point)) for point in itertools.product(*map(range, SIZES.values()))]
    for _ in range(300):
        compute, bound = expression(rng, rng.randint(1, 4)), rng.randint(-5, 20)
        index = compute(variables)
        is_below = index < bound
        for point in rng.sample(points, 30):
            assert evaluate(index, point) == compute(point)
            assert evaluate(is_below, point) == (compute(point) < bound)


def test_a_reshape_and_its_inverse_cancel():
    for shape in [(3, 5, 7), (2, 1, 6, 7, 7), (12, 128, 32)]:
        for lane in range(4):
            offset = variable("i", 26) * 4 + lane
            assert ravel(unravel(offset, shape), shape) is offset


def test_only_large_expressions_take_64_bits():
    offset = variable("i", 2**30) * 8
    assert (offset.dtype, (offset // 8).dtype, (offset % 7).dtype) == ("int64", "int32", "int32")
