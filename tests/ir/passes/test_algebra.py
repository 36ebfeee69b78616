"""The passes that rewrite arithmetic, on small programs with results worked by hand."""

import os
import random

import numpy as np
import pytest
from pass_checks import EVERY_PASS, assert_rewrites, evaluate, function, operators, random_inputs

import relay
from relay import transform
from relay.ir.build import call, const

X = "%x: Tensor[(2, 3), float32], %n: Tensor[(2, 3), int8], %any: Tensor[(?, 3), float32]"
IMAGE = "%x: Tensor[(1, 2, 4, 4), float32], %w: Tensor[(2, 2, 3, 3), float32]"
SEEDS = range(int(os.environ.get("RELAY_SEEDS", "6")))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(%x + 0f) * 1f", "%x"),
        ("0f - %x", None),
        ("%x * ones_like(%x)", "%x"),
        ("%any + zeros(shape=[4, 3], dtype=float32)", None),
        ("%x + %x", "%x * 2f"),
        ("((%x + 1f) * 2f + 3f) * 4f", "%x * 8f + 20f"),
        ("%x * 1e30f * 1e30f * 1e-30f", None),
        ("%x * 1e-3f * 250f * 8f", "%x * 2f"),
        ("%x + 0.5f + [2f, 0f, -3f]", "%x + [2.5f, 0.5f, -2.5f]"),
        ("(%x + 12582912f) + -12582912f", None),
        ("(%x + 0.4f) + 12582912f - 12582912f", None),
        ("%x / sqrt(abs(%x))", "%x * rsqrt(abs(%x))"),
        ("reshape(reshape(%x, newshape=[6]), newshape=[3, -1])", "reshape(%x, newshape=[3, 2])"),
        ("transpose(transpose(%any))", "%any"),
        ('transpose(layout_transform(%x, src_layout="NC", dst_layout="CN"))', "%x"),
        ("reshape_like(%n, transpose(%x))", "reshape(%n, newshape=[3, 2])"),
        ("zeros_like(%any)", None),
        ("cast(cast(%n, dtype=int32), dtype=float32)", "cast(%n, dtype=float32)"),
        ("cast(cast(%n, dtype=uint8), dtype=int32)", None),
        ("cast(cast(%x, dtype=float16), dtype=float32)", None),
        ("cast(cast(clip(%x, a_min=0, a_max=9), dtype=int8), dtype=float32)", None),
        ("clip(%n, a_min=-128, a_max=127)", "%n"),
        ("argmax(qnn.dequantize(%n, 0.5f, 3))", "argmax(%n)"),
        ("argmax(qnn.dequantize(%n, -0.5f, 3))", None),
    ],
)
def test_simplify_expr(before, after):
    assert_rewrites(transform.SimplifyExpr(), X, before, after)


@pytest.mark.parametrize(
    ("dtype", "body", "x", "expected"),
    [
        ("float32", "%x + 1f + 1e-8f", -1, 1e-8),
        ("float32", "%x + 1f + 1e-6f", -1, 1e-6),
        ("float32", "(%x + 1f) * 2f + 1e-8f", -1, 1e-8),
        ("float64", "%x + 1f64 + 1e-17f64", -1, 1e-17),
        ("float32", "%x + 1f + -1f", 1e-8, 0),
        ("float64", "%x + 6755399441055744f64 + -6755399441055744f64", 2.75, 3),
        ("float32", "(%x + -1f) * 1e8f", 1 + 2**-23, 1e8 * 2**-23),
        ("float32", "(%x + -1f) * 3f", 1 + 2**-23, 3 * 2**-23),
        ("float32", "%x * 1e-30f * 1e30f", 1e-20, 0),
    ],
)
def test_simplify_expr_keeps_what_the_order_of_roundings_decides(dtype, body, x, expected):
    result = transform.SimplifyExpr()(function(f"%x: {dtype}", body))
    np.testing.assert_allclose(evaluate(result, np.array(x, dtype)).numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("DivToMul", "%x / [2f, 4f, -8f]", "%x * [0.5f, 0.25f, -0.125f]"),
        ("DivToMul", "%x / 1e-42f", None),
        ("DivToMul", "%n / 2i8", None),
        ("CanonicalizeOps", "nn.bias_add(%x, [1f, 2f, 3f])", "%x + [1f, 2f, 3f]"),
        ("CanonicalizeOps", "nn.bias_add(%x, [1f, 2f], axis=0)", "%x + expand_dims([1f, 2f], axis=1)"),
        ("FastMath", "nn.softmax(exp(%x), axis=0)", "nn.fast_softmax(fast_exp(%x), axis=0)"),
    ],
)
def test_one_operator_for_another(name, before, after):
    assert_rewrites(EVERY_PASS[name], X, before, after)


def padded(value="0f", channels=0):
    return f"nn.pad(%x, {value}, pad_width=[[0, 0], [0, {channels}], [1, 2], [0, 3]])"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"nn.conv2d({padded()}, %w, padding=[1, 1])", "nn.conv2d(%x, %w, padding=[2, 1, 3, 4])"),
        (f"nn.conv2d({padded('1f')}, %w)", None),
        (f"nn.avg_pool2d({padded(channels=1)}, pool_size=[4, 4])", None),
        (f"nn.max_pool2d({padded()}, pool_size=[4, 4])", None),
        (f"nn.avg_pool2d({padded()}, pool_size=[4, 4], padding=[1, 1])", None),
        (
            f"nn.max_pool2d({padded('-3.4028235e38f')}, pool_size=[4, 4])",
            "nn.max_pool2d(%x, pool_size=[4, 4], padding=[1, 0, 2, 3])",
        ),
        (
            f"nn.avg_pool2d({padded()}, pool_size=[4, 4])",
            "nn.avg_pool2d(%x, pool_size=[4, 4], padding=[1, 0, 2, 3], count_include_pad=True)",
        ),
    ],
)
def test_fold_explicit_padding(before, after):
    assert_rewrites(transform.FoldExplicitPadding(), IMAGE, before, after)


@pytest.mark.parametrize("strides", [1, 2])
def test_flatten_atrous_conv(strides):
    layouts = f'strides=[{strides}, {strides}], data_layout="NHWC", kernel_layout="HWIO"'
    before = f"""
        %0 = nn.space_to_batch_nd(%x, block_shape=[2, 2], paddings=[[2, 3], [2, 3]]);
        nn.batch_to_space_nd(nn.conv2d(%0, %w, {layouts}), block_shape=[2, 2], crops=[[0, 1], [0, 1]])"""
    after = f"nn.conv2d(%x, %w, padding=[2, 2, 2, 2], dilation=[2, 2], {layouts})" if strides == 1 else None
    params = "%x: Tensor[(1, 5, 5, 2), float32], %w: Tensor[(3, 3, 2, 3), float32]"
    assert_rewrites(transform.FlattenAtrousConv(), params, before, after)


W = "[[1f, 2f, 3f], [4f, 5f, 6f]]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"nn.dense(%any, {W}) * [2f, -1f]", "nn.dense(%any, [[2f, 4f, 6f], [-4f, -5f, -6f]])"),
        (f"nn.dense(%x * [2f, 1f, 0f], {W})", "nn.dense(%x, [[2f, 2f, 0f], [8f, 5f, 0f]])"),
        (
            f"nn.relu(nn.dense(%x, {W}) + [1f, 3f]) * [2f, 1f]",
            "nn.relu(nn.dense(%x, [[2f, 4f, 6f], [4f, 5f, 6f]]) + [2f, 3f])",
        ),
        (f"nn.relu(nn.dense(%x, {W})) * [2f, -1f]", None),
        (f"nn.dense(%x * [2f, 1f, 0f] + 1f, {W})", None),
        (f"nn.dense(%x, {W}) * [[2f], [3f]]", None),
        (f"%0 = nn.dense(%x, {W}); (%0 * [2f, 3f], %0)", None),
    ],
)
def test_fold_scale_axis(before, after):
    assert_rewrites(transform.FoldScaleAxis(), X, before, after)


@pytest.mark.parametrize(
    ("dtype", "body", "x", "expected"),
    [
        ("float16", "nn.dense(%x, [[300f16, 1f16]]) * [400f16]", [0.25, 0], 30000),
        ("float16", "nn.dense(%x, [[600f16, 1f16]]) * [200f16]", [0.25, 0], 30000),
        ("float16", "nn.dense(%x * [1e-5f16, 1e-5f16], [[1e-3f16, 1e-3f16]])", [6e4, 6e4], 1.2e-3),
        ("float16", "nn.dense(%x * 0.005f16, [[2e-5f16, 0f16]])", [6e4, 0], 6e-3),
        ("float16", "nn.dense(%x * [0.01f16, 1f16], %x) * 100f16", [0, 1], 100),
        ("float16", "nn.dense([[0.001f16, 0f16]], %x) * 200f16", [1000, 0], 200),
        ("float16", "nn.dense(nn.relu(%x * 0.005f16 + 400f16), [[1f16, 1f16]])", [1, 2], 800),
        ("float16", "nn.dense(%x * 0.5f16 + 10000f16, [[1f16, 0f16]])", [6e4, 0], 40000),
        ("float16", "nn.dense(%x * 200f16 + 2e-5f16, [[100f16, 0f16]])", [0, 0], 2e-3),
        ("float16", "(nn.dense(%x, [[1f16, 1f16]]) + -1000f16) * 100f16", [1000, 1], 100),
        ("float16", "(nn.dense(%x, [[1f16, 0f16]]) - nn.dense(%x, [[0f16, 1f16]])) * 100f16", [1001, 1000], 100),
        ("float16", "nn.leaky_relu(nn.dense(%x, [[1f16, 0f16]]), alpha=0.01) * 100f16", [-1000, 0], -1000),
        ("float32", "nn.dense(%x, [[1e30f, 0f]]) * 1e10f", [1e-30, 0], 1e10),
        ("float32", "nn.dense(%x * 1e-10f + 1e30f, [[1f, 0f]])", [1, 0], 1e30),
    ],
)
def test_no_factor_is_folded_that_would_take_a_number_out_of_range(dtype, body, x, expected):
    result = transform.FoldScaleAxis()(function(f"%x: Tensor[(1, 2), {dtype}]", body))
    np.testing.assert_allclose(evaluate(result, np.array([x], dtype)).numpy(), [[expected]], rtol=3e-3)


def test_an_ordinary_factor_is_folded_in_float16():
    before = "nn.relu(nn.dense(%x, [[1f16, 2f16], [0f16, 0f16]]) + [1f16, 3f16]) * [2f16, 0.5f16]"
    after = "nn.relu(nn.dense(%x, [[2f16, 4f16], [0f16, 0f16]]) + [2f16, 1.5f16])"
    assert_rewrites(transform.FoldScaleAxis(), "%x: Tensor[(1, 2), float16]", before, after)


@pytest.mark.parametrize(
    ("name", "product", "shape", "left"),
    [
        ("CombineParallelConv2D", "nn.conv2d", (2, 2, 2, 2), "nn.conv2d"),
        ("CombineParallelDense", "nn.dense", (2, 2), "nn.batch_matmul"),
        ("CombineParallelDense'", "nn.dense", (2, 2), "nn.dense"),
        ("CombineParallelBatchMatmul", "nn.batch_matmul", (2, 2, 2), "nn.batch_matmul"),
    ],
)
def test_parallel_products_become_one(name, product, shape, left):
    params = ", ".join(f"%{each}: Tensor[{shape}, float32]" for each in "xabc")
    module = function(params, f"({', '.join(f'tanh({product}(%x, %{each}))' for each in 'abc')})")
    result, inputs = EVERY_PASS[name](module), random_inputs(module)
    assert [each for each in operators(result["main"]) if each in (product, left, "tanh")] == [left, "tanh"]
    np.testing.assert_allclose(evaluate(result, *inputs), evaluate(module, *inputs), atol=1e-5)


class IntegerProgram:
    """Arithmetic that wraps, so that every rewrite must be exact. Its tensors are 4 by 4 in some layout."""

    DTYPES = ("int8", "uint8", "int16", "int32", "uint32", "int64")

    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        shape = (relay.Any() if seed % 3 == 0 else 4, 4)
        self.made = [relay.var("x", shape=shape, dtype=self.random.choice(["int8", "uint8"]))]

    def module(self):
        for _ in range(16):
            self.made.append(self.step(self.random.choice(self.made[-1:] * 4 + self.made[-3:])))
        return transform.InferType()(relay.IRModule.from_expr(relay.Tuple(self.made[8::4])))

    def operand(self, data):
        choice, dtype = self.random.choice, data.checked_type.dtype
        shape = choice([(), (1,), (1, 1), (4,), (4, 1), (4, 4)])
        return choice(
            [
                const(self.generator.integers(0, choice([2, 100]), shape), dtype),
                const(self.generator.integers(1, 3, shape), dtype),
                call(choice(["zeros", "ones"]), shape=shape, dtype=dtype),
                call(choice(["zeros_like", "ones_like"]), data),
                call("full_like", data, const(choice([0, 1, 7]), choice([dtype, "int32"]))),
                data,
            ]
        )

    def products(self, data):
        """Branches that are alike, or nearly."""
        choice, dtype = self.random.choice, data.checked_type.dtype
        name, tail = choice(["nn.dense", "nn.batch_matmul"]), choice(["add", "subtract", "maximum", "nn.bias_add"])
        if name == "nn.batch_matmul":
            data = call("expand_dims", data, axis=0)
        attrs = {"transpose_b": choice([True, False])} if name == "nn.batch_matmul" else {}
        shape, is_first = (4,) if tail == "nn.bias_add" else choice([(), (4,), (4, 1), (4, 4)]), choice([True, False])
        total = const(0, dtype)
        for _ in range(3):
            weight = const(self.generator.integers(0, 9, (1, 4, 4)[-data.checked_type.rank :]), dtype)
            pair = [call(name, data, weight, **attrs), const(self.generator.integers(0, 9, shape), dtype)]
            branch = call(tail, *pair, axis=choice([1, -1, -1])) if tail == "nn.bias_add" else None
            total = total * const(3, dtype) + (branch or call(tail, *(pair if is_first else pair[::-1])))
        return call("squeeze", total, axis=[0]) if name == "nn.batch_matmul" else total

    def step(self, data):
        choice = self.random.choice
        pair = choice([(data, self.operand(data)), (self.operand(data), data)])
        blocked = call("layout_transform", data, src_layout="NC", dst_layout=choice(["NC2c", "CN2c", "NC4c"]))
        return choice(
            [
                lambda: call(choice(["add", "multiply"]), *pair),
                lambda: call(choice(["add", "subtract", "maximum"]), *pair),
                lambda: data / const(choice([1, 3]), data.checked_type.dtype),
                lambda: call("cast", data, dtype=choice(self.DTYPES)),
                lambda: call("cast", call("cast", data, dtype=choice(self.DTYPES)), dtype=choice(self.DTYPES)),
                lambda: call("clip", data, a_min=choice([-128, 0]), a_max=choice([127, 255, 40000])),
                lambda: call("transpose", data, axes=choice([None, [0, 1], [-1, 0]])),
                lambda: call("layout_transform", data, src_layout="NC", dst_layout="CN"),
                lambda: call("reshape", call("reshape", data, newshape=[2, -1]), newshape=[-1, 4]),
                lambda: call("layout_transform", blocked, src_layout=blocked.attrs.dst_layout, dst_layout="CN"),
                lambda: call(
                    "reshape", call("transpose", blocked, axes=choice([[1, 0, 2], [2, 1, 0]])), newshape=[4, 4]
                ),
                lambda: call("collapse_sum_like", call("broadcast_to_like", data, data), data),
                lambda: self.products(data),
            ]
        )()


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_results_stay_exact(seed):
    module = chained = IntegerProgram(seed).module()
    inputs = random_inputs(module)
    expected = evaluate(module, *inputs)
    wanted = ("Combine", "Simplify", "Fold", "DivToMul", "Canonicalize", "Eliminate", "Partial")
    names = [name for name in EVERY_PASS if name.startswith(wanted)]
    for name in random.Random(seed).sample(names, len(names)):
        chained = EVERY_PASS[name](chained)
        for after in (EVERY_PASS[name](module), chained):
            for actual, wanted_part in zip(evaluate(after, *inputs), expected, strict=True):
                np.testing.assert_array_equal(actual.numpy(), wanted_part.numpy(), name, strict=True)
