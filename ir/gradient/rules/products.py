"""Matrix products, the Fourier transform among them. They and their gradients compute in the dtype of the result."""

from collections.abc import Callable
from typing import Any

from relay.ir.build import call, project, tensor_type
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


@rule("nn.dense", "nn.matmul", wrt=(0, 1))
def matmul(wrt: int, grad: Expr, result: Call, a: Expr, b: Expr, **attrs: Any) -> Expr:
    times = _multiplier("nn.matmul", grad)
    transpose_a, transpose_b = attrs.get("transpose_a", False), attrs.get("transpose_b", True)
    if wrt == 0:
        product = times(grad, False, b, not transpose_b)
        return _transpose_matrices(product) if transpose_a else product
    grad, a = _as_matrix(grad), _as_matrix(_transpose_matrices(a) if transpose_a else a)
    return times(grad, True, a, False) if transpose_b else times(a, True, grad, False)


@rule("nn.batch_matmul", wrt=(0, 1))
def batch_matmul(wrt: int, grad: Expr, result: Call, a: Expr, b: Expr, **attrs: Any) -> Expr:
    times, transpose_a, transpose_b = _multiplier("nn.batch_matmul", grad), attrs["transpose_a"], attrs["transpose_b"]
    if wrt == 0:
        product = times(b, transpose_b, grad, True) if transpose_a else times(grad, False, b, not transpose_b)
    else:
        product = times(grad, True, a, transpose_a) if transpose_b else times(a, not transpose_a, grad, False)
    return sum_like(cast_to(product, tensor_type(result.args[wrt]).dtype), result.args[wrt])


@rule("dft", wrt=(0, 1))
def dft(wrt: int, grad: Expr, result: Call, *_: Expr, inverse: bool) -> Expr:
    """The matrix is symmetric, and exchanging the parts before and after conjugates it."""
    return project(call("dft", project(grad, 1), project(grad, 0), inverse=inverse), 1 - wrt)
