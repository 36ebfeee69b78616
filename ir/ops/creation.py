"""Operators that make a tensor from a few numbers, or from a shape."""

from math import ceil, isfinite

from relay.ir import dtypes
from relay.ir.attrs import DType, Ints
from relay.ir.declaration import Fusion, NonZero, Precision
from relay.ir.dims import ANY, to_size
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_rank
from relay.ir.ops.shapes import stated_shape
from relay.ir.types import TensorType, Type

INDEX_DTYPE = "int32"
"""The dtype of positions and sizes, where no attribute chooses another."""


@operator("zeros", Fusion.ELEMENTWISE, doc="A tensor of zeros.", precision=Precision.FOLLOW)
@operator("ones", Fusion.ELEMENTWISE, doc="A tensor of ones.", precision=Precision.FOLLOW)
def infer_filled(*, shape: Ints, dtype: DType = "") -> Type:
    require(dtype, "dtype must be given")
    return TensorType(stated_shape(shape), dtype)


@operator("full", Fusion.ELEMENTWISE, precision=Precision.FOLLOW)
def full(fill_value: TensorType, *, shape: Ints, dtype: DType = "") -> TensorType:
    """A tensor filled with a scalar, which is converted to `dtype` if that is given."""
    require_rank(fill_value, 0, "fill_value")
    return TensorType(stated_shape(shape), dtype or fill_value.dtype)


@operator("full_like", Fusion.ELEMENTWISE)
def full_like(data: TensorType, fill_value: TensorType) -> Type:
    """A tensor of the type of `data`, filled with a scalar."""
    require_rank(fill_value, 0, "fill_value")
    return data


def range_length(start: float, stop: float, step: float) -> int:
    """The number of elements of `arange`."""
    require(step != 0, "the step must not be zero")
    if isinstance(stop - start, int) and isinstance(step, int):
        return max(0, -to_size((start - stop) // step))
    steps = (stop - start) / step
    require(isfinite(steps), f"the range from {start} to {stop} in steps of {step} has no finite length")
    return max(0, ceil(steps))


@operator("arange", reads_literals=True)
def arange(start: TensorType | float, stop: TensorType | float, step: NonZero | float, *, dtype: DType) -> Type:
    """`start`, `start + step` and so on, short of `stop`. These are scalars of `dtype`, and `step` is not zero.

    The length is `?` unless all three are constants.
    """
    require(dtype, "dtype must not be empty")
    for name, bound in (("start", start), ("stop", stop), ("step", step)):
        if isinstance(bound, TensorType):
            fits = bound is TensorType((), dtype)
        else:
            fits = isinstance(bound, float) == dtypes.is_float(dtype)
        require(fits, f"{name} must be a scalar of {dtype}, but is {bound}")
    if isinstance(start, TensorType) or isinstance(stop, TensorType) or isinstance(step, TensorType):
        return TensorType([ANY], dtype)
    return TensorType([range_length(start, stop, step)], dtype)


@operator("shape_of", precision=Precision.FOLLOW)
def shape_of(data: TensorType, *, dtype: DType = "") -> Type:
    """The shape, as a vector of `dtype` or else int32. That of a scalar is empty."""
    return TensorType([data.rank], dtype or INDEX_DTYPE)


@operator("ndarray_size", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def ndarray_size(data: TensorType, *, dtype: DType = "") -> Type:
    """The number of elements, as a scalar of `dtype` or else int32."""
    return TensorType((), dtype or INDEX_DTYPE)
