"""Operators that read, write or mask elements by their position."""

import numpy as np
import pytest
import torch
from support import apply, assert_close

from relay import RelayError

SEEDS = range(6)
MATRIX = np.array([[1, 2, 3], [4, 5, 6]], "float32")


def random_case(seed, least_rank=1):
    """A generator, a tensor, and one of its axes."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rng.integers(2, 5, rng.integers(least_rank, 5))).astype("float32")
    return rng, x, int(rng.integers(-x.ndim, x.ndim))


def ints(values, dtype="int32"):
    return np.array(values, dtype)


@pytest.mark.parametrize(
    ("indices", "attrs", "expected"),
    [
        (ints([-1, 4, 9]), {}, [1, 5, 6]),
        (ints([-1, 2**62 + 3], "int64"), {"mode": "wrap"}, [6, 2]),
        (ints([2**63], "uint64"), {}, [6]),
        (ints(-1), {"axis": -1, "mode": "fast"}, [3, 6]),
        (ints([[1], [0]], "uint8"), {"axis": 0}, [[[4, 5, 6]], [[1, 2, 3]]]),
        (ints([[2, 2], [0, 1]]), {"axis": 1, "batch_dims": 1}, [[3, 3], [4, 5]]),
        (ints([[2, 2], [0, 1]]), {"axis": 1, "batch_dims": -1}, [[3, 3], [4, 5]]),
        (ints([]), {"axis": 1}, [[], []]),
    ],
)
def test_take(indices, attrs, expected):
    assert apply("take", MATRIX, indices, **attrs).tolist() == expected


def test_batches_are_indexed_one_by_one():
    rng = np.random.default_rng(0)
    x, indices = rng.normal(size=(2, 3, 4, 5)), rng.integers(0, 3, (2, 2, 6))
    taken = [np.take(x[batch], indices[batch], axis=1) for batch in range(2)]
    assert_close(apply("take", x, indices, axis=2, batch_dims=1), np.stack(taken))
    gathered = [[x[batch, row, column] for row, column in indices[:, batch].T] for batch in range(2)]
    assert_close(apply("gather_nd", x, indices, batch_dims=1), np.array(gathered))


@pytest.mark.parametrize("seed", SEEDS)
def test_gather_and_scatter_match_torch(seed):
    rng, x, axis = random_case(seed)
    shape = list(x.shape)
    shape[axis] = 5
    indices, updates = rng.integers(0, x.shape[axis], shape), rng.normal(size=shape).astype("float32")
    t, index, source = map(torch.tensor, (x, indices, updates))
    assert_close(apply("gather", x, indices, axis=axis), t.gather(axis, index).numpy())
    for ours, theirs in {"add": "sum", "mul": "prod", "min": "amin", "max": "amax"}.items():
        result = apply("scatter_elements", x, indices - x.shape[axis], updates, axis=axis, reduction=ours)
        assert_close(result, t.scatter_reduce(axis, index, source, theirs).numpy())


@pytest.mark.parametrize("seed", SEEDS)
def test_coordinates_match_torch(seed):
    rng, x, _ = random_case(seed)
    indices = rng.integers(-2, 2, (rng.integers(1, x.ndim + 1), 3, 2))
    t, index = torch.tensor(x), tuple(torch.tensor(indices))
    assert_close(apply("gather_nd", x, indices), t[index].numpy())
    assert_close(apply("adv_index", (x, indices[0, :, :1], *indices[1:])), t[index[0][:, :1], *index[1:]].numpy())
    added = apply("scatter_nd", x, indices, t[index].numpy(), mode="add")
    assert_close(added, t.index_put(index, t[index], accumulate=True).numpy())
    assert_close(apply("argwhere", x > 0), (t > 0).nonzero().int().numpy())


def test_repeated_indices_apply_in_order():
    inputs = MATRIX[0], ints([0, 0]), np.array([3, 8], "float32")
    assert apply("scatter_elements", *inputs).tolist() == [8, 2, 3]
    assert apply("scatter_elements", *inputs, reduction="mean").tolist() == [5, 2, 3]


def test_updates_may_be_longer_than_indices():
    assert apply("scatter_elements", MATRIX, ints([[2], [0]]), -MATRIX, axis=1).tolist() == [[1, 2, -1], [-4, 5, 6]]


def test_gather_nd_takes_float_coordinates():
    assert apply("gather_nd", MATRIX, np.array([1.0, 2.5])).item() == 6


def test_one_hot():
    on, off = np.array(5, "float32"), np.array(1, "float32")
    assert apply("one_hot", ints([1, -1, 2]), on, off, depth=2).tolist() == [[1, 5], [1, 1], [1, 1]]
    assert_close(apply("one_hot", ints([1]), on, off, depth=2, axis=0, dtype="int8"), ints([[1], [5]], "int8"))
    assert np.flatnonzero(apply("one_hot", ints(3, "int8"), on, off, depth=300) == 5).tolist() == [3]


def test_sequences():
    assert apply("reverse_sequence", MATRIX, ints([2, 9])).tolist() == [[2, 1, 3], [6, 5, 4]]
    by_column = apply("reverse_sequence", MATRIX, ints([0, 2, -1]), seq_axis=0, batch_axis=-1)
    assert by_column.tolist() == [[1, 5, 3], [4, 2, 6]]
    assert apply("sequence_mask", MATRIX, ints([0, 1, 2]), mask_value=-1).tolist() == [[-1, 2, 3], [-1, -1, 6]]
    assert apply("sequence_mask", ints(MATRIX), np.array([1.0, 2.0]), axis=1).tolist() == [[1, 0, 0], [4, 5, 0]]


@pytest.mark.parametrize("seed", SEEDS)
def test_diagonals_match_torch(seed):
    rng, x, _ = random_case(seed, least_rank=2)
    t, k = torch.tensor(x), int(rng.integers(-1, 2))
    assert_close(apply("trilu", x, ints(k)), t.triu(k).numpy())
    assert_close(apply("trilu", x, ints(k), upper=False), t.tril(k).numpy())
    diagonal = -t.diagonal(k, -2, -1)
    expected = t.diagonal_scatter(diagonal, k, -2, -1)
    assert_close(apply("matrix_set_diag", x, diagonal.numpy(), k1=k, k2=k), expected.numpy())


def test_short_diagonals_are_aligned():
    x, band = np.zeros((3, 3), "int32"), ints([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    assert apply("matrix_set_diag", x, band, k1=-1, k2=1).tolist() == [[4, 2, 0], [7, 5, 3], [0, 8, 6]]
    swapped = apply("matrix_set_diag", x, band, k1=-1, k2=1, super_diag_right_align=False, sub_diag_right_align=True)
    assert swapped.tolist() == [[4, 1, 0], [8, 5, 2], [0, 9, 6]]


def test_index_arithmetic():
    assert apply("unravel_index", ints([22, 41, 43]), ints([7, 6])).tolist() == [[3, 6, 0], [4, 5, 1]]
    assert apply("unravel_index", ints(5), ints([2, 3])).tolist() == [1, 2]
    assert apply("invert_permutation", ints([2, 0, 1])).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("take", [MATRIX, ints(6)], {"mode": "fast"}, "index 6 is out of range"),
        ("take", [MATRIX[:0], ints(0)], {"axis": 0}, "out of range"),
        ("take", [MATRIX, MATRIX], {}, "integers"),
        ("take", [MATRIX, ints([0])], {"axis": 1, "batch_dims": 1}, "must have shape"),
        ("gather", [MATRIX, ints([[-4], [0]])], {"axis": 1}, "index -4 is out of range"),
        ("gather", [MATRIX, ints([[0]])], {"axis": 1}, "must have shape"),
        ("gather_nd", [MATRIX, ints([0, 3])], {}, "index 3 is out of range"),
        ("gather_nd", [MATRIX, ints([0, 0, 0])], {}, "too few axes"),
        ("adv_index", [(MATRIX, ints([2]))], {}, "out of range"),
        ("scatter_elements", [MATRIX[0], ints([0, 1, 3]), MATRIX[1]], {}, "out of range"),
        ("scatter_elements", [MATRIX[0], ints([0, 1]), MATRIX[1, :1]], {}, "must cover"),
        ("scatter_nd", [MATRIX, ints([2]), MATRIX[0]], {}, "out of range"),
        ("scatter_nd", [MATRIX, ints([0]), MATRIX[0]], {"mode": "mean"}, "mode must be"),
        ("sequence_mask", [MATRIX, ints([0, 0])], {}, "must have shape"),
        ("matrix_set_diag", [MATRIX, MATRIX[0, :1]], {}, "longest diagonal"),
        ("matrix_set_diag", [MATRIX, MATRIX[0]], {"k1": 3, "k2": 3}, "lacks"),
        ("unravel_index", [ints(0), ints([0])], {}, "positive"),
        ("invert_permutation", [ints([1, 1])], {}, "not a permutation"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, *inputs, **attrs)
