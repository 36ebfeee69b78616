"""Random numbers. A Relay function is pure, so they are a hash of a seed and a position, and the same in every run."""

import math
import struct
import zlib
from collections.abc import Sequence

from relay.frontend.onnx_import.sizes import Size, total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import iota, reshape, unsqueeze
from relay.frontend.onnx_import.values import Value, expect, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.attrs import Ints

_MIXERS = (0x7FEB352D, 0x2C1B3C6D, 0x297A2D39)
"""Odd multipliers. Each round of multiplying and folding the high half down is a bijection."""


def uniform(shape: Sequence[Size], seed: float, part: int = 0) -> Value:
    """float32s between 0 and 1, which are both left out."""
    bits = iota(total(shape), "uint32")
    for number, mixer in enumerate(_MIXERS):
        bits = (bits + (zlib.crc32(struct.pack("<d2i", seed, part, number)) >> 1)) * mixer
        bits = op("bitwise_xor", bits, op("right_shift", bits, 16))
    return reshape((op("right_shift", bits * _MIXERS[0], 9).cast("float32") + 0.5) * 2.0**-23, shape)


@converts("RandomUniform", "RandomUniformLike")
def random_uniform(
    input: Value | None = None, *, low: float, high: float, shape: Ints = (), dtype: int = 0, seed: float
) -> Value:
    numbers = uniform(input.shape if input else shape, seed)
    return (numbers * (high - low) + low).cast(input.dtype if input and not dtype else to_dtype(dtype))


@converts("RandomNormal", "RandomNormalLike")
def random_normal(
    input: Value | None = None, *, mean: float, scale: float, shape: Ints = (), dtype: int = 0, seed: float
) -> Value:
    radius, turn = (uniform(input.shape if input else shape, seed, part) for part in (0, 1))
    numbers = op("sqrt", op("log", radius) * -2) * op("cos", turn * math.tau)
    return (numbers * scale + mean).cast(input.dtype if input and not dtype else to_dtype(dtype))


@converts("Bernoulli")
def bernoulli(input: Value, *, dtype: int = 0, seed: float) -> Value:
    numbers = uniform(input.shape, seed)
    return (numbers < input.cast("float32")).cast(to_dtype(dtype) if dtype else input.dtype)


@converts("Multinomial")
def multinomial(input: Value, *, dtype: int, sample_size: int, seed: float) -> Value:
    expect(input.rank == 2, f"the input must be (batch, classes), not {input.type}")
    # The greatest of the log-probabilities, each with Gumbel noise.
    numbers = uniform([input.shape[0], sample_size, input.shape[1]], seed)
    scores = unsqueeze(input.cast("float32"), 1) - op("log", -op("log", numbers))
    return op("argmax", scores, axis=[2]).cast(to_dtype(dtype))
