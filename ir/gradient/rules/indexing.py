"""Operators that read and write by index."""

from collections.abc import Sequence
from typing import Any

from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.padding import pad_with
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.gradient.like import make_iota, reshape_like, size_of, slice_like, stretch_like, zeros_like
from relay.ir.gradient.rule import EQUIVALENTS, no_gradient, rule
from relay.ir.nodes import Call, Expr

no_gradient("argsort", "ndarray_size", "searchsorted", "shape_of")  # They can be asked for floats.


def _flat(data: Expr) -> Expr:
    return call("reshape", data, newshape=[-1])


def _scatter_gradient(zeros: Expr, indices: Expr, grad: Expr) -> Expr:
    """Adds up the slices of `grad` at `indices` along the first axis."""
    return call("scatter_nd", zeros, call("expand_dims", indices, axis=0), grad, mode="add")


def differentiate_copy(grad: Expr, result: Call, wrt: int, moved: Sequence[int] = (0,)) -> Expr:
    """The gradient of any operator that only copies elements of the inputs `moved`.

    Applied to the elements' numbers in place of their values, the operator tells where each part of the result is from.
    """
    data, inputs = result.args[wrt], list(result.args)
    for position in moved:
        inputs[position] = stretch_like(const(-1, "int64"), cast_to(inputs[position], "int64"))
    inputs[wrt] = reshape_like(make_iota(size_of(data)), data)
    attrs = {**result.attrs, "dtype": "int64"} if "dtype" in result.attrs else result.attrs
    origins = call(result.op.name, *inputs, **attrs)  # type: ignore[attr-defined]
    spare = int(len(moved) > 1)  # What comes from the other inputs goes to one more element, at -1.
    sums = _scatter_gradient(
        zeros_like(pad_with(_flat(cast_to(data, tensor_type(grad).dtype)), [(0, spare)])), origins, grad
    )
    return reshape_like(pad_with(sums, [(0, -spare)]), data)


def _copies(*names: str, moved: Sequence[int] = (0,), for_unknown_sizes: bool = False) -> None:
    register = rule(*names, wrt=moved, for_unknown_sizes=for_unknown_sizes)
    register(lambda wrt, grad, result, *_, **__: differentiate_copy(grad, result, wrt, moved))


_copies("dyn.strided_slice", "dyn.tile")
_copies("nn.mirror_pad", "repeat", "reverse_sequence", "slice_like", "sliding_window", "tile", for_unknown_sizes=True)
_copies("dyn.nn.pad", moved=(0, 2))
_copies("strided_set", moved=(0, 1))
_copies("dyn.one_hot", "dyn.sparse_to_dense", "sparse_to_dense", moved=(1, 2))


@rule("take")
def take(grad: Expr, result: Call, data: Expr, indices: Expr, *, batch_dims: int, axis: int | None, mode: str) -> Expr:
    if axis is None or batch_dims:
        return differentiate_copy(grad, result, 0)
    rank, count = tensor_type(data).rank, tensor_type(indices).rank
    axis %= rank
    rows = call("take", make_iota(size_of(data, axis)), indices, mode=mode)
    if axis == 0:
        return _scatter_gradient(zeros_like(data), rows, grad)
    zeros = zeros_like(call("transpose", data, axes=[axis, *range(axis), *range(axis + 1, rank)]))
    taken_first = [*range(axis, axis + count), *range(axis), *range(axis + count, rank + count - 1)]
    sums = _scatter_gradient(zeros, rows, call("transpose", grad, axes=taken_first))
    return call("transpose", sums, axes=[*range(1, axis + 1), 0, *range(axis + 1, rank)])


@rule("gather")
def gather(grad: Expr, result: Call, data: Expr, indices: Expr, *, axis: int) -> Expr:
    return call("scatter_elements", zeros_like(data), indices, grad, axis=axis, reduction="add")


@rule("gather_nd")
def gather_nd(grad: Expr, result: Call, data: Expr, indices: Expr, *, batch_dims: int, **_: object) -> Expr:
    if batch_dims:
        return differentiate_copy(grad, result, 0)
    return call("scatter_nd", zeros_like(data), indices, grad, mode="add")


@rule("scatter_elements", "scatter_nd", wrt=(0, 2))
def scatter(wrt: int, grad: Expr, result: Call, data: Expr, indices: Expr, updates: Expr, **attrs: Any) -> Expr:
    how = attrs.get("mode") or attrs["reduction"]
    require(how in ("add", "update"), f'it has a gradient rule for "add" and "update", but not for "{how}"')
    if how == "update":
        return differentiate_copy(grad, result, wrt, (0, 2))
    if wrt == 0:
        return grad
    if "axis" not in attrs:
        return call("gather_nd", grad, indices)
    rank, axis = tensor_type(data).rank, attrs["axis"]
    others = [other for other in range(rank) if other != axis % rank]
    gathered = call("gather", call("slice_like", grad, indices, axes=others) if others else grad, indices, axis=axis)
    used = slice_like(updates, indices)
    return differentiate_copy(gathered, used, 0) if isinstance(used, Call) and used is not updates else gathered


@EQUIVALENTS.register("dyn.topk")
def topk(data: Expr, count: Expr, *, ret_type: str, **attrs: Any) -> Expr:
    indices = call("dyn.topk", data, count, **attrs | {"ret_type": "indices", "dtype": "int64"})
    values = call("gather", data, indices, axis=attrs["axis"])
    return {"both": tuple_of((values, indices)), "values": values, "indices": indices}[ret_type]
