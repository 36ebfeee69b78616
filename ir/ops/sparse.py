"""Operators on sparse tensors: compressed rows (CSR and BSR) and lists of coordinates."""

from typing import Literal

from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.declaration import DynamicForm, Fusion, NonZero
from relay.ir.dims import ANY, Dim
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_integer, require_one_value, require_rank, require_shape
from relay.ir.ops.shapes import known_length
from relay.ir.types import TensorType, TupleType, Type


def _require_integer_vector(tensor: TensorType, name: str) -> None:
    require_rank(tensor, 1, name)
    require_integer(tensor, name)


def _matrix_rows(values: TensorType, indices: TensorType, indptr: TensorType, ranks: Ints) -> Dim:
    """Checks a matrix in compressed rows, and gives its height."""
    require(values.rank in ranks, f"values must have rank {' or '.join(map(str, ranks))}, but is {values}")
    _require_integer_vector(indices, "indices")
    _require_integer_vector(indptr, "indptr")
    require_shape(indices, values.shape[:1], "indices")
    require(indptr.shape[0] != 0, "indptr must not be empty")
    require(0 not in values.shape[1:], f"the blocks of {values} are empty")
    return (indptr.shape[0] - 1) * dims.product(values.shape[1:2])


@operator("nn.sparse_dense", Fusion.ANCHOR)
def sparse_dense(
    dense: TensorType, values: TensorType, indices: TensorType, indptr: TensorType, *, sparse_lhs: bool = False
) -> Type:
    """`dense` times the transpose of a sparse matrix, or with `sparse_lhs`, that matrix times the transpose of `dense`.

    Row `i` of the matrix has the entries `values[indptr[i]:indptr[i + 1]]`, in the columns that `indices` gives. An
    entry is a number (CSR), or a block if `values` has rank 3 (BSR), and then rows and columns count blocks.
    """
    require_rank(dense, 2, "dense")
    shape = (dense.shape[0], _matrix_rows(values, indices, indptr, (1, 3)))
    return TensorType(shape[::-1] if sparse_lhs else shape, common_dtype(dense, values))


operator(
    "nn.internal.sparse_dense_padded",
    Fusion.ANCHOR,
    doc="`nn.sparse_dense` with each row of the matrix padded to the width of a GPU warp.",
    cannot_run="TVM's compiler makes it for its own GPU kernels; use nn.sparse_dense",
)(sparse_dense)


@operator("nn.sparse_conv2d", Fusion.ANCHOR)
def sparse_conv2d(
    data: TensorType,
    values: TensorType,
    indices: TensorType,
    indptr: TensorType,
    *,
    layout: Literal["NHWC", "NCHW"] = "NHWC",
    kernel_size: Ints = (1, 1),
) -> Type:
    """A convolution of stride 1, padded to keep the image's size, whose weight is a BSR matrix (see `nn.sparse_dense`).

    The matrix has a row for each output channel. Its columns run over (height, width, channel) for NHWC, and over
    (channel, height, width) for NCHW. `values` of rank 2 holds blocks one column wide.
    """
    require_rank(data, 4, "data")
    require(0 not in (data.shape[layout.index("H")], data.shape[layout.index("W")]), f"{data} has no pixels")
    is_odd = len(kernel_size) == 2 and all(size > 0 and size % 2 for size in kernel_size)
    require(is_odd, f"kernel_size must be two positive odd numbers, not {list(kernel_size)}")
    shape = list(data.shape)
    shape[layout.index("C")] = _matrix_rows(values, indices, indptr, (2, 3))
    return TensorType(shape, common_dtype(data, values))


@operator("nn.sparse_add")
def sparse_add(dense: TensorType, values: TensorType, indices: TensorType, indptr: TensorType) -> Type:
    """The sum of a dense matrix and a CSR matrix (see `nn.sparse_dense`) of the same shape."""
    require_rank(dense, 2, "dense")
    require_shape(dense, (_matrix_rows(values, indices, indptr, (1,)), dense.shape[1]), "dense")
    return dense.with_dtype(common_dtype(dense, values))


@operator("nn.sparse_transpose", Fusion.ANCHOR)
def sparse_transpose(values: TensorType, indices: TensorType, indptr: TensorType) -> Type:
    """The transpose of a square CSR matrix (see `nn.sparse_dense`), as `(values, indices, indptr)`."""
    _matrix_rows(values, indices, indptr, (1,))
    return TupleType((values, indices, indptr))


def _infer_scatter(indices: TensorType, values: TensorType, default_value: TensorType, shape: dims.Shape) -> Type:
    require_integer(indices, "indices")
    require(indices.rank <= 2, f"indices must have rank 0, 1 or 2, but is {indices}")
    require_rank(default_value, 0, "default_value")
    if values.rank:
        require_shape(values, indices.shape[:1] or (1,), "values")
    coordinates = indices.shape[1] if indices.rank == 2 else 1
    fits = not isinstance(coordinates, int) or 0 < coordinates <= len(shape)
    require(fits, f"indices of type {indices} cannot address a result of rank {len(shape)}")
    return values.with_shape(shape)


@operator("sparse_to_dense")
def sparse_to_dense(indices: TensorType, values: TensorType, default_value: TensorType, *, output_shape: Ints) -> Type:
    """A tensor that has `values[i]` (or the scalar `values`) at `indices[i]`, and `default_value` elsewhere.

    Of equal indices the last wins, and one that is out of range sets nothing.
    """
    require(min(output_shape, default=0) >= 0, f"output_shape {list(output_shape)} has a negative size")
    return _infer_scatter(indices, values, default_value, output_shape)


@operator("dyn.sparse_to_dense", twin=DynamicForm("sparse_to_dense", ("output_shape",), takes_constants=True))
def dyn_sparse_to_dense(
    indices: TensorType, values: TensorType, default_value: TensorType, output_shape: NonZero
) -> Type:
    """`sparse_to_dense` with the shape as an input."""
    _require_integer_vector(output_shape, "output_shape")
    return _infer_scatter(indices, values, default_value, (ANY,) * known_length(output_shape, "output_shape"))


def _require_coordinates(indices: TensorType, shape: TensorType, shape_name: str) -> None:
    require_rank(indices, 2, "indices")
    require_integer(indices, "indices")
    require_integer(shape, shape_name)
    require_shape(shape, indices.shape[1:], shape_name)


@operator("sparse_fill_empty_rows")
def sparse_fill_empty_rows(
    indices: TensorType, values: TensorType, dense_shape: TensorType, default_value: TensorType
) -> Type:
    """Adds `default_value` at the start of each row that has no entry, in a tensor given by coordinates and values.

    The result is `(indices, values, was_empty)`, ordered by row. All three are int64, except that floats stay floats.
    """
    _require_coordinates(indices, dense_shape, "dense_shape")
    require(indices.shape[1] != 0, "a scalar has no rows to fill")
    require_shape(values, indices.shape[:1], "values")
    require_one_value(default_value, "default_value")
    filled = TensorType((ANY,), values.dtype if dtypes.is_float(values.dtype) else "int64")
    return TupleType((TensorType((ANY, indices.shape[1]), "int64"), filled, TensorType((ANY,), "int64")))


@operator("sparse_reshape", Fusion.INJECTIVE)
def sparse_reshape(indices: TensorType, prev_shape: TensorType, new_shape: TensorType) -> Type:
    """The coordinates that entries have after a reshape, and `new_shape` with its -1, if it has one, worked out.

    An entry keeps its offset in row-major order, which must be in range. An unchanged shape leaves `indices` as it is.
    """
    _require_coordinates(indices, prev_shape, "prev_shape")
    _require_integer_vector(new_shape, "new_shape")
    return TupleType((indices.with_shape((indices.shape[0], new_shape.shape[0])), new_shape))
