"""Checks a tensor that a caller gives, as an input of a run or as a weight of a file, against its type."""

from typing import Any

import numpy as np

from relay.interp.values import DataValue, Value, is_tensor
from relay.ir import dims, dtypes
from relay.ir.errors import RelayError, format_count
from relay.ir.nodes import Constant
from relay.ir.python_values import convert_exactly, import_array
from relay.ir.tensor import Array
from relay.ir.types import TensorType, Type


def convert_input(given: Any, ty: Type | None) -> Array:
    """`given` as an array. As in `check_tensor`, an error's message goes on from the name of what was given."""
    array = given.array if isinstance(given, Constant) else import_array(given)
    if array is not None:
        return array
    if not isinstance(ty, TensorType):
        raise RelayError(f"is {describe_input(given)}")
    return convert_exactly(given, ty.dtype)  # Python's numbers and lists have no dtype of their own.


def check_tensor(tensor: Value, ty: Type) -> Value:
    """`tensor`, on any device, if it has the type `ty`."""
    if isinstance(ty, TensorType) and (tensor.shape == ty.shape or dims.shapes_may_equal(tensor.shape, ty.shape)):
        if tensor.dtype == dtypes.to_numpy(ty.dtype):
            return tensor
        if tensor.dtype.name == ty.dtype:
            return tensor.astype(ty.dtype)  # It was stored in the other byte order.
    raise RelayError(f"is {describe_input(tensor)}")


def describe_input(given: Any) -> str:
    if is_tensor(given) and isinstance(given.dtype, np.dtype):
        return f"Tensor[{dims.show(given.shape)}, {given.dtype}]" if given.shape else str(given.dtype)
    if isinstance(given, DataValue):
        return f"a {given.constructor.name_hint} with {format_count(len(given.fields), 'field')}"
    return f"a tuple of {len(given)}" if isinstance(given, tuple) else f"a Python {type(given).__name__}"
