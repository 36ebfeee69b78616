"""The three forms of quantization give ONNX Runtime's integers."""

import numpy as np
import pytest
from onnx_checks import assert_agrees, expected, floats, model_of, operators, results

import relay

HALVES = np.float32(np.arange(-600, 600) / 4)
STORED = {
    "s": np.float32(0.125),
    "z": np.uint8(119),
    "w": np.random.default_rng(0).integers(-60, 60, (3, 2, 3, 3), np.int8),
    "ws": np.float32([2**-8, 2**-7, 2**-9]),
    "wz": np.zeros(3, np.int8),
}
QDQ = """(float[1, 2, 6, 6] x) => (uint8[1, 3, 4, 4] y) {
    q = QuantizeLinear (x, s, z)
    d = DequantizeLinear (q, s, z)
    k = DequantizeLinear <axis = 0> (w, ws, wz)
    c = Conv (d, k)
    y = QuantizeLinear (c, s, z)
}"""


@pytest.mark.parametrize("zero", [np.uint8(127), np.int8(-3), np.int16(1)], ids=lambda zero: zero.dtype.name)
def test_halves_go_to_even(zero):
    text = f"(float[1200] x) => ({zero.dtype}[1200] y) {{ y = QuantizeLinear (x, s, z) }}"
    module = assert_agrees(model_of(text, s=np.float32(0.5), z=zero), [HALVES])
    assert operators(module)["qnn.quantize"] == 1
    for same, target in (relay.transform.SimplifyExpr()(module), "cpu"), (module, "cuda-sim"):
        np.testing.assert_array_equal(results(same, HALVES, target=target), results(module, HALVES))


def test_qdq_becomes_integer_arithmetic():
    model, x = model_of(QDQ, **STORED), floats(1, 2, 6, 6) * 4
    integers = relay.transform.FakeQuantizationToInteger(hard_fail=True)(assert_agrees(model, [x]))
    assert "qnn.conv2d" in operators(integers) and "nn.conv2d" not in operators(integers)
    np.testing.assert_allclose(np.int32(results(integers, x)), expected(model, x), atol=1)


def test_qlinear_convolution_with_a_scale_for_each_channel():
    text = """(uint8[n, 2, h, v] x) => (uint8[n, 3, h, v] y) {
        y = QLinearConv <pads = [1, 1, 1, 1]> (x, s, z, w, ws, wz, s, z, b)
    }"""
    x = np.random.default_rng(1).integers(0, 256, (2, 2, 20, 20), np.uint8)
    assert operators(assert_agrees(model_of(text, **STORED, b=np.int32([5, -900, 64])), [x]))["qnn.conv2d"] == 1


def test_dynamic_quantization():
    text = """(float[n, t, 18] x) => (int32[n, t, 3] y, float scale) {
        q, scale, zero = DynamicQuantizeLinear (x)
        y = MatMulInteger (q, w, zero, wz)
    }"""
    model = model_of(text, w=STORED["w"].reshape(18, 3), wz=np.int8([1, 0, -2]))
    runs = [[floats(2, 5, 18)], [np.abs(floats(1, 1, 18))], [np.zeros((1, 2, 18), np.float32)]]
    assert operators(assert_agrees(model, *runs))["qnn.dense"] == 1


def test_blocks_of_four_bit_weights():
    text = """(float[2, 4] x) => (float[2, 2] y) <int4[4, 2] w = {113, 8, 255, 37}> {
        k = DequantizeLinear <axis = 0, block_size = 2> (w, s)
        y = MatMul (x, k)
    }"""
    assert_agrees(model_of(text, s=floats(2, 2)), [floats(2, 4)])
