"""Operators that change only the shape."""

from functools import partial
from typing import Any

from relay.frontend.onnx_export.graph import Wire
from relay.frontend.onnx_export.rule import node, rank_of, rule
from relay.frontend.onnx_export.sizes import make_type_like, read_sizes, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import equal, flatten_tensor, make_iota, pad_tensor, reshape_tensor, where
from relay.ir.attrs import Attrs, Ints
from relay.ir.build import call, tensor_type
from relay.ir.builders import require_declaration
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import ANY
from relay.ir.nodes import Expr
from relay.ir.op import Op
from relay.ir.ops import shapes
from relay.ir.types import TensorType


@rule("reshape")
def reshape(result: TensorType, data: Expr, *, newshape: Ints, allowzero: bool) -> Expr:
    if result.is_static:
        if result is data.checked_type:
            return data
        newshape = result.concrete_shape
    elif min(newshape) < -1 or (-1 in newshape and 0 in newshape):
        return reshape_tensor(data, shapes.decode_newshape(sizes(data), newshape, allowzero))
    elif result.rank == rank_of(data) == 1:
        return data
    attrs = {"allowzero": 1} if 0 in newshape and (allowzero or result.is_static) else {}
    return node("Reshape", data, vector(newshape), ty=result, **attrs)


def _reshape_by_rule(name: str, result: TensorType, *inputs: Expr, **attrs: Any) -> Expr:
    if result.is_static:
        return reshape_tensor(inputs[0], result.shape)
    measured = [tensor_type(each).with_shape(sizes(each)) for each in inputs]
    ty = require_declaration(Op.get(name)).result_type(measured, Attrs(attrs))
    assert isinstance(ty, TensorType)
    return reshape_tensor(inputs[0], ty.shape)


for _name in ("contrib_reverse_reshape", "nn.batch_flatten", "reshape_like"):
    rule(_name)(partial(_reshape_by_rule, _name))


@rule("dyn.reshape")
def dyn_reshape(result: TensorType, data: Expr, shape: Expr, *, newshape: Ints | None, allowzero: bool) -> Expr:
    codes = cast_to(shape, "int64")
    if not result.rank or (isinstance(shape, Wire) and shape.holds_sizes):
        return node("Reshape", data, codes, ty=result, allowzero=int(allowzero))
    return node("Reshape", data, _decode_newshape(codes, vector(sizes(data) or [1]), allowzero), ty=result, allowzero=1)


def _decode_newshape(codes: Expr, old: Expr, allowzero: bool) -> Expr:
    """The sizes that `reshape`'s codes stand for, given the `old` ones. ONNX has no -2, -3 or -4, but finds a -1."""

    def neighbour(offset: int) -> Expr:
        return call("take", pad_tensor(codes, [(2, 2)]), make_iota(sizes(codes)[0]) + (2 + offset))

    follows_split, ends_split = equal(neighbour(-1), -4), equal(neighbour(-2), -4)
    is_factor = call("logical_or", follows_split, ends_split)
    read = call("cumsum", where(is_factor, scalar(0), where(equal(codes, -3), scalar(2), scalar(1))), exclusive=True)
    previous, current, following = (call("take", old, read + offset) for offset in (-1, 0, 1))
    found = where(equal(codes, -3), current * following, codes if allowzero else where(equal(codes, 0), current, codes))
    other_factor = call("maximum", where(follows_split, neighbour(1), neighbour(-1)), scalar(1))
    found = where(call("logical_and", is_factor, equal(codes, -1)), previous / other_factor, found)
    # Each code has a row of candidates, of which -2 keeps the unread old sizes, -4 none, and any other the first.
    codes, read, found = (call("expand_dims", each, axis=1) for each in (codes, read, found))
    column = make_iota(sizes(old)[0])
    is_kept = where(equal(codes, -2), column >= read, call("logical_and", equal(column, 0), codes > -4))
    candidates, mask = (flatten_tensor(each) for each in (where(equal(codes, -2), old, found), is_kept))
    found = node("Compress", candidates, mask, ty=make_type_like(old, [ANY]))
    return reshape_tensor(found, sizes(codes)[:1])  # This tells a reader the rank of the result.


@rule("expand_dims")
def expand_dims(result: TensorType, data: Expr, *, axis: int, num_newaxis: int) -> Expr:
    first = axis % (rank_of(data) + 1)
    return node("Unsqueeze", data, vector(range(first, first + num_newaxis)), ty=result) if num_newaxis else data


@rule("dyn.expand_dims")
def dyn_expand_dims(result: TensorType, data: Expr, axis: Expr, *, num_newaxis: int) -> Expr:
    axes = make_iota(num_newaxis) + scalar(read_sizes(axis)[0] % (rank_of(data) + 1))
    return node("Unsqueeze", data, axes, ty=result) if num_newaxis else data


@rule("squeeze")
def squeeze(result: TensorType, data: Expr, *, axis: Ints | None) -> Expr:
    axes = [index for index, size in enumerate(tensor_type(data).shape) if size == 1] if axis is None else axis
    return node("Squeeze", data, vector(axes), ty=result) if axes else data


@rule("dyn.squeeze")
def dyn_squeeze(result: TensorType, data: Expr, axes: Expr, *, axis: Ints | None) -> Expr:
    return data if result.rank == rank_of(data) else node("Squeeze", data, cast_to(axes, "int64"), ty=result)
