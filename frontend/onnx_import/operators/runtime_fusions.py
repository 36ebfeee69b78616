"""What ONNX Runtime's optimizer fuses: an activation with what comes before it, and a norm with a sum."""

from math import pi, sqrt
from typing import Any

from relay.frontend.onnx_import.operators.activations import make_activation
from relay.frontend.onnx_import.operators.convolution import conv
from relay.frontend.onnx_import.operators.norms import layer_normalization
from relay.frontend.onnx_import.operators.products import gemm, mat_mul
from relay.frontend.onnx_import.operators.quantization import dequantize_linear
from relay.frontend.onnx_import.table import converts_runtime
from relay.frontend.onnx_import.tensors import axis_of, equal, full, iota, move_axis, take
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, expect, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.attrs import Floats


def _add_up(first: ShapedExpr, *others: OptionalExpr) -> ShapedExpr:
    """The sum, in float32 at least. The others broadcast to the first."""
    wide = first.widen_float()
    return ShapedExpr(sum((each.cast(wide.dtype) for each in others if each), wide).expr, first.shape)


@converts_runtime("BiasGelu")
@converts_runtime("Gelu")
def gelu(x: ShapedExpr, bias: OptionalExpr) -> ShapedExpr:
    wide = _add_up(x, bias)
    return (wide * (op("erf", wide / sqrt(2)) + 1) * 0.5).cast(x.dtype)


@converts_runtime("FastGelu")
def fast_gelu(x: ShapedExpr, bias: OptionalExpr) -> ShapedExpr:
    wide = _add_up(x, bias)
    return (wide * (op("tanh", (wide + wide * wide * wide * 0.044715) * sqrt(2 / pi)) + 1) * 0.5).cast(x.dtype)


@converts_runtime("QuickGelu")
def quick_gelu(x: ShapedExpr, *, alpha: float = 1.702) -> ShapedExpr:
    wide = x.widen_float()
    return (wide * op("sigmoid", wide if alpha == 1 else wide * alpha)).cast(x.dtype)


@converts_runtime("FusedMatMul")
def fused_mat_mul(
    a: ShapedExpr,
    b: ShapedExpr,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> ShapedExpr:
    def arrange(data: ShapedExpr, is_batch_second: int, is_transposed: int) -> ShapedExpr:
        data = move_axis(data, 0, -2) if is_batch_second else data
        return move_axis(data, -1, -2) if is_transposed and data.rank > 1 else data

    a, b = arrange(a, transBatchA, transA), arrange(b, transBatchB, transB)
    # Scores that fit float16 may not do so before they are scaled.
    return mat_mul(a, b) if alpha == 1 else (mat_mul(a.widen_float(), b.widen_float()) * alpha).cast(a.dtype)


@converts_runtime("FusedConv", "Conv")
def fused_conv(
    x: ShapedExpr,
    w: ShapedExpr,
    b: OptionalExpr,
    z: OptionalExpr,
    *,
    activation: str = "",
    activation_params: Floats = (),
    **geometry: Any,
) -> ShapedExpr:
    result = conv(x, w, b, **geometry) + z if z else conv(x, w, b, **geometry)
    return make_activation(activation, *[iter(activation_params)] * 2)(result) if activation else result


@converts_runtime("FusedGemm", "Gemm")
def fused_gemm(
    a: ShapedExpr,
    b: ShapedExpr,
    c: OptionalExpr,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    **how: Any,
) -> ShapedExpr:
    settings = (iter(() if each is None else [each]) for each in (activation_alpha, activation_beta))
    return make_activation(activation, *settings)(gemm(a, b, c, **how))


@converts_runtime("SimplifiedLayerNormalization", domain="")
def simplified_layer_normalization(
    x: ShapedExpr, scale: ShapedExpr, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[ShapedExpr, ShapedExpr]:
    wide = x.widen_float()
    inverse = op("rsqrt", op("mean", wide * wide, axis=range(axis_of(x, axis), x.rank), keepdims=True) + epsilon)
    return (wide * inverse * scale.cast(wide.dtype)).cast(scale.dtype), inverse.cast(to_dtype(stash_type))


@converts_runtime("SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    input: ShapedExpr, skip: ShapedExpr, gamma: ShapedExpr, bias: OptionalExpr, *, epsilon: float = 1e-12
) -> tuple[OptionalExpr, ...]:
    result, inverse = simplified_layer_normalization(whole := _add_up(input, skip, bias), gamma, epsilon=epsilon)
    return result, full(inverse.shape, 0, inverse.dtype), inverse, whole.cast(input.dtype)


@converts_runtime("SkipLayerNormalization")
def skip_layer_normalization(
    input: ShapedExpr,
    skip: OptionalExpr,
    gamma: ShapedExpr,
    beta: OptionalExpr,
    bias: OptionalExpr,
    *,
    epsilon: float = 1e-12,
) -> tuple[ShapedExpr, ...]:
    whole = _add_up(input, skip, bias)
    results = layer_normalization(whole, gamma, beta, axis=-1, epsilon=epsilon, stash_type=1, outputs=[True] * 3)
    return *results, whole.cast(input.dtype)


def _normalize_embeddings(inputs: list[Any], mask: OptionalExpr, epsilon: float) -> tuple[ShapedExpr, ...]:
    """The result, the length of each sequence, and the sum of the embeddings."""
    result, *_, whole = skip_layer_normalization(*inputs, epsilon=epsilon)
    lengths = op("sum", equal(mask, 1).cast("int32"), axis=[1]) if mask else full(result.shape[:1], 0, "int32")
    return result, lengths, whole


@converts_runtime("EmbedLayerNormalization")
def embed_layer_normalization(
    input_ids: ShapedExpr,
    segment_ids: OptionalExpr,
    word_embedding: ShapedExpr,
    position_embedding: ShapedExpr,
    segment_embedding: OptionalExpr,
    gamma: ShapedExpr,
    beta: ShapedExpr,
    mask: OptionalExpr,
    position_ids: OptionalExpr,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[ShapedExpr, ...]:
    expect(input_ids.rank == 2 and bool(segment_ids) == bool(segment_embedding), "its ids do not suit its embeddings")
    words = take(word_embedding, input_ids)
    positions = take(position_embedding, position_ids or iota(input_ids.shape[1]))
    segments = take(segment_embedding, segment_ids) if segment_embedding and segment_ids else None
    return _normalize_embeddings([words, positions, gamma, beta, segments], mask, epsilon)


@converts_runtime("QEmbedLayerNormalization")
def q_embed_layer_normalization(
    input_ids: ShapedExpr, segment_ids: OptionalExpr, *inputs: OptionalExpr, epsilon: float = 1e-12
) -> tuple[ShapedExpr, ...]:
    """`inputs` has the three embeddings, gamma and beta, the mask, and the scales and zero points of those five."""
    expect(input_ids.rank == 2 and len(inputs) == 16, "it needs ids of rank 2, and 16 other inputs")
    ids = input_ids, iota(input_ids.shape[1]), segment_ids, None, None
    # Only the rows that are read are dequantized.
    rows = [table and take(table, each) if each else table for table, each in zip(inputs, ids)]
    parameters = zip(rows, inputs[6:11], inputs[11:])
    words, positions, segments, gamma, beta = (x and s and dequantize_linear(x, s, z) for x, s, z in parameters)
    expect(words and positions and gamma and beta, "only the segments' embedding may be left out")
    return _normalize_embeddings([words, positions, gamma, beta, segments], inputs[5], epsilon)[:2]
