"""Sparse weights, which the file stores as a tree with a level for each axis, and then for each axis of a block."""

from typing import TypeAlias

import numpy as np

from relay.ir.tensor import Array

Level: TypeAlias = int | tuple[Array, Array]
"""A dense level's size. Or where the children of each parent start, and then the index of each child."""


def densify_tensor(
    values: Array, shape: tuple[int, ...], order: list[int], blocked: list[int], levels: list[Level]
) -> Array | None:
    """The tensor with its zeros, or None if the description contradicts itself.

    `order` gives the axis of each level. The axis `len(shape) + n` runs within a block along the axis `blocked[n]`.
    """
    rank = len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        return None
    parents = max((len(level[0]) for level in levels if isinstance(level, tuple)), default=0)
    paths = _paths(levels, max(len(values), parents))
    if not paths or len(paths[0]) > len(values) or not all(0 <= axis < rank for axis in blocked):
        return None
    by_axis = dict(zip(order, zip(paths, levels)))
    coordinates = [by_axis[axis][0] for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        offsets, block_size = by_axis[inner]
        if not isinstance(block_size, int):
            return None
        coordinates[axis] = coordinates[axis] * block_size + offsets
    if any(((each < 0) | (each >= size)).any() for each, size in zip(coordinates, shape)):
        return None
    dense = np.zeros(shape, values.dtype)
    dense[tuple(coordinates)] = values[: len(paths[0])]
    return dense


def _paths(levels: list[Level], most: int) -> list[Array] | None:
    """For each level, the index there of each leaf. No dense level may have more than `most` nodes."""
    paths: list[Array] = []
    for level in levels:
        count = len(paths[0]) if paths else 1
        if isinstance(level, int):
            if not 0 <= count * level <= most:
                return None
            children, indices = np.full(count, level), np.arange(count * level) % max(level, 1)
        else:
            children, indices = np.diff(level[0]), level[1]
            if len(children) != count or (children < 0).any() or children.sum() != len(indices):
                return None
        paths = [*(np.repeat(path, children) for path in paths), indices]
    return paths
