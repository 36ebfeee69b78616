"""Dimensions: integers, `?`, and symbols.

Arithmetic on a dimension that is not an integer gives `?`, so a type rule is written as if all were known.
"""

from __future__ import annotations

import typing
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

from relay.ir.errors import RelayError


class UnknownDim:
    """A dimension whose size is known only at run time."""

    __slots__ = ()

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else ANY

    def __mul__(self, other: Dim) -> Dim:
        return self if other == 1 else ANY

    def __floordiv__(self, other: Dim) -> Dim:
        return self if other == 1 else ANY

    def __rsub__(self, other: Dim) -> Dim:
        return ANY

    __radd__ = __sub__ = __add__
    __rmul__ = __mul__
    __rfloordiv__ = __mod__ = __rmod__ = __rsub__

    def __neg__(self) -> Dim:
        return ANY


@dataclass(frozen=True, slots=True)
class AnyDim(UnknownDim):
    """`?`: a dimension of any size."""

    def __repr__(self) -> str:
        return "?"


@dataclass(frozen=True, slots=True, eq=False)
class SizeVar(UnknownDim):
    """A named dimension, which has one size wherever it stands in a function's parameters."""

    name: str
    dtype: str = "int32"
    type_key: str = "tir.SizeVar"

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class DimExpr(UnknownDim):
    """Arithmetic on named dimensions that came from a metadata section. It is kept for printing and checks as `?`."""

    type_key: str
    dtype: str
    operands: tuple[Dim | float | str, ...]

    def __repr__(self) -> str:
        return f"{self.type_key.removeprefix('tir.').lower()}({', '.join(map(str, self.operands))})"


ANY = AnyDim()
Any = AnyDim
"""TVM's name: `Any()` is `?`."""
Dim: TypeAlias = int | UnknownDim
Shape: TypeAlias = tuple[Dim, ...]


def to_size(number: typing.Any) -> int:
    """A whole number as a plain int. A size that varies (`interp/sizes.py`) is left, since `int` would pin it."""
    return number if hasattr(number, "hint") else int(number)


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    return all(isinstance(dim, int) for dim in shape)


def may_equal(left: Dim, right: Dim) -> bool:
    """Whether the two can have one size at run time."""
    return left == right or not (isinstance(left, int) and isinstance(right, int))


def shapes_may_equal(left: Shape, right: Shape) -> bool:
    return len(left) == len(right) and all(map(may_equal, left, right))


def join_shapes(left: Shape, right: Shape) -> Shape:
    """What is known of a shape that is one of two, which have one rank."""
    return tuple(size if size == other else ANY for size, other in zip(left, right))


def product(shape: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in shape:
        result = result * dim
    return result


def show(shape: Iterable[Dim]) -> str:
    return f"({', '.join(map(str, shape))})"


def broadcast(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` stretch to, by NumPy's rule."""
    rank = max(map(len, shapes))
    result: list[Dim] = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        sizes = {dim for dim in column if dim != 1}
        known = [dim for dim in sizes if isinstance(dim, int)]
        if any(size != known[0] for size in known):
            raise RelayError(f"Invalid broadcast shapes {' and '.join(map(show, shapes))}")
        result.append(known[0] if known else ANY if len(sizes) > 1 else next(iter(sizes), 1))
    return tuple(result)


def normalize_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise RelayError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """`axes` counted from the front, in the order given."""
    result = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(result)) < len(result):
        raise RelayError(f"the axes {list(result)} name an axis twice")
    return result
