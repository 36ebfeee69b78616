"""Python's numbers and lists, and other libraries' tensors, as NumPy arrays: exactly, or not at all."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.tensor import Array, Tensor

_NARROWED = {"int64": "int32", "float64": "float32"}


def import_array(given: Any) -> Array | None:
    """The data of a tensor from NumPy, PyTorch or a library like them. None if `given` is no tensor."""
    if isinstance(given, np.ndarray):
        return np.asarray(given)
    if hasattr(given, "detach"):
        return _from_torch(given.detach())
    if hasattr(given, "numpy"):
        return np.asarray(given.numpy())
    if hasattr(given, "__array__"):
        return np.asarray(given)
    return np.from_dlpack(given) if hasattr(given, "__dlpack__") else None


def _from_torch(tensor: Any) -> Array:
    import torch

    name = str(tensor.dtype).removeprefix("torch.")
    dtype = dtypes.lookup(name)
    if dtype is None:
        raise RelayError(f"is a tensor of {name}, which Relay lacks")
    if tensor.is_meta:
        raise RelayError("is a tensor of PyTorch's meta device, which has no data")
    # PyTorch gives NumPy no bfloat16 or float8, but it gives their bits.
    bits = tensor.cpu().to_dense().resolve_neg().view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return np.asarray(bits.numpy().view(dtypes.to_numpy(dtype)))


def convert_exactly(numbers: Any, dtype: str) -> Array:
    """A number or a nested list in `dtype`. A float is rounded, but whatever would change by more is refused."""
    target = dtypes.to_numpy(dtype)
    try:
        # As objects, since NumPy would make floats of `[1, 2**63]`.
        given = np.array(numbers, object)
    except ValueError:
        raise RelayError("is a list whose rows differ in length") from None
    except (RuntimeError, TypeError):
        raise RelayError("is a list of tensors; stack them into one") from None
    for kind in set(map(type, given.flat)):
        if issubclass(kind, list | tuple | np.ndarray):
            raise RelayError("is a list whose rows differ in length")
        if not issubclass(kind, Real | np.bool_):
            raise RelayError(f"{'holds' if given.shape else 'is'} a Python {kind.__name__}")
    if dtypes.is_float(dtype):
        return _round_to_dtype(given, dtype)
    least, greatest = (0, 1) if dtype == "bool" else dtypes.integer_range(dtype)
    for number in given.flat:
        if not (least <= number <= greatest and (isinstance(number, Integral) or number == int(number))):
            raise RelayError(f"has the number {number}, which {dtype} cannot hold")
    return given.astype("uint64" if least == 0 else "int64").astype(target)


def _round_to_dtype(given: Array, dtype: str) -> Array:
    try:
        wide = given.astype("float64")
    except OverflowError:
        raise RelayError(f"has an integer that {dtype} cannot hold") from None
    with np.errstate(all="ignore"):
        array = wide.astype(dtypes.to_numpy(dtype))
    lost = ~np.isfinite(array) & ~np.isnan(wide) & (wide != array.astype("float64"))
    if lost.any():
        raise RelayError(f"has the number {given[lost].flat[0]}, which {dtype} cannot hold")
    return array


def make_constant_array(value: Any, dtype: str | None) -> Array:
    """What `relay.const` holds. With no `dtype`, 64 bits become 32, except in a result or a `relay.nd.array`."""
    try:
        array = import_array(value)
        if dtype:
            return _cast(value if array is None else array, dtypes.canonical(dtype))
        array = _natural_array(value) if array is None else array
        given = dtypes.from_numpy(array.dtype)
        if isinstance(value, Tensor) or given not in _NARROWED:
            return array
        with np.errstate(all="ignore"):
            narrowed = array.astype(_NARROWED[given])
    except RelayError as error:
        raise RelayError(f"this cannot be a constant: {error.message}") from None
    if not np.array_equal(*((narrowed, array) if given == "int64" else (np.isinf(narrowed), np.isinf(array)))):
        raise RelayError(f'this constant does not fit in {_NARROWED[given]}: give dtype="{given}"')
    return narrowed


def _natural_array(numbers: Any) -> Array:
    try:
        array = np.asarray(numbers)
    except ValueError:
        raise RelayError("it is a list whose rows differ in length") from None
    is_whole = array.size and array.dtype.kind in "fO" and all(type(n) is int for n in np.array(numbers, object).flat)
    return _cast(numbers, "uint64") if is_whole else array


def _cast(value: Any, dtype: str) -> Array:
    """An array is cast as NumPy does it. Python's numbers lose their fractions too, but must be within range."""
    if isinstance(value, np.ndarray):
        return value.astype(dtypes.to_numpy(dtype))
    try:
        if dtype == "bool":
            return convert_exactly(value, "float64") != 0
        truncated = np.frompyfunc(lambda n: int(n) if isinstance(n, float) and np.isfinite(n) else n, 1, 1)
        return convert_exactly(truncated(np.array(value, object)) if dtypes.is_integer(dtype) else value, dtype)
    except RelayError as error:
        raise RelayError(f"it {error.message}") from None
