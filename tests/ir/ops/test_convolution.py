import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import apply, assert_close

from relay.interp.kernels import convolution
from relay.ir.errors import RelayError

T = torch.from_numpy


def ints(rng, low, high, count):
    return tuple(rng.integers(low, high + 1, count).tolist())


def torch_pad(x, padding):
    rank = len(padding) // 2
    return F.pad(x, [padding[axis + side] for axis in reversed(range(rank)) for side in (0, rank)])


def permuted(array, source, target):
    return np.einsum(f"{source}->{target}", array)


@pytest.mark.parametrize("seed", range(36))
def test_convolution_agrees_with_pytorch(seed, monkeypatch):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    monkeypatch.setattr(convolution, "_PIECE_BYTES", 0)
    monkeypatch.setattr(convolution, "_LEAST_POSITIONS", int(rng.choice([1, 5, 30, 1000])))
    batch, groups, inputs, outputs = ints(rng, 1, 3, 4)
    size, strides, dilation = ints(rng, 1, 3, rank), ints(rng, 1, 3, rank), ints(rng, 1, 2, rank)
    padding = ints(rng, -1, 2, 2 * rank)
    x = rng.normal(size=(batch, groups * inputs, *ints(rng, 7, 9, rank)))
    w = rng.normal(size=(groups * outputs, inputs, *size))
    want = getattr(F, f"conv{rank}d")(torch_pad(T(x), padding), T(w), None, strides, 0, dilation, groups).numpy()
    data, weight = "NC" + "DHW"[-rank:], "OI" + "DHW"[-rank:]
    layouts = ["".join(rng.permutation(list(letters))) for letters in (data, weight, data)]
    got = apply(
        f"nn.conv{rank}d",
        permuted(x, data, layouts[0]),
        permuted(w, weight, layouts[1]),
        strides=strides,
        padding=padding,
        dilation=dilation,
        groups=groups,
        **dict(zip(("data_layout", "kernel_layout", "out_layout"), layouts)),
    )
    assert_close(got, permuted(want, data, layouts[2]))


@pytest.mark.parametrize("seed", range(18))
def test_transposed_convolution_agrees_with_pytorch(seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    batch, groups, inputs, outputs = ints(rng, 1, 3, 4)
    strides, dilation, padding = ints(rng, 1, 3, rank), ints(rng, 1, 2, rank), ints(rng, 0, 1, rank)
    extra = tuple(int(rng.integers(stride)) for stride in strides)
    x = rng.normal(size=(batch, groups * inputs, *ints(rng, 3, 5, rank)))
    w = rng.normal(size=(groups * inputs, outputs, *ints(rng, 1, 3, rank)))
    want = getattr(F, f"conv_transpose{rank}d")(T(x), T(w), None, strides, padding, extra, groups, dilation)
    attrs = {"strides": strides, "padding": padding, "output_padding": extra, "dilation": dilation, "groups": groups}
    assert_close(apply(f"nn.conv{rank}d_transpose", x, w, **attrs), want.numpy())


@pytest.mark.parametrize("seed", range(8))
def test_backward_weight_agrees_with_autograd(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(convolution, "_PIECE_BYTES", 0)
    monkeypatch.setattr(convolution, "_LEAST_POSITIONS", 10 ** (seed % 4))
    batch, groups, inputs, outputs = ints(rng, 1, 3, 4)
    size, strides, dilation, padding = ints(rng, 1, 3, 2), ints(rng, 1, 3, 2), ints(rng, 1, 2, 2), ints(rng, 0, 2, 4)
    x = rng.normal(size=(batch, groups * inputs, 7, 8))
    w = torch.zeros(groups * outputs, inputs, *size, dtype=torch.float64, requires_grad=True)
    y = F.conv2d(torch_pad(T(x), padding), w, None, strides, 0, dilation, groups)
    grad = rng.normal(size=y.shape)
    y.backward(T(grad))
    attrs = {"strides": strides, "padding": padding, "dilation": dilation, "groups": groups, "kernel_size": size}
    got = apply("nn.conv2d_backward_weight", grad, x, kernel_layout="NCHW", out_layout="OIHW", **attrs)
    assert_close(got, w.grad.numpy())


def test_blocked_layouts():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 6, 5, 5)), rng.normal(size=(8, 6, 3, 2))
    got = apply(
        "nn.contrib_conv2d_NCHWc",
        x.reshape(2, 2, 3, 5, 5).transpose(0, 1, 3, 4, 2),
        w.reshape(2, 4, 2, 3, 3, 2).transpose(0, 2, 4, 5, 3, 1),
        data_layout="NCHW3c",
        kernel_layout="OIHW3i4o",
        out_layout="NCHW4c",
    )
    assert_close(got, F.conv2d(T(x), T(w)).numpy().reshape(2, 2, 4, 3, 4).transpose(0, 1, 3, 4, 2))


def test_other_forms_of_a_grouped_weight():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(1, 3, 4, 4)), rng.normal(size=(6, 1, 2, 2))
    want = F.conv2d(T(x), T(w), groups=3).numpy()
    assert_close(apply("nn.conv2d", x, w.reshape(3, 2, 2, 2), groups=3, channels=6, kernel_size=(2, 2)), want)
    assert_close(apply("nn.conv2d", x, w.reshape(3, 2, 1, 2, 2), groups=3, kernel_layout="GOIHW"), want)


@pytest.mark.parametrize(
    ("dtype", "out_dtype"), [("int8", "int8"), ("uint8", "int32"), ("int16", "int32"), ("int64", "int64")]
)
def test_integers_are_exact_and_wrap(dtype, out_dtype):
    rng, info = np.random.default_rng(0), np.iinfo(dtype)
    x, w = (rng.integers(info.min, info.max, (1, 600, length), dtype) for length in (3, 2))
    exact = [(x[..., at : at + 2].astype(object) * w.astype(object)).sum() % 2**64 for at in range(2)]
    want = np.array([[exact]], np.uint64).astype(out_dtype)
    np.testing.assert_array_equal(apply("nn.conv1d", x, w, out_dtype=out_dtype), want)


def test_float16_accumulates_in_float32():
    ones = np.ones((1, 4096, 1), "float16")
    assert apply("nn.conv1d", ones, ones).item() == 4096


def test_empty_tensors():
    assert apply("nn.conv1d", np.ones((0, 2, 5)), np.ones((3, 2, 2))).shape == (0, 3, 4)
    assert apply("nn.conv1d", np.ones((1, 0, 3)), np.ones((1, 0, 2))).tolist() == [[[0, 0]]]
    assert apply("nn.conv1d_transpose", np.ones((0, 2, 5)), np.ones((2, 3, 2))).shape == (0, 3, 6)


def test_winograd_transform_is_lavin_and_grays_up_to_the_order_and_sign_of_rows():
    w = np.random.default_rng(0).normal(size=(2, 4, 3, 3, 3))
    g = np.array([[1, 0, 0], [0.5, -0.5, 0.5], [0.5, 0.5, 0.5], [0, 0, 1]])
    for weight, rank, formula in [
        (w[:, :, 0], 2, "ah,bw,oihw->aboi"),
        (w[:, :, :2], 3, "ah,bw,oidhw->abdoi"),
        (w, 3, "cd,ah,bw,oidhw->caboi"),
    ]:
        got = apply(f"nn.contrib_conv{rank}d_winograd_weight_transform", weight, tile_size=2)
        assert_close(got, np.einsum(formula, *[g] * formula.count(","), weight))


def test_gemm_transform_pads_and_tiles():
    w = np.arange(1, 7).reshape(1, 1, 2, 3)
    got = apply("nn.contrib_conv2d_gemm_weight_transform", w.astype("float32"), tile_N=2, tile_K=2)
    assert got.shape == (2, 4, 2, 2) and not got[:, 1:].any()
    assert got[:, 0].tolist() == [[[1, 2], [4, 5]], [[3, 0], [6, 0]]]
    narrow = apply("nn.contrib_conv2d_gemm_weight_transform", w.astype("int8"), tile_N=2, tile_K=2)
    np.testing.assert_array_equal(narrow, got.mT)


def test_a_back_ends_convolution_says_why_it_cannot_run():
    x, w = np.ones((1, 2, 5, 5)), np.ones((4, 4, 3, 2))
    with pytest.raises(RelayError, match="private"):
        apply("nn.contrib_conv2d_winograd_without_weight_transform", x, w, tile_size=2, channels=3, kernel_size=(3, 3))


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"strides": (0, 1)}, "strides must be positive"),
        ({"strides": (1,)}, "strides must have 2"),
        ({"padding": (1, 1, 1)}, "padding must have"),
        ({"dilation": (9, 1)}, "does not fit"),
        ({"groups": 0}, "groups must be positive"),
        ({"groups": 2}, "takes 8"),
        ({"groups": 3}, "do not divide"),
        ({"channels": 5}, "channels is 5"),
        ({"kernel_size": (2, 3)}, "kernel_size"),
        ({"data_layout": "NCW"}, "different axes"),
        ({"data_layout": "NCHW4c"}, "does not fit the layout"),
        ({"padding": (2**30,), "strides": (2**40, 2**40)}, "past the limit"),
    ],
)
def test_refusals(attrs, message):
    with pytest.raises(RelayError, match=message):
        apply("nn.conv2d", np.ones((1, 4, 5, 5)), np.ones((6, 4, 3, 3)), **attrs)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    ("shape", "channels", "groups"),
    [
        *[((2, 24, *sides), 16, 1) for sides in [(5, 7), (1, 9), (9, 1)]],
        *[((2, 6, *sides), 4, 2) for sides in [(1, 1), (70, 90), (2, 1500)]],
    ],
)
def test_the_usual_window_matches_torch(shape, channels, groups, dtype):
    generator = np.random.default_rng(0)
    x = generator.integers(-9, 9, shape[::-1]).astype(dtype).T
    w = generator.integers(-9, 9, (channels, shape[1] // groups, 3, 3)).astype(dtype)
    expected = torch.conv2d(torch.tensor(x).double(), torch.tensor(w).double(), padding=1, groups=groups)
    np.testing.assert_array_equal(apply("nn.conv2d", x, w, padding=[1, 1], groups=groups), expected)
