"""Reductions, scans, sorting and `einsum`."""

import numpy as np
import pytest
import torch
from support import apply, assert_close

from relay import RelayError

SEEDS = range(6)


def random_case(seed):
    """A generator, a tensor with many ties, and one of its axes."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-3, 4, rng.integers(2, 5, rng.integers(1, 5))).astype("float32")
    return rng, x, int(rng.integers(-x.ndim, x.ndim))


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_reductions_match_torch(seed):
    rng, x, _ = random_case(seed)
    t, keep = torch.tensor(x), bool(seed % 2)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    others = [axis - x.ndim for axis in range(x.ndim) if axis not in axes]
    for choice in ({"axis": axes, "keepdims": keep}, {"axis": others, "keepdims": keep, "exclude": True}):
        for name, reference in (("sum", t.sum), ("mean", t.mean), ("max", t.amax), ("min", t.amin)):
            assert_close(apply(name, x, **choice), reference(axes, keep).numpy())
        assert_close(apply("all", x > -3, **choice), (t > -3).all(axes, keep).numpy())
        assert_close(apply("any", x > 2, **choice), (t > 2).any(axes, keep).numpy())
        variance = apply("variance", x, t.mean(axes, True).numpy(), unbiased=keep, **choice)
        assert_close(variance, t.var(axes, correction=int(keep), keepdim=keep).numpy())
    assert_close(apply("prod", x, axis=axes[:1]), t.prod(axes[0]).numpy())


def test_excluding_every_axis_reduces_nothing():
    x = np.array([1, 2], "float32")
    for name in ("sum", "mean", "max"):
        assert_close(apply(name, x, axis=[0], exclude=True), x)
    assert apply("argmax", x, axis=[0], exclude=True).tolist() == [0, 0]


def test_dtypes_are_kept_and_narrow_ones_accumulate_wide():
    assert_close(apply("sum", np.array([100, 100], "int8")), np.array(-56, "int8"))
    assert_close(apply("mean", np.array([-3, -4], "int32")), np.array(-3, "int32"))
    assert apply("mean", np.array([200, 100], "uint8")).item() == 44 // 2
    assert apply("mean", np.eye(16, dtype="uint8")).item() == 16 // 256
    assert apply("sum", np.tri(3, k=-1, dtype="bool"), axis=[1]).tolist() == [False, True, True]
    assert apply("sum", np.ones((4096, 2), "float16"), axis=[0]).tolist() == [4096, 4096]
    assert apply("mean", np.full(70_000, 2, "float16")).tolist() == 2
    assert apply("cumsum", np.ones(4096, "float16"))[-1] == 4096


def test_reductions_of_nothing():
    expected = {"sum": 0, "prod": 1, "max": -np.inf, "min": np.inf}
    assert {name: apply(name, zeros(0)).item() for name in expected} == expected
    assert apply("max", zeros(0, dtype="int8")).item() == -128
    assert apply("argmax", zeros(0, 3), axis=[1]).shape == (0,)


def test_positions_count_over_the_reduced_axes():
    x = np.array([[[1, 9], [5, 0]], [[5, 0], [5, 9]]], "float32")
    assert apply("argmax", x, axis=[1, 0]).tolist() == [1, 0]
    assert apply("argmax", x, axis=[0, 1], select_last_index=True, keepdims=True).tolist() == [[[3, 3]]]
    assert_close(apply("argmin", x), np.array(3, "int32"))


def test_collapse_sum():
    x = np.arange(24, dtype="float32").reshape(2, 3, 4)
    for shape in [(), (4,), (3, 1), (1, 3, 1), (2, 3, 4)]:
        expected = torch.tensor(x).sum_to_size(shape).numpy()
        assert_close(apply("collapse_sum_like", x, zeros(*shape)), expected)
        assert_close(apply("collapse_sum_to", x, np.array(shape, "int32")), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_scans_and_sorts_match_torch(seed):
    rng, x, axis = random_case(seed)
    t, descending, k = torch.tensor(x), bool(seed % 2), int(rng.integers(1, x.shape[axis] + 1))
    assert_close(apply("cumprod", x, axis=axis), t.cumprod(axis).numpy())
    assert_close(apply("cumsum", x, axis=axis, exclusive=True), (t.cumsum(axis) - t).numpy())
    assert_close(apply("cumsum", x > 0, dtype="int64"), (t > 0).flatten().cumsum(0).numpy())
    values, indices = t.sort(dim=axis, descending=descending, stable=True)
    order = {"axis": axis, "is_ascend": not descending}
    assert_close(apply("sort", x, **order), values.numpy())
    assert_close(apply("argsort", x, dtype="int64", **order), indices.numpy())
    top_values, top_indices = apply("topk", x, k=k, **order)
    assert_close(top_values, values.narrow(axis, 0, k).numpy())
    assert_close(top_indices, indices.narrow(axis, 0, k).int().numpy())


def test_descending_sort_of_extreme_values():
    assert apply("argsort", np.array([0, -128, 127], "int8"), is_ascend=False).tolist() == [2, 0, 1]
    assert apply("argsort", np.array([1, np.nan, np.inf], "float32"), is_ascend=False).tolist() == [1, 2, 0]


@pytest.mark.parametrize("length", [0, 1, 4, 7])
@pytest.mark.parametrize("right", [False, True])
def test_searchsorted_matches_torch(length, right):
    rng = np.random.default_rng(length)
    rows, values = np.sort(rng.integers(0, 5, (3, length))), rng.integers(-1, 6, (3, 8))
    for sequence in (rows, rows[0]):
        expected = torch.searchsorted(torch.tensor(sequence), torch.tensor(values), right=right, out_int32=True)
        assert_close(apply("searchsorted", sequence, values, right=right), expected.numpy())


def test_unique():
    x = np.array([7, 2, 7, 5, 2], "int32")
    ascending = [[2, 5, 7, 0, 0], [1, 3, 0, 5, 5], [2, 0, 2, 1, 0], [3]]
    as_met = [[7, 2, 5, 0, 0], [0, 1, 3, 5, 5], [0, 1, 0, 2, 1], [3], [2, 2, 1, 0, 0]]
    assert [field.tolist() for field in apply("unique", x)] == ascending
    assert [field.tolist() for field in apply("unique", x, sorted=False, return_counts=True)] == as_met


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,kl,jk->li", [(2, 3), (4, 5), (3, 4)]),
        ("i,i,i->", [(3,), (3,), (3,)]),
        ("ij,k->ki", [(2, 3), (4,)]),
        ("ij,ij->ij", [(1, 4), (2, 4)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...->...", [(2, 3, 4)]),
        ("bA", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("ijii->ji", [(3, 2, 3, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("ii->i", [(0, 0)]),
    ],
)
def test_einsum_matches_torch(equation, shapes):
    rng = np.random.default_rng(0)
    for dtype in ("float32", "int64"):
        tensors = tuple(rng.integers(-4, 5, shape).astype(dtype) for shape in shapes)
        expected = torch.einsum(equation, *map(torch.tensor, tensors))
        assert_close(apply("einsum", tensors, equation=equation), expected.numpy())


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("sum", [zeros(2)], {"axis": [1]}, "out of range"),
        ("sum", [zeros(2)], {"axis": [0, -1]}, "twice"),
        ("argmax", [zeros(0)], {}, "empty"),
        ("variance", [zeros(2, 3), zeros(3)], {}, "rank 2"),
        ("collapse_sum_like", [zeros(2, 3), zeros(2)], {}, "does not broadcast"),
        ("collapse_sum_to", [zeros(2, 3), np.array([2])], {}, "does not broadcast"),
        ("collapse_sum_to", [zeros(2, 3), np.array([1])], {"shape": [3]}, "but shape is"),
        ("topk", [zeros(2)], {"k": 3}, "only 2 elements"),
        ("topk", [zeros(2)], {"k": 1, "ret_type": "all"}, "ret_type must be"),
        ("searchsorted", [zeros(2, 3), zeros(3, 3)], {}, "values must have shape"),
        ("unique", [zeros(2, 2)], {}, "rank 1"),
        ("einsum", [(zeros(2, 3), zeros(4))], {"equation": "ij,j"}, "sizes 3 and 4"),
        ("einsum", [(zeros(2, 1),)], {"equation": "ii"}, "differ in size"),
        ("einsum", [(zeros(2),)], {"equation": "i->j"}, "new or repeated"),
        ("einsum", [(zeros(2),)], {"equation": "ij"}, "rank 1"),
        ("einsum", [(zeros(2),)], {"equation": "i.."}, "not an equation"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, *inputs, **attrs)
