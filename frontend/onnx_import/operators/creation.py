"""Operators that make a tensor from numbers, or from a shape."""

from relay.frontend.onnx_import.sizes import greater_of, total
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import along, equal, flat, full, iota, reshape, take, unsqueeze, where
from relay.frontend.onnx_import.values import Value, constant, expect, op, scalar, vector
from relay.frontend.onnx_types import to_dtype
from relay.ir import dims, dtypes
from relay.ir.attrs import Floats, Ints


@converts("Constant")
def constant_(
    *,
    value: Value | None = None,
    sparse_value: Value | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
) -> Value:
    given = [each for each in (value, sparse_value) if each]
    given += [constant(each, "int64") for each in (value_int, value_ints) if each is not None]
    given += [constant(each, "float32") for each in (value_float, value_floats) if each is not None]
    expect(len(given) == 1, f"it must have one value, not {len(given)}")
    return given[0]


@converts("ConstantOfShape")
def constant_of_shape(input: Sizes, *, value: Value | None = None) -> Value:
    return full(input, reshape(value, []) if value else constant(0, "float32"))


@converts("Shape")
def shape(data: Value, *, start: int = 0, end: int | None = None) -> Value:
    return vector(data.shape[start:end])


@converts("Size")
def size(data: Value) -> Value:
    return scalar(total(data.shape))


@converts("Range")
def range_(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    bounds = [reshape(bound, []).widened() for bound in (start, limit, delta)]
    length = None
    if dtypes.is_integer(start.dtype) and delta.sizes() == [1]:
        length = greater_of(limit.sizes()[0] - start.sizes()[0], 0)
    return op("arange", *bounds, dtype=bounds[0].dtype, sizes=[length]).cast(start.dtype)


@converts("EyeLike")
def eye_like(input: Value, *, k: int, dtype: int = 0) -> Value:
    expect(input.rank == 2, f"the input must be a matrix, not {input.type}")
    rows, columns = map(iota, input.shape)
    return equal(unsqueeze(rows, 1) + k, columns).cast(to_dtype(dtype) if dtype else input.dtype)


@converts("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int, opset: int) -> Value:
    axis, (count,) = dims.normalize_axis(axis, indices.rank + 1), depth.cast("int64").sizes()
    indices, off, on = indices.cast("int64"), take(flat(values), 0), take(flat(values), 1)
    if opset >= 11:
        indices = where(indices < 0, indices + count, indices)
    if isinstance(count, int):
        return op("one_hot", indices, on, off, depth=count, axis=axis, dtype=values.dtype)
    return where(equal(unsqueeze(indices, axis), along(iota(count), axis, indices.rank + 1)), on, off)
