"""Operators that rearrange, stretch, join, cut and make tensors."""

from itertools import accumulate
from typing import Any

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composites.padding import pad_with
from relay.ir.composites.shapes import cast_to, fields_of
from relay.ir.gradient.like import make_iota, reshape_like, size_of, slice_like, stretch_like, stride_axes, sum_like
from relay.ir.gradient.rule import rule
from relay.ir.gradient.rules.indexing import differentiate_copy
from relay.ir.nodes import Call, Expr
from relay.ir.ops.shapes import permutation
from relay.ir.ops.slices import axis_slices


@rule("reshape", "reshape_like", "contrib_reverse_reshape", "expand_dims", "squeeze", "nn.batch_flatten")
@rule("dyn.reshape", "dyn.expand_dims", "dyn.squeeze")
def reshape(grad: Expr, result: Call, data: Expr, *_: Expr, **__: object) -> Expr:
    return reshape_like(grad, data)


@rule("broadcast_to", "broadcast_to_like", "dyn.broadcast_to", "full", "dyn.full")
def broadcast(grad: Expr, result: Call, data: Expr, *_: Expr, **__: object) -> Expr:
    return sum_like(grad, data)


@rule("full_like", wrt=(1,))
def full_like(wrt: int, grad: Expr, result: Call, data: Expr, fill_value: Expr) -> Expr:
    return sum_like(grad, fill_value)


@rule("collapse_sum_like", "collapse_sum_to")
def collapse(grad: Expr, result: Call, data: Expr, target: Expr, **_: object) -> Expr:
    return stretch_like(grad, data)


@rule("transpose")
def transpose(grad: Expr, result: Call, data: Expr, *, axes: Ints | None) -> Expr:
    order = permutation(tensor_type(data).rank, axes)
    return call("transpose", grad, axes=sorted(range(len(order)), key=order.__getitem__))


@rule("layout_transform")
def layout_transform(grad: Expr, result: Call, data: Expr, *, src_layout: str, dst_layout: str) -> Expr:
    if any(map(str.islower, src_layout)) and any(map(str.islower, dst_layout)):
        # Blocks of two sizes may each add zeros, which must go before the other kind is formed.
        whole = "".join(filter(str.isupper, src_layout))
        joined = call("layout_transform", data, src_layout=src_layout, dst_layout=whole)
        grad, dst_layout = layout_transform(grad, result, joined, src_layout=whole, dst_layout=dst_layout), whole
    return slice_like(call("layout_transform", grad, src_layout=dst_layout, dst_layout=src_layout), data)


@rule("concatenate")
def concatenate(grad: Expr, result: Call, data: Expr, *, axis: int) -> Expr:
    pieces = fields_of(data)
    sizes = tuple(tensor_type(piece).shape[axis] for piece in pieces)
    if len(pieces) == 1:
        return tuple_of([grad])
    if dims.is_static(sizes):
        return call("split", grad, indices_or_sections=list(accumulate(sizes[:-1])), axis=axis)
    lengths = [size_of(piece, axis) for piece in pieces]
    starts = accumulate(lengths, initial=const(0, "int64"))
    return tuple_of(call("take", grad, start + make_iota(length), axis=axis) for start, length in zip(starts, lengths))


@rule("split")
def split(grad: Expr, result: Call, data: Expr, *, axis: int, **_: object) -> Expr:
    return call("concatenate", grad, axis=axis)


@rule("reverse")
def reverse(grad: Expr, result: Call, data: Expr, *, axis: int | None) -> Expr:
    return call("reverse", grad, axis=axis)


@rule("strided_slice")
def strided_slice(grad: Expr, result: Call, data: Expr, **attrs: Any) -> Expr:
    shape = tensor_type(data).shape
    if not dims.is_static(shape):
        return differentiate_copy(grad, result, 0)
    ranges = [range(size)[part] for size, part in zip(shape, axis_slices(len(shape), **attrs))]
    for axis, read in enumerate(ranges):
        if read.step < 0:
            grad, ranges[axis] = call("reverse", grad, axis=axis), read[::-1]
    strides = [read.step if len(read) > 1 else 1 for read in ranges]
    if any(stride > 1 for stride in strides):
        grad = call("nn.dilate", grad, strides=strides)
    return pad_with(grad, [(read[0], size - 1 - read[-1]) if read else (0, size) for read, size in zip(ranges, shape)])


@rule("nn.dilate")
def dilate(grad: Expr, result: Call, data: Expr, *, strides: Ints, dilation_value: float) -> Expr:
    return stride_axes(grad, range(len(strides)), [0] * len(strides), strides)


@rule("nn.pad", wrt=(0, 1))
def pad(wrt: int, grad: Expr, result: Call, data: Expr, pad_value: Expr, **attrs: Any) -> Expr:
    if wrt == 1:
        is_new = call("nn.pad", stretch_like(const_like(0, data), data), const_like(1, data), **attrs)
        return reshape_like(call("sum", call("where", is_new, grad, const_like(0, grad))), pad_value)
    if attrs["pad_mode"] != "constant":
        return differentiate_copy(grad, result, 0, (0, 1))
    return pad_with(grad, [(-before, -after) for before, after in attrs["pad_width"]])


@rule("arange", wrt=(0, 2))
def arange(wrt: int, grad: Expr, *_: Expr, dtype: str) -> Expr:
    return call("sum", grad * cast_to(make_iota(size_of(grad)), dtype) if wrt else grad)
