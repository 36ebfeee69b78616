"""The index simplifier, against Python's own integers."""

import itertools
import operator
import random

import pytest

from relay.codegen.indices import Index, make_counter, make_point, ravel, unravel
from relay.codegen.scalars import Literal
from relay.interp.sizes import SizeEnvironment, evaluate_size

STEPS = (1, 2, 3, 4, 6, 8, 12)


def evaluate(value, point, sizes):
    """What the generated code computes, which divides only numbers that are not negative."""
    args = [evaluate(arg, point, sizes) for arg in value.args]
    if isinstance(value, Literal):
        return value.value
    if value.opcode in ("quotient", "remainder"):
        assert args[0] >= 0
        return divmod(args[0], evaluate_size(value.detail.divisor, sizes))[value.opcode == "remainder"]
    if isinstance(value, Index):
        low, high, constant, *factors = (
            evaluate_size(each, sizes) for each in (value.low, value.high, value.constant, *value.terms.values())
        )
        result = constant + sum(map(operator.mul, args, factors))
        assert low <= result <= high
        return result
    return args[0] < evaluate_size(value.detail, sizes) if args else point[value.detail.name]


def expression(rng, depth):
    """A function that works on indices and on integers alike. Its point also has the number `n`."""
    if not depth:
        return operator.itemgetter(rng.choice("xyz"))
    lhs, rhs, scale, offset = (
        expression(rng, depth - 1),
        expression(rng, depth - 1),
        rng.randint(0, 2),
        rng.choice(STEPS),
    )

    def number(point):
        return scale * point["n"] + (offset if offset < 3 or not scale else 0)

    return rng.choice(
        [
            lambda point: lhs(point) * number(point) + rhs(point),
            lambda point: lhs(point) - rhs(point) * number(point),
            lambda point: lhs(point) * 4 + (number(point) - 5),
            lambda point: lhs(point) // number(point),
            lambda point: lhs(point) % number(point),
            lambda point: lhs(point) // number(point) * number(point) * 2 + lhs(point) % number(point) * 2,
        ]
    )


@pytest.mark.parametrize("varies", [False, True])
def test_simplified_arithmetic_has_the_same_values(varies):
    rng, checked = random.Random(0), 0
    for _ in range(300):
        environment = SizeEnvironment([4], {})
        n = environment.get_variable(0) if varies else 4
        compute, bound = expression(rng, rng.randint(1, 3 if varies else 4)), rng.randint(-5, 20)
        index = compute({"x": make_counter("x", 9), "y": make_counter("y", n), "z": make_counter("z", 6), "n": n})
        is_below = index < bound
        for n in (2, 3, 4, 11) if varies else (4,):
            if (sizes := environment.bind([n])) is not None:
                checked += 1
                for x, y, z in rng.sample(list(itertools.product(range(9), range(n), range(6))), 15):
                    point = {"x": x, "y": y, "z": z, "n": n}
                    assert evaluate(index, point, sizes) == compute(point)
                    assert evaluate(is_below, point, sizes) == (compute(point) < bound)
    assert checked > (1100 if varies else 299)


def test_reshapes_cancel_where_sizes_vary():
    environment = SizeEnvironment([5, 7], {})
    n, m = map(environment.get_variable, range(2))
    point = make_point((m, 12, n + 1, 64))
    assert unravel(ravel(point, (m, 12, n + 1, 64)), (m * 12, n + 1, 64)) == (point[0] * 12 + point[1], *point[2:])
    assert environment.bind([2, 900]) == [2, 900]


def test_a_reshape_and_its_inverse_cancel():
    for shape in [(3, 5, 7), (2, 1, 6, 7, 7), (12, 128, 32)]:
        for lane in range(4):
            offset = make_counter("i", 26) * 4 + lane
            assert ravel(unravel(offset, shape), shape) is offset


def test_only_large_expressions_take_64_bits():
    offset = make_counter("i", 2**30) * 8
    assert (offset.dtype, (offset // 8).dtype, (offset % 7).dtype) == ("int64", "int32", "int32")
