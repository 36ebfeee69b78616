"""Reductions and scans."""

from functools import lru_cache
from typing import Any, Literal

from relay.ir import dims
from relay.ir.attrs import DType, Ints
from relay.ir.declaration import AttributeTable, Fusion, Precision
from relay.ir.dims import Shape
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_rank
from relay.ir.ops.shapes import require_stretches, shape_held_by, stated_shape
from relay.ir.types import TensorType, Type


@lru_cache(maxsize=1024)
def reduced_axes(rank: int, axis: Ints | None, exclude: bool = False) -> Ints:
    """The axes that a reduction runs over, in ascending order."""
    if not axis:
        return tuple(range(rank))
    named = set(dims.normalize_axes(axis, rank))
    return tuple(index for index in range(rank) if (index in named) != exclude)


def reduced_shape(shape: Shape, axes: Ints, keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes)


def collapsed_axes(source: Shape, target: Shape) -> Ints:
    """The axes of `source` along which `target` is stretched when it broadcasts to `source`."""
    added = len(source) - len(target)
    return tuple(axis for axis, size in enumerate(source) if axis < added or target[axis - added] == 1 != size)


_AXIS_CHOICE: AttributeTable = {"axis": (Ints | None, None), "keepdims": (bool, False), "exclude": (bool, False)}


def _reduction(data: TensorType, *, axis: Ints | None, keepdims: bool, exclude: bool) -> TensorType:
    return data.with_shape(reduced_shape(data.shape, reduced_axes(data.rank, axis, exclude), keepdims))


_AXES = (
    "It runs over the axes `axis`, or over the others if `exclude`, or over all if `axis` is None or empty. With "
    "`keepdims` they stay, with size 1."
)
_REDUCTIONS = {
    "all": "Whether no element is zero.",
    "any": "Whether some element is not zero.",
    "max": "The greatest element, or the dtype's least value if there is none. NaN wins.",
    "mean": "`sum` divided by the count. For integers the sum wraps, and the quotient rounds towards zero.",
    "min": "The least element, or the dtype's greatest value if there is none. NaN wins.",
    "prod": "The product. Integers wrap.",
    "sum": "The sum. Integers wrap. For bools it is `any`.",
}
for _name, _doc in _REDUCTIONS.items():
    _precision = Precision.FOLLOW if _name in ("max", "min") else Precision.NEVER
    operator(_name, Fusion.REDUCTION, doc=f"{_doc}\n\n{_AXES}", shares=_AXIS_CHOICE, precision=_precision)(_reduction)

_POSITION = (
    "The position of the first {} element, or of the last if `select_last_index`, counted in row-major order "
    "over the reduced axes, which must not be empty. `dtype` is an addition: TVM uses int64 where the first dimension "
    "is written with `i64`, and such a call is read as having it.\n\n" + _AXES
)


@operator("argmax", Fusion.REDUCTION, doc=_POSITION.format("greatest"), precision=Precision.FOLLOW)
@operator("argmin", Fusion.REDUCTION, doc=_POSITION.format("least"), precision=Precision.FOLLOW)
def _position(
    data: TensorType,
    *,
    axis: Ints | None = None,
    keepdims: bool = False,
    select_last_index: bool = False,
    exclude: bool = False,
    dtype: Literal["int32", "int64"] = "int32",
) -> Type:
    return _reduction(data, axis=axis, keepdims=keepdims, exclude=exclude).with_dtype(dtype)


@operator("variance", Fusion.REDUCTION, shares=_AXIS_CHOICE)
def variance(data: TensorType, mean: TensorType, *, unbiased: bool = False, **attrs: Any) -> Type:
    """The sum of `(data - mean)` squared, over axes chosen as for `sum`, divided by the count (less one if `unbiased`).

    `mean` has the rank and dtype of `data`, and broadcasts to it.
    """
    common_dtype(data, mean)
    require_rank(mean, data.rank, "mean")
    require_stretches(mean.shape, data.shape)
    return _reduction(data, **attrs)


@operator("collapse_sum_like", Fusion.REDUCTION)
def collapse_sum_like(data: TensorType, collapse_type: TensorType) -> Type:
    """Sums `data` down to the type of `collapse_type`, which broadcasts to it."""
    common_dtype(data, collapse_type)
    require_stretches(collapse_type.shape, data.shape)
    return collapse_type


@operator("collapse_sum_to", Fusion.REDUCTION)
def collapse_sum_to(data: TensorType, target: TensorType, *, shape: Ints | None = None, dtype: DType = "") -> Type:
    """Sums `data` down to the shape that the vector `target` holds, and that `shape` repeats if it is known."""
    result = shape_held_by(target, "target") if shape is None else stated_shape(shape)
    return collapse_sum_like(data, TensorType(result, dtype or data.dtype))


_SCAN = (
    "The running {} along `axis`, or along the flattened input if that is None, computed in `dtype` if that is given. "
    "With `exclusive`, each leaves out its own element."
)


@operator("cumsum", doc=_SCAN.format("sums"), instead_of_none={"exclusive": False})
@operator("cumprod", doc=_SCAN.format("products"), instead_of_none={"exclusive": False})
def _scan(data: TensorType, *, axis: int | None = None, dtype: DType = "", exclusive: bool | None = False) -> Type:
    if axis is None:
        return TensorType([dims.product(data.shape)], dtype or data.dtype)
    dims.normalize_axis(axis, data.rank)
    return data.with_dtype(dtype)
