import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import apply, assert_close

from relay.ir.errors import RelayError


def random_pool(rng, rank):
    """Attributes for which PyTorch and TVM agree on the number of windows: none starts in the padding at the end."""
    size = rng.integers(3, 5, rank)
    return {
        "pool_size": size.tolist(),
        "strides": rng.integers(1, 3, rank).tolist(),
        "padding": rng.integers(0, 2, rank).tolist(),
        "ceil_mode": bool(rng.integers(2)),
    }


def torch_pool(kind, x, pool_size, strides, **attrs):
    return getattr(F, f"{kind}_pool{len(pool_size)}d")(x, pool_size, strides, **attrs)


def variant(rng, kind, rank):
    if kind == "max":
        return {"dilation": rng.integers(1, 3, rank).tolist()}
    return {"count_include_pad": bool(rng.integers(2))}


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("seed", range(18))
def test_pools_agree_with_pytorch(kind, seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    x = rng.normal(size=(2, 3, *rng.integers(7, 14, rank)))
    attrs = random_pool(rng, rank) | variant(rng, kind, rank)
    want = torch_pool(kind, torch.from_numpy(x), **attrs).numpy()
    assert_close(apply(f"nn.{kind}_pool{rank}d", x, **attrs), want)
    last = apply(f"nn.{kind}_pool{rank}d", np.moveaxis(x, 1, -1), layout=f"N{'DHW'[-rank:]}C", **attrs)
    assert_close(last, np.moveaxis(want, 1, -1))


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("seed", range(8))
def test_gradients_agree_with_autograd_even_on_ties(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4, (2, 2, 8, 9)).astype("float64")
    attrs, leaf = random_pool(rng, 2) | variant(rng, kind, 2), torch.from_numpy(x).requires_grad_()
    y = torch_pool(kind, leaf, **attrs)
    grad = rng.normal(size=y.shape)
    y.backward(torch.from_numpy(grad))
    assert_close(apply(f"nn.{kind}_pool2d_grad", grad, x, **attrs), leaf.grad.numpy())


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("seed", range(9))
def test_adaptive_pools_agree_with_pytorch(kind, seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    x, size = rng.normal(size=(2, 3, *rng.integers(1, 12, rank))), rng.integers(1, 8, rank).tolist()
    want = getattr(F, f"adaptive_{kind}_pool{rank}d")(torch.from_numpy(x), size).numpy()
    assert_close(apply(f"nn.adaptive_{kind}_pool{rank}d", x, output_size=size), want)


def test_global_pools_in_a_blocked_layout():
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 5, 2))
    assert_close(apply("nn.global_max_pool2d", x, layout="NCHW2c"), x.max((2, 3), keepdims=True))
    assert_close(apply("nn.global_avg_pool2d", x, layout="NCHW2c"), x.mean((2, 3), keepdims=True))


def test_integer_averages_round_towards_zero_and_do_not_overflow():
    x = np.array([[[-3, -4, 127, 126]]], "int8")
    assert apply("nn.avg_pool1d", x, pool_size=[2], strides=[2]).tolist() == [[[-3, 126]]]


def test_windows_without_data():
    x, attrs = np.array([[[-np.inf, 2]]], "float32"), {"pool_size": [1], "padding": [1, 0]}
    assert apply("nn.max_pool1d", x, **attrs).tolist() == [[[np.finfo("float32").min, -np.inf, 2]]]
    assert apply("nn.avg_pool1d", x, **attrs).tolist() == [[[0, -np.inf, 2]]]
    assert apply("nn.max_pool1d", x[:0], **attrs).shape == (0, 1, 3)


def test_a_huge_window_costs_no_more_than_its_data():
    x = np.array([[[1.0, 3.0]]])
    assert apply("nn.avg_pool1d", x, pool_size=[2**40 + 1], padding=[2**39]).tolist() == [[[2, 2]]]


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"pool_size": (2,)}, "pool_size must have 2"),
        ({"pool_size": (0, 2)}, "must be positive"),
        ({"pool_size": (9, 2)}, "does not fit"),
        ({"layout": "NCW"}, "no axis H"),
        ({"layout": "NHW2w"}, "must not split"),
        ({"out_layout": "NHWC"}, "out_layout"),
    ],
)
def test_refusals(attrs, message):
    with pytest.raises(RelayError, match=message):
        apply("nn.max_pool2d", np.ones((1, 1, 4, 4)), **{"pool_size": (2, 2)} | attrs)
