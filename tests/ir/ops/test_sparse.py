"""Sparse operators, against SciPy, PyTorch and cases worked by hand."""

import numpy as np
import pytest
import torch
from scipy import sparse
from support import apply, assert_close
from torch.nn import functional

import relay


def random_matrix(rng, rows, columns):
    return (rng.standard_normal((rows, columns)) * (rng.random((rows, columns)) < 0.2)).astype("float32")


def parts(matrix):
    return matrix.data, matrix.indices, matrix.indptr


@pytest.mark.parametrize("block", [None, (1, 1), (2, 3), (4, 1)])
def test_sparse_dense(block):
    rng = np.random.default_rng(0)
    weight, x = random_matrix(rng, 8, 6), rng.standard_normal((5, 6)).astype("float32")
    stored = parts(sparse.bsr_array(weight, blocksize=block) if block else sparse.csr_array(weight))
    assert_close(apply("nn.sparse_dense", x, *stored), x @ weight.T)
    assert_close(apply("nn.sparse_dense", x, *stored, sparse_lhs=True), weight @ x.T)


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(("layout", "order"), [("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))])
def test_sparse_conv2d(layout, order, size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((2, 4, 5, 3)).astype("float32")
    weight = random_matrix(rng, 6, 4 * size * size).reshape(6, 4, size, size)
    stored = parts(sparse.bsr_array(weight.transpose(order).reshape(6, -1), blocksize=(3, 2)))
    want = functional.conv2d(torch.tensor(x), torch.tensor(weight), padding="same").numpy()
    got = apply("nn.sparse_conv2d", x.transpose(order), *stored, layout=layout, kernel_size=[size, size])
    assert_close(got, want.transpose(order))


def test_sparse_add_and_transpose():
    rng = np.random.default_rng(0)
    matrix, x = random_matrix(rng, 7, 7), rng.standard_normal((7, 7)).astype("float32")
    stored = parts(sparse.csr_array(matrix))
    assert_close(apply("nn.sparse_add", x, *stored), x + matrix)
    for got, want in zip(apply("nn.sparse_transpose", *stored), parts(sparse.csr_array(matrix.T)), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [([0, 3], [0, 1, 2], "out of range"), ([0, -1], [0, 1, 2], "out of range"), ([0, 1], [0, 3, 2], "must rise")],
)
def test_a_broken_matrix_is_refused(indices, indptr, message):
    with pytest.raises(relay.RelayError, match=message):
        apply("nn.sparse_dense", np.ones((1, 3)), np.ones(2), np.array(indices), np.array(indptr))


def test_sparse_to_dense():
    inputs = np.array([[0, 1], [1, 2], [0, 1], [-1, 0], [2, 0]]), np.array([1, 2, 3, 4, 5]), np.int32(9)
    assert apply("sparse_to_dense", *inputs, output_shape=[2, 3]).tolist() == [[9, 3, 9], [9, 9, 2]]
    assert apply("dyn.sparse_to_dense", *inputs, np.array([2, 3])).tolist() == [[9, 3, 9], [9, 9, 2]]
    assert apply("sparse_to_dense", np.array([2, 0]), np.int32(1), np.int32(0), output_shape=[3]).tolist() == [1, 0, 1]


def test_sparse_fill_empty_rows():
    inputs = np.array([[3, 1], [0, 2], [3, 0]]), np.array([1.5, 2.5, 3.5]), np.array([5, 3]), np.array([0.25])
    indices, values, was_empty = apply("sparse_fill_empty_rows", *inputs)
    assert indices.tolist() == [[0, 2], [1, 0], [2, 0], [3, 1], [3, 0], [4, 0]]
    assert values.tolist() == [2.5, 0.25, 0.25, 1.5, 3.5, 0.25]
    assert was_empty.tolist() == [0, 1, 1, 0, 1]


def test_sparse_reshape():
    mask = np.random.default_rng(0).random((4, 3, 5)) < 0.3
    indices, shape = apply("sparse_reshape", np.argwhere(mask), np.array(mask.shape), np.array([-1, 6]))
    assert shape.tolist() == [10, 6]
    assert indices.tolist() == np.argwhere(mask.reshape(10, 6)).tolist()


def test_sparse_reshape_goes_by_offsets():
    before, after = np.array([2, 3]), np.array([6])
    assert apply("sparse_reshape", np.array([[0, 4]]), before, after)[0].tolist() == [[4]]
    with pytest.raises(relay.RelayError, match="out of range"):
        apply("sparse_reshape", np.array([[1, 3]]), before, after)


@pytest.mark.parametrize("new_shape", [[-1, -1], [5], [4, -1], [-2, -3], [0, -1]])
def test_an_impossible_reshape_is_refused(new_shape):
    with pytest.raises(relay.RelayError, match="cannot become"):
        apply("sparse_reshape", np.array([[0, 0]]), np.array([2, 3]), np.array(new_shape))
