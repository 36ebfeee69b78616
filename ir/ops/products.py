"""Matrix products. Both inputs are converted to `out_dtype`, by default that of the first. Integers wrap."""

from relay.ir import dims
from relay.ir.attrs import DType
from relay.ir.declaration import Fusion, Precision
from relay.ir.dims import ANY, Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_rank
from relay.ir.ops.layout import transform_shape
from relay.ir.types import TensorType, Type


def _orient(shape: Shape, transposed: bool) -> Shape:
    least = 2 if transposed else 1
    require(len(shape) >= least, f"an input of shape {dims.show(shape)} needs at least rank {least}")
    return (*shape[:-2], shape[-1], shape[-2]) if transposed else shape


def _require_inner(a: TensorType, b: TensorType, columns: Dim, rows: Dim, advice: str = "") -> None:
    shapes = f"{dims.show(a.shape)} and {dims.show(b.shape)}"
    require(dims.may_equal(columns, rows), f"in the shapes {shapes}, the summed axes are {columns} and {rows}{advice}")


def _matrix_for(
    a: TensorType, *, units: Dim | None, transpose_a: bool = False, transpose_b: bool = True, **_: object
) -> list[Type | None]:
    if units is None:
        return [None]
    return [a.with_shape(_orient((_orient(a.shape, transpose_a)[-1], units), transpose_b))]


def product_macs(result: TensorType, a: TensorType, *others: Type, transpose_a: bool = False, **_: object) -> Dim:
    return dims.product(result.shape) * _orient(a.shape, transpose_a)[-1]


@operator("nn.matmul", Fusion.ANCHOR, decides=_matrix_for, macs=product_macs, precision=Precision.ALWAYS)
def matmul(
    tensor_a: TensorType,
    tensor_b: TensorType,
    *,
    units: Dim | None = None,
    out_dtype: DType = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Type:
    """The product of (..., K) and the matrix (K, units), after the last two axes of either are transposed if asked."""
    require_rank(tensor_b, 2, "the second input")
    *outer, inner = _orient(tensor_a.shape, transpose_a)
    rows, columns = _orient(tensor_b.shape, transpose_b)
    _require_inner(tensor_a, tensor_b, inner, rows)
    require(units is None or dims.may_equal(units, columns), f"units is {units}, but the second input gives {columns}")
    return TensorType((*outer, units if isinstance(units, int) else columns), out_dtype or tensor_a.dtype)


@operator("nn.dense", Fusion.ANCHOR, decides=_matrix_for, macs=product_macs, precision=Precision.ALWAYS)
def dense(data: TensorType, weight: TensorType, *, units: Dim | None = None, out_dtype: DType = "") -> Type:
    """The product of `data`, (..., K), and the transpose of `weight`, (units, K)."""
    return matmul(data, weight, units=units, out_dtype=out_dtype, transpose_b=True)


def packed_weight_layout(weight: TensorType, weight_layout: str) -> str:
    """The layout of a packed weight. One that names no block stands for blocks of N."""
    return f"NC{weight.shape[2]}n" if weight_layout == "NC" and weight.rank == 3 else weight_layout


@operator("nn.contrib_dense_pack", Fusion.ANCHOR, macs=product_macs)
def dense_pack(
    data: TensorType, weight: TensorType, *, units: Dim | None = None, out_dtype: DType = "", weight_layout: str = "NC"
) -> Type:
    """`nn.dense` of a matrix and a weight in a layout with blocks, such as NC8n."""
    require_rank(data, 2, "data")
    require(weight.rank in (3, 4), f"weight must have rank 3 or 4, but is {weight}")
    plain = transform_shape(weight.shape, packed_weight_layout(weight, weight_layout), "NC")
    return dense(data, weight.with_shape(plain), units=units, out_dtype=out_dtype)


@operator("nn.batch_matmul", Fusion.ANCHOR, macs=product_macs, precision=Precision.ALWAYS)
def batch_matmul(
    tensor_a: TensorType,
    tensor_b: TensorType,
    *,
    out_dtype: DType = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Type:
    """The products of (B, M, K) and (B, K, N), after either is transposed if asked. A batch of 1 broadcasts."""
    require_rank(tensor_a, 3, "tensor_a")
    require_rank(tensor_b, 3, "tensor_b")
    batch_a, height, inner = _orient(tensor_a.shape, transpose_a)
    batch_b, rows, width = _orient(tensor_b.shape, transpose_b)
    was_implied = not transpose_b and not dims.may_equal(inner, rows) and inner == width
    advice = "; they fit with transpose_b=True, which older TVM implied" if was_implied else ""
    _require_inner(tensor_a, tensor_b, inner, rows, advice)
    fits = dims.may_equal(batch_a, batch_b) or 1 in (batch_a, batch_b)
    require(fits, f"the batch sizes {batch_a} and {batch_b} differ, and neither is 1")
    [batch] = (ANY,) if ANY in (batch_a, batch_b) else dims.broadcast((batch_a,), (batch_b,))
    return TensorType((batch, height, width), out_dtype or tensor_a.dtype)
