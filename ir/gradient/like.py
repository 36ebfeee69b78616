"""Giving one tensor the shape of another, which may have unknown dimensions.

Where the shape is known it is written out, so that the other tensor need not be kept for the backward pass.
"""

from collections.abc import Callable, Sequence

from relay.ir import dims
from relay.ir.analysis.calls import rebuild_call
from relay.ir.build import call, const, project, tensor_type, tuple_of
from relay.ir.composites.reductions import sum_axes
from relay.ir.composites.shapes import fields_of, reshape_to, stretch_to
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr, Let, Tuple, TupleGetItem, Var
from relay.ir.op import UnknownOp
from relay.ir.ops.reductions import collapsed_axes
from relay.ir.types import TensorType, TupleType, Type


def map_tensors(value: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """A tensor or nested tuple of tensors, with `change` applied to each."""
    if isinstance(value.checked_type, TupleType):
        return tuple_of([map_tensors(field, change) for field in fields_of(value)])
    return change(value)


def _filled_like(name: str, like: Expr) -> Expr:
    ty = tensor_type(like)
    return call(name, shape=ty.shape, dtype=ty.dtype) if ty.is_static else call(f"{name}_like", like)


def zeros_like(like: Expr) -> Expr:
    return map_tensors(like, lambda tensor: _filled_like("zeros", tensor))


def ones_like(like: Expr) -> Expr:
    return map_tensors(like, lambda tensor: _filled_like("ones", tensor))


def _is_surely_shaped_like(data: Expr, like: Expr) -> bool:
    shape = tensor_type(like).shape
    return shape == tensor_type(data).shape and dims.ANY not in shape


def reshape_like(data: Expr, like: Expr) -> Expr:
    ty = tensor_type(like)
    return reshape_to(data, ty.shape) if ty.is_static else call("reshape_like", data, like)


def stretch_like(data: Expr, like: Expr) -> Expr:
    ty = tensor_type(like)
    return stretch_to(data, ty.shape) if ty.is_static else call("broadcast_to_like", data, like)


def sum_like(data: Expr, like: Expr) -> Expr:
    """Undoes the broadcast of `like` to the shape of `data`."""
    if _is_surely_shaped_like(data, like):
        return data
    source, ty = tensor_type(data).shape, tensor_type(like)
    if not ty.is_static:
        return call("collapse_sum_like", data, like)
    return reshape_to(sum_axes(data, collapsed_axes(source, ty.shape), keepdims=len(source) == ty.rank), ty.shape)


def slice_like(data: Expr, like: Expr) -> Expr:
    return data if _is_surely_shaped_like(data, like) else call("slice_like", data, like)


def stride_axes(data: Expr, axes: Sequence[int], starts: Sequence[int], strides: Sequence[int]) -> Expr:
    """`start::stride` along each of `axes`."""
    return call("strided_slice", data, begin=starts, end=[2**63 - 1] * len(axes), strides=strides, axes=axes)


def refine_type(value: Expr, ty: Type) -> Expr:
    """`value`, with a type that states every size that `ty` does."""
    known = value.checked_type
    if known is ty or known.is_static:
        return value
    if isinstance(ty, TupleType):
        return tuple_of(map(refine_type, fields_of(value), ty.fields))
    if not isinstance(ty, TensorType):
        return value
    if ty.is_static:
        return reshape_to(value, ty.shape)
    if all(size == wanted for size, wanted in zip(known.shape, ty.shape) if isinstance(wanted, int)):
        return value
    return call("reshape", value, newshape=[size if isinstance(size, int) else 0 for size in ty.shape])


def copy_node(node: Expr, operands: Sequence[Expr]) -> Expr:
    """A typed copy of an operator call, tuple, projection, `let` or its variable, made from other `operands`."""
    match node:
        case Call(UnknownOp()):
            return node.with_args(operands, node.span).set_type(node.known_type)
        case Call():
            try:
                return rebuild_call(node, operands)
            except RelayError as error:
                raise error.at(node.span) from None
        case Tuple():
            return tuple_of(operands)
        case TupleGetItem(_, index):
            return operands[0][index] if isinstance(operands[0], Tuple) else project(operands[0], index)
        case Let() | Var():
            return refine_type(operands[0], node.checked_type)
    return node


def size_of(data: Expr, axis: int | None = None) -> Expr:
    """The int64 size of an axis, or the number of elements."""
    shape = tensor_type(data).shape
    size = dims.product(shape) if axis is None else shape[axis]
    if isinstance(size, int):
        return const(size, "int64")
    if axis is None:
        return call("ndarray_size", data, dtype="int64")
    return call("take", call("shape_of", data, dtype="int64"), const(axis % len(shape), "int64"))


def make_iota(size: Expr) -> Expr:
    """The int64 numbers from 0 to before `size`."""
    return call("arange", const(0, "int64"), size, const(1, "int64"), dtype="int64")
