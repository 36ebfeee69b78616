"""Sizes that are known only when the model runs.

An export only computes them. An import must also prove them equal, which is why its sizes are polynomials instead.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from relay.ir import dims
from relay.ir.build import binary, call, const, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import ANY, AnyDim, Dim, Shape
from relay.ir.errors import RelayError
from relay.ir.nodes import Expr
from relay.ir.types import TensorType


def _arithmetic(name: str, *, neutral: int | None = None, reflected: bool = False) -> Any:
    def method(self: Extent, other: Dim) -> Dim:
        operands = (self.expr, scalar(other))
        return self if other == neutral else Extent(binary(name, *(operands[::-1] if reflected else operands)))

    return method


class Extent(AnyDim):
    """A dimension with the int64 scalar that gives it. So a type rule, given extents, says how to compute a shape."""

    __slots__ = ("expr",)
    expr: Expr

    def __init__(self, expr: Expr) -> None:
        object.__setattr__(self, "expr", expr)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    __add__ = __radd__ = _arithmetic("add", neutral=0)
    __mul__ = __rmul__ = _arithmetic("multiply", neutral=1)
    __sub__, __rsub__ = _arithmetic("subtract", neutral=0), _arithmetic("subtract", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide", neutral=1), _arithmetic("floor_divide", reflected=True)
    __mod__, __rmod__ = _arithmetic("floor_mod"), _arithmetic("floor_mod", reflected=True)

    def __neg__(self) -> Dim:
        return 0 - self


def sizes(data: Expr) -> Shape:
    """The shape, with an `Extent` for each size that is not known."""
    ty = tensor_type(data)
    if ty.is_static:
        return ty.shape
    measured = read_sizes(call("shape_of", data, dtype="int64"))
    return tuple(size if isinstance(size, int) else extent for size, extent in zip(ty.shape, measured))


def read_sizes(numbers: Expr) -> Shape:
    """The elements of a vector of known length, or of a scalar, which hold whole numbers of any dtype."""
    flat = call("reshape", cast_to(numbers, "int64"), newshape=[-1])
    length = tensor_type(flat).shape[0]
    positions = range(length if isinstance(length, int) else 1)
    return tuple(Extent(call("take", flat, const(n, "int64"), axis=0, mode="fast")) for n in positions)


def scalar(size: Dim) -> Expr:
    if isinstance(size, int):
        return const(size, "int64")
    if not isinstance(size, Extent):
        raise RelayError("a size that the operator states as ? must be known")
    return size.expr


def vector(shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return const(shape, "int64")
    return call("concatenate", tuple_of(call("expand_dims", scalar(size), axis=0) for size in shape))


def max_size(first: Dim, second: Dim) -> Dim:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    return Extent(call("maximum", scalar(first), scalar(second)))


def make_type_like(data: Expr, shape: Iterable[Dim]) -> TensorType:
    """The type of a tensor of `shape` with the dtype of `data`."""
    return tensor_type(data).with_shape(size if isinstance(size, int) else ANY for size in shape)


def bit_length(size: Dim) -> Dim:
    if isinstance(size, int):
        return size.bit_length()
    return Extent(call("sum", cast_to(const([2**n for n in range(63)], "int64") <= scalar(size), "int64")))
