"""Deformable convolution, dilation and correlation, against PyTorch, SciPy and their definitions."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import apply, assert_close
from torch.nn import functional

import relay
from relay.testing import check_grad


def normal(rng, *shape):
    return rng.standard_normal(shape).astype("float32")


@pytest.mark.parametrize("groups", [1, 2])
def test_deformable_conv2d_without_offsets_is_conv2d(groups):
    rng = np.random.default_rng(groups)
    x, weight = normal(rng, 2, 4, 7, 8), normal(rng, 6, 4 // groups, 3, 2)
    want = functional.conv2d(torch.tensor(x), torch.tensor(weight), None, (2, 1), (1, 2), (1, 3), groups).numpy()
    offset = np.zeros((2, 12, *want.shape[2:]), "float32")
    attrs = {"strides": [2, 1], "padding": [1, 2], "dilation": [1, 3], "groups": groups}
    assert_close(apply("nn.deformable_conv2d", x, offset, weight, **attrs), want)
    last = [array.transpose(0, 2, 3, 1) for array in (x, offset, weight)]
    layouts = {"data_layout": "NHWC", "kernel_layout": "OHWI", "out_layout": "NCHW"}
    assert_close(apply("nn.deformable_conv2d", *last, **attrs, **layouts), want)


def test_deformable_conv2d_matches_scipy():
    rng = np.random.default_rng(0)
    x, weight, offset = normal(rng, 2, 4, 5, 6), normal(rng, 1, 4, 2, 3), normal(rng, 2, 2, 2, 3, 2, 4, 4)
    want = np.zeros((2, 1, 4, 4), "float32")
    for image, channel, row, column in np.ndindex(2, 4, 2, 3):
        points = np.indices((4, 4)) + np.reshape([row, column], (2, 1, 1)) + offset[image, channel // 2, row, column]
        values = ndimage.map_coordinates(x[image, channel], points, order=1, mode="grid-constant")
        want[image] += weight[0, channel, row, column] * values * (points >= 0).all(axis=0)
    assert_close(apply("nn.deformable_conv2d", x, offset.reshape(2, 24, 4, 4), weight, deformable_groups=2), want)


def test_deformable_conv2d_decides_its_offset_and_weight():
    text = "def @main(%x: Tensor[(1, 4, 5, 6), float32], %o, %w) { nn.deformable_conv2d(%x, %o, %w, %s) }"
    mod = relay.transform.InferType()(relay.parse(text.replace("%s", "channels=2, kernel_size=[2, 3]")))
    assert [ty.shape for ty in mod["main"].checked_type.arg_types[1:]] == [(1, 12, 4, 4), (2, 4, 2, 3)]


def test_dilation2d_matches_scipy():
    rng = np.random.default_rng(0)
    x, weight = normal(rng, 1, 7, 6, 2), normal(rng, 3, 2, 2)
    attrs = {"strides": [2, 1], "padding": [1], "dilations": [1, 2], "data_layout": "NHWC", "kernel_layout": "HWI"}
    got = apply("image.dilation2d", x, weight, **attrs)
    for channel in range(2):
        structure = np.insert(weight[::-1, ::-1, channel], 1, -np.inf, axis=1)
        want = ndimage.grey_dilation(x[0, ..., channel], structure=structure, mode="constant")
        assert_close(got[0, ..., channel], want[::2])


@pytest.mark.parametrize("is_multiply", [True, False])
@pytest.mark.parametrize(("size", "reach", "stride1", "stride2"), [(1, 1, 1, 1), (3, 3, 2, 2), (3, 0, 3, 1)])
def test_correlation_matches_pytorch(size, reach, stride1, stride2, is_multiply):
    images = normal(np.random.default_rng(size), 2, 2, 3, 8, 9)
    first, second = functional.pad(torch.tensor(images), (1, 1, 2, 2))
    shifts = [shift for shift in range(-reach, reach + 1) if shift % stride2 == 0]
    moved = torch.stack([second.roll((-y, -x), (2, 3)) for y in shifts for x in shifts], 1)
    pixels = (first[:, None] * moved if is_multiply else (first[:, None] - moved).abs()).mean(2)
    want = functional.avg_pool2d(functional.pad(pixels, (-reach,) * 4), size, stride1).numpy()
    attrs = {"kernel_size": size, "max_displacement": reach, "stride1": stride1, "stride2": stride2}
    assert_close(apply("nn.correlation", *images, padding=[2, 1], is_multiply=is_multiply, **attrs), want)


CALLS = [
    ("nn.deformable_conv2d", [(1, 2, 4, 4), (1, 16, 3, 2), (3, 2, 2, 2)], {"deformable_groups": 2, "strides": [1, 2]}),
    ("image.dilation2d", [(1, 2, 4, 5), (2, 2, 2)], {"dilations": [1, 2], "padding": [1]}),
    ("nn.correlation", [(1, 2, 5, 4)] * 2, {"kernel_size": 3, "padding": [1]}),
]


@pytest.mark.parametrize("target", ["native", "cuda-sim"])
@pytest.mark.parametrize(("name", "shapes", "attrs"), CALLS)
def test_they_compile(name, shapes, attrs, target, caplog):
    inputs = [normal(np.random.default_rng(seed), *shape) for seed, shape in enumerate(shapes)]
    assert_close(apply(name, *inputs, target=target, **attrs), apply(name, *inputs, **attrs))
    assert not caplog.records  # Nothing is left to NumPy.


@pytest.mark.parametrize(("name", "shapes", "attrs"), CALLS)
def test_gradients_match_finite_differences(name, shapes, attrs):
    params = [relay.var(f"x{n}", shape=shape, dtype="float64") for n, shape in enumerate(shapes)]
    inputs = [np.random.default_rng(seed).standard_normal(shape) for seed, shape in enumerate(shapes)]
    check_grad(relay.Function(params, relay.Call(relay.Op.get(name), params, attrs)), inputs)


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "message"),
    [
        ("nn.deformable_conv2d", [(1, 2, 3, 3), (1, 7, 2, 2), (1, 2, 2, 2)], {}, "offset must have shape"),
        ("nn.deformable_conv2d", [(1, 2, 1, 1), (1, 6, 1, 1), (1, 2, 1, 1)], {"deformable_groups": 3}, "divide"),
        ("image.dilation2d", [(1, 2, 3, 3), (3, 2, 2)], {}, "2 channels"),
        ("image.dilation2d", [(1, 2, 3, 3), (2, 2, 2)], {"strides": [1, 2, 2, 1]}, "strides"),
        ("nn.correlation", [(1, 1, 5, 5)] * 2, {"kernel_size": 2}, "odd"),
        ("nn.correlation", [(1, 1, 5, 5)] * 2, {"max_displacement": 4}, "does not fit"),
    ],
)
def test_refusals(name, shapes, attrs, message):
    with pytest.raises(relay.RelayError, match=message):
        apply(name, *(np.zeros(shape, "float32") for shape in shapes), **attrs)
