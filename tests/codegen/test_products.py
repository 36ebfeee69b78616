"""Matrix products and convolutions."""

import pytest
from kernel_checks import agrees, plan_of, random, tuple_of


@pytest.mark.parametrize(
    ("lhs", "rhs", "result"),
    [
        ("float32", "float32", "float32"),
        ("float64", "float64", "float64"),
        ("float16", "float16", "float16"),
        ("bfloat16", "bfloat16", "float32"),
        ("int8", "int8", "int32"),
        ("uint8", "int8", "int16"),
        ("int16", "int16", "int32"),
        ("int32", "int32", "int64"),
    ],
)
def test_dtypes_and_transposes(target, lhs, rhs, result):
    results = [
        f'nn.batch_matmul(%a, %b, transpose_b=True, out_dtype="{result}")',
        f'nn.batch_matmul(%a, %a, transpose_a=True, out_dtype="{result}")',
        f'transpose(nn.dense(%a, take(%b, 1, axis=0), out_dtype="{result}"), axes=[2, 0, 1])',
    ]
    agrees(target, tuple_of(results), launches=3, a=random(2, 37, 83, dtype=lhs), b=random(2, 22, 83, dtype=rhs))


def test_thin_and_deep_products(target):
    agrees(target, "nn.relu(nn.dense(%x, %w))", launches=1, x=random(1, 516), w=random(101, 516))
    agrees(target, "nn.relu(nn.dense(%x, %w))", launches=2, x=random(5, 20011), w=random(6, 20011))


CONVOLUTIONS = [
    ("conv2d", (2, 3, 19, 17), (10, 3, 5, 4), "strides=[2, 3], padding=[2, 1, 0, 3]"),
    ("conv2d", (1, 16, 9, 10), (12, 8, 3, 3), "groups=2, dilation=[2, 1], padding=[1, 1]"),
    ("conv2d", (1, 9, 10, 16), (3, 3, 16, 24), 'padding=[1, 1], data_layout="NHWC", kernel_layout="HWIO"'),
    ("conv2d", (2, 9, 10, 8), (3, 3, 8, 1), 'groups=8, channels=8, data_layout="NHWC", kernel_layout="HWOI"'),
    ("conv2d", (1, 6, 12, 12), (12, 1, 7, 7), "groups=6, padding=[3, 3]"),
    ("conv2d", (1, 2, 6, 6, 4), (3, 2, 3, 3, 4, 4), 'data_layout="NCHW4c", kernel_layout="OIHW4i4o"'),
    ("conv1d", (3, 5, 40), (7, 5, 4), "strides=[3], padding=[2, 1]"),
    ("conv3d", (1, 4, 5, 6, 7), (6, 4, 2, 3, 3), "padding=[1, 1, 0]"),
    ("conv2d_transpose", (2, 8, 5, 6), (8, 6, 3, 4), "strides=[2, 3], padding=[1, 0, 1, 2], output_padding=[1, 0]"),
    ("conv2d_transpose", (1, 8, 5, 6), (8, 4, 3, 3), "strides=[2, 2], dilation=[2, 1], groups=2"),
    ("conv1d_transpose", (2, 5, 9), (5, 2, 2), "strides=[3]"),
    (
        "conv2d_backward_weight",
        (2, 8, 5, 5),
        (2, 6, 9, 9),
        'strides=[2, 2], padding=[1, 1], kernel_size=[3, 3], groups=2, kernel_layout="NCHW"',
    ),
]


@pytest.mark.parametrize(("dtype", "result"), [("float32", "float32"), ("float16", "float32"), ("int8", "int32")])
def test_convolutions(target, dtype, result):
    inputs, results = {}, []
    for n, (name, data, weight, attrs) in enumerate(CONVOLUTIONS):
        inputs |= {f"x{n}": random(*data, dtype=dtype), f"w{n}": random(*weight, dtype=dtype)}
        results.append(f'nn.{name}(%x{n}, %w{n}, {attrs}, out_dtype="{result}")')
    agrees(target, tuple_of(results), **inputs)


def test_an_int8_convolution_with_a_mask_is_one_kernel(target):
    body = """%0 = nn.conv2d(%x, %w, padding=[1, 1], out_dtype="int32");
              %0 + where(%0 >= 0, full(1, shape=[1, 12, 7, 7]), full(-1, shape=[1, 12, 7, 7]))"""
    agrees(target, body, launches=1, x=random(1, 16, 7, 7, dtype="int8"), w=random(12, 16, 3, 3, dtype="int8"))


@pytest.mark.parametrize(("dtype", "zero_points"), [("int8", "-3, 0"), ("uint8", "120, 131")])
def test_zero_points_keep_to_tensor_cores(target, dtype, zero_points):
    attrs = 'padding=[1, 1], kernel_size=[3, 3], channels=10, out_dtype="int32"'
    body = f"qnn.conv2d(%x, %w, {zero_points}, 0.5f, 0.5f, {attrs})"
    inputs = {"x": random(2, 8, 7, 7, dtype=dtype), "w": random(10, 8, 3, 3, dtype=dtype)}
    agrees(target, body, **inputs)
    assert "TensorCores" in plan_of(body, weights=["w"], **inputs).steps[-1].kernel.source
