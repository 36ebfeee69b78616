"""ONNX Runtime's attention and rotary embeddings. Heads are `(batch, head, position, size)`, and masks are added."""

from itertools import pairwise
from typing import Any

import numpy as np

from relay.frontend.onnx_import.operators.products import mat_mul
from relay.frontend.onnx_import.operators.runtime_quantization import mat_mul_integer_to_float
from relay.frontend.onnx_import.sizes import Size, max_size
from relay.frontend.onnx_import.table import converts_runtime
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    broadcast_to,
    clamp,
    concatenate,
    cut,
    equal,
    full,
    iota,
    move_axis,
    pad,
    reshape,
    squeeze,
    stack,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import FIX_SHAPES, OptionalExpr, ShapedExpr, expect, expect_rank, op, scalar
from relay.ir.attrs import Ints
from relay.ir.errors import require, require_value

_UNSEEN = float(np.finfo(np.float32).min)
"""A score that counts for nothing. With infinity, a row that sees no key would give NaN."""


def _split_heads(data: ShapedExpr, heads: int) -> ShapedExpr:
    expect(data.rank == 3 and heads > 0, f"{data.type} cannot be split into {heads} heads")
    return move_axis(reshape(data, [*data.shape[:2], heads, data.shape[2] // heads]), 2, 1)


def _merge_heads(data: ShapedExpr) -> ShapedExpr:
    batch, heads, length, size = data.shape
    return reshape(move_axis(data, 1, 2), [batch, length, heads * size])


def _split_packed(packed: ShapedExpr, first: Size, second: Size) -> list[ShapedExpr]:
    bounds = 0, first, first + second, packed.shape[-1]
    return [cut(packed, -1, start, stop) for start, stop in pairwise(bounds)]


def _in_batch(data: ShapedExpr, like: ShapedExpr) -> ShapedExpr:
    """Each input has its own unknown for the size of the batch, and products would broadcast between them."""
    return ShapedExpr(data.expr, [like.shape[0], *data.shape[1:]])


def _attend(
    query: ShapedExpr,
    key: ShapedExpr,
    value: ShapedExpr,
    biases: list[OptionalExpr],
    is_seen: OptionalExpr,
    scale: float,
    softcap: float = 0,
    sinks: OptionalExpr = None,
) -> ShapedExpr:
    """A head of keys may serve a group of heads of queries. `sinks` has a score for each head that no value has."""
    (batch, heads, length, size), (_, groups, keys, _) = query.shape, key.shape
    expect(groups != 0, f"the keys, {key.type}, have no heads")
    grouped = [batch, groups, heads // groups * length]
    key, value = (_in_batch(each.widen_float(), query) for each in (key, value))
    scores = mat_mul(reshape(query.widen_float(), [*grouped, size]), move_axis(key, 2, 3))
    scores = reshape(scores, [batch, heads, length, keys]) * (scale or op("rsqrt", scalar(size, scores.dtype)))
    scores = op("tanh", scores / softcap) * softcap if softcap > 0 else scores
    shape = scores.shape
    for bias in filter(None, biases):
        scores += bias.cast(scores.dtype)
    scores = ShapedExpr((where(is_seen, scores, _UNSEEN) if is_seen else scores).expr, shape)
    if sinks:
        scores = concatenate([scores, broadcast_to(align_to_axis(sinks, 1, 4).cast(scores.dtype), [*shape[:3], 1])], 3)
    weights = cut(op("nn.softmax", scores, axis=-1), 3, 0, keys)
    mixed = mat_mul(reshape(weights, [*grouped, keys]), value)
    return _merge_heads(reshape(mixed, [*shape[:3], value.shape[3]])).cast(query.dtype)


def _rotate(data: ShapedExpr, positions: ShapedExpr, cos: ShapedExpr, sin: ShapedExpr, interleaved: int) -> ShapedExpr:
    """Turns the first pairs of each head. `positions` is `(batch, position)`, or the first of them."""
    expect(cos.rank == sin.rank == 2, f"its caches must be matrices, not {cos.type} and {sin.type}")
    if positions.rank < 2:
        positions = unsqueeze(positions.cast("int64") + iota(data.shape[2]), 0)
    half, size, wide = cos.shape[1], data.shape[3], data.widen_float()
    cos, sin = (unsqueeze(take(each, positions), 1).cast(wide.dtype) for each in (cos, sin))
    axis, shape = (4, [half, 2]) if interleaved else (3, [2, half])
    pairs = reshape(cut(wide, 3, 0, 2 * half), [*data.shape[:3], *shape])
    real, imaginary = take(pairs, 0, axis), take(pairs, 1, axis)
    turned = stack([real * cos - imaginary * sin, real * sin + imaginary * cos], axis)
    turned = reshape(ShapedExpr(turned.expr, pairs.shape), [*data.shape[:3], 2 * half]).cast(data.dtype)
    return turned if 2 * half == size else concatenate([turned, cut(data, 3, 2 * half, size)], 3)


@converts_runtime("RotaryEmbedding", is_packed_batching=0, scale=1.0)
def rotary_embedding(
    input: ShapedExpr,
    position_ids: ShapedExpr,
    cos_cache: ShapedExpr,
    sin_cache: ShapedExpr,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> ShapedExpr:
    expect_rank([3, 4], input=input)
    expect_rank([2], cos_cache=cos_cache)
    turned = 2 * cos_cache.shape[-1]
    problem = f"a rotary_embedding_dim of {rotary_embedding_dim} is not supported with caches of {cos_cache.type}"
    require(rotary_embedding_dim in (0, turned) or not isinstance(turned, int), problem)
    if input.rank == 4:
        return _rotate(input, position_ids, cos_cache, sin_cache, interleaved)
    heads = num_heads if rotary_embedding_dim else turned and input.shape[-1] // turned
    require(isinstance(heads, int), f"Relay must know how many heads {input.type} has; {FIX_SHAPES}")
    return _merge_heads(_rotate(_split_heads(input, heads), position_ids, cos_cache, sin_cache, interleaved))


def _find_padding(mask: ShapedExpr, batch: Size, keys: Size) -> ShapedExpr:
    """A mask of rank 1 has the end of each sequence, and then, if it is twice as long as the batch, each start."""
    require(1 <= mask.rank <= 3, f"a mask of {mask.type} is not supported")
    if mask.rank > 1:
        return unsqueeze(mask <= 0, *range(1, 5 - mask.rank))
    mask, rows = mask.cast("int64"), align_to_axis(iota(batch), 0, 4)
    starts = where(equal(scalar(mask.shape[0]), 2 * batch), op("take", mask, rows + batch, axis=0, mode="clip"), 0)
    return (iota(keys) >= take(mask, rows)) | (iota(keys) < starts)


def _attend_padded(
    heads: list[ShapedExpr],
    pasts: list[ShapedExpr],
    mask: OptionalExpr,
    bias: OptionalExpr,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[ShapedExpr, ShapedExpr, ShapedExpr]:
    """The result, and all the keys and values."""
    query, key, value = heads
    if pasts:
        expect(len(pasts) == 2, "it needs both past keys and past values, or neither")
        key, value = (concatenate([_in_batch(past, new), new], 2) for past, new in zip(pasts, heads[1:]))
    (batch, _, length, _), keys = query.shape, key.shape[2]
    value = ShapedExpr(value.expr, [*key.shape[:3], value.shape[3]])
    padding = mask and _find_padding(mask, batch, keys).cast("float32") * mask_filter_value
    is_seen = None
    if unidirectional:  # The last query sees every key, even if there are more new keys than queries.
        rows = unsqueeze(iota(length), 1)
        is_seen = (iota(keys) <= rows + (keys - heads[1].shape[2])) | equal(rows, length - 1)
    return _attend(query, key, value, [padding, bias], is_seen, scale), key, value


def _attend_projected(
    packed: ShapedExpr,
    past: OptionalExpr,
    *masks: OptionalExpr,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    **how: Any,
) -> tuple[ShapedExpr, OptionalExpr]:
    expect(len(qkv_hidden_sizes) in (0, 3), f"qkv_hidden_sizes must have 3 entries, not {len(qkv_hidden_sizes)}")
    first, second, _ = qkv_hidden_sizes or [packed.shape[-1] // 3] * 3
    heads = [_split_heads(each, num_heads) for each in _split_packed(packed, first, second)]
    pasts = [squeeze(cut(past, 0, which, which + 1), 0) for which in range(2)] if past else []
    result, key, value = _attend_padded(heads, pasts, *masks, **how)
    return result, stack([key, value], 0) if key.shape == value.shape else None


_PLAIN: dict[str, Any] = {"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0}


@converts_runtime("Attention", _attend_projected, _attend_padded, **_PLAIN)
def attention(
    input: ShapedExpr,
    weights: ShapedExpr,
    bias: OptionalExpr,
    mask_index: OptionalExpr,
    past: OptionalExpr,
    attention_bias: OptionalExpr,
    past_sequence_length: None,
    **how: Any,
) -> tuple[OptionalExpr, ...]:
    packed = mat_mul(input, weights)
    return _attend_projected(packed + bias if bias else packed, past, mask_index, attention_bias, **how)


@converts_runtime("QAttention", _attend_projected, _attend_padded, **_PLAIN)
def q_attention(
    input: ShapedExpr,
    weight: ShapedExpr,
    bias: ShapedExpr,
    input_scale: ShapedExpr,
    weight_scale: ShapedExpr,
    mask_index: OptionalExpr,
    input_zero_point: OptionalExpr,
    weight_zero_point: OptionalExpr,
    past: OptionalExpr,
    **how: Any,
) -> tuple[OptionalExpr, ...]:
    parameters = input_scale, weight_scale, input_zero_point, weight_zero_point
    return _attend_projected(mat_mul_integer_to_float(input, weight, *parameters, bias), past, mask_index, None, **how)


@converts_runtime("MultiHeadAttention", _attend_padded)
def multi_head_attention(
    query: ShapedExpr,
    key: OptionalExpr,
    value: OptionalExpr,
    bias: OptionalExpr,
    key_padding_mask: OptionalExpr,
    attention_bias: OptionalExpr,
    past_key: OptionalExpr,
    past_value: OptionalExpr,
    past_sequence_length: None,
    cache_indirection: None,
    *,
    num_heads: int,
    **how: Any,
) -> tuple[ShapedExpr, ...]:
    expect_rank([3, 4, 5], query=query)
    expect_rank([1], bias=bias)
    parts = list(filter(None, (query, key, value)))
    if parts[-1].rank == 5:  # `(batch, position, head, which, size)`
        packed = move_axis(parts.pop(), 2, 1)
        parts += [_merge_heads(take(packed, which, 3)) for which in range(3 - len(parts))]
    expect(len(parts) == 3, "it needs a query, a key and a value")
    width = parts[0].shape[-1]
    # Keys and values that come as heads have their bias already.
    heads = [
        part if part.rank == 4 else _split_heads(part + own if own else part, num_heads)
        for part, own in zip(parts, _split_packed(bias, width, width) if bias else [None] * 3)
    ]
    return _attend_padded(heads, list(filter(None, (past_key, past_value))), key_padding_mask, attention_bias, **how)


def _update_cache(past: OptionalExpr, new: ShapedExpr, kept: ShapedExpr, length: Size) -> ShapedExpr:
    """`length` positions: the first `kept` of each sequence in `past`, the new ones, and zeros."""
    (batch, heads, count, size), places = new.shape, unsqueeze(iota(length), 1) - kept
    firsts = reshape(iota(batch * heads), [batch, heads, 1, 1]) * count
    rows = ShapedExpr((firsts + clamp(places, 0, count - 1)).expr, [batch, heads, length, 1])
    cache = where(places < count, take(reshape(new, [batch * heads * count, size]), reshape(rows, rows.shape[:3])), 0)
    if past:
        cache = where(places < 0, pad(past, [(0, length - past.shape[2]), (0, 0)]), cache)
    return ShapedExpr(cache.expr, [batch, heads, length, size])


@converts_runtime(
    "GroupQueryAttention",
    k_quant_type="NONE",
    v_quant_type="NONE",
    kv_cache_bit_width=0,
    qk_norm_epsilon=1e-6,
    qk_output=0,
    sliding_window_cache=0,
)
def group_query_attention(
    query: ShapedExpr,
    key: OptionalExpr,
    value: OptionalExpr,
    past_key: OptionalExpr,
    past_value: OptionalExpr,
    seqlens_k: ShapedExpr,
    total_sequence_length: Size,
    cos_cache: OptionalExpr,
    sin_cache: OptionalExpr,
    position_ids: OptionalExpr,
    attention_bias: OptionalExpr,
    head_sink: OptionalExpr,
    k_scale: None,
    v_scale: None,
    q_norm_weight: None,
    k_norm_weight: None,
    query_seqlens: None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
) -> tuple[ShapedExpr, ...]:
    """The past may have room to spare, and each sequence its own length."""
    expect(kv_num_heads > 0 and not num_heads % kv_num_heads, f"{num_heads} heads cannot have {kv_num_heads} groups")
    expect_rank([3], query=query)
    expect_rank([4], past_key=past_key, past_value=past_value, attention_bias=attention_bias)
    if not (key and value):
        size = query.shape[-1] // (num_heads + 2 * kv_num_heads)
        query, key, value = _split_packed(query, num_heads * size, kv_num_heads * size)
    key, value = (_split_heads(_in_batch(each, query), kv_num_heads) for each in (key, value))
    query = _split_heads(query, num_heads)
    (batch, _, length, _), room = query.shape, past_key.shape[2] if past_key else 0
    ends = reshape(seqlens_k, [batch, 1, 1, 1]).cast("int64") + 1
    # A first prompt is padded at its end. Later, the new positions are the last of each sequence.
    is_first = equal(scalar(total_sequence_length), length)
    kept = where(is_first, scalar(length), ends) - key.shape[2]
    kept = take(iota(room + 1), where(kept < 0, room + 1, kept))  # It is an error if the past has not so many.
    positions = kept + (key.shape[2] - length) + unsqueeze(iota(length), 1)
    if do_rotary:
        cos, sin = (require_value(each, "do_rotary needs cos_cache and sin_cache") for each in (cos_cache, sin_cache))
        if position_ids:  # A first prompt counts on from the first of them.
            position_ids = where(is_first, take(take(position_ids, 0), 0) + iota(length), position_ids)
        angles = position_ids or reshape(positions, [batch, length]), cos, sin, rotary_interleaved
        query, key = _rotate(query, *angles), _rotate(key, *angles)
    keys = max_size(room, total_sequence_length)
    key, value = _update_cache(past_key, key, kept, keys), _update_cache(past_value, value, kept, keys)
    is_seen = (iota(keys) < ends) & (iota(keys) <= positions) if causal else iota(keys) < ends
    if local_window_size >= 0:
        is_seen &= iota(keys) > positions - local_window_size
    bias = attention_bias and pad(attention_bias, [(0, keys - attention_bias.shape[-1])])
    sinks = head_sink or (full([1], 0, "float32") if smooth_softmax == 1 else None)
    return _attend(query, key, value, [bias], is_seen, scale, softcap, sinks), key, value
