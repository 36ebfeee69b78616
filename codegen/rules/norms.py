"""Softmax and the normalisations. Each is one kernel, which reads its input once."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from relay.codegen.indices import Point, make_index, replace_axes
from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, cast, compare, get_real_dtype, literal, operate
from relay.codegen.schedule import get_schedule
from relay.codegen.tensors import Element, Fold, LazyTensor, Reader, Rows, Use, permute
from relay.codegen.views import align_vector, convert, fill, pointwise, reshape
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.composites.norms import instance_axes, split_into_groups
from relay.ir.types import TensorType

Normalise: TypeAlias = Callable[[Callable[[str, Element], Scalar], Element], Element]
"""From a way to fold over a row, and the elements of that row, to the elements of the result."""


def _normalise_rows(data: LazyTensor, axes: Ints, normalise: Normalise) -> LazyTensor:
    data = convert(data, get_real_dtype(data.dtype))
    across = tuple(sorted((axis % data.rank for axis in axes), key=data.order.index))
    window = permute(data.shape, across)

    def row(fold: Fold, point: Point) -> Element:
        def element(read: Reader, tap: Point) -> Scalar:
            return read(data, replace_axes(point, across, tap))

        def accumulate(operator: str, term: Element) -> Scalar:
            count = math.prod(window)
            dtype = get_schedule().choose_accumulator(data, across, count) if operator == "add" else data.dtype
            return cast(fold(operator, dtype, lambda read, tap: cast(term(read, tap), dtype)), data.dtype)

        return normalise(accumulate, element)

    return Rows(
        shape=data.shape, dtype=data.dtype, uses=[Use(data)], order=data.order, window=window, across=across, row=row
    )


def _chain(element: Element, operator: str, *operands: Scalar) -> Element:
    return lambda read, tap: operate(operator, element(read, tap), *operands)


@rule("nn.softmax", "nn.fast_softmax")
def softmax(result: TensorType, data: LazyTensor, *, axis: int) -> LazyTensor:
    def normalise(fold: Callable[[str, Element], Scalar], element: Element) -> Element:
        power = _chain(_chain(element, "subtract", fold("maximum", element)), "exp")
        total = fold("add", power)
        return _chain(power, "multiply", operate("divide", literal(1, total.dtype), total))

    rows = _normalise_rows(data, (axis,), normalise)
    rows.operator = "softmax"
    return convert(rows, result.dtype)


@rule("nn.log_softmax")
def log_softmax(result: TensorType, data: LazyTensor, *, axis: int) -> LazyTensor:
    def normalise(fold: Callable[[str, Element], Scalar], element: Element) -> Element:
        below_peak = _chain(element, "subtract", fold("maximum", element))

        # The 1 that a peak adds to the sum is kept out of it, or it would round away a confident prediction's loss.
        def is_peak(read: Reader, tap: Point) -> Scalar:
            distance = below_peak(read, tap)
            return cast(compare(distance, "==", 0), distance.dtype)

        def lesser_power(read: Reader, tap: Point) -> Scalar:
            return operate("subtract", operate("exp", below_peak(read, tap)), is_peak(read, tap))

        ties = operate("subtract", fold("add", is_peak), 1)
        return _chain(below_peak, "subtract", operate("log1p", operate("add", fold("add", lesser_power), ties)))

    return convert(_normalise_rows(data, (axis,), normalise), result.dtype)


def _standardise(data: LazyTensor, axes: Ints, epsilon: float) -> LazyTensor:
    count = make_index(math.prod(permute(data.shape, axes))).as_element(get_real_dtype(data.dtype))

    def normalise(fold: Callable[[str, Element], Scalar], element: Element) -> Element:
        deviation = _chain(element, "subtract", operate("divide", fold("add", element), count))
        variance = operate("divide", fold("add", _chain(deviation, "square")), count)
        return _chain(deviation, "multiply", operate("rsqrt", operate("add", variance, epsilon)))

    return _normalise_rows(data, axes, normalise)


def _apply_vector(operator: str, data: LazyTensor, vector: LazyTensor, axis: int, tag: str = "") -> LazyTensor:
    operand = align_vector(convert(vector, data.dtype), axis, data.rank)
    return pointwise(partial(operate, operator), data, operand, operator=tag)


def _scale_and_shift(
    data: LazyTensor, gamma: LazyTensor, beta: LazyTensor, dtype: str, *, axis: int, center: bool, scale: bool
) -> LazyTensor:
    data = _apply_vector("multiply", data, gamma, axis) if scale else data
    return convert(_apply_vector("add", data, beta, axis) if center else data, dtype)


def _for_floats(norm: Callable[..., Any]) -> Callable[..., Any]:
    """Leaves other data to the composite, which refuses it."""
    return lambda result, data, *rest, **attrs: norm(data, *rest, **attrs) if dtypes.is_float(data.dtype) else None


@rule("nn.layer_norm")
@_for_floats
def layer_norm(data: LazyTensor, gamma: LazyTensor, beta: LazyTensor, *, epsilon: float, **attrs: Any) -> LazyTensor:
    return _scale_and_shift(_standardise(data, (attrs["axis"],), epsilon), gamma, beta, data.dtype, **attrs)


@rule("nn.instance_norm")
@_for_floats
def instance_norm(data: LazyTensor, gamma: LazyTensor, beta: LazyTensor, *, epsilon: float, **attrs: Any) -> LazyTensor:
    axes = instance_axes(data.rank, attrs["axis"])
    return _scale_and_shift(_standardise(data, axes, epsilon), gamma, beta, data.dtype, **attrs)


@rule("nn.group_norm")
@_for_floats
def group_norm(
    data: LazyTensor, gamma: LazyTensor, beta: LazyTensor, *, num_groups: int, epsilon: float, **attrs: Any
) -> LazyTensor:
    shape, axes = split_into_groups(data.shape, attrs["axis"], num_groups)
    assert dims.is_static(shape)
    groups = _standardise(reshape(data, shape), axes, epsilon)
    return _scale_and_shift(reshape(groups, data.shape), gamma, beta, data.dtype, **attrs)


@rule("nn.batch_norm")
@_for_floats
def batch_norm(
    data: LazyTensor,
    gamma: LazyTensor,
    beta: LazyTensor,
    moving_mean: LazyTensor,
    moving_var: LazyTensor,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> tuple[LazyTensor, LazyTensor, LazyTensor]:
    dtype = get_real_dtype(data.dtype)
    gamma = convert(gamma, dtype) if scale else fill(1, (), dtype)
    beta = convert(beta, dtype) if center else fill(0, (), dtype)
    factor = pointwise(
        lambda gamma, variance: operate("divide", gamma, operate("sqrt", operate("add", variance, epsilon))),
        gamma,
        convert(moving_var, dtype),
    )
    shift = pointwise(
        lambda beta, mean, factor: operate("subtract", beta, operate("multiply", mean, factor)),
        beta,
        convert(moving_mean, dtype),
        factor,
    )
    scaled = _apply_vector("multiply", convert(data, dtype), factor, axis, tag="scale")
    return convert(_apply_vector("add", scaled, shift, axis), data.dtype), moving_mean, moving_var
