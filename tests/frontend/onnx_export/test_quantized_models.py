"""A quantized ONNX model that is imported and exported keeps its operators, its size and ONNX Runtime's results."""

from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from export_checks import drawn, exported, in_onnxruntime, onnx, onnxruntime, op_types
from onnx_checks import model_of

import relay

quantization = pytest.importorskip("onnxruntime.quantization")
TYPES = quantization.QuantType

NETWORK = """(float[n, 8, 8, 8] x) => (float[n, 64] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, k, kb)
    r = Relu (c)
    p = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (r)
    line = Reshape (p, to_line)
    l = Conv <pads = [1, 1]> (line, k1, b1)
    m = MatMul (l, w)
    heads = Reshape (m, to_heads)
    keys = Transpose <perm = [0, 1, 3, 2]> (heads)
    a = MatMul (heads, keys)
    f = Flatten (a)
    y = Gemm <transB = 1> (f, g, gb)
}"""
WEIGHTS = {"k": (64, 8, 3, 3), "kb": (64,), "k1": (64, 64, 3), "b1": (64,), "w": (16, 32), "g": (64, 1024), "gb": (64,)}
QUANTIZERS = {
    "qdq": {},
    "per channel": {"per_channel": True, "activation_type": TYPES.QUInt8},
    "16 bits": {"activation_type": TYPES.QUInt16, "weight_type": TYPES.QInt16},
    "4 bits": {"weight_type": TYPES.QInt4, "per_channel": True},
    "float weights": {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True}},
    "operators": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": TYPES.QUInt8,
        "per_channel": True,
        "op_types_to_quantize": ["Conv", "MatMul"],
    },
}
KEPT = ("Linear", "Integer", "Conv", "MatMul", "Gemm")


def trip(model, shape=None, *, as_text=False, freeze_params=True):
    module, params = relay.frontend.from_onnx(model, shape, freeze_params=freeze_params)
    return relay.to_onnx(relay.parse(module.astext()) if as_text else module, params)


def count_kept(model):
    return Counter(name for name in op_types(model) if any(part in name for part in KEPT))


def count_bytes(model):
    return sum(
        len(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(x)).raw_data) for x in model.graph.initializer
    )


def list_kernels(model, folder):
    """The products that ONNX Runtime runs, after its fusions."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(folder / "optimized.onnx"), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = op_types(onnx.load(options.optimized_model_filepath))
    return sorted(name for name in names if any(part in name for part in KEPT[2:]))


@pytest.fixture(scope="module", params=[*QUANTIZERS, "dynamic"])
def quantized(request, tmp_path_factory):
    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"x": drawn(4, 8, 8, 8)}])

        def get_next(self):
            return next(self.feeds, None)

    stored = {name: drawn(*shape) / 8 for name, shape in WEIGHTS.items()}
    path = tmp_path_factory.mktemp("quantized") / "model.onnx"
    onnx.save(model_of(NETWORK, **stored, to_line=[0, 64, 16], to_heads=[0, 4, 16, 32]), path)
    if request.param == "dynamic":
        options = {"extra_options": {"MatMulConstBOnly": False}, "per_channel": True}
        quantization.quantize_dynamic(path, path, weight_type=TYPES.QUInt8, **options)
    else:
        quantization.quantize_static(path, path, Samples(), **QUANTIZERS[request.param])
    return onnx.load(path)


@pytest.mark.parametrize(
    "how",
    [{}, {"as_text": True, "shape": {"x": (2, 8, 8, 8)}}, {"freeze_params": False}],
    ids=["plain", "text", "params"],
)
def test_what_onnx_runtimes_quantizer_writes_is_kept(quantized, how, tmp_path):
    model, x = trip(quantized, **how), drawn(2, 8, 8, 8)
    assert count_kept(model) == count_kept(quantized)
    assert list_kernels(model, tmp_path) == list_kernels(quantized, tmp_path)
    assert count_bytes(model) == pytest.approx(count_bytes(quantized), rel=0.05)
    np.testing.assert_allclose(in_onnxruntime(model, x), in_onnxruntime(quantized, x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "int8", "uint16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("real", ["float", "float16"])
@pytest.mark.parametrize(
    ("attrs", "shape"), [("axis = 1", ()), ("axis = 0", (5,)), ("axis = 1, block_size = 4", (5, 3))]
)
def test_a_pair_is_kept(dtype, real, attrs, shape):
    if "float8" in dtype and "block" in attrs:
        pytest.skip("ONNX Runtime has no blocks of 8-bit floats")
    text = f"""({real}[5, n] x) => ({real}[5, n] y) {{
        q = QuantizeLinear <{attrs}> (x, s, z)
        y = DequantizeLinear <{attrs}> (q, s, z)
    }}"""
    x = np.arange(-25, 25).reshape(5, 10).astype("float32" if real == "float" else real) / 4
    scale = 2.0 ** np.random.default_rng(0).integers(-2, 2, shape)
    zero_point = np.random.default_rng(1).integers(0, 1 if "float8" in dtype else 7, shape)
    original = model_of(text, s=scale.astype(x.dtype), z=zero_point.astype(getattr(ml_dtypes, dtype, dtype)))
    model = exported(relay.parse(relay.frontend.from_onnx(original)[0].astext()), (x,))
    assert op_types(model) == op_types(original)
    np.testing.assert_array_equal(in_onnxruntime(model, x), in_onnxruntime(original, x))


@pytest.mark.parametrize(("attrs", "shape"), [("axis = 1", (63,)), ("axis = 0, block_size = 32", (2, 63))])
def test_weights_of_four_bits_stay_packed(attrs, shape):
    text = f"(float[n, 64] x) => (float[n, 63] y) {{ d = DequantizeLinear <{attrs}> (w, s) y = MatMul (x, d) }}"
    original = model_of(text, w=(drawn(64, 63, dtype="int8") >> 4).astype(ml_dtypes.int4), s=abs(drawn(*shape)))
    model, x = trip(original, as_text=True), drawn(3, 64)
    assert op_types(model) == op_types(original) and count_bytes(model) <= count_bytes(original) + 32
    np.testing.assert_array_equal(in_onnxruntime(model, x), in_onnxruntime(original, x))


def test_scales_and_zero_points_may_be_inputs():
    text = """(float[3, 4] x, float[3] s, uint8[3] z, int8[4, 2] w, int8[2] wz, uint8 xz)
    => (float[3, 4] y, int32[3, 2] p) {
        q = QuantizeLinear <axis = 0> (x, s, z)
        y = DequantizeLinear <axis = 0> (q, s, z)
        p = MatMulInteger (q, w, xz, wz)
    }"""
    inputs = drawn(3, 4), np.float32([0.1, 0.2, 1]), np.uint8([9, 20, 30]), drawn(4, 2, dtype="int8"), np.int8([1, -3])
    model = exported(relay.frontend.from_onnx(model_of(text))[0], (*inputs, np.uint8(7)))
    assert sorted(op_types(model)) == sorted(op_types(model_of(text)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("divide(%x, 0.5f)", "divide(%x, 0.25f)"),
        ("add(%0, 12582912f)", "add(%0, 12582913f)"),
        ("multiply(%2, 0.5f)", "multiply(%2, 0.75f)"),
        ("0.5f, 3", "0.5f, 300"),
    ],
)
def test_what_only_looks_like_an_import_is_computed_as_written(old, new):
    text = """def @main(%x: Tensor[(64), float32]) {
      %0 = divide(%x, 0.5f); %1 = add(%0, 12582912f); %2 = subtract(%1, 12582912f);
      qnn.quantize(multiply(%2, 0.5f), 0.5f, 3, out_dtype="int8")
    }"""
    x = np.arange(-32, 32, dtype="float32") * 3.25
    assert old in text and op_types(exported(text, (x,))) == ["QuantizeLinear"]
    exported(text.replace(old, new), (x,))


def test_a_dynamic_quantization_that_was_changed_is_computed_as_written():
    text = "(float[n] x) => (uint8[n] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear (x) }"
    program, x = relay.frontend.from_onnx(model_of(text))[0].astext(), drawn(50)
    assert op_types(exported(program, (x,), (x * 0,))) == ["DynamicQuantizeLinear"]
    assert "DynamicQuantizeLinear" not in op_types(exported(program.replace(", 255f)", ", 127f)"), (x,)))
    exported(program.replace("a_max=255f", "a_max=100f"), (x,))


@pytest.mark.parametrize("shapes", [("2, 3", "2, 3", "2, 3"), ("2, 3", "3, 2", "2, 3"), ("2, 3", "2, 3", "3, 2")])
def test_batches_are_unmerged_only_if_they_agree(shapes):
    text = """def @main(%a: Tensor[({}, 4, 5), float32], %b: Tensor[({}, 5, 4), float32]) {{
      %0 = nn.batch_matmul(reshape(%a, newshape=[-3, 0, 0]), reshape(%b, newshape=[-3, 0, 0]));
      reshape(%0, newshape=[{}, 4, 4])
    }}""".format(*shapes)
    a, b = (drawn(*map(int, each.split(",")), *matrix) for each, matrix in zip(shapes, [(4, 5), (5, 4)]))
    assert (op_types(exported(text, (a, b))) == ["MatMul"]) == (len(set(shapes)) == 1)
