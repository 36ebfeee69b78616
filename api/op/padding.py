"""TVM's `relay.op.nn.utils`."""

from collections.abc import Sequence
from numbers import Integral

from relay.ir.errors import require

__all__ = ["get_pad_tuple1d", "get_pad_tuple2d", "get_pad_tuple3d"]


def get_pad_tuple1d(padding: int | Sequence[int]) -> tuple[int, ...]:
    """Left and right."""
    return _expand_padding(padding, 1)


def get_pad_tuple2d(padding: int | Sequence[int]) -> tuple[int, ...]:
    """Top, left, bottom and right."""
    return _expand_padding(padding, 2)


def get_pad_tuple3d(padding: int | Sequence[int]) -> tuple[int, ...]:
    """Front, top, left, back, bottom and right."""
    return _expand_padding(padding, 3)


def _expand_padding(padding: int | Sequence[int], rank: int) -> tuple[int, ...]:
    sizes = (padding,) * rank if isinstance(padding, int | Integral) else tuple(padding)
    require(len(sizes) in (rank, 2 * rank), f"the padding must have {rank} or {2 * rank} sizes, not {len(sizes)}")
    return sizes * 2 if len(sizes) == rank else sizes
