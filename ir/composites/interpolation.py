"""Interpolation along one axis: where each sample lies, and which pixels it mixes with what weights.

Positions are in pixels, and pixel `i` has its centre at `i`. They are computed in float32, as in TVM, because the last
bit decides which pixel is nearest. What takes `apply` serves arrays and expressions alike.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from relay.ir.tensor import Array

SLACK = 1e-5
"""How far rounding error may take a position from a whole number before `floor` or `ceil` moves it a pixel."""

Apply = Callable[..., Any]
"""Applies a Relay operator, given by name, to its operands."""


def _apply_in_numpy(name: str, *operands: Array) -> Any:
    if name == "round":  # NumPy's takes halves to even.
        return np.trunc(operands[0] + np.copysign(0.5, operands[0], dtype=np.float64))
    return getattr(np, name)(*operands)


_ROUNDINGS = {
    "round_prefer_floor": ("ceil", -0.5),
    "round_prefer_ceil": ("floor", 0.5),
    "floor": ("floor", SLACK),
    "ceil": ("ceil", -SLACK),
}
"""The operator, and what is added before it."""


def round_position(position: Any, rounding: str = "round", apply: Apply = _apply_in_numpy) -> Any:
    if rounding not in _ROUNDINGS:
        return apply("rint" if rounding == "round_to_even" else "round", position)
    name, shift = _ROUNDINGS[rounding]
    return apply(name, position + shift)


class Tap(NamedTuple):
    """One term of each sample. `pixel` holds whole floats, and may be outside the image."""

    pixel: Any
    weight: Any = None


def resize_positions(extent: int, size: float, mode: str) -> Array:
    """Where the samples lie when an axis of `extent` pixels is resized to `size`. A fraction only sets the scale."""
    samples, ratio = np.arange(int(size), dtype=np.float32), extent / max(size, 1)
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and size == 1):
        return samples * ((extent - 1) / max(size - 1, 1))
    if mode == "asymmetric":
        return samples * ratio
    return (samples + 0.5) * ratio - (0 if mode == "tf_half_pixel_for_nn" else 0.5)


def crop_positions(extent: int, size: float, start: Array, end: Array) -> Array:
    """`size` even steps, along a new last axis, from `start` to `end`, where the image spans 0 to 1."""
    start, end, last = start[..., None], end[..., None], extent - 1
    if size == 1:
        return (start + end) / 2 * last
    positions = start * last + np.arange(int(size), dtype=np.float32) * ((end - start) * last / (size - 1))
    if size == int(size):  # Rounding error must not push a sample on the image's edge outside it.
        positions[..., -1:] = end * last
    return positions


def is_within(positions: Array, low: float, high: float) -> Array:
    return (positions >= low) & (positions <= high)


def clamp_pixel(pixel: Array, extent: int) -> Array:
    """An index of the nearest pixel inside the image."""
    return np.nan_to_num(pixel).astype(np.float64).clip(0, extent - 1).astype(np.intp)


def compute_taps(
    positions: Any, method: str, *, rounding: str = "round", alpha: float = -0.5, apply: Apply = _apply_in_numpy
) -> list[Tap]:
    """The terms that give the value at each of `positions`."""
    if method.startswith("nearest"):
        return [Tap(round_position(positions, rounding, apply), apply("ones_like", positions))]
    before = apply("floor", positions)
    fraction = positions - before
    if method.endswith("linear"):
        return [Tap(before, 1 - fraction), Tap(before + 1, fraction)]
    return [Tap(before + step, weigh_cubic(apply("abs", fraction - step), alpha, apply)) for step in range(-1, 3)]


def weigh_cubic(distance: Any, alpha: float, apply: Apply) -> Any:
    """Keys' kernel, for a distance of at most 2."""
    near = ((alpha + 2) * distance - (alpha + 3)) * (distance * distance) + 1
    far = alpha * (distance - 1) * ((distance - 2) * (distance - 2))
    return apply("where", distance <= 1, near, far)


def exclude_outside(terms: list[Tap], last: Any, apply: Apply = _apply_in_numpy) -> list[Tap]:
    """`terms` with the weight of pixels before 0 or past `last` shared among the others, if there are any."""
    zeros = apply("zeros_like", terms[0].weight)
    weights = [apply("where", apply("logical_and", at >= 0, at <= last), weight, zeros) for at, weight in terms]
    total = sum(weights[1:], weights[0])
    total = apply("where", apply("equal", total, zeros), zeros + 1, total)
    return [Tap(term.pixel, weight / total) for term, weight in zip(terms, weights)]
