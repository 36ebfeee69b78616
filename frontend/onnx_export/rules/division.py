"""Division, powers and shifts, whose integer forms ONNX defines otherwise or not at all."""

import numpy as np

from relay.frontend.onnx_export.rule import dtype_of, holds_floats, node, rule
from relay.frontend.onnx_export.sizes import Extent, scalar
from relay.frontend.onnx_export.tensors import equal, gather_elements, repeat_step, where
from relay.ir import dtypes
from relay.ir.build import call, const_like
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.types import TensorType


def _may_trap(divisor: Expr) -> bool:
    """A processor traps on the least integer over -1, where Relay wraps."""
    return dtype_of(divisor) in ("int32", "int64") and (not isinstance(divisor, Constant) or -1 in divisor.array)


def _safe(divisor: Expr) -> Expr:
    return where(equal(divisor, -1), const_like(1, divisor), divisor) if _may_trap(divisor) else divisor


@rule("divide")
def divide(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    return node("Div", where(equal(rhs, -1), -lhs, lhs) if _may_trap(rhs) else lhs, _safe(rhs), ty=result)


@rule("trunc_divide")
def trunc_divide(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    return call("trunc", lhs / rhs)


@rule("floor_divide")
def floor_divide(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    quotient = lhs / rhs
    if not result.dtype.startswith("int"):
        return call("floor", quotient)
    return quotient - cast_to(call("not_equal", call("floor_mod", lhs, rhs), lhs - quotient * rhs), result.dtype)


@rule("mod", "trunc_mod")
def mod(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    return node("Mod", lhs, rhs, ty=result, fmod=1) if holds_floats(lhs) else lhs - lhs / rhs * rhs


@rule("floor_mod")
def floor_mod(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    if not holds_floats(lhs):
        return node("Mod", lhs, _safe(rhs), ty=result)
    rest = call("mod", lhs, rhs)
    return where(call("sign", rest) * call("sign", rhs) < 0, rest + rhs, rest)


@rule("power")
def power(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    if holds_floats(lhs):
        return node("Pow", lhs, rhs, ty=result)
    require(result.dtype != "bool", "the inputs must hold numbers")
    # Runtimes compute Pow in floats, which neither wrap nor hold every int64. This squares and multiplies.
    zero, one, two = (const_like(number, lhs) for number in range(3))
    exponent = where(rhs < zero, call("bitwise_and", rhs, one), rhs)
    turns: Dim = Extent(scalar(dtypes.bits(result.dtype)))
    if isinstance(rhs, Constant):
        turns = int(rhs.array.max(initial=1)).bit_length()

    def step(turn: Dim, product: Expr, square: Expr, rest: Expr) -> list[Expr]:
        return [product * where(call("bitwise_and", rest, one), square, one), square * square, rest / two]

    product, *_ = repeat_step(turns, step, call("ones_like", lhs + rhs), lhs, exponent)
    return where(call("logical_and", rhs < zero, call("not_equal", call("abs", lhs), one)), zero, product)


def _factors(data: Expr, count: Expr) -> list[Expr]:
    """Powers of two that fit the dtype, and whose product is 2 to the `count`. BitShift takes no signed integers."""
    require(dtypes.is_integer(dtype_of(data)), f"the inputs must hold integers, not {dtype_of(data)}")
    width = dtypes.bits(dtype_of(data))
    powers = const_like([2**n for n in range(width - 1)], data)
    if isinstance(count, Constant) and np.all((count.array >= 0) & (count.array < width - 1)):
        return [call("take", powers, count, axis=0)]
    # A count that is negative or past the width shifts every bit out.
    count = cast_to(call("minimum", cast_to(count, f"uint{width}"), Constant.scalar(width, f"uint{width}")), "int64")
    half = count / 2
    return [gather_elements(powers, part) for part in (half, count - half)]


@rule("left_shift")
def left_shift(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    for factor in _factors(lhs, rhs):
        lhs = lhs * factor
    return lhs


@rule("right_shift")
def right_shift(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    for factor in _factors(lhs, rhs):
        # With the low bits cleared the division is exact, so it rounds down.
        lhs = node("Div", call("bitwise_and", lhs, -factor), factor)
    return lhs
