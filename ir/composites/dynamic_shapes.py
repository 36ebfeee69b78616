"""Each dynamic shape operator is its static form, once the values that stand for attributes are known."""

from typing import Any

from relay.ir.attrs import Ints
from relay.ir.build import call, tensor_type
from relay.ir.composite import composite
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.tensor import Array


@composite("dyn.reshape", known=[1])
def reshape(data: Expr, sizes: Array, *, newshape: Ints | None, allowzero: bool) -> Expr:
    result = call("reshape", data, newshape=sizes, allowzero=allowzero)
    ty = tensor_type(result)
    require(ty.rank == len(sizes), f"sizes {sizes.tolist()} gives {ty}, but the result must have rank {len(sizes)}")
    return result


@composite("dyn.expand_dims", known=[1])
def expand_dims(data: Expr, axis: Array, *, num_newaxis: int) -> Expr:
    return call("expand_dims", data, axis=axis.item(), num_newaxis=num_newaxis)


@composite("dyn.squeeze", known=[1])
def squeeze(data: Expr, axes: Array, *, axis: Ints | None) -> Expr:
    return call("squeeze", data, axis=axes)


@composite("dyn.broadcast_to", known=[1])
def broadcast_to(data: Expr, sizes: Array, *, shape: Ints | None, dtype: str) -> Expr:
    return call("broadcast_to", data, shape=sizes)


@composite("dyn.tile", known=[1])
def tile(data: Expr, counts: Array, *, reps: Ints | None) -> Expr:
    return call("tile", data, reps=counts)


@composite("dyn.zeros", known=[0])
def zeros(sizes: Array, *, shape: Ints | None, dtype: str) -> Expr:
    return call("zeros", shape=sizes, dtype=dtype)


@composite("dyn.ones", known=[0])
def ones(sizes: Array, *, shape: Ints | None, dtype: str) -> Expr:
    return call("ones", shape=sizes, dtype=dtype)


@composite("dyn.full", known=[1])
def full(fill_value: Expr, sizes: Array, *, shape: Ints | None, dtype: str) -> Expr:
    return call("full", fill_value, shape=sizes, dtype=dtype)


@composite("dyn.strided_slice", known=[1, 2, 3])
def strided_slice(data: Expr, starts: Array, stops: Array, steps: Array, **attrs: Any) -> Expr:
    return call("strided_slice", data, **attrs | {"begin": starts, "end": stops, "strides": steps})


@composite("dyn.one_hot", known=[3])
def one_hot(indices: Expr, on_value: Expr, off_value: Expr, size: Array, **attrs: Any) -> Expr:
    return call("one_hot", indices, on_value, off_value, **attrs | {"depth": size.item()})


@composite("dyn.topk", known=[1])
def topk(data: Expr, count: Array, **attrs: Any) -> Expr:
    return call("topk", data, **attrs | {"k": count.item()})
