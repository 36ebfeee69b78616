"""Builders of the `random.` operators. Each that draws with a key gives a tuple: the next key, and the values."""

from collections.abc import Sequence

from relay.expr import const
from relay.ir.builders import as_expr, make
from relay.ir.declaration import REQUIRED
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.op.signatures import builder, publish

draw_multinomial = builder("random.draw_multinomial")
draw_normal = builder("random.draw_normal")
draw_normal_like = builder("random.draw_normal_like")
draw_uniform = builder("random.draw_uniform")
draw_uniform_like = builder("random.draw_uniform_like")
multinomial = builder("random.multinomial", num_samples=REQUIRED)
threefry_generate = builder("random.threefry_generate", "key shape:out_shape")
threefry_split = builder("random.threefry_split")


def threefry_key(seed: int) -> Constant:
    """The first key of the stream that `seed` stands for."""
    import numpy as np

    require(isinstance(seed, int) and 0 <= seed < 2**256, f"a seed is an integer from 0 to 2^256 - 1, not {seed!r}")
    words = [(seed >> shift) % 2**64 for shift in range(0, 256, 64)]
    return const(np.array([*words, 0, 0, 0, 0, 2**63, 0], np.uint64))


def uniform(
    key: Expr, shape: Sequence[int], dtype: str = "float32", low: float | Expr = 0.0, high: float | Expr = 1.0
) -> Expr:
    """Values spread evenly from `low` up to `high`."""
    return make("random.uniform", key, as_expr(low, dtype), as_expr(high, dtype), out_shape=shape, out_dtype=dtype)


def normal(
    key: Expr, shape: Sequence[int], dtype: str = "float32", mean: float | Expr = 0.0, scale: float | Expr = 1.0
) -> Expr:
    """Values from the normal distribution whose standard deviation is `scale`."""
    return make("random.normal", key, as_expr(mean, dtype), as_expr(scale, dtype), out_shape=shape, out_dtype=dtype)


__all__ = publish(globals())
