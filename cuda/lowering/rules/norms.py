"""Softmax and the normalisations. Each is one kernel, which reads its input once."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from relay.cuda.lowering.indices import Point, moved
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.rules.reductions import accumulator
from relay.cuda.lowering.scalars import Value, cast, literal, operate, real
from relay.cuda.lowering.tensors import Element, Fold, Reader, Rows, Tensor, Use, permuted
from relay.cuda.lowering.views import along, converted, filled, pointwise, reshaped
from relay.ir.attrs import Ints
from relay.ir.types import TensorType, TupleType

Normalise: TypeAlias = Callable[[Callable[[str, Element], Value], Element], Element]
"""From a way to fold over a row, and the elements of that row, to the elements of the result."""


def _normalised(data: Tensor, axes: Ints, normalise: Normalise) -> Tensor:
    data = converted(data, real(data.dtype))
    across = tuple(sorted((axis % data.rank for axis in axes), key=data.order.index))
    window = permuted(data.shape, across)

    def row(fold: Fold, point: Point) -> Element:
        def element(read: Reader, tap: Point) -> Value:
            return read(data, moved(point, across, tap))

        def folded(operator: str, term: Element) -> Value:
            dtype = accumulator(data, across, math.prod(window)) if operator == "add" else data.dtype
            return cast(fold(operator, dtype, lambda read, tap: cast(term(read, tap), dtype)), data.dtype)

        return normalise(folded, element)

    return Rows(
        shape=data.shape, dtype=data.dtype, uses=[Use(data)], order=data.order, window=window, across=across, row=row
    )


def _then(element: Element, operator: str, *operands: Value) -> Element:
    return lambda read, tap: operate(operator, element(read, tap), *operands)


@rule("nn.softmax", "nn.fast_softmax")
def softmax(result: TensorType, data: Tensor, *, axis: int) -> Tensor:
    def normalise(fold: Callable[[str, Element], Value], element: Element) -> Element:
        power = _then(_then(element, "subtract", fold("maximum", element)), "exp")
        total = fold("add", power)
        return _then(power, "multiply", operate("divide", literal(1, total.dtype), total))

    rows = _normalised(data, (axis,), normalise)
    rows.operator = "softmax"
    return converted(rows, result.dtype)


@rule("nn.log_softmax")
def log_softmax(result: TensorType, data: Tensor, *, axis: int) -> Tensor:
    def normalise(fold: Callable[[str, Element], Value], element: Element) -> Element:
        below_peak = _then(element, "subtract", fold("maximum", element))
        return _then(below_peak, "subtract", operate("log", fold("add", _then(below_peak, "exp"))))

    return converted(_normalised(data, (axis,), normalise), result.dtype)


def _standardised(data: Tensor, axes: Ints, epsilon: float) -> Tensor:
    count = math.prod(permuted(data.shape, axes))

    def normalise(fold: Callable[[str, Element], Value], element: Element) -> Element:
        deviation = _then(element, "subtract", operate("divide", fold("add", element), count))
        variance = operate("divide", fold("add", _then(deviation, "square")), count)
        return _then(deviation, "multiply", operate("rsqrt", operate("add", variance, epsilon)))

    return _normalised(data, axes, normalise)


def _apply(operator: str, data: Tensor, vector: Tensor, axis: int, tag: str = "") -> Tensor:
    operand = along(converted(vector, data.dtype), axis, data.rank)
    return pointwise(partial(operate, operator), data, operand, operator=tag)


def _affine(
    result: TensorType, data: Tensor, gamma: Tensor, beta: Tensor, axis: int, center: bool, scale: bool
) -> Tensor:
    data = _apply("multiply", data, gamma, axis) if scale else data
    return converted(_apply("add", data, beta, axis) if center else data, result.dtype)


@rule("nn.layer_norm")
def layer_norm(
    result: TensorType,
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Tensor:
    return _affine(result, _standardised(data, (axis,), epsilon), gamma, beta, axis, center, scale)


@rule("nn.instance_norm")
def instance_norm(
    result: TensorType,
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Tensor:
    axes = tuple(other for other in range(1, data.rank) if other != axis % data.rank)
    return _affine(result, _standardised(data, axes, epsilon), gamma, beta, axis, center, scale)


@rule("nn.group_norm")
def group_norm(
    result: TensorType,
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    num_groups: int,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Tensor:
    axis %= data.rank
    grouped = reshaped(data, (*data.shape[:axis], num_groups, data.shape[axis] // num_groups, *data.shape[axis + 1 :]))
    axes = tuple(other for other in range(1, grouped.rank) if other != axis)
    return _affine(
        result, reshaped(_standardised(grouped, axes, epsilon), data.shape), gamma, beta, axis, center, scale
    )


@rule("nn.batch_norm")
def batch_norm(
    result: TupleType,
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    dtype = real(data.dtype)
    gamma = converted(gamma, dtype) if scale else filled(1, (), dtype)
    beta = converted(beta, dtype) if center else filled(0, (), dtype)
    factor = pointwise(
        lambda gamma, variance: operate("divide", gamma, operate("sqrt", operate("add", variance, epsilon))),
        gamma,
        converted(moving_var, dtype),
    )
    shift = pointwise(
        lambda beta, mean, factor: operate("subtract", beta, operate("multiply", mean, factor)),
        beta,
        converted(moving_mean, dtype),
        factor,
    )
    scaled = _apply("multiply", converted(data, dtype), factor, axis, tag="scale")
    return converted(_apply("add", scaled, shift, axis), data.dtype), moving_mean, moving_var
