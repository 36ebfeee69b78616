"""Conversions between float16 and float32. They give NumPy's bits, but its own loops take one element at a time."""

from collections.abc import Callable

import numpy as np

from relay.interp.blocks import block_size, for_each
from relay.ir.tensor import Array

_SHORT = 1 << 12
"""Up to so many elements, NumPy's one loop beats several vectorised ones."""


def to_single(array: Array) -> Array:
    if array.dtype != np.float16 or array.size <= _SHORT:
        return array.astype(np.float32, copy=False)
    return _by_blocks(_widen, array, np.empty_like(array, np.float32))


def to_half(array: Array) -> Array:
    if array.dtype != np.float32 or array.size <= _SHORT:
        return array.astype(np.float16, copy=False)
    return _by_blocks(_narrow, array, np.empty_like(array, np.float16))


def _by_blocks(convert: Callable[[Array, Array], None], array: Array, result: Array) -> Array:
    order = np.argsort(result.strides)[::-1]
    source, target = array.transpose(order).ravel(), result.transpose(order).ravel()
    step = block_size(array.size)
    spans = (slice(start, start + step) for start in range(0, array.size, step))
    for_each(spans, lambda span: convert(source[span], target[span]), array.size)
    return result


def _widen(halves: Array, out: Array) -> None:
    bits = out.view(np.int32)
    bits[:] = halves.view(np.int16)
    bits <<= 13
    bits &= ~0x7000_0000  # Extending the sign has filled the top of the exponent.
    out *= np.float32(2.0**112)  # The difference of the exponents' biases. It also normalises subnormal numbers.
    # That has made finite numbers of infinities and NaNs. A library may also have the processor flush subnormal ones.
    if out.max() >= 2**16 or out.min() <= -(2**16) or not np.uint32(1).view(np.float32) * np.float32(2):
        out[:] = halves


def _narrow(singles: Array, out: Array) -> None:
    bits = singles.view(np.uint32)
    size = bits & 0x7FFF_FFFF
    if size.max() >= 0x4780_0000:  # It is 2**16 or more, or NaN.
        out[:] = singles
        return
    # Adding a float that is 2**13 times as large rounds away all but ten bits of the fraction, and leaves them lowest.
    # That float already holds the half's exponent just above them, where a carry finds it.
    adder = (size >> 23).clip(113, 255)
    adder *= (1 << 23) + (1 << 10)
    adder += (13 << 23) - (113 << 10)
    np.add(size.view(np.float32), adder.view(np.float32), out=size.view(np.float32))
    np.right_shift(bits, 16, out=adder)
    adder &= 0x8000
    size |= adder
    out.view(np.uint16)[:] = size
