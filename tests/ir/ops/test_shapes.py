"""Operators that rearrange, slice and make tensors, and their dynamic forms."""

import numpy as np
import pytest
import torch
from support import apply, assert_close

from relay import RelayError
from relay.interp.kernel import kernels
from relay.ir.build import call, const, tuple_of
from relay.ir.composite import expand
from relay.ir.nodes import Var
from relay.ir.types import TensorType

SEEDS = range(6)


def counting(*shape, dtype="float32"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def random_tensor(rng, least_rank=1):
    return counting(*rng.integers(1, 5, rng.integers(least_rank, 5)))


def ints(*values):
    return np.array(values, "int64")


def typed(*shape, dtype="float32"):
    return Var("x", TensorType(shape, dtype)).set_type(TensorType(shape, dtype))


@pytest.mark.parametrize(
    ("newshape", "expected"),
    [
        ((4, 0, 2), (4, 3, 2)),
        ((6, 1, -1), (6, 1, 4)),
        ((-2, 1, 1), (2, 3, 4, 1, 1)),
        ((-3, 4), (6, 4)),
        ((0, -3), (2, 12)),
        ((-4, 1, 2, -2), (1, 2, 3, 4)),
        ((2, -4, -1, 3, -2), (2, 1, 3, 4)),
        ((-4, 2, -1, -1), (2, 1, 12)),
    ],
)
def test_reshape_codes(newshape, expected):
    assert_close(apply("reshape", counting(2, 3, 4), newshape=newshape), counting(*expected))


def test_reshape_of_empty_tensors():
    assert apply("reshape", counting(0, 3, 4), newshape=(0, -1)).shape == (0, 12)
    assert apply("reshape", counting(3, 0), newshape=(0, 5), allowzero=True).shape == (0, 5)


def test_other_reshapes():
    assert_close(apply("contrib_reverse_reshape", counting(10, 5, 4), newshape=(-1, 0)), counting(50, 4))
    like = apply("reshape_like", counting(1, 2, 3, 4), counting(6, 2, 2, 3), lhs_begin=1, rhs_end=-1)
    assert_close(like, counting(1, 6, 2, 2))
    assert_close(apply("expand_dims", counting(2, 3), axis=-2, num_newaxis=2), counting(2, 1, 1, 3))
    assert_close(apply("squeeze", counting(1, 2, 1)), counting(2))
    assert_close(apply("squeeze", counting(1, 2, 1), axis=[-1]), counting(1, 2))
    assert_close(apply("squeeze", counting(1, 2, 1), axis=[]), counting(1, 2, 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_rearrangements_match_torch(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng)
    t, axis = torch.tensor(x), int(rng.integers(-x.ndim, x.ndim))
    order, reps = rng.permutation(x.ndim).tolist(), rng.integers(0, 4, rng.integers(1, 5)).tolist()
    assert_close(apply("transpose", x, axes=order), t.permute(order).numpy())
    assert_close(apply("tile", x, reps=reps), t.tile(reps).numpy())
    assert_close(apply("repeat", x, repeats=3, axis=axis), t.repeat_interleave(3, axis).numpy())
    assert_close(apply("repeat", x, repeats=2), t.repeat_interleave(2).numpy())
    assert_close(apply("reverse", x, axis=axis), t.flip(axis).numpy())
    assert_close(apply("concatenate", (x, -x, x), axis=axis), torch.cat((t, -t, t), axis).numpy())
    assert_close(apply("stack", (x, -x), axis=axis), torch.stack((t, -t), axis).numpy())
    assert_close(apply("broadcast_to_like", x, counting(2, *x.shape)), t.expand(2, *x.shape).numpy())
    points = sorted(rng.integers(0, x.shape[axis] + 1, 2).tolist())
    for how in (points, x.shape[axis]):
        pieces = apply("split", x, indices_or_sections=how, axis=axis)
        for piece, expected in zip(pieces, t.tensor_split(how, axis), strict=True):
            assert_close(piece, expected.numpy())


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_meshgrid(indexing):
    vectors = (counting(2), counting(3), np.array(7, "float32"))
    expected = torch.meshgrid(*map(torch.tensor, vectors), indexing=indexing)
    for grid, wanted in zip(apply("meshgrid", vectors, indexing=indexing), expected, strict=True):
        assert_close(grid, wanted.numpy())


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"begin": [1], "end": [2**63 - 1], "strides": [2]}, [1, 3, 5]),
        ({"begin": [-2], "end": [-100], "strides": [-2]}, [4, 2, 0]),
        ({"begin": [4], "end": [2]}, []),
        ({"begin": [None], "end": [None], "strides": [-1]}, [5, 4, 3, 2, 1]),
        ({"begin": [1], "end": [2], "strides": [5], "slice_mode": "size"}, [1, 2]),
        ({"begin": [-2], "end": [2], "slice_mode": "size"}, [4, 5]),
        ({"begin": [3], "end": [-1], "slice_mode": "size"}, [3, 4, 5]),
    ],
)
def test_strided_slice(attrs, expected):
    assert apply("strided_slice", counting(6), **attrs).tolist() == expected
    assert apply("strided_slice", counting(1, 6), axes=[-1], **attrs).tolist() == [expected]


def test_slice_like_and_strided_set():
    assert apply("slice_like", counting(3, 3), counting(2)).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert apply("slice_like", counting(2, 3), counting(5, 1), axes=[-1]).tolist() == [[0], [3]]
    changed = apply("strided_set", counting(2, 3), -counting(1, 2) - 1, ints(1, 2), ints(2, -4), ints(1, -2))
    assert changed.tolist() == [[0, 1, 2], [-2, 4, -1]]


def test_sliding_window():
    x = counting(2, 7, 6)
    windows = apply("sliding_window", x, axis=1, window_shape=(3, 2), strides=(2, 3))
    assert_close(windows, torch.tensor(x).unfold(1, 3, 2).unfold(2, 2, 3).numpy())


def test_creation():
    assert_close(apply("full", np.array(2.7, "float32"), shape=(2,), dtype="int8"), np.array([2, 2], "int8"))
    assert_close(apply("full_like", counting(2), np.array(3, "int32")), np.array([3, 3], "float32"))
    assert_close(apply("ones", shape=(2,), dtype="bool"), np.array([True, True]))
    assert_close(apply("zeros", shape=(), dtype="float16"), np.array(0, "float16"))
    assert_close(apply("shape_of", counting(2, 0, 3)), np.array([2, 0, 3], "int32"))
    assert_close(apply("shape_of", counting(), dtype="int64"), ints())
    assert_close(apply("ndarray_size", counting()), np.array(1, "int32"))


@pytest.mark.parametrize(
    ("bounds", "dtype", "expected"),
    [
        ((1, 2, 0.25), "float32", [1, 1.25, 1.5, 1.75]),
        ((100, -100, -90), "int8", [100, 10, -80]),
        ((2**60, 2**60 + 3, 2), "int64", [2**60, 2**60 + 2]),
        ((3, 1, 1), "uint8", []),
    ],
)
def test_arange(bounds, dtype, expected):
    assert apply("arange", *(np.array(bound, dtype) for bound in bounds), dtype=dtype).tolist() == expected
    literal = call("arange", *(const(bound, dtype) for bound in bounds), dtype=dtype)
    assert literal.checked_type is TensorType([len(expected)], dtype)


def test_dynamic_forms():
    x, one = counting(2, 3), np.array(1, "float32")
    assert_close(apply("dyn.reshape", x, ints(-1, 2)), counting(3, 2))
    assert_close(apply("dyn.expand_dims", x, np.array(-1)), counting(2, 3, 1))
    assert_close(apply("dyn.squeeze", counting(1, 2, 1), ints(2)), counting(1, 2))
    assert apply("dyn.broadcast_to", counting(2), ints(2, 2)).tolist() == [[0, 1], [0, 1]]
    assert apply("dyn.tile", counting(2), np.array([1.0, 2.0])).tolist() == [[0, 1, 0, 1]]
    assert apply("dyn.zeros", ints(2), dtype="int8").tolist() == [0, 0]
    assert apply("dyn.ones", ints(), dtype="int8").tolist() == 1
    assert apply("dyn.full", one, ints(1, 2)).tolist() == [[1, 1]]
    assert apply("dyn.strided_slice", x, ints(1), ints(5), ints(1)).tolist() == [[3, 4, 5]]
    assert apply("dyn.one_hot", ints(1), one, -one, np.array(3)).tolist() == [[-1, 1, -1]]
    assert apply("dyn.topk", x, ints(1), ret_type="values").tolist() == [[2], [5]]


def test_a_dynamic_form_expands_to_one_static_call():
    x = typed(2, 3)
    static = expand(call("dyn.reshape", x, const([0, -1], "int64")))
    assert (static.op.name, static.args, static.attrs.newshape) == ("reshape", (x,), (0, -1))


def test_two_unknown_shapes_are_not_taken_to_be_equal():
    with pytest.raises(RelayError, match="not known"):
        expand(call("reshape_like", typed(-1, -1), typed(-1, -1)))


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("reshape", [typed(-1, 3, 4)], {"newshape": (0, -1)}, (-1, 12)),
        ("reshape", [typed(-1, 3, 4)], {"newshape": (-1, 4)}, (-1, 4)),
        ("concatenate", [tuple_of([typed(-1, 2), typed(3, 5)])], {"axis": 1}, (3, 7)),
        ("concatenate", [tuple_of([typed(-1, 2), typed(3, 2)])], {}, (-1, 2)),
        ("strided_slice", [typed(-1, 5)], {"begin": (1, 1), "end": (3, 3)}, (-1, 2)),
        ("squeeze", [typed(-1, 5)], {"axis": (0,)}, (5,)),
        ("tile", [typed(-1, 5)], {"reps": (2, 2, 2)}, (2, -1, 10)),
        ("dyn.strided_slice", [typed(4, 5), *[typed(1, dtype="int32")] * 3], {}, (-1, 5)),
    ],
)
def test_unknown_dimensions(name, inputs, attrs, expected):
    assert call(name, *inputs, **attrs).checked_type is TensorType(expected)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("reshape", {"newshape": (3, 2), "allowzero": False}),
        ("transpose", {"axes": None}),
        ("broadcast_to", {"shape": (4, 2, 3), "dtype": ""}),
        ("strided_slice", {"begin": (1,), "end": (2,), "strides": None, "slice_mode": "end", "axes": None}),
    ],
)
def test_kernels_do_not_copy(name, attrs):
    x = counting(2, 3)
    assert np.shares_memory(kernels()[name](x, **attrs), x)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("reshape", [counting(6)], {"newshape": (4, -1)}, "has 6 elements"),
        ("reshape", [counting(6)], {"newshape": (-1, -1)}, "more than once"),
        ("reshape", [counting(6)], {"newshape": (-3,)}, "more dimensions"),
        ("reshape", [counting(6)], {"newshape": (-4, 6)}, "two sizes"),
        ("reshape", [counting(6)], {"newshape": (-6,)}, "no meaning"),
        ("reshape_like", [counting(6), counting(6)], {"lhs_end": 2}, "out of range"),
        ("expand_dims", [counting(2)], {"axis": 0, "num_newaxis": 2**40}, "limit"),
        ("squeeze", [counting(2)], {"axis": (0,)}, "size 1"),
        ("transpose", [counting(2, 3)], {"axes": (1, -1)}, "twice"),
        ("broadcast_to", [counting(3)], {"shape": (1,)}, "does not broadcast"),
        ("concatenate", [(counting(2, 3), counting(2, 4))], {}, "only along axis 0"),
        ("concatenate", [()], {}, "at least one"),
        ("stack", [(counting(2), counting(3))], {}, "differ"),
        ("split", [counting(5)], {"indices_or_sections": 2}, "equal sections"),
        ("split", [counting(5)], {"indices_or_sections": (3, 2)}, "ascend"),
        ("split", [counting(0)], {"indices_or_sections": 2**40}, "limit"),
        ("strided_slice", [counting(5)], {"begin": (0,), "end": (1,), "strides": (0,)}, "zero"),
        ("strided_set", [counting(5), counting(1), ints(0), ints(2), ints(1)], {}, "the slice has"),
        ("slice_like", [counting(2), counting(3)], {}, "longer"),
        ("sliding_window", [counting(2)], {"axis": 0, "window_shape": (3,), "strides": (1,)}, "does not fit"),
        ("zeros", [], {"shape": (-1,), "dtype": "int8"}, "negative"),
        ("arange", [np.array(0), np.array(5), np.array(0)], {"dtype": "int64"}, "zero"),
        ("arange", [np.array(0), np.array(2**60), np.array(1)], {"dtype": "int64"}, "limit"),
        ("arange", [np.array(0.0), np.array(np.inf), np.array(1.0)], {"dtype": "float64"}, "finite"),
        ("dyn.reshape", [counting(2, 3), ints(-2)], {}, "rank 1"),
        ("dyn.tile", [counting(2), np.array([1.5])], {}, "an integer"),
        ("dyn.zeros", [ints(2**30, 2**30)], {"dtype": "int8"}, "limit"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, *inputs, **attrs)
