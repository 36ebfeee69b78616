"""Multiplication of integers by a fraction that is held as an integer and a power of two."""

from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import require_integer, require_shape
from relay.ir.types import TensorType, Type


@operator("fixed_point_multiply", Fusion.ELEMENTWISE)
def fixed_point_multiply(data: TensorType, *, multiplier: int, shift: int) -> Type:
    """`data * multiplier * 2 ** (shift - 31)`, worked out in int64, with halves rounded up. The result wraps."""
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
