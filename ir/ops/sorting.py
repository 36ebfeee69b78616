"""Sorting and searching."""

from typing import Any, Literal

from relay.ir import dims
from relay.ir.attrs import DType
from relay.ir.declaration import REQUIRED, AttributeTable
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_rank, require_shape
from relay.ir.ops.creation import INDEX_DTYPE
from relay.ir.ops.shapes import replace_dim
from relay.ir.types import TensorType, TupleType, Type

TOPK: AttributeTable = {
    "axis": (int, -1),
    "ret_type": (Literal["both", "values", "indices"], "both"),
    "is_ascend": (bool, False),
    "dtype": (DType, ""),
}


@operator("argsort")
def argsort(data: TensorType, *, axis: int = -1, is_ascend: bool = True, dtype: DType = "") -> Type:
    """The indices, of `dtype` or else int32, that sort along `axis`.

    Equal elements keep their order in both directions, and NaN is the greatest.
    """
    dims.normalize_axis(axis, data.rank)
    return data.with_dtype(dtype or INDEX_DTYPE)


@operator("sort")
def sort(data: TensorType, *, axis: int = -1, is_ascend: bool = True, dtype: DType = "") -> Type:
    """The elements along `axis`, in the order of `argsort`. `dtype` is empty or the input's."""
    dims.normalize_axis(axis, data.rank)
    common_dtype(data, data.with_dtype(dtype))
    return data


def infer_topk(data: TensorType, count: Dim, axis: int, ret_type: str, dtype: str, **_: object) -> Type:
    values = data.with_shape(replace_dim(data.shape, dims.normalize_axis(axis, data.rank), count))
    indices = values.with_dtype(dtype or INDEX_DTYPE)
    return {"both": TupleType((values, indices)), "values": values, "indices": indices}[ret_type]


@operator("topk", shares={"k": (int, REQUIRED), **TOPK})
def topk(data: TensorType, *, k: int, axis: int, **attrs: Any) -> Type:
    """The first `k` of `sort` and of `argsort`, or of one of them. `k` is at most the size; below 1 it means all."""
    size = data.shape[dims.normalize_axis(axis, data.rank)]
    require(not isinstance(size, int) or k <= size, f"k is {k}, but axis {axis} of {data} has only {size} elements")
    return infer_topk(data, k if k > 0 else size, axis, **attrs)


@operator("searchsorted")
def searchsorted(
    sorted_sequence: TensorType, values: TensorType, *, right: bool = False, dtype: DType = "int32"
) -> Type:
    """Where each value belongs along the ascending last axis: before its equals, or after them if `right`.

    `sorted_sequence` is a vector, or differs from `values` only in its last dimension.
    """
    common_dtype(sorted_sequence, values)
    require(sorted_sequence.rank, "sorted_sequence must not be a scalar")
    if sorted_sequence.rank > 1:
        require_shape(values, (*sorted_sequence.shape[:-1], dims.ANY), "values")
    return values.with_dtype(dtype or INDEX_DTYPE)


@operator("unique")
def unique(data: TensorType, *, sorted: bool = True, return_counts: bool = False) -> Type:
    """The distinct elements of a vector, ascending if `sorted` and otherwise in order of appearance.

    The result is `(values, first positions, each element's index in values, [how many])`, and then each value's count
    if `return_counts`. Values and counts are padded with zeros to the input's length, and positions with that length.
    """
    require_rank(data, 1, "data")
    positions = data.with_dtype(INDEX_DTYPE)
    return TupleType((data, positions, positions, positions.with_shape([1]), *[positions] * return_counts))
