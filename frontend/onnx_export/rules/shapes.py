"""Operators that rearrange, stretch, join and make tensors."""

from functools import partial
from typing import Any

from relay.frontend.onnx_export.graph import find_producer
from relay.frontend.onnx_export.rule import BYTES, FLOATS, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.sizes import Extent, read_sizes, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import (
    broadcast_tensor,
    crop_tensor,
    flatten_tensor,
    make_iota,
    pad_tensor,
    reshape_tensor,
)
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.sampling import relayout
from relay.ir.composites.shapes import align_vector, cast_to, fields_of, transpose_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.ops import shapes
from relay.ir.ops.layout import plan_relayout
from relay.ir.ops.reductions import collapsed_axes
from relay.ir.types import TensorType, Type


@rule("transpose")
def transpose(result: TensorType, data: Expr, *, axes: Ints | None) -> Expr:
    order = shapes.permutation(result.rank, axes)
    if earlier := find_producer(data, "Transpose"):
        data, order = earlier.inputs[0], tuple(earlier.attrs["perm"][axis] for axis in order)
    return data if order == tuple(range(result.rank)) else node("Transpose", data, ty=result, perm=order)


@rule("layout_transform")
def layout_transform(result: TensorType, data: Expr, *, src_layout: str, dst_layout: str) -> Expr:
    plan = plan_relayout(sizes(data), src_layout, dst_layout)
    data = transpose_to(data, plan.gather)
    if len(plan.gather) > len(plan.whole):
        data = reshape_tensor(data, plan.whole)
    if len(plan.split) > len(plan.whole):
        data = reshape_tensor(pad_tensor(data, [(0, count) for count in plan.fill]), plan.split)
    return transpose_to(data, plan.scatter)


@rule("nn.depth_to_space")
def depth_to_space(result: TensorType, data: Expr, *, block_size: int, layout: str, mode: str) -> Expr | None:
    data = relayout(data, layout, "NCHW")
    if result.dtype not in FLOATS + BYTES or tensor_type(data).shape[1] % block_size**2 != 0:
        return None
    ty = call("nn.depth_to_space", data, block_size=block_size).checked_type
    moved = node("DepthToSpace", data, ty=ty, blocksize=block_size, mode="DCR" if mode == "DCR" else "CRD")
    return relayout(moved, "NCHW", layout)


@rule("nn.space_to_depth")
def space_to_depth(result: TensorType, data: Expr, *, block_size: int, layout: str, mode: str) -> Expr | None:
    if result.dtype not in FLOATS + BYTES:
        return None
    data = relayout(data, layout, "NCHW")
    batch, channels, *lengths = sizes(data)
    data = crop_tensor(data, (batch, channels, *(length - length % block_size for length in lengths)))
    ty = call("nn.space_to_depth", data, block_size=block_size).checked_type
    return relayout(node("SpaceToDepth", data, ty=ty, blocksize=block_size), "NCHW", layout)


@rule("concatenate")
def concatenate(result: TensorType, data: Expr, *, axis: int) -> Expr:
    parts = fields_of(data)
    return node("Concat", *parts, ty=result, axis=axis) if len(parts) > 1 else parts[0]


@rule("broadcast_to")
def broadcast_to(result: TensorType, data: Expr, *, shape: Ints, dtype: str) -> Expr:
    return data if result is data.checked_type else node("Expand", data, vector(shape), ty=result)


@rule("broadcast_to_like")
def broadcast_to_like(result: TensorType, data: Expr, broadcast_type: Expr) -> Expr:
    return broadcast_tensor(data, sizes(broadcast_type))


@rule("dyn.broadcast_to", "dyn.full")
def dyn_broadcast_to(result: TensorType, data: Expr, new_shape: Expr, *, shape: Ints | None, dtype: str) -> Expr:
    return node("Expand", cast_to(data, result.dtype), cast_to(new_shape, "int64"), ty=result)


@rule("full_like")
def full_like(result: TensorType, data: Expr, fill_value: Expr) -> Expr:
    return broadcast_tensor(cast_to(fill_value, result.dtype), sizes(data))


def _filled_like(value: int, result: TensorType, data: Expr) -> Expr:
    return full_like(result, data, const(value, result.dtype))


def _dyn_filled(value: int, result: TensorType, new_shape: Expr, **attrs: Any) -> Expr:
    return dyn_broadcast_to(result, const(value, result.dtype), new_shape, **attrs)


for _name, _value in {"zeros": 0, "ones": 1}.items():
    rule(f"{_name}_like")(partial(_filled_like, _value))
    rule(f"dyn.{_name}")(partial(_dyn_filled, _value))


@rule("tile", "dyn.tile")
def tile(result: TensorType, data: Expr, counts: Expr | None = None, *, reps: Ints) -> Expr:
    repeats = shapes.with_rank(reps if counts is None else read_sizes(counts), result.rank)
    data = call("expand_dims", data, axis=0, num_newaxis=result.rank - rank_of(data))
    return node("Tile", data, vector(repeats), ty=result) if result.rank else data


@rule("repeat")
def repeat(result: TensorType, data: Expr, *, repeats: int, axis: int | None) -> Expr:
    shape = sizes(data)
    after = len(shape) if axis is None else axis % len(shape) + 1
    copies = broadcast_tensor(call("expand_dims", data, axis=after), shapes.insert_dims(shape, after, repeats))
    return reshape_tensor(copies, shapes.repeat(result.with_shape(shape), repeats=repeats, axis=axis).shape)


@rule("meshgrid")
def meshgrid(result: Type, data: Expr, *, indexing: str) -> Expr:
    vectors = fields_of(data)
    axes = shapes.grid_axes(len(vectors), indexing)
    grid = [dims.product(sizes(vectors[axis])) for axis in axes]
    return tuple_of(broadcast_tensor(align_vector(each, axis, len(axes)), grid) for each, axis in zip(vectors, axes))


def _collapsed(data: Expr, target: dims.Shape) -> Expr:
    """Which axes are summed is known only when the model runs, and ReduceSum can be told then."""
    source = sizes(data)
    if dims.is_static(target):
        axes = collapsed_axes(source, target)
        return reshape_tensor(call("sum", data, axis=axes, keepdims=True) if axes else data, target)
    is_summed = call("equal", vector(shapes.with_rank(target, len(source))), scalar(1))
    chosen = cast_to(flatten_tensor(call("argwhere", is_summed)), "int64")
    require(holds_floats(data), "the shape to sum integers to must be known")
    ty = tensor_type(data).with_shape([dims.ANY] * len(source))
    return reshape_tensor(node("ReduceSum", data, chosen, ty=ty, noop_with_empty_axes=1), target)


@rule("collapse_sum_like")
def collapse_sum_like(result: TensorType, data: Expr, collapse_type: Expr) -> Expr:
    return _collapsed(data, sizes(collapse_type))


@rule("collapse_sum_to")
def collapse_sum_to(result: TensorType, data: Expr, target: Expr, *, shape: Ints | None, dtype: str) -> Expr | None:
    if isinstance(target, Constant):
        return None
    return _collapsed(data, result.shape if result.is_static else read_sizes(target))


@rule("arange")
def arange(result: TensorType, start: Expr, stop: Expr, step: Expr, *, dtype: str) -> Expr:
    if not dtypes.is_float(dtype):
        bounds = (cast_to(each, "int64") for each in (start, stop, step))
        return cast_to(node("Range", *bounds, ty=result.with_dtype("int64")), dtype)
    # Range adds the step up, and its rounding errors with it.
    start, stop, step = (cast_to(each, "float64") for each in (start, stop, step))
    length = Extent(cast_to(call("ceil", (stop - start) / step), "int64"))
    return cast_to(start + cast_to(make_iota(length), "float64") * step, dtype)


@rule("shape_of")
def shape_of(result: TensorType, data: Expr, *, dtype: str) -> Expr | None:
    if data.checked_type.is_static:
        return None
    return cast_to(node("Shape", data, ty=result.with_dtype("int64")), result.dtype)


@rule("ndarray_size")
def ndarray_size(result: TensorType, data: Expr, *, dtype: str) -> Expr:
    return cast_to(scalar(dims.product(sizes(data))), result.dtype)
