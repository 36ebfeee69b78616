"""Interpolation along one axis: where each sample lies, and which pixels it mixes with what weights.

Positions are in pixels, and pixel `i` has its centre at `i`. They are computed in float32, as in TVM, because the last
bit decides which pixel is nearest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from relay.ir.tensor import Array

SLACK = 1e-5
"""How far rounding error may take a position from a whole number before `floor` or `ceil` moves it a pixel."""

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round": lambda position: np.trunc(position + np.copysign(0.5, position, dtype=np.float64)),
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": lambda position: np.floor(position + SLACK),
    "ceil": lambda position: np.ceil(position - SLACK),
    "round_to_even": np.rint,
}


class Tap(NamedTuple):
    """One term of each sample. `pixel` holds whole floats, and may be outside the image."""

    pixel: Array
    weight: Array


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


def compute_taps(positions: Array, method: str, *, rounding: str = "round", alpha: float = -0.5) -> list[Tap]:
    """The terms that give the value at each of `positions`."""
    if method.startswith("nearest"):
        return [Tap(ROUNDINGS[rounding](positions), np.ones_like(positions))]
    before = np.floor(positions)
    fraction = positions - before
    if method.endswith("linear"):
        return [Tap(before, 1 - fraction), Tap(before + 1, fraction)]
    return [Tap(before + step, _keys_kernel(abs(fraction - step), alpha)) for step in range(-1, 3)]


def _keys_kernel(distance: Array, alpha: float) -> Array:
    near = ((alpha + 2) * distance - (alpha + 3)) * distance**2 + 1
    far = alpha * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, far)


def exclude_outside(terms: list[Tap], extent: int) -> list[Tap]:
    """`terms` with the weight of pixels outside the image shared among those inside, if there are any."""
    weights = np.array([weight * is_within(pixel, 0, extent - 1) for pixel, weight in terms])
    total = weights.sum(axis=0)
    return [Tap(term.pixel, weight) for term, weight in zip(terms, weights / np.where(total == 0, 1, total))]
