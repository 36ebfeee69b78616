"""The small layers of a network, its losses, and the operators that are another under a different name."""

from functools import partial
from typing import Any

from relay.ir import dims
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.composites.norms import align_to_axis
from relay.ir.composites.shapes import cut, known_size, reshape_to
from relay.ir.nodes import Expr
from relay.ir.ops.layers import class_axis
from relay.ir.ops.products import packed_weight_layout


@composite("nn.bias_add")
def bias_add(data: Expr, bias: Expr, *, axis: int) -> Expr:
    return data + align_to_axis(bias, data, axis)


@composite("nn.prelu")
def prelu(data: Expr, alpha: Expr, *, axis: int) -> Expr:
    return call("where", call("greater", data, const_like(0, data)), data, data * align_to_axis(alpha, data, axis))


def _below_peak(data: Expr, axis: int) -> Expr:
    return data - call("max", data, axis=[axis], keepdims=True)


@composite("nn.softmax", "nn.fast_softmax")
def softmax(data: Expr, *, axis: int) -> Expr:
    powers = call("exp", _below_peak(data, axis))
    return powers / call("sum", powers, axis=[axis], keepdims=True)


@composite("nn.log_softmax")
def log_softmax(data: Expr, *, axis: int) -> Expr:
    shifted = _below_peak(data, axis)
    return shifted - call("log", call("sum", call("exp", shifted), axis=[axis], keepdims=True))


@composite("nn.batch_flatten")
def batch_flatten(data: Expr) -> Expr:
    batch, *others = tensor_type(data).shape
    shape = (batch, dims.product(others))
    return reshape_to(data, shape) if dims.is_static(shape) else call("reshape", data, newshape=[0, -1])


@composite("nn.fifo_buffer")
def fifo_buffer(data: Expr, buffer: Expr, *, axis: int) -> Expr:
    axis %= tensor_type(buffer).rank
    kept = cut(buffer, axis, known_size(data, axis), known_size(buffer, axis))
    return call("concatenate", tuple_of([kept, data]), axis=axis)


@composite("nn.cross_entropy")
def cross_entropy(x: Expr, y: Expr) -> Expr:
    return cross_entropy_with_logits(call("log", x), y)


@composite("nn.cross_entropy_with_logits")
def cross_entropy_with_logits(x: Expr, y: Expr) -> Expr:
    return call("negative", call("mean", call("sum", x * y, axis=[1])))


@composite("nn.nll_loss")
def nll_loss(predictions: Expr, targets: Expr, weights: Expr, *, reduction: str, ignore_index: int) -> Expr:
    axis, zero = class_axis(tensor_type(predictions)), const_like(0, predictions)
    targets = call("cast", targets, dtype="int64")
    counts = call("not_equal", targets, const(ignore_index, "int64"))
    classes = call("where", counts, targets, const(0, "int64"))
    picked = call("gather", predictions, call("expand_dims", classes, axis=axis), axis=axis)
    used = call("take", weights, classes, axis=0)
    losses = call("where", counts, call("negative", call("squeeze", picked, axis=[axis])) * used, zero)
    if reduction == "none":
        return losses
    total = call("sum", losses)
    return total if reduction == "sum" else total / call("sum", call("where", counts, used, zero))


@composite("nn.contrib_dense_pack")
def dense_pack(data: Expr, weight: Expr, *, weight_layout: str, **attrs: Any) -> Expr:
    layout = packed_weight_layout(tensor_type(weight), weight_layout)
    return call("nn.dense", data, call("layout_transform", weight, src_layout=layout, dst_layout="NC"), **attrs)


composite("nn.contrib_conv2d_NCHWc", "nn.contrib_depthwise_conv2d_NCHWc")(partial(call, "nn.conv2d"))
composite("nn.global_avg_pool2d")(partial(call, "nn.adaptive_avg_pool2d", output_size=(1, 1)))
composite("nn.global_max_pool2d")(partial(call, "nn.adaptive_max_pool2d", output_size=(1, 1)))
composite("scatter")(partial(call, "scatter_elements"))
