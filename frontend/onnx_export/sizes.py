"""Sizes that are known only when the model runs, and the ways to rearrange a tensor that take them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from relay.frontend.onnx_export.rule import node
from relay.ir import dims
from relay.ir.build import binary, call, const, project, tensor_type, tuple_of
from relay.ir.composites.shapes import along, cast_to
from relay.ir.dims import ANY, AnyDim, Dim, Shape
from relay.ir.nodes import Call, Expr, Function, If, Let, Var
from relay.ir.types import TensorType, TupleType, scalar_type

_LONGEST_UNROLLED = 32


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
    measured = entries(call("shape_of", data, dtype="int64"))
    return tuple(size if isinstance(size, int) else extent for size, extent in zip(ty.shape, measured))


def entries(numbers: Expr) -> Shape:
    """The elements of a vector of known length, or of a scalar, which hold whole numbers of any dtype."""
    flat = call("reshape", cast_to(numbers, "int64"), newshape=[-1])
    length = tensor_type(flat).shape[0]
    positions = range(length if isinstance(length, int) else 1)
    return tuple(Extent(call("take", flat, const(n, "int64"), axis=0, mode="fast")) for n in positions)


def scalar(size: Dim) -> Expr:
    if isinstance(size, int):
        return const(size, "int64")
    assert isinstance(size, Extent), size
    return size.expr


def vector(shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return const(shape, "int64")
    return call("concatenate", tuple_of(call("expand_dims", scalar(size), axis=0) for size in shape))


def larger(first: Dim, second: Dim) -> Dim:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    return Extent(call("maximum", scalar(first), scalar(second)))


def typed(data: Expr, shape: Iterable[Dim]) -> TensorType:
    """The type of a tensor of `shape` with the dtype of `data`."""
    return tensor_type(data).with_shape(size if isinstance(size, int) else ANY for size in shape)


def reshaped(data: Expr, shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return call("reshape", data, newshape=shape, allowzero=True)
    known = [size for size in shape if isinstance(size, int)]
    if len(known) == len(shape) - 1 and all(known):
        return call("reshape", data, newshape=[size if isinstance(size, int) else -1 for size in shape])
    return node("Reshape", data, vector(shape), ty=typed(data, shape), allowzero=1)


def stretched(data: Expr, shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return call("broadcast_to", data, shape=shape)
    return node("Expand", data, vector(shape), ty=typed(data, shape))


def shortened(data: Expr, shape: Sequence[Dim]) -> Expr:
    """The start of `data`, cut to `shape`."""
    if dims.is_static(tuple(shape)):
        return call("strided_slice", data, begin=[0] * len(shape), end=shape)
    return node("Slice", data, vector([0] * len(shape)), vector(shape), ty=typed(data, shape))


def transposed(data: Expr, axes: Iterable[int]) -> Expr:
    return call("transpose", data, axes=list(axes))


def counting(size: Dim) -> Expr:
    """0, 1 and so on, short of `size`."""
    return call("arange", scalar(0), scalar(size), scalar(1), dtype="int64")


def coordinate(data: Expr, axis: int) -> Expr:
    """Each element's index along `axis`, in a shape that broadcasts to that of `data`."""
    rank = tensor_type(data).rank
    return along(counting(sizes(data)[axis]), axis % rank, rank)


def bit_length(size: Dim) -> Dim:
    if isinstance(size, int):
        return size.bit_length()
    return Extent(call("sum", cast_to(const([2**n for n in range(63)], "int64") <= scalar(size), "int64")))


def repeated(count: Dim, step: Callable[..., Sequence[Expr]], *state: Expr) -> Sequence[Expr]:
    """Replaces the state by `step(turn, *state)`, `count` times. The state keeps its shapes."""
    if isinstance(count, int) and count <= _LONGEST_UNROLLED:
        for number in range(count):
            state = tuple(step(number, *state))
        return state
    loop, turn, last = Var("loop"), Var("turn", scalar_type("int64")), Var("count", scalar_type("int64"))
    carried = [Var("state", each.checked_type) for each in state]
    again = Call(loop, [turn + 1, last, *step(Extent(turn), *carried)])
    function = Function([turn, last, *carried], If(turn < last, again, tuple_of(carried)))
    result = Let(loop, function, Call(loop, [scalar(0), scalar(count), *state]))
    result.typed(TupleType(each.checked_type for each in state))
    return [project(result, index) for index in range(len(state))]
