"""Reductions, normalisations and pools."""

import numpy as np
import pytest
from kernel_checks import agrees, random, tuple_of
from support import apply, assert_close

from relay.ir.errors import RelayError

# Written out, part of a warp, several warps, a loop, neighbouring rows, and in two kernels.
LAYOUTS = [
    ((5, 7), 1),
    ((37, 36), 1),
    ((3, 1001), 1),
    ((2, 17000), 1),
    ((3, 70, 45), 1),
    ((2, 40003), 1),
    ((33000, 9), 0),
]


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_reductions(target, shape, axis):
    results = [f"{name}(%x, axis=[{axis}])" for name in ("max", "mean", "argmin")]
    results += [f"{name}(%n, axis=[{axis}], keepdims=True)" for name in ("sum", "prod", "min", "argmax")]
    results += [f"any(%x > 3f, axis=[{axis}])", f"argmax(%n, axis=[{axis}], select_last_index=True)"]
    agrees(target, tuple_of(results), x=random(*shape), n=random(*shape, dtype="int8") | 1)


def test_nan_wins(target):
    x = random(4, 100)
    x[0, [17, 80]], x[1], x[2, 99] = np.nan, -np.inf, np.inf
    agrees(target, tuple_of(f"{name}(%x, axis=[1])" for name in ("max", "min", "argmax", "argmin", "sum")), x=x)


def test_a_reduction_fuses_what_precedes_and_follows(target):
    body = "sqrt(sum(exp(transpose(%x, axes=[1, 0, 2])) * %x2, axis=[0, 2]) + 1f)"
    agrees(target, body, launches=1, x=random(9, 5, 12), x2=random(12) ** 2)


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS[:5])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_softmax_and_layer_norm(target, shape, axis, dtype):
    results = [f"nn.softmax(%x + %x, axis={axis})", f"nn.log_softmax(%x, axis={axis})"]
    results += [f"nn.relu(nn.layer_norm(%x, %g, %b, axis={axis}))"]
    vectors = {name: random(shape[axis], dtype=dtype, seed=seed) for seed, name in enumerate("gb")}
    agrees(target, tuple_of(results), launches=3, x=random(*shape, dtype=dtype), **vectors)


def test_log_softmax_keeps_the_loss_of_a_confident_prediction(target):
    x = np.full((3, 200), -30, "float32")
    x[0, 7], x[1, 199], x[2, [3, 150]] = 0, -10, 0
    expected = x - np.logaddexp.reduce(x.astype("float64"), -1, keepdims=True)
    np.testing.assert_allclose(apply("nn.log_softmax", x, target=target), expected, 1e-4)


def test_layer_norm_far_from_zero(target):
    agrees(target, "nn.layer_norm(%x, %g, %g)", rtol=2e-3, x=random(3, 500) + np.float32(1000), g=random(500))


def test_other_norms(target):
    results = ["nn.instance_norm(%x, %g, %b)", "nn.group_norm(%x, %g, %b, num_groups=3)"]
    results += [
        "nn.batch_norm(%x, %g, %b, %b, %g * %g).0",
        "nn.lrn(%x, size=3)",
        "nn.l2_normalize(%x, eps=0.1f, axis=[1])",
    ]
    agrees(target, tuple_of(results), x=random(2, 6, 9, 7), g=random(6), b=random(6, seed=1))


@pytest.mark.parametrize(("axis", "groups"), [(1, (2, 3, 72)), (2, (12, 3, 12)), (-2, (12, 3, 12))])
def test_the_axes_before_a_group_norms_axis_count_its_samples(target, axis, groups):
    x, ones = random(2, 6, 6, 6), np.ones(6, "float32")
    rows = x.reshape(groups).astype("float64")
    expected = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    result = apply("nn.group_norm", x, ones, 0 * ones, num_groups=3, axis=axis, target=target)
    assert_close(result, expected.reshape(x.shape))


@pytest.mark.parametrize(
    ("kind", "vectors", "attrs"),
    [("layer", 2, {}), ("instance", 2, {}), ("group", 2, {"num_groups": 2}), ("batch", 4, {})],
)
def test_norms_refuse_integers(target, kind, vectors, attrs):
    inputs = random(2, 4, 4, dtype="int8"), *[np.ones(4, "int8")] * vectors
    with pytest.raises(RelayError, match=f"nn.{kind}_norm: data must hold floats"):
        apply(f"nn.{kind}_norm", *inputs, target=target, **attrs)


@pytest.mark.parametrize(("layout", "dtype"), [("NCHW", "float32"), ("NHWC", "float16"), ("NHWC", "int8")])
def test_pools(target, layout, dtype):
    windows = [
        "pool_size=[3, 3], strides=[2, 2], padding=[1, 1]",
        "pool_size=[2, 3], strides=[3, 2], dilation=[2, 1], padding=[0, 3, 1, 1], ceil_mode=True",
        "pool_size=[7, 6], strides=[3, 3], padding=[2, 2]",
    ]
    results = [f'nn.{kind}_pool2d(%x, {window}, layout="{layout}")' for kind in ("max", "avg") for window in windows]
    results += [f'nn.adaptive_{kind}_pool2d(%x, output_size=[3, 5], layout="{layout}")' for kind in ("max", "avg")]
    results += [f'nn.global_avg_pool2d(%x, layout="{layout}")']
    results += [f'nn.avg_pool2d(%x, {windows[1]}, layout="{layout}", count_include_pad=True)']
    agrees(target, tuple_of(results), launches=len(results), x=random(2, 16, 13, 16, dtype=dtype))


def test_an_adaptive_pool_of_an_empty_image(target):
    agrees(target, "(nn.adaptive_avg_pool2d(%x), nn.adaptive_max_pool2d(%x))", x=random(1, 2, 0, 3))


def test_pool_gradients_with_ties(target):
    window = "pool_size=[3, 2], strides=[2, 1], padding=[1, 0, 1, 1]"
    body = tuple_of(f"nn.{kind}_pool2d_grad(%g, %x, {window})" for kind in ("max", "avg"))
    agrees(target, body, g=random(2, 3, 5, 8), x=random(2, 3, 9, 8).round())
