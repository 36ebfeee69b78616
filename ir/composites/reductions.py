"""Reductions that come down to `sum`, and selections that come down to `argsort`."""

from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, const_like, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites.shapes import cast_to, cut, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.ops.creation import INDEX_DTYPE
from relay.ir.ops.reductions import collapsed_axes, reduced_axes
from relay.ir.ops.shapes import require_stretches
from relay.ir.tensor import Array


def widen_for_sum(data: Expr) -> Expr:
    """A float narrower than float32 as float32, in which sums of it are accumulated."""
    dtype = tensor_type(data).dtype
    return cast_to(data, "float32") if dtypes.is_float(dtype) and dtypes.bits(dtype) < 32 else data


def widen_for_count(data: Expr) -> Expr:
    """`data` in a dtype that can also hold a count or a position."""
    dtype = tensor_type(data).dtype
    return widen_for_sum(data) if dtypes.is_float(dtype) or dtypes.bits(dtype) == 64 else cast_to(data, "int64")


def sum_axes(data: Expr, axes: Ints, *, keepdims: bool = True) -> Expr:
    """`sum`, except that no axes means none."""
    return call("sum", data, axis=axes, keepdims=keepdims) if axes else data


def _average(data: Expr, axis: Ints | None, keepdims: bool, exclude: bool, discount: int = 0) -> Expr:
    shape = tensor_type(data).shape
    axes = reduced_axes(len(shape), axis, exclude)
    total = widen_for_count(sum_axes(data, axes, keepdims=keepdims))
    count = dims.product(shape[index] for index in axes)
    if type(count) is int:  # A size that varies is counted at run time too.
        return total / const_like(count - discount, total)
    return total / (sum_axes(call("ones_like", widen_for_count(data)), axes, keepdims=keepdims) - discount)


@composite("mean")
def mean(data: Expr, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Expr:
    return cast_to(_average(widen_for_sum(data), axis, keepdims, exclude), tensor_type(data).dtype)


@composite("variance")
def variance(data: Expr, mean: Expr, *, axis: Ints | None, keepdims: bool, exclude: bool, unbiased: bool) -> Expr:
    deviation = widen_for_sum(data) - widen_for_sum(mean)
    return cast_to(_average(deviation * deviation, axis, keepdims, exclude, int(unbiased)), tensor_type(data).dtype)


def _collapse(data: Expr, target: Ints) -> Expr:
    source = tensor_type(data).shape
    require_stretches(target, source)
    return reshape_to(sum_axes(data, collapsed_axes(source, target), keepdims=len(source) == len(target)), target)


@composite("collapse_sum_like")
def collapse_sum_like(data: Expr, collapse_type: Expr) -> Expr:
    return _collapse(data, tensor_type(collapse_type).concrete_shape)


@composite("collapse_sum_to", known=[1])
def collapse_sum_to(data: Expr, target: Array, *, shape: Ints | None, dtype: str) -> Expr:
    sizes = tuple(target.ravel().tolist())
    require(shape in (None, sizes), f"target is {dims.show(sizes)}, but shape is {dims.show(shape or ())}")
    return _collapse(data, sizes)


@composite("sort")
def sort(data: Expr, *, axis: int, is_ascend: bool, dtype: str) -> Expr:
    return call("topk", data, k=0, axis=axis, ret_type="values", is_ascend=is_ascend)


@composite("topk")
def topk(data: Expr, *, k: int, axis: int, ret_type: str, is_ascend: bool, dtype: str) -> Expr:
    order = call("argsort", data, axis=axis, is_ascend=is_ascend, dtype=INDEX_DTYPE)
    chosen = cut(order, axis, 0, k) if k > 0 else order
    values, indices = call("gather", data, chosen, axis=axis), cast_to(chosen, dtype)
    return {"both": tuple_of((values, indices)), "values": values, "indices": indices}[ret_type]
