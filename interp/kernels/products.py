"""Matrix products, through BLAS whatever the dtype."""

import math

import numpy as np

from relay.interp.kernel import convert_array, kernel, widen_float
from relay.interp.kernels.elementwise import cast
from relay.ir import dtypes
from relay.ir.tensor import Array


def _magnitude(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def _as_integer(array: Array, dtype: str) -> Array:
    """With the values that it has in `dtype`."""
    return array if np.can_cast(array.dtype, dtypes.to_numpy(dtype)) else cast(array, dtype=dtype)


def prepare_factors(data: Array, weight: Array, terms: int, dtype: str) -> tuple[Array, Array]:
    """Both arrays in the fastest dtype in which sums of `terms` products are right for a result of `dtype`.

    NumPy has BLAS only for floats, and those hold integers exactly while no partial sum outgrows the significand.
    """
    if dtypes.is_float(dtype):
        return widen_float(cast(data, dtype=dtype)), widen_float(cast(weight, dtype=dtype))
    data, weight = _as_integer(data, dtype), _as_integer(weight, dtype)
    greatest = _magnitude(data) * _magnitude(weight) * terms
    exact = np.float32 if greatest <= 2**24 else np.float64 if greatest <= 2**53 else np.int64
    return data.astype(exact), weight.astype(exact)


def round_sums(sums: Array, dtype: str) -> Array:
    """Sums of products of `prepare_factors` as `dtype`. Integers wrap."""
    if not dtypes.is_float(dtype):
        sums = sums.astype(np.int32 if sums.dtype == np.float32 else np.int64, copy=False)
    return convert_array(sums, dtype)


def result_dtype(first: Array, out_dtype: str) -> str:
    return out_dtype or dtypes.from_numpy(first.dtype)


def prepare_for_blas(matrices: Array) -> Array:
    """`matrices` itself if BLAS can read its rows or columns where they lie, and otherwise a copy."""
    steps = sorted(matrices.strides[-2:])
    return matrices if steps[0] == matrices.itemsize < steps[-1] else np.ascontiguousarray(matrices)


def _product(lhs: Array, rhs: Array, out_dtype: str) -> Array:
    """`lhs @ rhs`, where `rhs` is one matrix or has a matrix for each of `lhs`."""
    dtype = result_dtype(lhs, out_dtype)
    shape = (*lhs.shape[:-1], rhs.shape[-1])
    if rhs.ndim == 2:
        lhs = lhs.reshape(math.prod(shape[:-1]), len(rhs))  # One large product is faster than many small ones.
    sums = np.matmul(*map(prepare_for_blas, prepare_factors(lhs, rhs, lhs.shape[-1], dtype)))
    return round_sums(sums.reshape(shape) if rhs.ndim == 2 else sums, dtype)


@kernel("nn.dense")
def dense(data: Array, weight: Array, *, units: int | None, out_dtype: str) -> Array:
    return _product(data, weight.T, out_dtype)


@kernel("nn.matmul")
def matmul(a: Array, b: Array, *, units: int | None, out_dtype: str, transpose_a: bool, transpose_b: bool) -> Array:
    return _product(a.mT if transpose_a else a, b.mT if transpose_b else b, out_dtype)


@kernel("nn.batch_matmul")
def batch_matmul(a: Array, b: Array, *, out_dtype: str, transpose_a: bool, transpose_b: bool) -> Array:
    is_shared = len(b) == 1 or (len(a) == len(b) > 0 and b.strides[0] == 0)  # Imports broadcast a weight to the batch.
    b = b[0] if is_shared else b
    return _product(a.mT if transpose_a else a, b.mT if transpose_b else b, out_dtype)
