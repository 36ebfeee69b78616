"""Functions on 32-bit fixed-point numbers, step for step as TFLite's reference kernels take them from gemmlowp.

A number with `n` integer bits, written Qn, is held as `x * 2 ** (31 - n)`. Tensors are int64, so that a
product has room, but shifts and choices take int32 too.
"""

import math
from collections.abc import Sequence

from relay.ir.build import call, const, tensor_type
from relay.ir.builders import as_expr
from relay.ir.composites.shapes import cast_to
from relay.ir.nodes import Expr

ONE = 2**31 - 1
"""The nearest that Q0 comes to 1."""


def raw(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def _call(name: str, *operands: Expr | int, condition: Sequence[Expr] = ()) -> Expr:
    """Numbers take the dtype of the other operands, so that what fits int32 can stay in it."""
    dtype = next((tensor_type(each).dtype for each in operands if isinstance(each, Expr)), "int64")
    return call(name, *condition, *(as_expr(each, dtype) for each in operands))


def shift_left(value: Expr | int, bits: Expr | int) -> Expr:
    return _call("left_shift", value, bits)


def shift_right(value: Expr, bits: Expr | int) -> Expr:
    return _call("right_shift", value, bits)


def low_bits(value: Expr, count: int) -> Expr:
    return _call("bitwise_and", value, 2**count - 1)


def choose(condition: Expr, chosen: Expr | int, other: Expr | int) -> Expr:
    return _call("where", chosen, other, condition=[condition])


def multiply_high(lhs: Expr, rhs: Expr | int) -> Expr:
    """The product, whose integer bits are those of both factors together. Halves go up."""
    return shift_right(lhs * rhs + 2**30, 31)


def shift_right_rounding(value: Expr, bits: Expr | int) -> Expr:
    """`value / 2 ** bits`. Halves go away from zero."""
    unit = 1 << bits if isinstance(bits, int) else shift_left(1, bits)
    return shift_right(value + shift_right(unit - (value < 0).astype(tensor_type(value).dtype), 1), bits)


def shift_left_saturating(value: Expr, bits: Expr | int, width: int = 32) -> Expr:
    """`value * 2 ** bits`, kept within an integer of `width` bits."""
    shifted, limit = shift_left(value, bits), 2 ** (width - 1)
    return choose(shifted < -limit, -limit, choose(shifted < limit, shifted, limit - 1))


def apply_multiplier(value: Expr, multiplier: Expr | int, shift: Expr) -> Expr:
    """`value * multiplier * 2 ** (shift - 31)` with TFLite's two roundings, for a shift that is computed."""
    return shift_right_rounding(
        multiply_high(shift_left(value, choose(shift > 0, shift, 0)), multiplier), choose(shift > 0, 0, -shift)
    )


def bit_length(value: Expr) -> Expr:
    """How many bits a number from 0 to `2 ** 31 - 1` has."""
    rest = call("clip", value, a_min=0, a_max=ONE).astype("int32")
    length: Expr = const(0, "int32")
    for bits in (16, 8, 4, 2, 1):
        dropped = (rest >= 2**bits).astype("int32") * bits
        rest, length = shift_right(rest, dropped), length + dropped
    return cast_to(length + rest, tensor_type(value).dtype)


def exp_of_negative(value: Expr, integer_bits: int) -> Expr:
    """`exp(value)` in Q0, where `value` is at most 0 and has at most 5 integer bits."""
    quarter = 29 - integer_bits
    remainder = low_bits(value, quarter) - 2**quarter
    x = shift_left(remainder, integer_bits) + raw(1 / 8)  # Taylor's series around -1/8 covers the last quarter.
    square = multiply_high(x, x)
    higher = multiply_high(
        shift_right_rounding(multiply_high(square, square), 2) + multiply_high(square, x), raw(1 / 3)
    )
    result = multiply_high(x + shift_right_rounding(higher + square, 1), raw(math.exp(-1 / 8))) + raw(math.exp(-1 / 8))
    quarters = shift_right(remainder - value, quarter)
    for bit in range(integer_bits + 2):
        is_set = low_bits(shift_right(quarters, bit), 1) > 0
        result = choose(is_set, multiply_high(result, raw(math.exp(-(2**bit) / 4))), result)
    return choose(value < 0, result, ONE)


def _two_over_one_plus(value: Expr) -> Expr:
    """`2 / (1 + value)` in Q2 by three of Newton's steps, for Q0 from 0 to 1."""
    half_sum = shift_right(value + 2**31, 1)
    estimate = multiply_high(half_sum, raw(-32 / 17, 2)) + raw(48 / 17, 2)
    for _ in range(3):
        estimate += shift_left(multiply_high(estimate, raw(1, 2) - multiply_high(half_sum, estimate)), 2)
    return estimate


def one_over_one_plus(value: Expr) -> Expr:
    return shift_left_saturating(_two_over_one_plus(value), 1)


def reciprocal(value: Expr) -> tuple[Expr, Expr]:
    """A Q0 number and a count of bits `n`, such that the number is `2 ** n / value`. `value` is positive."""
    length = bit_length(value)
    return one_over_one_plus(shift_left(value, 32 - length) - 2**31), length - 1


def sigmoid(value: Expr) -> Expr:
    """From Q4 to Q0."""
    positive = one_over_one_plus(exp_of_negative(-call("abs", value), 4))
    return choose(value > 0, positive, choose(value < 0, ONE - positive, raw(1 / 2)))


def tanh(value: Expr) -> Expr:
    """From Q4 to Q0."""
    exponential = exp_of_negative(-call("abs", value), 5)  # Read as Q5, the value is doubled.
    return call("sign", value) * shift_left_saturating(_two_over_one_plus(exponential) - raw(1, 2), 2)


def inverse_square_root(value: Expr) -> tuple[Expr, Expr]:
    """The multiplier and the shift with which `apply_multiplier` divides by the root of an integer. 0 counts as 1."""
    pairs = shift_right(bit_length(value) - 28, 1)  # So many pairs of bits must go to leave 28 or 29.
    reduced = shift_right(shift_left(value, choose(pairs > 0, 0, pairs * -2)), choose(pairs > 0, pairs * 2, 0))
    half_input, estimate = shift_right_rounding(shift_right(reduced, 1), 1), as_expr(raw(1, 3), "int64")
    for _ in range(5):
        cube = shift_left_saturating(multiply_high(multiply_high(estimate, estimate), estimate), 6)
        estimate = shift_left_saturating(multiply_high(estimate, raw(3 / 2, 3)) - multiply_high(half_input, cube), 3)
    multiplier, shift = multiply_high(estimate, raw(math.sqrt(1 / 2))), -11 - pairs
    multiplier = shift_left(multiplier, choose(shift > 0, shift, 0))
    return choose(value > 1, multiplier, ONE), choose(value > 1, choose(shift > 0, 0, shift), 0)


def logarithm(value: Expr) -> Expr:
    """From Q12, at least 1, to Q5. It is a rational function of the number brought near to `2 ** (-1 / 4)`."""
    root, quarter = 2 ** (1 / 4), raw(1 / 4, 6)
    length, lesser_length = bit_length(value), bit_length(multiply_high(value, raw(math.sqrt(1 / 2))))
    near = shift_left_saturating(multiply_high(shift_left(value, 31 - length), raw(math.sqrt(1 / 2))), 1)
    other = shift_left_saturating(value, 31 - lesser_length)
    near = choose(near < other, near, other)
    power, other = shift_left(length - 20, 25) + quarter, shift_left(lesser_length - 19, 25) - quarter
    power = choose(power > other, power, other)

    mean, gap = shift_right(near + raw(1 / root) + 1, 1), (near - raw(1 / root)) * 2
    square = multiply_high(gap, gap)
    numerator = multiply_high(gap, near) + multiply_high(multiply_high(gap, square), raw(11 / 240 * root))
    denominator = multiply_high(
        mean, gap + raw(2 / root - root) + multiply_high(square, raw(root / 20))
    ) + multiply_high(gap, raw(root / 4))
    fraction = multiply_high(shift_right_rounding(numerator, 6), one_over_one_plus(denominator))
    return shift_left_saturating(multiply_high(power, raw(math.log(2))) + fraction, 1)
