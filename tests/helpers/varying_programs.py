"""Programs whose sizes change from call to call, each with the inputs for a size."""

import numpy as np
from kernel_checks import random

DECODER = """
def @main(%x: Tensor[(?, 32), float32], %cache: Tensor[(4, ?, 8), float32], %mask: Tensor[(?), float32],
          %w: Tensor[(32, 32), float32], %table: Tensor[(400, 32), float32]) {
  %past = take(shape_of(%cache, dtype="int64"), 1);
  %new = take(shape_of(%x, dtype="int64"), 0);
  %placed = %x + take(%table, arange(%past, %past + %new, 1i64, dtype="int64"), axis=0);
  %sizes = concatenate((expand_dims(%new, axis=0), [4i64, 8i64]));
  %heads = transpose(dyn.reshape(nn.dense(%placed, %w), %sizes), axes=[1, 0, 2]);
  %keys = concatenate((%cache, %heads), axis=1);
  %weights = nn.softmax(nn.batch_matmul(%heads, %keys, transpose_b=True) * 0.03f + %mask);
  %mixed = nn.batch_matmul(%weights, %keys, transpose_b=False);
  (reshape(transpose(%mixed, axes=[1, 0, 2]), newshape=[-1, 32]), %keys)
}"""
DECODER_WEIGHTS = {"w": random(32, 32), "table": random(400, 32)}


def make_decoder_inputs(new, past):
    return random(new, 32), random(4, past, 8), random(past + new)


def unary(body, shape, dtype="float32"):
    """`shape` has None for the size that varies."""
    text = f"def @main(%x: Tensor[({', '.join(str(size or '?') for size in shape)}), {dtype}]) {{ {body} }}"
    return text, lambda size: [random(*(each or size for each in shape), dtype=dtype)]


def literal(*shape):
    return (
        str(np.round(random(*shape), 2).tolist())
        .replace(",", "f,")
        .replace("]f", "]")
        .replace("]", "f]")
        .replace("]f", "]")
    )


PROGRAMS = {
    "elementwise": unary("tanh(%x) * %x", (None, 3)),
    "transpose": unary("transpose(%x) + 1f", (None, 20)),
    "mean": unary("%x - mean(%x, axis=[0])", (None, 6)),
    "sums": unary("(sum(%x), max(%x, axis=[1]), argmax(%x, axis=[1]))", (3, None)),
    "softmax": unary("nn.softmax(%x)", (5, None)),
    "norm": unary(
        'nn.layer_norm(%x, ones(shape=[24], dtype="float32"), zeros(shape=[24], dtype="float32"))', (None, 24)
    ),
    "gram": unary("(nn.dense(%x, %x), nn.matmul(%x, %x, transpose_a=True))", (None, 8)),
    "bytes": unary('nn.dense(%x, %x, out_dtype="int32")', (None, 16), "int8"),
    "slices": unary("concatenate((strided_slice(%x, begin=[1], end=[1000]), reverse(%x, axis=0)))", (None, 4)),
    "pad": unary("nn.pad(%x, 2f, pad_width=[[1, 2], [0, 1]])", (None, 4)),
    "convolution": unary(f"nn.conv1d(%x, {literal(5, 4, 3)}, strides=[2], padding=[2, 2])", (1, 4, None)),
    "size": unary('%x / sqrt(cast(ndarray_size(%x), dtype="float32"))', (None, 2)),
}
