"""Operators that make a tensor from numbers, or from a shape."""

from relay.frontend.onnx_import.sizes import Size, max_size, total
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    equal,
    flatten_tensor,
    full,
    iota,
    reshape,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, expect, op, scalar, vector
from relay.frontend.onnx_types import to_dtype
from relay.ir import dims, dtypes
from relay.ir.attrs import Floats, Ints


@converts("Constant")
def constant_(
    *,
    value: OptionalExpr = None,
    sparse_value: OptionalExpr = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
) -> ShapedExpr:
    given = [each for each in (value, sparse_value) if each]
    given += [constant(each, "int64") for each in (value_int, value_ints) if each is not None]
    given += [constant(each, "float32") for each in (value_float, value_floats) if each is not None]
    expect(len(given) == 1, f"it must have one value, not {len(given)}")
    return given[0]


@converts("ConstantOfShape")
def constant_of_shape(input: Sizes, *, value: OptionalExpr = None) -> ShapedExpr:
    return full(input, reshape(value, []) if value else constant(0, "float32"))


@converts("Shape")
def shape(data: ShapedExpr, *, start: int = 0, end: int | None = None) -> ShapedExpr:
    return vector(data.shape[start:end])


@converts("Size")
def size(data: ShapedExpr) -> ShapedExpr:
    return scalar(total(data.shape))


@converts("Range")
def range_(start: ShapedExpr, limit: ShapedExpr, delta: ShapedExpr, *, stash_type: int = 1) -> ShapedExpr:
    bounds = [reshape(bound, []).widen_float() for bound in (start, limit, delta)]
    length = None
    if dtypes.is_integer(start.dtype) and delta.sizes() == [1]:
        length = max_size(limit.item() - start.item(), 0)
    return op("arange", *bounds, dtype=bounds[0].dtype, sizes=[length]).cast(start.dtype)


@converts("EyeLike")
def eye_like(input: ShapedExpr, *, k: int, dtype: int = 0) -> ShapedExpr:
    expect(input.rank == 2, f"the input must be a matrix, not {input.type}")
    rows, columns = map(iota, input.shape)
    return equal(unsqueeze(rows, 1) + k, columns).cast(to_dtype(dtype) if dtype else input.dtype)


@converts("OneHot")
def one_hot(indices: ShapedExpr, depth: Size, values: ShapedExpr, *, axis: int, opset: int) -> ShapedExpr:
    axis = dims.normalize_axis(axis, indices.rank + 1)
    indices, off, on = indices.cast("int64"), take(flatten_tensor(values), 0), take(flatten_tensor(values), 1)
    if opset >= 11:
        indices = where(indices < 0, indices + depth, indices)
    if isinstance(depth, int):
        return op("one_hot", indices, on, off, depth=depth, axis=axis, dtype=values.dtype)
    return where(equal(unsqueeze(indices, axis), align_to_axis(iota(depth), axis, indices.rank + 1)), on, off)
