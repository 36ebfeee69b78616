"""Resizing and upsampling, against PyTorch, SciPy and cases worked by hand."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import apply, assert_close
from torch.nn import functional

import relay

RAMP = np.array([[[0, 10, 20, 30]]], "float32")


def random_image(rng, rank):
    return rng.standard_normal((2, 3, *rng.integers(1, 8, rank))).astype("float32")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", ["pytorch_half_pixel", "align_corners"])
@pytest.mark.parametrize(
    ("rank", "method", "theirs"),
    [(1, "linear", "linear"), (2, "linear", "bilinear"), (3, "linear", "trilinear"), (2, "cubic", "bicubic")],
)
def test_resize_matches_pytorch(rank, method, theirs, mode, seed):
    rng = np.random.default_rng(seed)
    x, size = random_image(rng, rank), rng.integers(2, 12, rank).tolist()
    want = functional.interpolate(torch.tensor(x), size, mode=theirs, align_corners=mode == "align_corners").numpy()
    attrs = {"size": size, "method": method, "coordinate_transformation_mode": mode, "cubic_alpha": -0.75}
    assert_close(apply(f"image.resize{rank}d", x, **attrs), want)
    channels_last = apply(f"image.resize{rank}d", np.moveaxis(x, 1, -1), layout=f"N{'DHW'[-rank:]}C", **attrs)
    assert_close(channels_last, np.moveaxis(want, 1, -1))


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("mode", "theirs"), [("asymmetric", "nearest"), ("tf_half_pixel_for_nn", "nearest-exact")])
def test_nearest_matches_pytorch(rank, mode, theirs):
    rng = np.random.default_rng(rank)
    x, size = random_image(rng, rank), rng.integers(1, 12, rank).tolist()
    attrs = {"method": "nearest_neighbor", "coordinate_transformation_mode": mode, "rounding_method": ""}
    want = functional.interpolate(torch.tensor(x), size, mode=theirs).numpy()
    assert_close(apply(f"image.resize{rank}d", x, size=size, **attrs), want)


@pytest.mark.parametrize(
    ("rounding", "want"),
    [
        ("round", [0, 10, 10, 20, 20, 30, 30]),
        ("round_prefer_ceil", [0, 10, 10, 20, 20, 30, 30]),
        ("round_prefer_floor", [0, 0, 10, 10, 20, 20, 30]),
        ("floor", [0, 0, 10, 10, 20, 20, 30]),
        ("ceil", [0, 10, 10, 20, 20, 30, 30]),
        ("", [0, 10, 10, 20, 20, 30, 30]),
    ],
)
def test_rounding_of_halves(rounding, want):
    attrs = {"method": "nearest_neighbor", "coordinate_transformation_mode": "align_corners"}
    assert apply("image.resize1d", RAMP, size=[7], rounding_method=rounding, **attrs).ravel().tolist() == want


@pytest.mark.parametrize(("mode", "want"), [("half_pixel", 15), ("pytorch_half_pixel", 0), ("align_corners", 0)])
def test_resize_to_one_pixel(mode, want):
    assert apply("image.resize1d", RAMP, size=[1], coordinate_transformation_mode=mode).item() == want


def test_cubic_exclude_matches_pytorch_antialiasing():
    # When it enlarges, PyTorch's antialiased cubic is Keys' kernel with -0.5, renormalised at the edges.
    x = random_image(np.random.default_rng(0), 2)
    want = functional.interpolate(torch.tensor(x), (9, 13), mode="bicubic", antialias=True).numpy()
    assert_close(apply("image.resize2d", x, size=[9, 13], method="cubic", cubic_exclude=1), want)


def test_region_of_a_volume_matches_scipy():
    x = np.random.default_rng(0).standard_normal((4, 5, 6)).astype("float32")
    starts, ends, size = (-0.3, 0.1, 0.2), (0.9, 1.4, 0.7), (5, 4, 3)
    axes = [np.linspace(start, end, n) * (m - 1) for start, end, n, m in zip(starts, ends, size, x.shape)]
    want = ndimage.map_coordinates(x, np.meshgrid(*axes, indexing="ij"), order=1, cval=9)
    attrs = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    assert_close(apply("image.resize3d", x[None, None], size=size, roi=starts + ends, **attrs)[0, 0], want)


def test_integers_are_interpolated_as_floats_and_copied_exactly():
    x = np.array([[[250, 255]]], "uint8")
    attrs = {"size": [3], "coordinate_transformation_mode": "align_corners"}
    assert apply("image.resize1d", x, **attrs).ravel().tolist() == [250, 252, 255]
    assert apply("image.resize1d", x, out_dtype="float32", **attrs).ravel().tolist() == [250, 252.5, 255]
    large = np.array([[[2**60 + 1]]])
    assert apply("image.resize1d", large, size=[2], method="nearest_neighbor").ravel().tolist() == [2**60 + 1] * 2


def test_blocked_channels_and_empty_batch():
    x = np.arange(16, dtype="float32").reshape(1, 2, 2, 2, 2)
    assert_close(apply("nn.upsampling", x, scale_h=2, scale_w=3, layout="NCHW2c"), x.repeat(2, 2).repeat(3, 3))
    assert apply("image.resize2d", np.zeros((0, 1, 2, 2), "float32"), size=[3, 0]).shape == (0, 1, 3, 0)


def test_upsampling_matches_pytorch():
    rng = np.random.default_rng(1)
    image, volume = random_image(rng, 2), random_image(rng, 3)
    want = functional.interpolate(torch.tensor(image), scale_factor=(2, 3), mode="bilinear", align_corners=True).numpy()
    attrs = {"method": "bilinear", "align_corners": True}
    assert_close(apply("nn.upsampling", image, scale_h=2, scale_w=3, **attrs), want)
    assert_close(apply("dyn.nn.upsampling", image, np.float32(2), np.int32(3), scale_h=0, scale_w=0, **attrs), want)

    want = functional.interpolate(torch.tensor(volume), scale_factor=(2, 1, 3), mode="trilinear").numpy()
    assert_close(apply("nn.upsampling3d", volume, scale_d=2, scale_h=1, scale_w=3, method="trilinear"), want)
    scales = np.array([2, 1, 3], "float32")
    assert_close(apply("dyn.nn.upsampling3d", volume, *scales, scale_d=0, scale_h=0, scale_w=0, method="linear"), want)


def test_upsampled_sizes_that_end_in_a_half():
    x, scale = np.zeros((1, 1, 3, 5), "float32"), np.float32(1.5)
    assert apply("nn.upsampling", x, scale_h=1.5, scale_w=0.7).shape == (1, 1, 4, 4)
    assert apply("dyn.nn.upsampling", x, scale, scale, scale_h=0, scale_w=0).shape == (1, 1, 5, 8)


def test_size_and_region_as_inputs():
    size, region = np.array([1, 3]), np.array([0, 0.5, 0, 1], "float32")
    got = apply("dyn.image.resize2d", RAMP[None], size, region, coordinate_transformation_mode="tf_crop_and_resize")
    assert got.ravel().tolist() == [15, 22.5, 30]


@pytest.mark.parametrize(
    ("name", "shape", "attrs", "message"),
    [
        ("image.resize2d", (1, 1, 2, 2), {"size": [2]}, "size must have 2 elements"),
        ("image.resize2d", (1, 1, 2, 2), {"size": [2, -3]}, "negative"),
        ("image.resize2d", (1, 1, 2, 2), {"size": [2, 2], "method": "area"}, "method must be"),
        ("image.resize2d", (1, 1, 2, 2), {"size": [2, 2], "roi": [0.0, 1.0]}, "roi must be 4"),
        ("image.resize2d", (1, 1, 0, 2), {"size": [2, 2]}, "no pixels"),
        ("image.resize2d", (1, 2, 2), {"size": [2, 2]}, "does not fit the layout"),
        ("image.resize1d", (1, 1, 2), {"size": [2**40]}, "limit"),
        ("nn.upsampling", (1, 1, 2, 2), {"scale_h": 2, "scale_w": 0}, "positive"),
    ],
)
def test_refusals(name, shape, attrs, message):
    with pytest.raises(relay.RelayError, match=message):
        apply(name, np.zeros(shape, "float32"), **attrs)
