"""Normalisations and dropout, in the structure that TVM's SimplifyInference gives them."""

from collections.abc import Sequence
from typing import Any

from relay.ir import dims
from relay.ir.attrs import Ints
from relay.ir.build import along_axis, call, const_like, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites.shapes import reshape_to
from relay.ir.dims import Shape
from relay.ir.nodes import Expr
from relay.ir.ops.constraints import require_float


def _fraction(value: float, data: Expr) -> Expr:
    """A constant for a norm of `data`, which has no meaning in integers."""
    require_float(tensor_type(data), "data")
    return const_like(value, data)


def align_to_axis(vector: Expr, data: Expr, axis: int) -> Expr:
    """`vector`, with the trailing axes that make it broadcast along `axis` of `data`."""
    return along_axis(vector, axis, tensor_type(data).rank)


@composite("nn.batch_norm")
def batch_norm(data: Expr, gamma: Expr, beta: Expr, moving_mean: Expr, moving_var: Expr, **attrs: Any) -> Expr:
    factor = const_like(1, data) / call("sqrt", moving_var + _fraction(attrs["epsilon"], data))
    if attrs["scale"]:
        factor = factor * gamma
    shift = call("negative", moving_mean) * factor
    if attrs["center"]:
        shift = shift + beta
    factor, shift = (align_to_axis(each, data, attrs["axis"]) for each in (factor, shift))
    return tuple_of([data * factor + shift, moving_mean, moving_var])


def _standardize(data: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    mean = call("mean", data, axis=axes, keepdims=True)
    variance = call("variance", data, mean, axis=axes, keepdims=True)
    return (data - mean) / call("sqrt", variance + _fraction(epsilon, data))


def _affine(data: Expr, gamma: Expr, beta: Expr, axis: int, center: bool, scale: bool) -> Expr:
    if scale:
        data = data * align_to_axis(gamma, data, axis)
    return data + align_to_axis(beta, data, axis) if center else data


@composite("nn.layer_norm")
def layer_norm(data: Expr, gamma: Expr, beta: Expr, *, axis: int, epsilon: float, center: bool, scale: bool) -> Expr:
    return _affine(_standardize(data, [axis], epsilon), gamma, beta, axis, center, scale)


def instance_axes(rank: int, axis: int) -> Ints:
    """The axes over which `nn.instance_norm` takes its moments."""
    return tuple(other for other in range(1, rank) if other != axis % rank)


@composite("nn.instance_norm")
def instance_norm(data: Expr, gamma: Expr, beta: Expr, *, axis: int, epsilon: float, center: bool, scale: bool) -> Expr:
    axes = instance_axes(tensor_type(data).rank, axis)
    return _affine(_standardize(data, axes, epsilon), gamma, beta, axis, center, scale)


def split_into_groups(shape: Shape, axis: int, count: int) -> tuple[Shape, Ints]:
    """`shape` with `axis` split into `count` groups, and the axes of that over which `nn.group_norm` takes moments."""
    axis %= len(shape)
    first = 1 if axis == len(shape) - 1 else axis
    axes = tuple(other for other in range(first, len(shape) + 1) if other != axis)
    return (*shape[:axis], count, shape[axis] // count, *shape[axis + 1 :]), axes


@composite("nn.group_norm")
def group_norm(
    data: Expr, gamma: Expr, beta: Expr, *, num_groups: int, axis: int, epsilon: float, center: bool, scale: bool
) -> Expr:
    shape = tensor_type(data).shape
    grouped, axes = split_into_groups(shape, axis, num_groups)
    data = reshape_to(_standardize(reshape_to(data, grouped), axes, epsilon), shape)
    return _affine(data, gamma, beta, axis, center, scale)


@composite("nn.l2_normalize")
def l2_normalize(data: Expr, *, eps: float, axis: Ints | None) -> Expr:
    total = call("sum", data * data, axis=axis, keepdims=True)
    return data / call("sqrt", call("maximum", total, _fraction(eps, data)))


@composite("nn.lrn")
def lrn(data: Expr, *, size: int, axis: int, bias: float, alpha: float, beta: float) -> Expr:
    shape = tensor_type(data).shape
    axis %= len(shape)
    squares = reshape_to(data * data, (dims.product(shape[:axis]), 1, shape[axis], dims.product(shape[axis + 1 :])))
    padding = ((size - 1) // 2, 0, size // 2, 0)
    mean = call("nn.avg_pool2d", squares, pool_size=(size, 1), padding=padding, count_include_pad=True)
    return data / call("power", reshape_to(mean, shape) * _fraction(alpha, data) + bias, const_like(beta, data))


@composite("nn.dropout")
def dropout(data: Expr, *, rate: float) -> Expr:
    return tuple_of([data, call("ones_like", data)])
