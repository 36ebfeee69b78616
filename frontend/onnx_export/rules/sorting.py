"""Sorting and searching."""

from typing import Any

from relay.frontend.onnx_export.rule import holds_floats, make_comparable, node, rank_of, rule
from relay.frontend.onnx_export.sizes import Extent, bit_length, make_type_like, read_sizes, scalar, sizes, vector
from relay.frontend.onnx_export.tensors import (
    broadcast_tensor,
    equal,
    flatten_tensor,
    gather_elements,
    make_iota,
    repeat_step,
    reshape_tensor,
    where,
)
from relay.ir.build import call, const_like, project, tuple_of
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import cast_to
from relay.ir.dims import Dim
from relay.ir.nodes import Expr
from relay.ir.ops.creation import INDEX_DTYPE
from relay.ir.ops.shapes import replace_dim
from relay.ir.types import TensorType, TupleType, Type


def _first(data: Expr, count: Dim, axis: int, is_ascend: bool) -> Expr:
    """The indices of the first `count` elements in order. TopK keeps equal ones in theirs."""
    keys, axis = make_comparable(data), axis % rank_of(data)
    keys = widen_for_sum(keys) if holds_floats(keys) else cast_to(keys, "int64")
    ty = make_type_like(keys, replace_dim(sizes(keys), axis, count))
    both = TupleType([ty, ty.with_dtype("int64")])
    return project(node("TopK", keys, vector([count]), ty=both, axis=axis, largest=int(not is_ascend)), 1)


@rule("argsort")
def argsort(result: TensorType, data: Expr, *, axis: int, is_ascend: bool, dtype: str) -> Expr:
    return cast_to(_first(data, sizes(data)[axis], axis, is_ascend), result.dtype)


@rule("topk")
def topk(result: Type, data: Expr, *, k: Dim, axis: int, ret_type: str, is_ascend: bool, dtype: str) -> Expr:
    chosen = _first(data, sizes(data)[axis] if isinstance(k, int) and k < 1 else k, axis, is_ascend)
    values, indices = call("gather", data, chosen, axis=axis), cast_to(chosen, dtype or INDEX_DTYPE)
    return {"both": tuple_of((values, indices)), "values": values, "indices": indices}[ret_type]


@rule("dyn.topk")
def dyn_topk(result: Type, data: Expr, count: Expr, **attrs: Any) -> Expr:
    wanted = scalar(read_sizes(count)[0])
    attrs["k"] = Extent(where(wanted < 1, scalar(sizes(data)[attrs["axis"]]), wanted))
    return topk(result, data, **attrs)


@rule("searchsorted")
def searchsorted(result: TensorType, sorted_sequence: Expr, values: Expr, *, right: bool, dtype: str) -> Expr:
    def step(turn: Dim, place: Expr, stride: Expr, sequence: Expr, wanted: Expr) -> list[Expr]:
        further = call("minimum", place + stride, scalar(sizes(sequence)[-1]))
        precedes = call("less_equal" if right else "less", call("gather", sequence, further - 1, axis=-1), wanted)
        return [where(precedes, further, place), stride / 2, sequence, wanted]

    rows = flatten_tensor(values) if rank_of(sorted_sequence) == 1 else values
    turns = bit_length(sizes(sorted_sequence)[-1])
    stride = call("left_shift", scalar(1), scalar(turns)) / 2
    found, *_ = repeat_step(turns, step, broadcast_tensor(scalar(0), sizes(rows)), stride, sorted_sequence, rows)
    return cast_to(reshape_tensor(found, sizes(values)), result.dtype)


@rule("unique")
def unique(result: Type, data: Expr, *, sorted: bool, return_counts: bool) -> Expr:
    """By sorting, since Unique does not pad its results, and has no rule for NaN."""
    [size] = sizes(data)
    order, places = _first(data, size, 0, is_ascend=True), make_iota(size)
    ascending = gather_elements(data, order)
    is_new = call("logical_or", equal(places, 0), call("not_equal", ascending, call("take", ascending, places - 1)))
    groups = call("cumsum", cast_to(is_new, "int64"), axis=0) - 1
    firsts: Expr = call("scatter_elements", broadcast_tensor(scalar(size), [size]), groups, order, reduction="min")
    if not sorted:
        by_appearance = _first(firsts, size, 0, is_ascend=True)
        firsts = gather_elements(firsts, by_appearance)
        groups = gather_elements(call("invert_permutation", by_appearance), groups)
    is_used = firsts < scalar(size)
    found = call("sum", cast_to(is_used, "int64"), keepdims=True)
    numbers = [firsts, node("ScatterElements", places, order, groups), found]
    if return_counts:
        zeros = call("zeros_like", places)
        numbers.append(call("scatter_elements", zeros, groups, zeros + 1, reduction="add"))
    values = where(is_used, call("take", data, firsts), const_like(0, data))
    return tuple_of([values, *(cast_to(each, INDEX_DTYPE) for each in numbers)])
