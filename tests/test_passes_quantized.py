"""Passes that make, expand or carry quantized operators."""

import os
import random

import numpy as np
import pytest
from pass_checks import EVERY_PASS, assert_becomes, assert_same_results, evaluate, function, operators, random_inputs
from support import assert_close

import relay
from relay import transform
from relay.ir.build import call, const, project, tuple_of

SEEDS = range(int(os.environ.get("RELAY_SEEDS", "40")))


class FakeQuantized:
    """A few float operators between `qnn.dequantize`s and a `qnn.quantize` whose scale suits their result."""

    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.batch = relay.Any() if seed % 4 == 0 else 4

    def module(self):
        data = self.input((self.batch, 4, 4, 4))
        for _ in range(self.random.randint(1, 3)):
            data = self.layer(data)
        floats = transform.InferType()(relay.IRModule.from_expr(data))
        sizes = np.abs(evaluate(floats, *random_inputs(floats)))
        reach = sizes[sizes < 100].max(initial=0) or sizes.max() or 1  # What has been masked out saturates.
        dtype, zero_point = self.integers()
        scale = const(reach / self.random.uniform(60, 200), "float32")
        result = call("qnn.quantize", data, scale, const(zero_point, "int32"), out_dtype=dtype)
        return transform.InferType()(relay.IRModule.from_expr(result))

    def integers(self):
        dtype = self.random.choice(["int8", "int8", "uint8"])
        return dtype, self.random.choice([0, -9, 20]) + 128 * (dtype == "uint8")

    def input(self, shape, axis=1):
        dtype, zero_point = self.integers()
        channels = shape[axis] if self.random.random() < 0.25 else ()
        scale = const(self.generator.uniform(0.005, 0.03, channels), "float32")
        integers = relay.var(f"q{self.random.randrange(10**9)}", shape=shape, dtype=dtype)
        return call("qnn.dequantize", integers, scale, const(zero_point, "int32"), out_dtype="float32", axis=axis)

    def layer(self, data):
        choice, shape = self.random.choice, data.checked_type.shape
        axis, channels = choice([1, 2, -1]), shape[1]
        number = const(choice([-1.5, 0, 0.3, 6]), "float32")
        vector = const(self.generator.uniform(-2, 2, (channels, 1, 1)), "float32")
        other = choice([self.input(shape), self.input(shape), self.input((channels, 1, 1), 0), number, vector, data])
        pair = choice([(data, other), (other, data)])
        bias = choice([self.input((shape[axis],), 0), const(self.generator.uniform(-2, 2, shape[axis]), "float32")])
        mask = const(np.reshape([choice([-1e3, -1e9]), *[0.3] * (channels - 1)], (-1, 1, 1)), "float32")
        return choice(
            [
                lambda: call("nn.relu", data + mask),
                lambda: call(choice(["add", "subtract", "multiply"]), *pair),
                lambda: call(choice(["add", "subtract", "maximum", "minimum"]), *pair),
                lambda: call("nn.conv2d", data, self.input((3, channels, 3, 3), 0), padding=1),
                lambda: call("nn.conv2d", data, self.input((channels, 1, 3, 3), 0), padding=1, groups=channels),
                lambda: call("nn.conv2d_transpose", data, self.input((channels, 2, 2, 2)), strides=2),
                lambda: call("nn.dense", data, self.input((3, shape[-1]), 0)),
                lambda: call("nn.bias_add", data, bias, axis=axis),
                lambda: call(choice(["nn.relu", "nn.leaky_relu", "abs", "tanh", "sigmoid", "hardswish"]), data),
                lambda: call("nn.leaky_relu", data, alpha=choice([0.2, 2.0, -0.5])),
                lambda: call("clip", data, a_min=choice([-9, -0.5, 0.2]), a_max=choice([0.7, 6])),
                lambda: call("nn.max_pool2d", data, pool_size=3, padding=1),
                lambda: call("nn.avg_pool2d", data, pool_size=3, padding=1, count_include_pad=choice([0, 1])),
                lambda: call("nn.global_avg_pool2d", data),
                lambda: call(choice(["mean", "max", "min"]), data, axis=[axis], keepdims=True),
                lambda: call("nn.pad", data, number, pad_width=[(0, 0), (0, 0), (1, 0), (0, 2)]),
                lambda: call("image.resize2d", data, size=[5, 3], method=choice(["linear", "nearest_neighbor"])),
                lambda: call("transpose", data, axes=choice([[0, 1, 3, 2], [0, 2, 1, 3]])),
                lambda: call("concatenate", tuple_of([data, self.input(shape)]), axis=axis),
                lambda: project(call("split", data, indices_or_sections=[shape[axis] // 2], axis=axis), 1),
            ]
        )()


@pytest.mark.parametrize("seed", SEEDS)
def test_integers_stay_close_to_the_floats_that_they_replace(seed):
    module = FakeQuantized(seed).module()
    inputs, result = random_inputs(module), transform.FakeQuantizationToInteger()(module)
    assert result["main"].checked_type == module["main"].checked_type
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=3)


BYTES = "%x: Tensor[(1, 2, 4, 4), int8], %w: Tensor[(2, 2, 3, 3), int8]"
REAL = "%0 = qnn.dequantize(%x, 0.5f, 1);"


@pytest.mark.parametrize(
    ("layer", "left"),
    [
        ("nn.conv2d(%0, qnn.dequantize(%w, [0.01f, 0.02f], 0, axis=0))", "qnn.conv2d qnn.requantize"),
        ("%0 + %0", "qnn.add"),
        ("nn.max_pool2d(%0, pool_size=[2, 2])", "nn.max_pool2d"),
        ("tanh(%0)", "qnn.tanh"),
        ("%0 + [-1000f, 2f, 2f, 2f]", "qnn.requantize qnn.quantize add qnn.requantize"),
        ("%0 + [-1e30f, 2f, 2f, 2f]", "qnn.dequantize add qnn.quantize"),
        ("sin(%0)", "qnn.dequantize sin qnn.quantize"),
    ],
)
def test_what_a_region_becomes(layer, left):
    module = function(BYTES, f"{REAL} qnn.quantize({layer}, 0.5f, 1, out_dtype=int8)")
    result, inputs = transform.FakeQuantizationToInteger()(module), random_inputs(module)
    assert operators(result["main"]) == left.split()
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=1)


@pytest.mark.parametrize(
    "layer",
    [
        "%0 + qnn.dequantize([0, 1, 0, -1], 20f, 0)",
        "nn.bias_add(qnn.dequantize(cast(%x, dtype=int32) / 64, 20f, 0), [7f, -9f])",
        "%0 * [0.5f, 1e6f, 0.001f, 1f]",
        "mean(tile(maximum(%0, 60f), reps=[1, 1, 64, 64])) - 70f",
    ],
)
def test_integers_neither_overflow_nor_lose_what_the_result_shows(layer):
    module = function(BYTES, f"{REAL} qnn.quantize({layer}, 0.5f, 1, out_dtype=int8)")
    result, inputs = transform.FakeQuantizationToInteger()(module), random_inputs(module)
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=1)


def test_a_blend_of_integers_is_rounded_to_the_nearest():
    module = function(BYTES, f"{REAL} qnn.quantize(abs(image.resize2d(%0, size=[7, 9])), 0.1f, 0, out_dtype=int8)")
    result, inputs = transform.FakeQuantizationToInteger(hard_fail=True)(module), random_inputs(module)
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=3)


def test_an_average_is_as_fine_as_a_wider_result():
    module = function(BYTES, f"{REAL} qnn.quantize(nn.avg_pool2d(%0, pool_size=[4, 4]), 0.001f, 0, out_dtype=int32)")
    result, inputs = transform.FakeQuantizationToInteger()(module), random_inputs(module)
    assert "qnn.dequantize" not in operators(result["main"])
    np.testing.assert_allclose(evaluate(result, *inputs), evaluate(module, *inputs), rtol=0, atol=1)


def test_a_region_with_no_integer_form_can_be_an_error():
    module = function(BYTES, f"{REAL} qnn.quantize(sin(%0), 0.5f, 1, out_dtype=int8)")
    with pytest.raises(relay.RelayError, match=r"test.relay:1:.*sin has no integer form.*FakeQuantizationToInteger"):
        transform.FakeQuantizationToInteger(hard_fail=True)(module)


@pytest.mark.parametrize("optional", [None, "nn.softmax", ["nn.softmax"]])
def test_softmax_is_converted_on_request(optional):
    module = function(BYTES, f"{REAL} qnn.quantize(nn.softmax(%0), 0.00390625f, -128, out_dtype=int8)")
    result = transform.FakeQuantizationToInteger(optional_qnn_ops=optional)(module)
    assert ("qnn.softmax" in operators(result["main"])) == bool(optional)


def test_a_region_with_no_end_is_converted_on_request():
    body = f"{REAL} nn.conv2d(%0, qnn.dequantize(%w, 0.25f, 0))"
    assert_becomes(transform.FakeQuantizationToInteger(), BYTES, body)
    result = transform.FakeQuantizationToInteger(use_qat=True)(function(BYTES, body))
    assert operators(result["main"]) == ["qnn.conv2d", "qnn.dequantize"]
    assert_same_results(function(BYTES, body), result)


def rounded(rounding):
    """Operators that take the attribute, each on the result of a convolution, whose layout a pass may change."""
    scales, given = "0.37f, 1, 0.25f, -3", f'rounding="{rounding}"'
    return f"""
        %0 = qnn.conv2d(%x, %w, 1, 0, 0.5f, 0.5f, channels=2, kernel_size=[3, 3], padding=[1, 1], out_dtype=int32);
        %1 = qnn.requantize(%0, 0.001f, 0, 0.37f, 1, out_dtype=int8, {given});
        (%1, fixed_point_multiply(%0, multiplier=1500000000, shift=-1, {given}),
         qnn.add(%1, %x, 0.37f, 1, 0.1f, 0, 0.45f, 2, {given}),
         qnn.subtract(%1, %x, 0.37f, 1, 0.1f, 0, 0.45f, 2, {given}),
         qnn.mul(%1, %x, 0.37f, 1, 0.1f, 0, 0.09f, 2, {given}), qnn.leaky_relu(%1, {scales}, alpha=0.3, {given}),
         qnn.hardswish(%1, {scales}, {given}), qnn.avg_pool2d(%1, 0.37f, 1, 0.37f, 1, pool_size=[2, 2], {given}),
         qnn.sigmoid(%1, 0.1f, 1, 0.00390625f, -128, {given}), qnn.tanh(%1, 0.1f, 1, 0.0078125f, 0, {given}),
         qnn.softmax(%1, 0.1f, 1, 0.00390625f, -128, axis=-1, {given}))"""


def test_no_pass_loses_tflites_rounding():
    """The two roundings stand side by side, so that a pass could also take one for the other."""
    module = function(BYTES, f"(({rounded('TFLITE')}), ({rounded('None')}))")
    inputs = random_inputs(module)
    expected = evaluate(module, *inputs)
    assert sum(not np.array_equal(*pair) for pair in zip(*expected)) >= 7
    for transformation in EVERY_PASS.values():
        if not relay.structural_equal(result := transformation(module), module):
            assert_close(evaluate(result, *inputs), expected)
    assert not any(name.startswith("qnn.") for name in operators(EVERY_PASS["qnn.CanonicalizeOps"](module)["main"]))
    module["main"] = relay.build_module.bind_params_by_name(module["main"], dict(zip("xw", inputs)))
    folded = transform.FoldConstant(fold_qnn=True)(module)
    assert not operators(folded["main"])
    assert_close(evaluate(folded), expected)
