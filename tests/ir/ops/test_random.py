"""The random operators, against streams recorded from TVM 0.19 and against their distributions."""

import numpy as np
import pytest
from scipy import stats
from support import apply

import relay

KEY = np.uint64([1, 0, 0, 0, 0, 0, 0, 0, 1 << 63, 0])
UNIT = (np.float32(0), np.float32(1))


def test_streams_are_tvms():
    key, words = apply("random.threefry_generate", KEY, out_shape=(2, 3))
    assert key.tolist() == [1, 0, 0, 0, 0, 0, 0, 8, 1 << 63, 0]
    assert words.tolist() == [
        [17177944308465414780, 3733049263667422849, 17198659010121151173],
        [5672677121325786426, 14101498703966615081, 357814971985492536],
    ]
    attrs = {"out_shape": (3,), "out_dtype": "float32"}
    uniform, normal = apply("random.uniform", KEY, *UNIT, **attrs)[1], apply("random.normal", KEY, *UNIT, **attrs)[1]
    assert uniform.tolist() == [0.9903289079666138, 0.8512901067733765, 0.3099318742752075]
    assert normal.tolist() == pytest.approx([1.8078649, -1.9349431, 0.8581984], rel=1e-5)
    assert apply("random.multinomial", KEY, np.float32([1, 0, 2, 1]), num_samples=8)[1].tolist() == [
        3,
        3,
        2,
        2,
        2,
        3,
        2,
        3,
    ]


def test_splitting_a_full_path_makes_a_new_secret():
    secret = [7602150321198221727, 15412652641317731303, 16211062468272592858, 3240094511060302617]
    left, right = apply("random.threefry_split", np.uint64([1, 2, 3, 4, 5, 0, 0, 0, 0, 1 << 63]))
    assert left.tolist() == [*secret, 0, 0, 0, 0, 1 << 62, 0]
    assert right.tolist() == [*secret, 1 << 63, 0, 0, 0, 1 << 62, 0]


def test_a_long_chain_of_splits_never_repeats_a_key():
    key, seen = KEY, set()
    for _ in range(70):
        key, other = apply("random.threefry_split", key)
        seen |= {key.tobytes(), other.tobytes()}
    assert len(seen) == 140


def test_a_counter_that_would_wrap_moves_to_a_new_branch():
    key = KEY.copy()
    key[7] = 2**64 - 3
    assert apply("random.threefry_generate", key, out_shape=(4,))[0].tolist() == [
        1,
        0,
        0,
        0,
        1 << 63,
        0,
        0,
        4,
        1 << 62,
        0,
    ]


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_scalar_and_empty_results(shape):
    assert apply("random.normal", KEY, *UNIT, out_shape=shape, out_dtype="float32")[1].shape == shape


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "distribution"), [("uniform", stats.uniform(2, 3)), ("normal", stats.norm(2, 5))])
def test_distributions(dtype, name, distribution):
    parameters = np.array(2, dtype), np.array(5, dtype)
    _, values = apply(f"random.{name}", KEY, *parameters, out_shape=(20_000,), out_dtype=dtype)
    assert stats.kstest(values, distribution.cdf).pvalue > 0.001


def test_multinomial_follows_each_rows_weights():
    _, draws = apply("random.multinomial", KEY, np.float32([[1, -5, 3], [0, 2, 2]]), num_samples=20_000)
    shares = [np.bincount(row, minlength=3) / row.size for row in draws]
    assert np.allclose(shares, [[0.25, 0, 0.75], [0, 0.5, 0.5]], atol=0.01)


def test_refusals():
    with pytest.raises(relay.RelayError, match="key must be"):
        apply("random.threefry_split", KEY[:9])
    with pytest.raises(relay.RelayError, match="float64 scalars"):
        apply("random.uniform", KEY, *UNIT, out_shape=(1,), out_dtype="float64")
    with pytest.raises(relay.RelayError, match="not empty"):
        apply("random.multinomial", KEY, np.float32([]))
