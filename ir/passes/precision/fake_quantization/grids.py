"""Real tensors that are held as integers, with bounds on their size and on their error."""

from __future__ import annotations

from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np

from relay.ir import dtypes
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.tensor import Array

ROUNDOFF = 2.0**-24
"""The relative error of one operation in float32."""
LEAST_FLOAT, GREATEST_FLOAT = 2.0**-126, 3.4e38


class Grid(NamedTuple):
    """The integer `q` of `dtype` stands for `scale * (q - zero_point)`. Either is a scalar or a vector along `axis`."""

    scale: Array
    zero_point: Array
    dtype: str
    axis: int = -1
    """If there is a vector it is negative, so that it still holds after broadcasting."""

    @classmethod
    def of(cls, scale: Array | float, zero_point: Array | int, dtype: str, axis: int = -1, rank: int = 0) -> Grid:
        """`rank` is that of the tensor, if `axis` may count from the front."""
        sizes = np.asarray(scale, np.float64)
        require(((sizes >= LEAST_FLOAT) & (sizes <= GREATEST_FLOAT)).all(), "a scale is not a normal, positive float")
        arrays = sizes.astype(np.float32), np.asarray(zero_point, np.int32)
        scales, zero_points = (each.reshape(()) if each.size == 1 else each for each in arrays)
        grid = cls(scales, zero_points, dtype, axis)
        return grid._replace(axis=axis % rank - rank) if rank and grid.is_per_channel else grid

    @property
    def is_per_channel(self) -> bool:
        return bool(self.scale.ndim or self.zero_point.ndim)

    @property
    def is_wide(self) -> bool:
        return dtypes.bits(self.dtype) >= 32

    @property
    def inputs(self) -> tuple[Constant, Constant]:
        """As a `qnn` operator takes them."""
        return Constant(self.scale), Constant(self.zero_point)

    @property
    def step(self) -> Array:
        """The scale, in a float in which bounds do not overflow."""
        return self.scale.astype(np.float64)

    @property
    def limits(self) -> tuple[Array, Array]:
        """The least and the greatest `q - zero_point`."""
        least, greatest = (-(2**62), 2**62) if self.dtype == "int64" else dtypes.integer_range(self.dtype)
        return least - self.zero_point.astype(np.float64), greatest - self.zero_point.astype(np.float64)

    def saturate(self, reach: Array | float = inf) -> Array:
        """How far integers can be from the zero point, if they were within `reach` of it before they saturated."""
        bounded = clip_reach(reach, *self.limits)
        return bounded if self.is_per_channel else bounded.max()

    def aligns_with(self, other: Grid) -> bool:
        """Whether the vectors of the two, if both have any, lie along one axis."""
        sizes = {each.size for each in (*self[:2], *other[:2])} - {1}
        return not (self.is_per_channel and other.is_per_channel) or (self.axis == other.axis and len(sizes) < 2)

    def matches(self, other: Grid) -> bool:
        """Whether tensors on the two grids mean the same by the same integers, but for the last bits of a scale."""
        return (
            (self.dtype, self.is_per_channel) == (other.dtype, other.is_per_channel)
            and self.aligns_with(other)
            and np.allclose(self.step, other.step, 1e-6, 0)
            and bool((self.zero_point == other.zero_point).all())
        )

    def along(self, values: Array) -> Array:
        """One value, or one for each channel, shaped to broadcast against the tensor."""
        return values.reshape(-1, *[1] * (-1 - self.axis)) if values.ndim else values

    def axis_in(self, tensor: Expr) -> int:
        """The axis as a `qnn` operator states it."""
        return self.axis % tensor.checked_type.rank if self.is_per_channel else self.axis

    def count_steps(self, real: Array | float) -> Array:
        """The `q - zero_point` that is nearest to a number, in each channel."""
        return np.asarray(np.clip(np.round(real / self.step), *self.limits))

    def in_dtype(self, dtype: str) -> Grid | None:
        """The same real numbers in another dtype of the same width."""
        if dtypes.bits(dtype) != dtypes.bits(self.dtype):
            return None
        shift = dtypes.integer_range(dtype)[0] - dtypes.integer_range(self.dtype)[0]
        return Grid.of(self.scale, self.zero_point + shift, dtype, self.axis)


def clip_reach(reach: Array | float, low: Array, high: Array) -> Array:
    return np.asarray(np.maximum(abs(np.clip(-reach, low, high)), abs(np.clip(reach, low, high))))


class QuantizedTensor(NamedTuple):
    """Integers that stand for a float of the program. Their bounds hold for every input."""

    value: Expr
    grid: Grid
    reach: Array
    """The greatest `|q - zero_point|`, of all or of each channel."""
    error: float = 0
    drift: float = ROUNDOFF
    """The number `x` that an integer stands for is within `error + drift * |x|` of the float."""
    likely_size: float = inf
    """A lower `size`, if it is that large only for a bias that no float32 can hold."""

    @property
    def size(self) -> float:
        """The greatest `|x|`."""
        return float((self.reach * self.grid.step).max())

    @property
    def peak(self) -> float:
        """The size at which the roundings of the floats are reckoned, where they may be left over from a sum."""
        return min(self.size, self.likely_size)

    @property
    def steps_off(self) -> float:
        """How far an integer may be from what `qnn.quantize` makes of the float, before it rounds that."""
        reach, zero_point = float(self.reach.max()), float(abs(self.grid.zero_point.astype(np.float64)).max())
        return self.error / float(self.grid.step.min()) + self.drift * reach + 2 * ROUNDOFF * (reach + zero_point)


GridOperand: TypeAlias = QuantizedTensor | Constant


class Deviation(NamedTuple):
    """The last three fields of a `QuantizedTensor`."""

    error: float
    drift: float
    likely_size: float


def bound_sum(left: QuantizedTensor, right: QuantizedTensor) -> Deviation:
    """The larger term is within the smaller one of the sum, so its error stays relative."""
    small, large = sorted((left, right), key=lambda term: term.peak)
    error = left.error + right.error + (left.drift + right.drift) * small.peak
    return Deviation(error, large.drift + ROUNDOFF, left.peak + right.peak)


def bound_product(left: QuantizedTensor, right: QuantizedTensor) -> Deviation:
    """The floats round the product, and the integers that of the scales."""
    error = left.error * right.size + right.error * left.size + left.error * right.error
    return Deviation(error, left.drift + right.drift + 2 * ROUNDOFF, left.peak * right.peak)


def bound_choice(operands: list[QuantizedTensor]) -> Deviation:
    """For a result whose every element is that of one operand."""
    return Deviation(*map(max, zip(*((each.error, each.drift, each.peak) for each in operands))))
