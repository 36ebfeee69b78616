import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import apply

from relay.ir.errors import RelayError

same = np.testing.assert_array_equal
X = np.arange(2 * 8 * 4 * 6, dtype="float32").reshape(2, 8, 4, 6)
ZERO = np.array(0, "float32")


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("seed", range(6))
def test_pads_agree_with_numpy(mode, seed):
    rng = np.random.default_rng(seed)
    x, widths = rng.normal(size=rng.integers(2, 5, 3)), rng.integers(-1, 7, (3, 2))
    want = np.pad(x, widths.clip(0), mode, **{"constant_values": 7} if mode == "constant" else {})
    want = want[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in widths)]
    same(apply("nn.pad", x, np.array(7, "int32"), pad_width=widths.tolist(), pad_mode=mode), want)
    same(apply("dyn.nn.pad", x, widths, np.array(7.0), pad_mode=mode), want)


def test_a_cut_may_reach_into_the_padding_of_the_other_side():
    assert apply("nn.pad", X[0, 0, 0], ZERO + 9, pad_width=[[-7, 3]]).tolist() == [9, 9]
    assert apply("nn.pad", X[0, 0, 0], ZERO + 9, pad_width=[[3, -7]]).tolist() == [9, 9]


@pytest.mark.parametrize("mode", ["SYMMETRIC", "REFLECT"])
def test_mirror_pad(mode):
    widths = [[0, 0], [1, 0], [3, 9], [0, 2]]
    same(apply("nn.mirror_pad", X, mode=mode, pad_width=widths), np.pad(X, widths, mode.lower()))


def test_dilate():
    want = np.full((2, 8, 7, 16), -1, "float32")
    want[:, :, ::2, ::3] = X
    same(apply("nn.dilate", X, strides=[1, 1, 2, 3], dilation_value=-1.0), want)


def test_depth_and_space():
    same(apply("nn.depth_to_space", X, block_size=2, mode="CRD"), F.pixel_shuffle(torch.from_numpy(X), 2).numpy())
    corners = np.concatenate([X[:, :, row::2, column::2] for row in (0, 1) for column in (0, 1)], 1)
    same(apply("nn.space_to_depth", X, block_size=2), corners)
    same(apply("nn.depth_to_space", np.moveaxis(corners, 1, 3), block_size=2, layout="NHWC"), np.moveaxis(X, 1, 3))


def test_batch_and_space():
    widths = [[1, 0], [0, 2]]
    padded = np.pad(X, [[0, 0], *widths, [0, 0]], constant_values=5)
    want = np.concatenate([padded[:, row::3, column::2] for row in range(3) for column in range(2)])
    same(apply("nn.space_to_batch_nd", X, block_shape=[3, 2], paddings=widths, pad_value=5.0), want)
    same(apply("nn.batch_to_space_nd", want, block_shape=[3, 2], crops=widths), X)


def test_layout_transform():
    blocked = apply("layout_transform", X, src_layout="NCHW", dst_layout="NHWC3c")
    assert blocked.shape == (2, 4, 6, 3, 3)
    same(blocked[..., 1, 2], X[:, 5])
    assert not blocked[..., 2, 2].any()
    again = apply("layout_transform", blocked, src_layout="NHWC3c", dst_layout="C2nNHW")
    same(again[:8, :, 0], X.swapaxes(0, 1))


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("nn.pad", (X, ZERO), {"pad_width": [[1, 1]]}, "4 elements"),
        ("nn.pad", (X[0, 0, 0], ZERO), {"pad_width": [[-4, -3]]}, "cuts more"),
        ("nn.pad", (X[0, 0, 0], X), {"pad_width": [[1, 1]]}, "one value"),
        ("nn.pad", (X[0, 0, 0, :0], ZERO), {"pad_width": [[1, 1]], "pad_mode": "edge"}, "no elements"),
        ("dyn.nn.pad", (X[0, 0, 0], np.array([[0, 2**50]]), ZERO), {}, "past the limit"),
        ("nn.mirror_pad", (X[0, 0, 0],), {"pad_width": [[-1, 1]]}, "negative"),
        ("nn.space_to_batch_nd", (X,), {"block_shape": [3], "paddings": [[0, 0]]}, "do not divide"),
        ("nn.batch_to_space_nd", (X,), {"block_shape": [3], "crops": [[0, 0]]}, "does not divide"),
        ("layout_transform", (X,), {"src_layout": "NCHH", "dst_layout": "NCHW"}, "twice"),
        ("layout_transform", (X,), {"src_layout": "NCHW", "dst_layout": "NCHWc"}, "not a layout"),
        ("layout_transform", (X,), {"src_layout": "NCH4c", "dst_layout": "NCH"}, "block c has size 4"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, *inputs, **attrs)
