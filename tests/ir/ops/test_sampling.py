"""Grids, crops and regions of interest, against PyTorch, SciPy and cases worked by hand."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import apply, assert_close
from torch.nn import functional

import relay


def floats(*rows):
    return np.array(rows, "float32")


@pytest.mark.parametrize("align_corners", [True, False])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("rank", "method"), [*product([2, 3], ["nearest", "bilinear"]), (2, "bicubic")])
def test_grid_sample_matches_pytorch(rank, method, padding_mode, align_corners):
    rng = np.random.default_rng([rank, len(method), len(padding_mode), align_corners])
    x = rng.standard_normal((2, 3, *rng.integers(1, 7, rank))).astype("float32")
    grid = rng.uniform(-3, 3, (2, rank, *rng.integers(3, 7, rank))).astype("float32")
    attrs = {"padding_mode": padding_mode, "align_corners": align_corners}
    want = functional.grid_sample(torch.tensor(x), torch.tensor(grid).movedim(1, -1), method, **attrs).numpy()
    assert_close(apply("image.grid_sample", x, grid, method=method, layout="NC" + "DHW"[-rank:], **attrs), want)


@pytest.mark.parametrize("target", ["native", "cuda-sim"])
@pytest.mark.parametrize(
    ("method", "padding_mode"), [("nearest", "border"), ("bilinear", "zeros"), ("bicubic", "reflection")]
)
def test_grid_sample_compiles(method, padding_mode, target, caplog):
    rng = np.random.default_rng(0)
    x, grid = rng.standard_normal((2, 3, 5, 5), "float32"), rng.integers(-12, 13, (2, 2, 4, 6)).astype("float32") / 8
    want = functional.grid_sample(torch.tensor(x), torch.tensor(grid).movedim(1, -1), method, padding_mode, True)
    assert_close(apply("image.grid_sample", x, grid, method=method, padding_mode=padding_mode, target=target), want)
    assert not caplog.records  # Nothing is left to NumPy.


@pytest.mark.parametrize("batch", ["2", "?"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_the_gradient_of_grid_sample_matches_pytorch(method, padding_mode, batch):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((2, 3, 4, 5)), rng.uniform(-1.5, 1.5, (2, 2, 3, 2))
    x, grid = (torch.tensor(each, requires_grad=True) for each in inputs)
    functional.grid_sample(x, grid.movedim(1, -1), method, padding_mode, True).sum().backward()
    function = relay.parse_expr(f"""
    fn (%x: Tensor[({batch}, 3, 4, 5), float64], %grid: Tensor[(2, 2, 3, 2), float64]) {{
      image.grid_sample(%x, %grid, method="{method}", padding_mode="{padding_mode}")
    }}""")
    _, gradients = relay.create_executor().evaluate(relay.transform.gradient(function))(*inputs)
    assert_close(gradients, (x.grad, grid.grad))


def test_zero_padding_does_not_read_the_edge():
    image, grid = np.full((1, 1, 2, 2), np.inf, "float32"), np.full((1, 2, 1, 1), 1e30, "float32")
    assert apply("image.grid_sample", image, grid).item() == 0


def test_affine_grid_matches_pytorch():
    theta = np.random.default_rng(0).standard_normal((3, 2, 3)).astype("float32")
    want = functional.affine_grid(torch.tensor(theta), [3, 1, 4, 5], align_corners=True).movedim(-1, 1).numpy()
    assert_close(apply("image.affine_grid", theta, target_shape=[4, 5]), want)


@pytest.mark.parametrize(("method", "order"), [("nearest_neighbor", 0), ("bilinear", 1)])
def test_crop_and_resize_matches_scipy(method, order):
    rng = np.random.default_rng(order)
    x = rng.standard_normal((3, 6, 7, 1)).astype("float32")
    boxes, images = rng.uniform(-0.2, 1.2, (5, 4)).astype("float32"), rng.integers(0, 3, 5)
    attrs = {"crop_size": [3, 4], "layout": "NHWC", "method": method, "extrapolation_value": 7.0}
    for crop, image, box in zip(apply("image.crop_and_resize", x, boxes, images, **attrs), images, boxes):
        points = np.meshgrid(np.linspace(*box[::2], 3) * 5, np.linspace(*box[1::2], 4) * 6, indexing="ij")
        assert_close(crop[..., 0], ndimage.map_coordinates(x[image, ..., 0], points, order=order, cval=7))


def test_a_crop_of_the_whole_image_never_extrapolates():
    x, boxes = np.ones((1, 1, 8, 14), "float32"), floats([0, 0, 1, 1], [1, 1, 0, 0], [0.4, 0.4, 0, 0])
    for size in range(2, 30):
        assert_close(apply("image.crop_and_resize", x, boxes, np.zeros(3, int), crop_size=[size, size]).min(), 1)


def test_a_crop_of_one_pixel_is_the_centre():
    x = floats([0, 2], [4, 6])[None, None]
    assert apply("image.crop_and_resize", x, floats([0, 0, 1, 1]), np.array([0]), crop_size=[1, 1]).item() == 3


@pytest.mark.parametrize("seed", range(4))
def test_roi_pool_is_adaptive_pooling_of_the_crop(seed):
    rng = np.random.default_rng(seed)
    x, size = rng.standard_normal((2, 3, 9, 11)).astype("float32"), rng.integers(1, 5, 2).tolist()
    (top, bottom), (left, right) = np.sort(rng.integers(0, 9, (2, 2)))
    rois = floats([1, 2 * left, 2 * top, 2 * right, 2 * bottom])
    want = functional.adaptive_max_pool2d(torch.tensor(x[1:, :, top : bottom + 1, left : right + 1]), size).numpy()
    assert_close(apply("vision.roi_pool", x, rois, pooled_size=size, spatial_scale=0.5), want)


def test_an_empty_bin_is_zero():
    x = np.full((1, 1, 2, 2), -5, "float32")
    got = apply("vision.roi_pool", x, floats([0, 0, 0, 3, 3]), pooled_size=[2, 2], spatial_scale=1.0)
    assert got[0, 0].tolist() == [[-5, 0], [0, 0]]


@pytest.mark.parametrize("sample_ratio", [-1, 2])
@pytest.mark.parametrize(("mode", "reduce"), [("avg", np.mean), ("max", np.max)])
def test_roi_align_matches_scipy(mode, reduce, sample_ratio):
    x = np.random.default_rng(0).standard_normal((2, 8, 9, 1)).astype("float32")
    attrs = {"pooled_size": [2, 3], "spatial_scale": 0.5, "sample_ratio": sample_ratio, "layout": "NHWC", "mode": mode}
    got = apply("vision.roi_align", x, floats([1, -1, 3, 17, 10]), **attrs)
    rows, columns = (2, 3) if sample_ratio < 0 else (2, 2)
    ys, xs = np.linspace(1.5, 5, 4 * rows + 1)[1::2], np.linspace(-0.5, 8.5, 6 * columns + 1)[1::2]
    samples = ndimage.map_coordinates(x[1, ..., 0], np.meshgrid(ys, xs, indexing="ij"), order=1, mode="nearest")
    assert_close(got[0, ..., 0], reduce(samples.reshape(2, rows, 3, columns), axis=(1, 3)))


def test_roi_align_is_zero_far_outside():
    x = np.ones((1, 1, 2, 2), "float32")
    got = apply("vision.roi_align", x, floats([0, 0, 0, 8, 2]), pooled_size=[1, 2], spatial_scale=1.0)
    assert got.ravel().tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("roi", "message"),
    [([1, 0, 0, 1, 1], "batch has 1"), ([0, 0, 0, np.nan, 1], "not finite"), ([0, 0, 0, 1e9, 1e9], "limit")],
)
def test_bad_regions_are_refused(roi, message):
    with pytest.raises(relay.RelayError, match=message):
        apply("vision.roi_align", np.ones((1, 1, 2, 2), "float32"), floats(roi), pooled_size=[1, 1], spatial_scale=1.0)
