"""`qdq=True`: each quantized layer is a float operator between the pair, within a step of the exact result."""

import numpy as np
import pytest
from export_checks import drawn, exported, in_onnxruntime, onnx, op_types
from support import run

import relay
from relay.cli.main import main

X, PARAMS = drawn(2, 6, 6, 4, dtype="int8"), {"b": np.int32([900, -50, 7, 3000]), "s": np.float32([1, 2, 3, 4]) / 1000}
HEAD = (
    "def @main(%x: Tensor[(2, 6, 6, 4), int8], %w: Tensor[{}, int8], %b: Tensor[(4), int32], %s: Tensor[(4), float32])"
)
NHWC = 'channels=4, kernel_size=[3, 3], padding=[1, 1], data_layout="NHWC", out_dtype="int32"'
LAYER = 'qnn.requantize(nn.bias_add({}, %b, axis=-1), %s * 0.5f, 0, 0.7f, -9, rounding="TFLITE", out_dtype="int8")'
RESCALED = 'qnn.requantize(%x, 0.5f, 3, 0.7f, -9, out_dtype="int8")'
WIDE = f'cast({RESCALED}, dtype="int32")'
CASES = [
    ("Conv", LAYER.format(f'qnn.conv2d(%x, %w, 3, 0, 0.5f, %s, kernel_layout="HWIO", {NHWC})'), (3, 3, 4, 4)),
    ("Conv", LAYER.format(f'qnn.conv2d(%x, %w, 3, 2, 0.5f, %s, groups=4, kernel_layout="HWOI", {NHWC})'), (3, 3, 4, 1)),
    ("ConvTranspose", LAYER.format(f"qnn.conv2d_transpose(%x, %w, 3, 0, 0.5f, %s, {NHWC})"), (4, 4, 3, 3)),
    ("Gemm", LAYER.format('qnn.dense(nn.batch_flatten(%x), %w, 3, 0, 0.5f, %s, units=4, out_dtype="int32")'), (4, 144)),
    ("Add", "qnn.add(%x, %w, 0.5f, 3, 0.2f, -1, 0.7f, -9)", (6, 4)),
    ("Mul", "qnn.mul(%x, %w, 0.5f, 3, 0.2f, -1, 9f, -9)", (6, 4)),
    ("Concat", "qnn.concatenate((%x, %w), (0.5f, 0.2f), (3, -1), 0.7f, -9, axis=0)", (1, 6, 6, 4)),
    ("Sigmoid", 'qnn.sigmoid(%x, 0.05f, 3, 0.00390625f, -128, rounding="TFLITE")', (1,)),
    ("Softmax", 'qnn.softmax(%x, 0.05f, 3, 0.00390625f, -128, rounding="TFLITE")', (1,)),
    ("AveragePool", 'qnn.avg_pool2d(%x, 0.5f, 3, 0.5f, 3, pool_size=[2, 2], layout="NHWC", rounding="TFLITE")', (1,)),
    ("AveragePool", f'cast(nn.avg_pool2d({WIDE}, pool_size=[2, 2]), dtype="int8")', (1,)),
    ("MaxPool", f'nn.max_pool2d({RESCALED}, pool_size=[2, 2], layout="NHWC")', (1,)),
    ("Pad", f"nn.pad({RESCALED}, -9, pad_width=[[0, 0], [1, 1], [1, 1], [0, 0]])", (1,)),
    ("Clip", f"clip({RESCALED}, a_min=-9f, a_max=40f)", (1,)),
    (
        "Clip",
        f'cast(clip({RESCALED.replace("int8", "int32")}, a_min=0f, a_max=40f), dtype="uint8")'.replace("-9", "9"),
        (1,),
    ),
    ("ReduceMean", f'qnn.requantize(mean({WIDE}, axis=[1, 2]), 0.7f, -9, 0.9f, 2, out_dtype="int8")', (1,)),
    (
        "ReduceMean",
        f"""%0 = fixed_point_multiply(sum({WIDE} - -9, axis=[1, 2]), multiplier=999999999, shift=-4, rounding="TFLITE");
        cast(clip(%0 + 5, a_min=-128f, a_max=127f), dtype="int8")""",
        (1,),
    ),
]


@pytest.mark.parametrize(("op_type", "body", "shape"), CASES, ids=[case[0] for case in CASES])
def test_a_layer_is_between_the_pair(op_type, body, shape):
    text, w = f"{HEAD.format(shape)} {{ {body} }}", drawn(*shape, dtype="int8") >> 1
    model = relay.to_onnx(relay.parse(text), {**PARAMS, "w": w}, qdq=True)
    [layer] = (node for node in model.graph.node if node.op_type == op_type)
    sources = [node.op_type for node in model.graph.node if set(node.output) & set(layer.input)]
    assert set(sources) == {"DequantizeLinear"} and len(sources) >= (3 if "bias_add" in body else 1)
    assert [node.op_type for node in model.graph.node if layer.output[0] in node.input] == ["QuantizeLinear"]
    assert set(op_types(model)) <= {op_type, "QuantizeLinear", "DequantizeLinear", "Transpose", "Reshape"}
    [found], exact = in_onnxruntime(model, X), run(text, X, w, *PARAMS.values())
    assert found.dtype == exact.dtype and len(np.unique(exact)) > 3
    np.testing.assert_allclose(np.int32(found), exact, atol=1)
    assert "QuantizeLinear" not in op_types(exported(text, (X,), params={**PARAMS, "w": w}))


def test_lets_do_not_hide_a_layer():
    _, body, shape = CASES[0]
    module, params = relay.parse(f"{HEAD.format(shape)} {{ {body} }}"), {**PARAMS, "w": drawn(*shape, dtype="int8")}
    assert "Conv" in op_types(relay.to_onnx(relay.transform.ToANormalForm()(module), params, qdq=True))


def test_what_does_not_fit_the_form_stays_exact():
    text = (
        'def @main(%x: Tensor[(2, 6, 6, 4), int8], %z: int32) { qnn.requantize(%x, 0.5f, %z, 1f, 0, out_dtype="int8") }'
    )
    model = relay.to_onnx(relay.parse(text), qdq=True)
    np.testing.assert_array_equal(in_onnxruntime(model, X, np.int32(200))[0], run(text, X, np.int32(200)))


def test_convert_takes_qdq_only_for_onnx(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.relay").write_text(
        'def @main(%x: Tensor[(4), float32]) { qnn.quantize(%x, 2f, 0, out_dtype="int8") }'
    )
    assert main(["convert", "in.relay", "--qdq", "-o", "out.onnx"]) == 0
    assert op_types(onnx.load("out.onnx")) == ["QuantizeLinear"]
    assert main(["convert", "in.relay", "--qdq", "-o", "out.json"]) != 0
    assert "not an .onnx file" in capsys.readouterr().err and not (tmp_path / "out.json").exists()
