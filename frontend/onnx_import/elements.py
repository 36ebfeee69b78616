"""What is known of the elements of a small tensor of integers, such as a shape, when not all of them are."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from relay.frontend.onnx_import.sizes import Size, divide_exactly, is_natural, max_size, min_size
from relay.interp.kernel import kernels
from relay.ir import dtypes
from relay.ir.tensor import Array
from relay.ir.types import TensorType, Type

_MOST_ELEMENTS = 64


def is_followed(ty: Type | None) -> bool:
    """Whether such a tensor has its elements followed. Each is then an integer, a formula or None."""
    if not (isinstance(ty, TensorType) and ty.dtype in ("int64", "int32", "bool") and ty.is_static):
        return False
    return prod(filter(None, ty.concrete_shape)) <= _MOST_ELEMENTS


def _quotient(lhs: Size, rhs: Size) -> Size | None:
    if rhs != 0 and is_natural(lhs) and is_natural(rhs):
        return lhs // rhs
    return divide_exactly(lhs, rhs)


def _less(lhs: Size, rhs: Size) -> bool | None:
    return True if is_natural(rhs - lhs - 1) else False if is_natural(lhs - rhs) else None


def _equal(lhs: Size, rhs: Size) -> bool | None:
    return True if lhs == rhs else False if _less(lhs, rhs) or _less(rhs, lhs) else None


def _negate_truth(truth: object) -> bool | None:
    return None if truth is None else not truth


_ARITHMETIC: dict[str, Callable[..., Size | None]] = {
    "add": lambda lhs, rhs: lhs + rhs,
    "subtract": lambda lhs, rhs: lhs - rhs,
    "multiply": lambda lhs, rhs: lhs * rhs,
    "negative": lambda data: -data,
    "abs": lambda data: data if is_natural(data) else None,
    "divide": _quotient,
    "floor_mod": lambda lhs, rhs: lhs % rhs if rhs != 0 else None,
    "maximum": max_size,
    "minimum": min_size,
    "equal": _equal,
    "less": _less,
    "greater": lambda lhs, rhs: _less(rhs, lhs),
    "less_equal": lambda lhs, rhs: _negate_truth(_less(rhs, lhs)),
    "greater_equal": lambda lhs, rhs: _negate_truth(_less(lhs, rhs)),
    "logical_not": _negate_truth,
    "logical_and": lambda lhs, rhs: lhs and rhs,
    "logical_or": lambda lhs, rhs: lhs or rhs,
}
_REARRANGING = ("broadcast_to", "concatenate", "strided_slice", "transpose")
_RESHAPING = ("reshape", "expand_dims", "squeeze")


def _each(function: Callable[..., Size | None], *inputs: Array) -> Any:
    def apply_if_known(*items: Size | None) -> Size | None:
        return None if None in items else function(*items)

    return np.frompyfunc(apply_if_known, len(inputs), 1)(*inputs)


def _unchecked(name: str, inputs: Sequence[Any], attrs: Mapping[str, Any], result: TensorType) -> Any:
    data = inputs[0]
    if name in _ARITHMETIC:
        return _each(_ARITHMETIC[name], *inputs)
    if name in _REARRANGING:
        return kernels()[name](data, **attrs)
    if name in _RESHAPING:
        return data.reshape(result.shape)
    if name == "cast":
        return _each(lambda item: _negate_truth(_equal(item, 0)) if result.dtype == "bool" else item, data)
    if name == "where":
        return np.frompyfunc(lambda truth, x, y: None if truth is None else x if truth else y, 3, 1)(*inputs)
    if name == "take" and all(isinstance(index, int) for index in inputs[1].flat):
        return kernels()[name](data, inputs[1].astype(np.int64), **attrs)
    if name in ("prod", "sum") and None not in data.ravel().tolist():
        return getattr(np, name)(data, attrs["axis"], keepdims=attrs["keepdims"])
    return None


def infer_elements(name: str, inputs: Sequence[Any], attrs: Mapping[str, Any], result: TensorType) -> Array | None:
    """The elements of an operator's result, from those of its inputs, if anything can be told."""
    found = _unchecked(name, inputs, attrs, result)
    if found is None:
        return None
    low, high = (0, 1) if result.dtype == "bool" else dtypes.integer_range(result.dtype)
    fitting = _each(lambda item: item if not isinstance(item, int) or low <= item <= high else None, found)
    return np.asarray(fitting, object)
