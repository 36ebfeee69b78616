"""Random numbers, which are fresh in each run and in each iteration of a loop."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import full
from relay.frontend.onnx_import.values import ShapedExpr, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.build import call


def _draw(name: str, *, dtype: int, **attrs: Any) -> ShapedExpr:
    return op(f"random.draw_{name}", dtype=to_dtype(dtype), **attrs)


def _draw_like(name: str, input: ShapedExpr, *, dtype: int = 0, **attrs: Any) -> ShapedExpr:
    drawn = call(f"random.draw_{name}_like", input.expr, dtype=to_dtype(dtype) if dtype else "", **attrs)
    return ShapedExpr(drawn, input.shape)


for _name in ("uniform", "normal"):
    converts(f"Random{_name.title()}")(partial(_draw, _name))
    converts(f"Random{_name.title()}Like")(partial(_draw_like, _name))


def draw_uniform(shape: Sequence[Size], seed: float | None) -> ShapedExpr:
    """float32s from 0 up to 1."""
    return _draw_like("uniform", full(shape, 0, "float32"), seed=seed)


@converts("Bernoulli")
def bernoulli(input: ShapedExpr, *, dtype: int = 0, seed: float | None = None) -> ShapedExpr:
    chances = input.widen_float()
    numbers = _draw_like("uniform", chances, seed=seed)
    return (numbers < chances).cast(to_dtype(dtype) if dtype else input.dtype)


@converts("Multinomial")
def multinomial(input: ShapedExpr, *, dtype: int, sample_size: int, seed: float | None = None) -> ShapedExpr:
    drawn = call("random.draw_multinomial", input.expr, num_samples=sample_size, dtype=to_dtype(dtype), seed=seed)
    return ShapedExpr(drawn, [input.shape[0], sample_size])
