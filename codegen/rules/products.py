"""Matrix products."""

import math

from relay.codegen.indices import Index, Point, ravel, unravel
from relay.codegen.rules import rule
from relay.codegen.scalars import TRUE, Scalar
from relay.codegen.schedule import Contraction, Factor, Placement, get_schedule
from relay.codegen.tensors import LazyTensor
from relay.ir.types import TensorType


def _make_factor(source: LazyTensor, k_first: bool, batched: bool) -> Factor:
    """`k` is the last axis, or the one before it. The axes before a matrix count as batches, or else as more rows."""
    shape = (*source.shape[:-2], source.shape[-1]) if k_first else source.shape[:-1]
    batch_shape, row_shape = (shape[:-1], shape[-1:]) if batched else ((), shape)

    def gather(batch: Index, row: Index, k: Index, _: Point) -> tuple[Point, Scalar]:
        others = unravel(batch, batch_shape) + unravel(row, row_shape)
        return ((*others[:-1], k, others[-1]) if k_first else (*others, k)), TRUE

    return Factor(source, row_shape, gather)


@rule("nn.matmul", "nn.batch_matmul")
def matmul(
    result: TensorType, a: LazyTensor, b: LazyTensor, *, transpose_a: bool, transpose_b: bool, **_: object
) -> LazyTensor:
    shape, batched = result.concrete_shape, math.prod(b.shape[:-2]) > 1
    batch_shape, row_shape = (shape[:-2], shape[-2:-1]) if batched else ((), shape[:-1])
    split = len(batch_shape)
    placement = Placement(
        shape,
        place=lambda point: (*unravel(point[0], batch_shape), *unravel(point[1], row_shape), point[2]),
        locate=lambda point: (ravel(point[:split], batch_shape), ravel(point[split:-1], row_shape), point[-1]),
        channel_axis=None if batched else len(shape) - 1,
    )
    lhs, rhs = _make_factor(a, transpose_a, batched), _make_factor(b, not transpose_b, True)
    depth = a.shape[-2 if transpose_a else -1]
    return get_schedule().contract(Contraction(lhs, rhs, batch_shape, depth, placement, result.dtype))


@rule("nn.dense")
def dense(result: TensorType, data: LazyTensor, weight: LazyTensor, **_: object) -> LazyTensor:
    return matmul(result, data, weight, transpose_a=False, transpose_b=True)
