"""The ways from one grid to another. None wraps, and each adds what it rounds to the error."""

from collections.abc import Sequence

import numpy as np

from relay.ir import hooks
from relay.ir.build import call, const, const_like
from relay.ir.composites.quantization import subtract_zero_point
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.passes.precision.fake_quantization.grids import (
    LEAST_FLOAT,
    ROUNDOFF,
    Grid,
    GridOperand,
    QuantizedTensor,
    clip_reach,
)
from relay.ir.tensor import Array

INT32_ROOM, INT64_ROOM = 2**31 - 4, 2**62
"""The greatest reach that is safe in each. Bounds are floats, and ratios are rounded."""
FINEST_BITS = 36
"""A reach that leaves an int64 room for a multiplier which is as precise as a float32."""


def choose_dtype(reach: Array | float) -> str:
    require(np.max(reach) <= INT64_ROOM, "its integers might not fit in int64")
    return "int32" if np.max(reach) <= INT32_ROOM else "int64"


def center(data: QuantizedTensor, dtype: str) -> QuantizedTensor:
    """The same numbers with no zero point, in a dtype that has room for them."""
    value = subtract_zero_point(data.value, Constant(data.grid.zero_point), dtype, data.grid.axis)
    grid = Grid.of(data.grid.scale, 0, dtype, data.grid.axis)
    return data._replace(value=value, grid=grid, reach=data.reach if grid.is_per_channel else data.reach.max())


def clip_steps(data: QuantizedTensor, low: Array, high: Array) -> QuantizedTensor:
    """`data` with `q - zero_point` between two bounds that its dtype holds."""
    grid = data.grid
    least, greatest = (const(grid.along(np.asarray(each + grid.zero_point)), grid.dtype) for each in (low, high))
    if least.array.ndim or greatest.array.ndim:
        value = call("minimum", call("maximum", data.value, least), greatest)
    else:
        value = call("clip", data.value, a_min=least.item(), a_max=greatest.item())
    return data._replace(value=value, reach=clip_reach(data.reach, low, high))


def size_of(operand: GridOperand) -> float:
    return operand.size if isinstance(operand, QuantizedTensor) else float(np.abs(operand.array).max(initial=0))


def find_common_grid(operands: Sequence[GridOperand], bits: int) -> Grid:
    """The finest grid with one scale on which no operand has more than so many bits."""
    scale = max(*(size_of(each) / 2**bits for each in operands), LEAST_FLOAT)
    return Grid.of(scale, 0, choose_dtype(2**bits))


def to_scale(operand: GridOperand, scale: Array, axis: int) -> QuantizedTensor:
    """`operand` in steps of `scale` from 0, in int32 if that holds it and otherwise in int64."""
    grid = Grid.of(scale, 0, "int32", axis)
    if isinstance(operand, Constant):
        reach = np.abs(operand.array) / grid.along(grid.step) * (1 + 2 * ROUNDOFF)
    elif operand.grid.matches(grid):
        return to_grid(operand, grid)
    else:
        reach = operand.reach * _find_ratio(operand, grid)
    return to_grid(operand, grid._replace(dtype=choose_dtype(reach.max(initial=0))))


def coarsen(data: QuantizedTensor, bits: int) -> QuantizedTensor:
    """`data` with no more than so many bits."""
    excess = np.ceil(np.log2(np.maximum(data.reach / 2**bits, 1)))
    return to_scale(data, data.grid.step * 2**excess, data.grid.axis) if excess.any() else data


def to_grid(operand: GridOperand, grid: Grid) -> QuantizedTensor:
    """`operand` on `grid`, where it saturates. The error is then that from the float if that saturated too."""
    if isinstance(operand, Constant):
        return _quantize_constant(operand, grid)
    ratio = _find_ratio(operand, grid)
    if operand.grid.matches(grid):
        return operand._replace(grid=grid, drift=operand.drift + float(abs(ratio - 1).max()))
    if not can_requantize(operand, grid):
        operand = _drop_unseen_range(operand, grid)
    if not can_requantize(operand, grid):
        return _multiply_in_int64(operand, grid)
    data, axis = operand.value, operand.grid.axis_in(operand.value)
    value = call("qnn.requantize", data, *operand.grid.inputs, *grid.inputs, axis=axis, out_dtype=grid.dtype)
    return bound_rescaled(operand, grid, value)


def can_requantize(data: QuantizedTensor, grid: Grid, terms: float = 1) -> bool:
    """Whether `qnn.requantize`, which computes in int32, cannot wrap. Nor can a sum of so many of its results."""
    if grid.is_per_channel or "int64" in (data.grid.dtype, grid.dtype):
        return False
    result = (np.maximum(data.reach, 1) * _find_ratio(data, grid)).max() + abs(int(grid.zero_point))
    return bool(result * terms <= INT32_ROOM and (data.reach.max() <= INT32_ROOM or not data.grid.zero_point.any()))


def bound_rescaled(data: QuantizedTensor, grid: Grid, value: Expr) -> QuantizedTensor:
    """`value`, which is `data` times the ratio of the scales to 31 bits, rounded and saturated."""
    ratio = _find_ratio(data, grid)
    rounding = 0 if (ratio % 1 == 0).all() else float(grid.step.max()) / 2
    reach = grid.saturate(np.ceil(data.reach * ratio * (1 + 2**-31)))
    return QuantizedTensor(value, grid, reach, data.error + rounding, data.drift + 2**-31, data.likely_size)


def _find_ratio(data: QuantizedTensor, grid: Grid) -> Array:
    require(data.grid.aligns_with(grid), "two of its tensors have scales along different axes")
    return np.asarray(data.grid.step / grid.step)


def _drop_unseen_range(data: QuantizedTensor, grid: Grid) -> QuantizedTensor:
    """Clips what would saturate on `grid` anyway, which often brings an int64 back to int32."""
    data = center(data, "int64" if data.grid.zero_point.any() else data.grid.dtype)
    seen = np.ceil((grid.saturate() + 1) / _find_ratio(data, grid))
    seen = seen if data.grid.is_per_channel else seen.max()
    if (seen < data.reach).any():
        data = center(data, "int64") if not data.grid.is_wide or seen.max() > INT32_ROOM else data
        data = clip_steps(data, -np.minimum(seen, data.reach), np.minimum(seen, data.reach))
    return center(data, "int32") if data.reach.max() <= INT32_ROOM and grid.dtype != "int64" else data


def _multiply_in_int64(data: QuantizedTensor, grid: Grid) -> QuantizedTensor:
    """`to_grid` by a multiplier and a shift, with as many bits in the multiplier as the data leaves."""
    if (np.frexp(_find_ratio(data, grid))[0] != 0.5).any():
        data = coarsen(data, FINEST_BITS + 1)
    ratio, along = _find_ratio(data, grid), (grid if grid.is_per_channel else data.grid).along
    reach = np.maximum(data.reach, 1) * ratio
    choose_dtype(reach)
    shift = np.zeros(()) if (ratio % 1 == 0).all() else np.clip(np.floor(61 - np.log2(reach)), 0, 62)
    multiplier = np.round(ratio * 2**shift)
    value = center(data, "int64").value
    if (multiplier != 1).any():
        value *= const_like(along(multiplier), value)
    if shift.any():
        half = const_like(along(2**shift // 2), value)
        value = call("right_shift", value + half, const_like(along(shift), value))
    rounding = data.reach * abs(multiplier / 2**shift - ratio) + (shift > 0) / 2
    reach = np.ceil(reach + rounding)
    unbounded = Grid.of(grid.scale, np.zeros_like(grid.zero_point), "int64", grid.axis)
    result = data._replace(value=value, grid=unbounded, reach=reach)
    if grid.dtype != "int64" and (reach > np.minimum(-grid.limits[0], grid.limits[1])).any():
        result = clip_steps(result, *grid.limits)
    value = result.value + const(grid.along(grid.zero_point), "int64") if grid.zero_point.any() else result.value
    error = data.error + float((rounding * grid.step).max())
    return QuantizedTensor(cast_to(value, grid.dtype), grid, grid.saturate(reach), error, data.drift, data.likely_size)


def _quantize_constant(constant: Constant, grid: Grid) -> QuantizedTensor:
    require(not np.isnan(constant.array).any(), "a constant is NaN")
    step, zero_point, least, greatest = map(grid.along, (grid.step, grid.zero_point, *grid.limits))
    real = np.broadcast_arrays(constant.array.astype(np.float32), step + zero_point)[0]
    wanted = np.clip(real / step, least, greatest)
    if grid.dtype == "int64":
        value: Expr = const(steps := np.round(wanted), "int64")
    else:
        floats = Constant(np.array(real))
        axis = {"axis": grid.axis_in(floats)} if grid.is_per_channel else {}
        value = call("qnn.quantize", floats, *grid.inputs, out_dtype=grid.dtype, **axis)
        steps = hooks.evaluate_constant(value).astype(np.float64) - zero_point
    error = (abs(steps - wanted) - 2 * ROUNDOFF * abs(steps)) * step
    return QuantizedTensor(value, grid, measure_reach(steps, grid), float(error.max(initial=0)), 2 * ROUNDOFF)


def measure_reach(steps: Array, grid: Grid) -> Array:
    """That of known integers, less their zero points."""
    others = tuple(axis for axis in range(steps.ndim) if not grid.is_per_channel or axis - steps.ndim != grid.axis)
    return np.asarray(np.abs(steps).max(others, initial=0))
