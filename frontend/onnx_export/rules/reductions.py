"""Reductions and scans."""

from collections.abc import Callable
from functools import partial

from relay.frontend.onnx_export.rule import dtype_of, flip_top_bit, holds_floats, make_comparable, node, rank_of, rule
from relay.frontend.onnx_export.sizes import bit_length, make_type_like, max_size, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import (
    broadcast_tensor,
    flatten_tensor,
    gather_elements,
    make_coordinates,
    make_iota,
    pad_tensor,
    repeat_step,
    reshape_tensor,
    where,
)
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, const_like, tensor_type
from relay.ir.composites.reductions import widen_for_count, widen_for_sum
from relay.ir.composites.shapes import cast_to, transpose_to
from relay.ir.dims import Dim
from relay.ir.nodes import Expr
from relay.ir.ops.reductions import reduced_axes, reduced_shape
from relay.ir.types import TensorType


def _reduce(op_type: str, data: Expr, axes: Ints, keepdims: bool) -> Expr:
    ty = make_type_like(data, reduced_shape(tensor_type(data).shape, axes, keepdims))
    return node(op_type, data, vector(axes), ty=ty, keepdims=int(keepdims))


def _count(data: Expr, axes: Ints) -> Dim:
    return dims.product(sizes(data)[axis] for axis in axes)


def _rows(data: Expr, axes: Ints) -> Expr:
    """A matrix with a row for each result, which holds its operands."""
    others = tuple(axis for axis in range(rank_of(data)) if axis not in axes)
    return reshape_tensor(transpose_to(data, others + axes), (_count(data, others), _count(data, axes)))


def _sum(data: Expr, axes: Ints, keepdims: bool) -> Expr:
    if holds_floats(data):
        return _reduce("ReduceSum", data, axes, keepdims)
    # ONNX Runtime reduces integers in float64 and saturates. Its matrix products are exact, and wrap.
    count, wide = _count(data, axes), cast_to(data, "int64")
    if (count if isinstance(count, int) else 2**32) << dtypes.bits(dtype_of(data)) <= 2**53:
        return _reduce("ReduceSum", wide, axes, keepdims)
    totals = call("nn.matmul", _rows(wide, axes), broadcast_tensor(scalar(1), (count, 1)))
    return reshape_tensor(totals, reduced_shape(sizes(data), axes, keepdims))


def _product(data: Expr, axes: Ints, keepdims: bool) -> Expr:
    if holds_floats(data):
        return _reduce("ReduceProd", data, axes, keepdims)
    running = call("cumprod", pad_tensor(_rows(data, axes), [(1, 0)], const_like(1, data)), axis=1)
    return reshape_tensor(gather_elements(running, scalar(-1), axis=1), reduced_shape(sizes(data), axes, keepdims))


def _truth(op_type: str, data: Expr, axes: Ints, keepdims: bool) -> Expr:
    """As int32, since runtimes do not reduce an empty tensor of bools."""
    return _reduce(op_type, cast_to(cast_to(data, "bool"), "int32"), axes, keepdims) > 0


def _extreme(op_type: str, data: Expr, axes: Ints, keepdims: bool) -> Expr:
    dtype = dtype_of(data)
    if dtype == "bool":
        return _truth(op_type, data, axes, keepdims)
    if holds_floats(data):
        has_nan = _truth("ReduceMax", call("isnan", data), axes, keepdims)  # ONNX does not say that NaN wins.
        return where(has_nan, const_like(float("nan"), data), _reduce(op_type, data, axes, keepdims))
    if dtype == "uint64":
        return flip_top_bit(cast_to(_reduce(op_type, make_comparable(data), axes, keepdims), dtype))
    if dtype in ("int16", "uint16", "uint32"):
        # With no elements, the result is the extreme of the wider dtype.
        low, high = dtypes.integer_range(dtype)
        return call("clip", _reduce(op_type, cast_to(data, "int64"), axes, keepdims), a_min=low, a_max=high)
    return _reduce(op_type, data, axes, keepdims)


def _mean(data: Expr, axes: Ints, keepdims: bool) -> Expr:
    count = _count(data, axes)
    if holds_floats(data) and isinstance(count, int) and count:
        return _reduce("ReduceMean", data, axes, keepdims)
    total = widen_for_count(call("sum", widen_for_sum(data), axis=axes, keepdims=keepdims))
    return total / cast_to(scalar(count), dtype_of(total))


def _reduction(
    reduce: Callable[..., Expr], result: TensorType, data: Expr, *, axis: Ints | None, keepdims: bool, exclude: bool
) -> Expr:
    axes = reduced_axes(rank_of(data), axis, exclude)
    if not axes:  # To ONNX that means all of them.
        data, axes, keepdims = call("expand_dims", data, axis=0), (0,), False
    return cast_to(reduce(data, axes, keepdims), result.dtype)


_REDUCTIONS: dict[str, Callable[..., Expr]] = {
    "all": partial(_truth, "ReduceMin"),
    "any": partial(_truth, "ReduceMax"),
    "max": partial(_extreme, "ReduceMax"),
    "mean": _mean,
    "min": partial(_extreme, "ReduceMin"),
    "prod": _product,
    "sum": _sum,
}
for _name, _function in _REDUCTIONS.items():
    rule(_name)(partial(_reduction, _function))


def _position(
    op_type: str,
    result: TensorType,
    data: Expr,
    *,
    axis: Ints | None,
    keepdims: bool,
    select_last_index: bool,
    exclude: bool,
    dtype: str,
) -> Expr:
    axes = reduced_axes(rank_of(data), axis, exclude)
    if len(axes) != 1:
        name = op_type.lower()
        by_row = call(name, _rows(data, axes), axis=[1], select_last_index=select_last_index, dtype=dtype)
        return reshape_tensor(by_row, reduced_shape(sizes(data), axes, keepdims))
    attrs = {"axis": axes[0], "keepdims": int(keepdims), "select_last_index": int(select_last_index)}
    search = partial(node, ty=result.with_dtype("int64"), **attrs)
    found = search(op_type, make_comparable(data))
    if holds_floats(data):
        nans = call("isnan", data)
        found = where(_truth("ReduceMax", nans, axes, keepdims), search("ArgMax", nans), found)
    return cast_to(found, dtype)


rule("argmax")(partial(_position, "ArgMax"))
rule("argmin")(partial(_position, "ArgMin"))


def _prepare_scan(result: TensorType, data: Expr, axis: int | None) -> tuple[Expr, int]:
    """What a scan runs over. As in the interpreter, floats are accumulated in float64."""
    data = cast_to(data, result.dtype)
    data = cast_to(data, "float64") if holds_floats(data) else data
    return (flatten_tensor(data), 0) if axis is None else (data, axis % result.rank)


@rule("cumsum")
def cumsum(result: TensorType, data: Expr, *, axis: int | None, dtype: str, exclusive: bool | None) -> Expr:
    data, axis = _prepare_scan(result, data, axis)
    return cast_to(node("CumSum", data, scalar(axis), exclusive=int(bool(exclusive))), result.dtype)


@rule("cumprod")
def cumprod(result: TensorType, data: Expr, *, axis: int | None, dtype: str, exclusive: bool | None) -> Expr:
    data, along = _prepare_scan(result, data, axis)

    def earlier(values: Expr, distance: Expr) -> Expr:
        moved = call("take", values, make_iota(sizes(values)[along]) - distance, axis=along)
        return where(make_coordinates(values, along) >= distance, moved, const_like(1, values))

    def step(turn: Dim, values: Expr, distance: Expr) -> list[Expr]:
        return [values * earlier(values, distance), distance * 2]

    turns = bit_length(max_size(sizes(data)[along] - 1, 0))
    products, _ = repeat_step(turns, step, earlier(data, scalar(1)) if exclusive else data, scalar(1))
    return cast_to(products, result.dtype)
