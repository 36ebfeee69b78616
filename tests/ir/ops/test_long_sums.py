"""Long float sums do not drift. Equal terms are the worst case, and their exact sum is a product."""

import math

import numpy as np
import pytest
import torch
from support import apply, run

from relay.interp.summation import sum_axes

TERM = float(np.float32(0.7))
TARGETS = ["cpu", "cuda-sim"]


def terms(*shape, dtype="float32"):
    return np.full(shape, 0.7, dtype)


def assert_accurate(actual, exact, rtol=1e-6):
    np.testing.assert_allclose(np.asarray(actual, np.float64), exact, rtol)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "dense": lambda dtype: terms(3001, 5, 203, dtype=dtype),
    "transposed": lambda dtype: terms(203, 3001, 5, dtype=dtype).transpose(1, 2, 0),
    "strided": lambda dtype: terms(3001, 6, 410, dtype=dtype)[::-1, 1:, ::2],
    "broadcast": lambda dtype: np.broadcast_to(terms(3001, 1, 1, dtype=dtype), (3001, 5, 203)),
    "overlapping": lambda dtype: np.lib.stride_tricks.sliding_window_view(terms(5, 3203, dtype=dtype), 3001, axis=1),
    "unaligned": lambda dtype: unaligned(terms(3001, 5, 203, dtype=dtype)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_axis_of_every_layout(layout, dtype):
    data = LAYOUTS[layout](dtype)
    for axes in (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2):
        exact = float(data[0, 0, 0]) * math.prod(data.shape[axis] for axis in axes)
        assert_accurate(apply("sum", data, axis=axes), exact, 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(40))
def test_each_term_counts_once(seed):
    rng = np.random.default_rng(seed)
    whole = rng.integers(-9, 10, rng.choice([1, 2, 17, 35, 70], 3)).transpose(rng.permutation(3))
    axes, keepdims, cut = tuple(rng.permutation(3)[: rng.integers(4)]), bool(seed % 2), np.s_[..., :: seed % 3 - 1 or 2]
    total = sum_axes(whole.astype("float32")[cut], axes, keepdims=keepdims)
    np.testing.assert_array_equal(total, whole[cut].sum(axes, keepdims=keepdims).astype("float32"), strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_means_pools_norms_and_scans(target):
    text = """fn (
      %x: Tensor[(1, 300, 300, 3), float32], %ramp: Tensor[(90000, 3), float32], %one: Tensor[(90000), float32]
    ) {
      %rows = reshape(%x, newshape=[-1, 3]);
      (
        mean(%x, axis=[0, 1, 2]),
        collapse_sum_like(%x, [0f, 0f, 0f]) / 90000f,
        nn.global_avg_pool2d(%x, layout="NHWC"),
        nn.avg_pool2d(%x, pool_size=[300, 300], layout="NHWC"),
        take(cumsum(strided_slice(%rows, begin=[0], end=[2000], strides=[1]), axis=0), 1999, axis=0) / 2000f,
        nn.softmax(%ramp, axis=0),
        nn.log_softmax(%ramp, axis=0),
        nn.layer_norm(%ramp, %one, %one, axis=0, center=False),
      )
    }"""
    ramp = terms(90000, 3)
    ramp[::2] = -0.3
    *means, softmax, log_softmax, norm = run(text, terms(1, 300, 300, 3), ramp, np.ones(90000, "f"), target=target)
    for mean in means:
        assert_accurate(mean, TERM)
    exact = torch.tensor(ramp).double()
    assert_accurate(softmax, exact.softmax(0))
    assert_accurate(log_softmax, exact.log_softmax(0))
    assert_accurate(norm, torch.nn.functional.layer_norm(exact.T, [90000]).T)


def test_many_windows_with_many_taps():
    assert_accurate(apply("nn.avg_pool1d", terms(1, 1, 5000), pool_size=[2000], strides=[1], dilation=[1]), TERM)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-7), ("float16", 1e-3)])
def test_scans(dtype, rtol):
    data = terms(90000, 2, dtype=dtype)
    assert_accurate(apply("cumsum", data, axis=0)[:, 0], np.arange(1, 90001) * float(data[0, 0]), rtol)
    factors = np.full(9000, 1 + 2**-10, dtype)
    assert_accurate(apply("cumprod", factors), (1 + 2**-10) ** np.arange(1, 9001), rtol)


def test_updates_that_meet_in_one_place():
    """This is the gradient of an embedding whose row is taken many times."""
    places, start = np.zeros((1, 100000), "int32"), np.zeros((1, 2), "float32")
    assert_accurate(apply("scatter_nd", start, places, terms(100000, 2), mode="add"), 100000 * TERM)
    assert_accurate(apply("scatter_elements", start[0, :1], places[0], terms(100000), reduction="add"), 100000 * TERM)
    assert_accurate(
        apply("nn.sparse_add", start[:, :1], terms(100000), places[0], np.int32([0, 100000])), 100000 * TERM
    )


def test_the_gradient_of_a_wide_pool():
    data = np.zeros((1, 1, 3999, 1), "float32")
    data[0, 0, 1999] = 1  # Every window holds it.
    grad, window = terms(1, 1, 2000, 1), {"pool_size": [2000, 1]}
    assert_accurate(apply("nn.max_pool2d_grad", grad, data, **window)[0, 0, 1999], 2000 * TERM)
    assert_accurate(apply("nn.avg_pool2d_grad", grad, data, **window)[0, 0, 1999], TERM)


def test_sums_inside_vision_operators():
    image, ones = terms(1, 20000, 2, 2), np.ones((1, 20000, 2, 2), "float32")
    assert_accurate(apply("nn.correlation", image, ones, max_displacement=0), TERM)
    region = {"pooled_size": [1, 1], "spatial_scale": 1.0, "sample_ratio": 300}
    assert_accurate(apply("vision.roi_align", terms(1, 2, 2, 2), np.float32([[0, 0, 0, 1, 1]]), **region), TERM)
    samples = np.ones((20000, 2, 1, 1), "float32")
    layouts = {"kernel_layout": "NCHW", "out_layout": "OIHW"}
    weight = apply(
        "nn.conv2d_backward_weight", samples * np.float32(TERM), samples, kernel_size=[1, 1], channels=2, **layouts
    )
    assert_accurate(weight, 20000 * TERM)
