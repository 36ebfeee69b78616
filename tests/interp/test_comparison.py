"""When two values count as the same."""

import numpy as np
import pytest

from relay.interp.comparison import compare_tensors, find_difference
from relay.interp.tolerance import Tolerance

SCALED = Tolerance(is_scaled=True)


def count_wrong(actual, expected, tolerance=SCALED):
    return compare_tensors(actual, expected, tolerance).wrong


@pytest.mark.parametrize(
    ("dtype", "mask"),
    [
        *(("float32", mask) for mask in (-100, -1e4, -1e9, 1e9, np.finfo("float32").min, -np.inf)),
        ("float16", -65504),
        ("float64", -1e300),
    ],
)
@pytest.mark.parametrize("visible", [1, 5, 400, 500])
def test_a_mask_hides_no_error(dtype, mask, visible):
    scores = np.random.default_rng(0).normal(0, 2, 1000)
    expected = (scores + np.where(np.arange(1000) < visible, 0, mask)).astype(dtype)
    wrong, rounded = expected.copy(), expected.copy()
    wrong[0] += 0.1 if dtype == "float16" else 0.002
    rounded[:visible] = np.nextafter(rounded[:visible], 0)
    assert (count_wrong(wrong, expected), count_wrong(rounded, expected)) == (1, 0)


@pytest.mark.parametrize("expected", [[0, 0, -1e9, -1e9, -1e9], [1, 0, -1e4, -1e4, -1e9, -1e9, -2e9, -2e9, -2e9]])
def test_nor_do_a_bare_mask_and_masks_that_add_up(expected):
    expected = np.float32(expected)
    assert count_wrong(expected + np.float32(0.01) * (expected == 0), expected) == (expected == 0).sum()


@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e-7), ("float32", 1e-30), ("float16", 1e-5)])
def test_small_values_are_not_zeros(dtype, size):
    small = (np.array([3, -5, 9]) * size).astype(dtype)
    assert count_wrong(small * 0, small) == count_wrong(small, small * 0) == count_wrong(-small, small) == 3
    assert count_wrong(np.nextafter(small, 0), small) == 0


@pytest.mark.parametrize("scale", [1e-12, 1, 1e3, 1e12])
@pytest.mark.parametrize("activation", [np.positive, lambda x: np.maximum(x, 0), np.tanh])
def test_sums_that_cancel_agree_at_any_scale(scale, activation):
    data, weights = np.random.default_rng(0).normal(size=(2, 300, 300)).astype("float32")
    narrow, wide = activation(data @ weights / 17), activation(data.astype("float64") @ weights / 17)
    assert count_wrong(narrow * np.float32(scale), wide * scale) == 0


def test_a_golden_file_keeps_its_fixed_absolute_tolerance():
    expected = np.float32([0, 1e6, 1e6])
    assert [count_wrong(np.float32([error, 1e6, 1e6]), expected, Tolerance()) for error in (9e-7, 2e-6)] == [0, 1]


def test_the_first_difference_of_a_tuple_is_told_by_its_worst_element():
    ours, theirs = (np.int8(1), (np.int8([1, 2, 3]),)), (np.int8(1), (np.int16([0, 2, 9]),))
    assert find_difference(ours, theirs, SCALED) == "found Tensor[(3), int8] where Tensor[(3), int16] is expected"
    problem = "2 of 3 elements are off, by up to 6: [2] is 3i8 where 9i16 is expected"
    assert find_difference(ours, theirs, SCALED, same_dtypes=False) == problem
