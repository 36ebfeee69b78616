"""Normalisations and dropout."""

from typing import Any

from relay.frontend.onnx_import.control import select
from relay.frontend.onnx_import.operators.random import uniform
from relay.frontend.onnx_import.sizes import total
from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import axis_of, equal, flat, full, reshape, where
from relay.frontend.onnx_import.values import Value, constant, expect, op


@converts("BatchNormalization")
def batch_normalization(
    x: Value,
    scale: Value,
    b: Value,
    input_mean: Value,
    input_var: Value,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> Value | tuple[Value, ...]:
    vectors, axis = [scale, b, input_mean, input_var], min(1, x.rank - 1)
    data = x if {each.dtype for each in vectors} == {x.dtype} and not training_mode else x.widened()
    if training_mode:
        others = [other for other in range(x.rank) if other != axis]
        mean = op("mean", data, axis=others, keepdims=True)
        vectors[2:] = flat(mean), op("variance", data, mean, axis=others)
    result = op("nn.batch_norm", data, *(each.cast(data.dtype) for each in vectors), axis=axis, epsilon=epsilon)[0]
    if not training_mode:
        return result.cast(x.dtype)
    moments = zip((input_mean, input_var), vectors[2:])
    return result.cast(x.dtype), *(old * momentum + new.cast(old.dtype) * (1 - momentum) for old, new in moments)


@converts("InstanceNormalization")
def instance_normalization(input: Value, scale: Value, b: Value, *, epsilon: float) -> Value:
    return op("nn.instance_norm", input.widened(), scale.widened(), b.widened(), epsilon=epsilon).cast(input.dtype)


@converts("LayerNormalization")
def layer_normalization(
    x: Value, scale: Value, b: Value | None = None, *, axis: int, epsilon: float, stash_type: int, outputs: list[bool]
) -> Any:
    axis = axis_of(x, axis)
    if any(outputs[1:]):
        return NotImplemented
    rows = reshape(x, [*x.shape[:axis], total(x.shape[axis:])])
    ones, zeros = (full(rows.shape[-1:], fill, x.dtype) for fill in (1, 0))
    if all(each.shape == x.shape[axis:] for each in (scale, b) if each):
        return reshape(op("nn.layer_norm", rows, flat(scale), flat(b) if b else zeros, epsilon=epsilon), x.shape)
    scaled = reshape(op("nn.layer_norm", rows, ones, zeros, epsilon=epsilon), x.shape) * scale
    return scaled + b if b else scaled


@converts("GroupNormalization")
def group_normalization(
    x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int, opset: int, stash_type: int = 1
) -> Any:
    if opset < 21 or x.rank < 3:  # The scales were at first one for each group.
        return NotImplemented
    inputs = map(Value.widened, (x, scale, bias))
    return op("nn.group_norm", *inputs, num_groups=num_groups, epsilon=epsilon).cast(x.dtype)


@converts("LpNormalization")
def lp_normalization(input: Value, *, axis: int, p: int) -> Value:
    expect(p in (1, 2), f"p must be 1 or 2, not {p}")
    data = input.widened()
    norm = op("sum", op("abs", data) if p == 1 else data * data, axis=[axis], keepdims=True)
    return (data / where(equal(norm, 0), 1, norm if p == 1 else op("sqrt", norm))).cast(input.dtype)


@converts("LRN")
def lrn(x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    return op("nn.lrn", x.widened(), size=size, alpha=alpha, beta=beta, bias=bias).cast(x.dtype)


@converts("Dropout")
def dropout(
    data: Value, ratio: Value | None = None, training_mode: Value | None = None, *, opset: int, seed: int
) -> tuple[Value, Value]:
    everything = full(data.shape, 1, "bool" if opset >= 10 else data.dtype)
    if not training_mode or (training_mode.array is not None and not training_mode.array):
        return data, everything
    rate = reshape(ratio, []).cast("float32") if ratio else constant(0.5, "float32")
    is_training = reshape(training_mode, [])
    kept = select(is_training, uniform(data.shape, seed) >= rate, everything)
    return select(is_training, where(kept, data / (1 - rate).cast(data.dtype), 0), data), kept
