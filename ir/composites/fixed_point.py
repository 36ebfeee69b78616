"""Fixed-point multiplication, in int64 arithmetic."""

import numpy as np

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, const, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.tensor import Array

_FRACTION_BITS = 31
_LONGEST_SHIFT = 63
"""A longer shift of an int64 is undefined, and could not change an int32 result."""


def multiply_by_ratio(data: Expr, ratio: Array | float, *, halves_away: bool = False) -> Expr:
    """`data * ratio`, with the ratio rounded to 31 bits. Halves in the result go up, or else away from zero."""
    return _rescale(data, *_multiplier(ratio), "TONEAREST" if halves_away else "UPWARD")


def _multiplier(ratio: Array | float) -> tuple[Array, Array]:
    """The multiplier and the shift for which `multiplier * 2 ** (shift - 31)` is nearest to `ratio`."""
    fraction, shift = np.frexp(ratio)
    multiplier = np.copysign(np.floor(np.abs(fraction) * 2**_FRACTION_BITS + 0.5), fraction).astype(np.int64)
    carry = multiplier == 2**_FRACTION_BITS
    return multiplier >> carry, shift.astype(np.int64) + carry


def tflite_multiplier(ratio: Array | float) -> tuple[Array, Array]:
    """The same, except that a ratio below `2 ** -32` becomes 0."""
    ratio = np.asarray(ratio, np.float64)
    require(((ratio >= 0) & (ratio < 2**31)).all(), f"a ratio of scales must be from 0 to 2^31, not {ratio.max()}")
    multiplier, shift = _multiplier(ratio)
    return multiplier * (shift >= -31), shift * (shift >= -31)


def multiply_as_tflite(data: Expr, multiplier: Array | int, shift: Array | int) -> Expr:
    """`data * multiplier * 2 ** (shift - 31)` in int32, by the rule of `fixed_point_multiply` with "TFLITE"."""
    multiplier, shift = np.asarray(multiplier, np.int64), np.asarray(shift, np.int64)
    if tensor_type(data).dtype == "int64":
        require((shift < 15).all(), "an int64 cannot be multiplied by 2^14 or more")
        short = np.minimum((multiplier + 2**15) >> 16, 2**15 - 1)
        return _multiply(data, const(short, "int64"), const(15 - shift, "int64"), halves_away=False).astype("int32")
    return _rescale(cast_to(data, "int32"), multiplier, shift, "TFLITE")


def _rescale(data: Expr, multiplier: Array | int, shift: Array | int, rounding: str) -> Expr:
    ty = tensor_type(data)
    if ty.dtype == "int32" and np.all(np.abs(shift) <= 31) and dims.broadcast(ty.shape, np.shape(shift)) == ty.shape:
        return call("qnn.rescale", data, const(multiplier, "int32"), const(shift, "int32"), rounding=rounding)
    return _spell_out_rescale(data, np.asarray(multiplier, np.int64), np.asarray(shift, np.int64), rounding)


@composite("qnn.rescale", known=(1, 2))
def rescale(data: Expr, multiplier: Array, shift: Array, *, rounding: str) -> Expr:
    require((abs(shift.astype(np.int64)) <= 31).all(), "a shift must be from -31 to 31")
    return _spell_out_rescale(data, multiplier.astype(np.int64), shift.astype(np.int64), rounding)


def _spell_out_rescale(data: Expr, multiplier: Array, shift: Array, rounding: str) -> Expr:
    if rounding != "TFLITE":
        factor = multiplier << np.clip(shift, 0, _LONGEST_SHIFT)
        dropped = np.clip(_FRACTION_BITS - shift, _FRACTION_BITS, _LONGEST_SHIFT)
        return _multiply(data, const(factor, "int64"), const(dropped, "int64"), rounding == "TONEAREST")
    if (shift > 0).any():
        data *= const(2 ** np.maximum(shift, 0), "int32")
    # The first rounding drops 31 bits, with halves up. The second drops the rest, and the half for it is added here
    # too. To round halves away from zero, a negative number gets one less.
    rest = np.maximum(-shift, 0)
    half, dtype = 2**rest >> 1, "int32" if (abs(multiplier) + 2**rest < 2**31).all() else "int64"
    product = data.astype("int64") * const(multiplier, "int64") + const(2**30 + (half << 31), "int64")
    result = cast_to(call("right_shift", product, const(_FRACTION_BITS, "int64")), dtype)
    if rest.any():
        sign = cast_to(call("right_shift", data, const(31, "int32")), dtype)
        result = call(
            "right_shift", result + (sign if rest.all() else sign * const(rest > 0, dtype)), const(rest, dtype)
        )
    return cast_to(result, "int32")


def _multiply(data: Expr, factor: Expr, dropped: Expr, halves_away: bool) -> Expr:
    """`data * factor`, rounded to lose its `dropped` lowest bits."""
    product = call("cast", data, dtype="int64") * factor
    if halves_away:
        product += call("right_shift", product, const(_LONGEST_SHIFT, "int64"))  # -1 where it is negative.
    half = call("left_shift", const(1, "int64"), dropped - 1)
    return call("cast", call("right_shift", product + half, dropped), dtype=tensor_type(data).dtype)


@composite("fixed_point_multiply")
def fixed_point_multiply(data: Expr, *, multiplier: int, shift: int, rounding: str) -> Expr:
    if rounding == "TFLITE":
        return cast_to(multiply_as_tflite(data, multiplier, shift), tensor_type(data).dtype)
    return _rescale(data, multiplier, shift, "UPWARD")


@composite("fixed_point_multiply_per_axis")
def fixed_point_multiply_per_axis(
    data: Expr, fp_multiplier: Expr, left_shift: Expr, right_shift: Expr, *, axes: Ints, **flags: bool
) -> Expr:
    rank = tensor_type(data).rank
    axes = dims.normalize_axes(axes, rank)

    def align_parameter(parameter: Expr) -> Expr:
        """`parameter` in int64, with its axes where the data has them."""
        parameter = call("cast", parameter, dtype="int64")
        if not axes:
            return parameter
        padded = call("expand_dims", parameter, axis=len(axes), num_newaxis=rank - len(axes))
        order = (*axes, *(axis for axis in range(rank) if axis not in axes))
        return call("transpose", padded, axes=np.argsort(order))

    factor = align_parameter(fp_multiplier)
    if flags["is_lshift_required"]:
        factor = call("left_shift", factor, call("clip", align_parameter(left_shift), a_min=0, a_max=_LONGEST_SHIFT))
    dropped = call("clip", align_parameter(right_shift) + _FRACTION_BITS, a_min=1, a_max=_LONGEST_SHIFT)
    return _multiply(data, factor, dropped, halves_away=False)
