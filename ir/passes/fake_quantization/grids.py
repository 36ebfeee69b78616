"""Real tensors that are held as integers, and the ways from one scale to another."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from relay.ir import dtypes
from relay.ir.build import call, const
from relay.ir.errors import require, required
from relay.ir.nodes import Constant, Expr
from relay.ir.passes.fold_constants import evaluate
from relay.ir.tensor import Array


class Grid(NamedTuple):
    """The integer `q` of `dtype` stands for `scale * (q - zero_point)`. Either is a scalar or a vector along `axis`."""

    scale: Array
    zero_point: Array
    dtype: str
    axis: int = -1

    @classmethod
    def of(cls, scale: Array | float, zero_point: Array | int, dtype: str, axis: int = -1) -> Grid:
        arrays = np.asarray(scale, np.float32), np.asarray(zero_point, np.int32)
        scales, zero_points = (each.reshape(()) if each.size == 1 else each for each in arrays)
        require(((scales > 0) & np.isfinite(scales)).all(), "a scale is not positive and finite")
        return cls(scales, zero_points, dtype, axis)

    @property
    def is_per_channel(self) -> bool:
        return bool(self.scale.ndim or self.zero_point.ndim)

    @property
    def inputs(self) -> tuple[Constant, Constant]:
        """As a `qnn` operator takes them."""
        return Constant(self.scale), Constant(self.zero_point)

    def matches(self, other: Grid, rank: int, other_rank: int) -> bool:
        """Whether tensors of these ranks on the two grids mean the same by the same integers, when they broadcast."""
        if self.dtype != other.dtype or self.is_per_channel != other.is_per_channel:
            return False
        if self.is_per_channel and self.axis % rank - rank != other.axis % other_rank - other_rank:
            return False
        sizes = {each.size for each in (*self[:2], *other[:2])} - {1}
        return (
            len(sizes) < 2
            and np.allclose(self.scale, other.scale, 1e-6, 0)
            and bool((self.zero_point == other.zero_point).all())
        )

    @property
    def reach(self) -> float:
        """A bound on the size of the numbers that it holds."""
        return float(self.scale.max()) * 2 ** dtypes.bits(self.dtype)

    def along(self, values: Array, rank: int) -> Array:
        """One value, or one for each channel, shaped to broadcast against a tensor of `rank`."""
        return values.reshape(-1, *[1] * (rank - 1 - self.axis % rank)) if values.ndim else values

    def nearest(self, real: float) -> Array:
        """The integer for a number, in each channel."""
        steps = np.round(np.float64(real) / self.scale.astype(np.float64)) + self.zero_point
        return np.asarray(np.clip(steps, *dtypes.integer_range(self.dtype)))

    def in_dtype(self, dtype: str) -> Grid | None:
        """The same real numbers in another dtype of the same width."""
        if dtypes.bits(dtype) != dtypes.bits(self.dtype):
            return None
        shift = dtypes.integer_range(dtype)[0] - dtypes.integer_range(self.dtype)[0]
        return Grid.of(self.scale, self.zero_point + shift, dtype, self.axis)


class Quantized(NamedTuple):
    value: Expr
    grid: Grid
    real: Constant | None = None
    """The floats themselves, if it is a constant in int32, such as a bias."""

    @property
    def rank(self) -> int:
        return self.value.checked_type.rank

    def most_steps(self, grid: Grid) -> float:
        """A bound on its size on `grid`. Wide integers, such as a product's sums, are taken to leave room."""
        return self.grid.reach / float(grid.scale.min()) if dtypes.bits(self.grid.dtype) <= 16 else 0


Operand: TypeAlias = Quantized | Constant


def per_tensor(data: Quantized) -> Quantized:
    require(not data.grid.is_per_channel, "an input has a scale for each channel")
    return data


def on_grid(operand: Operand, grid: Grid, rank: int) -> Expr:
    """`operand` as integers of `grid`, which describes a tensor of `rank` that it broadcasts with."""
    if isinstance(operand, Quantized):
        if operand.grid.matches(grid, operand.rank, rank):
            return operand.value
        if not grid.is_per_channel:
            scales = (*operand.grid.inputs, *grid.inputs)
            return call("qnn.requantize", operand.value, *scales, axis=operand.grid.axis, out_dtype=grid.dtype)
        operand = required(operand.real, "an input would have to be requantized to a scale for each channel")
    if not grid.is_per_channel:
        return call("qnn.quantize", const(operand.array, "float32"), *grid.inputs, out_dtype=grid.dtype)
    channels = grid.along(grid.scale + grid.zero_point, rank)
    real = const(np.broadcast_arrays(operand.array, channels)[0], "float32")
    return call("qnn.quantize", real, *grid.inputs, out_dtype=grid.dtype, axis=real.known_type.rank - channels.ndim)


def addend(operand: Operand, grid: Grid, rank: int, target: Grid | None) -> Expr:
    """`on_grid` for one of the two terms of a sum in int32, which must neither overflow nor be visibly rounded."""
    value = on_grid(operand, grid, rank)
    if isinstance(operand, Constant):
        steps = np.abs(evaluate(value).astype(np.int64)).max(initial=0)
    else:
        steps = operand.most_steps(grid)
    require(steps < 2**30, "its sum might not fit in int32")
    require(not target or rounding_error(operand, grid) <= target.scale, "its sum would be coarser than its result")
    return value


def as_quantized(operand: Operand, dtype: str) -> Quantized:
    """A constant gets the scale that suits it best."""
    if isinstance(operand, Quantized):
        return operand
    least, greatest = dtypes.integer_range(dtype)
    middle = (least + greatest + 1) // 2
    grid = Grid.of((np.abs(operand.array).max(initial=0) or 1) / (greatest - middle), middle, dtype)
    return Quantized(on_grid(operand, grid, 0), grid)


def rounding_error(operand: Operand, grid: Grid) -> float:
    """A bound on how far the elements of `operand` move when it is put on `grid`."""
    if isinstance(operand, Quantized) and np.array_equal(operand.grid.scale, grid.scale):
        return 0
    if isinstance(operand, Quantized) or grid.scale.ndim:
        return float(grid.scale.max()) / 2
    steps = operand.array.astype(np.float64) / grid.scale
    return float(np.abs(steps - np.round(steps)).max(initial=0) * grid.scale)


def common_grid(operands: list[Operand]) -> Grid:
    """An int32 grid with room for the sum of operands of up to 16 bits, and at least as fine as theirs."""
    grids = [as_quantized(each, "int8").grid for each in operands]
    require(all(dtypes.bits(grid.dtype) <= 16 for grid in grids), "the range of its result is not known")
    scale = max(grid.reach for grid in grids) / 2**26
    is_fine = all(scale <= each.grid.scale.max() for each in operands if isinstance(each, Quantized))
    require(is_fine, "its inputs differ too much in size to share a scale")
    return Grid.of(scale, 0, "int32")
