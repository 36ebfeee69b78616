import itertools
import tracemalloc

import numpy as np
import pytest
from support import apply, assert_close

from relay.interp.kernels.products import batch_matmul
from relay.ir.errors import RelayError


@pytest.mark.parametrize(("flip_a", "flip_b"), list(itertools.product([False, True], repeat=2)))
def test_products_agree_with_einsum(flip_a, flip_b):
    rng, flips = np.random.default_rng(0), {"transpose_a": flip_a, "transpose_b": flip_b}
    a, b = rng.normal(size=(3, 4, 5)), rng.normal(size=(3, 5, 6))
    for left, right in [(a, b), (a[:1], b), (a, b[:1]), (a[:1], np.broadcast_to(b[:1], b.shape)), (a[:0], b[:0])]:
        got = apply("nn.batch_matmul", left.mT if flip_a else left, right.mT if flip_b else right, **flips)
        assert_close(got, np.einsum("...ik,...kj->...ij", left, right))
    got = apply("nn.matmul", a.mT if flip_a else a, b[0].T if flip_b else b[0], **flips)
    assert_close(got, np.einsum("bik,kj->bij", a, b[0]))


@pytest.mark.parametrize("shape", [(5,), (2, 5), (2, 3, 5), (0, 5), (2, 0)])
def test_dense(shape):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=shape), rng.normal(size=(4, shape[-1]))
    assert_close(apply("nn.dense", x, w, units=4), np.einsum("...k,uk->...u", x, w))


@pytest.mark.parametrize("layout", ["NC", "NC2n"])
def test_packed_dense(layout):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(3, 5)), rng.normal(size=(6, 5))
    assert_close(apply("nn.contrib_dense_pack", x, w.reshape(3, 2, 5).mT, weight_layout=layout), x @ w.T)


@pytest.mark.parametrize("value", [2**12 + 1, 2**27 + 1])
def test_integers_just_past_what_a_float_holds_are_exact(value):
    x = np.array([[value]], "int64")
    assert apply("nn.dense", x, -x).item() == -value * value


def test_integers_wrap_in_the_dtype_of_the_result():
    x, w = np.array([[200, 100]], "uint8"), np.array([[-3, 1]], "int8")
    assert apply("nn.dense", x, w, out_dtype="int32").item() == -500
    assert apply("nn.dense", x, w).item() == -500 % 256


def test_a_transposed_and_broadcast_weight_is_not_copied():
    weight = np.ones((512, 1024), "float32")
    x, view = np.ones((4, 2, 1024), "float32"), np.broadcast_to(weight.T, (4, 1024, 512))
    tracemalloc.start()
    try:
        batch_matmul(x, view, out_dtype="", transpose_a=False, transpose_b=False)
        assert tracemalloc.get_traced_memory()[1] < weight.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "a", "b", "attrs", "message"),
    [
        ("nn.dense", (2, 3), (4, 5), {}, "3 and 5"),
        ("nn.dense", (2, 3), (4, 3), {"units": 5}, "units is 5"),
        ("nn.dense", (), (4, 3), {}, "rank 1"),
        ("nn.matmul", (3,), (3, 4), {"transpose_a": True}, "rank 2"),
        ("nn.batch_matmul", (2, 3, 4), (3, 4, 5), {}, "batch sizes 2 and 3"),
        ("nn.batch_matmul", (1, 2, 3), (1, 5, 3), {}, "fit with transpose_b=True"),
    ],
)
def test_refusals(name, a, b, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, np.ones(a), np.ones(b), **attrs)
