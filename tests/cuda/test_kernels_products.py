"""Matrix products and convolutions."""

import random as python_random

import numpy as np
import pytest
from kernel_checks import agrees, execute, plan_of, program, random, tuple_of
from support import assert_close, run

from relay.cuda.schedule import product, sums, tiles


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


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_any_tile_gives_the_same_sums(target, dtype, monkeypatch):
    rng = python_random.Random(0)

    def any_tile(problem, chip):
        candidates = sorted(tiles.candidates(problem), key=lambda tile: tile.rows * tile.columns * tile.slices)
        return rng.choice(candidates[-10:] if problem.rows % 2 else candidates)

    monkeypatch.setattr(product, "choose_tile", any_tile)
    result = "int32" if dtype == "uint8" else "float32"
    cuts = [f"strided_slice(%a, begin=[0], end=[{rows}], strides=[1])" for rows in range(130, 136)]
    body = tuple_of(f'nn.dense({cut}, %b, out_dtype="{result}")' for cut in cuts)
    agrees(target, body, a=random(136, 208, dtype=dtype), b=random(68, 208, dtype=dtype))


def test_thin_and_deep_products(target):
    agrees(target, "nn.relu(nn.dense(%x, %w))", launches=1, x=random(1, 516), w=random(101, 516))
    agrees(target, "nn.relu(nn.dense(%x, %w))", launches=2, x=random(5, 20011), w=random(6, 20011))


def test_tf32_only_on_request(device):
    inputs = {"x": random(50, 72), "w": random(40, 72)}
    exact = inputs["x"].astype(np.float64) @ inputs["w"].T
    plans = [plan_of("nn.dense(%x, %w)", tf32=tf32, arch=device.chip.arch, **inputs) for tf32 in (False, True)]
    plain, fast = (np.abs(execute(plan, device, [*inputs.values()], ())[0] - exact).max() for plan in plans)
    assert plain < 1e-4 and (1e-4 < fast < 3e-2 if device.chip.capability >= 80 else fast == plain)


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


def test_batch_norm_folds_into_the_weights(device):
    body = """%0 = nn.relu(nn.batch_norm(nn.conv2d(%x, %v, padding=[1, 1]), %g, %b, %b, %g * %g).0);
              %1 = nn.batch_norm(nn.conv2d(%0, %w, padding=[1, 1]), %g, %b, %b, %g * %g).0;
              nn.max_pool2d(%1 + %0, pool_size=[2, 2], strides=[2, 2])"""
    inputs = {
        "x": random(1, 3, 10, 10),
        "v": random(8, 3, 3, 3),
        "w": random(8, 8, 3, 3),
        "g": random(8),
        "b": random(8, seed=1),
    }
    plan = plan_of(body, weights="vwgb", arch=device.chip.arch, **inputs)
    assert len(plan.steps) == 3 and not any("op::multiply" in step.kernel.source for step in plan.steps)
    assert "load<1>" not in plan.steps[1].kernel.source
    result = execute(plan, device, [*inputs.values()], range(1, 5))[0]
    assert_close(result, run(program(body, **inputs), **inputs))


def test_a_convolution_that_is_read_twice_is_not_scaled(device):
    body = "%0 = nn.conv2d(%x, %w); nn.batch_norm(%0, %g, %g, %g, %g * %g).0 + %0"
    inputs = {"x": random(1, 4, 6, 6), "w": random(8, 4, 3, 3), "g": random(8)}
    plan = plan_of(body, weights="wg", arch=device.chip.arch, **inputs)
    assert len(plan.steps) == 1
    result = execute(plan, device, [*inputs.values()], (1, 2))[0]
    assert_close(result, run(program(body, **inputs), **inputs))


@pytest.mark.parametrize(
    "body", ["nn.conv2d(%x, %w, padding=[1, 1])", "nn.dense(transpose(%x, axes=[0, 2, 3, 1]), %m)"]
)
def test_a_large_product_first_turns_an_operand_that_it_would_gather(target, body, monkeypatch):
    monkeypatch.setattr(sums, "is_large", lambda *sizes: True)
    shapes = {"x": (2, 16, 9, 7), "w": (8, 16, 3, 3), "m": (8, 16)}
    inputs = {name: random(*shape, dtype="float16") for name, shape in shapes.items()}
    agrees(target, body, **inputs)
    _, multiplication = plan_of(body, weights="wm", **inputs).steps
    assert "load<1>" not in multiplication.kernel.source
