"""Attention in one kernel, and products that share a launch."""

import numpy as np
import pytest
from kernel_checks import agrees, plan_of, program, random
from support import assert_close, run

import relay
from relay.codegen.arena import plan_arena

SCORES = "nn.batch_matmul(%q, %k, transpose_b=True)"


def attention(scores=SCORES, axis=-1):
    return f"nn.batch_matmul(nn.softmax({scores}, axis={axis}), %v, transpose_b=False)"


def operands(batches, queries, keys, head, columns, dtype="float32"):
    shapes = {"q": (batches, queries, head), "k": (batches, keys, head), "v": (batches, keys, columns)}
    return {name: random(*shape, dtype=dtype, seed=ord(name)) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        ("float32", (2, 37, 150, 21, 10)),
        ("float32", (1, 5, 40, 128, 128)),
        ("float16", (2, 70, 131, 40, 24)),
        ("float16", (140, 64, 16, 8, 4)),
        ("bfloat16", (1, 4, 4, 4, 4)),
    ],
)
def test_attention_is_one_kernel(target, dtype, sizes):
    inputs, mask = operands(*sizes, dtype), random(sizes[2], dtype=dtype)
    body = attention(f'{SCORES} * cast(0.125f, dtype="{dtype}") + %mask')
    agrees(target, f"transpose({body}, axes=[1, 0, 2])", launches=1, **inputs, mask=mask)


def test_masks_may_hide_whole_tiles_and_whole_rows(target):
    inputs, seen = operands(2, 20, 200, 8, 8), np.ones((20, 200), bool)
    seen[0, :190] = seen[1, 3:] = seen[2] = False
    body = attention(f"where(%seen, {SCORES} * 30f, %hidden)")
    inputs |= {"seen": seen, "hidden": np.float32([-np.inf])}
    assert len(plan_of(body, **inputs).steps) == 1
    q, k, v = (inputs[name].astype(np.float64) for name in "qkv")
    with np.errstate(invalid="ignore"):
        scores = np.where(seen, 30 * q @ k.mT, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    expected = weights / weights.sum(-1, keepdims=True) @ v
    assert_close(run(program(body, **inputs), target=target, **inputs), expected, 1e-3)


@pytest.mark.parametrize(
    "body",
    [
        attention(axis=1),
        attention(f"transpose({SCORES}, axes=[0, 2, 1])"),
        f"%0 = {SCORES}; {attention('%0 + reverse(%0, axis=2)')}",
        f"%0 = {SCORES}; ({attention('%0')}, %0)",
        f"%0 = nn.softmax({SCORES}); nn.batch_matmul(%0, %v, transpose_b=False) + %0",
        f"nn.batch_matmul(nn.softmax({SCORES}), %v, transpose_a=True)",
    ],
)
def test_what_only_looks_like_attention_is_left_alone(body):
    plan = plan_of(body, **operands(2, 8, 8, 8, 8))
    assert not any("attention" in step.kernel.name for step in plan.steps)


def test_memory_is_linear_in_the_length(monkeypatch):
    monkeypatch.setattr(relay.limits, "tensor_bytes", 1 << 40)

    def arena_bytes(length):
        heads = dict.fromkeys("qkv", ((12, length, 64), "float16"))
        plan = plan_of(attention(f"{SCORES} + %mask"), **heads, mask=((length,), "float16"))
        return plan_arena([(*step.reads, *step.writes) for step in plan.steps], (), 256, ()).nbytes

    assert arena_bytes(1 << 16) <= 64 * arena_bytes(1 << 10)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_products_of_one_operand_share_a_launch(target, dtype):
    heads = "transpose(reshape(nn.dense(%x, %c), newshape=[9, 4, 6]), axes=[1, 0, 2])"
    body = f"(nn.dense(%x, %a) + %bias, nn.relu(nn.dense(%x, %b)), {heads})"
    weights = {name: random(24, 40, dtype=dtype, seed=ord(name)) for name in "abc"}
    agrees(target, body, launches=1, x=random(9, 40, dtype=dtype), bias=random(24, dtype=dtype), **weights)


def test_a_product_waits_for_the_sibling_that_it_reads(target):
    body = "%0 = nn.dense(%x, %w); (%0, nn.dense(%x, %0), nn.dense(%x, %v) + reverse(%0, axis=0))"
    agrees(target, body, launches=2, x=random(8, 8), w=random(8, 8, seed=1), v=random(8, 8, seed=2))
