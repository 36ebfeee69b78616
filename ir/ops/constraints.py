"""Constraints that many type rules share."""

from relay.ir import dims, dtypes
from relay.ir.dims import Shape
from relay.ir.errors import require
from relay.ir.types import TensorType


def require_rank(tensor: TensorType, rank: int, name: str) -> None:
    require(tensor.rank == rank, f"{name} must have rank {rank}, but is {tensor}")


def require_shape(tensor: TensorType, shape: Shape, name: str) -> None:
    require(dims.shapes_may_equal(tensor.shape, shape), f"{name} must have shape {dims.show(shape)}, but is {tensor}")


def require_integer(tensor: TensorType, name: str) -> None:
    require(dtypes.is_integer(tensor.dtype), f"{name} must hold integers, but is {tensor}")


def require_float(tensor: TensorType, name: str) -> None:
    require(dtypes.is_float(tensor.dtype), f"{name} must hold floats, but is {tensor}")


def common_dtype(first: TensorType, *others: TensorType) -> str:
    """The dtype that all the tensors must have."""
    for other in others:
        require(other.dtype == first.dtype, f"the dtypes {first.dtype} and {other.dtype} differ; cast one of them")
    return first.dtype
