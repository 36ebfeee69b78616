"""Matrix products. They compute in the dtype of the result, and so do their gradients."""

from collections.abc import Callable

from relay.ir.build import call, tensor_type
from relay.ir.composites.shapes import cast_to
from relay.ir.gradient.like import sum_like
from relay.ir.gradient.rule import rule
from relay.ir.nodes import Call, Expr


def _multiplier(name: str, grad: Expr) -> Callable[[Expr, bool, Expr, bool], Expr]:
    """The operator `name`, on two inputs that are each followed by whether to transpose it."""
    dtype = tensor_type(grad).dtype
    return lambda a, flip_a, b, flip_b: call(
        name, cast_to(a, dtype), cast_to(b, dtype), transpose_a=flip_a, transpose_b=flip_b
    )


def _transpose_matrices(data: Expr) -> Expr:
    rank = tensor_type(data).rank
    return call("transpose", data, axes=[*range(rank - 2), rank - 1, rank - 2])


def _as_matrix(data: Expr) -> Expr:
    return data if tensor_type(data).rank == 2 else call("contrib_reverse_reshape", data, newshape=[-1, 0])


@rule("nn.dense", "nn.matmul")
def matmul_a(
    grad: Expr, result: Call, a: Expr, b: Expr, *, transpose_a: bool = False, transpose_b: bool = True, **_: object
) -> Expr:
    product = _multiplier("nn.matmul", grad)(grad, False, b, not transpose_b)
    return _transpose_matrices(product) if transpose_a else product


@rule("nn.dense", "nn.matmul", wrt=1)
def matmul_b(
    grad: Expr, result: Call, a: Expr, b: Expr, *, transpose_a: bool = False, transpose_b: bool = True, **_: object
) -> Expr:
    times, grad, a = (
        _multiplier("nn.matmul", grad),
        _as_matrix(grad),
        _as_matrix(_transpose_matrices(a) if transpose_a else a),
    )
    return times(grad, True, a, False) if transpose_b else times(a, True, grad, False)


@rule("nn.batch_matmul")
def batch_a(
    grad: Expr, result: Call, a: Expr, b: Expr, *, out_dtype: str, transpose_a: bool, transpose_b: bool
) -> Expr:
    times = _multiplier("nn.batch_matmul", grad)
    product = times(b, transpose_b, grad, True) if transpose_a else times(grad, False, b, not transpose_b)
    return sum_like(cast_to(product, tensor_type(a).dtype), a)


@rule("nn.batch_matmul", wrt=1)
def batch_b(
    grad: Expr, result: Call, a: Expr, b: Expr, *, out_dtype: str, transpose_a: bool, transpose_b: bool
) -> Expr:
    times = _multiplier("nn.batch_matmul", grad)
    product = times(grad, True, a, transpose_a) if transpose_b else times(a, not transpose_a, grad, False)
    return sum_like(cast_to(product, tensor_type(b).dtype), b)
