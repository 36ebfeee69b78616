"""Normalisations and dropout, as they are at inference. A normalisation runs only on floats."""

from collections.abc import Callable
from typing import Any

from relay.ir import dims
from relay.ir.attrs import NO_ATTRS, Ints
from relay.ir.declaration import AttributeTable, Fusion, Precision
from relay.ir.errors import require
from relay.ir.op import Rule, operator
from relay.ir.ops.constraints import common_dtype, require_shape
from relay.ir.types import TensorType, TupleType, Type


def vector_along(data: TensorType, axis: int) -> TensorType:
    """The type of a vector with one element for each index of `axis`."""
    return data.with_shape([data.shape[dims.normalize_axis(axis, data.rank)]])


def decide_vectors(count: int) -> Callable[..., list[Type]]:
    """Decides that the `count` inputs after the first are vectors along its attribute `axis`."""
    return lambda data, *, axis, **_: [vector_along(data, axis)] * count


def require_vectors(data: TensorType, axis: int, **vectors: TensorType) -> None:
    for name, vector in vectors.items():
        require_shape(vector, vector_along(data, axis).shape, f"for axis {axis} of {dims.show(data.shape)}, {name}")
        common_dtype(data, vector)


def _norm(name: str, vectors: int, axis: int, own: AttributeTable = NO_ATTRS, **facts: Any) -> Callable[[Rule], Rule]:
    shares = {**own, "axis": (int, axis), "epsilon": (float, 1e-5), "center": (bool, True), "scale": (bool, True)}
    return operator(name, shares=shares, decides=decide_vectors(vectors), **facts)


@_norm("nn.batch_norm", vectors=4, axis=1, fusion=Fusion.ANCHOR, precision=Precision.FOLLOW)
def batch_norm(
    data: TensorType, gamma: TensorType, beta: TensorType, moving_mean: TensorType, moving_var: TensorType, **attrs: Any
) -> Type:
    """`(data - moving_mean) / sqrt(moving_var + epsilon) * gamma + beta`, in a tuple with the unchanged moments.

    The four vectors lie along `axis`. `gamma` is used only with `scale`, and `beta` only with `center`.
    """
    axis = attrs["axis"]
    require_vectors(data, axis, gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var)
    return TupleType([data, vector_along(data, axis), vector_along(data, axis)])


@_norm("nn.layer_norm", vectors=2, axis=-1)
def layer_norm(data: TensorType, gamma: TensorType, beta: TensorType, *, axis: int, **_: object) -> Type:
    """`(data - mean) / sqrt(variance + epsilon) * gamma + beta`, with the moments taken over `axis`.

    The two vectors lie along `axis`. `gamma` is used only with `scale`, and `beta` only with `center`.
    """
    require_vectors(data, axis, gamma=gamma, beta=beta)
    return data


@_norm("nn.instance_norm", vectors=2, axis=1)
def instance_norm(data: TensorType, gamma: TensorType, beta: TensorType, *, axis: int, **_: object) -> Type:
    """As `nn.layer_norm`, but with the moments taken over all axes except the first and `axis`. Rank is 3 or more."""
    require(data.rank >= 3, f"data must have rank 3 or more, but is {data}")
    return layer_norm(data, gamma, beta, axis=axis)


@_norm("nn.group_norm", vectors=2, axis=1, own={"num_groups": (int, 0)})
def group_norm(data: TensorType, gamma: TensorType, beta: TensorType, *, num_groups: int, axis: int, **_: Any) -> Type:
    """As `nn.layer_norm`, but `axis` divides into `num_groups`, and the moments are those of a group in one sample.

    The axes before `axis` count the samples. If it is the last, as in NHWC, only the first does.
    """
    [channels] = vector_along(data, axis).shape
    divides = num_groups > 0 and dims.may_equal(channels % num_groups, 0)
    require(divides, f"{channels} channels do not divide into num_groups={num_groups} groups")
    return layer_norm(data, gamma, beta, axis=axis)


@operator("nn.l2_normalize")
def l2_normalize(data: TensorType, *, eps: float, axis: Ints | None = None) -> Type:
    """`data / sqrt(maximum(sum(data * data), eps))`, with the sum over the axes `axis`, or over all if it is None."""
    dims.normalize_axes(axis or (), data.rank)
    return data


@operator("nn.lrn")
def lrn(
    data: TensorType, *, size: int = 5, axis: int = 1, bias: float = 2.0, alpha: float = 1e-4, beta: float = 0.75
) -> Type:
    """`data / (bias + alpha * s / size) ** beta`, where `s` sums the squares of `size` neighbours along `axis`.

    They are centred on the element. Of an even number, as in ONNX, one more lies after it than before.
    """
    dims.normalize_axis(axis, data.rank)
    require(size > 0, f"size must be positive, not {size}")
    return data


@operator("nn.dropout", has_effect=True, precision=Precision.FOLLOW)
def dropout(data: TensorType, *, rate: float = 0.5) -> Type:
    """A tuple of `data` and a mask of ones: at inference nothing is dropped."""
    require(0 <= rate <= 1, f"rate must be from 0 to 1, not {rate}")
    return TupleType([data, data])
