"""The small layers of a network, and its losses."""

from typing import Literal

from relay.ir import dims
from relay.ir.declaration import Fusion, Precision
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_float, require_integer, require_rank, require_shape
from relay.ir.ops.norms import decide_vectors, require_vectors
from relay.ir.types import TensorType, Type


@operator("nn.bias_add", Fusion.BROADCAST, decides=decide_vectors(1), precision=Precision.FOLLOW)
def bias_add(data: TensorType, bias: TensorType, *, axis: int = 1) -> Type:
    """Adds a vector along `axis`."""
    require_vectors(data, axis, bias=bias)
    return data


@operator("nn.prelu", Fusion.BROADCAST, decides=decide_vectors(1), precision=Precision.FOLLOW)
def prelu(data: TensorType, alpha: TensorType, *, axis: int = 1) -> Type:
    """`data` where it is positive, and elsewhere `alpha * data`, with the vector `alpha` along `axis`."""
    require_vectors(data, axis, alpha=alpha)
    return data


@operator("nn.softmax", Fusion.ANCHOR, doc="`exp(data)`, divided by its sum along `axis`.")
@operator("nn.fast_softmax", Fusion.ANCHOR, doc="`nn.softmax`. TVM approximates it.")
@operator("nn.log_softmax", Fusion.ANCHOR, doc="The logarithm of `nn.softmax`, which stays finite where that is zero.")
def softmax(data: TensorType, *, axis: int = -1) -> Type:
    dims.normalize_axis(axis, data.rank)
    return data


@operator("nn.batch_flatten", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def batch_flatten(data: TensorType) -> Type:
    """Joins all axes after the first into one."""
    require(data.rank > 0, f"data must have rank 1 or more, but is {data}")
    return data.with_shape([data.shape[0], dims.product(data.shape[1:])])


@operator("nn.fifo_buffer")
def fifo_buffer(data: TensorType, buffer: TensorType, *, axis: int = 0) -> Type:
    """Appends `data` to `buffer` along `axis`, and drops as much from the front. `data` must not be the longer."""
    axis = dims.normalize_axis(axis, buffer.rank)
    require_shape(data, (*buffer.shape[:axis], dims.ANY, *buffer.shape[axis + 1 :]), "data")
    spare = buffer.shape[axis] - data.shape[axis]
    require(not isinstance(spare, int) or spare >= 0, f"along axis {axis}, {data} is longer than the buffer {buffer}")
    common_dtype(data, buffer)
    return buffer


@operator("nn.cross_entropy", doc="`-sum(log(x) * y)` of two matrices, divided by the number of rows.")
@operator("nn.cross_entropy_with_logits", doc="`-sum(x * y)` of two matrices, divided by the number of rows.")
def cross_entropy(x: TensorType, y: TensorType) -> Type:
    require_rank(x, 2, "x")
    require_shape(y, x.shape, "y")
    return TensorType((), common_dtype(x, y))


def class_axis(predictions: TensorType) -> int:
    return min(1, predictions.rank - 1)


@operator("nn.nll_loss", Fusion.ANCHOR)
def nll_loss(
    predictions: TensorType,
    targets: TensorType,
    weights: TensorType,
    *,
    reduction: Literal["mean", "sum", "none"] = "mean",
    ignore_index: int,
) -> Type:
    """`-predictions[n, t, ...] * weights[t]` for each class `t = targets[n, ...]`, or zero where `t` is `ignore_index`.

    The mean divides the sum by that of the weights used. Any other target that is no class is an error.
    """
    require(predictions.rank > 0, f"predictions must have rank 1 or more, but is {predictions}")
    require_float(predictions, "predictions")
    require_integer(targets, "targets")
    axis = class_axis(predictions)
    require_shape(targets, predictions.shape[:axis] + predictions.shape[axis + 1 :], "targets")
    require_vectors(predictions, axis, weights=weights)
    return predictions.with_shape(targets.shape if reduction == "none" else ())
