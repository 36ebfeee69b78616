"""Composites that ONNX has as one operator, which toolchains match on. Other cases follow their definitions."""

from functools import partial

from relay.frontend.onnx_export.rule import dtype_of, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.sizes import sizes
from relay.frontend.onnx_export.tensors import reshape_tensor
from relay.ir import dims
from relay.ir.build import call, const_like, tuple_of
from relay.ir.composites.norms import align_to_axis
from relay.ir.composites.shapes import cast_to
from relay.ir.nodes import Expr
from relay.ir.types import TensorType, Type


def _softmax(op_type: str, result: TensorType, data: Expr, *, axis: int) -> Expr:
    return cast_to(node(op_type, data if holds_floats(data) else cast_to(data, "float64"), axis=axis), result.dtype)


rule("nn.softmax", "nn.fast_softmax")(partial(_softmax, "Softmax"))
rule("nn.log_softmax")(partial(_softmax, "LogSoftmax"))


def _is_single(*inputs: Expr) -> bool:
    """Whether all have one dtype, for which an `epsilon` in float32 and ONNX Runtime's kernels will do."""
    return {dtype_of(each) for each in inputs} in ({"float16"}, {"float32"})


def _affine(gamma: Expr, beta: Expr, center: bool, scale: bool) -> tuple[Expr, Expr]:
    return gamma if scale else call("ones_like", gamma), beta if center else call("zeros_like", beta)


@rule("nn.prelu")
def prelu(result: TensorType, data: Expr, alpha: Expr, *, axis: int) -> Expr | None:
    return node("PRelu", data, align_to_axis(alpha, data, axis)) if _is_single(data, alpha) else None


@rule("nn.batch_norm")
def batch_norm(
    result: Type,
    data: Expr,
    gamma: Expr,
    beta: Expr,
    *moving: Expr,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Expr | None:
    if axis % rank_of(data) != 1 or not _is_single(data, gamma, beta, *moving):
        return None
    normalized = node("BatchNormalization", data, *_affine(gamma, beta, center, scale), *moving, epsilon=float(epsilon))
    return tuple_of([normalized, *moving])


@rule("nn.layer_norm")
def layer_norm(
    result: TensorType, data: Expr, gamma: Expr, beta: Expr, *, axis: int, epsilon: float, center: bool, scale: bool
) -> Expr | None:
    if axis % result.rank != result.rank - 1 or not _is_single(data, gamma, beta):
        return None
    return node("LayerNormalization", data, *_affine(gamma, beta, center, scale), epsilon=float(epsilon))


@rule("nn.instance_norm")
def instance_norm(
    result: TensorType, data: Expr, gamma: Expr, beta: Expr, *, axis: int, epsilon: float, center: bool, scale: bool
) -> Expr | None:
    if result.rank < 3 or axis % result.rank != 1 or not _is_single(data, gamma, beta):
        return None
    return node("InstanceNormalization", data, *_affine(gamma, beta, center, scale), epsilon=float(epsilon))


@rule("nn.group_norm")
def group_norm(
    result: TensorType,
    data: Expr,
    gamma: Expr,
    beta: Expr,
    *,
    num_groups: int,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Expr | None:
    if result.rank < 2 or axis % result.rank != 1 or not _is_single(data, gamma, beta):
        return None
    batch, *rest = shape = sizes(data)
    groups = reshape_tensor(data, (batch, num_groups, dims.product(rest) // num_groups))
    neutral = (const_like([value] * num_groups, data) for value in (1, 0))
    data = reshape_tensor(node("InstanceNormalization", groups, *neutral, epsilon=float(epsilon)), shape)
    data = data * align_to_axis(gamma, data, axis) if scale else data
    return data + align_to_axis(beta, data, axis) if center else data


@rule("nn.lrn")
def lrn(result: TensorType, data: Expr, *, size: int, axis: int, bias: float, alpha: float, beta: float) -> Expr | None:
    """ONNX Runtime takes only images, an odd size and positive factors."""
    if result.rank != 4 or axis % 4 != 1 or size % 2 == 0 or min(alpha, beta) <= 0 or not _is_single(data):
        return None
    return node("LRN", data, size=size, bias=float(bias), alpha=float(alpha), beta=float(beta))
