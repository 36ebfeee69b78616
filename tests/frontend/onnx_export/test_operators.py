"""Operators whose meaning differs from that of ONNX's nearest, or which take more than one node."""

import ml_dtypes
import numpy as np
import pytest
from export_checks import assert_same, drawn, exported, in_onnxruntime, onnx, op_types

import relay


def module_of(body, *inputs, unknown=0):
    """Its parameters are %x, %y and %z. The first has `unknown` leading dimensions that are not known."""
    shapes = [[relay.Any()] * unknown + list(inputs[0].shape[unknown:]), *(each.shape for each in inputs[1:])]
    types = [relay.TensorType(shape, each.dtype.name) for shape, each in zip(shapes, inputs)]
    return f"def @main({', '.join(f'%{name}: {ty}' for name, ty in zip('xyz', types))}) {{ {body} }}"


def records(batch, count, dtype="float32"):
    """Rows of a class, a score and a box. Scores tie, and boxes on a grid overlap by round fractions."""
    generator = np.random.default_rng(count)
    corners = generator.integers(0, 5, (batch, count, 4))
    columns = generator.integers(-1, 2, (batch, count, 1)), generator.integers(-2, 9, (batch, count, 1)) / 8, corners
    return np.concatenate(columns, -1).astype(dtype)


HALVES = np.float32([[-2.5, -1.5, -0.5, 0.49999997], [0.5, 1.5, 2.5, 300]])
SIGNED, IMAGES = np.int32([[7, -7, 7], [-7, 0, 2**31 - 1]]), drawn(2, 4, 7, 8)
BOXES, SCORES = records(2, 12)[..., 2:], records(2, 12)[..., :3].transpose(0, 2, 1).copy()
NMS = "%0 = vision.get_valid_counts(%x, -0.2f, id_index=-1); vision.non_max_suppression(%0.1, %0.0, %0.2, {})"
ALL_CLASSES = "vision.all_class_non_max_suppression(%x, %y, {})"
CASES = [
    ("round(%x)", HALVES),
    ('qnn.quantize(%x, 1f, 3, out_dtype="int8")', HALVES),
    ('cast(%x, dtype="uint8")', HALVES),
    ('%0 = cast(%x, dtype="int4"); cast(take(%0 * %0 - %0, 1, axis=1), dtype="int32")', HALVES),
    ("clip(%x, a_min=2f, a_max=1f)", HALVES),
    ("clip(%x, a_min=0f, a_max=3.4028234e38f)", np.float16([-1, 2, 65504, np.inf])),
    ("clip(%x, a_min=-1e30f, a_max=1e30f)", np.uint64([0, 2**64 - 1])),
    ("(%x + %y, %x - %y, -%x, sign(%y))", np.bool_([0, 0, 1, 1]), np.bool_([0, 1, 0, 1])),
    ("(%x / %y, floor_divide(%x, %y), mod(%x, %y), floor_mod(%x, %y))", SIGNED, np.int32([2, -2, -3])),
    ("(right_shift(%x, %y), left_shift(%x, %y), power(%y, -%y))", SIGNED, np.int32([1, 2, 3])),
    ('(take(%x, %y, axis=1, mode="clip"), take(%x, %y, mode="wrap"))', HALVES, np.int32([-1, 9])),
    ("(argmax(%x, axis=[1]), argsort(%x, is_ascend=False), topk(%x, k=2))", SIGNED),
    ("searchsorted(sort(%x), %y)", drawn(50), drawn(9)),
    ("dyn.reshape(%x, %y)", IMAGES, np.int32([-3, 0, -1])),
    ("nn.avg_pool2d(%x, pool_size=[3, 3], strides=[2, 2], padding=[1, 0], ceil_mode=True)", IMAGES),
    ('nn.conv2d(%x, %y, groups=2, data_layout="NHWC", kernel_layout="HWIO")', IMAGES, drawn(2, 3, 4, 6)),
    ("nn.conv2d_transpose(%x, %y, strides=[2, 2], padding=[1, 1], output_padding=[1, 0])", IMAGES, drawn(4, 2, 3, 3)),
    ("nn.deformable_conv2d(%x, %y, %z, padding=[1, 1])", IMAGES, drawn(2, 18, 7, 8), drawn(3, 4, 3, 3)),
    ("nn.correlation(%x, %y, kernel_size=3, max_displacement=2, stride2=2, padding=[2, 2])", IMAGES, IMAGES[::-1]),
    ('image.resize2d(%x, size=[5, 13], method="linear")', IMAGES),
    ("vision.multibox_prior(%x, sizes=[0.5, 0.25], ratios=[1f, 2f], clip=True)", IMAGES),
    ("vision.multibox_transform_loc(%x, %y, %z, threshold=0.5)", drawn(2, 3, 9), drawn(2, 36), drawn(1, 9, 4)),
    (NMS.format("-1, 0.5f"), records(2, 20)),
    (NMS.format("-1, 0f, return_indices=False"), records(2, 5)),
    (NMS.format("4, 0.25f, force_suppress=True, return_indices=False"), records(3, 60)),
    (NMS.format("-1, 0.25f, top_k=40, return_indices=False, invalid_to_bottom=True"), records(2, 70, "float16")),
    (NMS.format("30, 0.5f, id_index=-1"), records(2, 50)),
    (ALL_CLASSES.format("0, 0.5f, 0f"), BOXES, SCORES),
    (ALL_CLASSES.format("3, 0f, 0f"), BOXES, SCORES),
    (ALL_CLASSES.format('3, 0.25f, 0.5f, output_format="tensorflow"'), BOXES, SCORES),
]


@pytest.mark.parametrize("unknown", [0, 1])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0][-60:])
def test_results(case, unknown):
    exported(module_of(*case, unknown=unknown), case[1:])


@pytest.mark.parametrize("rounding", ["UPWARD", "TONEAREST", "TFLITE"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_quantized_network_stays_quantized(dtype, rounding):
    body = f"""
    %0 = qnn.conv2d(%x, %y, 9, 2, 0.1f, 0.1f, channels=4, kernel_size=[3, 3], padding=[1, 1], out_dtype="int32");
    %1 = qnn.requantize(%0, 0.01f, 0, 10.24f, 5, rounding="{rounding}", out_dtype="{dtype}");
    %2 = nn.batch_flatten(qnn.add(%1, %x, 0.3f, 1, 0.2f, 4, 0.4f, 7));
    (%2, qnn.dense(%2, %z, 7, 0, 0.4f, 0.1f, units=5, out_dtype="int32"))"""
    x, y, z = (drawn(*shape, dtype=dtype) for shape in [(2, 4, 9, 9), (4, 4, 3, 3), (5, 324)])
    model = exported(module_of(body, x, y, z), (x,), params={"y": y, "z": z})
    assert {"ConvInteger", "MatMulInteger"} <= set(op_types(model))
    assert onnx.TensorProto.FLOAT not in {tensor.data_type for tensor in model.graph.initializer}


@pytest.mark.parametrize("product", ["nn.dense(%x, {})", "nn.matmul(%x, {})", "nn.dense(%x, transpose({}))"])
def test_a_dequantized_weight_stays_in_bytes_and_its_product_in_floats(product):
    x, y = drawn(8, 128) if "matmul" in product else drawn(2, 8, 128), drawn(128, 128, dtype="int8")
    text = module_of(product.format('qnn.dequantize(%y, 0.1f, 0, out_dtype="float32")'), x, y)
    model = exported(text, (x,), params={"y": y})
    assert "DequantizeLinear" in op_types(model) and model.ByteSize() < y.nbytes + 1000


@pytest.mark.parametrize("count", [10, 20_000])
def test_weights_of_four_bits_stay_packed(count):
    x, steps = drawn(count), np.arange(count) % 16 - 8
    weight = relay.qnn.dequantize(relay.const(steps.astype(ml_dtypes.int4)), relay.const(0.5), relay.const(1))
    model = relay.to_onnx(relay.var("x", shape=x.shape) + weight)
    assert_same(in_onnxruntime(model, x), x + np.float32(steps - 1) / 2)
    assert model.ByteSize() < count / 2 + 500
