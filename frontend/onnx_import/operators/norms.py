"""Normalisations and dropout."""

from collections.abc import Sequence

from relay.frontend.onnx_import.control import select
from relay.frontend.onnx_import.operators.random import draw_uniform
from relay.frontend.onnx_import.operators.reductions import magnitude, root
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts, converts_runtime
from relay.frontend.onnx_import.tensors import (
    axis_of,
    equal,
    flatten_tensor,
    full,
    iota,
    reshape,
    squeeze,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, expect, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.attrs import Ints
from relay.ir.dims import shapes_may_equal


def _moments(data: ShapedExpr, axes: Sequence[int]) -> tuple[ShapedExpr, ShapedExpr]:
    """ONNX's definitions take the variance as a difference of squares, which is far off unless the mean is small."""
    mean = op("mean", data, axis=axes, keepdims=True)
    return mean, op("variance", data, mean, axis=axes, keepdims=True)


@converts("BatchNormalization")
def batch_normalization(
    x: ShapedExpr,
    scale: ShapedExpr,
    b: ShapedExpr,
    input_mean: ShapedExpr,
    input_var: ShapedExpr,
    *,
    epsilon: float,
    momentum: float,
    opset: int,
    output_names: Sequence[str],
    training_mode: int = 0,
    spatial: int = 1,
) -> tuple[ShapedExpr, ...]:
    # Before there was an attribute for it, a node was in training if it had more results than Y.
    is_training = bool(training_mode) or (opset < 14 and any(output_names[1:]))
    vectors, data = [scale, b, input_mean, input_var], x
    if x.rank == 1:
        data = unsqueeze(x, 1)
    elif not spatial and scale.rank > 1:  # Each element of a sample is a channel of its own.
        fits = all(shapes_may_equal(each.shape, x.shape[1:]) for each in vectors)
        expect(fits, f"{scale.type} does not suit {x.type}")
        vectors, data = list(map(flatten_tensor, vectors)), reshape(x, [x.shape[0], total(x.shape[1:])])
    data = data if {each.dtype for each in vectors} == {x.dtype} and not is_training else data.widen_float()
    if is_training:
        vectors[2:] = map(flatten_tensor, _moments(data, [0, *range(2, data.rank)]))
    result = op("nn.batch_norm", data, *(each.cast(data.dtype) for each in vectors), axis=1, epsilon=epsilon)[0]
    result = reshape(result, x.shape) if data.rank != x.rank else result
    if not is_training:
        return (result.cast(x.dtype),)
    olds = input_mean, input_var
    news = [reshape(new, old.shape).cast(old.dtype) for old, new in zip(olds, vectors[2:])]
    # The fifth result of the old form is left out: ONNX calls it the variance, and runtimes give 1 / deviation.
    return result.cast(x.dtype), *(old * momentum + new * (1 - momentum) for old, new in zip(olds, news)), news[0]


@converts("InstanceNormalization")
def instance_normalization(input: ShapedExpr, scale: ShapedExpr, b: ShapedExpr, *, epsilon: float) -> ShapedExpr:
    inputs = map(ShapedExpr.widen_float, (input, scale, b))
    return op("nn.instance_norm", *inputs, epsilon=epsilon).cast(input.dtype)


@converts_runtime("LayerNormalization", "LayerNormalization", domain="")  # It has it in every opset.
@converts("LayerNormalization")
def layer_normalization(
    x: ShapedExpr,
    scale: ShapedExpr,
    b: OptionalExpr = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    outputs: list[bool],
) -> tuple[ShapedExpr, ...]:
    axis, data = axis_of(x, axis), x if x.dtype == scale.dtype else x.widen_float()
    result = _layer_norm(data, scale.cast(data.dtype), b and b.cast(data.dtype), axis, epsilon).cast(scale.dtype)
    if not any(outputs[1:]):
        return (result,)
    mean, variance = _moments(x.widen_float(), range(axis, x.rank))
    return result, *(each.cast(to_dtype(stash_type)) for each in (mean, op("rsqrt", variance + epsilon)))


def _layer_norm(x: ShapedExpr, scale: ShapedExpr, b: OptionalExpr, axis: int, epsilon: float) -> ShapedExpr:
    rows = reshape(x, [*x.shape[:axis], total(x.shape[axis:])])
    ones, zeros = (full(rows.shape[-1:], fill, x.dtype) for fill in (1, 0))
    if all(each.shape == x.shape[axis:] for each in (scale, b) if each):
        gamma, beta = flatten_tensor(scale), flatten_tensor(b) if b else zeros
        return reshape(op("nn.layer_norm", rows, gamma, beta, epsilon=epsilon), x.shape)
    scaled = reshape(op("nn.layer_norm", rows, ones, zeros, epsilon=epsilon), x.shape) * scale
    return scaled + b if b else scaled


@converts("GroupNormalization")
def group_normalization(
    x: ShapedExpr,
    scale: ShapedExpr,
    bias: ShapedExpr,
    *,
    epsilon: float,
    num_groups: int,
    opset: int,
    stash_type: int = 1,
) -> ShapedExpr:
    expect(x.rank > 1 and num_groups > 0, f"{x.type} cannot have {num_groups} groups of channels")
    if opset < 21:  # The scales were at first one for each group.
        groups = iota(x.shape[1]) // (x.shape[1] // num_groups)
        scale, bias = take(scale, groups), take(bias, groups)
    inputs = map(ShapedExpr.widen_float, (x if x.rank > 2 else unsqueeze(x, 2), scale, bias))
    result = op("nn.group_norm", *inputs, num_groups=num_groups, epsilon=epsilon).cast(x.dtype)
    return result if x.rank > 2 else squeeze(result, 2)


@converts("LpNormalization")
def lp_normalization(input: ShapedExpr, *, axis: int, p: int) -> ShapedExpr:
    expect(p in (1, 2), f"p must be 1 or 2, not {p}")
    data = input.widen_float()
    sums = op("sum", magnitude(data) if p == 1 else data * data, axis=[axis], keepdims=True)
    sums = where(equal(sums, 0), 1, sums)
    return (data / (sums if p == 1 else op("sqrt", sums))).cast(input.dtype)


@converts("MeanVarianceNormalization")
def mean_variance_normalization(x: ShapedExpr, *, axes: Ints, epsilon: float = 1e-9) -> ShapedExpr:
    mean, variance = _moments(wide := x.widen_float(), axes or range(x.rank))
    return ((wide - mean) / (root(variance) + epsilon)).cast(x.dtype)


@converts("LRN")
def lrn(x: ShapedExpr, *, size: int, alpha: float, beta: float, bias: float) -> ShapedExpr:
    return op("nn.lrn", x.widen_float(), size=size, alpha=alpha, beta=beta, bias=bias).cast(x.dtype)


@converts("Dropout")
def dropout(
    data: ShapedExpr,
    ratio: OptionalExpr = None,
    training_mode: OptionalExpr = None,
    *,
    opset: int,
    seed: int | None = None,
) -> tuple[ShapedExpr, ShapedExpr]:
    everything = full(data.shape, 1, "bool" if opset >= 10 else data.dtype)
    if not training_mode or (training_mode.array is not None and not training_mode.array):
        return data, everything
    rate = reshape(ratio, []).cast("float32") if ratio else constant(0.5, "float32")
    is_training = reshape(training_mode, [])
    kept = select(is_training, draw_uniform(data.shape, seed) >= rate, everything)
    return select(is_training, where(kept, data / (1 - rate).cast(data.dtype), 0), data), kept
