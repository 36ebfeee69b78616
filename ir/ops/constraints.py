"""Constraints that many type rules share."""

from collections.abc import Collection, Sequence

from relay.ir import dims, dtypes
from relay.ir.dims import Shape
from relay.ir.errors import format_count, require
from relay.ir.types import TensorType


def require_rank(tensor: TensorType, rank: int, name: str) -> None:
    require(tensor.rank == rank, f"{name} must have rank {rank}, but is {tensor}")


def require_shape(tensor: TensorType, shape: Shape, name: str) -> None:
    require(dims.shapes_may_equal(tensor.shape, shape), f"{name} must have shape {dims.show(shape)}, but is {tensor}")


def require_integer(tensor: TensorType, name: str) -> None:
    require(dtypes.is_integer(tensor.dtype), f"{name} must hold integers, but is {tensor}")


def require_float(tensor: TensorType, name: str) -> None:
    require(dtypes.is_float(tensor.dtype), f"{name} must hold floats, but is {tensor}")


def require_dtype(dtype: str, choices: Collection[str], name: str) -> None:
    require(dtype in choices, f"{name} must be {' or '.join(choices)}, not {dtype or 'empty'}")


def require_one_value(tensor: TensorType, name: str) -> None:
    require(dims.may_equal(dims.product(tensor.shape), 1), f"{name} must be one value, but is {tensor}")


def common_dtype(first: TensorType, *others: TensorType) -> str:
    """The dtype that all the tensors must have."""
    for other in others:
        require(other.dtype == first.dtype, f"the dtypes {first.dtype} and {other.dtype} differ; cast one of them")
    return first.dtype


def require_length(values: Sequence[object], length: int, name: str) -> None:
    require(len(values) == length, f"{name} must have {format_count(length, 'element')}, not {len(values)}")


def require_sizes(values: Shape, length: int, name: str) -> None:
    require_length(values, length, name)
    require(
        all(value > 0 for value in values if isinstance(value, int)), f"{name} must be positive, not {list(values)}"
    )
