"""Matrix products."""

import math

from relay.cuda.lowering.contraction import Factor, Result, contraction
from relay.cuda.lowering.indices import Index, Point, ravel, unravel
from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import TRUE, Value
from relay.cuda.lowering.tensors import Tensor
from relay.ir.types import TensorType


def _factor(source: Tensor, k_first: bool, batched: bool) -> Factor:
    """`k` is the last axis, or the one before it. The axes before a matrix count as batches, or else as more rows."""
    shape = (*source.shape[:-2], source.shape[-1]) if k_first else source.shape[:-1]
    batch_shape, row_shape = (shape[:-1], shape[-1:]) if batched else ((), shape)

    def gather(batch: Index, row: Index, k: Index) -> tuple[Point, Value]:
        others = unravel(batch, batch_shape) + unravel(row, row_shape)
        return ((*others[:-1], k, others[-1]) if k_first else (*others, k)), TRUE

    return Factor(source, math.prod(row_shape), gather)


@rule("nn.matmul", "nn.batch_matmul")
def matmul(result: TensorType, a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool, **_: object) -> Tensor:
    shape, batched = result.concrete_shape, math.prod(b.shape[:-2]) > 1
    batch_shape, row_shape = (shape[:-2], shape[-2:-1]) if batched else ((), shape[:-1])
    split = len(batch_shape)
    placement = Result(
        shape,
        place=lambda point: (*unravel(point[0], batch_shape), *unravel(point[1], row_shape), point[2]),
        locate=lambda point: (ravel(point[:split], batch_shape), ravel(point[split:-1], row_shape), point[-1]),
        channel_axis=None if batched else len(shape) - 1,
    )
    lhs, rhs = _factor(a, transpose_a, batched), _factor(b, not transpose_b, True)
    return contraction(lhs, rhs, math.prod(batch_shape), a.shape[-2 if transpose_a else -1], placement, result.dtype)


@rule("nn.dense")
def dense(result: TensorType, data: Tensor, weight: Tensor, **_: object) -> Tensor:
    return matmul(result, data, weight, transpose_a=False, transpose_b=True)
