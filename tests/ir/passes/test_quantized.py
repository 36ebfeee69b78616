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
to_integers = transform.FakeQuantizationToInteger()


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

    def magnitude(self):
        return 1

    def input(self, shape, axis=1):
        dtype, zero_point = self.integers()
        channels = shape[axis] if self.random.random() < 0.25 else ()
        scale = const(self.generator.uniform(0.005, 0.03, channels) * self.magnitude(), "float32")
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
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=2)


class Extreme(FakeQuantized):
    """The same with every dtype, scales far apart, any zero point, and a result that may show only a small part."""

    def module(self):
        data = self.input((self.batch, 4, 4, 4))
        for _ in range(self.random.randint(1, 4)):
            data = self.layer(data)
        floats = transform.InferType()(relay.IRModule.from_expr(data))
        self.runs = [[self.draw(param.checked_type) for param in floats["main"].params] for _ in range(6)]
        sizes = np.abs(evaluate(floats, *self.runs[0]).numpy())
        size = self.random.choice([*sizes[np.isfinite(sizes) & (sizes > 0)].tolist(), 1])
        dtype, zero_point = self.integers()
        steps = np.iinfo(dtype).max ** self.random.uniform(0.5, 1) * self.random.choice([1, 1, 1, 1e3])
        spread = self.generator.uniform(1, 2, data.checked_type.shape[1]) if self.random.random() < 0.1 else 1
        scale = const(np.clip(size / steps * spread, 1e-37, 1e37), "float32")
        result = call("qnn.quantize", data, scale, const(zero_point, "int32"), out_dtype=dtype, axis=1)
        return transform.InferType()(relay.IRModule.from_expr(result))

    def draw(self, ty):
        shape, limits = [size if isinstance(size, int) else 4 for size in ty.shape], np.iinfo(ty.dtype)
        ends = [limits.min, limits.max]
        anywhere = self.generator.integers(*ends, shape, endpoint=True)
        choices = anywhere, anywhere % 5, self.generator.choice(ends, shape), np.full(shape, self.random.choice(ends))
        return self.random.choice([anywhere, *choices]).astype(ty.dtype)

    def integers(self):
        dtype = self.random.choice(["int8", "int8", "int8", "uint8", "uint8", "int16", "uint16", "int32"])
        limits = np.iinfo(dtype)
        inside = self.random.randint(max(limits.min, -(2**16)), min(limits.max, 2**16))
        return dtype, self.random.choice([0, 0, inside, inside, max(limits.min, -999), 300, -40000])

    def batch_matmul(self, data):
        channels, rows, columns = data.checked_type.shape[1:]
        matrices = call("reshape", data, newshape=[-1, rows, columns])
        product = call("nn.batch_matmul", matrices, self.input((1, columns, 3)))
        return call("reshape", product, newshape=[-1, channels, rows, 3])

    def magnitude(self):
        return 10 ** self.random.choice([0, 0, 0, self.random.uniform(-3, 3), self.random.uniform(-12, 12)])

    def layer(self, data):
        choice, other = self.random.choice, const(self.magnitude() * self.random.uniform(-2, 2), "float32")
        low, high = sorted(self.magnitude() * self.random.uniform(-2, 2) for _ in range(2))
        window = {"pool_size": choice([1, 2]), "strides": choice([1, 2, 3]), "padding": choice([0, 1, 2])}
        if min(data.checked_type.shape[1:]) < 2:
            return call("tile", data, reps=[1, 2, 2, 2])
        return choice(
            [
                *[lambda: FakeQuantized.layer(self, data)] * 10,
                lambda: call(choice(["add", "multiply", "maximum"]), data, other),
                lambda: data + other - data,
                lambda: call(choice(["exp", "erf"]), data),
                lambda: self.batch_matmul(data),
                lambda: call("clip", data, a_min=low, a_max=high),
                lambda: call("nn.leaky_relu", data, alpha=self.magnitude() * choice([-1, 0.1])),
                lambda: call(choice(["nn.max_pool2d", "nn.avg_pool2d"]), data, ceil_mode=choice([0, 1]), **window),
                lambda: call("mean", call("tile", data, reps=[1, 1, 16, 16]), axis=[2, 3], keepdims=True),
            ]
        )()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_input_takes_the_integers_more_than_two_steps_from_the_floats(seed):
    program = Extreme(seed)
    module = program.module()
    runs = [relay.create_executor(mod=each).evaluate() for each in (module, to_integers(module))]
    for inputs in program.runs:
        np.testing.assert_allclose(*(run(*inputs).numpy().astype(np.int64) for run in runs), rtol=0, atol=2)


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


@pytest.mark.parametrize(
    ("ty", "value", "layer", "scale", "expected"),
    [
        ("int8", 30, "mean(tile(%0 + %0, reps=[1, 1, 14, 14]))", 1, 60),
        ("int8", 127, "mean(tile(%0, reps=[1, 1, 512, 512]))", 1, 127),
        ("int32", 2_000_000_000, "%0 + %0", 5e7, 80),
        ("int32", 2**31 - 1, "nn.bias_add(%0, [1e9f])", 1e8, 31),
        ("int32", -(2**31), "abs(%0)", 1e8, 21),
        ("int32", 2_000_000_000, "%0", 0.001, 127),
        ("uint16", 60_000, "%0 * %0", 1e8, 36),
        ("int16", 30_000, "%1 = tile(%0, reps=[1, 1, 1, 256]); nn.dense(%1, reshape(%1, newshape=[1, -1]))", 1e10, 23),
        ("int8", 20, "clip(%0, a_min=0, a_max=0.4) * 8f", 0.04, 80),
        ("int8", 1, "nn.avg_pool2d(%0, pool_size=[1, 2], padding=[0, 1, 0, 0], count_include_pad=True) * 99f", 0.5, 99),
        ("int8", 1, "nn.max_pool2d(%0, pool_size=[1, 1], strides=[1, 3], padding=[0, 1, 0, 0])", 100, -128),
        ("int8", 100, "%0 * 0.001f + 0.3f", 0.01, 40),
    ],
)
def test_what_would_wrap_or_be_magnified_is_widened_or_refined(ty, value, layer, scale, expected):
    body = f"%0 = qnn.dequantize(%x, 1f, 0); qnn.quantize(({layer}), {scale}f, 0, out_dtype=int8)"
    result = transform.FakeQuantizationToInteger(hard_fail=True)(function(f"%x: Tensor[(1, 1, 1, 1), {ty}]", body))
    assert evaluate(result, np.full((1, 1, 1, 1), value, ty)).numpy().item() == expected


def test_a_region_that_could_be_more_than_two_steps_off_stays_in_floats():
    body = f"{REAL} qnn.quantize(nn.leaky_relu(%0, alpha=30), 7f, 0, out_dtype=int8)"
    assert_becomes(to_integers, BYTES, body)
    with pytest.raises(relay.RelayError, match=r"could be 16\.5 steps"):
        transform.FakeQuantizationToInteger(hard_fail=True)(function(BYTES, body))


class Network:
    """A ResNet's blocks and a MobileNet's, as a quantizer writes them. Only some leave a sum unquantized."""

    def __init__(self, bias, is_per_channel, quantizes_branches):
        self.bias, self.is_per_channel, self.quantizes_branches = bias, is_per_channel, quantizes_branches
        self.generator, self.inputs = np.random.default_rng(0), {}

    def integers(self, shape, dtype, most, is_parameter):
        value = self.generator.integers(-most, most, shape, dtype)
        if not is_parameter:
            return const(value, dtype)
        self.inputs[name := f"p{len(self.inputs)}"] = value
        return relay.var(name, shape=shape, dtype=dtype)

    def real(self, integers, scale, zero_point=0):
        scales = const(scale, "float32"), const(zero_point, "int32")
        return call("qnn.dequantize", integers, *scales, out_dtype="float32", axis=0)

    def quantize(self, data):
        return call("qnn.quantize", data, const(0.05, "float32"), const(-20, "int32"), out_dtype="int8")

    def fake(self, data):
        return self.real(self.quantize(data), 0.05, -20)

    def layer(self, name, data, shape, **attrs):
        scale = self.generator.uniform(0.002, 0.02, shape[0] if self.is_per_channel else ()) / np.prod(shape[1:]) ** 0.5
        is_parameter = self.bias == "parameter"
        data = call(name, data, self.real(self.integers(shape, "int8", 127, is_parameter), scale), **attrs)
        if self.bias == "float":
            return call("nn.bias_add", data, const(self.generator.uniform(-1, 1, shape[0]), "float32"))
        return call("nn.bias_add", data, self.real(self.integers(shape[:1], "int32", 9000, is_parameter), scale * 0.05))

    def conv(self, data, channels, size, groups=1):
        shape = channels, data.checked_type.shape[1] // groups, size, size
        return self.layer("nn.conv2d", data, shape, padding=size // 2, groups=groups)

    def branch(self, data):
        return self.fake(data) if self.quantizes_branches else data

    def module(self):
        data = self.real(self.integers((1, 3, 12, 12), "int8", 127, True), 0.05, -20)
        data = self.fake(call("nn.max_pool2d", call("nn.relu", self.conv(data, 256, 3)), pool_size=3, strides=2))
        inner = self.fake(call("nn.relu", self.conv(data, 16, 3)))
        data = self.fake(call("nn.relu", self.branch(self.conv(inner, 8, 3)) + self.branch(self.conv(data, 8, 1))))
        inner = self.fake(call("clip", self.conv(data, 24, 1), a_min=0, a_max=6))
        inner = self.fake(call("clip", self.conv(inner, 24, 3, groups=24), a_min=0, a_max=6))
        data = self.fake(self.branch(self.conv(inner, 8, 1)) + data)
        data = self.branch(call("nn.avg_pool2d", data, pool_size=3, padding=1, count_include_pad=True))
        data = self.branch(call("clip", self.conv(data, 32, 1), a_min=0, a_max=6))
        data = call("nn.batch_flatten", self.branch(call("nn.global_avg_pool2d", data)))
        return transform.InferType()(
            relay.IRModule.from_expr(self.quantize(self.layer("nn.dense", self.fake(data), (10, 32))))
        )


@pytest.mark.parametrize("quantizes_branches", [True, False])
@pytest.mark.parametrize("is_per_channel", [True, False])
@pytest.mark.parametrize("bias", ["parameter", "constant", "float"])
def test_an_ordinary_network_is_converted_whole(bias, is_per_channel, quantizes_branches):
    network = Network(bias, is_per_channel, quantizes_branches)
    module = network.module()
    result = transform.FakeQuantizationToInteger(hard_fail=True)(module)
    left = relay.analysis.list_op_freqs(result)
    assert "qnn.dequantize" not in left and left["qnn.conv2d"] == 7 + quantizes_branches
    assert ("int64" in result.astext()) == (bias == "parameter") or not quantizes_branches
    found, wanted = (relay.create_executor(mod=each).evaluate()(**network.inputs).numpy() for each in (result, module))
    assert np.ptp(wanted.astype(int)) > 20
    np.testing.assert_allclose(found.astype(int), wanted, rtol=0, atol=2)


def test_a_blend_of_integers_is_rounded_to_the_nearest():
    module = function(BYTES, f"{REAL} qnn.quantize(abs(image.resize2d(%0, size=[7, 9])), 0.1f, 0, out_dtype=int8)")
    result, inputs = transform.FakeQuantizationToInteger(hard_fail=True)(module), random_inputs(module)
    np.testing.assert_allclose(evaluate(result, *inputs).astype(int), evaluate(module, *inputs), rtol=0, atol=1)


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
