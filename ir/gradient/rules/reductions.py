"""Reductions, scans and softmax."""

from relay.ir.attrs import Ints
from relay.ir.build import call, tensor_type
from relay.ir.composites.reductions import sum_axes, widen_for_sum
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.gradient.like import reshape_like, stretch_like
from relay.ir.gradient.rule import rule
from relay.ir.gradient.rules.elementwise import is_zero, keep_where, one_where
from relay.ir.nodes import Call, Expr
from relay.ir.ops.reductions import reduced_axes, reduced_shape


def _axes(reduction: Call) -> Ints:
    return reduced_axes(tensor_type(reduction.args[0]).rank, reduction.attrs.axis, reduction.attrs.exclude)


def _with_kept_axes(reduced: Expr, reduction: Call) -> Expr:
    """Something of the shape of a reduction's result, shaped to broadcast against its input."""
    data = tensor_type(reduction.args[0])
    if reduction.attrs.keepdims or not tensor_type(reduced).rank:
        return reduced
    if data.is_static:
        return reshape_to(reduced, reduced_shape(data.shape, _axes(reduction), keepdims=True))
    for axis in _axes(reduction):
        reduced = call("expand_dims", reduced, axis=axis)
    return reduced


@rule("sum")
def sum_(grad: Expr, result: Call, data: Expr, **_: object) -> Expr:
    return stretch_like(_with_kept_axes(grad, result), data)


@rule("max", "min")
def extreme(grad: Expr, result: Call, data: Expr, **_: object) -> Expr:
    """Equal extremes share the gradient."""
    wins = call("equal", data, _with_kept_axes(result, result))
    grad = widen_for_sum(_with_kept_axes(grad, result))
    return keep_where(wins, grad / sum_axes(cast_to(wins, tensor_type(grad).dtype), _axes(result)))


@rule("prod")
def prod(grad: Expr, result: Call, data: Expr, **_: object) -> Expr:
    """Each element gets the product of the others. A zero cannot be divided out of the whole, so it is left out."""
    axes = _axes(result)
    if not axes:
        return grad
    zeros = is_zero(data)
    is_only_zero = call("logical_and", zeros, sum_axes(cast_to(zeros, "int64"), axes) < 2)
    without_zero = call("prod", one_where(is_only_zero, data), axis=axes, keepdims=True)
    others = call("where", is_only_zero, without_zero, _with_kept_axes(result, result) / one_where(zeros, data))
    return _with_kept_axes(grad, result) * others


def _sums_from_end(data: Expr, axis: int, exclusive: bool | None) -> Expr:
    return call("reverse", call("cumsum", call("reverse", data, axis=axis), axis=axis, exclusive=exclusive), axis=axis)


@rule("cumsum")
def cumsum(grad: Expr, result: Call, data: Expr, *, axis: int | None, dtype: str, exclusive: bool | None) -> Expr:
    sums = _sums_from_end(grad, axis or 0, exclusive)
    return reshape_like(sums, data) if axis is None else sums


@rule("cumprod")
def cumprod(grad: Expr, result: Call, data: Expr, *, axis: int | None, dtype: str, exclusive: bool | None) -> Expr:
    """As for `prod`, the first zero gets the products that leave it out."""
    factors, axis = cast_to(reshape_like(data, result), dtype), axis or 0
    zeros = is_zero(factors)
    is_first_zero = call("logical_and", zeros, call("cumsum", zeros, axis=axis, dtype="int64") < 2)
    without_zero = call("cumprod", one_where(is_first_zero, factors), axis=axis, exclusive=exclusive)
    at_first_zero = _sums_from_end(grad * without_zero, axis, exclusive)
    elsewhere = _sums_from_end(grad * result, axis, exclusive) / one_where(zeros, factors)
    return reshape_like(call("where", is_first_zero, at_first_zero, elsewhere), data)


@rule("nn.softmax", "nn.fast_softmax")
def softmax(grad: Expr, result: Call, data: Expr, *, axis: int) -> Expr:
    return (grad - sum_axes(grad * result, (axis,))) * result


@rule("nn.log_softmax")
def log_softmax(grad: Expr, result: Call, data: Expr, *, axis: int) -> Expr:
    return grad - sum_axes(grad, (axis,)) * call("exp", result)
