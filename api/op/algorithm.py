"""Builders of the operators that sort and search."""

from typing import Any

from relay.expr import TupleWrapper
from relay.ir.builders import make
from relay.ir.nodes import Expr
from relay.op.signatures import builder, publish

argsort = builder("argsort", is_ascend=1, dtype="int32")
searchsorted = builder("searchsorted")
sort = builder("sort", "data axis is_ascend", is_ascend=1)


def topk(
    data: Expr,
    k: int | Expr = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int32",
) -> Any:
    """The `k` greatest elements along `axis`, or the least. `ret_type` is "values", "indices" or "both"."""
    call = make("topk", data, k=k, axis=axis, ret_type=ret_type, is_ascend=is_ascend, dtype=dtype)
    return TupleWrapper(call, 2) if ret_type == "both" else call


__all__ = publish(globals())
