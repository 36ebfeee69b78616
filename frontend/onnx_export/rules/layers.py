"""Composites that ONNX has as one operator, which toolchains match on. Other cases follow their definitions."""

from collections.abc import Mapping
from functools import partial
from typing import Any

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


def _affine(gamma: Expr, beta: Expr, attrs: Mapping[str, Any]) -> tuple[Expr, Expr]:
    return gamma if attrs["scale"] else call("ones_like", gamma), beta if attrs["center"] else call("zeros_like", beta)


@rule("nn.prelu")
def prelu(result: TensorType, data: Expr, alpha: Expr, *, axis: int) -> Expr | None:
    return node("PRelu", data, align_to_axis(alpha, data, axis)) if _is_single(data, alpha) else None


def _normalize(
    op_type: str, result: Type, data: Expr, gamma: Expr, beta: Expr, *moving: Expr, **attrs: Any
) -> Expr | None:
    rank = rank_of(data)
    axis = rank - 1 if op_type == "LayerNormalization" else 1
    is_flat = op_type == "InstanceNormalization" and rank < 3
    if is_flat or attrs["axis"] % rank != axis or not _is_single(data, gamma, beta, *moving):
        return None
    normalized = node(op_type, data, *_affine(gamma, beta, attrs), *moving, epsilon=float(attrs["epsilon"]))
    return tuple_of([normalized, *moving]) if moving else normalized


for _name in ("batch", "instance", "layer"):
    rule(f"nn.{_name}_norm")(partial(_normalize, f"{_name.title()}Normalization"))


@rule("nn.group_norm")
def group_norm(
    result: TensorType, data: Expr, gamma: Expr, beta: Expr, *, num_groups: int, **attrs: Any
) -> Expr | None:
    if result.rank < 2 or attrs["axis"] % result.rank != 1 or not _is_single(data, gamma, beta):
        return None
    batch, *rest = shape = sizes(data)
    groups = reshape_tensor(data, (batch, num_groups, dims.product(rest) // num_groups))
    neutral = (const_like([value] * num_groups, data) for value in (1, 0))
    data = reshape_tensor(node("InstanceNormalization", groups, *neutral, epsilon=float(attrs["epsilon"])), shape)
    data = data * align_to_axis(gamma, data, 1) if attrs["scale"] else data
    return data + align_to_axis(beta, data, 1) if attrs["center"] else data


@rule("nn.lrn")
def lrn(result: TensorType, data: Expr, *, size: int, axis: int, bias: float, alpha: float, beta: float) -> Expr | None:
    """ONNX Runtime takes only images, an odd size and positive factors."""
    if result.rank != 4 or axis % 4 != 1 or size % 2 == 0 or min(alpha, beta) <= 0 or not _is_single(data):
        return None
    return node("LRN", data, size=size, bias=float(bias), alpha=float(alpha), beta=float(beta))
