"""Changes of shape that the definitions of several composites need."""

from collections.abc import Iterable

from relay.ir import dims
from relay.ir.build import call, tensor_type
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr


def along(vector: Expr, data: Expr, axis: int) -> Expr:
    """`vector`, shaped to broadcast along `axis` of `data`."""
    rank = tensor_type(data).rank
    trailing = rank - 1 - axis % rank
    return call("expand_dims", vector, axis=1, num_newaxis=trailing) if trailing else vector


def reshaped(data: Expr, shape: Iterable[Dim]) -> Expr:
    """`data` in `shape`, of which one dimension may be unknown."""
    newshape = [dim if isinstance(dim, int) else -1 for dim in shape]
    require(newshape.count(-1) <= 1, f"too little is known of the shape {dims.show(tensor_type(data).shape)}")
    return call("reshape", data, newshape=newshape, allowzero=0 in newshape)


def regrouped(data: Expr, parts: Iterable[Dim], order: Iterable[int], shape: Iterable[Dim]) -> Expr:
    """`data` with its axes split into `parts`, which are put in `order` and joined into `shape`."""
    return reshaped(call("transpose", reshaped(data, parts), axes=tuple(order)), shape)
