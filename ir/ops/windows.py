"""The geometry of the windows that convolutions and pools slide over a tensor."""

from typing import NamedTuple, TypeAlias

from relay.ir.attrs import Ints
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.ops.constraints import require_sizes


class WindowAxis(NamedTuple):
    """A window along one axis. At position `p`, its tap `t` reads the index `p * stride + t * dilation - before`."""

    size: Dim
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> Dim:
        """The distance from the first tap to just past the last."""
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: Dim, ceil_mode: bool = False) -> Dim:
        """How many places the window takes on `length` elements. In `ceil_mode` the last may pass the padding."""
        padded = length + self.before + self.after
        count = (padded - self.extent + (self.stride - 1 if ceil_mode else 0)) // self.stride + 1
        fits = not isinstance(count, int) or count >= 0
        require(fits, f"a window that spans {self.extent} does not fit an axis of padded size {padded}")
        return count

    def measure_cover(self, positions: Dim) -> Dim:
        """The inverse of `positions`: the least length, without padding, on which the window takes so many places."""
        return (positions - 1) * self.stride + self.extent - self.before - self.after


Window: TypeAlias = tuple[WindowAxis, ...]


def spatial_axes(rank: int) -> str:
    """The letters that layouts use for `rank` spatial axes."""
    return "DHW"[-rank:]


def padding_pairs(padding: Ints, rank: int) -> tuple[tuple[int, int], ...]:
    """The padding before and after each axis, from one number, one for each axis, or all befores then all afters."""
    allowed = sorted({1, rank, 2 * rank})
    require(len(padding) in allowed, f"padding must have {' or '.join(map(str, allowed))} elements, not {len(padding)}")
    full = padding * (2 * rank // len(padding))
    return tuple(zip(full[:rank], full[rank:]))


def make_window(size: Shape, strides: Ints, dilation: Ints, padding: Ints) -> Window:
    rank = len(size)
    require_sizes(size, rank, "the window's size")
    require_sizes(strides, rank, "strides")
    require_sizes(dilation, rank, "dilation")
    axes = zip(size, strides, dilation, padding_pairs(padding, rank))
    return tuple(WindowAxis(taps, stride, spacing, *pair) for taps, stride, spacing, pair in axes)
