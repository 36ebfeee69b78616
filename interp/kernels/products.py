"""Matrix products, through BLAS whatever the dtype."""

from typing import Any

import numpy as np

from relay.interp.kernel import converted, is_float, kernel, widened
from relay.interp.kernels.elementwise import cast
from relay.ir import dtypes
from relay.ir.tensor import Array


def _magnitude(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def factors(lhs: Array, rhs: Array, terms: int, dtype: str) -> tuple[Array, Array]:
    """Both arrays in the fastest dtype in which sums of `terms` products are right for a result of `dtype`.

    NumPy has BLAS only for floats, and those hold integers exactly while no partial sum outgrows the significand.
    """
    lhs, rhs = cast(lhs, dtype=dtype), cast(rhs, dtype=dtype)
    if is_float(lhs):
        return widened(lhs), widened(rhs)
    bound = _magnitude(lhs) * _magnitude(rhs) * terms
    exact: Any = np.float32 if bound <= 2**24 else np.float64 if bound <= 2**53 else np.int64
    return lhs.astype(exact), rhs.astype(exact)


def rounded(sums: Array, dtype: str) -> Array:
    """Sums of products of `factors` as `dtype`. Integers wrap."""
    return converted(sums if dtypes.is_float(dtype) else sums.astype(np.int64, copy=False), dtype)


def result_dtype(first: Array, out_dtype: str) -> str:
    return out_dtype or dtypes.from_numpy(first.dtype)


def for_blas(matrices: Array) -> Array:
    """`matrices` itself if BLAS can read its rows or columns where they lie, and otherwise a copy."""
    steps = sorted(matrices.strides[-2:])
    return matrices if steps[0] == matrices.itemsize < steps[-1] else np.ascontiguousarray(matrices)


def _product(lhs: Array, rhs: Array, out_dtype: str) -> Array:
    """`lhs @ rhs`, where `rhs` is one matrix or has a matrix for each of `lhs`."""
    dtype = result_dtype(lhs, out_dtype)
    lhs, rhs = factors(lhs, rhs, lhs.shape[-1], dtype)
    if rhs.ndim > 2 or not lhs.size:
        return rounded(np.matmul(for_blas(lhs), for_blas(rhs)), dtype)
    rows = lhs.reshape(-1, lhs.shape[-1])  # One large product is faster than many small ones.
    return rounded(np.matmul(for_blas(rows), for_blas(rhs)), dtype).reshape(*lhs.shape[:-1], rhs.shape[-1])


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
