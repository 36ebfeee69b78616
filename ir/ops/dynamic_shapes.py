"""The forms of shape operators that take as inputs what the static ones take as attributes.

Each keeps the static form's attributes, as TVM prints them, but the input overrides the attribute that it stands for.
Such an input may have any dtype, as long as its values are whole.
"""

from functools import partial
from typing import Any

from relay.ir import dims
from relay.ir.attrs import Attrs, DType, Ints
from relay.ir.declaration import DynamicForm, Fusion, NonZero, Precision
from relay.ir.dims import ANY
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_shape
from relay.ir.ops.creation import full
from relay.ir.ops.indexing import one_hot
from relay.ir.ops.shapes import expand_dims, insert_dims, require_stretches, shape_held_by
from relay.ir.ops.slices import SliceMode
from relay.ir.ops.sorting import TOPK, infer_topk
from relay.ir.types import TensorType, Type

_rearrangement = partial(operator, fusion=Fusion.INJECTIVE, precision=Precision.FOLLOW)


def _require_one_number(tensor: TensorType, name: str) -> None:
    require(tensor.rank <= 1 and dims.may_equal(dims.product(tensor.shape), 1), f"{name} must be one number: {tensor}")


@_rearrangement("dyn.reshape", twin=DynamicForm("reshape", ("newshape",)))
def reshape(data: TensorType, sizes: TensorType, *, newshape: Ints | None = (), allowzero: bool = False) -> Type:
    """`reshape`, with the vector `sizes` as `newshape`. The result's rank is the length of that vector."""
    return data.with_shape(shape_held_by(sizes, "sizes"))


@_rearrangement("dyn.expand_dims", twin=DynamicForm("expand_dims", ("axis",), takes_constants=True))
def dynamic_expand_dims(data: TensorType, axis: TensorType, *, num_newaxis: int = 1) -> Type:
    """`expand_dims`, with `axis` as an input."""
    _require_one_number(axis, "axis")
    return data.with_shape([ANY] * expand_dims(data, axis=0, num_newaxis=num_newaxis).rank)


@_rearrangement("dyn.squeeze", twin=DynamicForm("squeeze", ("axis",), left=Attrs(axis=())))
def squeeze(data: TensorType, axes: TensorType, *, axis: Ints | None = None) -> Type:
    """`squeeze`, with the vector `axes` as `axis`."""
    count = len(shape_held_by(axes, "axes"))
    require(count <= data.rank, f"{data} does not have {count} axes to remove")
    return data.with_shape([ANY] * (data.rank - count))


@operator(
    "dyn.broadcast_to", Fusion.BROADCAST, twin=DynamicForm("broadcast_to", ("shape",)), precision=Precision.FOLLOW
)
def broadcast_to(data: TensorType, sizes: NonZero, *, shape: Ints | None = None, dtype: DType = "") -> Type:
    """`broadcast_to`, with the vector `sizes` as `shape`."""
    result = TensorType(shape_held_by(sizes, "sizes"), dtype or data.dtype)
    common_dtype(data, result)
    require_stretches(data.shape, result.shape)
    return result


@_rearrangement("dyn.tile", twin=DynamicForm("tile", ("reps",)))
def tile(data: TensorType, counts: NonZero, *, reps: Ints | None = ()) -> Type:
    """`tile`, with the vector `counts` as `reps`."""
    return data.with_shape([ANY] * max(data.rank, len(shape_held_by(counts, "counts"))))


def infer_filled(sizes: NonZero, *, shape: Ints | None = None, dtype: DType = "") -> Type:
    require(dtype, "dtype must be given")
    return TensorType(shape_held_by(sizes, "sizes"), dtype)


for _name in ("zeros", "ones"):
    _doc = f"`{_name}`, with the vector `sizes` as `shape`."
    operator(f"dyn.{_name}", Fusion.ELEMENTWISE, doc=_doc, twin=DynamicForm(_name, ("shape",)))(infer_filled)


@operator("dyn.full", Fusion.ELEMENTWISE, twin=DynamicForm("full", ("shape",)), precision=Precision.FOLLOW)
def dynamic_full(fill_value: TensorType, sizes: NonZero, *, shape: Ints | None = None, dtype: DType = "") -> Type:
    """`full`, with the vector `sizes` as `shape`."""
    return full(fill_value, shape=(), dtype=dtype).with_shape(shape_held_by(sizes, "sizes"))


@_rearrangement("dyn.strided_slice", twin=DynamicForm("strided_slice", ("begin", "end", "strides")))
def strided_slice(
    data: TensorType,
    starts: TensorType,
    stops: NonZero,
    steps: NonZero,
    *,
    begin: Ints | None = None,
    end: Ints | None = None,
    strides: Ints | None = None,
    slice_mode: SliceMode = "end",
    axes: None = None,
) -> Type:
    """`strided_slice` along the first axes, with three vectors of one length as `begin`, `end` and `strides`."""
    sliced = shape_held_by(starts, "starts")
    require(len(sliced) <= data.rank, f"{data} does not have {len(sliced)} axes to slice")
    for name, vector in (("stops", stops), ("steps", steps)):
        require_shape(vector, starts.shape, name)
    return data.with_shape(sliced + data.shape[len(sliced) :])


@operator("dyn.one_hot", Fusion.ANCHOR, twin=DynamicForm("one_hot", ("depth",), left=Attrs(depth=0)))
def dynamic_one_hot(
    indices: TensorType,
    on_value: TensorType,
    off_value: TensorType,
    size: NonZero,
    *,
    depth: int = 1,
    axis: int = -1,
    dtype: DType = "",
) -> Type:
    """`one_hot`, with the number `size` as `depth`."""
    _require_one_number(size, "size")
    return one_hot(indices, on_value, off_value, dtype=dtype).with_shape(insert_dims(indices.shape, axis, ANY))


@operator("dyn.topk", shares={"k": (int | None, None), **TOPK}, twin=DynamicForm("topk", ("k",)))
def topk(data: TensorType, count: NonZero, **attrs: Any) -> Type:
    """`topk`, with the number `count` as `k`."""
    _require_one_number(count, "count")
    return infer_topk(data, ANY, **attrs)
