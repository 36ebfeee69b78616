"""Quantized and fixed-point operators, against exact fractions, PyTorch and cases worked by hand."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import apply

import relay

f32, i32 = np.float32, np.int32
UNIT = (f32(1), i32(0))


def integers(rng, shape, dtype):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def rounded(value, rounding="UPWARD"):
    if rounding == "TONEAREST" and value < 0:
        return -rounded(-value)
    return math.floor(value + Fraction(1, 2))


def less_zero_point(array, zero_point):
    return torch.tensor(array.astype(np.float64) - zero_point)


@pytest.mark.parametrize("multiplier", [2**30, 1395864320, 2**31 - 1, -(2**31), 3, 0])
@pytest.mark.parametrize("shift", [-100, -33, -5, 0, 1, 4])
def test_fixed_point_multiply_is_exact(multiplier, shift):
    data = np.append(np.arange(-40, 40), [2**26, -(2**26)]).astype(i32)
    expected = [rounded(int(x) * multiplier * Fraction(2) ** (shift - 31)) for x in data]
    assert apply("fixed_point_multiply", data, multiplier=multiplier, shift=shift).tolist() == expected


@pytest.mark.parametrize("axes", [(), (0,), (-1,), (2, 0)])
@pytest.mark.parametrize("shifts_left", [False, True])
def test_fixed_point_multiply_per_axis(axes, shifts_left):
    rng = np.random.default_rng(0)
    data = rng.integers(-9999, 9999, (2, 3, 4), i32)
    shape = [data.shape[axis] for axis in axes]
    multiplier, left, right = integers(rng, shape, i32), rng.integers(0, 4, shape, i32), rng.integers(0, 9, shape, i32)
    parameters = (multiplier, left, right)
    result = apply("fixed_point_multiply_per_axis", data, *parameters, is_lshift_required=shifts_left, axes=axes)
    for index, value in np.ndenumerate(data):
        m, up, down = (int(parameter[tuple(index[axis] for axis in axes)]) for parameter in parameters)
        assert result[index] == rounded(int(value) * m * Fraction(2) ** (up * shifts_left - down - 31))


@pytest.mark.parametrize("rounding", ["UPWARD", "TONEAREST"])
@pytest.mark.parametrize("compute_dtype", ["int64", "float32", "float64"])
@pytest.mark.parametrize("out_dtype", ["int8", "uint8", "int32"])
def test_requantize_rounds_halves(rounding, compute_dtype, out_dtype):
    data = np.tile(np.arange(-200, 200, dtype=i32), (3, 1))
    scales, zero_points = f32([0.5, 3, 2]), i32([1, -2, 0])
    attrs = {"axis": 0, "rounding": rounding, "compute_dtype": compute_dtype, "out_dtype": out_dtype}
    result = apply("qnn.requantize", data, scales, zero_points, f32(2), i32(0), **attrs)
    exact = [[rounded(Fraction(x), rounding) for x in row] for row in (data.T - zero_points).T * scales[:, None] / 2]
    assert np.array_equal(result, np.clip(exact, np.iinfo(out_dtype).min, np.iinfo(out_dtype).max))


@pytest.mark.parametrize(("compute_dtype", "expected"), [("int64", 9), ("float32", 10)])
def test_only_float_requantize_adds_the_zero_point_before_rounding(compute_dtype, expected):
    attrs = {"rounding": "TONEAREST", "compute_dtype": compute_dtype, "out_dtype": "int8"}
    assert apply("qnn.requantize", i32(-1), *UNIT, f32(2), i32(10), **attrs) == expected


def test_requantize_with_a_ratio_that_rounds_up_to_one_or_down_to_nothing():
    data = i32([-(2**31), -5, 2**31 - 1])
    assert apply("qnn.requantize", data, f32(1e-30), i32(0), *UNIT, out_dtype="int32").tolist() == [0, 0, 0]
    result = apply("qnn.leaky_relu", np.int8([-100]), *UNIT, *UNIT, alpha=1 - 2**-40)
    assert result.tolist() == [-100]


@pytest.mark.parametrize(("dtype", "theirs"), [("int8", torch.int8), ("uint8", torch.uint8)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_quantize_and_back_is_fake_quantize(dtype, theirs, axis):
    rng = np.random.default_rng(axis + 1)
    data = rng.normal(0, 9, (3, 4, 5)).astype(f32)
    scale, zero_point = rng.uniform(0.02, 0.2, data.shape[axis]).astype(f32), rng.integers(0, 99, data.shape[axis], i32)
    quantized = apply("qnn.quantize", data, scale, zero_point, out_dtype=dtype, axis=axis)
    result = apply("qnn.dequantize", quantized, scale, zero_point, out_dtype="float32", axis=axis)
    bounds = torch.iinfo(theirs).min, torch.iinfo(theirs).max
    expected = torch.fake_quantize_per_channel_affine(*map(torch.tensor, (data, scale, zero_point)), axis % 3, *bounds)
    assert np.array_equal(result, expected)

    code = i32(1 if dtype == "int8" else 2)
    simulated = apply("qnn.simulated_quantize", data, code, scale, zero_point, axis=axis)
    assert np.array_equal(simulated, quantized)
    assert np.array_equal(apply("qnn.simulated_dequantize", simulated, code, scale, zero_point, axis=axis), expected)
    assert np.array_equal(apply("qnn.simulated_quantize", data, i32(0), scale, zero_point, axis=axis), data)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32"])
def test_quantize_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    result = apply("qnn.quantize", f32([-np.inf, -1e20, 2.5, 1e20, np.nan]), *UNIT, out_dtype=dtype)
    assert result.tolist() == [low, low, 3, high, high]


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_quantize_divides_by_its_scale(target, shape):
    """In float32 the quotients are 73.5 and -127.49999. Products with the reciprocal fall across the half."""
    for data, scale, zero_point, expected in (f32(98) * f32(0.03), 0.04, 0, 74), (-2.5, f32(5) / f32(255), 153, 26):
        inputs = f32([data]), np.full(shape, scale, f32), i32(zero_point)
        assert apply("qnn.quantize", *inputs, out_dtype="uint8", target=target) == [expected]


def test_a_table_divides_by_its_scale():
    assert apply("qnn.abs", np.int8([-98]), f32(0.03), i32(0), f32(0.04), i32(0)) == [74]


def test_dequantize_saturates_in_float16():
    assert apply("qnn.dequantize", i32([-(10**6), 3]), *UNIT, out_dtype="float16").tolist() == [-65504, 3]


@pytest.mark.parametrize(("kind", "expected"), [(0, [-9, 0.25, 0.625, 9]), (1, [-2, 0.5, 0.5, 1.5])])
def test_calibrated_quantize(kind, expected):
    inputs = f32([-9, 0.25, 0.625, 9]), f32(0.5), f32(-4), f32(3)
    assert apply("relay.op.annotation.simulated_quantize", *inputs, kind=kind).tolist() == expected


@pytest.mark.parametrize(("name", "function"), [("add", np.add), ("subtract", np.subtract), ("mul", np.multiply)])
def test_arithmetic_is_within_its_roundings_of_the_real_result(name, function):
    rng = np.random.default_rng(0)
    lhs, rhs = integers(rng, (4, 50), "uint8"), integers(rng, (50,), "uint8")
    scales, zero_points = f32([0.01, 0.02, 0.03, 0.04]), i32([100, 110, 120, 130])
    parameters = (scales, zero_points, f32(0.02), i32(127), f32(0.03), i32(90))
    real = function((lhs - zero_points[:, None]) * scales[:, None], (rhs - 127.0) * 0.02)
    error = apply(f"qnn.{name}", lhs, rhs, *parameters, lhs_axis=0) - np.clip(real / 0.03 + 90, 0, 255)
    assert np.abs(error).max() <= (0.501 if name == "mul" else 1)


@pytest.mark.parametrize("name", ["abs", "erf", "exp", "hardswish", "log", "rsqrt", "sigmoid", "sqrt", "tanh"])
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -9), ("uint8", 100)])
def test_functions_of_every_byte(name, dtype, zero_point):
    data = np.arange(256).astype(dtype).reshape(16, 16)
    real = getattr(F if name == "hardswish" else torch, name)(less_zero_point(data, zero_point) / 32).numpy()
    expected = np.clip(np.nan_to_num(real * 16 + zero_point, nan=999), np.iinfo(dtype).min, np.iinfo(dtype).max)
    result = apply(f"qnn.{name}", data, f32(1 / 32), i32(zero_point), f32(1 / 16), i32(zero_point))
    assert np.abs(result - expected).max() <= 0.501


def test_leaky_relu():
    result = apply("qnn.leaky_relu", np.uint8([0, 60, 100, 140, 255]), f32(1), i32(100), f32(0.5), i32(80), alpha=0.25)
    assert result.tolist() == [30, 60, 80, 160, 255]


@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_is_near_the_real_one(axis):
    data = np.random.default_rng(0).integers(-60, 60, (6, 7), np.int8)
    result = apply("qnn.softmax", data, f32(1 / 32), i32(3), f32(1 / 256), i32(-128), axis=axis)
    assert np.abs((result + 128.0) / 256 - less_zero_point(data, 3).div(32).softmax(axis).numpy()).max() < 0.03


def test_avg_pool2d_requantizes_first():
    data = np.uint8([[[[11, 12, 200, 200], [13, 15, 200, 200]]]])
    result = apply("qnn.avg_pool2d", data, f32(2), i32(10), f32(1), i32(1), pool_size=(2, 2), strides=(2, 2))
    assert result.tolist() == [[[[6, 255]]]]


@pytest.mark.parametrize("dtypes", [("uint8", "uint8"), ("uint8", "int8"), ("int16", "int8"), ("uint16", "uint8")])
@pytest.mark.parametrize("groups", [1, 2, 4])
def test_conv2d(dtypes, groups):
    rng = np.random.default_rng(groups)
    data, weight = integers(rng, (2, 4, 6, 7), dtypes[0]), integers(rng, (8, 4 // groups, 2, 3), dtypes[1])
    zero_points = rng.integers(0, 127, 8, i32)
    operands = less_zero_point(data, 77), less_zero_point(weight, zero_points[:, None, None, None])
    expected = F.conv2d(*operands, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=groups).numpy()
    attrs = {"strides": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": groups, "out_dtype": "int32"}
    parameters = (i32(77), zero_points, f32(1), np.ones(8, f32))
    assert np.array_equal(apply("qnn.conv2d", data, weight, *parameters, **attrs), expected)
    attrs |= {"data_layout": "NHWC", "kernel_layout": "HWIO"}
    result = apply("qnn.conv2d", data.transpose(0, 2, 3, 1), weight.transpose(2, 3, 1, 0), *parameters, **attrs)
    assert np.array_equal(result.transpose(0, 3, 1, 2), expected)


def test_conv2d_transpose():
    rng = np.random.default_rng(0)
    data, weight, zero_points = (
        integers(rng, (1, 2, 3, 4), "uint8"),
        integers(rng, (2, 3, 2, 2), "int8"),
        i32([1, 2, 3]),
    )
    operands = less_zero_point(data, 9), less_zero_point(weight, zero_points[:, None, None])
    parameters = (i32(9), zero_points, f32(1), f32(1))
    result = apply("qnn.conv2d_transpose", data, weight, *parameters, strides=(2, 2), out_dtype="int32")
    assert np.array_equal(result, F.conv_transpose2d(*operands, stride=2))


def test_matrix_products():
    rng = np.random.default_rng(0)
    x, y, zero_points = integers(rng, (2, 3, 9), "uint8"), integers(rng, (2, 4, 9), "int8"), i32([1, -2, 3, 0])
    result = apply("qnn.dense", x[0], y[0], i32(200), zero_points, f32(1), f32(1), units=4, out_dtype="int32")
    assert np.array_equal(result, F.linear(less_zero_point(x[0], 200), less_zero_point(y[0], zero_points[:, None])))
    result = apply("qnn.batch_matmul", x, y, i32(200), i32(-7), f32(1), f32(1), transpose_b=True, out_dtype="int32")
    assert np.array_equal(result, less_zero_point(x, 200) @ less_zero_point(y, -7).mT)


def test_empty_tensors():
    empty = np.zeros((0, 3), np.int8)
    assert apply("qnn.softmax", empty, *UNIT, *UNIT, axis=0).shape == (0, 3)
    assert apply("qnn.exp", empty, *UNIT, *UNIT).shape == (0, 3)
    assert apply("qnn.requantize", empty, f32([]), i32([]), *UNIT, axis=0, out_dtype="int8").shape == (0, 3)


BYTES = np.zeros((2, 3), np.int8)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("quantize", (BYTES, *UNIT), {"out_dtype": "int8"}, "data must be float32"),
        ("quantize", (f32([1]), *UNIT), {"out_dtype": "float32"}, "out_dtype must be"),
        ("dequantize", (BYTES, f32([1, 1]), i32(0)), {"out_dtype": "float32"}, "length 1 or 3"),
        ("dequantize", (BYTES, f32([1, 1]), i32(0)), {"out_dtype": "float32", "axis": 2}, "axis 2 is out of range"),
        ("requantize", (BYTES, *UNIT, *UNIT), {"out_dtype": "int8", "rounding": "DOWN"}, "rounding must be"),
        ("requantize", (BYTES, *UNIT, f32(0), i32(0)), {"out_dtype": "int8"}, "finite and not 0"),
        ("requantize", (BYTES, f32("nan"), i32(0), *UNIT), {"out_dtype": "int8"}, "must be finite"),
        ("add", (BYTES, BYTES.view("uint8"), *UNIT * 3), {}, "int8 and uint8 differ"),
        ("add", (f32(1), f32(1), *UNIT * 3), {}, "not float32"),
        ("softmax", (BYTES, f32(2), i32(0), *UNIT), {}, "at most 1"),
        ("dense", (BYTES, BYTES, *UNIT, *UNIT), {"out_dtype": "int32"}, "first zero point"),
        ("simulated_quantize", (f32([1]), i32(7), *UNIT), {}, "from 0 to 3"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(relay.RelayError, match=message):
        apply(f"qnn.{name}", *inputs, **attrs)
