"""Random numbers, which are fresh in each run and in each iteration of a loop."""

from collections.abc import Sequence

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import full
from relay.frontend.onnx_import.values import ShapedExpr, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.attrs import Ints
from relay.ir.build import call


def _draw_like(name: str, data: ShapedExpr, **attrs: object) -> ShapedExpr:
    return ShapedExpr(call(name, data.expr, **attrs), data.shape)


def draw_uniform(shape: Sequence[Size], seed: float | None) -> ShapedExpr:
    """float32s from 0 up to 1."""
    return _draw_like("random.draw_uniform_like", full(shape, 0, "float32"), seed=seed)


@converts("RandomUniform")
def random_uniform(*, shape: Ints, dtype: int, low: float, high: float, seed: float | None = None) -> ShapedExpr:
    return op("random.draw_uniform", shape=shape, dtype=to_dtype(dtype), low=low, high=high, seed=seed)


@converts("RandomUniformLike")
def random_uniform_like(
    input: ShapedExpr, *, dtype: int = 0, low: float, high: float, seed: float | None = None
) -> ShapedExpr:
    wanted = to_dtype(dtype) if dtype else ""
    return _draw_like("random.draw_uniform_like", input, dtype=wanted, low=low, high=high, seed=seed)


@converts("RandomNormal")
def random_normal(*, shape: Ints, dtype: int, mean: float, scale: float, seed: float | None = None) -> ShapedExpr:
    return op("random.draw_normal", shape=shape, dtype=to_dtype(dtype), mean=mean, scale=scale, seed=seed)


@converts("RandomNormalLike")
def random_normal_like(
    input: ShapedExpr, *, dtype: int = 0, mean: float, scale: float, seed: float | None = None
) -> ShapedExpr:
    wanted = to_dtype(dtype) if dtype else ""
    return _draw_like("random.draw_normal_like", input, dtype=wanted, mean=mean, scale=scale, seed=seed)


@converts("Bernoulli")
def bernoulli(input: ShapedExpr, *, dtype: int = 0, seed: float | None = None) -> ShapedExpr:
    chances = input.widen_float()
    numbers = _draw_like("random.draw_uniform_like", chances, seed=seed)
    return (numbers < chances).cast(to_dtype(dtype) if dtype else input.dtype)


@converts("Multinomial")
def multinomial(input: ShapedExpr, *, dtype: int, sample_size: int, seed: float | None = None) -> ShapedExpr:
    drawn = call("random.draw_multinomial", input.expr, num_samples=sample_size, dtype=to_dtype(dtype), seed=seed)
    return ShapedExpr(drawn, [input.shape[0], sample_size])
