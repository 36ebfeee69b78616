"""Multiplication of integers by a fraction that is held as an integer and a power of two."""

from typing import Literal, TypeAlias

from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import require_dtype, require_integer, require_shape
from relay.ir.ops.shapes import require_stretches
from relay.ir.types import TensorType, Type

Rounding: TypeAlias = Literal["None", "TFLITE"]
"""Whose arithmetic an operator has: TVM's, or that of TFLite Micro's reference kernels. TVM lacks the attribute."""


@operator("fixed_point_multiply", Fusion.ELEMENTWISE)
def fixed_point_multiply(data: TensorType, *, multiplier: int, shift: int, rounding: Rounding = "None") -> Type:
    """`data * multiplier * 2 ** (shift - 31)`, worked out in int64, with halves rounded up. The result wraps.

    `rounding="TFLITE"` rounds twice. With `x = data * 2 ** max(shift, 0)` in int32, `x * multiplier / 2 ** 31` is
    rounded with halves up, and that over `2 ** max(-shift, 0)` with halves away from zero. An int64 is instead
    multiplied by the multiplier rounded to 15 bits, at most 32767, and rounded once with halves up. Both wrap in int32.
    """
    if rounding == "TFLITE":
        require(multiplier >= 0 and abs(shift) <= 31, "multiplier must not be negative, nor shift beyond 31 bits")
    require_integer(data, "data")
    low, high = dtypes.integer_range("int32")
    require(low <= multiplier <= high and low <= shift <= high, "multiplier and shift must fit in int32")
    return data


@operator("fixed_point_multiply_per_axis", Fusion.BROADCAST)
def fixed_point_multiply_per_axis(
    data: TensorType,
    fp_multiplier: TensorType,
    left_shift: TensorType,
    right_shift: TensorType,
    *,
    is_lshift_required: bool = False,
    is_rshift_required: bool = False,
    axes: Ints,
) -> Type:
    """`fixed_point_multiply` with a multiplier and two shifts, neither negative, for each position along `axes`.

    `left_shift` counts only if `is_lshift_required`. `right_shift` always does: its flag is only a hint to TVM.
    """
    require_integer(data, "data")
    shape = tuple(data.shape[axis] for axis in dims.normalize_axes(axes, data.rank))
    for name, tensor in {"fp_multiplier": fp_multiplier, "left_shift": left_shift, "right_shift": right_shift}.items():
        require_integer(tensor, name)
        require_shape(tensor, shape, name)
    return data


@operator("qnn.rescale", Fusion.BROADCAST, is_quantized=True)
def rescale(
    data: TensorType, multiplier: TensorType, shift: TensorType, *, rounding: Literal["UPWARD", "TONEAREST", "TFLITE"]
) -> Type:
    """`fixed_point_multiply` of int32s, whose constant multipliers and shifts broadcast to the data. TVM lacks it.

    It is the step of the other quantized operators that changes the scale, and a compiled target has it as one
    instruction or a few. A shift is from -31 to 31. With "TONEAREST", halves are rounded away from zero.
    """
    for name, tensor in {"data": data, "multiplier": multiplier, "shift": shift}.items():
        require_dtype(tensor.dtype, ("int32",), name)
        require_stretches(tensor.shape, data.shape)
    dims.broadcast(multiplier.shape, shift.shape)  # Each may fit a size of the data that is not known, and yet differ.
    return data
