"""Matrix products and determinants."""

from collections.abc import Callable
from functools import partial

from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import (
    broadcast_shape,
    broadcast_to,
    cut,
    equal,
    full,
    iota,
    move_axis,
    reshape,
    squeeze,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import FIX_SHAPES, OptionalExpr, ShapedExpr, expect, op
from relay.ir import dtypes
from relay.ir.errors import RelayError

_LARGEST_DETERMINANT = 256


def dense(data: ShapedExpr, weight: ShapedExpr, multiply: Callable[..., ShapedExpr] | None = None) -> ShapedExpr:
    """`nn.dense`, on a matrix where the shape is known: TVM compiles it for no other rank."""
    expect(data.rank, "a scalar is no matrix")
    units = weight.shape[0]
    multiply = partial(multiply or partial(op, "nn.dense"), units=units if isinstance(units, int) else None)
    if not data.type.is_static and data.rank > 1:
        return multiply(data, weight)
    rows = reshape(data, [total(data.shape[:-1]), data.shape[-1]])
    return reshape(multiply(rows, weight), [*data.shape[:-1], units])


def multiply_batches(a: ShapedExpr, b: ShapedExpr, multiply: Callable[..., ShapedExpr] | None = None) -> ShapedExpr:
    """NumPy's `matmul`, as `nn.batch_matmul`."""
    if b.rank == 1:
        return squeeze(multiply_batches(a, unsqueeze(b, 1), multiply), -1)
    if a.rank == 1:
        return squeeze(multiply_batches(unsqueeze(a, 0), b, multiply), -2)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])

    def matrices(each: ShapedExpr) -> ShapedExpr:
        if total(each.shape[:-2]) != 1:
            each = broadcast_to(each, [*batch, *each.shape[-2:]])
        return reshape(each, [total(each.shape[:-2]), *each.shape[-2:]])

    # TVM's schedules and toolchains expect the second operand transposed.
    product = (multiply or partial(op, "nn.batch_matmul"))(matrices(a), move_axis(matrices(b), 1, 2), transpose_b=True)
    shape = [a.shape[-2], b.shape[-1]]
    return reshape(ShapedExpr(product.expr, [total(batch), *shape]), [*batch, *shape])


@converts("MatMul")
def mat_mul(a: ShapedExpr, b: ShapedExpr) -> ShapedExpr:
    expect(a.rank and b.rank, "a scalar is no matrix")
    return dense(a, move_axis(b, 0, 1)) if b.rank == 2 else multiply_batches(a, b)


@converts("Gemm")
def gemm(
    a: ShapedExpr, b: ShapedExpr, c: OptionalExpr = None, *, alpha: float, beta: float, transA: int, transB: int
) -> ShapedExpr:
    expect(a.rank and b.rank == 2, f"it cannot multiply {a.type} and {b.type}")
    result = dense(move_axis(a, -1, -2) if transA and a.rank > 1 else a, b if transB else move_axis(b, 0, 1))
    if alpha % 1 or beta % 1:
        result = result if dtypes.is_float(a.dtype) else result.cast("float64")
    if alpha != 1:
        result *= alpha
    if c and beta:
        result += c.cast(result.dtype) if beta == 1 else c.cast(result.dtype) * beta
    return result.cast(a.dtype)


@converts("Einsum")
def einsum(*inputs: ShapedExpr, equation: str) -> ShapedExpr:
    return op("einsum", list(inputs), equation=equation.replace(" ", ""))


@converts("Det")
def determinant(x: ShapedExpr) -> ShapedExpr:
    """Gaussian elimination with partial pivoting, written out."""
    expect(x.rank >= 2, f"the input must hold matrices, not {x.type}")
    size = x.shape[-1]
    if not (isinstance(size, int) and size <= _LARGEST_DETERMINANT):
        problem = f"the matrices must have a known size of at most {_LARGEST_DETERMINANT}, but are {x.type}"
        raise RelayError(problem if isinstance(size, int) else f"{problem}; {FIX_SHAPES}")
    rest = x.widen_float()
    result = full([*x.shape[:-2], 1, 1], 1, rest.dtype)
    for left in range(size, 0, -1):
        best = op("argmax", op("abs", cut(rest, -1, 0, 1)), axis=[-2], keepdims=True).cast("int64")
        pivots = op("gather", rest, broadcast_to(best, [*x.shape[:-2], 1, left]), axis=-2)
        others = cut(where(equal(unsqueeze(iota(left), 1), best), cut(rest, -2, 0, 1), rest), -2, 1, left)
        pivot = cut(pivots, -1, 0, 1)
        result *= where(equal(best, 0), pivot, -pivot)
        rest = cut(others - cut(others, -1, 0, 1) / where(equal(pivot, 0), 1, pivot) * pivots, -1, 1, left)
    return squeeze(result, -1, -2).cast(x.dtype)
